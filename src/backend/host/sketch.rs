//! Counting values for the sketches.

use std::ops::Range;

use rayon::prelude::*;

use super::{distinct, shard_sketch};
use crate::backend::train::TrainingData;
use crate::data::column::Column;
use crate::data::layout::{QuantisedFeature, page_ranges};
use crate::data::probe::{BUCKETS, KeyRange};
use crate::data::sketch::{Bucket, Sketch, WeightUnits, ordered_key, value_of};
use crate::data::table::SparseRows;
use crate::error::Result;
use crate::numeric::simd::vectorised;

/// The rows that one task counts, and that it reads at a time.
pub(crate) const TASK_ROWS: usize = 1 << 18;
const READ_ROWS: usize = 1 << 10;

pub(crate) fn sketch_features(data: &TrainingData) -> Result<Vec<QuantisedFeature>> {
    let units = WeightUnits::across(data.communicator, data.weights, data.sketched_rows)?;
    if data.communicator.is_distributed() {
        return shard_sketch::agree_on_cuts(data, units);
    }
    let sparse = SparseColumns::new(data, units);
    let sketch = |(feature, column): (usize, &Option<Column>)| {
        data.cancel.check()?;
        let Some(column) = column else { return Ok(sparse.sketch(data, feature)) };
        let distinct = distinct::distinct(data, column, units);
        let sketch = refine(data.new_sketch(feature), |ranges| match &distinct {
            Some((values, weights)) => count_values(values, |place| weights[place], ranges),
            None => count_column(data, column, units, ranges),
        });
        Ok(data.quantised(feature, sketch, units))
    };
    data.table.dense.par_iter().enumerate().map(sketch).collect()
}

fn refine(mut sketch: Sketch, count: impl Fn(&[KeyRange]) -> Vec<Bucket>) -> Sketch {
    while !sketch.probes().is_empty() {
        let counted: Vec<_> = sketch.probes().iter().map(|probe| count(probe)).collect();
        sketch.absorb(&counted.concat());
    }
    sketch
}

pub(crate) fn count_column(
    data: &TrainingData,
    column: &Column,
    units: WeightUnits,
    ranges: &[KeyRange],
) -> Vec<Bucket> {
    let counter = Counter::new(ranges, data.sketched_rows);
    let count_rows = |rows| {
        let mut buckets = empty_buckets();
        each_block(column, rows, |start, values| {
            match data.weights {
                Some(all) => counter.count(values, |row| units.of(all[start + row]), &mut buckets),
                None => counter.count(values, |_| 1, &mut buckets),
            }
            Some(())
        });
        buckets
    };
    let merge = |mut all: Vec<Bucket>, part: Vec<Bucket>| {
        all.iter_mut().zip(part).for_each(|(all, part)| all.merge(part));
        all
    };
    let tasks = page_ranges(data.sketched_rows, TASK_ROWS).into_par_iter();
    tasks.map(count_rows).reduce_with(merge).unwrap_or_else(empty_buckets)
}

fn count_values(values: &[f64], weight: impl Fn(usize) -> u64, ranges: &[KeyRange]) -> Vec<Bucket> {
    let (counter, mut buckets) = (Counter::new(ranges, values.len()), empty_buckets());
    for (values, start) in values.chunks(READ_ROWS).zip((0..).step_by(READ_ROWS)) {
        counter.count(values, |place| weight(start + place), &mut buckets);
    }
    buckets
}

/// Calls `visit(first row, values)` for each block of `rows`, until that gives `None`.
pub(crate) fn each_block(
    column: &Column,
    rows: Range<usize>,
    mut visit: impl FnMut(usize, &[f64]) -> Option<()>,
) -> Option<()> {
    let mut values = [0.0; READ_ROWS];
    rows.clone().step_by(READ_ROWS).try_for_each(|start| {
        let values = &mut values[..READ_ROWS.min(rows.end - start)];
        column.read::<f64>(start, values);
        visit(start, values)
    })
}

/// Calls `visit` with the position of each value that is not missing.
#[inline(always)]
pub(crate) fn each_present(values: &[f64], mut visit: impl FnMut(usize)) {
    for (block, start) in values.chunks(64).zip((0..).step_by(64)) {
        // Walking a mask costs less than a branch on each value that may be missing.
        let mut present = present(block);
        if present == u64::MAX {
            (start..start + 64).for_each(&mut visit);
            continue;
        }
        while present != 0 {
            visit(start + present.trailing_zeros() as usize);
            present &= present - 1;
        }
    }
}

fn empty_buckets() -> Vec<Bucket> {
    bytemuck::zeroed_vec(BUCKETS)
}

/// A probe's ranges, and a table over their whole span that mostly finds a value's range at once.
struct Counter<'a> {
    ranges: &'a [KeyRange],
    /// Divides the span into the table's slots; if there is only one range, it is that range.
    span: KeyRange,
    /// By slot: the first range that reaches it, and how many do.
    slots: Vec<[u16; 2]>,
}

impl<'a> Counter<'a> {
    /// The table is no larger than is worth making for so many `values`.
    fn new(ranges: &'a [KeyRange], values: usize) -> Self {
        if let [only] = *ranges {
            return Self { ranges, span: only, slots: Vec::new() };
        }
        let mut slots = vec![[0; 2]; (values / 4).clamp(4, 4096)];
        let span = KeyRange::spanning(ranges, slots.len());
        for (place, range) in ranges.iter().enumerate().rev() {
            let [low, high] =
                [range.low, range.high].map(|key| span.bucket(value_of(key)) as usize);
            for [first, count] in &mut slots[low..=high] {
                (*first, *count) = (place as u16, *count + 1);
            }
        }
        Self { ranges, span, slots }
    }

    /// Counts up to [`READ_ROWS`] values.
    #[inline(never)]
    fn count(&self, values: &[f64], weight: impl Fn(usize) -> u64, buckets: &mut [Bucket]) {
        let buckets: &mut [_; BUCKETS] = buckets.try_into().expect("they are a probe's");
        let (mut keys, mut places) = ([0; READ_ROWS], [0; READ_ROWS]);
        locate(values, self.span, &mut keys, &mut places);
        let mut count = |row: usize, bucket: u32| {
            let (key, weight) = (keys[row % READ_ROWS], weight(row));
            let value = Bucket { weight, inverted_least: !key, greatest: key };
            buckets[bucket as usize % BUCKETS].merge(value);
        };
        if let [only] = *self.ranges {
            return each_present(values, |row| {
                if only.contains(keys[row % READ_ROWS]) {
                    count(row, places[row % READ_ROWS]);
                }
            });
        }
        // Rows fall in a range at random, so they are listed without a branch before they are counted.
        let (mut listed, mut len) = ([[0; 2]; READ_ROWS], 0);
        each_present(values, |row| {
            let key = keys[row % READ_ROWS];
            let range = self.range(places[row % READ_ROWS], key);
            listed[len % READ_ROWS] = [row as u16, range as u16];
            len += usize::from(self.ranges[range].contains(key));
        });
        for [row, range] in listed[..len].iter().map(|pair| pair.map(usize::from)) {
            count(row, self.ranges[range].bucket(values[row]));
        }
    }

    /// The position of the only range that may hold `key`, which is in `slot` if it is in the span.
    #[inline(always)]
    fn range(&self, slot: u32, key: u64) -> usize {
        let [first, count] = self.slots[(slot as usize).min(self.slots.len() - 1)].map(usize::from);
        if count > 2 {
            return first + self.ranges[first..][..count - 1].partition_point(|r| r.high < key);
        }
        first + usize::from((count == 2) & (self.ranges[first].high < key))
    }
}

vectorised!(
    /// Gives each value its ordered key, and its bucket in `range` if it is in that.
    fn locate(
        values: &[f64],
        range: KeyRange,
        keys: &mut [u64; READ_ROWS],
        buckets: &mut [u32; READ_ROWS],
    ) {
        keys.iter_mut().zip(values).for_each(|(key, &value)| *key = ordered_key(value));
        buckets.iter_mut().zip(values).for_each(|(bucket, &value)| *bucket = range.bucket(value));
    }
);

vectorised!(
    /// A bit for each of up to 64 values that is not NaN.
    fn present(values: &[f64]) -> u64 {
        let mut mask = 0;
        for (bit, value) in values.iter().enumerate() {
            mask |= u64::from(!value.is_nan()) << (bit % 64);
        }
        mask
    }
);

/// The sparse features' values, feature by feature. Each feature has few, so both back ends sketch
/// them here, where a feature's buckets stay in cache.
pub(crate) struct SparseColumns {
    offsets: Vec<usize>,
    values: Vec<f64>,
    /// Empty if rows have no weights.
    weights: Vec<f32>,
    units: WeightUnits,
}

impl SparseColumns {
    pub fn new(data: &TrainingData, units: WeightUnits) -> Self {
        let mut columns = Self {
            offsets: vec![0; data.features.len() + 1],
            values: Vec::new(),
            weights: Vec::new(),
            units,
        };
        if let Some(rows) = &data.table.sparse {
            columns.fill(data, rows);
        }
        columns
    }

    fn fill(&mut self, data: &TrainingData, rows: &SparseRows) {
        let entries = rows.offsets[data.sketched_rows];
        rows.features[..entries]
            .iter()
            .for_each(|&feature| self.offsets[feature as usize + 1] += 1);
        (1..self.offsets.len())
            .for_each(|feature| self.offsets[feature] += self.offsets[feature - 1]);
        self.values = vec![0.0; entries];
        self.weights = vec![0.0; data.weights.map_or(0, |_| entries)];
        let mut next = self.offsets.clone();
        for row in 0..data.sketched_rows {
            for entry in rows.offsets[row]..rows.offsets[row + 1] {
                let place = &mut next[rows.features[entry] as usize];
                self.values[*place] = rows.values[entry];
                if let Some(weights) = data.weights {
                    self.weights[*place] = weights[row];
                }
                *place += 1;
            }
        }
    }

    pub(crate) fn count(&self, feature: usize, ranges: &[KeyRange]) -> Vec<Bucket> {
        let (start, end) = (self.offsets[feature], self.offsets[feature + 1]);
        let weight =
            |entry| self.weights.get(start + entry).map_or(1, |&weight| self.units.of(weight));
        count_values(&self.values[start..end], weight, ranges)
    }

    pub fn sketch(&self, data: &TrainingData, feature: usize) -> QuantisedFeature {
        let sketch = refine(data.new_sketch(feature), |ranges| self.count(feature, ranges));
        data.quantised(feature, sketch, self.units)
    }
}
