//! Summing gradients by node, feature and bin: kernels/cuda/histograms.cu.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::page::PageView;
use super::quantise::pack_groups;
use super::tree::TreeView;
use crate::backend::rules::rounding::Sums;
use crate::backend::train::NodeBatch;
use crate::cuda::runtime::{Address, Buffer, Gpu, Grid, Kernel, Program, Stream};
use crate::data::layout::{GROUP_FEATURES, HistogramLayout, QuantisedFeature, Storage, overlap};
use crate::error::Result;

const THREADS: usize = 1024;

/// The kernels give no block a smaller share of the rows than this.
const LEAST_SHARE: usize = 1024;

/// A tree of up to so many bins leaves much of the card idle if its groups are whole.
const SMALL_TREE_VALUES: usize = 1 << 24;

/// Histograms larger than this are out of cache by the time that they are filled.
const CACHED_BYTES: usize = 16 << 20;

/// `NodeBatch` in kernels/cuda/training.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct NodeBatchView {
    histograms: Address,
    features: Address,
    first_cells: Address,
    positions: Address,
    pub candidates: Address,
    pub candidate_sets: Address,
    first_pair: u32,
    pub pairs: u32,
    first_feature: u32,
    end_feature: u32,
    first_cell: u32,
    pub cells: u32,
    is_kept: u32,
    is_last: u32,
    stores: u64,
}

/// How a row of a group, and a block's cells, are laid out.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub words: usize,
    pub banks: usize,
}

impl Shape {
    /// Few features take half a sector a row, and so does a card without room for a whole group's cells.
    /// A small tree has narrower groups still, so that more blocks share its work and each flushes less.
    fn new(gpu: &Gpu, byte_features: usize, rows: usize) -> Self {
        let banks = if gpu.shared_memory >= 80 << 10 { GROUP_FEATURES } else { GROUP_FEATURES / 2 };
        let words = match byte_features {
            _ if rows * byte_features <= SMALL_TREE_VALUES => 2,
            count if count <= GROUP_FEATURES / 2 => 4,
            _ => banks / 4,
        };
        Self { words, banks }
    }

    pub fn program(self) -> Program {
        Program::new("histograms.cu").define("WORDS", self.words).define("BANKS", self.banks)
    }

    fn cells(self) -> usize {
        256 * self.banks
    }

    fn shared_bytes(self) -> usize {
        (2 * self.cells() + 8) * size_of::<u32>()
    }
}

/// A tree stream's slots.
pub(super) struct Histograms {
    pub cells: Buffer<Sums>,
    /// The cells that the last tree used, and those that are known to be zero.
    used: usize,
    clear: Range<usize>,
}

impl Histograms {
    pub fn new(stream: &Stream) -> Result<Self> {
        Ok(Self { cells: stream.alloc(0)?, used: 0, clear: 0..0 })
    }

    /// Small histograms are cleared once for the tree, which saves a launch a level.
    pub fn start_tree(&mut self) -> Result<()> {
        let used = std::mem::take(&mut self.used);
        self.clear = 0..if used * size_of::<Sums>() <= 2 * CACHED_BYTES { used } else { 0 };
        self.cells.fill_bytes(self.clear.clone(), 0)
    }

    /// Whether `cells`, which are about to be written, are zero.
    fn claim(&mut self, cells: &Range<usize>) -> bool {
        let is_clear = self.clear.start <= cells.start && cells.end <= self.clear.end;
        self.clear.start = self.clear.start.max(cells.end);
        self.used = self.used.max(cells.end);
        is_clear
    }
}

/// Builds the histograms of one [`HistogramLayout`].
pub(super) struct Builder {
    pub layout: Arc<HistogramLayout>,
    /// The layout's features, first cells and positions, one after another.
    tables: Buffer<u32>,
    shape: Shape,
    /// For groups, wide features and sparse ones: the kernel for all rows, and that for listed rows.
    kernels: [[Kernel; 2]; 3],
    clear_shared: Kernel,
    /// How many blocks the card runs at once.
    resident_blocks: usize,
}

impl Builder {
    /// What a tree of all `features` and so many `rows` is built with.
    pub fn program_for(gpu: &Gpu, features: &[QuantisedFeature], rows: usize) -> Program {
        let bytes = features.iter().filter(|feature| feature.storage == Storage::Byte);
        Shape::new(gpu, bytes.count(), rows).program()
    }

    pub fn new(stream: &Stream, layout: &Arc<HistogramLayout>, rows: usize) -> Result<Self> {
        let gpu = stream.gpu();
        let shape = Shape::new(gpu, layout.bytes.len(), rows);
        let tables = stream
            .upload(&[&layout.features[..], &layout.first_cells, &layout.positions].concat())?;
        let program = shape.program();
        let pair = |kind| -> Result<_> {
            Ok([
                gpu.kernel(&program, &format!("{kind}_of_all"))?,
                gpu.kernel(&program, &format!("{kind}_of_listed"))?,
            ])
        };
        let kernels = [pair("groups")?, pair("wides")?, pair("sparse")?];
        let resident_blocks = gpu.resident_blocks(kernels[0][1], THREADS, shape.shared_bytes())?;
        let clear_shared = gpu.kernel(&program, "clear_shared")?;
        Ok(Self { layout: layout.clone(), tables, shape, kernels, clear_shared, resident_blocks })
    }

    /// The words that a row has in all groups.
    pub fn group_words(&self) -> usize {
        self.layout.bytes.len().div_ceil(4).next_multiple_of(self.shape.words)
    }

    /// Fills the page's groups, which have [`Self::group_words`] words a row.
    pub fn pack(&self, stream: &Stream, page: &PageView) -> Result<()> {
        // SAFETY: the layout's first features are its one-byte columns.
        unsafe {
            pack_groups(
                stream,
                page,
                self.tables.address(),
                self.layout.bytes.len(),
                self.shape.words,
            )
        }
    }

    /// Without the candidates, which the search adds.
    pub fn view(&self, histograms: &Histograms, batch: &NodeBatch) -> NodeBatchView {
        let (count, cells) = (self.layout.features.len(), self.layout.cells(&batch.features));
        NodeBatchView {
            histograms: histograms.cells.address(),
            features: self.tables.address(),
            first_cells: self.tables.at(count),
            positions: self.tables.at(2 * count + 1),
            candidates: Address::NULL,
            candidate_sets: Address::NULL,
            first_pair: batch.pairs.start as u32,
            pairs: batch.pairs.len() as u32,
            first_feature: batch.features.start as u32,
            end_feature: batch.features.end as u32,
            first_cell: cells.start as u32,
            cells: cells.len() as u32,
            is_kept: batch.level.first_slot.is_some().into(),
            is_last: batch.level.is_last.into(),
            stores: 0,
        }
    }

    /// Readies the batch's slots for [`Self::add`]. If the tree has `only_page` (and whether its rows are
    /// listed), most nodes of a wide level are each summed by one block, which then writes its cells
    /// without their being cleared or read.
    pub fn clear(
        &self,
        stream: &Stream,
        histograms: &mut Histograms,
        tree: &TreeView,
        batch: &NodeBatch,
        only_page: Option<(PageView, bool)>,
    ) -> Result<NodeBatchView> {
        let mut view = self.view(histograms, batch);
        let (slots, cells) = (batch.built_slots(), view.cells as usize);
        let cells = slots.start * cells..slots.end * cells;
        let is_large = cells.len() * size_of::<Sums>() > CACHED_BYTES;
        match only_page {
            _ if histograms.claim(&cells) => {}
            Some((page, true)) if is_large && batch.features.end <= self.layout.bytes.end => {
                view.stores = 1;
                let shares = self.shares(self.groups(&batch.features).len(), &page, batch) as u32;
                let grid = Grid::new(self.resident_blocks, THREADS);
                // SAFETY: as the kernel declares; the caller has reserved the batch's slots.
                unsafe { stream.launch(self.clear_shared, grid, &[&page, tree, &view, &shares]) }?;
            }
            _ => histograms.cells.fill_bytes(cells, 0)?,
        }
        Ok(view)
    }

    /// The groups that hold any of `features`.
    fn groups(&self, features: &Range<usize>) -> Range<usize> {
        let (bytes, width) = (overlap(&self.layout.bytes, features), 4 * self.shape.words);
        bytes.start / width..bytes.end.div_ceil(width)
    }

    /// Adds the page's rows, or those that are `listed`, to the histograms.
    pub fn add(
        &self,
        stream: &Stream,
        page: &PageView,
        tree: &TreeView,
        view: &NodeBatchView,
        batch: &NodeBatch,
        listed: bool,
    ) -> Result<()> {
        let (layout, shared) = (&self.layout, self.shape.shared_bytes());
        let [of_groups, of_wides, of_sparse] = self.kernels.map(|pair| pair[usize::from(listed)]);
        let grid = |strips: usize| Grid::new(strips, THREADS).y(self.shares(strips, page, batch));
        let [bytes, wides, sparse] = [&layout.bytes, &layout.wides, &layout.sparse]
            .map(|kind| overlap(kind, &batch.features));
        // SAFETY: as the kernels declare; the groups were packed for this layout, and the caller has
        // reserved the batch's slots.
        unsafe {
            if !bytes.is_empty() {
                let groups = self.groups(&bytes);
                let (first, count) = (groups.start as u32, layout.bytes.len() as u32);
                stream.launch(
                    of_groups,
                    grid(groups.len()).shared(shared),
                    &[page, tree, view, &first, &count],
                )?;
            }
            if let Some(cells) = wides.clone().map(|at| layout.cells(&(at..at + 1)).len()).max() {
                let grid = grid(wides.len()).z(cells.div_ceil(self.shape.cells())).shared(shared);
                stream.launch(of_wides, grid, &[page, tree, view, &(wides.start as u32)])?;
            }
            if !sparse.is_empty() {
                stream.launch(of_sparse, grid(1), &[page, tree, view])?;
            }
        }
        Ok(())
    }

    /// The fewest shares of the rows with which `strips` strips nearly fill each wave of blocks.
    fn shares(&self, strips: usize, page: &PageView, batch: &NodeBatch) -> usize {
        let is_full = |shares: &usize| {
            10 * strips * shares >= 9 * (strips * shares).next_multiple_of(self.resident_blocks)
        };
        ((self.resident_blocks / strips).max(1)..self.resident_blocks)
            .find(is_full)
            .unwrap_or(self.resident_blocks)
            .min(page.rows().div_ceil(LEAST_SHARE) + batch.pairs.len())
    }
}

#[cfg(test)]
crate::shared_with_kernels! { "histograms.cu";
    struct NodeBatchView as NodeBatch {
        histograms, features, first_cells, positions, candidates, candidate_sets, first_pair, pairs,
        first_feature, end_feature, first_cell, cells, is_kept, is_last, stores,
    }
    const THREADS => "THREADS";
    const LEAST_SHARE => "LEAST_SHARE";
}
