//! Scoring, on trees that are made at random or by hand.

mod definitions;
mod explanations;
mod limits;
mod predictions;
#[cfg(feature = "wgpu")]
mod wgpu;

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Float32Array, Float64Array, RecordBatch, StringArray,
};
use arrow::datatypes::{DataType, Float64Type};
use fastrand::Rng;

use crate::data::feature::Feature;
use crate::model::Ensemble;
use crate::model::label::Label;
use crate::model::tree::{Node, NodeKind, Rule, Split, Tree};
use crate::{Device, Model, Objective, ScoreColumn, ScoreOptions};

const CATEGORIES: u32 = 40;

/// Of every three features, one is `Float32`, one `Float64` and one categorical.
fn is_categorical(feature: usize) -> bool {
    feature % 3 == 2
}

fn regressor(features: Vec<Feature>, outputs: usize, trees: Vec<Tree>) -> Ensemble {
    Ensemble {
        features,
        label: Label { name: None, classes: None },
        objective: if outputs == 1 { Objective::SquaredError } else { Objective::Custom },
        offset: None,
        is_exposure: false,
        intercepts: vec![0.0; outputs],
        trees,
        trees_per_round: outputs,
        targets: Vec::new(),
        partition: None,
        record: Default::default(),
    }
}

fn leaf(value: f32) -> Node {
    Node { cover: 1.0, kind: NodeKind::Leaf(value) }
}

/// `feature < threshold` gives the first leaf, and a missing value the second.
fn stump(output: u32, feature: u32, threshold: f64, [below, above]: [f32; 2]) -> Tree {
    let rule = Rule::Below(threshold);
    let split = Split { feature, rule, missing_left: false, left: 1, right: 2, gain: 1.0 };
    Tree {
        output,
        nodes: vec![Node { cover: 2.0, kind: NodeKind::Split(split) }, leaf(below), leaf(above)],
    }
}

/// The kind of random model.
#[derive(Clone, Copy, Debug)]
struct Shape {
    features: usize,
    outputs: usize,
    rounds: usize,
    depth: usize,
    /// The chance that a node off a tree's one full-length path is a split.
    branching: f64,
}

const SMALL: Shape = Shape { features: 6, outputs: 1, rounds: 3, depth: 5, branching: 0.8 };

/// Values and thresholds share a coarse grid, so that they often coincide.
fn number(rng: &mut Rng) -> f64 {
    match rng.u32(..40) {
        0 => f64::INFINITY,
        1 => f64::NEG_INFINITY,
        _ => f64::from(rng.i32(-40..40)) / 8.0,
    }
}

impl Shape {
    fn model(self, rng: &mut Rng) -> Model {
        let names = || (0..CATEGORIES).map(|code| format!("c{code}")).collect();
        let features = (0..self.features).map(|id| match is_categorical(id) {
            true => Feature::categorical(format!("f{id}"), names()),
            false => Feature::numeric(format!("f{id}")),
        });
        let trees = (0..self.rounds * self.outputs).map(|position| {
            let mut nodes = Vec::new();
            self.grow(rng, &mut nodes, self.depth, true, 100.0);
            Tree { output: (position % self.outputs) as u32, nodes }
        });
        let mut ensemble = regressor(features.collect(), self.outputs, trees.collect());
        ensemble.intercepts.fill_with(|| rng.f64());
        Model::new(ensemble)
    }

    fn grow(
        self,
        rng: &mut Rng,
        nodes: &mut Vec<Node>,
        levels: usize,
        longest: bool,
        cover: f64,
    ) -> u32 {
        let id = nodes.len();
        nodes.push(Node { cover, ..leaf(rng.f32() * 2.0 - 1.0) });
        if levels > 0 && (longest || rng.f64() < self.branching) {
            let feature = rng.usize(..self.features);
            let rule = match is_categorical(feature) {
                true => Rule::In((0..CATEGORIES - 3).filter(|_| rng.bool()).collect()),
                false => Rule::Below(number(rng)),
            };
            // The long path keeps most of the cover, so that its deepest splits still matter.
            let share = match rng.u32(..12) {
                _ if longest => 1.0 - rng.f64() / self.depth as f64,
                0 => 0.0,
                _ => rng.f64(),
            };
            let mut children = [
                self.grow(rng, nodes, levels - 1, longest, cover * share),
                self.grow(rng, nodes, levels - 1, false, cover * (1.0 - share)),
            ];
            rng.shuffle(&mut children);
            let ([left, right], missing_left) = (children, rng.bool());
            let split =
                Split { feature: feature as u32, rule, missing_left, left, right, gain: 1.0 };
            nodes[id].kind = NodeKind::Split(split);
        }
        id as u32
    }

    /// Rows of numbers and category codes, with NaN for missing.
    fn rows(self, rng: &mut Rng, rows: usize) -> Vec<Vec<f64>> {
        let mut value = |feature| match (rng.u32(..8), is_categorical(feature)) {
            (0, _) => f64::NAN,
            (_, true) => rng.u32(..CATEGORIES).into(),
            (_, false) => number(rng),
        };
        (0..rows).map(|_| (0..self.features).map(&mut value).collect()).collect()
    }
}

fn to_batch(rows: &[Vec<f64>]) -> RecordBatch {
    let column = |feature: usize| -> ArrayRef {
        let values = rows.iter().map(|row| Some(row[feature]).filter(|value| !value.is_nan()));
        match feature % 3 {
            0 => Arc::new(values.map(|value| Some(value? as f32)).collect::<Float32Array>()),
            1 => Arc::new(values.collect::<Float64Array>()),
            _ => Arc::new(values.map(|code| Some(format!("c{}", code?))).collect::<StringArray>()),
        }
    };
    RecordBatch::try_from_iter((0..rows[0].len()).map(|id| (format!("f{id}"), column(id)))).unwrap()
}

fn options(device: Device, columns: &[ScoreColumn]) -> ScoreOptions {
    ScoreOptions { device, ..ScoreOptions::new(columns.iter().copied()) }
}

fn score(model: &Model, batch: &RecordBatch, options: ScoreOptions) -> RecordBatch {
    model.scorer(batch.schema(), options).unwrap().score(batch).unwrap()
}

fn failure(model: &Model, batch: &RecordBatch, options: ScoreOptions) -> String {
    model
        .scorer(batch.schema(), options)
        .and_then(|scorer| scorer.score(batch))
        .unwrap_err()
        .to_string()
}

/// Every number in a column, row by row.
fn numbers(array: &dyn Array) -> Vec<f64> {
    match array.data_type() {
        DataType::FixedSizeList(..) => numbers(array.as_fixed_size_list().values()),
        DataType::Struct(_) => {
            let columns: Vec<_> =
                array.as_struct().columns().iter().map(|column| numbers(column)).collect();
            (0..array.len()).flat_map(|row| columns.iter().map(move |column| column[row])).collect()
        }
        _ => {
            let floats = arrow::compute::cast(array, &DataType::Float64).unwrap();
            floats.as_primitive::<Float64Type>().values().to_vec()
        }
    }
}

/// Leaves are of size 1, which is the scale of the scores.
#[track_caller]
fn assert_close(got: &[f64], wanted: &[f64], context: impl std::fmt::Debug) {
    assert_eq!(got.len(), wanted.len(), "{context:?}");
    for (position, (got, wanted)) in got.iter().zip(wanted).enumerate() {
        assert!(
            (got - wanted).abs() < 5e-6,
            "{context:?}: value {position} is {got}, not {wanted}"
        );
    }
}
