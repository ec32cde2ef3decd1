//! The training parameters that another library's file tells, which a continued training keeps.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::data::feature::Feature;

/// Parameters from another library's file, under our names and with our meanings.
#[derive(Default)]
pub(super) struct ForeignParameters {
    pub values: BTreeMap<&'static str, Value>,
    /// Each feature's monotone direction. Empty for no constraint.
    pub monotone: Vec<i8>,
    /// The lists of features that may share a path, by their positions.
    pub interactions: Vec<Vec<usize>>,
}

impl ForeignParameters {
    /// Adds a value, if the file has it.
    pub fn add(&mut self, name: &'static str, value: Option<impl Into<Value>>) {
        self.values.extend(value.map(|value| (name, value.into())));
    }

    /// The record of a model with these `features`, which give the constraints their names.
    pub fn record(mut self, features: &[Feature]) -> String {
        let signs = features.iter().zip(&self.monotone).filter(|(_, sign)| **sign != 0);
        let monotone = BTreeMap::from_iter(signs.map(|(feature, sign)| (&feature.name, *sign)));
        let names = |list: &Vec<usize>| {
            Vec::from_iter(list.iter().filter_map(|&at| Some(&features.get(at)?.name)))
        };
        let interactions = Vec::from_iter(self.interactions.iter().map(names));
        self.add("monotone_constraints", (!monotone.is_empty()).then(|| json!(monotone)));
        self.add(
            "interaction_constraints",
            (!interactions.is_empty()).then(|| json!(interactions)),
        );
        json!(self.values).to_string()
    }
}
