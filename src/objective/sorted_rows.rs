//! The rows that the host's objectives and metrics work on.

use std::ops::Range;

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
}

impl SortedRows {
    /// The weight of a group: the mean of its rows'.
    pub fn run_weight(&self, run: &Range<usize>) -> f64 {
        self.weights[run.clone()].iter().sum::<f64>() / run.len() as f64
    }
}

/// The weighted mean of (value, weight) pairs. NaN if there are none.
pub(crate) fn weighted_mean(pairs: impl IntoIterator<Item = (f64, f64)>) -> f64 {
    let (sum, weight) = pairs.into_iter().fold((0.0, 0.0), |(s, t), (v, w)| (s + v * w, t + w));
    sum / weight
}
