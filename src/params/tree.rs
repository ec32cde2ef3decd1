//! The parameters that shape a tree, checked and with every name resolved.

use serde::{Deserialize, Serialize};

use crate::data::feature::FeatureId;
use crate::objective::names::named;

/// The order in which nodes are split. It matters only when `max_leaves` is reached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum GrowPolicy {
    /// Level by level.
    #[default]
    Depthwise,
    /// The node with the most gain first.
    Lossguide,
}

/// How many bits of each gradient and hessian the histograms keep.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum GradientBits {
    /// For each tree, 16 where that keeps most gradients well above the rounding step, else 32.
    #[default]
    Auto,
    /// Always 16: the fastest, but outliers and wide weights round the other rows away.
    Sixteen,
    /// Always 32.
    ThirtyTwo,
}

/// How `subsample` draws the rows of a tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum SamplingMethod {
    /// Every row has the same chance.
    #[default]
    Uniform,
    /// Rows with large gradients are more likely, and are weighted down to match.
    GradientBased,
}

named!(GrowPolicy, "grow_policy", "depthwise" => Depthwise, "lossguide" => Lossguide);
named!(GradientBits, "gradient_bits", "auto" => Auto, "16" => Sixteen, "32" => ThirtyTwo);
named!(SamplingMethod, "sampling_method", "uniform" => Uniform, "gradient_based" => GradientBased);

/// The most interaction constraints of two or more features.
pub(crate) const MAX_INTERACTION_SETS: usize = 256;

/// The parameters that shape a tree. A field without a comment is the parameter of its name.
#[derive(Clone, Debug)]
pub(crate) struct TreeSettings {
    /// What a leaf's weight is multiplied by: `eta / num_parallel_tree`.
    pub eta: f64,
    pub max_depth: Option<usize>,
    pub max_leaves: Option<usize>,
    pub grow_policy: GrowPolicy,
    pub min_child_weight: f64,
    pub min_child_samples: usize,
    pub lambda: f64,
    pub alpha: f64,
    pub gamma: f64,
    /// The gain that a split must exceed, whatever `gamma` is.
    pub least_gain: f64,
    /// The weight in the input that the sums of a back end, and the settings here, count as 1.
    pub weight_unit: f64,
    /// The largest value of a leaf, before `eta`; 0 for no limit.
    pub max_delta_step: f64,
    pub max_cat_to_onehot: usize,
    pub max_cat_threshold: usize,
    pub cat_penalty: f64,
    pub gradient_bits: GradientBits,
    /// Each feature's monotone direction: -1, 0 or 1. Empty for no constraint.
    pub monotone: Vec<i8>,
    /// The sets of features that may share a path; a feature in none shares a path with no other.
    /// Empty for no constraint.
    pub interactions: Vec<Vec<FeatureId>>,
    pub subsample: f64,
    pub sampling_method: SamplingMethod,
    pub colsample_bytree: f64,
    pub colsample_bylevel: f64,
    pub colsample_bynode: f64,
    pub extra_trees: bool,
    pub seed: u64,
}
