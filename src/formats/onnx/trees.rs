//! A model's trees as ONNX's `TreeEnsembleRegressor`.

use super::graph::GraphBuilder;
use super::inputs::MISSING_CODE;
use super::proto::{Attribute, DOUBLE};
use crate::model::Ensemble;
use crate::model::tree::{NodeKind, Rule, Split, Tree};

/// The operator rounds its sums to 32 bits. So a leaf goes in two parts: a multiple of a unit, whose
/// sums 32 bits hold exactly, and the rest.
const PARTS: usize = 2;

/// One test, or a leaf.
struct Step {
    mode: &'static str,
    column: i64,
    value: f64,
    /// Where a row goes if the test holds, and if it does not.
    next: [i64; 2],
    holds_if_missing: bool,
}

const LEAF: Step =
    Step { mode: "LEAF", column: 0, value: 0.0, next: [0; 2], holds_if_missing: false };

/// The sums of the leaves, by row and output, for a `matrix` of the `used` features.
pub(super) fn sums(
    builder: &mut GraphBuilder,
    model: &Ensemble,
    used: &[usize],
    matrix: &String,
) -> String {
    let leaf =
        |it: &NodeKind| if let NodeKind::Leaf(value) = it { Some(f64::from(*value)) } else { None };
    let mut reach = vec![0.0; model.outputs()];
    for tree in &model.trees {
        reach[tree.output as usize] +=
            tree.nodes.iter().filter_map(|it| leaf(&it.kind)).map(f64::abs).fold(0.0, f64::max);
    }
    let unit = libm::scalbn(1.0, libm::ilogb(reach.into_iter().fold(1.0, f64::max)) - 22);
    let parts = |value: f64| [value - value % unit, value % unit];
    let (mut nodes, mut leaves) = (Vec::new(), Vec::new());
    for (number, tree) in (0..).zip(&model.trees) {
        nodes.extend((0..).zip(steps(model, tree, used)).map(|(id, step)| (number, id, step)));
        for (id, value) in (0..).zip(&tree.nodes).filter_map(|(id, it)| Some((id, leaf(&it.kind)?)))
        {
            let targets = (i64::from(tree.output) * PARTS as i64..).zip(parts(value));
            leaves.extend(targets.map(|(target, part)| ([number, id, target], part)));
        }
    }
    let of_nodes = |name, field: fn(&(i64, i64, Step)) -> i64| {
        Attribute::integers(name, nodes.iter().map(field).collect())
    };
    let of_leaves =
        |name, at: usize| Attribute::integers(name, leaves.iter().map(|it| it.0[at]).collect());
    let attributes = vec![
        Attribute::integer("n_targets", (model.outputs() * PARTS) as i64),
        of_nodes("nodes_treeids", |it| it.0),
        of_nodes("nodes_nodeids", |it| it.1),
        of_nodes("nodes_featureids", |it| it.2.column),
        of_nodes("nodes_truenodeids", |it| it.2.next[0]),
        of_nodes("nodes_falsenodeids", |it| it.2.next[1]),
        of_nodes("nodes_missing_value_tracks_true", |it| it.2.holds_if_missing.into()),
        Attribute::texts("nodes_modes", nodes.iter().map(|it| it.2.mode.into()).collect()),
        Attribute::numbers("nodes_values_as_tensor", nodes.iter().map(|it| it.2.value).collect()),
        of_leaves("target_treeids", 0),
        of_leaves("target_nodeids", 1),
        of_leaves("target_ids", 2),
        Attribute::numbers("target_weights_as_tensor", leaves.iter().map(|it| it.1).collect()),
    ];
    let sums = builder.apply_with("TreeEnsembleRegressor", &[matrix], attributes);
    let sums = builder.cast(&sums, DOUBLE);
    let (sums, last) = (
        builder.reshape(&sums, &[-1, model.outputs() as i64, PARTS as i64]),
        builder.integers(&[2]),
    );
    builder.apply_with("ReduceSum", &[&sums, &last], vec![Attribute::integer("keepdims", 0)])
}

/// A step for each node of `tree`, and then more: a set of categories is a chain of tests for equality.
fn steps(model: &Ensemble, tree: &Tree, used: &[usize]) -> Vec<Step> {
    let (mut steps, mut chained) = (Vec::new(), Vec::new());
    for node in &tree.nodes {
        let Some(Split { feature, rule, missing_left, left, right, .. }) = node.split() else {
            steps.push(LEAF);
            continue;
        };
        let (column, mut next) = (
            used.partition_point(|&id| id < *feature as usize) as i64,
            [*left, *right].map(i64::from),
        );
        let set = match rule {
            &Rule::Below(value) => {
                steps.push(Step {
                    mode: "BRANCH_LT",
                    column,
                    value,
                    next,
                    holds_if_missing: *missing_left,
                });
                continue;
            }
            Rule::In(set) => set,
        };
        let all = MISSING_CODE
            ..model.features[*feature as usize].categories().map_or(0, |it| it.codes()) as i64;
        let goes_left = |&code: &i64| {
            if code == MISSING_CODE { *missing_left } else { set.contains(code as u32) }
        };
        let (mut listed, others): (Vec<_>, Vec<_>) = all.partition(goes_left);
        if listed.is_empty() || (1..listed.len()).contains(&others.len()) {
            (listed, next) = (others, [next[1], next[0]]);
        }
        for (at, &code) in listed.iter().enumerate() {
            let following = (tree.nodes.len() + chained.len() + usize::from(at > 0)) as i64;
            let next = [next[0], if at + 1 < listed.len() { following } else { next[1] }];
            let step = Step {
                mode: "BRANCH_EQ",
                column,
                value: code as f64,
                next,
                holds_if_missing: false,
            };
            if at == 0 { &mut steps } else { &mut chained }.push(step);
        }
    }
    steps.extend(chained);
    steps
}
