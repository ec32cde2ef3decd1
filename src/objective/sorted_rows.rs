//! The rows that listwise and custom objectives and listwise metrics work on.

use std::ops::Range;
use std::sync::OnceLock;

use bytemuck::Zeroable;
use rayon::prelude::*;

use super::other_shards::OtherShards;
use crate::error::Result;
use crate::memory::{Memory, Stored, touched, visited};
use crate::numeric::exact_sum::ExactSum;
use crate::parallel::{get_or_compute, get_or_make, vectors};
use crate::sort::Dealt;

/// The weights that one task sums.
const WEIGHT_BLOCK: usize = 1 << 15;

/// A row's first and second derivative.
pub(crate) type Derivatives = (f64, f64);

/// The training or the validation rows, in an order that does not depend on the input's. Plain
/// floating-point sums over them therefore repeat exactly.
#[derive(Default)]
pub(crate) struct SortedRows {
    pub labels: Stored<f64>,
    pub weights: Stored<f64>,
    /// For survival, the latest that the event can be: the label if it was observed, and infinity if
    /// it is still to come.
    pub uppers: Stored<f64>,
    /// The groups; for Cox, the rows of each time, ascending; otherwise, all the rows.
    pub runs: Stored<Range<usize>>,
    pub constants: Constants,
    /// Where arrays of these rows are kept.
    pub memory: Memory,
    /// The rest of the rows, if these are a shard's.
    pub others: Option<OtherShards>,
}

/// What every round needs of the rows, and none changes. Each is made when it is first asked for.
#[derive(Debug, Default)]
pub(crate) struct Constants {
    run_ends: OnceLock<Stored<[u32; 2]>>,
    pub(super) weight: OnceLock<f64>,
    pub(super) mean_run_weight: OnceLock<f64>,
    event_weight: OnceLock<f64>,
}

impl SortedRows {
    /// The weight of a group: the mean of its rows'.
    pub fn run_weight(&self, run: &Range<usize>) -> f64 {
        self.weights[run.clone()].iter().sum::<f64>() / run.len() as f64
    }

    /// The mean weight of the groups, in all shards.
    pub fn mean_run_weight(&self) -> f64 {
        *get_or_compute(&self.constants.mean_run_weight, || plain_mean(&self.run_weights()))
    }

    pub fn run_weights(&self) -> Vec<f64> {
        self.runs.par_iter().map(|run| self.run_weight(run)).collect()
    }

    /// A value for each row, of which `fill(its number, its rows, out)` gives those of one group.
    pub fn by_group<T: Zeroable + Send>(
        &self,
        fill: impl Fn(usize, &Range<usize>, &mut [T]) + Sync,
    ) -> Result<Stored<T>> {
        let mut values = self.memory.zeros(self.labels.len())?;
        let groups = vectors::split(&mut values, self.runs.iter().map(Range::len)).into_par_iter();
        groups.enumerate().for_each(|(group, out)| {
            self.runs[group].clone().for_each(visited);
            fill(group, &self.runs[group], out);
        });
        Ok(values)
    }

    /// For each row, the first and the last row of its run.
    pub fn run_ends(&self) -> Result<&[[u32; 2]]> {
        let make = || {
            let mut ends = self.memory.zeros(self.labels.len())?;
            for run in self.runs.iter() {
                for row in run.clone() {
                    visited(row);
                    ends[row] = [run.start as u32, run.end as u32 - 1];
                }
            }
            Ok(ends)
        };
        Ok(get_or_make(&self.constants.run_ends, make)?)
    }

    /// The weight of the rows, in all shards.
    pub fn weight(&self) -> f64 {
        *get_or_compute(&self.constants.weight, || self.weight_of(|_| true))
    }

    /// For survival, the weight of the rows whose event was observed.
    pub fn event_weight(&self) -> f64 {
        let weight = || self.weight_of(|row| self.uppers[row].is_finite());
        *get_or_compute(&self.constants.event_weight, weight)
    }

    /// The weight of the rows that are `chosen`, whatever their order.
    fn weight_of(&self, chosen: impl Fn(usize) -> bool + Sync) -> f64 {
        let unit = self.weight_unit();
        self.weight_in(unit, chosen).value() * unit
    }

    /// The terms of an exact sum are single precision, and this power of two brings the weights into
    /// its range unchanged.
    pub(super) fn weight_unit(&self) -> f64 {
        let largest = |block: &[f64]| block.iter().copied().fold(0.0, f64::max);
        let blocks = self.weights.par_chunks(WEIGHT_BLOCK).map(largest);
        libm::scalbn(1.0, libm::ilogb(blocks.reduce(|| f64::MIN_POSITIVE, f64::max)))
    }

    pub(super) fn weight_in(&self, unit: f64, chosen: impl Fn(usize) -> bool + Sync) -> ExactSum {
        let sum = |(block, weights): (usize, &[f64])| {
            let mut sum = Box::<ExactSum>::default();
            for (row, weight) in (block * WEIGHT_BLOCK..).zip(weights) {
                sum.add((weight / unit) as f32 * f32::from(chosen(row)));
            }
            sum
        };
        let (blocks, mut total) = (self.weights.par_chunks(WEIGHT_BLOCK), ExactSum::default());
        blocks.enumerate().map(sum).collect::<Vec<_>>().iter().for_each(|sum| total.merge(sum));
        total
    }
}

/// Rows in order, and those that have each value of what they were first ordered by.
pub(crate) struct Order {
    pub rows: Stored<usize>,
    pub runs: Stored<Range<usize>>,
}

impl Order {
    /// Orders `count` rows by the `entry` of each: what its run has in common, its key, and the row.
    pub fn new(
        count: usize,
        entry: impl Fn(usize) -> (u64, u64, usize) + Sync,
        memory: &Memory,
    ) -> Result<Self> {
        let mut order = Dealt::new(count, &entry, &entry, memory)?;
        order.ranges().into_par_iter().for_each(|range| {
            touched(size_of_val(range));
            range.sort_unstable();
        });
        let order = &order.items;
        let starts = memory.positions(count, |at| at == 0 || order[at - 1].0 != order[at].0)?;
        let range = |(at, &start)| start..starts.get(at + 1).copied().unwrap_or(count);
        Ok(Self {
            rows: memory.collect(order.par_iter().map(|&(.., row)| row))?,
            runs: memory.collect(starts.par_iter().enumerate().map(range))?,
        })
    }
}

pub(super) fn plain_mean(values: &[f64]) -> f64 {
    weighted_mean(values.iter().map(|&value| (value, 1.0)))
}

/// The weighted mean of (value, weight) pairs. NaN if there are none.
pub(crate) fn weighted_mean(pairs: impl IntoIterator<Item = (f64, f64)>) -> f64 {
    let (sum, weight) = pairs.into_iter().fold((0.0, 0.0), |(s, t), (v, w)| (s + v * w, t + w));
    sum / weight
}
