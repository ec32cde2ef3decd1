//! Finding the matrices that columns lie in, so that a GPU can read many columns at once.

use arrow::buffer::Buffer;
use arrow::datatypes::DataType;

use super::chunk::Chunk;
use super::column::Column;
use super::device::{DeviceRows, MatrixColumn};

/// Consecutive rows of several columns, which are all in one matrix.
pub(crate) struct MatrixPart<Rows> {
    pub rows: Rows,
    pub columns: Vec<MatrixColumn>,
}

/// Rows that lie one after another in the host's memory, without NULLs.
pub(crate) struct RowMajor {
    pub values: Buffer,
    pub value_type: DataType,
    pub len: usize,
    pub width: usize,
}

/// The parts of `columns`, if they are all on a GPU.
pub(crate) fn device_parts(columns: &[&Column]) -> Option<Vec<MatrixPart<DeviceRows>>> {
    parts(columns, Chunk::on_device, DeviceRows::equals)
}

/// The parts of `columns`, if they are all elements of the same lists.
pub(crate) fn row_major_parts(columns: &[&Column]) -> Option<Vec<MatrixPart<RowMajor>>> {
    parts(columns, Chunk::row_major, |a, b| {
        a.values.ptr_eq(&b.values) && a.value_type == b.value_type && a.width == b.width
    })
}

/// `locate` gives the rows that a chunk is a column of, and its position in them.
fn parts<Rows>(
    columns: &[&Column],
    locate: impl Fn(&Chunk) -> Option<(Rows, usize)>,
    are_same: impl Fn(&Rows, &Rows) -> bool,
) -> Option<Vec<MatrixPart<Rows>>> {
    let part = |chunk| Some(MatrixPart { rows: locate(chunk)?.0, columns: Vec::new() });
    let mut parts: Vec<_> = columns.first()?.chunks().map(part).collect::<Option<_>>()?;
    for column in columns {
        (column.chunks().len() == parts.len()).then_some(())?;
        for (chunk, part) in column.chunks().zip(&mut parts) {
            let (_, position) = locate(chunk).filter(|(rows, _)| are_same(rows, &part.rows))?;
            part.columns.push(MatrixColumn { position, sentinel: column.sentinel() });
        }
    }
    Some(parts)
}
