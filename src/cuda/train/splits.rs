//! Searching histograms, and making the splits: kernels/cuda/splits.cu.

use bytemuck::Zeroable;

use super::histograms::NodeBatchView;
use super::page::address_of;
use super::tree::TreeView;
use crate::backend::rules::rounding::Sums;
use crate::backend::rules::split::{Candidate, GrowRules, SplitRules};
use crate::backend::train::NodeBatch;
use crate::cuda::runtime::{Buffer, Grid, Kernel, Program, Stream};
use crate::error::{Result, bail};

/// A warp's tile, in bytes.
const TILE_BYTES: usize = 288 * size_of::<Sums>();

pub(super) fn program(bounded: bool) -> Program {
    Program::new("splits.cu").define("BOUNDED", bounded)
}

pub(super) struct Splitter {
    stream: Stream,
    rules: SplitRules,
    search: Kernel,
    decide: Kernel,
    has_categories: bool,
    /// Room for a warp to sort the most categories that a feature has.
    sort_keys: usize,
    warps: usize,
    candidates: Option<Buffer<Candidate>>,
    candidate_sets: Option<Buffer<u32>>,
    /// The batch that has been searched, and whose nodes have yet to adopt their splits. That waits
    /// for the launch that splits them, which usually comes next.
    unsettled: Option<NodeBatchView>,
}

impl Splitter {
    pub fn new(stream: &Stream, rules: &GrowRules) -> Result<Self> {
        let (gpu, program) = (stream.gpu(), program(rules.split.is_bounded()));
        let categories = rules
            .features
            .iter()
            .map(|feature| (feature.categorical * feature.bins) as usize)
            .max()
            .unwrap_or(0);
        let sort_keys = categories.next_power_of_two().max(2);
        let warp_bytes = TILE_BYTES + sort_keys * size_of::<u64>();
        if warp_bytes > gpu.shared_memory {
            let most = 1 << ((gpu.shared_memory - TILE_BYTES) / size_of::<u64>()).ilog2();
            bail!(
                Device,
                "the {} splits at most {most} categories, not {categories}: lower max_categories, or use the CPU",
                gpu.name()
            );
        }
        Ok(Self {
            stream: stream.clone(),
            rules: rules.split,
            search: gpu.kernel(&program, "search")?,
            decide: gpu.kernel(&program, "decide")?,
            has_categories: categories > 0,
            sort_keys,
            warps: ((48 << 10) / warp_bytes).clamp(1, 4),
            candidates: None,
            candidate_sets: None,
            unsettled: None,
        })
    }

    pub fn search(
        &mut self,
        tree: &TreeView,
        mut view: NodeBatchView,
        batch: &NodeBatch,
    ) -> Result<()> {
        self.settle(tree)?;
        let (places, features) = (2 * batch.pairs.len(), batch.features.len());
        view.candidates = self.stream.reserve(&mut self.candidates, places * features)?;
        if self.has_categories {
            let words = view.cells as usize / 32 + features;
            view.candidate_sets = self.stream.reserve(&mut self.candidate_sets, places * words)?;
        }
        let shared = self.warps * (TILE_BYTES + self.sort_keys * size_of::<u64>());
        let grid =
            Grid::new((places * features).div_ceil(self.warps), 32 * self.warps).shared(shared);
        self.unsettled = Some(view);
        // SAFETY: as the kernel declares; the candidates have room for the batch.
        unsafe {
            self.stream.launch(
                self.search,
                grid,
                &[tree, &view, &self.rules, &(self.sort_keys as u32)],
            )
        }
    }

    /// Lets the last batch's nodes adopt their splits.
    pub fn settle(&mut self, tree: &TreeView) -> Result<()> {
        if self.unsettled.is_none() {
            return Ok(());
        }
        self.decide(tree, 0, None, 0)
    }

    /// Settles, and splits the frontier, which has at most `pairs` pairs. The tree must have room for
    /// the children.
    pub fn decide(
        &mut self,
        tree: &TreeView,
        pairs: usize,
        chosen: Option<&[bool]>,
        first_slot: usize,
    ) -> Result<()> {
        let batch = self.unsettled.take().unwrap_or_else(NodeBatchView::zeroed);
        let chosen = chosen
            .map(|chosen| self.stream.upload::<u8>(bytemuck::cast_slice(chosen)))
            .transpose()?;
        let threads = (2 * batch.pairs as usize).max(4 * pairs).next_multiple_of(32).min(1024);
        let splits = u32::from(pairs > 0);
        // SAFETY: as the kernel declares; there is a thread for each place of the batch.
        unsafe {
            self.stream.launch(
                self.decide,
                Grid::new(1, threads),
                &[tree, &batch, &self.rules, &splits, &address_of(&chosen), &(first_slot as u32)],
            )
        }
    }
}
