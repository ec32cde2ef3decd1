//! One feature's values over many batches, read in place from Arrow's buffers.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::Buffer;
use arrow::datatypes::{ArrowNativeType, DataType};
use bytemuck::Pod;

use super::chunk::{self, Chunk};
use super::device::DeviceRows;
use super::feature::Sentinel;
use super::fields::LeafArray;
use super::matrix::MatrixPart;
use crate::error::{Result, bail};
use crate::memory::{Memory, Stored, touched};

/// A type that values are read as: `f32` or `f64`.
pub(crate) trait Float: Pod + Send + Sync + PartialOrd + Into<f64> {
    const MISSING: Self;

    /// The value of this type that is nearest to `value`.
    fn from_f64(value: f64) -> Self;

    /// The least value that is not below `value`.
    fn at_least(value: f64) -> Self;

    /// Missing if `mask` is -1, and unchanged if it is 0, without a branch.
    fn masked(self, mask: i32) -> Self;
}

macro_rules! float {
    ($float:ident, $bits:ident) => {
        impl Float for $float {
            const MISSING: Self = $float::NAN;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as $float
            }

            #[inline(always)]
            fn at_least(value: f64) -> Self {
                let nearest = value as $float;
                if f64::from(nearest) < value { nearest.next_up() } else { nearest }
            }

            #[inline(always)]
            fn masked(self, mask: i32) -> Self {
                Self::from_bits(self.to_bits() | mask as $bits)
            }
        }
    };
}
float!(f32, u32);
float!(f64, u64);

/// Numbers, or category codes, with NaN for missing. Cloning is cheap.
#[derive(Clone, Debug)]
pub(crate) struct Column {
    /// Each chunk, after the row at which it ends.
    chunks: Arc<[(usize, Chunk)]>,
    narrow: bool,
    /// Whether some chunk is on a GPU.
    on_device: bool,
    sentinel: Option<Sentinel>,
}

impl Column {
    /// The numbers in `arrays`, one array after another. `name` is for error messages.
    pub fn numbers(name: &str, arrays: &[ArrayRef]) -> Result<Self> {
        let cells: Vec<_> = arrays.iter().map(|array| LeafArray::new(array.as_ref())).collect();
        Self::from_cells(name, &cells)
    }

    pub(super) fn from_cells(name: &str, cells: &[LeafArray]) -> Result<Self> {
        let chunks = cells.iter().map(|cells| numbers(name, cells));
        Ok(Self::from_chunks(chunks.collect::<Result<Vec<_>>>()?))
    }

    pub(super) fn from_chunks(chunks: impl IntoIterator<Item = Chunk>) -> Self {
        let (mut end, mut narrow, mut on_device) = (0, true, false);
        let place = |chunk: Chunk| {
            end += chunk.len;
            narrow &= chunk.is_narrow();
            on_device |= chunk.on_device().is_some();
            (end, chunk)
        };
        Self { chunks: chunks.into_iter().map(place).collect(), narrow, on_device, sentinel: None }
    }

    /// The column of each of `parts` that is at `index` among its own.
    pub fn of_parts(parts: &[MatrixPart<DeviceRows>], index: usize) -> Self {
        let chunk = |it: &MatrixPart<DeviceRows>| {
            Chunk::of_device(it.rows.clone(), it.columns[index].position)
        };
        let sentinel = parts.first().and_then(|part| part.columns[index].sentinel);
        Self::from_chunks(parts.iter().map(chunk)).with_sentinel(sentinel)
    }

    pub(super) fn chunks(&self) -> impl ExactSizeIterator<Item = &Chunk> {
        self.chunks.iter().map(|(_, chunk)| chunk)
    }

    pub(super) fn sentinel(&self) -> Option<Sentinel> {
        self.sentinel
    }

    /// Whether some of the values are on a GPU, so that they cannot be [read](Self::read).
    pub fn is_on_device(&self) -> bool {
        self.on_device
    }

    /// This column, with a copy of any values that are on a GPU.
    pub fn on_host(&self) -> Result<Self> {
        if !self.on_device {
            return Ok(self.clone());
        }
        let mut chunks = Vec::new();
        for chunk in self.chunks() {
            match chunk.on_device() {
                Some((rows, at)) => {
                    chunks.extend(rows.matrix.fetch(&rows.numbers, at)?.chunks().cloned())
                }
                None => chunks.push(chunk.clone()),
            }
        }
        Ok(Self::from_chunks(chunks).with_sentinel(self.sentinel))
    }

    /// The values of a few `rows`, which ascend, wherever they are.
    pub fn sample(&self, rows: &[usize]) -> Result<Vec<f64>> {
        let mut values = vec![0.0; rows.len()];
        match self.on_device {
            true => self.select(rows).on_host()?.read(0, &mut values),
            false => {
                rows.iter().zip(values.chunks_mut(1)).for_each(|(&row, out)| self.read(row, out))
            }
        }
        Ok(values)
    }

    pub fn from_values<T: Float>(values: Stored<T>) -> Self {
        Self::from_chunks([Chunk::from_buffer::<T>(values.into_buffer())])
    }

    /// A number from 0 to 255 for each byte of `values`.
    pub fn from_bytes(values: Buffer) -> Self {
        Self::from_chunks([Chunk::from_bytes(values)])
    }

    /// A copy of `rows`, which ascend. Values on a GPU stay there.
    pub fn take(&self, rows: &[usize], memory: &Memory) -> Result<Self> {
        match self.narrow {
            _ if self.on_device => Ok(self.select(rows)),
            true => self.take_as::<f32>(rows, memory),
            false => self.take_as::<f64>(rows, memory),
        }
    }

    /// `rows`, which ascend, chunk by chunk.
    fn select(&self, mut rows: &[usize]) -> Self {
        let select = |(end, chunk): &(usize, Chunk)| {
            let (own, later) = rows.split_at(rows.partition_point(|row| row < end));
            rows = later;
            let positions = Vec::from_iter(own.iter().map(|row| row - (end - chunk.len)));
            match chunk.on_device() {
                Some((all, at)) => Chunk::of_device(
                    DeviceRows { numbers: all.numbers.take(&positions), ..all },
                    at,
                ),
                None => chunk.gather(&positions),
            }
        };
        Self::from_chunks(self.chunks.iter().map(select)).with_sentinel(self.sentinel)
    }

    fn take_as<T: Float + ArrowNativeType>(&self, rows: &[usize], memory: &Memory) -> Result<Self> {
        const BLOCK: usize = 1024;
        let (mut taken, mut block) = (Vec::with_capacity(rows.len()), [T::MISSING; BLOCK]);
        for near in rows.chunk_by(|a, b| a / BLOCK == b / BLOCK) {
            self.read(near[0], &mut block[..=near[near.len() - 1] - near[0]]);
            taken.extend(near.iter().map(|row| block[row - near[0]]));
        }
        Ok(Self::from_chunks([Chunk::from_buffer::<T>(memory.keep_buffer(taken)?)]))
    }

    pub(super) fn missing(rows: usize) -> Self {
        Self::from_chunks([Chunk::missing(rows)])
    }

    pub(super) fn with_sentinel(self, sentinel: Option<Sentinel>) -> Self {
        Self { sentinel, ..self }
    }

    /// The rows of `self`, then those of `other`, which belongs to the same feature.
    pub fn concat(&self, other: &Self) -> Self {
        let chunks = self.chunks.iter().chain(other.chunks.iter());
        Self::from_chunks(chunks.map(|(_, chunk)| chunk.clone()))
            .with_sentinel(self.sentinel.or(other.sentinel))
    }

    pub fn len(&self) -> usize {
        self.chunks.last().map_or(0, |(end, _)| *end)
    }

    /// Whether `f32` holds every value that the column's type can.
    pub fn is_narrow(&self) -> bool {
        self.narrow
    }

    /// Whether a column of `data_type`, which is a number or a boolean, [is narrow](Self::is_narrow).
    pub fn is_narrow_type(data_type: &DataType) -> bool {
        chunk::is_narrow_type(data_type)
    }

    /// Fills `out` with the rows from `start` on. `f32` is only for narrow columns.
    pub fn read<T: Float>(&self, start: usize, out: &mut [T]) {
        touched(size_of_val(out));
        let stop = start + out.len();
        assert!(stop <= self.len(), "rows {start}..{stop} of a column of {}", self.len());
        let mut row = start;
        let mut next = self.chunks.partition_point(|(end, _)| *end <= start);
        while row < stop {
            let (end, chunk) = &self.chunks[next];
            let until = stop.min(*end);
            chunk.read(row - (end - chunk.len), &mut out[row - start..until - start]);
            (row, next) = (until, next + 1);
        }
        if let Some(sentinel) = self.sentinel {
            for value in out {
                *value = value.masked(-i32::from(sentinel.matches((*value).into())));
            }
        }
    }

    /// The share of NULLs among the rows of the array that has `row`, which may be out of range.
    pub fn null_share(&self, row: usize) -> f64 {
        let at = self.chunks.partition_point(|(end, _)| *end <= row);
        self.chunks.get(at).map_or(0.0, |(_, chunk)| chunk.null_count() as f64 / chunk.len as f64)
    }

    /// Starts to load `rows` rows from `start` on into the cache. They may be out of range.
    pub fn prefetch(&self, start: usize, rows: usize) {
        let next = self.chunks.partition_point(|(end, _)| *end <= start);
        if let Some((end, chunk)) = self.chunks.get(next) {
            chunk.prefetch(start - (end - chunk.len), rows.min(end - start));
        }
    }
}

/// The numbers in `cells`, which are of the column `name`.
pub(super) fn numbers(name: &str, cells: &LeafArray) -> Result<Chunk> {
    match Chunk::new(cells) {
        Some(chunk) => Ok(chunk),
        None => bail!(Data, "column '{name}' is {}, but must be numeric", cells.array.data_type()),
    }
}
