//! From a model to XGBoost's document.

use foldhash::HashSet;

use super::categories::CategoryCodes;
use super::document::{Booster, Document, Flag, Forest, JsonF32, Learner, Parameters, XgbTree};
use super::objective;
use super::thresholds::{self, Spacing};
use crate::data::feature::Feature;
use crate::data::fields::ValueKind;
use crate::data::names::list;
use crate::error::{Result, bail};
use crate::formats::refuse_unsupported;
use crate::model::Ensemble;
use crate::model::tree::{NodeKind, Rule, Tree};
use crate::objective::Objective;

const VERSION: [u32; 3] = [3, 4, 0];

/// What XGBoost writes for the root's parent.
const NO_PARENT: i32 = i32::MAX;

/// The model as XGBoost's JSON, and what that could not keep.
pub(crate) fn write(ensemble: &Ensemble) -> Result<(Vec<u8>, Vec<String>)> {
    refuse_unsupported(ensemble, "XGBoost", |_| false)?;
    let mut warnings = Vec::new();
    let (objective, outputs) = (&ensemble.objective, ensemble.outputs());
    let coding = CategoryCodes::new(&ensemble.features)?;
    warnings.extend(thresholds::check(ensemble)?);
    let (base_score, mut folded) = base_score(ensemble);
    let spacings = ensemble.features.iter().map(Spacing::of).collect();
    let mut writer = TreeWriter { ensemble, coding: &coding, spacings, renumbered: false };
    let mut trees = Vec::new();
    for (id, tree) in ensemble.trees.iter().enumerate() {
        trees.push(writer.write(id, tree, std::mem::take(&mut folded[tree.output as usize])));
    }
    if folded.iter().any(|&intercept| intercept != 0.0) {
        bail!(Format, "XGBoost needs a tree to carry this model's intercept, and it has none");
    }
    let feature_names = feature_names(&ensemble.features, &mut warnings);
    warn_of_features(ensemble, &writer, &mut warnings);
    warn_of_label(ensemble, &mut warnings);

    let parallel = (ensemble.trees_per_round / outputs).max(1);
    let forest = Forest {
        cats: coding.encodings()?,
        gbtree_model_param: Parameters::new([
            ("num_parallel_tree", &parallel),
            ("num_trees", &trees.len()),
        ]),
        iteration_indptr: (0..=trees.len()).step_by(ensemble.trees_per_round).collect(),
        tree_info: ensemble.trees.iter().map(|tree| tree.output).collect(),
        trees,
        weight_drop: None,
    };
    let (classes, targets) =
        if *objective == Objective::Softmax { (outputs, 1) } else { (0, outputs) };
    let learner = Learner {
        attributes: Parameters::default(),
        feature_names,
        feature_types: coding.feature_types(),
        gradient_booster: Booster {
            name: "gbtree".to_owned(),
            model: Some(forest),
            gbtree: None,
            weight_drop: None,
        },
        learner_model_param: Parameters::new([
            ("base_score", &format!("{base_score:E}")),
            ("boost_from_average", &0),
            ("num_class", &classes),
            ("num_feature", &ensemble.features.len()),
            ("num_target", &targets),
        ]),
        objective: objective::write(objective, outputs),
    };
    let bytes = serde_json::to_vec(&Document { learner, version: VERSION });
    Ok((bytes.expect("its maps have text keys"), warnings))
}

/// The `base_score`, and what the leaves of each output's first tree must add to it.
///
/// The score is one bare number, because XGBoost before 3.1 silently takes 0.5 for a list. So the leaves
/// carry intercepts that differ between outputs. They also do if there is an offset, because XGBoost's
/// `base_margin` replaces its `base_score`.
fn base_score(ensemble: &Ensemble) -> (f32, Vec<f64>) {
    let Ensemble { objective, intercepts, offset, .. } = ensemble;
    let is_shared = intercepts.iter().all(|&intercept| intercept == intercepts[0]);
    match objective::base_score(objective, intercepts[0]) {
        Some(score) if is_shared && offset.is_none() => (score, vec![0.0; intercepts.len()]),
        _ => {
            let zero = objective::base_score(objective, 0.0);
            (zero.expect("every link has a score for zero"), intercepts.clone())
        }
    }
}

/// Writes a model's trees in XGBoost's form.
struct TreeWriter<'a> {
    ensemble: &'a Ensemble,
    coding: &'a CategoryCodes<'a>,
    /// By feature: how far apart its values are.
    spacings: Vec<Spacing>,
    /// Whether any tree's nodes have other ids in the file than in the model.
    renumbered: bool,
}

/// A split as XGBoost has it.
struct XgbSplit {
    children: [usize; 2],
    default_left: bool,
    threshold: f32,
    /// The categories that go right.
    codes: Option<Vec<u32>>,
}

impl TreeWriter<'_> {
    fn write(&mut self, id: usize, tree: &Tree, intercept: f64) -> XgbTree {
        let tests: Vec<_> = (0..tree.nodes.len()).map(|node| self.test(tree, node)).collect();
        let order = order(&tests);
        self.renumbered |= !order.is_sorted();
        let mut ids = vec![0; order.len()];
        order.iter().zip(0..).for_each(|(&node, id)| ids[node] = id);

        let tree_param = Parameters::new([
            ("num_deleted", &0),
            ("num_feature", &self.ensemble.features.len()),
            ("num_nodes", &order.len()),
            ("size_leaf_vector", &1),
        ]);
        let parents = vec![NO_PARENT; order.len()];
        let mut out = XgbTree { id, tree_param, parents, ..XgbTree::default() };
        for (id, &at) in order.iter().enumerate() {
            let (node, test) = (&tree.nodes[at], tests[at].as_ref());
            let leaf = match node.kind {
                NodeKind::Leaf(value) => finite(f64::from(value) + intercept),
                NodeKind::Split(_) => JsonF32(0.0),
            };
            let children = test.map_or([-1; 2], |test| test.children.map(|child| ids[child]));
            for child in children.into_iter().filter(|&child| child >= 0) {
                out.parents[child as usize] = id as i32;
            }
            out.left_children.push(children[0]);
            out.right_children.push(children[1]);
            out.split_indices.push(node.split().map_or(0, |split| split.feature));
            out.split_conditions.push(test.map_or(leaf, |test| JsonF32(test.threshold)));
            out.default_left.push(Flag::Number(test.is_some_and(|test| test.default_left).into()));
            out.base_weights.push(leaf);
            out.loss_changes.push(finite(node.split().map_or(0.0, |split| split.gain)));
            out.sum_hessian.push(finite(node.cover));
            let codes = test.and_then(|test| test.codes.as_ref());
            out.split_type.push(codes.is_some().into());
            if let Some(codes) = codes {
                out.categories_nodes.push(id);
                out.categories_segments.push(out.categories.len());
                out.categories_sizes.push(codes.len());
                out.categories.extend(codes);
            }
        }
        out
    }

    fn test(&self, tree: &Tree, node: usize) -> Option<XgbSplit> {
        let split = tree.nodes[node].split()?;
        let feature = split.feature as usize;
        let children = [split.left as usize, split.right as usize];
        let mut test =
            XgbSplit { children, default_left: split.missing_left, threshold: 0.0, codes: None };
        match &split.rule {
            Rule::Below(threshold) => {
                test.threshold = self.spacings[feature].narrow(*threshold);
            }
            Rule::In(set) => {
                let (codes, swapped) =
                    self.coding.right_side(feature, set, split.left > split.right);
                test.codes = Some(codes);
                if swapped {
                    test.children.reverse();
                    test.default_left = !test.default_left;
                }
            }
        }
        Some(test)
    }
}

fn finite(value: f64) -> JsonF32 {
    JsonF32(if value.is_nan() { 0.0 } else { (value as f32).clamp(f32::MIN, f32::MAX) })
}

/// The nodes in the order of their new ids. XGBoost takes the right child to follow the left, so
/// where that is not so the tree is numbered level by level.
fn order(tests: &[Option<XgbSplit>]) -> Vec<usize> {
    let in_order = |(node, test): (usize, &Option<XgbSplit>)| {
        test.as_ref().is_none_or(|&XgbSplit { children: [left, right], .. }| {
            left > node && right == left + 1
        })
    };
    if tests.iter().enumerate().all(in_order) {
        return (0..tests.len()).collect();
    }
    let (mut order, mut next) = (vec![0], 0);
    while let Some(&node) = order.get(next) {
        order.extend(tests[node].iter().flat_map(|test| test.children));
        next += 1;
    }
    order
}

/// The features' names in the file. XGBoost refuses `[`, `]` and `<` in a name, and its reader does
/// not restore control characters.
fn feature_names(features: &[Feature], warnings: &mut Vec<String>) -> Vec<String> {
    let allowed = |c: char| match c {
        '[' => '(',
        ']' => ')',
        _ if c == '<' || c.is_control() => '_',
        _ => c,
    };
    let mut names: Vec<String> = features.iter().map(|feature| feature.name.clone()).collect();
    let mut taken: HashSet<String> = names.iter().cloned().collect();
    let mut changed = Vec::new();
    for (id, name) in names.iter_mut().enumerate() {
        let mut new: String = name.chars().map(allowed).collect();
        if new != *name {
            while !taken.insert(new.clone()) {
                new.push('_');
            }
            *name = new;
            changed.push(id);
        }
    }
    if !changed.is_empty() {
        warnings.push(format!(
            "XGBoost does not take [, ], < or control characters in a name, so {} became {}",
            list(changed.iter().map(|&id| features[id].name.as_str())),
            list(changed.iter().map(|&id| names[id].as_str()))
        ));
    }
    names
}

fn warn_of_features(ensemble: &Ensemble, writer: &TreeWriter, warnings: &mut Vec<String>) {
    let used = ensemble.used_features(ensemble.trees.len());
    let mut warn = |applies: &dyn Fn(usize, &Feature) -> bool, text: &str| {
        let features = ensemble.features.iter().enumerate();
        let features = features.filter(|&(id, feature)| used[id] && applies(id, feature));
        let names: Vec<_> = features.map(|(_, feature)| feature.name.as_str()).collect();
        if !names.is_empty() {
            warnings.push(format!("{}: {text}", list(names.into_iter())));
        }
    };
    warn(
        &|_, feature| !matches!(feature.source.kind, ValueKind::Number | ValueKind::Text),
        "give XGBoost dates, times and durations as microseconds",
    );
    warn(
        &|_, feature| feature.missing.is_some(),
        "XGBoost's file cannot say which number stands for missing, so replace it by NaN",
    );
    warn(
        &|id, _| writer.coding.has_numbers_for_names(id),
        "give XGBoost these as pandas or Arrow categories of 64-bit integers, because it takes \
         plain numbers for positions in the list of categories",
    );
    warn(
        &|_, feature| feature.category_values().any(|name| !name.is_ascii()),
        "XGBoost 3.1 to 3.3 misread categories that are not ASCII, so use 3.4 or later",
    );
    if writer.renumbered {
        warnings.push("some nodes are renumbered, so leaf ids differ in XGBoost".to_owned());
    }
}

fn warn_of_label(ensemble: &Ensemble, warnings: &mut Vec<String>) {
    let are_codes = |classes: &Vec<String>| {
        classes.iter().enumerate().all(|(code, class)| *class == code.to_string())
    };
    let mut classes = ensemble.labels().into_iter().map(|label| label.class_names());
    if let Some(classes) = classes.find(|classes| !are_codes(classes)) {
        let classes = list(classes.iter().map(String::as_str));
        warnings.push(format!(
            "XGBoost predicts the codes 0, 1, ... in place of the classes {classes}"
        ));
    }
    if let Some(threshold) = ensemble.record.threshold {
        warnings
            .push(format!("XGBoost keeps no threshold: compare its probability with {threshold}"));
    }
    if let Some(offset) = &ensemble.offset {
        let what = if ensemble.is_exposure { "logarithm of the exposure" } else { "offset" };
        warnings.push(format!("give XGBoost the {what} column '{offset}' as base_margin"));
    }
    if matches!(&ensemble.objective, Objective::Quantile { levels } if levels.len() > 1) {
        warnings.push("sort each row's quantiles, which XGBoost does only from 3.4 on".to_owned());
    }
    if ensemble.objective == Objective::Custom {
        warnings.push("the custom objective is written as reg:squarederror".to_owned());
    }
}
