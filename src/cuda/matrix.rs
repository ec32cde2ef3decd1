//! Matrices on the card, and reading columns from them: kernels/cuda/matrix.cu.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::DataType;
use bytemuck::{Pod, Zeroable};

use super::runtime::{Address, Buffer, Grid, Program, Stream};
use crate::data::column::Column;
use crate::data::device::{DeviceMatrix, DeviceRows, MatrixColumn, RowNumbers};
use crate::data::matrix::{MatrixPart, RowMajor, row_major_parts};
use crate::error::{Result, bail};

const THREADS: usize = 256;
const THREAD_COLUMNS: usize = 32;

/// A smaller part of a matrix is not worth a copy and a launch of its own.
const LEAST_PART_BYTES: usize = 128 << 10;

pub(super) fn program() -> Program {
    Program::new("matrix.cu")
}

/// `RawColumn` in kernels/cuda/common.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct RawColumn {
    pub values: Address,
    pub is_narrow: u64,
}

#[derive(Clone, Copy)]
enum ValueType {
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    Bool,
}

impl ValueType {
    fn of(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        Some(match data_type {
            Float16 => Self::F16,
            Float32 => Self::F32,
            Float64 => Self::F64,
            Int8 => Self::I8,
            Int16 => Self::I16,
            Int32 => Self::I32,
            Int64 => Self::I64,
            UInt8 => Self::U8,
            UInt16 => Self::U16,
            UInt32 => Self::U32,
            UInt64 => Self::U64,
            Boolean => Self::Bool,
            _ => return None,
        })
    }
}

/// `Matrix` in kernels/cuda/matrix.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct MatrixView {
    first: Address,
    row_stride: i64,
    column_stride: i64,
    rows: u32,
    value_type: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct MatrixRows {
    matrix: MatrixView,
    numbers: Address,
    first: u32,
    count: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Source {
    low: f64,
    high: f64,
    position: u64,
}

/// How a matrix lies in memory.
#[derive(Clone, Debug)]
pub struct MatrixLayout {
    /// The numbers of rows and of columns.
    pub shape: [usize; 2],
    /// The bytes from one row, and from one column, to the next.
    pub strides: [isize; 2],
    /// A float or an integer; or a boolean, which takes a byte.
    pub value_type: DataType,
}

pub(crate) struct CudaMatrix {
    stream: Stream,
    view: MatrixView,
    layout: MatrixLayout,
    _owner: Box<dyn Any + Send + Sync>,
}

impl CudaMatrix {
    /// The matrix at `address`, once the stream `producer` has done what it holds.
    ///
    /// # Safety
    /// Every element must be valid for as long as `owner` lives, and `producer` must be the driver's
    /// handle of a live stream.
    pub unsafe fn foreign(
        address: u64,
        layout: MatrixLayout,
        producer: Option<usize>,
        owner: Box<dyn Any + Send + Sync>,
    ) -> Result<Self> {
        let bytes = layout.value_type.primitive_width().unwrap_or(1);
        let steps = layout.strides.map(isize::unsigned_abs).into_iter();
        if steps.chain([address as usize]).any(|step| step % bytes != 0) {
            bail!(Data, "the array's values are not aligned to their {bytes} bytes: copy it first");
        }
        // SAFETY: the caller's promise.
        let (stream, first) = unsafe { Stream::for_foreign(address, producer) }?;
        Self::new(stream, first, layout, owner)
    }

    /// A copy of `rows`, in the order of `stream`.
    fn upload(stream: &Stream, rows: &RowMajor) -> Result<Self> {
        let (buffer, step) = (stream.send(rows.values.as_slice())?, rows.values.len() / rows.len);
        let layout = MatrixLayout {
            shape: [rows.len, rows.width],
            strides: [step as isize, (step / rows.width) as isize],
            value_type: rows.value_type.clone(),
        };
        Self::new(stream.clone(), buffer.address(), layout, Box::new(buffer))
    }

    fn new(
        stream: Stream,
        first: Address,
        layout: MatrixLayout,
        owner: Box<dyn Any + Send + Sync>,
    ) -> Result<Self> {
        let Some(value_type) = ValueType::of(&layout.value_type) else {
            bail!(Data, "a matrix on a GPU must hold numbers, not {}", layout.value_type);
        };
        let (Ok(rows), Ok(_)) = (u32::try_from(layout.shape[0]), i32::try_from(layout.shape[1]))
        else {
            bail!(Data, "a matrix on a GPU must have fewer than 2^32 rows and 2^31 columns");
        };
        let [row_stride, column_stride] = layout.strides.map(|stride| stride as i64);
        let view =
            MatrixView { first, row_stride, column_stride, rows, value_type: value_type as u32 };
        Ok(Self { stream, view, layout, _owner: owner })
    }

    pub fn layout(&self) -> &MatrixLayout {
        &self.layout
    }

    pub(super) fn view(&self) -> MatrixView {
        self.view
    }

    /// Enqueues the kernel `name` for `numbers` of these rows. It gets them, `columns`, an item of
    /// `by_column` for each of those, their count, and `last`.
    ///
    /// # Safety
    /// What `by_column` and `last` point to must be as the kernel describes it.
    unsafe fn read<T: Pod + Sync>(
        &self,
        stream: &Stream,
        (name, column_blocks): (&str, usize),
        numbers: &RowNumbers,
        (columns, by_column): (&[MatrixColumn], &[T]),
        last: impl Pod,
    ) -> Result<()> {
        assert!(columns.iter().all(|column| column.position < self.width()), "no such column");
        let source = |column: &MatrixColumn| {
            let (low, high) = column.sentinel.map_or((f64::NAN, f64::NAN), |it| (it.low, it.high));
            Source { low, high, position: column.position as u64 }
        };
        let sources = stream.send(&Vec::from_iter(columns.iter().map(source)))?;
        let (list, first) = match numbers {
            RowNumbers::Range(range) => (stream.alloc(0)?, range.start as u32),
            RowNumbers::List(list) => (stream.send(list)?, 0),
        };
        let (by_column, count) = (stream.send(by_column)?, numbers.len() as u32);
        let rows = MatrixRows { matrix: self.view, numbers: list.address(), first, count };
        // SAFETY: the columns are the matrix's, the kernel checks the rows, and the caller's promise.
        unsafe {
            stream.launch(
                stream.gpu().kernel(&program(), name)?,
                Grid::covering(numbers.len(), THREADS).y(column_blocks),
                &[&rows, &sources.address(), &by_column.address(), &(columns.len() as u32), &last],
            )
        }
    }

    /// Enqueues copying `numbers` of each of `columns` to its target, from row `start` of that on.
    ///
    /// # Safety
    /// The targets must have room for the rows.
    unsafe fn gather(
        &self,
        stream: &Stream,
        numbers: &RowNumbers,
        (columns, targets): (&[MatrixColumn], &[RawColumn]),
        start: usize,
    ) -> Result<()> {
        let kernel = ("gather_columns", columns.len().div_ceil(THREAD_COLUMNS));
        // SAFETY: the caller's promise.
        unsafe { self.read(stream, kernel, numbers, (columns, targets), start) }
    }

    fn fetch_as<T: Pod + Send>(&self, rows: &RowNumbers, position: usize) -> Result<Vec<T>> {
        let values = self.stream.alloc::<T>(rows.len())?;
        let column = MatrixColumn { position, sentinel: None };
        let target =
            RawColumn { values: values.address(), is_narrow: (size_of::<T>() == 4).into() };
        // SAFETY: the target has a value for each row.
        unsafe { self.gather(&self.stream, rows, (&[column], &[target]), 0) }?;
        values.fetch()
    }
}

impl DeviceMatrix for CudaMatrix {
    fn ordinal(&self) -> usize {
        self.stream.gpu().ordinal()
    }

    fn width(&self) -> usize {
        self.layout.shape[1]
    }

    fn value_type(&self) -> &DataType {
        &self.layout.value_type
    }

    fn fetch(&self, rows: &RowNumbers, position: usize) -> Result<Column> {
        match Column::is_narrow_type(self.value_type()) {
            true => self.fetch_as(rows, position).map(|it| Column::from_values::<f32>(it.into())),
            false => self.fetch_as(rows, position).map(|it| Column::from_values::<f64>(it.into())),
        }
    }

    fn hashes(
        &self,
        rows: &RowNumbers,
        columns: &[MatrixColumn],
        keys: &[u64],
    ) -> Result<Vec<u64>> {
        let (stream, keys) = (&self.stream, &keys[..columns.len()]);
        let hashes: Buffer<u64> = stream.alloc(rows.len())?;
        // SAFETY: there is a key for each column, and a hash for each row.
        unsafe { self.read(stream, ("hash_rows", 1), rows, (columns, keys), hashes.address()) }?;
        hashes.fetch()
    }
}

impl fmt::Debug for CudaMatrix {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.layout.fmt(f)
    }
}

/// Enqueues copying the columns of `parts` to `targets`.
///
/// # Safety
/// The matrices must be on the stream's GPU. There must be a target for each column, with room for
/// the rows of all the parts.
pub(super) unsafe fn gather(
    stream: &Stream,
    parts: &[MatrixPart<DeviceRows>],
    targets: &[RawColumn],
) -> Result<()> {
    let mut start = 0;
    for MatrixPart { rows: DeviceRows { matrix, numbers }, columns } in parts {
        let matrix: &CudaMatrix =
            (&**matrix as &dyn Any).downcast_ref().expect("a card holds only CUDA's matrices");
        // SAFETY: the caller's promise.
        unsafe { matrix.gather(stream, numbers, (columns, targets), start) }?;
        start += numbers.len();
    }
    Ok(())
}

/// Columns that were most of a row-major matrix on the host, in a copy of that on the card. The card
/// takes its rows apart far faster than the host can.
pub(super) struct UploadedMatrix {
    pub columns: Vec<Column>,
    pub bytes: usize,
}

impl UploadedMatrix {
    /// `None` if `columns` are not such columns, or the copy would take more than `room`. It is freed
    /// in the order of `stream`.
    pub fn new(stream: &Stream, columns: &[&Column], room: usize) -> Result<Option<Self>> {
        let Some(parts) = row_major_parts(columns) else { return Ok(None) };
        let bytes: usize = parts.iter().map(|part| part.rows.values.len()).sum();
        let is_most = parts.iter().all(|part| 2 * columns.len() >= part.rows.width);
        if !is_most || bytes > room || bytes < parts.len() * LEAST_PART_BYTES {
            return Ok(None);
        }
        let upload = |MatrixPart { rows, columns }: MatrixPart<RowMajor>| {
            let matrix = Arc::new(CudaMatrix::upload(stream, &rows)?);
            let rows = DeviceRows { matrix, numbers: RowNumbers::Range(0..rows.len) };
            Ok(MatrixPart { rows, columns })
        };
        let parts: Vec<_> = parts.into_iter().map(upload).collect::<Result<_>>()?;
        let columns = (0..columns.len()).map(|at| Column::of_parts(&parts, at)).collect();
        Ok(Some(Self { columns, bytes }))
    }
}

#[cfg(test)]
crate::shared_with_kernels! { "matrix.cu";
    struct RawColumn { values, is_narrow }
    struct MatrixView as Matrix { first, row_stride, column_stride, rows, value_type as "type" }
    struct MatrixRows { matrix, numbers, first, count }
    struct Source { low, high, position }
    enum ValueType in "value_types::" { F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Bool }
    const THREAD_COLUMNS => "THREAD_COLUMNS";
}
