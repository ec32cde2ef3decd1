//! A model of several labels: the trees of each are those of one output.

use std::sync::Arc;

use super::label::Label;
use super::profile::Profile;
use super::tree::{Node, NodeKind, Tree};
use super::{Ensemble, TrainingRecord};
use crate::objective::Objective;

/// Each is a whole training.
pub(crate) const MAX_TARGETS: usize = 1000;

/// One of several labels.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    pub label: Label,
    pub record: TrainingRecord,
    /// The rounds that it was trained for. In the model's later ones, its trees are a leaf of 0.
    pub rounds: usize,
}

impl Objective {
    /// Whether a model can have it for each of several labels.
    pub(crate) fn takes_several_labels(&self) -> bool {
        let has_own_outputs = matches!(self, Self::Softmax | Self::Quantile { .. } | Self::Custom);
        !has_own_outputs && !self.ranks() && !self.is_survival()
    }
}

impl Ensemble {
    /// One model of `members`, which have one output each, and the same features and trees in a round.
    pub fn of_targets(mut members: Vec<Self>) -> Self {
        let (parallel, mut trees) = (members[0].trees_per_round, Vec::new());
        let profiles = Vec::from_iter(members.iter().filter_map(|it| it.record.profile.as_deref()));
        let profile = Profile::of_targets(&profiles).map(Arc::new);
        let target = |it: &Self| Target {
            label: it.label.clone(),
            record: TrainingRecord { profile: None, ..it.record.clone() },
            rounds: it.rounds(),
        };
        let targets = Vec::from_iter(members.iter().map(target));
        let mut unplaced =
            Vec::from_iter(members.iter_mut().map(|it| std::mem::take(&mut it.trees).into_iter()));
        for _ in 0..targets.iter().map(|it| it.rounds).max().unwrap_or(0) {
            for (output, own) in (0..).zip(&mut unplaced) {
                let idle = || vec![Node { cover: 0.0, kind: NodeKind::Leaf(0.0) }];
                let nodes = (0..parallel).map(|_| own.next().map_or_else(idle, |tree| tree.nodes));
                trees.extend(nodes.map(|nodes| Tree { output, nodes }));
            }
        }
        Self {
            label: Label { name: None, classes: None },
            intercepts: members.iter().map(|it| it.intercepts[0]).collect(),
            trees,
            trees_per_round: parallel * members.len(),
            record: TrainingRecord {
                profile,
                ..TrainingRecord::shared(members.iter().map(|it| &it.record))
            },
            targets,
            ..members.swap_remove(0)
        }
    }

    /// The model of one target, without its features and trees.
    pub fn target_outline(&self, output: usize) -> Self {
        let Target { label, record, .. } = self.targets[output].clone();
        Self {
            features: Vec::new(),
            label,
            objective: self.objective.clone(),
            offset: self.offset.clone(),
            is_exposure: self.is_exposure,
            intercepts: vec![self.intercepts[output]],
            trees: Vec::new(),
            trees_per_round: 1,
            record,
            targets: Vec::new(),
            partition: None,
        }
    }

    /// Each target's column or, if that is not known, its position.
    pub(super) fn target_names(&self) -> Vec<String> {
        let name = |(at, it): (usize, &Target)| it.label.name.clone().unwrap_or(at.to_string());
        self.targets.iter().enumerate().map(name).collect()
    }

    /// The label, or those of the targets.
    pub fn labels(&self) -> Vec<&Label> {
        match &self.targets[..] {
            [] => vec![&self.label],
            targets => targets.iter().map(|target| &target.label).collect(),
        }
    }
}
