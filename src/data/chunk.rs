//! The numbers of one Arrow array, converted to floats as they are read.
//!
//! Every loop over values is here rather than in Arrow's kernels, so that it is optimised whenever
//! this crate is, and writes straight into the caller's buffer.

use std::fmt::Display;
use std::sync::Arc;

use arrow::array::{AsArray, downcast_primitive_array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, TimeUnit, i256};
use arrow::util::bit_chunk_iterator::BitChunks;

use super::column::Float;
use super::device::DeviceRows;
use super::encoding::decode;
use super::fields::LeafArray;
use super::matrix::RowMajor;
use crate::numeric::simd::{prefetch, vectorised};

/// How the bytes of a buffer become numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
enum NumberFormat {
    F16,
    F32,
    F64,
    I8,
    I16,
    U8,
    U16,
    U32,
    U64,
    /// Integers, times a factor.
    I32(f64),
    I64(f64),
    Nanoseconds,
    /// Dates, and timestamps with their unit. The greatest value and its negative are infinite.
    Days,
    Timestamp(TimeUnit),
    /// Decimals, with their scale.
    Decimal32(i8),
    Decimal64(i8),
    Decimal128(i8),
    Decimal256(i8),
}

#[derive(Clone, Debug)]
enum Values {
    Missing,
    Bits(BooleanBuffer),
    Bytes(Buffer, NumberFormat),
    /// Rows of a matrix, of which the chunk is the column `first`. The host cannot read them.
    Device(Arc<DeviceRows>),
}

/// The numbers of one array. Row `i` is the value at `first + i * stride`, unless `nulls` says that it
/// has none.
#[derive(Clone, Debug)]
pub(super) struct Chunk {
    values: Values,
    nulls: Option<NullBuffer>,
    first: usize,
    stride: usize,
    pub len: usize,
}

fn microseconds(unit: &TimeUnit) -> f64 {
    match unit {
        TimeUnit::Second => 1e6,
        TimeUnit::Millisecond => 1e3,
        TimeUnit::Microsecond => 1.0,
        TimeUnit::Nanosecond => 1e-3,
    }
}

/// A count of nanoseconds in microseconds. Whole ones come first: today's count of nanoseconds does not
/// fit in a double.
#[inline(always)]
fn from_nanoseconds(count: i64) -> f64 {
    (count / 1000) as f64 + (count % 1000) as f64 / 1e3
}

/// `microseconds`, unless `stored` is how DuckDB and PostgreSQL write `infinity` or `-infinity`. Those
/// are the same instants in every unit.
#[inline(always)]
fn or_infinite(stored: i64, microseconds: f64) -> f64 {
    microseconds * if stored.unsigned_abs() < i64::MAX as u64 { 1.0 } else { f64::INFINITY }
}

impl NumberFormat {
    fn of(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        use TimeUnit::Nanosecond;
        Some(match data_type {
            Float16 => Self::F16,
            Float32 => Self::F32,
            Float64 => Self::F64,
            Int8 => Self::I8,
            Int16 => Self::I16,
            Int32 => Self::I32(1.0),
            Int64 => Self::I64(1.0),
            UInt8 => Self::U8,
            UInt16 => Self::U16,
            UInt32 => Self::U32,
            UInt64 => Self::U64,
            Decimal32(_, scale) => Self::Decimal32(*scale),
            Decimal64(_, scale) => Self::Decimal64(*scale),
            Decimal128(_, scale) => Self::Decimal128(*scale),
            Decimal256(_, scale) => Self::Decimal256(*scale),
            Date32 => Self::Days,
            Timestamp(unit, _) => Self::Timestamp(*unit),
            Date64 => Self::Timestamp(TimeUnit::Millisecond),
            Time32(unit) => Self::I32(microseconds(unit)),
            Time64(Nanosecond) | Duration(Nanosecond) => Self::Nanoseconds,
            Time64(unit) | Duration(unit) => Self::I64(microseconds(unit)),
            _ => return None,
        })
    }

    /// The type of plain floats or integers that has this format.
    fn plain_type(self) -> Option<DataType> {
        use DataType::*;
        let all =
            [Float32, Float64, Float16, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64];
        all.into_iter().find(|data_type| Self::of(data_type) == Some(self))
    }

    fn is_narrow(self) -> bool {
        use NumberFormat::*;
        matches!(self, F16 | F32 | I8 | I16 | U8 | U16)
    }
}

/// Whether `f32` holds every value of `data_type`, which is a number or a boolean.
pub(super) fn is_narrow_type(data_type: &DataType) -> bool {
    NumberFormat::of(data_type).is_none_or(NumberFormat::is_narrow)
}

impl Chunk {
    /// The numbers in `cells`, or `None` if its values are not numbers, booleans or times.
    pub fn new(cells: &LeafArray) -> Option<Self> {
        let (array, len) = (cells.array, cells.array.len());
        let values = match array.data_type() {
            DataType::Null => Values::Missing,
            DataType::Boolean => Values::Bits(array.as_boolean().values().clone()),
            DataType::Dictionary(..) | DataType::RunEndEncoded(..) => {
                let (plain, positions) = decode(cells, 0..len)?;
                return Some(Self::new(&plain)?.gather(&positions));
            }
            other => {
                let format = NumberFormat::of(other)?;
                let bytes = downcast_primitive_array! {
                    array => array.values().inner().clone(),
                    _ => return None,
                };
                Values::Bytes(bytes, format)
            }
        };
        Some(Self { values, nulls: cells.nulls.clone(), first: 0, stride: 1, len })
    }

    pub fn missing(len: usize) -> Self {
        Self { values: Values::Missing, nulls: None, first: 0, stride: 1, len }
    }

    pub fn from_vec<T: Float + ArrowNativeType>(values: Vec<T>) -> Self {
        Self::from_buffer::<T>(Buffer::from_vec(values))
    }

    pub fn from_buffer<T: Float>(values: Buffer) -> Self {
        let format = if size_of::<T>() == 4 { NumberFormat::F32 } else { NumberFormat::F64 };
        let empty = Self::missing(values.len() / size_of::<T>());
        Self { values: Values::Bytes(values, format), ..empty }
    }

    pub fn from_bytes(values: Buffer) -> Self {
        let empty = Self::missing(values.len());
        Self { values: Values::Bytes(values, NumberFormat::U8), ..empty }
    }

    /// The column at `position` of `rows`.
    pub fn of_device(rows: DeviceRows, position: usize) -> Self {
        let empty = Self::missing(rows.numbers.len());
        Self { values: Values::Device(Arc::new(rows)), first: position, ..empty }
    }

    /// The rows on a GPU that this is a column of, and its position in them.
    pub fn on_device(&self) -> Option<(DeviceRows, usize)> {
        let Values::Device(rows) = &self.values else { return None };
        Some((DeviceRows::clone(rows), self.first))
    }

    /// The rows on the host that this is a column of, and its position in them.
    pub fn row_major(&self) -> Option<(RowMajor, usize)> {
        let (Values::Bytes(bytes, format), None, 2.., 1..) =
            (&self.values, &self.nulls, self.stride, self.len)
        else {
            return None;
        };
        let (value_type, position) = (format.plain_type()?, self.first % self.stride);
        let size = value_type.primitive_width()?;
        let (start, len) = ((self.first - position) * size, self.len * self.stride * size);
        let values = (start + len <= bytes.len()).then(|| bytes.slice_with_length(start, len))?;
        Some((RowMajor { values, value_type, len: self.len, width: self.stride }, position))
    }

    /// A copy of the rows at `positions`. A position beyond the end is a missing value.
    pub fn gather(&self, positions: &[usize]) -> Self {
        if self.is_narrow() {
            Self::from_vec(self.gather_as::<f32>(positions))
        } else {
            Self::from_vec(self.gather_as::<f64>(positions))
        }
    }

    fn gather_as<T: Float>(&self, positions: &[usize]) -> Vec<T> {
        let present = || positions.iter().copied().filter(|&position| position < self.len);
        let (first, end) = (present().min().unwrap_or(0), present().max().map_or(0, |p| p + 1));
        let mut span = vec![T::MISSING; end - first];
        self.read(first, &mut span);
        let value = |position: &usize| span.get(position.wrapping_sub(first)).copied();
        positions.iter().map(|position| value(position).unwrap_or(T::MISSING)).collect()
    }

    /// Every `stride`th row from `first` on. `nulls` replaces the chunk's own.
    pub fn strided(
        &self,
        first: usize,
        stride: usize,
        len: usize,
        nulls: Option<NullBuffer>,
    ) -> Self {
        Self { values: self.values.clone(), nulls, first, stride, len }
    }

    /// Whether `f32` holds every value that the type can.
    pub fn is_narrow(&self) -> bool {
        match &self.values {
            Values::Bytes(_, format) => format.is_narrow(),
            Values::Device(rows) => is_narrow_type(rows.matrix.value_type()),
            Values::Missing | Values::Bits(_) => true,
        }
    }

    pub fn null_count(&self) -> usize {
        self.nulls.as_ref().map_or(0, NullBuffer::null_count)
    }

    /// Fills `out` with the rows from `start` on. It never reads `out`.
    pub fn read<T: Float>(&self, start: usize, out: &mut [T]) {
        let (bytes, format) = match &self.values {
            _ if out.is_empty() => return,
            Values::Missing => return out.fill(T::MISSING),
            Values::Bits(bits) if self.stride == 1 => return self.unpack(bits, start, out),
            Values::Bits(bits) => {
                let bit = |row| T::from_f64(f64::from(u8::from(bits.value(self.position(row)))));
                return self.fill(start, out, bit);
            }
            Values::Bytes(bytes, format) => (bytes, *format),
            Values::Device(_) => unreachable!("a table is made readable before it is read"),
        };
        let same = if size_of::<T>() == 4 { NumberFormat::F32 } else { NumberFormat::F64 };
        match format {
            _ if format == same && self.stride == 1 && self.nulls.is_none() => {
                let values: &[T] = bytemuck::cast_slice(bytes.as_slice());
                out.copy_from_slice(&values[self.position(start)..][..out.len()]);
            }
            NumberFormat::F16 => self.convert(bytes, start, out, half),
            NumberFormat::F32 => self.convert(bytes, start, out, |v: f32| v.into()),
            NumberFormat::F64 => self.convert(bytes, start, out, |v: f64| v),
            NumberFormat::I8 => self.convert(bytes, start, out, |v: i8| v.into()),
            NumberFormat::I16 => self.convert(bytes, start, out, |v: i16| v.into()),
            NumberFormat::U8 => self.convert(bytes, start, out, |v: u8| v.into()),
            NumberFormat::U16 => self.convert(bytes, start, out, |v: u16| v.into()),
            NumberFormat::U32 => self.convert(bytes, start, out, |v: u32| v.into()),
            NumberFormat::U64 => self.convert(bytes, start, out, |v: u64| v as f64),
            NumberFormat::I32(factor) => {
                self.convert(bytes, start, out, |v: i32| f64::from(v) * factor)
            }
            NumberFormat::I64(factor) => {
                self.convert(bytes, start, out, |v: i64| v as f64 * factor)
            }
            NumberFormat::Nanoseconds => self.convert(bytes, start, out, from_nanoseconds),
            NumberFormat::Days => self.convert(bytes, start, out, |v: i32| {
                f64::from(v)
                    * if v.unsigned_abs() < i32::MAX as u32 { 86_400e6 } else { f64::INFINITY }
            }),
            NumberFormat::Timestamp(TimeUnit::Nanosecond) => {
                self.convert(bytes, start, out, |v| or_infinite(v, from_nanoseconds(v)))
            }
            NumberFormat::Timestamp(unit) => {
                let factor = microseconds(&unit);
                self.convert(bytes, start, out, |v| or_infinite(v, v as f64 * factor))
            }
            NumberFormat::Decimal32(scale) => {
                self.convert(bytes, start, out, |v: i32| decimal(v.into(), scale))
            }
            NumberFormat::Decimal64(scale) => {
                self.convert(bytes, start, out, |v: i64| decimal(v.into(), scale))
            }
            NumberFormat::Decimal128(scale) => {
                self.convert(bytes, start, out, |v| decimal(v, scale))
            }
            NumberFormat::Decimal256(scale) => self.convert(bytes, start, out, |v: i256| {
                v.to_i128().map_or_else(|| parse_decimal(v, scale), |v| decimal(v, scale))
            }),
        }
    }

    /// Starts to load rows into the cache. The first column that is read of a row-major matrix loads them
    /// for all, so there each column loads its share of as many rows that follow.
    pub fn prefetch(&self, start: usize, rows: usize) {
        use NumberFormat::*;
        if let Some(nulls) = &self.nulls {
            let first = nulls.offset() + start;
            [first, first + rows].iter().for_each(|bit| prefetch(nulls.validity(), bit / 8));
        }
        let (bytes, width) = match &self.values {
            Values::Bytes(bytes, F32 | I32(_) | U32 | Days) => (bytes, 4),
            Values::Bytes(bytes, F64 | I64(_) | U64 | Nanoseconds | Timestamp(_)) => (bytes, 8),
            _ => return,
        };
        let (bytes, first) = (bytes.as_slice(), self.position(start) * width);
        let share = if self.stride == 1 { 0 } else { self.stride + self.first % self.stride };
        let first = first + share * rows * width;
        (0..(rows * width).div_ceil(64)).for_each(|line| prefetch(bytes, first + 64 * line));
    }

    #[inline]
    fn position(&self, row: usize) -> usize {
        self.first + row * self.stride
    }

    /// Fills `out` with `value(row)` a row at a time, which suits any stride.
    fn fill<T: Float>(&self, start: usize, out: &mut [T], value: impl Fn(usize) -> T) {
        for (out, row) in out.iter_mut().zip(start..) {
            let null = self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
            *out = if null { T::MISSING } else { value(row) };
        }
    }

    fn unpack<T: Float>(&self, bits: &BooleanBuffer, start: usize, out: &mut [T]) {
        let words = BitChunks::new(bits.values(), bits.offset() + self.position(start), out.len());
        let valid = self.nulls.as_ref().map(|nulls| validity(nulls, start, out.len()));
        let valid = valid.iter().flat_map(BitChunks::iter_padded).chain(std::iter::repeat(!0));
        for ((out, word), valid) in out.chunks_mut(64).zip(words.iter_padded()).zip(valid) {
            let mut values = [0u32; 64];
            for (values, half) in values.chunks_mut(32).zip([word as u32, (word >> 32) as u32]) {
                values.iter_mut().zip(&MASKS).for_each(|(v, mask)| *v = (half & mask != 0).into());
            }
            select(valid, &values, out, |value| T::from_f64((value as i32).into()));
        }
    }

    fn convert<S: ArrowNativeType, T: Float>(
        &self,
        bytes: &Buffer,
        start: usize,
        out: &mut [T],
        number: impl Fn(S) -> f64,
    ) {
        let values = bytes.typed_data::<S>();
        let convert = |value| T::from_f64(number(value));
        if self.stride != 1 && self.nulls.is_none() {
            let rows = values[self.position(start)..=self.position(start + out.len() - 1)]
                .chunks(self.stride);
            return out.iter_mut().zip(rows).for_each(|(out, row)| *out = convert(row[0]));
        }
        if self.stride != 1 {
            return self.fill(start, out, |row| convert(values[self.position(row)]));
        }
        let values = &values[self.position(start)..][..out.len()];
        let Some(nulls) = &self.nulls else {
            return out.iter_mut().zip(values).for_each(|(out, &value)| *out = convert(value));
        };
        select_all(validity(nulls, start, out.len()), values, out, convert);
    }
}

vectorised!(
    /// [`select`], for any number of values.
    fn select_all<S: Copy, T: Float>(
        words: BitChunks,
        values: &[S],
        out: &mut [T],
        convert: impl Fn(S) -> T,
    ) {
        let (out_blocks, out_rest) = out.as_chunks_mut::<64>();
        let (blocks, rest) = values.as_chunks::<64>();
        for ((out, values), valid) in out_blocks.iter_mut().zip(blocks).zip(words.iter()) {
            select(valid, values, out, &convert);
        }
        select(words.remainder_bits(), rest, out_rest, convert);
    }
);

fn validity(nulls: &NullBuffer, start: usize, rows: usize) -> BitChunks<'_> {
    BitChunks::new(nulls.validity(), nulls.offset() + start, rows)
}

/// A mask for each bit of a word. Testing bits against this table vectorises on every instruction set,
/// where a shift for each lane does not.
const MASKS: [u32; 32] = {
    let (mut masks, mut bit) = ([0; 32], 0);
    while bit < 32 {
        masks[bit] = 1 << bit;
        bit += 1;
    }
    masks
};

/// Converts up to 64 values, of which those whose bit is set in `valid` are present.
#[inline(always)]
fn select<S: Copy, T: Float>(valid: u64, values: &[S], out: &mut [T], convert: impl Fn(S) -> T) {
    let eights = out.chunks_mut(8).zip(values.chunks(8));
    for ((out, values), valid) in eights.zip(valid.to_le_bytes()) {
        for ((out, &value), &mask) in
            out.iter_mut().zip(values).zip(&NULL_MASKS[usize::from(valid)])
        {
            *out = convert(value).masked(mask);
        }
    }
}

/// For each byte of validity bits, a mask for each of its values. A test of each bit can compile to a
/// branch, which scattered nulls make ten times as slow.
static NULL_MASKS: [[i32; 8]; 256] = {
    let (mut masks, mut index) = ([[0; 8]; 256], 0);
    while index < 256 * 8 {
        masks[index / 8][index % 8] = ((index / 8) >> (index % 8) & 1) as i32 - 1;
        index += 1;
    }
    masks
};

/// The value of a 16-bit float.
#[inline]
fn half(bits: u16) -> f64 {
    let magnitude = u32::from(bits & 0x7fff);
    let value = match magnitude {
        0..0x400 => magnitude as f32 / (1 << 24) as f32,
        0x400..0x7c00 => f32::from_bits((magnitude << 13) + (112 << 23)),
        _ => f32::from_bits(magnitude << 13 | 0x7f80_0000),
    };
    f64::from(if bits >> 15 == 1 { -value } else { value })
}

/// The double nearest to a decimal, so that a value reads the same at every scale.
#[inline]
fn decimal(mut digits: i128, mut scale: i8) -> f64 {
    /// The powers of ten that a double holds exactly.
    const POWERS: [f64; 23] = [
        1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16,
        1e17, 1e18, 1e19, 1e20, 1e21, 1e22,
    ];
    loop {
        match POWERS.get(scale as usize) {
            Some(power) if digits.unsigned_abs() <= 1 << 53 => return digits as i64 as f64 / power,
            _ if scale > 0 && digits % 10 == 0 => (digits, scale) = (digits / 10, scale - 1),
            _ => return parse_decimal(digits, scale),
        }
    }
}

#[cold]
fn parse_decimal(digits: impl Display, scale: i8) -> f64 {
    format!("{digits}e{}", -i32::from(scale)).parse().expect("digits and an exponent are a float")
}
