//! What a scorer computes, and how.

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};

use crate::api::device::Device;
use crate::data::bind::Unseen;
use crate::job::Cancel;
use crate::score::shap::method::{Direction, Method};

/// A result of scoring. Each has one value for each input row, and none is NULL unless the row's group has no model.
///
/// A model has one *output* (a raw score) unless it has several classes, quantiles or targets. Outputs and
/// features are numbered from 0, in the model's order. The *explained* outputs are all of them, or
/// the one that [`ScoreOptions::output`] names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ScoreColumn {
    /// `prediction`: a classifier's class, in the label's own type; otherwise `Float64`. Several
    /// quantiles or targets are a column each: `prediction_p10`, `prediction_price`.
    Prediction,
    /// `probability`, for classifiers: that of the positive class, or with more than two classes,
    /// of the predicted one.
    Probability,
    /// `prediction_lower` and `prediction_upper`, between which the label lies with the probability
    /// [`ScoreOptions::coverage`]. For a classifier, `prediction_set`: a `List` of the classes that has it so.
    Interval,
    /// `raw_score`: the score before the link function, of the same class as `probability`. Several
    /// quantiles are a column each: `raw_score_p10`.
    RawScore,
    /// `probabilities`, for classifiers: a `List` of `{class, probability, raw_score}`.
    Probabilities,
    /// `raw_scores`: a `FixedSizeList` of every output's raw score.
    RawScores,
    /// `responses`: a `FixedSizeList` of every output after the link function, such as each class's
    /// probability.
    Responses,
    /// `leaves`: a `FixedSizeList` of the `Int32` id of the leaf that the row reaches in each tree.
    Leaves,
    /// `baseline`: what the contributions or interactions are added to, to give the raw score. With
    /// several explained outputs, a `FixedSizeList` of them.
    Baseline,
    /// `contributions`: a `Struct` with a `Float64` field for each feature. With several explained
    /// outputs, a `FixedSizeList` of them.
    Contributions,
    /// `reasons`: a `List` of `{output: UInt32, feature: UInt32, contribution}`, output by output,
    /// the largest first, cut by [`ScoreOptions::top_k`] and [`ScoreOptions::direction`].
    Reasons,
    /// `interactions`: a `FixedSizeList` with, for each explained output, the pairs of features
    /// (0, 0), (0, 1), ..., (1, 1), (1, 2), ... A pair holds the whole of its effect, and a feature
    /// paired with itself its main effect.
    Interactions,
    /// `top_interactions`: like `reasons`, of `{output, feature, other_feature, contribution}`, with
    /// `feature <= other_feature`.
    TopInteractions,
}

/// What is added to every raw score.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Offset {
    /// The column that the model was trained with, if any.
    #[default]
    AsTrained,
    /// This column.
    Column(String),
    /// The logarithm of this column.
    Exposure(String),
    /// This number.
    Constant(f64),
}

/// The settings of a [`Scorer`](crate::Scorer). Serialising leaves out the device, the background and `cancel`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ScoreOptions {
    /// The results, in order; only these are computed. If empty: `Prediction`, for a classifier
    /// `Probability`, with a coverage `Interval`, and `RawScore`.
    pub columns: Vec<ScoreColumn>,
    /// Where to score. It is chosen once, when the scorer is first used.
    #[serde(skip)]
    pub device: Device,
    /// How many rows the scorer will see in all, for [`Device::Auto`]. By default, as many as in its
    /// first call, or a million if that brings none.
    pub expected_rows: Option<usize>,
    /// Uses the trees of this many rounds only.
    pub rounds: Option<usize>,
    /// With two classes, the positive one is predicted when its probability is at least this. By
    /// default it is training's threshold, or else any probability over a half.
    pub threshold: Option<f64>,
    /// The share of new rows whose label is to be in their [`ScoreColumn::Interval`].
    pub coverage: Option<f64>,
    /// What a category that training did not see does.
    pub unseen: Unseen,
    /// What is added to every raw score.
    pub offset: Offset,
    /// How contributions are computed: by default [`Method::Shap`], or [`Method::Interventional`] if there
    /// is a background.
    pub method: Option<Method>,
    /// The rows that interventional SHAP compares with. Only their features are read.
    #[serde(skip)]
    pub background: Vec<RecordBatch>,
    /// The most reasons or top interactions of each output. Ties go to the earlier feature.
    pub top_k: Option<usize>,
    /// The sign of the reasons or top interactions that are kept.
    pub direction: Direction,
    /// Reason codes, each with the features or columns whose contributions it adds up before the reasons are
    /// ranked. They are numbered after the features.
    pub groups: Vec<(String, Vec<String>)>,
    /// Explains only this output.
    pub output: Option<usize>,
    /// Stops scoring from another thread.
    #[serde(skip)]
    pub cancel: Cancel,
    /// Whether the model is one group's, whose whole model has checked the coverage.
    #[serde(skip)]
    pub(crate) is_of_group: bool,
}

impl ScoreOptions {
    /// The default settings, with these results.
    pub fn new(columns: impl IntoIterator<Item = ScoreColumn>) -> Self {
        Self { columns: columns.into_iter().collect(), ..Self::default() }
    }
}
