//! A model for each group of rows, kept as one.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use foldhash::{HashMap, HashSet};

use super::label::Label;
use super::targets::Target;
use super::tree::NodeKind;
use super::validate::{MAX_NODES, check_limit};
use super::{Ensemble, TrainingRecord};
use crate::data::feature::{Categories, Feature, FeatureKind};
use crate::data::limits::MAX_FEATURES;
use crate::error::{Result, bail};
use crate::objective::Objective;

pub(crate) const MAX_GROUPS: usize = 100_000;

/// The raw score of a class that a group's rows did not have. Its probability is 0.
const ABSENT_CLASS: f64 = -1000.0;

/// The groups, in the order of their keys.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Partition {
    /// Each column of the key, with its value for each group.
    pub keys: Vec<(String, ArrayRef)>,
    /// Each group's model, or why it has none.
    pub models: Vec<Result<Arc<Ensemble>, String>>,
    /// The classes of the rows of all groups. A group may lack some of more than two.
    pub classes: Option<ArrayRef>,
    /// By column of the key: its [`TEXT_FORMAT`](crate::field_metadata::TEXT_FORMAT), if it had one.
    pub text_formats: BTreeMap<String, String>,
}

impl Partition {
    /// A group's key, as `store = 7`.
    pub fn describe(&self, group: usize) -> String {
        describe_key(self.keys.iter().map(|(name, values)| (name.as_str(), values)), group)
    }

    /// By feature of `all`: whether any group's trees split on it.
    pub(super) fn used_features(&self, all: &[Feature]) -> Vec<bool> {
        let mut names = HashSet::default();
        for model in self.models.iter().flatten() {
            let used = model.features.iter().zip(model.used_features(model.trees.len()));
            names.extend(used.filter(|(_, is_used)| *is_used).map(|(it, _)| it.name.as_str()));
        }
        all.iter().map(|feature| names.contains(feature.name.as_str())).collect()
    }
}

/// The values of some named `columns` in one `row`.
pub(crate) fn describe_key<'a>(
    columns: impl Iterator<Item = (&'a str, &'a ArrayRef)>,
    row: usize,
) -> String {
    let part = |(name, values): (&str, &ArrayRef)| {
        let value = values.slice(row, 1);
        let is_null = value.logical_null_count() > 0;
        let text = Label { name: None, classes: Some(value) }.class_names().remove(0);
        if is_null { format!("{name} = NULL") } else { format!("{name} = '{text}'") }
    };
    Vec::from_iter(columns.map(part)).join(", ")
}

/// `feature`, without what only one group knows of it.
fn outline(feature: &Feature) -> Feature {
    let none = || FeatureKind::Categorical(Categories { common: Vec::new(), rare: Arc::default() });
    let kind = feature.categories().map_or(FeatureKind::Numeric, |_| none());
    Feature::new(feature.source.clone(), feature.part.clone(), kind)
}

impl Ensemble {
    /// One model of the groups. It has every feature that any of them has.
    pub fn of_groups(partition: Partition) -> Result<Self> {
        let count = partition.models.len();
        check_limit(count, MAX_GROUPS, "groups")?;
        let models = || partition.models.iter().flatten();
        let is_keyed = partition.keys.iter().all(|(_, values)| values.len() == count);
        let Some(first) = models().next().filter(|_| is_keyed && !partition.keys.is_empty()) else {
            bail!(Format, "the model is not valid: it lacks its groups, or their keys");
        };
        let label = Label { classes: partition.classes.clone(), ..first.label.clone() };
        if !models().all(|model| model.suits(first, &label)) {
            bail!(Data, "the groups' labels do not all have the same classes, or one objective");
        }
        check_limit(models().map(|model| model.node_count()).sum(), MAX_NODES, "nodes")?;
        let mut seen = HashSet::default();
        let features =
            models().flat_map(|model| &model.features).filter(|it| seen.insert(&it.name));
        let features = Vec::from_iter(features.map(outline));
        check_limit(features.len(), MAX_FEATURES, "features")?;

        let mut record = TrainingRecord::shared(models().map(|model| &model.record));
        record.rows = models().fold(0, |rows, model| model.record.rows.saturating_add(rows));
        record.text_formats.extend(partition.text_formats.clone());
        let target = |it: &Target| Target {
            label: it.label.clone(),
            record: TrainingRecord::shared([&it.record].into_iter()),
            rounds: 0,
        };
        let outputs = match (&first.objective, &label.classes) {
            (Objective::Softmax, Some(classes)) => classes.len(),
            _ => first.outputs(),
        };
        let whole = Self {
            features,
            label,
            objective: first.objective.clone(),
            offset: first.offset.clone(),
            is_exposure: first.is_exposure,
            intercepts: vec![0.0; outputs],
            trees: Vec::new(),
            trees_per_round: 1,
            record,
            targets: first.targets.iter().map(target).collect(),
            partition: Some(Arc::new(partition)),
        };
        whole.validate_fit().map(|()| whole)
    }

    /// Whether this group's results are of the kind of the `first`, and of the whole model's `label`.
    fn suits(&self, first: &Self, label: &Label) -> bool {
        let has_known_classes = match self.objective {
            Objective::Softmax => self.class_positions(label).is_some(),
            _ => self.label == *label && self.outputs() == first.outputs(),
        };
        let kind = |it: &Self| (it.objective.clone(), it.offset.clone(), it.is_exposure);
        let labels = |it: &Self| Vec::from_iter(it.targets.iter().map(|it| it.label.clone()));
        has_known_classes && kind(self) == kind(first) && labels(self) == labels(first)
    }

    /// The position of each of this model's classes among those of `label`.
    fn class_positions(&self, label: &Label) -> Option<Vec<u32>> {
        let types = [label, &self.label].map(|it| Some(it.classes.as_ref()?.data_type()));
        let all: HashMap<_, _> = label.class_names().into_iter().zip(0..).collect();
        let own = self.label.class_names().into_iter().map(|name| all.get(&name).copied());
        own.collect::<Option<_>>().filter(|_| types[0] == types[1])
    }

    pub fn node_count(&self) -> usize {
        self.trees.iter().map(|tree| tree.nodes.len()).sum()
    }

    /// The models of the groups that have one.
    pub fn group_models(&self) -> impl Iterator<Item = &Arc<Self>> {
        self.partition.iter().flat_map(|partition| &partition.models).flatten()
    }

    /// Each column of the key, with its value for each group. There are none without groups.
    pub fn keys(&self) -> &[(String, ArrayRef)] {
        self.partition.as_ref().map_or(&[], |partition| &partition.keys)
    }

    /// The names of the key's columns.
    pub fn key_columns(&self) -> impl Iterator<Item = &str> {
        self.keys().iter().map(|(name, _)| name.as_str())
    }

    /// A `group`'s model, with this one's outputs and, if `with_features`, its features: those that it
    /// lacks are never split on. `None` if it has them already.
    pub fn widened(&self, group: &Self, with_features: bool) -> Option<Self> {
        let names = |it: &Self| Vec::from_iter(it.features.iter().map(|it| it.name.clone()));
        let lacks_features = with_features && names(group) != names(self);
        let lacks_classes = group.label.classes != self.label.classes;
        let mut wide = (lacks_features || lacks_classes).then(|| group.clone())?;
        wide.record.profile = None;
        if lacks_classes {
            let outputs = group.class_positions(&self.label).expect("a group suits its model");
            wide.intercepts = vec![ABSENT_CLASS; self.outputs()];
            for (&output, &intercept) in outputs.iter().zip(&group.intercepts) {
                wide.intercepts[output as usize] = intercept;
            }
            wide.trees.iter_mut().for_each(|tree| tree.output = outputs[tree.output as usize]);
            wide.label = self.label.clone();
        }
        if lacks_features {
            let all: HashMap<_, _> = self.features.iter().map(|it| &it.name).zip(0_u32..).collect();
            let ids = Vec::from_iter(group.features.iter().map(|feature| all[&feature.name]));
            wide.features.clone_from(&self.features);
            for (&id, feature) in ids.iter().zip(&group.features) {
                wide.features[id as usize] = feature.clone();
            }
            for node in wide.trees.iter_mut().flat_map(|tree| &mut tree.nodes) {
                if let NodeKind::Split(split) = &mut node.kind {
                    split.feature = ids[split.feature as usize];
                }
            }
            let records =
                wide.targets.iter_mut().map(|it| &mut it.record).chain([&mut wide.record]);
            let rules = records.flat_map(|it| &mut it.conformal).flat_map(|it| &mut it.spread);
            rules.flat_map(|rule| &mut rule.feature).for_each(|id| *id = ids[*id as usize]);
        }
        Some(wide)
    }
}
