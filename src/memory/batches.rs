//! Holding the input, which is read once, until it is quantised.

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, MutableArrayData, RecordBatch, RecordBatchOptions,
    make_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::compute::cast;
use arrow::datatypes::DataType;

use super::{Lease, Memory, Use};
use crate::error::Result;

/// Collects `input`. Once a batch does not fit, all go to disk: they are read only a few times, and
/// the pages make better use of the memory. The leases are those of the batches that stay.
pub(crate) fn collect(
    input: impl Iterator<Item = Result<RecordBatch>>,
    memory: &Memory,
) -> Result<(Vec<RecordBatch>, Vec<Lease>)> {
    let (mut batches, mut leases, mut spilled) = (Vec::new(), Vec::new(), 0);
    for batch in input {
        let batch = batch?;
        let size = bytes(&batch);
        let mut lease = if spilled == 0 { memory.lease(Use::Input, size) } else { None };
        let counted = || size + leases.iter().map(|lease: &Lease| lease.bytes).sum::<usize>();
        if lease.is_none() && spilled == 0 && memory.were_in_memory(counted()) {
            leases.clear();
            lease = Some(Lease::default());
        }
        batches.push(batch);
        if let Some(lease) = lease {
            leases.push(lease);
            continue;
        }
        for batch in &mut batches[spilled..] {
            *batch = to_disk(batch, memory)?;
        }
        spilled = batches.len();
        leases.clear();
    }
    Ok((batches, leases))
}

/// A batch that was made from the input, on disk unless there is room for it.
pub(crate) fn keep(batch: RecordBatch, memory: &Memory) -> Result<(RecordBatch, Lease)> {
    match memory.lease(Use::Input, bytes(&batch)) {
        Some(lease) => Ok((batch, lease)),
        None => Ok((to_disk(&batch, memory)?, Lease::default())),
    }
}

/// The bytes that the batch's own rows take, even if it is a slice of a larger one.
fn bytes(batch: &RecordBatch) -> usize {
    let bytes = |array: &ArrayRef| match array.data_type().primitive_width() {
        Some(width) => array.len() * width + array.nulls().map_or(0, |nulls| nulls.len() / 8),
        None => array.to_data().get_slice_memory_size().unwrap_or(array.get_buffer_memory_size()),
    };
    batch.columns().iter().map(bytes).sum()
}

fn to_disk(batch: &RecordBatch, memory: &Memory) -> Result<RecordBatch> {
    let column = |array: &ArrayRef| Ok(make_array(copy(&trimmed(array.to_data())?, memory)?));
    let columns = batch.columns().iter().map(column).collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(batch.schema(), columns, &options)?)
}

/// `data`, without the values that a slice shares with the rows around it.
fn trimmed(data: ArrayData) -> Result<ArrayData> {
    if data.data_type().is_primitive() {
        return Ok(data);
    }
    let mut own = MutableArrayData::new(vec![&data], false, data.len());
    own.try_extend(0, 0, data.len())?;
    Ok(own.freeze())
}

fn copy(data: &ArrayData, memory: &Memory) -> Result<ArrayData> {
    // Views and dictionaries share their values with other batches even when they are trimmed.
    let array = make_array(data.clone());
    let data = match data.data_type() {
        DataType::Utf8View => array.as_string_view().gc().into_data(),
        DataType::BinaryView => array.as_binary_view().gc().into_data(),
        DataType::Dictionary(_, values)
            if values.is_string() && data.child_data()[0].len() > data.len() =>
        {
            cast(&cast(&array, values)?, data.data_type())?.into_data()
        }
        _ => data.clone(),
    };
    let buffer =
        |buffer: &Buffer| -> Result<Buffer> { Ok(memory.spill::<u8>(buffer)?.into_buffer()) };
    let nulls = |nulls: &NullBuffer| -> Result<NullBuffer> {
        Ok(BooleanBuffer::new(buffer(&nulls.inner().sliced())?, 0, nulls.len()).into())
    };
    let children = data.child_data().iter().map(|child| copy(child, memory));
    let copy = ArrayData::builder(data.data_type().clone())
        .len(data.len())
        .offset(data.offset())
        .nulls(data.nulls().map(nulls).transpose()?)
        .buffers(data.buffers().iter().map(buffer).collect::<Result<_>>()?)
        .child_data(children.collect::<Result<_>>()?);
    Ok(copy.build()?)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::*;
    use arrow::datatypes::{Field, Float32Type, Int16Type, Int32Type};

    use super::*;

    #[test]
    fn a_spilled_slice_of_any_type_is_equal_and_holds_only_its_own_rows() {
        let present = || (0..20_000).map(|row| (row % 7 != 0).then_some(row));
        let words: Vec<_> = present().map(|row| Some(format!("a long word {}", row?))).collect();
        let words = || words.iter().map(Option::as_deref);
        let lists = || present().map(|row| Some([Some(row? as f32), None]));
        let mut maps = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
        for row in present() {
            maps.keys().append_value("key");
            maps.values().append_option(row);
            maps.append(true).unwrap();
        }
        let views: ArrayRef = Arc::new(words().collect::<StringViewArray>());
        let field = Arc::new(Field::new("views", DataType::Utf8View, true));
        let list = ListArray::from_iter_primitive::<Float32Type, _, _>(lists());
        let columns: [ArrayRef; _] = [
            Arc::new(present().collect::<Int32Array>()),
            Arc::new(present().map(|row| Some(row? % 3 == 0)).collect::<BooleanArray>()),
            Arc::new(present().map(|row| row.map(i128::from)).collect::<Decimal128Array>()),
            Arc::new(words().collect::<StringArray>()),
            Arc::new(words().collect::<DictionaryArray<Int16Type>>()),
            Arc::new(words().collect::<RunArray<Int32Type>>()),
            Arc::new(StructArray::from(vec![(field, views.clone())])),
            Arc::new(FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(lists(), 2)),
            Arc::new(ListViewArray::from(list.clone())),
            Arc::new(list),
            Arc::new(maps.finish()),
            Arc::new(NullArray::new(20_000)),
            views,
        ];
        let memory = Memory::new(crate::memory::Limit::Given(0), None, None);
        for column in columns {
            for rows in [0, 100] {
                let batch = RecordBatch::try_from_iter([("x", column.slice(1003, rows))]).unwrap();
                let spilled = to_disk(&batch, &memory).unwrap();
                assert_eq!(spilled, batch);
                let bytes = spilled.column(0).get_buffer_memory_size();
                assert!(bytes < 5000, "{} takes {bytes} bytes", column.data_type());
            }
        }
    }
}
