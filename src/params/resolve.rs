//! From parameters, which name features, to the settings of a tree, which number them.

use super::Params;
use super::scale::LEAST_GAIN;
use super::tree::{MAX_INTERACTION_SETS, TreeSettings};
use crate::data::feature::{ColumnPart, Feature, FeatureId};
use crate::data::names::{Names, nearest};
use crate::error::{Result, bail};
use crate::objective::Objective;

/// The settings that `p` gives the trees of a model with this objective and these features.
pub(crate) fn tree_settings(
    p: &Params,
    objective: &Objective,
    features: &[Feature],
) -> Result<TreeSettings> {
    let (monotone, interactions) = constraints(p, features)?;
    Ok(TreeSettings { monotone, interactions, ..unconstrained(&p.with_defaults(objective)) })
}

#[cfg(test)]
impl Default for TreeSettings {
    fn default() -> Self {
        unconstrained(&Params::default())
    }
}

/// The settings that `p` gives a tree, apart from the constraints.
fn unconstrained(p: &Params) -> TreeSettings {
    TreeSettings {
        eta: p.eta() / p.num_parallel_tree() as f64,
        max_depth: (p.max_depth() > 0).then_some(p.max_depth()),
        max_leaves: (p.max_leaves() > 0).then_some(p.max_leaves()),
        grow_policy: p.grow_policy(),
        min_child_weight: p.min_child_weight(),
        min_child_samples: p.min_child_samples(),
        lambda: p.lambda(),
        alpha: p.alpha(),
        gamma: p.gamma(),
        least_gain: LEAST_GAIN,
        weight_unit: 1.0,
        max_delta_step: p.max_delta_step(),
        max_cat_to_onehot: p.max_cat_to_onehot(),
        max_cat_threshold: p.max_cat_threshold(),
        cat_penalty: p.cat_penalty(),
        gradient_bits: p.gradient_bits(),
        monotone: Vec::new(),
        interactions: Vec::new(),
        subsample: p.subsample(),
        sampling_method: p.sampling_method(),
        colsample_bytree: p.colsample_bytree(),
        colsample_bylevel: p.colsample_bylevel(),
        colsample_bynode: p.colsample_bynode(),
        extra_trees: p.extra_trees(),
        seed: p.seed(),
    }
}

/// The monotone and the interaction constraints of `p`, in the form that [`TreeSettings`] has them.
pub(crate) fn constraints(
    p: &Params,
    features: &[Feature],
) -> Result<(Vec<i8>, Vec<Vec<FeatureId>>)> {
    if p.monotone_constraints.is_empty() && p.interaction_constraints.is_empty() {
        return Ok(Default::default());
    }
    let names = Names::new(features.iter().map(|feature| feature.name.as_str()));
    let mut signs = vec![None; features.len()];
    for (name, sign) in &p.monotone_constraints {
        for id in named_features(features, &names, name, "monotone_constraints")? {
            if *sign != 0 && features[id].categories().is_some() {
                bail!(
                    Parameter,
                    "monotone_constraints: '{name}' is categorical, so it has no order: make it a number, or an ordered category"
                );
            }
            if signs[id].replace(*sign).is_some_and(|earlier| earlier != *sign) {
                bail!(Parameter, "monotone_constraints gives '{name}' two directions");
            }
        }
    }
    let mut monotone: Vec<i8> = signs.into_iter().map(Option::unwrap_or_default).collect();
    if monotone.iter().all(|&sign| sign == 0) {
        monotone.clear();
    }

    let mut interactions = Vec::new();
    for names_in_set in &p.interaction_constraints {
        let mut set = Vec::new();
        for name in names_in_set {
            let ids = named_features(features, &names, name, "interaction_constraints")?;
            // A date's calendar features follow it, and go where it may.
            for id in ids {
                let is_its_field = |it: &&Feature| {
                    matches!(it.part, ColumnPart::Calendar(..))
                        && it.source.column == features[id].name
                };
                let fields = features[id + 1..].iter().take_while(is_its_field).count();
                set.extend((id..=id + fields).map(|id| id as FeatureId));
            }
        }
        set.sort_unstable();
        set.dedup();
        if set.is_empty() {
            bail!(Parameter, "interaction_constraints has an empty list");
        }
        interactions.push(set);
    }
    let sets = interactions.iter().filter(|set| set.len() > 1).count();
    if sets > MAX_INTERACTION_SETS {
        bail!(
            Parameter,
            "interaction_constraints has {sets} lists, and the limit is {MAX_INTERACTION_SETS}"
        );
    }
    Ok((monotone, interactions))
}

/// The position of the feature `name`, or else those of all the features of the list, map or struct of that name.
fn named_features(
    features: &[Feature],
    names: &Names,
    name: &str,
    parameter: &str,
) -> Result<Vec<usize>> {
    if let Some(id) = names.find(name, parameter)? {
        return Ok(vec![id]);
    }
    let folded = name.to_lowercase();
    let is_part = |feature: &Feature| {
        let whole = feature.name.to_lowercase();
        whole.strip_prefix(&folded).is_some_and(|part| part.starts_with(['[', '.']))
    };
    let parts: Vec<_> = (0..features.len()).filter(|&id| is_part(&features[id])).collect();
    if parts.is_empty() {
        let near = nearest(name, features.iter().map(|feature| feature.name.as_str()));
        let hint = near.map_or(String::new(), |near| format!("; did you mean '{near}'?"));
        bail!(Parameter, "{parameter}: '{name}' is not a feature{hint}");
    }
    Ok(parts)
}

impl Params {
    /// Drops from the constraints the names of `column` and of any features that it may give.
    pub(crate) fn forget_constraints_on(&mut self, column: &str) {
        let column = column.to_lowercase();
        let is_other = |name: &String| {
            let name = name.to_lowercase();
            name.strip_prefix(&column)
                .is_none_or(|part| !part.is_empty() && !part.starts_with(['[', '.']))
        };
        self.monotone_constraints.retain(|(name, _)| is_other(name));
        self.interaction_constraints.retain_mut(|set| {
            let was_empty = set.is_empty();
            set.retain(is_other);
            was_empty || !set.is_empty()
        });
    }
}
