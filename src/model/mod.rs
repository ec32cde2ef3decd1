//! Trees, and what a model knows of its features and its label.

pub(crate) mod combined_tables;
pub(crate) mod conformal;
mod input_fields;
pub(crate) mod label;
pub(crate) mod partition;
pub(crate) mod profile;
pub(crate) mod search;
pub(crate) mod tables;
pub(crate) mod targets;
pub(crate) mod tree;
pub(crate) mod validate;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::data::feature::Feature;
use crate::objective::Objective;
use conformal::Conformal;
use label::Label;
use partition::Partition;
use profile::Profile;
use search::SearchRecord;
use targets::Target;
use tree::Tree;

/// A whole model. An output's raw score is its intercept (plus the row's offset), then each of its
/// trees' leaves, added in `f64` in tree order.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Ensemble {
    pub features: Vec<Feature>,
    pub label: Label,
    pub objective: Objective,
    /// The column that is added to every raw score.
    pub offset: Option<String>,
    /// Whether that column is an exposure, whose logarithm is added.
    pub is_exposure: bool,
    /// The raw score before any tree, for each output.
    pub intercepts: Vec<f64>,
    /// Round by round.
    pub trees: Vec<Tree>,
    pub trees_per_round: usize,
    pub record: TrainingRecord,
    /// With several labels, one for each output. `label` is then empty.
    pub targets: Vec<Target>,
    /// A model for each group of rows. The rest is then what they have in common, without trees.
    pub partition: Option<Arc<Partition>>,
}

/// How a model was trained. Nothing here varies between runs, and an imported model has little of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct TrainingRecord {
    pub rows: u64,
    /// The learning parameters, as a JSON object.
    pub parameters: String,
    pub weight: Option<String>,
    pub group: Option<String>,
    /// By column: its [`TEXT_FORMAT`](crate::field_metadata::TEXT_FORMAT) in training, if it had one.
    pub text_formats: BTreeMap<String, String>,
    /// The columns whose names are SQL expressions, which compute them.
    pub expressions: Vec<String>,
    /// Counts from 1. Set by early stopping, which also drops the later trees.
    pub best_round: Option<usize>,
    pub history: Vec<Curve>,
    /// Where the random draw of the validation rows was cut, so that it can be drawn again.
    pub validation_cut: Option<u16>,
    /// The last metric of the intercepts alone, on the validation rows or out of fold.
    pub constant_score: Option<f64>,
    pub search: Option<SearchRecord>,
    /// The least probability that predicts the positive class, unless scoring gives another.
    pub threshold: Option<f64>,
    pub profile: Option<Arc<Profile>>,
    pub conformal: Option<Conformal>,
}

/// One metric on one set of rows, after each round.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Curve {
    /// `train` or `validation`.
    pub dataset: String,
    /// The metric, under XGBoost's name.
    pub metric: String,
    /// The first is that of round 1.
    pub values: Vec<f64>,
}

impl Ensemble {
    pub fn outputs(&self) -> usize {
        self.intercepts.len()
    }

    /// What results call each output.
    pub fn output_names(&self) -> Vec<String> {
        let percent = |level: &f64| format!("p{}", (level * 1e8).round() / 1e6).replace('.', "_");
        match &self.objective {
            _ if !self.targets.is_empty() => self.target_names(),
            Objective::Softmax => self.label.class_names(),
            Objective::Logistic => self.label.class_names().into_iter().skip(1).collect(),
            Objective::Quantile { levels } => levels.iter().map(percent).collect(),
            _ if self.outputs() > 1 => (0..self.outputs()).map(|k| k.to_string()).collect(),
            _ => vec![self.label.name.as_deref().unwrap_or("prediction").to_owned()],
        }
    }

    /// The names of the result columns that begin with `stem`: one, or one for each quantile or target.
    pub fn result_names(&self, stem: &str) -> Vec<String> {
        match self.label.classes.is_some() || self.outputs() == 1 && self.targets.is_empty() {
            true => vec![stem.to_owned()],
            false => self.output_names().iter().map(|name| format!("{stem}_{name}")).collect(),
        }
    }

    /// Whether the predictions are classes.
    pub fn classifies(&self) -> bool {
        self.objective.classifies()
    }

    /// The rounds; of groups, the most that one has.
    pub fn rounds(&self) -> usize {
        let own = self.trees.len() / self.trees_per_round;
        self.group_models().map(|model| model.rounds()).fold(own, usize::max)
    }

    /// The record and the rounds of each training that went into the model: one, unless it has
    /// several targets or groups.
    pub fn trainings(&self) -> Vec<(&TrainingRecord, usize)> {
        match (&self.partition, &self.targets[..]) {
            (Some(_), _) => self.group_models().flat_map(|model| model.trainings()).collect(),
            (None, []) => vec![(&self.record, self.rounds())],
            (None, targets) => targets.iter().map(|it| (&it.record, it.rounds)).collect(),
        }
    }

    /// The mean of `value` over the [trainings](Self::trainings) that have one.
    fn mean(&self, value: impl Fn(&TrainingRecord, usize) -> Option<f64>) -> Option<f64> {
        let values = self.trainings().into_iter().filter_map(|(it, rounds)| value(it, rounds));
        let values = Vec::from_iter(values);
        (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
    }

    /// The name of the last metric.
    pub fn metric(&self) -> Option<&str> {
        Some(&self.trainings().first()?.0.history.last()?.metric)
    }

    /// The last metric on `dataset` at the model's last round, or else at the last that has one.
    pub fn score(&self, dataset: &str) -> Option<f64> {
        self.mean(|record, rounds| record.score(dataset, rounds))
    }

    /// The last metric on the validation rows, or else out of fold.
    pub fn validation_score(&self) -> Option<f64> {
        self.mean(|it, rounds| it.score("validation", rounds).or_else(|| it.search.as_ref()?.score))
    }

    pub fn constant_score(&self) -> Option<f64> {
        self.mean(|record, _| record.constant_score)
    }

    /// By feature: whether any of the first `trees` splits on it.
    pub fn used_features(&self, trees: usize) -> Vec<bool> {
        if let Some(partition) = &self.partition {
            return partition.used_features(&self.features);
        }
        let mut used = vec![false; self.features.len()];
        for split in self.trees[..trees].iter().flat_map(Tree::splits) {
            used[split.feature as usize] = true;
        }
        used
    }
}

impl TrainingRecord {
    fn score(&self, dataset: &str, round: usize) -> Option<f64> {
        let curve = self.history.iter().rfind(|curve| curve.dataset == dataset)?;
        curve.values.get(round.wrapping_sub(1)).or(curve.values.last()).copied()
    }

    /// What the `records` of a model's targets or groups have in common.
    fn shared<'a>(records: impl Iterator<Item = &'a Self>) -> Self {
        let mut shared = Self::default();
        for (position, record) in records.enumerate() {
            if position == 0 {
                shared.parameters.clone_from(&record.parameters);
                (shared.weight, shared.group) = (record.weight.clone(), record.group.clone());
                shared.threshold = record.threshold;
            }
            shared.rows = shared.rows.max(record.rows);
            shared.text_formats.extend(record.text_formats.clone());
        }
        shared
    }
}
