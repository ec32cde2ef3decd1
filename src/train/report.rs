//! What training tells its caller, besides the model.

use crate::error::Result;
use crate::job::Flow;
use crate::metric::Metric;

/// The callback that follows each round.
pub(crate) type OnRound = dyn Fn(&Progress) -> Result<Flow> + Send + Sync;

/// A metric's value after some round.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Score {
    /// The last of `eval_metric`, which is the one that early stopping watches.
    pub metric: Metric,
    /// The value on the training rows.
    pub train: f64,
    /// The value on the validation rows, if there are any.
    pub validation: Option<f64>,
}

/// A round that has just ended.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// The round's number in this training, from 1.
    pub round: usize,
    /// The most rounds that there will be.
    pub rounds: usize,
    /// The watched metric. It is absent while a search tries its candidates, and for a custom
    /// objective without `eval_metric`.
    pub score: Option<Score>,
}
