//! The parts of XGBoost's document that we read and write. Its parameters are all strings.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::de::Visitor;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Number, Value};

use super::unreadable;
use crate::error::Result;

#[derive(Serialize, Deserialize)]
pub(super) struct Document {
    pub learner: Learner,
    pub version: [u32; 3],
}

#[derive(Serialize, Deserialize)]
pub(super) struct Learner {
    #[serde(default)]
    pub attributes: Parameters,
    #[serde(default)]
    pub feature_names: Vec<String>,
    #[serde(default)]
    pub feature_types: Vec<String>,
    pub gradient_booster: Booster,
    pub learner_model_param: Parameters,
    pub objective: Value,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Parameters(BTreeMap<String, String>);

impl Parameters {
    pub fn new<const N: usize>(pairs: [(&str, &dyn fmt::Display); N]) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.to_owned(), value.to_string())).collect())
    }

    pub fn get<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        self.0.get(name).map(|text| parse(name, text)).transpose()
    }

    pub fn require<T: FromStr>(&self, name: &str) -> Result<T> {
        self.get(name)?.ok_or_else(|| unreadable(format_args!("it has no {name}")))
    }
}

pub(super) fn parse<T: FromStr>(name: &str, text: &str) -> Result<T> {
    text.trim().parse().map_err(|_| unreadable(format_args!("its {name} is '{text}'")))
}

/// Parses one number, or several in brackets.
pub(super) fn parse_list<T: FromStr>(name: &str, text: &str) -> Result<Vec<T>> {
    text.trim_matches(['[', ']', '(', ')']).split(',').map(|item| parse(name, item)).collect()
}

pub(super) fn print_list(values: impl Iterator<Item = f32>) -> String {
    format!("[{}]", values.map(|value| format!("{value:E}")).collect::<Vec<_>>().join(","))
}

#[derive(Serialize, Deserialize)]
pub(super) struct Booster {
    pub name: String,
    pub model: Option<Forest>,
    /// Where DART had its trees and their weights, while it was a booster of its own.
    #[serde(default, skip_serializing)]
    pub gbtree: Option<Box<Booster>>,
    #[serde(default, skip_serializing)]
    pub weight_drop: Option<Vec<JsonF32>>,
}

/// XGBoost's `gbtree` model. Fields may be absent here and in a tree, so that other kinds of model
/// get far enough to be refused by name.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Forest {
    pub cats: Encodings,
    pub gbtree_model_param: Parameters,
    pub iteration_indptr: Vec<usize>,
    pub tree_info: Vec<u32>,
    pub trees: Vec<XgbTree>,
    #[serde(skip_serializing)]
    pub weight_drop: Option<Vec<JsonF32>>,
}

/// The values behind category codes.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Encodings {
    /// The categories of each feature; empty if the file names none.
    pub enc: Vec<Encoding>,
    pub feature_segments: Vec<usize>,
    /// For each feature, its codes in the order of their values.
    pub sorted_idx: Vec<usize>,
}

/// One feature's categories: texts, as offsets into signed bytes, or numbers with their type.
#[derive(Serialize, Deserialize)]
pub(super) struct Encoding {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offsets: Option<Vec<usize>>,
    #[serde(default, rename = "type", skip_serializing_if = "Option::is_none")]
    pub number_type: Option<u8>,
    pub values: Vec<Number>,
}

impl Encoding {
    pub const UINT16: u8 = 12;
    pub const UINT32: u8 = 14;
    pub const INT64: u8 = 15;
}

/// One tree, as arrays with an element for each node.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct XgbTree {
    pub id: usize,
    pub tree_param: Parameters,
    /// The left child of each node, or -1 for a leaf, whose value is its split condition.
    pub left_children: Vec<i32>,
    pub right_children: Vec<i32>,
    #[serde(skip_deserializing)]
    pub parents: Vec<i32>,
    pub split_indices: Vec<u32>,
    pub split_conditions: Vec<JsonF32>,
    pub split_type: Vec<u8>,
    pub default_left: Vec<Flag>,
    /// With vector leaves, each node's vector.
    pub base_weights: Vec<JsonF32>,
    /// The vectors of the leaves alone, in later releases. A leaf's right child is its place here.
    #[serde(skip_serializing)]
    pub leaf_weights: Vec<JsonF32>,
    pub loss_changes: Vec<JsonF32>,
    pub sum_hessian: Vec<JsonF32>,
    /// By categorical split: its node, and the run of `categories` that goes right.
    pub categories_nodes: Vec<usize>,
    pub categories_segments: Vec<usize>,
    pub categories_sizes: Vec<usize>,
    pub categories: Vec<u32>,
}

/// A node's yes or no: a boolean before XGBoost 1.6, and 0 or 1 from then on.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(untagged, expecting = "a flag is neither a boolean nor a small number")]
pub(super) enum Flag {
    Number(u8),
    Boolean(bool),
}

impl Flag {
    pub fn is_set(self) -> bool {
        !matches!(self, Self::Number(0) | Self::Boolean(false))
    }
}

/// An `f32` that may be written as a string, as NaN and the infinities are once they are quoted.
#[derive(Clone, Copy, Serialize)]
pub(super) struct JsonF32(pub f32);

impl<'de> Deserialize<'de> for JsonF32 {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(0.0))
    }
}

impl Visitor<'_> for JsonF32 {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number")
    }

    fn visit_f64<E>(self, value: f64) -> Result<Self, E> {
        Ok(Self(value as f32))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Self, E> {
        Ok(Self(value as f32))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Self, E> {
        Ok(Self(value as f32))
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<Self, E> {
        text.parse().map(Self).map_err(E::custom)
    }
}
