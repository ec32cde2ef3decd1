//! What training tells its caller, besides the model.

use crate::metric::Metric;

/// A metric's value after some round.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Score {
    /// The last of `eval_metric`, which is the one that early stopping watches.
    pub metric: Metric,
    /// On the training rows.
    pub train: f64,
    /// On the validation rows, if there are any.
    pub validation: Option<f64>,
}

/// A round that has just ended.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// Counts this training's rounds from 1.
    pub round: usize,
    /// The most rounds that there will be.
    pub rounds: usize,
    /// Absent only for a custom objective without `eval_metric`.
    pub score: Option<Score>,
}
