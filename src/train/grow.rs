//! Growing one tree, level by level, on any back end.

use std::sync::Arc;

use super::agreement::Agreement;
use super::leaf_limit::LeafLimit;
use crate::backend::rules::node::{GrownTree, NodeId};
use crate::backend::rules::sampling::RowDraw;
use crate::backend::rules::split::GrowRules;
use crate::backend::train::{BATCH_PAIRS, Level, NodeBatch, TrainBackend, TreeTask};
use crate::data::layout::{HistogramLayout, QuantisedFeature};
use crate::error::{Result, bail};
use crate::job::{Cancel, Pending};
use crate::model::tree::{CategorySet, Node, NodeKind, Rule, Split, Tree};
use crate::numeric::random::derive;
use crate::params::tree::{SamplingMethod, TreeSettings};

/// A level of up to this many pairs, and cells, is enqueued as if every node above it had split, so
/// that the host need not wait. For a larger one, waiting to learn its true size costs less.
const SPECULATIVE_PAIRS: usize = 2048;
const SPECULATIVE_CELLS: usize = 1 << 26;

/// Tells the draws that shape trees from the others that the seed keys.
const TREE_STREAM: u64 = 0x7472_6565;

pub(crate) struct Grower {
    settings: TreeSettings,
    rules: Arc<GrowRules>,
    features: Arc<[QuantisedFeature]>,
    /// The layout of a histogram of every feature.
    layout: Arc<HistogramLayout>,
    /// The most cells that histograms should take, on any shard.
    budget: usize,
    cancel: Cancel,
}

impl Grower {
    pub fn new(
        backend: &mut dyn TrainBackend,
        settings: &TreeSettings,
        cancel: &Cancel,
    ) -> Result<Self> {
        let features = backend.features().clone();
        let rules = Arc::new(GrowRules::new(settings, &features, last_routed_node(settings)));
        backend.configure(&rules)?;
        let layout = Arc::new(HistogramLayout::new(&features, |_| true)?);
        let mut lack = [!(backend.histogram_budget() as u64)];
        backend.communicator().all_reduce_max(&mut lack)?;
        let budget = !lack[0] as usize;
        Ok(Self {
            settings: settings.clone(),
            rules,
            features,
            layout,
            budget,
            cancel: cancel.clone(),
        })
    }

    /// Fits a tree to the gradients of `output`, and adds its leaves to the margins. `index` is the
    /// tree's position in the model, which keys its random draws. A gradient that is not finite is an
    /// error when the tree is collected.
    pub fn grow(
        &self,
        backend: &mut dyn TrainBackend,
        output: usize,
        index: usize,
    ) -> Result<Pending<Tree>> {
        let task = self.task(backend, output, index)?;
        let cells = task.layout.cells(&task.layout.all()).len();
        let budget = self.budget;
        let level = |depth, pairs: usize, first_slot: Option<usize>| {
            let first_slot =
                first_slot.filter(|first| (first + pairs).saturating_mul(cells) <= budget);
            let is_last = self.settings.max_depth.is_some_and(|most| depth + 1 >= most);
            Level { depth, pairs, first_slot, is_last }
        };
        let mut limit = self
            .settings
            .max_leaves
            .map(|leaves| LeafLimit::new(self.settings.grow_policy, leaves));
        let (mut frontier, mut nodes) = (level(0, 1, Some(0)), 1);
        backend.start_tree(&task)?;
        let mut agreement = Agreement::start(backend, &task)?;
        loop {
            for batch in batches(frontier, &task.layout, budget) {
                self.cancel.check()?;
                backend.reserve(
                    nodes,
                    batch.built_slots().end * task.layout.cells(&batch.features).len(),
                )?;
                if agreement.as_ref().is_some_and(Agreement::is_known) {
                    backend.skip_histograms(&batch)?;
                } else {
                    backend.build_histograms(&batch)?;
                    backend.search_splits(&batch)?;
                }
            }
            agreement.as_mut().map_or(Ok(()), |it| it.settle(backend))?;
            let is_last = frontier.is_last;
            let most = if frontier.depth == 0 { 1 } else { 2 * frontier.pairs };
            let is_speculative = self.settings.max_depth.is_some()
                && agreement.is_none()
                && most <= SPECULATIVE_PAIRS
                && (is_last || most * cells <= SPECULATIVE_CELLS);
            let (pairs, chosen) = match &mut limit {
                Some(limit) => {
                    let chosen = limit.choose(&backend.gains()?);
                    (chosen.iter().filter(|&&chosen| chosen).count(), Some(chosen))
                }
                None if is_speculative => (most, None),
                None => (backend.gains()?.iter().filter(|&&gain| gain > 0.0).count(), None),
            };
            frontier = level(
                frontier.depth + 1,
                pairs,
                frontier.first_slot.map(|first| first + frontier.pairs),
            );
            nodes += 2 * pairs;
            backend.reserve(nodes, 0)?;
            backend.split_nodes(chosen.as_deref(), frontier)?;
            if is_last || pairs == 0 {
                break;
            }
            backend.route_rows(frontier)?;
        }
        agreement.map_or(Ok(()), Agreement::finish)?;
        let leaf_redirects = limit.map(|limit| limit.leaf_redirects());
        let grown = backend.finish_tree(leaf_redirects.as_deref())?;
        let (features, set_words) = (self.features.clone(), self.rules.set_words);
        let weight_unit = self.settings.weight_unit;
        Ok(Pending::new(move || {
            let nodes = model_nodes(
                &grown.wait()?,
                leaf_redirects.as_deref(),
                &features,
                set_words,
                weight_unit,
            )?;
            Ok(Tree { output: output as u32, nodes })
        }))
    }

    pub fn task(
        &self,
        backend: &mut dyn TrainBackend,
        output: usize,
        index: usize,
    ) -> Result<TreeTask> {
        let stream = derive(derive(self.settings.seed, TREE_STREAM), index as u64);
        let (key, chance) = (derive(stream, 0), self.settings.subsample);
        let uniform = RowDraw { key: derive(stream, 1), chance, ..RowDraw::ALL };
        let rows = match self.settings.sampling_method {
            SamplingMethod::GradientBased if chance < 1.0 => {
                let expected =
                    chance * backend.communicator().total(backend.training_rows())? as f64;
                let mut magnitudes = backend.magnitudes(output)?;
                backend.communicator().all_reduce_sum(std::slice::from_mut(&mut *magnitudes))?;
                RowDraw { certain_from: magnitudes.certain_from(expected), ..uniform }
            }
            _ => uniform,
        };
        let draw = &self.rules.split.draw;
        let layout = match draw.trees_take_all() {
            true => self.layout.clone(),
            false => Arc::new(HistogramLayout::new(&self.features, |feature| {
                draw.in_tree(feature, key)
            })?),
        };
        Ok(TreeTask { output, key, rows, layout })
    }
}

/// Rows are not routed to the last level. Under a limit of `n` leaves, at most `n - 1 - d` nodes are
/// split at depth `d`.
fn last_routed_node(settings: &TreeSettings) -> usize {
    let by_depth = settings.max_depth.map(|depth| (1_usize << depth.min(32)).saturating_sub(2));
    let by_leaves =
        settings.max_leaves.map(|leaves| leaves.saturating_mul(leaves.saturating_sub(1)));
    by_depth.into_iter().chain(by_leaves).min().unwrap_or(usize::MAX)
}

/// Divides a level so that no batch's histograms take more than `budget` cells.
fn batches(level: Level, layout: &HistogramLayout, budget: usize) -> Vec<NodeBatch> {
    let mut batches = Vec::new();
    let budget = if level.first_slot.is_some() { usize::MAX } else { budget };
    for features in layout.blocks(budget / 2) {
        let step = (budget / (2 * layout.cells(&features).len())).clamp(1, BATCH_PAIRS);
        batches.extend((0..level.pairs).step_by(step).map(|first| NodeBatch {
            level,
            pairs: first..level.pairs.min(first + step),
            features: features.clone(),
        }));
    }
    batches
}

/// The nodes that stand for themselves, with thresholds in place of bins, and with covers and gains
/// in the input's own weights.
fn model_nodes(
    grown: &GrownTree,
    leaf_redirects: Option<&[NodeId]>,
    features: &[QuantisedFeature],
    set_words: usize,
    weight_unit: f64,
) -> Result<Vec<Node>> {
    if grown.scale.diverged == 1 || grown.nodes.iter().any(|node| !node.value.is_finite()) {
        bail!(
            Data,
            "training diverged: a gradient or a leaf is not a finite 32-bit number. \
             Rescale the label or the weights, lower eta, or set max_delta_step"
        );
    }
    let is_kept = |node: NodeId| {
        leaf_redirects.is_none_or(|leaf_redirects| leaf_redirects[node as usize] == node)
    };
    let mut made = 1;
    let kept = grown.nodes.iter().enumerate().filter(|(id, _)| is_kept(*id as NodeId));
    let nodes = kept.map(|(id, node)| {
        let cover = node.sum.h as f64 * grown.scale.h_step * weight_unit;
        if node.left == 0 || !is_kept(node.left) {
            return Node { cover, kind: NodeKind::Leaf(node.value) };
        }
        let rule = match node.categorical {
            1 => Rule::In(CategorySet::from_words(&grown.sets[id * set_words..][..set_words])),
            _ => Rule::Below(features[node.feature as usize].cuts.threshold(node.last_left as _)),
        };
        made += 2;
        let (feature, missing_left, gain) =
            (node.feature, node.missing_left == 1, node.gain * weight_unit);
        let split = Split { feature, rule, missing_left, left: made - 2, right: made - 1, gain };
        Node { cover, kind: NodeKind::Split(split) }
    });
    Ok(nodes.collect())
}
