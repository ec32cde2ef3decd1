//! A page: some rows, in a part that trainings share and a part for each. Any of it may be on disk.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::cells::PACKED_ROWS;
use super::quantise::{Bins, ColumnPosition};
use super::strips::StripRows;
use crate::backend::rules::rounding::RoundedPair;
use crate::backend::train::TrainingData;
use crate::data::layout::QuantisedFeature;
use crate::error::Result;
use crate::memory::{Memory, Stored, Use, touched};
use crate::numeric::simd::prefetch;
use crate::objective::rows::GradientPair;

/// A row's position in its page.
pub(super) type Row = u16;

/// A page's rows fit a [`Row`], and their sums a packed cell.
pub(super) const MOST_ROWS: usize = PACKED_ROWS;

/// What every training reads of a page.
pub(super) struct SharedPage {
    /// The rows' positions in the input.
    pub range: Range<usize>,
    pub bins: Bins,
    /// The bins of every feature, by strip, once a tree has needed them.
    pub strips: OnceLock<Arc<[StripRows]>>,
    pub labels: Stored<f64>,
    /// For survival, the rows' upper bounds; otherwise empty.
    pub uppers: Stored<f64>,
    /// The rows' weights; empty if every one is 1.
    pub weights: Stored<f32>,
}

/// One training's state for the rows of a page.
pub(super) struct Page {
    pub shared: Arc<SharedPage>,
    /// The rows' positions in the input.
    pub range: Range<usize>,
    /// The growing tree's bins, by strip.
    pub strips: Arc<[StripRows]>,
    /// Each row's [`RowUse`](crate::RowUse).
    pub uses: Stored<u8>,
    pub learns_all: bool,
    /// The keys of the rows' random draws; empty until they are assigned.
    pub keys: Stored<u64>,
    /// The rows' raw scores so far, output by output.
    pub margins: Stored<f64>,
    pub gradients: Stored<GradientPair>,
    /// The growing tree's gradients.
    pub rounded: Stored<RoundedPair>,
    /// The rows, ordered so that each node's are adjacent.
    pub order: Stored<Row>,
    /// `rounded` in that order, for the nodes that have been gathered.
    gathered: Stored<RoundedPair>,
    /// By node that rows have reached: its part of `order`.
    pub segments: Vec<Segment>,
}

/// The rows at `start..active` have a gradient; those at `active..end` only need their leaf.
#[derive(Clone, Copy, Default)]
pub(super) struct Segment {
    pub start: u32,
    pub active: u32,
    pub end: u32,
}

impl Segment {
    #[inline]
    fn active_places(self) -> Range<usize> {
        self.start as usize..self.active as usize
    }
}

impl SharedPage {
    pub fn new(
        data: &TrainingData,
        features: &[QuantisedFeature],
        places: &Arc<[ColumnPosition]>,
        range: Range<usize>,
    ) -> Result<Self> {
        let weights = data.weights.map_or(&[][..], |weights| &weights[range.clone()]);
        let bins = Bins::new(data, features, places, &range)?;
        let mut labels = data.memory.zeroed(Use::Pages, range.len())?;
        data.labels.read::<f64>(range.start, &mut labels);
        let weights = data.memory.keep(Use::Pages, weights.to_vec())?;
        let uppers = data.uppers.map_or(&[][..], |uppers| &uppers[range.clone()]);
        let uppers = data.memory.keep(Use::Pages, uppers.to_vec())?;
        Ok(Self { range, bins, strips: OnceLock::new(), labels, uppers, weights })
    }

    pub fn rows(&self) -> usize {
        self.range.len()
    }

    /// The most that a training's [`Page`] takes: with sampled features, it has strips of its own.
    pub fn training_bytes(&self, outputs: usize) -> usize {
        self.rows() * training_row_bytes(outputs) + self.bins.bytes()
    }
}

/// The most that a row takes in a [`Page`], apart from its bins.
pub(super) fn training_row_bytes(outputs: usize) -> usize {
    let of_output = size_of::<f64>() + size_of::<GradientPair>();
    let of_tree = 2 * size_of::<RoundedPair>() + size_of::<Row>();
    1 + size_of::<u64>() + outputs * of_output + of_tree
}

impl Page {
    pub fn new(shared: &Arc<SharedPage>, outputs: usize, memory: &Memory) -> Result<Self> {
        let rows = shared.rows();
        Ok(Self {
            shared: shared.clone(),
            range: shared.range.clone(),
            strips: Arc::default(),
            uses: memory.zeroed(Use::Pages, rows)?,
            learns_all: true,
            keys: Stored::default(),
            margins: memory.zeroed(Use::Pages, rows * outputs)?,
            gradients: memory.zeroed(Use::Pages, rows * outputs)?,
            rounded: memory.zeroed(Use::Pages, rows)?,
            order: memory.zeroed(Use::Pages, rows)?,
            gathered: memory.zeroed(Use::Pages, rows)?,
            segments: Vec::new(),
        })
    }

    pub fn rows(&self) -> usize {
        self.range.len()
    }

    /// Where an output is in `margins` and `gradients`.
    pub fn output(&self, output: usize) -> Range<usize> {
        touched(2 * size_of::<f64>() * self.rows());
        output * self.rows()..(output + 1) * self.rows()
    }

    /// The rows of `node` that have a gradient.
    #[inline]
    pub fn active_rows(&self, node: usize) -> &[Row] {
        &self.order[self.segments[node].active_places()]
    }

    /// Copies the gradients of `nodes` next to each other. Each strip then reads them in order, where
    /// it would otherwise wait for memory at every row.
    pub fn gather(&mut self, nodes: &[usize]) {
        if self.is_in_order() {
            return;
        }
        touched(2 * size_of_val(&self.rounded[..]));
        let (rounded, order, gathered) =
            (&self.rounded[..], &self.order[..], &mut self.gathered[..]);
        if nodes.len() > 2 {
            (0..rounded.len()).step_by(8).for_each(|row| prefetch(rounded, row));
        }
        for &node in nodes {
            let places = self.segments[node].active_places();
            let pairs = gathered[places.clone()].iter_mut().zip(&order[places]);
            pairs.for_each(|(pair, &row)| *pair = rounded[usize::from(row)]);
        }
    }

    /// The gradients of the [`active_rows`](Self::active_rows) of a node that has been gathered.
    #[inline]
    pub fn active_pairs(&self, node: usize) -> &[RoundedPair] {
        let pairs = if self.is_in_order() { &self.rounded } else { &self.gathered };
        &pairs[self.segments[node].active_places()]
    }

    /// Whether every row is still in the root, and has a gradient.
    #[inline]
    fn is_in_order(&self) -> bool {
        matches!(self.segments[..], [root] if root.active == root.end)
    }

    /// How many of the bytes that histograms are built from are on disk.
    pub fn spilled_bytes(&self) -> usize {
        let strips: usize = self.strips.iter().map(StripRows::spilled_bytes).sum();
        strips + self.gathered.spilled_bytes() + self.order.spilled_bytes()
    }
}

/// The rows of `pages` that are in `node` and have a gradient.
pub(super) fn rows_in(pages: &[Page], node: usize) -> usize {
    pages.iter().map(|page| page.segments[node].active_places().len()).sum()
}

/// All the rows of `pages`.
pub(super) fn rows(pages: &[Page]) -> usize {
    pages.last().map_or(0, |last| last.range.end - pages[0].range.start)
}
