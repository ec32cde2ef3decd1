//! An objective that the caller supplies.

use crate::error::CallbackError;
use crate::job::Flow;

/// A loss of the caller's own. Its model predicts the raw score.
///
/// ```
/// use arrow_gbdt::{CallbackError, CustomObjective, Flow};
///
/// struct Squared;
///
/// impl CustomObjective for Squared {
///     fn gradients(
///         &self,
///         labels: &[f64],
///         raw_scores: &[f64],
///         out: &mut [(f64, f64)],
///     ) -> Result<Flow, CallbackError> {
///         for ((label, score), pair) in labels.iter().zip(raw_scores).zip(out) {
///             *pair = (score - label, 1.0);
///         }
///         Ok(Flow::Continue)
///     }
/// }
/// ```
pub trait CustomObjective: Send + Sync {
    /// How many raw scores a row has.
    fn outputs(&self) -> usize {
        1
    }

    /// Fills `out` with the loss's first and second derivative at each of `raw_scores`, in which a
    /// row's outputs are adjacent. They must be finite, and the second not negative. Training
    /// multiplies them by the row's weight.
    ///
    /// Each round makes one call, with all the training rows. Their order is the same in every
    /// round, and does not depend on the order of the input. [`Flow::Stop`] ends the training before
    /// the round, and an error makes it fail.
    fn gradients(
        &self,
        labels: &[f64],
        raw_scores: &[f64],
        out: &mut [(f64, f64)],
    ) -> Result<Flow, CallbackError>;
}
