//! The stages of training that a back end provides.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::rules::node::{Frontier, GrownTree, NodeId};
use super::rules::sampling::{Magnitudes, RowDraw};
use super::rules::smoothing::SmoothedLoss;
use super::rules::split::GrowRules;
use crate::collective::Communicator;
use crate::data::column::Column;
use crate::data::cuts::value_bins;
use crate::data::feature::Feature;
use crate::data::layout::{HistogramLayout, QuantisedFeature};
use crate::data::sketch::{Sketch, SketchTarget, WeightUnits};
use crate::data::table::FeatureTable;
use crate::error::Result;
use crate::job::{Cancel, Pending};
use crate::labels::host::HostRows;
use crate::labels::repeats::number_repeats;
use crate::labels::subset::RowUse;
use crate::memory::{Limit, Memory, Stored};
use crate::metric::listwise::ListwiseMetric;
use crate::metric::terms::RowTerm;
use crate::numeric::exact_sum::ExactSum;
use crate::numeric::random::derive;
use crate::objective::listwise::ListwiseLoss;
use crate::objective::rows::{GradientPair, RowLoss};

/// What a back end sketches and quantises. The [`QuantisedData`] keeps no reference to it.
pub(crate) struct TrainingData<'a> {
    pub features: &'a [Feature],
    pub table: &'a FeatureTable,
    /// The first rows, which count in the cuts. Any others are a validation relation's.
    pub sketched_rows: usize,
    /// Each row's label; for a classifier, its class's position.
    pub labels: &'a Column,
    /// For survival, the latest time of each row's event.
    pub uppers: Option<&'a [f64]>,
    /// Each row's weight, which is positive and finite.
    pub weights: Option<&'a [f32]>,
    pub outputs: usize,
    pub max_bin: usize,
    /// The share of the rows that a tree is expected to draw.
    pub subsample: f64,
    pub budget: Budget,
    /// The account of the host's memory.
    pub memory: &'a Memory,
    pub cancel: &'a Cancel,
    pub communicator: &'a Communicator,
}

impl TrainingData<'_> {
    pub fn new_sketch(&self, feature: usize) -> Sketch {
        Sketch::new(match self.features[feature].categories() {
            Some(categories) => SketchTarget::Codes(categories.codes()),
            None => SketchTarget::Quantiles(value_bins(self.max_bin)),
        })
    }

    pub fn quantised(
        &self,
        feature: usize,
        sketch: Sketch,
        units: WeightUnits,
    ) -> QuantisedFeature {
        let categorical = self.features[feature].categories().is_some();
        QuantisedFeature::new(
            sketch.finish(units),
            categorical,
            self.table.dense[feature].is_some(),
        )
    }
}

/// How a back end divides its work. The model does not depend on it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Budget {
    /// The most rows in a page.
    pub page_rows: Option<usize>,
    /// The most bytes that histograms may take.
    pub histogram_bytes: Option<usize>,
    /// The most bytes that training may take on the device that trains.
    pub memory_bytes: Option<usize>,
    /// The most pages that stay on a GPU.
    pub resident_pages: Option<usize>,
    /// The number of trainings that a cross-validation runs at once.
    pub side_by_side: Option<usize>,
    /// The bytes that the process may take, in place of what the system says.
    pub process_bytes: Option<usize>,
}

impl Budget {
    /// The limit of the host's memory, which `memory_bytes` is if the training is `on_host`.
    pub(crate) fn host_limit(self, on_host: bool) -> Limit {
        let given = self.memory_bytes.filter(|_| on_host);
        given.map_or(Limit::OfProcess(self.process_bytes), Limit::Given)
    }
}

/// The bins, labels and weights of an input, on one device. They never change, so any number of
/// trainings share them.
pub(crate) trait QuantisedData: Send + Sync {
    /// How many trainings it pays to run at once, within the memory budget.
    fn side_by_side(&self) -> usize;

    /// The margins, gradients and working space of a new training, which learns from every row. It
    /// takes one of `shares` equal parts of the histograms' budget.
    fn start(self: Arc<Self>, shares: usize, cancel: &Cancel) -> Result<Box<dyn TrainBackend>>;
}

/// A term, summed over each set of rows.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct TermSums {
    pub train: f64,
    pub validation: f64,
}

impl TermSums {
    /// The totals over all shards, from this shard's sums of each term.
    pub fn across(communicator: &Communicator, mut sums: Vec<[ExactSum; 2]>) -> Result<Vec<Self>> {
        communicator.all_reduce_sum(&mut sums)?;
        let values = |[train, validation]: &[ExactSum; 2]| Self {
            train: train.value(),
            validation: validation.value(),
        };
        Ok(sums.iter().map(values).collect())
    }
}

/// A training's listwise objective and metrics.
pub(crate) struct ListwiseJob<'a> {
    /// The training rows, and then the validation rows if there are any.
    pub sets: Vec<&'a HostRows>,
    pub loss: Option<ListwiseLoss>,
    pub metrics: Vec<ListwiseMetric>,
}

/// The stages that work on rows, and not on a tree. Slices have the rows in the order of the input, and where
/// there are several outputs, all rows of one output before those of the next.
pub(crate) trait RowStages {
    /// The shards whose rows count too in the cuts, the terms' sums and the trees.
    fn communicator(&self) -> &Communicator;

    /// Where the host keeps arrays of these rows.
    fn memory(&self) -> &Memory;

    /// Each row's hash of its bins, label, weight and `extra`, and of whether it is learned from.
    fn row_hashes(&mut self, extra: Option<&[u64]>) -> Result<Stored<u64>>;

    /// Gives each row the key of its random draws: its [hash](Self::row_hashes), with its occurrence
    /// number among the rows of all shards that have that hash. Sampling rows needs them.
    fn assign_keys(&mut self, extra: Option<&[u64]>) -> Result<()> {
        assign_keys_on_host(self, extra)
    }

    /// Each row's key.
    fn keys(&mut self) -> Result<Stored<u64>>;

    /// Gives the rows the keys that another training on the same data assigned.
    fn set_keys(&mut self, keys: &[u64]) -> Result<()>;

    /// Says which rows get gradients, and in which sum each row's terms count.
    fn set_row_uses(&mut self, uses: &[RowUse]) -> Result<()>;

    /// Sets each margin to its output's intercept, plus its value in `base`.
    fn set_margins(&mut self, intercepts: &[f64], base: Option<&[f64]>) -> Result<()>;

    /// Each row's raw score so far.
    fn margins(&mut self) -> Result<Stored<f64>>;

    /// One pass over the margins: sums each of `terms`, and takes the gradients of `loss`, which the
    /// next trees then fit.
    fn evaluate(
        &mut self,
        loss: Option<&RowLoss>,
        terms: &[RowTerm],
    ) -> Result<Pending<Vec<TermSums>>>;

    /// [`Self::evaluate`], with the formula that `loss` has for the margins. `weight` is the training rows'.
    fn evaluate_smoothed(
        &mut self,
        loss: &SmoothedLoss,
        weight: f64,
        terms: &[RowTerm],
    ) -> Result<Pending<Vec<TermSums>>> {
        smooth_on_host(self, loss, weight, terms)
    }

    /// Gradients from the host, for the next trees to fit. They are finite, and no hessian is negative.
    fn set_gradients(&mut self, gradients: &[GradientPair]) -> Result<()>;

    /// Takes over `job` from the host, if this back end can. The results are the same.
    fn take_listwise(&mut self, _job: &ListwiseJob) -> Result<bool> {
        Ok(false)
    }

    /// The value of each metric of the job that was taken, on each set of rows. If there is a
    /// `next_round`, its trees fit the gradients of the job's loss.
    fn evaluate_listwise(&mut self, _next_round: Option<usize>) -> Result<Pending<Vec<Vec<f64>>>> {
        Ok(Pending::ready(Vec::new()))
    }

    /// Whether the stages run on the host's threads, and no other training's run beside them.
    fn has_the_threads(&self) -> bool {
        false
    }

    /// How many rounds the driver may enqueue beyond the one that it collects.
    fn rounds_ahead(&self) -> usize;
}

/// [`RowStages::assign_keys`], in which the host numbers the rows.
pub(crate) fn assign_keys_on_host(
    backend: &mut (impl RowStages + ?Sized),
    extra: Option<&[u64]>,
) -> Result<()> {
    let mut keys = backend.row_hashes(extra)?;
    let (shards, memory) = (backend.communicator(), backend.memory());
    let is_repeat = number_repeats(&mut keys, |_, hash| [hash], shards, memory)?;
    let firsts = keys.par_iter_mut().zip(is_repeat).with_min_len(1 << 14).filter(|it| !it.1);
    firsts.for_each(|(key, _)| *key = derive(*key, 0));
    backend.set_keys(&keys)
}

/// [`RowStages::evaluate_smoothed`], in which the host waits for the moments.
pub(crate) fn smooth_on_host(
    backend: &mut (impl RowStages + ?Sized),
    loss: &SmoothedLoss,
    weight: f64,
    terms: &[RowTerm],
) -> Result<Pending<Vec<TermSums>>> {
    let sums = backend.evaluate(None, &loss.moments())?.wait()?;
    let formula = loss.formula(sums.iter().map(|sum| sum.train / weight).collect());
    backend.evaluate(Some(&formula), terms)
}

/// One tree's part of the gradients, rows and features.
#[derive(Clone)]
pub(crate) struct TreeTask {
    pub output: usize,
    /// Keys the draws of features.
    pub key: u64,
    pub rows: RowDraw,
    pub layout: Arc<HistogramLayout>,
}

/// The nodes whose splits are sought next: the frontier.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Level {
    pub depth: usize,
    /// No fewer than the pairs of siblings in the frontier, which only the back end may know yet. The
    /// root counts as the right node of a pair.
    pub pairs: usize,
    /// If the histograms are kept: the slot of the first pair's lighter node. Only lighter nodes are
    /// then built from rows, and their siblings by subtraction. Otherwise every node is built, and its
    /// histogram lasts for one batch.
    pub first_slot: Option<usize>,
    /// Whether it is known that no level will need these histograms.
    pub is_last: bool,
}

/// The most pairs in a [`NodeBatch`].
pub(crate) const BATCH_PAIRS: usize = 512;

/// Some nodes of a level, over a block of features. With kept histograms the block is every feature.
#[derive(Clone, Debug)]
pub(crate) struct NodeBatch {
    pub level: Level,
    /// Counted from the frontier's first.
    pub pairs: Range<usize>,
    /// Positions in the tree's [`HistogramLayout`].
    pub features: Range<usize>,
}

impl NodeBatch {
    /// For each of the `shards`, the features of this batch whose histograms it sums and searches. A
    /// shard has the same ones throughout a tree, and so has the parents that it subtracts from.
    pub fn shares(&self, layout: &HistogramLayout, shards: usize) -> Vec<Range<usize>> {
        let within = |position: usize| position.clamp(self.features.start, self.features.end);
        layout.shares(shards).into_iter().map(|it| within(it.start)..within(it.end)).collect()
    }

    /// The cells of those [shares](Self::shares), within a slot.
    pub fn cell_shares(&self, layout: &HistogramLayout, shards: usize) -> Vec<Range<usize>> {
        let first = layout.cells(&self.features).start;
        let shares = self.shares(layout, shards).into_iter().map(|share| layout.cells(&share));
        shares.map(|cells| cells.start - first..cells.end - first).collect()
    }

    /// The slots that are built from rows, each as large as the block of features. Histograms that are
    /// not kept take two slots a pair, from the first.
    pub fn built_slots(&self) -> Range<usize> {
        match self.level.first_slot {
            Some(first) => first + self.pairs.start..first + self.pairs.end,
            None => 0..2 * self.pairs.len(),
        }
    }
}

/// The stages that grow a tree. They only enqueue work, unless they return what it gives.
pub(crate) trait TreeStages {
    /// Each feature's cuts and storage.
    fn features(&self) -> &Arc<[QuantisedFeature]>;

    /// The number of this shard's rows that are learned from.
    fn training_rows(&self) -> usize;

    /// The most cells that histograms should take.
    fn histogram_budget(&self) -> usize;

    /// Sets the rules of every tree. It comes before the first.
    fn configure(&mut self, rules: &Arc<GrowRules>) -> Result<()>;

    /// Makes room in the growing tree for this many nodes and histogram cells, and keeps those that there are.
    fn reserve(&mut self, nodes: usize, cells: usize) -> Result<()>;

    /// Counts the sizes of an output's gradients, for gradient-based sampling.
    fn magnitudes(&mut self, output: usize) -> Result<Box<Magnitudes>>;

    /// Draws the rows, rounds their gradients, and makes the root the frontier.
    fn start_tree(&mut self, task: &TreeTask) -> Result<()>;

    /// Builds each page's histograms and merges them. They are integers, so a shard adds the others' in
    /// the same way, for its [share](NodeBatch::shares) of the features. A back end that holds every page
    /// may leave the work to the search, and so do both while the cells are in its cache.
    fn build_histograms(&mut self, batch: &NodeBatch) -> Result<()>;

    /// Takes the place of building and searching, in a tree whose splits are known.
    fn skip_histograms(&mut self, _batch: &NodeBatch) -> Result<()> {
        Ok(())
    }

    /// Each node adopts the batch's best split, unless it has a better one. A shard searches its share.
    fn search_splits(&mut self, batch: &NodeBatch) -> Result<()>;

    /// The frontier, with the best splits so far.
    fn frontier(&mut self) -> Result<Frontier>;

    /// Replaces the frontier by what [`Self::frontier`] gave, with other splits.
    fn set_frontier(&mut self, frontier: &Frontier) -> Result<()>;

    /// The gain of each frontier node's best split, or 0.
    fn gains(&mut self) -> Result<Vec<f64>>;

    /// Splits the frontier nodes that gain, or only those `chosen`. Their children become the frontier.
    fn split_nodes(&mut self, chosen: Option<&[bool]>, next: Level) -> Result<()>;

    /// Moves the rows down to the frontier, which is `level`.
    fn route_rows(&mut self, level: Level) -> Result<()>;

    /// Adds each row's leaf to its margin; the rows may be one level short of it. With `leaf_redirects`,
    /// a row of node `n` takes the value of node `leaf_redirects[n]`.
    fn finish_tree(&mut self, leaf_redirects: Option<&[NodeId]>) -> Result<Pending<GrownTree>>;

    /// The cells of the first slots.
    #[cfg(test)]
    fn histograms(&mut self, cells: usize) -> Result<Vec<super::rules::rounding::Sums>>;
}

/// One training's state on a back end.
pub(crate) trait TrainBackend: RowStages + TreeStages + Send {}

impl<T: RowStages + TreeStages + Send> TrainBackend for T {}
