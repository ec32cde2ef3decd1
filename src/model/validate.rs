//! What every model satisfies. A file is held to it on load, so that no kernel need check an index.

use arrow::array::Array;

use super::Ensemble;
use super::tree::{NodeKind, Rule, Tree};
use crate::data::calendar;
use crate::data::feature::{Categories, ColumnPart, Feature, map_by_categories};
use crate::data::fields::ValueKind;
use crate::data::limits::{MAX_CATEGORIES, MAX_FEATURES};
use crate::data::names::repeated;
use crate::error::{Result, bail};
use crate::objective::Objective;

/// Classes, or other outputs.
pub(crate) const MAX_OUTPUTS: usize = 10_000;

/// Splits on the way from a root to a leaf.
pub(crate) const MAX_DEPTH: usize = 4096;

/// Nodes in all trees together.
pub(crate) const MAX_NODES: usize = 200_000_000;

macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            bail!(Format, "the model is not valid: {}", format_args!($($message)+));
        }
    };
}

/// Refuses a `count` of `things` above `limit`.
pub(crate) fn check_limit(count: usize, limit: usize, things: &str) -> Result<()> {
    if count > limit {
        bail!(Format, "the model has {count} {things}, and the limit is {limit}");
    }
    Ok(())
}

impl Ensemble {
    pub fn validate(&self) -> Result<()> {
        ensure!(!self.features.is_empty(), "it has no features");
        check_limit(self.features.len(), MAX_FEATURES, "features")?;
        map_by_categories(&self.features, validate_feature)?;
        let twice = repeated(self.features.iter().map(|feature| feature.name.as_str()));
        ensure!(twice.is_none(), "two features are named '{}'", twice.unwrap_or_default());
        self.validate_fit()?;
        let (features, profile) = (&self.features, self.record.profile.as_ref());
        ensure!(
            profile.is_none_or(|it| it.suits(features, self.outputs())),
            "its profile is unsound"
        );
        for (record, _) in self.trainings() {
            let conformal = record.conformal.as_ref();
            ensure!(conformal.is_none_or(|it| it.suits(features.len())), "its errors are unsound");
        }
        self.record.threshold.map_or(Ok(()), |it| self.labels()[0].check_threshold(it))
    }

    /// Checks all but the features, for a caller that has found those itself: they may have millions
    /// of categories.
    pub fn validate_fit(&self) -> Result<()> {
        self.validate_outputs()?;
        let (trees, per_round) = (self.trees.len(), self.trees_per_round);
        ensure!(
            (1..=MAX_NODES).contains(&per_round) && trees.is_multiple_of(per_round),
            "its {trees} trees do not make rounds of {per_round}"
        );
        check_limit(self.node_count(), MAX_NODES, "nodes")?;
        self.trees.iter().enumerate().try_for_each(|(index, tree)| self.validate_tree(index, tree))
    }

    fn validate_outputs(&self) -> Result<()> {
        let (outputs, objective) = (self.outputs(), &self.objective);
        check_limit(outputs, MAX_OUTPUTS, "outputs")?;
        ensure!(
            self.intercepts.iter().all(|value| value.is_finite()),
            "an intercept is not finite"
        );
        let (outputs_fit, classes) = match objective {
            _ if !self.targets.is_empty() => {
                let names = self.target_names();
                let twice = repeated(names.iter().map(String::as_str));
                ensure!(twice.is_none(), "two targets are named '{}'", twice.unwrap_or_default());
                ensure!(self.label.classes.is_none(), "it has both targets and classes");
                let fits = objective.takes_several_labels() && outputs == self.targets.len();
                (fits, if objective.classifies() { 2 } else { 0 })
            }
            Objective::Softmax => (outputs >= 2, outputs),
            Objective::Logistic => (outputs == 1, 2),
            Objective::Custom => (outputs >= 1, 0),
            Objective::Quantile { levels } => {
                let in_range = levels.iter().all(|level| (0.0..=1.0).contains(level));
                ensure!(
                    in_range && levels.is_sorted_by(|a, b| a < b),
                    "the quantiles {levels:?} do not ascend from 0 to 1"
                );
                (outputs >= 1 && outputs == levels.len(), 0)
            }
            _ => (outputs == 1, 0),
        };
        ensure!(outputs_fit, "{objective} cannot have {outputs} outputs");
        if let Objective::PseudoHuber { slope: constant }
        | Objective::Tweedie { variance_power: constant }
        | Objective::Aft { scale: constant, .. } = objective
        {
            ensure!(constant.is_finite(), "a parameter of {objective} is {constant}");
        }
        for label in self.labels() {
            let found = label.classes.as_ref().map(Array::len);
            ensure!(
                found == (classes > 0).then_some(classes),
                "{objective} needs {classes} classes here, not {}",
                found.unwrap_or(0)
            );
            let names = label.class_names();
            let twice = repeated(names.iter().map(String::as_str));
            ensure!(twice.is_none(), "the class '{}' occurs twice", twice.unwrap_or_default());
        }
        Ok(())
    }

    fn validate_tree(&self, index: usize, tree: &Tree) -> Result<()> {
        let output = tree.output;
        ensure!((output as usize) < self.outputs(), "tree {index} adds to absent output {output}");
        let mut reached = vec![false; tree.nodes.len()];
        let mut pending = vec![(0, 0)];
        while let Some((id, depth)) = pending.pop() {
            ensure!(id < tree.nodes.len(), "tree {index} refers to absent node {id}");
            ensure!(!reached[id], "tree {index} reaches node {id} twice");
            reached[id] = true;
            check_limit(depth, MAX_DEPTH, "levels or more in a tree")?;
            let node = &tree.nodes[id];
            let at = format_args!("node {id} of tree {index}");
            ensure!((0.0..f64::INFINITY).contains(&node.cover), "{at} has cover {}", node.cover);
            let split = match &node.kind {
                NodeKind::Split(split) => split,
                NodeKind::Leaf(value) => {
                    ensure!(value.is_finite(), "{at} has the leaf value {value}");
                    continue;
                }
            };
            let feature = split.feature as usize;
            ensure!(feature < self.features.len(), "{at} splits on absent feature {feature}");
            let Feature { name, .. } = &self.features[feature];
            match (&split.rule, self.features[feature].categories()) {
                (Rule::Below(threshold), None) => {
                    ensure!(!threshold.is_nan(), "{at} has the threshold NaN");
                }
                (Rule::In(set), Some(categories)) => {
                    let words = set.words();
                    let spare = words.last().map_or(0, |word| word.leading_zeros() as usize);
                    let fits = words.len() * 32 - spare <= categories.codes();
                    ensure!(fits, "{at} tests a category that '{name}' does not have");
                }
                (_, categories) => {
                    let kind = if categories.is_some() { "categorical" } else { "numeric" };
                    ensure!(false, "{at} has the wrong kind of split for {kind} feature '{name}'");
                }
            }
            pending.extend([split.left, split.right].map(|child| (child as usize, depth + 1)));
        }
        let stray = reached.iter().position(|reached| !reached);
        ensure!(stray.is_none(), "tree {index} never reaches node {}", stray.unwrap_or(0));
        Ok(())
    }
}

fn validate_feature(feature: &Feature) -> Result<()> {
    let (name, kind) = (&feature.name, feature.source.kind);
    let kind_fits = match (feature.categories(), &feature.part) {
        (Some(_), ColumnPart::Whole) => matches!(kind, ValueKind::Number | ValueKind::Text),
        (Some(_), _) => false,
        (None, ColumnPart::Whole) => kind != ValueKind::Text,
        (None, ColumnPart::Calendar(_, zone)) => {
            kind == ValueKind::Instant && calendar::zone(name, zone.as_deref()).is_ok()
        }
        (None, ColumnPart::Word(_) | ColumnPart::Item(_)) => kind == ValueKind::Text,
        (None, ColumnPart::Rank(_)) => matches!(kind, ValueKind::Number | ValueKind::Text),
        (None, ColumnPart::Element(index)) if *index as usize >= MAX_FEATURES => false,
        (None, _) => kind == ValueKind::Number,
    };
    ensure!(kind_fits, "feature '{name}' does not fit the kind of column that it reads");
    let Some(Categories { common, rare }) = feature.categories() else { return Ok(()) };
    check_limit(feature.category_count(), MAX_CATEGORIES, "categories in one feature")?;
    let twice = repeated(common.iter().chain(rare.iter()).map(String::as_str));
    ensure!(twice.is_none(), "feature '{name}' has the category '{}' twice", twice.unwrap_or(""));
    if kind == ValueKind::Number {
        let whole = feature.category_values().all(|value| value.parse::<i128>().is_ok());
        ensure!(whole, "feature '{name}' has a category that is not a whole number");
    }
    Ok(())
}
