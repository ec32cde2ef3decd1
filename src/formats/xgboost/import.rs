//! From XGBoost's document to a model.

use std::collections::BTreeMap;

use super::document::{
    Booster, Document, Encoding, Forest, JsonF32, Learner, Parameters, XgbTree, parse_list,
};
use super::{objective, unreadable};
use crate::data::feature::Sentinel;
use crate::data::fields::ValueKind;
use crate::error::{Result, bail};
use crate::formats::foreign::{CodeNames, ForeignModel, ForeignTree};
use crate::model::tree::{CategorySet, Node, NodeKind, Rule, Split, Tree};
use crate::model::validate::{MAX_NODES, MAX_OUTPUTS, check_limit};
use crate::numeric::float32::{greatest_rounding_to, least_rounding_to};
use crate::objective::{Link, Objective};

/// The oldest and the newest release whose files are known to be read correctly.
const OLDEST: [u32; 2] = [1, 3];
const NEWEST: [u32; 2] = [3, 4];

/// Before this release, the offsets of category names counted characters and not bytes.
const COUNTS_BYTES: [u32; 2] = [3, 4];

/// From this release on, a `base_score` that is a probability is kept away from 0 and 1.
const CLIPS_PROBABILITY: [u32; 2] = [3, 2];

/// Before this release, the `base_score` of `binary:logitraw` was a probability.
const RAW_BASE_SCORE: [u32; 3] = [1, 3, 1];

/// Before this release, a code far above all that a split lists took the branch of missing values.
const HIGH_CODES_GO_LEFT: [u32; 2] = [1, 7];

pub(super) fn convert(Document { learner, version }: Document) -> Result<ForeignModel> {
    let [major, minor, _] = version;
    let mut warnings = Vec::new();
    if !(OLDEST..=NEWEST).contains(&[major, minor]) {
        let [[a, b], [c, d]] = [OLDEST, NEWEST];
        warnings.push(format!(
            "the file is from XGBoost {major}.{minor}, and import is tested on {a}.{b} to {c}.{d}: \
             compare some scores"
        ));
    }
    let mut objective = objective::read(&learner.objective, &mut warnings)?;
    let mut intercepts = intercepts(&learner, &objective, version)?;
    let forest = forest(learner.gradient_booster)?;
    let width = leaf_width(&forest, intercepts.len())?;
    let mut trees = trees(&forest, width)?;
    if width > 1 && forest.trees[0].sum_hessian.is_empty() {
        warnings.push(
            "the file has no covers or gains for its trees with vector leaves, so explanations take \
             both sides of a split as equally likely: give them a background"
                .to_owned(),
        );
    }
    if [major, minor] < HIGH_CODES_GO_LEFT && trees.iter().any(|tree| !tree.codes.is_empty()) {
        warnings.push(format!(
            "categorical splits are read as XGBoost 1.7 and later read this file. XGBoost \
             {major}.{minor} itself may take a code of 32 or more for a missing value"
        ));
    }
    if let Objective::Quantile { levels } = &mut objective {
        sort_quantiles(levels, &mut intercepts, &mut trees);
    }
    let encodings = forest.cats.enc.iter().enumerate().filter(|(_, enc)| !enc.values.is_empty());
    let names = |(feature, enc)| (feature, code_names(enc, [major, minor] >= COUNTS_BYTES));
    let types = learner.feature_types.iter().enumerate();
    let best: Option<u32> = learner.attributes.get("best_iteration")?;
    Ok(ForeignModel {
        features: learner.learner_model_param.require("num_feature")?,
        names: Some(learner.feature_names).filter(|names| !names.is_empty()),
        categorical: types.filter(|(_, name)| *name == "c").map(|(feature, _)| feature).collect(),
        code_names: encodings.map(names).collect(),
        unmatched: None,
        sentinels: BTreeMap::new(),
        same_as: |value| Sentinel {
            low: least_rounding_to(value as f32),
            high: greatest_rounding_to(value as f32),
        },
        trees_per_round: trees_per_round(&forest, &learner.attributes, intercepts.len() / width)?
            .saturating_mul(width),
        parameters: objective::parameters(&learner.objective, &objective),
        objective,
        intercepts,
        trees,
        averaged: false,
        best_round: best.map(|iteration| iteration as usize + 1),
        warnings,
    })
}

fn intercepts(learner: &Learner, objective: &Objective, version: [u32; 3]) -> Result<Vec<f64>> {
    let parameters = &learner.learner_model_param;
    let classes: usize = parameters.require("num_class")?;
    let outputs = classes.max(parameters.get("num_target")?.unwrap_or(1));
    check_limit(outputs, MAX_OUTPUTS, "outputs")?;
    let has_outputs =
        matches!(objective, Objective::Softmax | Objective::Quantile { .. } | Objective::Custom);
    if outputs > 1 && !has_outputs && !objective.takes_several_labels() {
        bail!(Format, "a model of '{objective}' cannot be imported with {outputs} targets");
    }
    let scores = match *parse_list("base_score", &parameters.require::<String>("base_score")?)? {
        [score] => vec![score; outputs],
        ref scores if scores.len() == outputs => scores.to_vec(),
        _ => return Err(unreadable("its base_score does not have a value for each output")),
    };
    let is_logit = version < RAW_BASE_SCORE && learner.objective["name"] == "binary:logitraw";
    let objective = if is_logit { &Objective::Logistic } else { objective };
    let clipped = objective.link() == Link::Sigmoid && version[..2] >= CLIPS_PROBABILITY[..];
    let clip = |score: f32| if clipped { score.clamp(1e-6, 1.0 - 1e-6) } else { score };
    Ok(scores.into_iter().map(|score| objective::intercept(objective, clip(score))).collect())
}

fn forest(booster: Booster) -> Result<Forest> {
    match (booster.name.as_str(), booster.model, booster.gbtree.and_then(|inner| inner.model)) {
        ("gbtree" | "dart", Some(forest), _) | ("dart", _, Some(forest)) => {
            Ok(Forest { weight_drop: booster.weight_drop.or(forest.weight_drop), ..forest })
        }
        ("gbtree" | "dart", ..) => Err(unreadable("it has no trees")),
        (other, ..) => {
            bail!(Format, "XGBoost's booster {other} cannot be imported, only trees can")
        }
    }
}

/// The trees that a round grows for each output. Before XGBoost 1.6 a file does not say, but it shows in
/// the order of the trees' outputs, or in the count of trees that Python records for the best round.
fn parallel_trees(forest: &Forest, attributes: &Parameters) -> Result<usize> {
    if let Some(count) = forest.gbtree_model_param.get::<u32>("num_parallel_tree")? {
        return Ok(count as usize);
    }
    if let Some(count) = forest.tree_info.iter().position(|&output| output != 0) {
        return Ok(count);
    }
    let best = attributes.get::<u32>("best_iteration")?.zip(attributes.get("best_ntree_limit")?);
    Ok(best.map_or(1, |(round, trees): (_, u32)| trees as usize / (round as usize + 1)))
}

fn trees_per_round(forest: &Forest, attributes: &Parameters, outputs: usize) -> Result<usize> {
    let starts = &forest.iteration_indptr;
    let per_round = starts.get(1).copied().unwrap_or(parallel_trees(forest, attributes)? * outputs);
    if starts.iter().enumerate().any(|(round, &start)| round.checked_mul(per_round) != Some(start))
    {
        bail!(Format, "a model whose num_parallel_tree changes between rounds cannot be imported");
    }
    Ok(per_round)
}

/// The values in each leaf: one, or one for each of the `outputs`.
fn leaf_width(forest: &Forest, outputs: usize) -> Result<usize> {
    let width = |tree: &XgbTree| Ok(tree.tree_param.get("size_leaf_vector")?.unwrap_or(1).max(1));
    let mut widths = forest.trees.iter().map(width).collect::<Result<Vec<usize>>>()?;
    widths.dedup();
    match widths[..] {
        [] => Ok(1),
        [width] if width == 1 || width == outputs => Ok(width),
        _ => Err(unreadable("its trees' leaves do not each have a value for every output")),
    }
}

/// A tree whose leaves have `width` values becomes so many trees.
fn trees(forest: &Forest, width: usize) -> Result<Vec<ForeignTree>> {
    let count: usize = forest.gbtree_model_param.require("num_trees")?;
    let weights = forest.weight_drop.as_ref().filter(|weights| !weights.is_empty());
    if [forest.trees.len(), forest.tree_info.len(), weights.map_or(count, Vec::len)] != [count; 3] {
        return Err(unreadable(format_args!("it does not have all of its {count} trees")));
    }
    let convert = |(index, source): (usize, &XgbTree)| {
        let JsonF32(weight) = weights.map_or(JsonF32(1.0), |weights| weights[index]);
        let whole = source.id == index
            && source.tree_param.get("num_nodes")? == Some(source.left_children.len());
        let of_place = |place| {
            let output = if width > 1 { place as u32 } else { forest.tree_info[index] };
            tree(source, output, Leaves { width, place, weight })
        };
        let trees = whole.then(|| (0..width).map(of_place).collect::<Option<Vec<_>>>()).flatten();
        trees.ok_or_else(|| unreadable(format_args!("the nodes of tree {index} do not agree")))
    };
    let nodes: usize = forest.trees.iter().map(|tree| tree.left_children.len()).sum();
    check_limit(nodes.saturating_mul(width), MAX_NODES, "nodes")?;
    let trees = forest.trees.iter().enumerate().map(convert).collect::<Result<Vec<_>>>()?;
    Ok(trees.into_iter().flatten().collect())
}

/// Which of the `width` values of each leaf a tree takes, and DART's factor on it.
#[derive(Clone, Copy)]
struct Leaves {
    width: usize,
    place: usize,
    weight: f32,
}

impl Leaves {
    fn value(self, source: &XgbTree, node: usize) -> Option<f32> {
        let (values, leaf) = match (self.width, &source.leaf_weights) {
            (1, _) => (&source.split_conditions, node),
            (_, own) if own.is_empty() => (&source.base_weights, node),
            (_, own) => (own, usize::try_from(*source.right_children.get(node)?).ok()?),
        };
        Some(values.get(leaf * self.width + self.place)?.0 * self.weight)
    }

    /// One output's share of a node's cover or gain. Early files with vector leaves have neither.
    fn share(self, all: &[JsonF32], node: usize) -> Option<f64> {
        let is_absent = self.width > 1 && all.is_empty();
        Some(if is_absent { 0.0 } else { f64::from(all.get(node)?.0) / self.width as f64 })
    }
}

/// Our form of one tree. `None` if its arrays are inconsistent.
fn tree(source: &XgbTree, output: u32, leaves: Leaves) -> Option<ForeignTree> {
    let ids = live_ids(source)?;
    let mut runs = BTreeMap::new();
    let mut unread = source.categories.as_slice();
    for (at, node) in source.categories_nodes.iter().enumerate() {
        let start = source.categories.len() - unread.len();
        source.categories_segments.get(at).filter(|&&segment| segment == start)?;
        runs.insert(*node, unread.split_off(..*source.categories_sizes.get(at)?)?);
    }
    let (mut nodes, mut codes) = (Vec::new(), BTreeMap::new());
    for at in (0..ids.len()).filter(|&at| ids[at].is_some()) {
        let JsonF32(condition) = *source.split_conditions.get(at)?;
        let cover = leaves.share(&source.sum_hessian, at)?;
        if source.left_children[at] == -1 {
            nodes.push(Node { cover, kind: NodeKind::Leaf(leaves.value(source, at)?) });
            continue;
        }
        let mut split = Split {
            feature: *source.split_indices.get(at)?,
            rule: Rule::Below(least_rounding_to(condition)),
            missing_left: source.default_left.get(at)?.is_set(),
            left: ids[source.left_children[at] as usize]?,
            right: ids[source.right_children[at] as usize]?,
            gain: leaves.share(&source.loss_changes, at)?,
        };
        if *source.split_type.get(at)? != 0 {
            // Its categories go right, and ours left.
            codes.insert(nodes.len(), runs.get(&at)?.to_vec());
            (split.left, split.right) = (split.right, split.left);
            (split.rule, split.missing_left) =
                (Rule::In(CategorySet::default()), !split.missing_left);
        }
        nodes.push(Node { cover, kind: NodeKind::Split(split) });
    }
    Some(ForeignTree { tree: Tree { output, nodes }, codes })
}

/// The id of each node once those that pruning deleted are left out.
fn live_ids(source: &XgbTree) -> Option<Vec<Option<u32>>> {
    let mut ids = vec![None; source.left_children.len()];
    let mut pending = vec![0];
    while let Some(at) = pending.pop() {
        if ids.get_mut(at)?.replace(0).is_some() {
            return None;
        }
        if source.left_children[at] != -1 {
            pending.extend(
                [source.left_children[at], *source.right_children.get(at)?].map(|c| c as usize),
            );
        }
    }
    ids.iter_mut().flatten().zip(0..).for_each(|(slot, id)| *slot = id);
    let deleted = ids.iter().filter(|id| id.is_none()).count();
    (source.tree_param.get("num_deleted").ok()?.unwrap_or(0) == deleted).then_some(ids)
}

/// Puts the quantiles, with their intercepts and trees, in ascending order. XGBoost keeps the
/// user's.
fn sort_quantiles(levels: &mut Vec<f64>, intercepts: &mut Vec<f64>, trees: &mut [ForeignTree]) {
    if levels.len() != intercepts.len() {
        return;
    }
    let mut order: Vec<usize> = (0..levels.len()).collect();
    order.sort_by(|&a, &b| levels[a].total_cmp(&levels[b]));
    for values in [levels, intercepts] {
        *values = order.iter().map(|&output| values[output]).collect();
    }
    for ForeignTree { tree, .. } in trees {
        let sorted = order.iter().position(|&output| output == tree.output as usize);
        tree.output = sorted.map_or(tree.output, |output| output as u32);
    }
}

fn code_names(encoding: &Encoding, counts_bytes: bool) -> Result<CodeNames, String> {
    let whole = |number: &serde_json::Number| {
        let float = || number.as_f64().filter(|value| value.fract() == 0.0).map(|v| v as i128);
        number.as_i128().or_else(float)
    };
    let numbers: Option<Vec<i128>> = encoding.values.iter().map(whole).collect();
    let numbers = numbers.ok_or("are not whole numbers")?;
    let Some(offsets) = &encoding.offsets else {
        // Unsigned values are stored in signed arrays.
        let value = |number: i128| match encoding.number_type {
            Some(Encoding::UINT16) => (number as u16).to_string(),
            Some(Encoding::UINT32) => (number as u32).to_string(),
            _ => number.to_string(),
        };
        let values = numbers.into_iter().map(value).collect();
        return Ok(CodeNames { kind: ValueKind::Number, values });
    };
    let bytes: Vec<u8> = numbers.into_iter().map(|byte| byte as u8).collect();
    if !counts_bytes && !bytes.is_ascii() {
        return Err(
            "are not all ASCII, and this release of XGBoost cut such names short".to_owned()
        );
    }
    let text = |span: &[usize]| Some(str::from_utf8(bytes.get(span[0]..span[1])?).ok()?.to_owned());
    let values = offsets.windows(2).map(text).collect::<Option<_>>().ok_or("are damaged")?;
    Ok(CodeNames { kind: ValueKind::Text, values })
}
