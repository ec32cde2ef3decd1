//! The rows that listwise and custom objectives and listwise metrics work on.

use std::iter::repeat_n;
use std::ops::Range;
use std::sync::OnceLock;

use bytemuck::Zeroable;
use rayon::prelude::*;

use crate::numeric::exact_sum::ExactSum;
use crate::parallel::{get_or_compute, vectors};

/// A row's first and second derivative.
pub(crate) type Derivatives = (f64, f64);

/// The training or the validation rows, in an order that does not depend on the input's. Plain
/// floating-point sums over them therefore repeat exactly.
#[derive(Debug, Default)]
pub(crate) struct SortedRows {
    pub labels: Vec<f64>,
    pub weights: Vec<f64>,
    /// For survival, the latest that the event can be: the label if it was observed, and infinity if
    /// it is still to come.
    pub uppers: Vec<f64>,
    /// The groups; for Cox, the rows of each time, ascending; otherwise, all the rows.
    pub runs: Vec<Range<usize>>,
    pub constants: Constants,
}

/// What every round needs of the rows, and none changes. Each is made when it is first asked for.
#[derive(Debug, Default)]
pub(crate) struct Constants {
    run_ends: OnceLock<Vec<[u32; 2]>>,
    weight: OnceLock<f64>,
    event_weight: OnceLock<f64>,
}

impl SortedRows {
    /// The weight of a group: the mean of its rows'.
    pub fn run_weight(&self, run: &Range<usize>) -> f64 {
        self.weights[run.clone()].iter().sum::<f64>() / run.len() as f64
    }

    /// A value for each row, of which `fill(its number, its rows, out)` gives those of one group.
    pub fn by_group<T: Zeroable + Send>(
        &self,
        fill: impl Fn(usize, &Range<usize>, &mut [T]) + Sync,
    ) -> Vec<T> {
        let mut values = vectors::zeros(self.labels.len());
        let groups = vectors::split(&mut values, self.runs.iter().map(Range::len)).into_par_iter();
        groups.enumerate().for_each(|(group, out)| fill(group, &self.runs[group], out));
        values
    }

    /// For each row, the first and the last row of its run.
    pub fn run_ends(&self) -> &[[u32; 2]] {
        let of_run =
            |run: &Range<usize>| repeat_n([run.start as u32, run.end as u32 - 1], run.len());
        self.constants.run_ends.get_or_init(|| self.runs.iter().flat_map(of_run).collect())
    }

    /// The weight of all the rows.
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
        const BLOCK: usize = 1 << 15;
        let blocks = self.weights.par_chunks(BLOCK);
        let largest = blocks.clone().map(|block| block.iter().copied().fold(0.0, f64::max));
        // Terms are single precision, and a power of two brings them into its range unchanged.
        let unit = libm::scalbn(1.0, libm::ilogb(largest.reduce(|| f64::MIN_POSITIVE, f64::max)));
        let sum = |(block, weights): (usize, &[f64])| {
            let mut sum = Box::<ExactSum>::default();
            for (row, weight) in (block * BLOCK..).zip(weights) {
                sum.add((weight / unit) as f32 * f32::from(chosen(row)));
            }
            sum
        };
        let mut total = ExactSum::default();
        blocks.enumerate().map(sum).collect::<Vec<_>>().iter().for_each(|sum| total.merge(sum));
        total.value() * unit
    }
}

/// The weighted mean of (value, weight) pairs. NaN if there are none.
pub(crate) fn weighted_mean(pairs: impl IntoIterator<Item = (f64, f64)>) -> f64 {
    let (sum, weight) = pairs.into_iter().fold((0.0, 0.0), |(s, t), (v, w)| (s + v * w, t + w));
    sum / weight
}
