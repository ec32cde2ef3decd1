//! What a model can tell of itself.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Field;

use super::groups::with_group_keys;
use super::model::Model;
use crate::error::Result;
use crate::formats::native;
use crate::model::{Curve, Ensemble};
use crate::objective::Objective;

impl Model {
    /// What training minimised.
    pub fn objective(&self) -> &Objective {
        &self.ensemble().objective
    }

    /// How many raw scores a row has: one for each class of a softmax, quantile or target, else one.
    pub fn outputs(&self) -> usize {
        self.ensemble().outputs()
    }

    /// The name of each output: its class (the positive one, of two), its quantile (`p10`, `p2_5`),
    /// or else its label's name.
    pub fn output_names(&self) -> Vec<String> {
        self.ensemble().output_names()
    }

    /// The rounds of boosting that the model holds. Of several targets or groups, it is the most.
    pub fn rounds(&self) -> usize {
        self.ensemble().rounds()
    }

    /// The round that early stopping chose, counting from 1.
    pub fn best_round(&self) -> Option<usize> {
        self.ensemble().record.best_round
    }

    /// The names of the features, in the order of their contributions.
    pub fn feature_names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.ensemble().features.iter().map(|feature| feature.name.as_str())
    }

    /// The values that one row must give: [`Self::feature_names`], but with a column's name, once, for all
    /// the calendar features or words that are computed from it. The [key](Self::partition_columns) follows.
    pub fn input_names(&self) -> Vec<&str> {
        self.ensemble().inputs().0
    }

    /// A classifier's classes, in the label's own type. With the logistic objective the positive
    /// class is the second; with softmax, class `k` is output `k`.
    pub fn classes(&self) -> Option<&ArrayRef> {
        self.ensemble().label.classes.as_ref()
    }

    /// The column that training predicted. An imported model has one only if it was given.
    pub fn label_column(&self) -> Option<&str> {
        self.ensemble().label.name.as_deref()
    }

    /// The columns that training predicted, one or several.
    pub fn label_columns(&self) -> Vec<&str> {
        self.ensemble().labels().into_iter().filter_map(|label| label.name.as_deref()).collect()
    }

    /// Whether the model was trained on a list of labels, and so has an output for each.
    pub fn has_targets(&self) -> bool {
        !self.ensemble().targets.is_empty()
    }

    /// The columns of `partition_by`, if there is a model for each group.
    pub fn partition_columns(&self) -> Vec<&str> {
        self.ensemble().key_columns().collect()
    }

    /// A row for each group of `partition_by`: its key, `rows`, `features`, `rounds`, `best_round`,
    /// `metric`, `train_score`, `validation_score`, `constant_score`, and the `error` of one that could
    /// not be trained.
    pub fn groups_table(&self) -> Result<RecordBatch> {
        with_group_keys(self, &self.ensemble().group_summaries()?)
    }

    /// The column that weighted the training rows.
    pub fn weight_column(&self) -> Option<&str> {
        self.ensemble().record.weight.as_deref()
    }

    /// The column that grouped the training rows of a ranking.
    pub fn group_column(&self) -> Option<&str> {
        self.ensemble().record.group.as_deref()
    }

    /// The column that is added to every raw score or, if it is the exposure, whose logarithm is.
    pub fn offset_column(&self) -> Option<&str> {
        self.ensemble().offset.as_deref()
    }

    /// The column by which every prediction is multiplied.
    pub fn exposure_column(&self) -> Option<&str> {
        self.offset_column().filter(|_| self.ensemble().is_exposure)
    }

    /// The least probability that predicts the positive class, if training was given one.
    pub fn threshold(&self) -> Option<f64> {
        self.ensemble().record.threshold
    }

    /// How many rows training used. An imported model does not know.
    pub fn training_rows(&self) -> Option<u64> {
        Some(self.ensemble().record.rows).filter(|&rows| rows > 0)
    }

    /// The learning parameters, as a JSON object. Those of a blend are its heaviest member's.
    pub fn parameters(&self) -> &str {
        &self.ensemble().record.parameters
    }

    /// The name of the last metric, which the scores are of. Of several targets or groups, those are
    /// the means.
    pub fn metric(&self) -> Option<&str> {
        self.ensemble().metric()
    }

    /// Each metric after each round of training. Several targets or groups have only a
    /// [table](Self::history_table).
    pub fn history(&self) -> &[Curve] {
        &self.ensemble().record.history
    }

    /// The last of the metrics on the training rows.
    pub fn train_score(&self) -> Option<f64> {
        self.ensemble().score("train")
    }

    /// The last of the metrics on the validation rows or, if a search had none, out of fold.
    pub fn validation_score(&self) -> Option<f64> {
        self.ensemble().validation_score()
    }

    /// What [`Self::validation_score`] is for the best constant: the model before its first tree.
    pub fn constant_score(&self) -> Option<f64> {
        self.ensemble().constant_score()
    }

    /// The columns of single values that training read: the features, then the label and the other
    /// roles. Each has its type in training, or `Null` if the model does not know that, and the
    /// [`TEXT_FORMAT`](crate::field_metadata::TEXT_FORMAT) that it had, if any.
    pub fn input_fields(&self) -> Vec<Field> {
        self.ensemble().input_fields()
    }

    /// A checksum of the model, as 16 hexadecimal digits. It is computed on each call, and does not
    /// depend on the format of the file that the model was trained from.
    pub fn checksum(&self) -> String {
        format!("{:016x}", native::model_checksum(self.ensemble()))
    }

    /// A row for each feature: `feature`, its Arrow `type`, the `min`, `max` and `missing_fraction`
    /// that training saw, its count of `categories`, and for dates, `min_date` and `max_date` as text.
    pub fn features_table(&self) -> Result<RecordBatch> {
        self.ensemble().by_group(&Ensemble::features_table)
    }

    /// A row for each node: `tree`, `output`, `node`, `depth`, `feature`, `threshold`, `categories`,
    /// `left_node`, `right_node`, `missing_node`, `gain`, `cover`, `leaf_value` and `threshold_date`.
    /// Trees and nodes count from 0.
    /// Values below the threshold go left, as do the categories, which are a JSON array.
    pub fn trees_table(&self) -> Result<RecordBatch> {
        self.ensemble().by_group(&Ensemble::trees_table)
    }

    /// A row for each round and curve: `round` (from 1), `dataset`, `metric` and `value`.
    pub fn history_table(&self) -> Result<RecordBatch> {
        self.ensemble().by_training(&Ensemble::history_table)
    }

    /// A row for each candidate that the search tried: `trial` (from 1), its `parameters`, the `rows`
    /// and `folds` that it was tried on, its best `rounds` there, the `metric`, its `first_score` on the folds that all
    /// ran, its `validation_score` unless it was dropped after those, and its `weight` in the model.
    pub fn trials_table(&self) -> Result<RecordBatch> {
        self.ensemble().by_training(&Ensemble::trials_table)
    }

    /// A row for each feature, in the model's order: `feature`, `total_gain`, `total_cover`, `splits`.
    pub fn importance_table(&self) -> Result<RecordBatch> {
        self.ensemble().importance_table()
    }
}
