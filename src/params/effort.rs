//! How hard a training looks for its parameters.

use serde::{Deserialize, Serialize};

use crate::objective::names::named;

/// How much work goes into choosing the parameters that were not given. It follows the size of the
/// input and never the clock, so the model is the same on every machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Effort {
    /// A few candidates, and a small model.
    Low,
    /// A blend of the best of several candidates, in at most 3,000 trees for each output.
    #[default]
    Normal,
    /// Many candidates, and a larger blend.
    High,
}

named!(Effort, "effort", "low" => Low, "normal" => Normal, "high" => High);
