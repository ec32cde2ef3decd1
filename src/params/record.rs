//! The record of its parameters that a model keeps: a JSON object, with its keys in order.

use std::collections::BTreeMap;

use serde_json::json;

use super::Params;
use super::parameter::{Parameter, Section};
use crate::objective::Objective;

/// The record of a training with `params`. It has the values that were used, given or not.
pub(crate) fn write(params: &Params, objective: &Objective) -> String {
    let mut used = params.with_defaults(objective);
    used.scale_pos_weight.take_if(|factor| *factor == 1.0);
    let applies = |parameter: &&Parameter| {
        let options = parameter.options;
        options.is_recorded && (options.section != Section::Ranking || objective.ranks())
    };
    let entry = |parameter: &Parameter| Some((parameter.name(), parameter.get(&used)?.to_json()));
    json!(BTreeMap::from_iter(Parameter::all().filter(applies).filter_map(entry))).to_string()
}
