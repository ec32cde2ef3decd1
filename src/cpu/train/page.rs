//! A page: some rows, and all that training keeps about them. Any of it may be on disk.

use std::ops::Range;
use std::sync::Arc;

use super::cells::PACKED_ROWS;
use super::quantise::{Bins, ColumnPosition};
use super::strips::StripRows;
use crate::backend::rules::rounding::RoundedPair;
use crate::backend::train::TrainingData;
use crate::data::layout::QuantisedFeature;
use crate::error::Result;
use crate::memory::{Stored, Use};
use crate::numeric::simd::prefetch;
use crate::objective::rows::GradientPair;

/// A row's position in its page.
pub(super) type Row = u16;

/// A page's rows fit a [`Row`], and their sums a packed cell.
pub(super) const MOST_ROWS: usize = PACKED_ROWS;

pub(super) struct Page {
    /// The rows' positions in the input.
    pub range: Range<usize>,
    pub bins: Bins,
    /// The growing tree's bins, by strip.
    pub strips: Vec<StripRows>,
    pub labels: Stored<f64>,
    /// Empty if every weight is 1.
    pub weights: Stored<f32>,
    /// 1 for a row that is held out.
    pub held_out: Stored<u8>,
    pub holds_out: bool,
    /// Empty until they are assigned.
    pub keys: Stored<u64>,
    /// Output by output.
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

impl Page {
    pub fn new(
        data: &TrainingData,
        features: &[QuantisedFeature],
        places: &Arc<[ColumnPosition]>,
        range: Range<usize>,
    ) -> Result<Self> {
        let (rows, memory) = (range.len(), data.memory);
        let weights = data.weights.map_or(&[][..], |weights| &weights[range.clone()]);
        let mut page = Self {
            bins: Bins::new(data, features, places, &range)?,
            strips: Vec::new(),
            labels: memory.zeroed(Use::Pages, rows)?,
            weights: memory.keep(Use::Pages, weights.to_vec())?,
            held_out: memory.zeroed(Use::Pages, rows)?,
            holds_out: range.end > data.sketched_rows,
            keys: Stored::default(),
            margins: memory.zeroed(Use::Pages, rows * data.outputs)?,
            gradients: memory.zeroed(Use::Pages, rows * data.outputs)?,
            rounded: memory.zeroed(Use::Pages, rows)?,
            order: memory.zeroed(Use::Pages, rows)?,
            gathered: memory.zeroed(Use::Pages, rows)?,
            segments: Vec::new(),
            range,
        };
        data.labels.read::<f64>(page.range.start, &mut page.labels);
        page.held_out[data.sketched_rows.saturating_sub(page.range.start).min(rows)..].fill(1);
        Ok(page)
    }

    pub fn rows(&self) -> usize {
        self.range.len()
    }

    /// Where an output is in `margins` and `gradients`.
    pub fn output(&self, output: usize) -> Range<usize> {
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
