//! Sending a block of rows down trees as a model holds them.
//!
//! Training does this once, for a sample. Laying a forest out for scoring would take longer.

use std::sync::Arc;

use foldhash::HashMap;

use crate::data::block::{FeatureValues, ValueBlock};
use crate::data::feature::FeatureId;
use crate::model::Ensemble;
use crate::model::tree::{NodeKind, Rule, Split, Tree, left_share};
use crate::parallel;

/// The trees of one task. Their sums are added in order, so no result depends on the threads.
const TASK_TREES: usize = 8;

pub(crate) struct Paths<'a> {
    model: &'a Ensemble,
    means: Arc<NodeMeans>,
}

/// By output, each of its trees' position, and by node the cover-weighted mean of the leaves below.
pub(crate) struct NodeMeans(Vec<Vec<(usize, Vec<f64>)>>);

/// What some trees give some rows.
pub(crate) struct Followed {
    /// Each row's raw score, without any offset.
    pub scores: Vec<f64>,
    /// The sum over the rows of each feature's approximate contribution.
    pub contributions: HashMap<FeatureId, f64>,
}

impl NodeMeans {
    pub fn new(model: &Ensemble) -> Arc<Self> {
        let means = parallel::map(&model.trees, 20 * model.node_count(), node_means);
        let mut by_output = vec![Vec::new(); model.outputs()];
        for ((position, tree), means) in model.trees.iter().enumerate().zip(means) {
            by_output[tree.output as usize].push((position, means));
        }
        Arc::new(Self(by_output))
    }
}

fn node_means(tree: &Tree) -> Vec<f64> {
    let (mut order, mut next) = (vec![0], 0);
    while let Some(&id) = order.get(next) {
        order.extend(
            tree.nodes[id].split().iter().flat_map(|it| [it.left as usize, it.right as usize]),
        );
        next += 1;
    }
    let mut means = vec![0.0; tree.nodes.len()];
    for id in order.into_iter().rev() {
        means[id] = match &tree.nodes[id].kind {
            NodeKind::Leaf(value) => f64::from(*value),
            NodeKind::Split(split) => {
                let share = left_share(tree, split);
                share * means[split.left as usize] + (1.0 - share) * means[split.right as usize]
            }
        };
    }
    means
}

impl<'a> Paths<'a> {
    /// `means` are those of `model`.
    pub fn new(model: &'a Ensemble, means: Arc<NodeMeans>) -> Self {
        Self { model, means }
    }

    pub fn follow(&self, output: usize, block: &ValueBlock) -> Followed {
        let trees = &self.means.0[output];
        let task = |trees: &[(usize, Vec<f64>)]| {
            let mut followed =
                Followed { scores: vec![0.0; block.rows], contributions: <_>::default() };
            let mut rows = Vec::from_iter(0..block.rows as u32);
            let mut spare = vec![f64::NAN; block.rows];
            for (position, means) in trees {
                descend(
                    &self.model.trees[*position],
                    means,
                    block,
                    (&mut rows, &mut spare),
                    &mut followed,
                );
            }
            followed
        };
        let scores = vec![self.model.intercepts[output]; block.rows];
        let mut all = Followed { scores, contributions: HashMap::default() };
        for part in parallel::map(trees.chunks(TASK_TREES), 20 * trees.len() * block.rows, task) {
            all.scores.iter_mut().zip(part.scores).for_each(|(score, more)| *score += more);
            for (id, sum) in part.contributions {
                *all.contributions.entry(id).or_default() += sum;
            }
        }
        all
    }
}

/// Adds what `tree` gives all the `rows`, which it reorders. `spare` is a NaN for each, and is left so.
fn descend(
    tree: &Tree,
    means: &[f64],
    block: &ValueBlock,
    (rows, spare): (&mut [u32], &mut [f64]),
    out: &mut Followed,
) {
    let mut pending = vec![(0, rows)];
    while let Some((id, rows)) = pending.pop() {
        let Some(split) = tree.nodes[id].split() else {
            rows.iter().for_each(|&row| out.scores[row as usize] += means[id]);
            continue;
        };
        let left = match &block.features[split.feature as usize] {
            FeatureValues::Dense(values) => partition(split, values, rows),
            FeatureValues::Sparse(entries) => {
                entries.iter().for_each(|&(row, value)| spare[row as usize] = value);
                let left = partition(split, spare, rows);
                entries.iter().for_each(|&(row, _)| spare[row as usize] = f64::NAN);
                left
            }
        };
        let sides: [_; 2] = rows.split_at_mut(left).into();
        let contribution = out.contributions.entry(split.feature).or_default();
        for (child, rows) in [split.left as usize, split.right as usize].into_iter().zip(sides) {
            *contribution += rows.len() as f64 * (means[child] - means[id]);
            pending.extend((!rows.is_empty()).then_some((child, rows)));
        }
    }
}

/// Puts the `rows` that go left first, and says how many they are.
fn partition(split: &Split, values: &[f64], rows: &mut [u32]) -> usize {
    /// Without a branch, which rows would take at random.
    fn by(values: &[f64], rows: &mut [u32], goes_left: impl Fn(f64) -> bool) -> usize {
        let mut left = 0;
        for at in 0..rows.len() {
            let is_left = goes_left(values[rows[at] as usize]);
            rows.swap(at, left);
            left += usize::from(is_left);
        }
        left
    }
    match (&split.rule, split.missing_left) {
        (&Rule::Below(end), true) => by(values, rows, |value| (value < end) | value.is_nan()),
        (&Rule::Below(end), false) => by(values, rows, |value| value < end),
        (Rule::In(_), _) => by(values, rows, |value| split.goes_left(value)),
    }
}
