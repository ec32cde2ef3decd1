//! Passes over the columns that are not features, in parallel and in place.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, UInt64Type};
use bytemuck::Zeroable;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use super::roles::Role;
use crate::collective::Communicator;
use crate::data::column::Column;
use crate::data::fields::decoded;
use crate::data::uuids::{self, UUID};
use crate::error::Result;
use crate::memory::{Memory, Stored};
use crate::numeric::random::mix;
use crate::numeric::simd::vectorised;
use crate::parallel::vectors;

/// The rows that are read at once, and the fewest such blocks that are worth a task.
const BLOCK: usize = 2048;
const TASK_BLOCKS: usize = 8;

/// Folds `step(state, first row, values)` over `column`. The result must not depend on how the
/// rows are divided.
pub(crate) fn fold<T: Send>(
    column: &Column,
    empty: impl Fn() -> T + Send + Sync,
    step: impl Fn(&mut T, usize, &[f64]) + Send + Sync,
    merge: impl Fn(T, T) -> T + Send + Sync,
) -> T {
    let rows = column.len();
    let starts = (0..rows).into_par_iter().step_by(BLOCK).with_min_len(TASK_BLOCKS);
    let states = starts.fold(
        || (empty(), vec![0.0; BLOCK]),
        |(mut state, mut buffer), start| {
            let values = &mut buffer[..BLOCK.min(rows - start)];
            column.read(start, values);
            step(&mut state, start, values);
            (state, buffer)
        },
    );
    states.map(|(state, _)| state).reduce_with(merge).unwrap_or_else(&empty)
}

/// Applies `f` to each value of `column`.
pub(crate) fn map<T: Zeroable + Send>(
    column: &Column,
    memory: &Memory,
    f: impl Fn(f64) -> T + Sync,
) -> Result<Stored<T>> {
    let mut mapped = memory.zeros(column.len())?;
    update(column, &mut mapped, |out, value| *out = f(value));
    Ok(mapped)
}

/// Changes each of `values` by `f`, which is also given that row's value of `column`.
pub(crate) fn update<T: Send>(column: &Column, values: &mut [T], f: impl Fn(&mut T, f64) + Sync) {
    let blocks = values.par_chunks_mut(BLOCK).with_min_len(TASK_BLOCKS).enumerate();
    blocks.for_each_init(
        || vec![0.0; BLOCK],
        |buffer, (block, out)| {
            column.read(block * BLOCK, &mut buffer[..out.len()]);
            out.iter_mut().zip(buffer).for_each(|(out, value)| f(out, *value));
        },
    );
}

/// The range of some numbers, and how many there are of each kind.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub min: f64,
    pub max: f64,
    pub rows: usize,
    pub missing: usize,
    pub zeros: usize,
    /// Whether every number is whole.
    pub whole: bool,
}

impl Span {
    const EMPTY: Self = Self {
        min: f64::INFINITY,
        max: f64::NEG_INFINITY,
        rows: 0,
        missing: 0,
        zeros: 0,
        whole: true,
    };

    pub fn of(column: &Column) -> Self {
        let step = |span: &mut Self, _, values: &[f64]| *span = span.merge(block_span(values));
        fold(column, || Self::EMPTY, step, Self::merge)
    }

    fn merge(self, other: Self) -> Self {
        Self {
            // Adding zero makes the two zeros one.
            min: self.min.min(other.min) + 0.0,
            max: self.max.max(other.max) + 0.0,
            rows: self.rows + other.rows,
            missing: self.missing + other.missing,
            zeros: self.zeros + other.zeros,
            whole: self.whole && other.whole,
        }
    }

    /// The size of the number that is furthest from zero.
    pub fn largest(self) -> f64 {
        self.max.max(-self.min)
    }

    /// Whether every value is one of 0, 1, ... `count - 1`.
    pub fn counts_below(self, count: usize) -> bool {
        self.whole && self.min >= 0.0 && self.max < count as f64
    }
}

vectorised!(
    fn block_span(values: &[f64]) -> Span {
        const LANES: usize = 16;
        let (mut min, mut max) = ([f64::INFINITY; LANES], [f64::NEG_INFINITY; LANES]);
        let (chunks, rest) = values.as_chunks::<LANES>();
        let mut last = [f64::NAN; LANES];
        last[..rest.len()].copy_from_slice(rest);
        for chunks in [chunks, &[last]] {
            for chunk in chunks {
                for lane in 0..LANES {
                    min[lane] = if chunk[lane] < min[lane] { chunk[lane] } else { min[lane] };
                    max[lane] = if chunk[lane] > max[lane] { chunk[lane] } else { max[lane] };
                }
            }
        }
        let (mut missing, mut zeros, mut fractions) = (0, 0, 0);
        for &value in values {
            missing += usize::from(value.is_nan());
            zeros += usize::from(value == 0.0);
            fractions += usize::from(value > value.floor());
        }
        Span {
            min: min.into_iter().fold(f64::INFINITY, f64::min),
            max: max.into_iter().fold(f64::NEG_INFINITY, f64::max),
            rows: values.len(),
            missing,
            zeros,
            whole: fractions == 0,
        }
    }
);

/// A column's numbers, with their span.
#[derive(Clone, Debug)]
pub(crate) struct Numbers {
    pub column: Column,
    pub span: Span,
}

impl Numbers {
    pub fn new(column: Column) -> Self {
        Self { span: Span::of(&column), column }
    }

    pub fn read(role: &Role, batches: &[RecordBatch]) -> Result<Self> {
        Ok(Self::new(Column::numbers(&role.column, &role.arrays(batches))?))
    }

    /// These numbers, with the span of those of all the shards.
    pub fn across(self, communicator: &Communicator) -> Result<Self> {
        let Span { min, max, rows, missing, zeros, whole } = self.span;
        let all =
            communicator.all_gather(([min, max].map(f64::to_bits), rows, missing, zeros, whole))?;
        let spans = all.into_iter().map(|(ends, rows, missing, zeros, whole)| {
            let [min, max] = ends.map(f64::from_bits);
            Span { min, max, rows, missing, zeros, whole }
        });
        Ok(Self { span: spans.fold(Span::EMPTY, Span::merge), ..self })
    }

    pub fn values(&self, memory: &Memory) -> Result<Stored<f64>> {
        map(&self.column, memory, |value| value)
    }
}

/// The hash that [`identities`] gives every NULL.
pub(crate) const NULL_IDENTITY: u64 = 0x4e55_4c4c_6e75_6c6c;

/// A hash of each row's value, which does not depend on its encoding or on an integer's width.
pub(crate) fn identities(
    role: &Role,
    batches: &[RecordBatch],
    memory: &Memory,
) -> Result<Stored<u64>> {
    let arrays = role.arrays(batches);
    let mut all = memory.zeros(arrays.iter().map(|array| array.len()).sum())?;
    let parts = vectors::split(&mut all, arrays.iter().map(|array| array.len()));
    let copy =
        |(part, array): (&mut [u64], _)| identify(role, array).map(|it| part.copy_from_slice(&it));
    parts.into_par_iter().zip(&arrays).try_for_each(copy).map(|()| all)
}

/// The [`identities`] of one array of the column.
pub(crate) fn identify(role: &Role, array: &ArrayRef) -> Result<Vec<u64>> {
    fn hashed<T>(values: impl Iterator<Item = Option<T>>, hash: impl Fn(T) -> u64) -> Vec<u64> {
        values.map(|value| value.map_or(NULL_IDENTITY, &hash)).collect()
    }
    // Doubles cannot tell the largest integers apart.
    Ok(match decoded(array.data_type()) {
        DataType::Null => vec![NULL_IDENTITY; array.len()],
        DataType::Int64 => {
            let integers = cast(array, &DataType::Int64)?;
            hashed(integers.as_primitive::<Int64Type>().iter(), |value| mix(value as u64))
        }
        DataType::UInt64 => {
            hashed(cast(array, &DataType::UInt64)?.as_primitive::<UInt64Type>().iter(), mix)
        }
        &UUID => hashed(uuids::to_text(array)?.iter(), |text| xxh3_64(text.as_bytes())),
        exact if exact.is_string() || exact.is_decimal() => {
            let text = cast(array, &DataType::Utf8View)?;
            hashed(text.as_string_view().iter(), |text| xxh3_64(text.as_bytes()))
        }
        _ => {
            let mut values = vec![0.0_f64; array.len()];
            Column::numbers(&role.column, std::slice::from_ref(array))?.read(0, &mut values);
            hashed(values.into_iter().map(|value| (!value.is_nan()).then_some(value)), |value| {
                mix(if value as i64 as f64 == value {
                    value as i64 as u64
                } else {
                    value.to_bits()
                })
            })
        }
    })
}
