//! The record of its parameters that a model keeps: a JSON object, with its keys in order.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use super::Params;
use super::parameter::{Parameter, Section};
use super::scale::LossScale;
use super::value::ParamValue;
use crate::data::feature::Feature;
use crate::model::Ensemble;
use crate::objective::Objective;

/// The key of the factor on the default `min_child_weight` and `lambda`, where that is not 1.
const DEFAULT_SCALE: &str = "default_scale";

/// The record of a training with `params`. It has the values that were used, given or not, apart from
/// some that had no effect on a model of these `features`.
pub(crate) fn write(
    params: &Params,
    objective: &Objective,
    features: &[Feature],
    scale: &LossScale,
) -> String {
    let factor = scale.default_factor();
    let mut used = params.scaled(factor).with_defaults(objective);
    used.scale_pos_weight.take_if(|factor| *factor == 1.0);
    used.min_child_samples.take_if(|rows| *rows == 0);
    used.extra_trees.take_if(|is_on| !*is_on);
    used.target_statistics.take_if(|is_on| !*is_on);
    used.cat_penalty.take_if(|_| features.iter().all(|feature| feature.categories().is_none()));
    let applies = |parameter: &&Parameter| {
        let options = parameter.options;
        let is_idle = options.section == Section::Ranking && !objective.ranks();
        options.is_recorded && (!is_idle || params.is_given(parameter))
    };
    let entry = |parameter: &Parameter| Some((parameter.name(), parameter.get(&used)?.to_json()));
    let mut record = BTreeMap::from_iter(Parameter::all().filter(applies).filter_map(entry));
    record.extend((factor != 1.0).then(|| (DEFAULT_SCALE, json!(factor))));
    json!(record).to_string()
}

/// The record of each of a search's `candidates`: what it gives the trees, and what else sets it apart.
pub(crate) fn write_candidates(candidates: &[&Params]) -> Vec<String> {
    let applies = |it: &&Parameter| {
        let varies = || candidates.iter().any(|other| it.get(other) != it.get(candidates[0]));
        let of_trees =
            matches!(it.options.section, Section::Trees | Section::Bins | Section::Sampling);
        it.options.is_recorded && (of_trees || varies())
    };
    let shown = Vec::from_iter(Parameter::all().filter(applies));
    let record = |params: &&Params| {
        let entry = |it: &&Parameter| Some((it.name(), it.get(params)?.to_json()));
        json!(BTreeMap::from_iter(shown.iter().filter_map(entry))).to_string()
    };
    candidates.iter().map(record).collect()
}

/// The parameters that `model` was trained with, as far as it tells them, apart from its features and
/// its offset. A value that is the default is left unset, so that it follows whatever the
/// default depends on.
pub(crate) fn read(model: &Ensemble) -> Params {
    let json: Json = serde_json::from_str(&model.record.parameters).unwrap_or_default();
    let mut used = Params::new(model.label.name.clone().unwrap_or_default());
    for parameter in Parameter::all() {
        // A value that this release cannot take is passed over, like a name that it does not know.
        ParamValue::from_json(&json[parameter.name()])
            .map(|value| parameter.set(&mut used, &value));
    }
    used.objective = Some(model.objective.clone());
    used.num_parallel_tree = Some(model.trees_per_round / model.outputs());
    (used.weight, used.group) = (model.record.weight.clone(), model.record.group.clone());

    let (mut params, factor) = (used.clone(), json[DEFAULT_SCALE].as_f64().unwrap_or(1.0));
    let is_of_objective = |it: &&Parameter| it.name() == "objective" || it.options.owner.is_some();
    for parameter in Parameter::all().filter(|parameter| !is_of_objective(parameter)) {
        let mut without = params.clone();
        parameter.copy(&mut without, &parameter.unset());
        let defaults = without.scaled(factor).with_defaults(&model.objective);
        if parameter.get(&defaults) == parameter.get(&used) {
            params = without;
        }
    }
    params
}
