//! What the user asks of training.

pub(crate) mod check;
mod difference;
pub(crate) mod resolve;
pub(crate) mod tree;

use serde::{Deserialize, Serialize};

use crate::metric::Metric;
use crate::objective::Objective;
use crate::objective::names::named;
use crate::objective::ranking::PairMethod;
use tree::{GradientBits, GrowPolicy, SamplingMethod};

/// What to learn, from which columns, and how. The names and defaults are XGBoost's.
///
/// A field that is `None` or empty was not given, and takes its default.
/// A column's name matches exactly, or else by the only match that ignores case.
///
/// ```
/// let mut params = arrow_gbdt::Params::new("is_late");
/// params.exclude = vec!["flight_id".into()];
/// params.max_depth = Some(8);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Params {
    /// The column to predict. Rows where it is NULL or NaN are skipped.
    pub label: String,
    /// The columns to learn from. By default, every column that has no other role.
    pub features: Option<Vec<String>>,
    /// Columns not to learn from.
    pub exclude: Vec<String>,
    /// Features whose integers are category codes.
    pub categorical: Vec<String>,
    /// The column of row weights. Rows of weight 0 are dropped.
    pub weight: Option<String>,
    /// A column that is added to the raw score, in training and in scoring.
    pub offset: Option<String>,
    /// For ranking, the column that says which rows compete.
    pub group: Option<String>,
    /// For survival, the column that says that the time was observed, not censored.
    pub event: Option<String>,
    /// For `survival:aft`, the column of upper bounds on the time. NULL is open-ended.
    pub label_upper: Option<String>,

    /// By default, labels that are boolean, text, or all 0 or 1 are classified, and others regressed.
    pub objective: Option<Objective>,
    /// Of two classes, the positive one, as text. By default `true`, `1` or `yes`.
    pub positive_class: Option<String>,
    /// The prediction before any tree. By default it is fitted.
    pub base_score: Option<f64>,
    /// Multiplies the weight of the positive class in the logistic objectives.
    pub scale_pos_weight: Option<f64>,
    /// How the ranking objectives pair rows.
    pub lambdarank_pair_method: Option<PairMethod>,
    /// The ranks that are paired (32 by default), or the pairs drawn for each row (1 by default).
    pub lambdarank_num_pair_per_sample: Option<usize>,
    /// Whether NDCG's gain is 2^label - 1, rather than the label.
    pub ndcg_exp_gain: Option<bool>,

    /// The most rounds of boosting.
    pub rounds: Option<usize>,
    /// The learning rate.
    pub eta: Option<f64>,
    /// The most splits from root to leaf; 0 for no limit.
    pub max_depth: Option<usize>,
    /// The most leaves in a tree; 0 for no limit.
    pub max_leaves: Option<usize>,
    /// The order in which nodes are split.
    pub grow_policy: Option<GrowPolicy>,
    /// The least sum of hessians in a child.
    pub min_child_weight: Option<f64>,
    /// The L2 penalty on leaf weights.
    pub lambda: Option<f64>,
    /// The L1 penalty on leaf weights.
    pub alpha: Option<f64>,
    /// The least gain of a split.
    pub gamma: Option<f64>,
    /// The largest leaf weight; 0 for no limit. By default 0.7 for Poisson, and otherwise 0.
    pub max_delta_step: Option<f64>,
    /// The most bins of a numeric feature.
    pub max_bin: Option<usize>,
    /// The most categories of a feature that are told apart. The rarest of the others share a bin.
    pub max_categories: Option<usize>,
    /// A feature with fewer categories than this splits one against the rest.
    pub max_cat_to_onehot: Option<usize>,
    /// The most categories on one side of a split.
    pub max_cat_threshold: Option<usize>,
    /// The precision of the histograms.
    pub gradient_bits: Option<GradientBits>,
    /// Features that the prediction may only rise (1) or fall (-1) with.
    pub monotone_constraints: Vec<(String, i8)>,
    /// The sets of features that may share a path. A feature in none shares a path with no other.
    pub interaction_constraints: Vec<Vec<String>>,
    /// The trees that each round averages, for each output.
    pub num_parallel_tree: Option<usize>,

    /// The share of the rows that each tree sees.
    pub subsample: Option<f64>,
    /// How those rows are drawn.
    pub sampling_method: Option<SamplingMethod>,
    /// The share of the features that each tree sees.
    pub colsample_bytree: Option<f64>,
    /// The share of the tree's features that each level sees.
    pub colsample_bylevel: Option<f64>,
    /// The share of the level's features that each node sees.
    pub colsample_bynode: Option<f64>,
    /// Chooses every random draw.
    pub seed: Option<u64>,

    /// The share of the rows that is held out for validation.
    pub validation_fraction: Option<f64>,
    /// Rows with the same value in this column are held out together.
    pub validation_by: Option<String>,
    /// The rows held out are those that come last in this column.
    pub order_by: Option<String>,
    /// The metrics that are recorded each round. By default, the objective's usual one.
    pub eval_metric: Vec<Metric>,
    /// Stops when the last metric has not improved on the validation rows for this many rounds,
    /// and keeps the trees up to the best round.
    pub early_stopping_rounds: Option<usize>,
}

named!(GrowPolicy, "grow_policy", "depthwise" => Depthwise, "lossguide" => Lossguide);
named!(GradientBits, "gradient_bits", "auto" => Auto, "16" => Sixteen, "32" => ThirtyTwo);
named!(SamplingMethod, "sampling_method", "uniform" => Uniform, "gradient_based" => GradientBased);

impl Params {
    /// The defaults, for predicting the column `label`.
    pub fn new(label: impl Into<String>) -> Self {
        Self { label: label.into(), ..Self::default() }
    }

    pub(crate) fn pairs(&self) -> usize {
        self.lambdarank_num_pair_per_sample.unwrap_or(match self.lambdarank_pair_method() {
            PairMethod::Topk => 32,
            PairMethod::Mean => 1,
        })
    }

    pub(crate) fn max_delta_step(&self, objective: &Objective) -> f64 {
        self.max_delta_step.unwrap_or(if *objective == Objective::Poisson { 0.7 } else { 0.0 })
    }
}

/// Defines a method for each field, which gives the field's value or else its default.
macro_rules! defaults {
    ($($name:ident: $type:ty = $default:expr,)+) => {
        impl Params {
            $(pub(crate) fn $name(&self) -> $type {
                self.$name.unwrap_or($default)
            })+
        }
    };
}

defaults! {
    scale_pos_weight: f64 = 1.0,
    lambdarank_pair_method: PairMethod = PairMethod::Topk,
    ndcg_exp_gain: bool = true,
    rounds: usize = 100,
    eta: f64 = 0.3,
    max_depth: usize = 6,
    max_leaves: usize = 0,
    grow_policy: GrowPolicy = GrowPolicy::Depthwise,
    min_child_weight: f64 = 1.0,
    lambda: f64 = 1.0,
    alpha: f64 = 0.0,
    gamma: f64 = 0.0,
    max_bin: usize = 256,
    max_categories: usize = 4096,
    max_cat_to_onehot: usize = 4,
    max_cat_threshold: usize = 64,
    gradient_bits: GradientBits = GradientBits::Auto,
    num_parallel_tree: usize = 1,
    subsample: f64 = 1.0,
    sampling_method: SamplingMethod = SamplingMethod::Uniform,
    colsample_bytree: f64 = 1.0,
    colsample_bylevel: f64 = 1.0,
    colsample_bynode: f64 = 1.0,
    seed: u64 = 0,
}
