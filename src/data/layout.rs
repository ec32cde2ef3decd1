//! How quantised features lie in pages, and their bins in histograms.
//!
//! A page holds a column of bins for each dense feature, which routing reads, and compressed rows
//! for the sparse ones. For histograms the one-byte columns are also packed into groups, in which a
//! row's bins are adjacent.

use std::ops::Range;

use super::cuts::Cuts;
use super::feature::{FeatureId, Summary};
use crate::error::{Result, bail};

/// The most features in a group.
pub(crate) const GROUP_FEATURES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Storage {
    /// A column of one byte a row.
    Byte,
    /// A column of two bytes a row.
    Wide,
    /// An entry for each value that is present.
    Sparse,
}

#[derive(Clone, Debug)]
pub(crate) struct QuantisedFeature {
    pub cuts: Cuts,
    pub storage: Storage,
    pub categorical: bool,
    pub summary: Summary,
}

impl QuantisedFeature {
    pub fn new((cuts, summary): (Cuts, Summary), categorical: bool, dense: bool) -> Self {
        let storage = match dense {
            false => Storage::Sparse,
            true if cuts.bins() <= u8::MAX.into() => Storage::Byte,
            true => Storage::Wide,
        };
        Self { cuts, storage, categorical, summary }
    }
}

/// The features that one tree may use, and where their cells are in a node's histogram.
///
/// They are ordered by storage, so that each kind, and each group, is one range of positions and of
/// cells. A feature's cell `b` is for bin `b`. Cell 0 is never read: what is missing is the node's sum
/// less all that is present, which is all that sparse features could tell.
#[derive(Debug)]
pub(crate) struct HistogramLayout {
    /// The feature at each position.
    pub features: Vec<FeatureId>,
    /// The first cell of each position, and then the end of the last.
    pub first_cells: Vec<u32>,
    /// Each feature's position; [`Self::LEFT_OUT`] for those that the tree may not use.
    pub positions: Vec<u32>,
    pub bytes: Range<usize>,
    pub wides: Range<usize>,
    pub sparse: Range<usize>,
}

impl HistogramLayout {
    pub const LEFT_OUT: u32 = u32::MAX;

    pub fn new(all: &[QuantisedFeature], include: impl Fn(FeatureId) -> bool) -> Result<Self> {
        let storage = |feature: &FeatureId| all[*feature as usize].storage;
        let mut features: Vec<_> = (0..all.len() as FeatureId).filter(|&id| include(id)).collect();
        features.sort_by_key(storage);
        let mut positions = vec![Self::LEFT_OUT; all.len()];
        let mut first_cells = vec![0];
        for (position, &feature) in features.iter().enumerate() {
            positions[feature as usize] = position as u32;
            // An even count keeps each feature on the 32-byte sectors that a GPU writes.
            let cells = (all[feature as usize].cuts.bins() as u32 + 1).next_multiple_of(2);
            let Some(end) = cells.checked_add(first_cells[position]) else {
                bail!(
                    Data,
                    "the features have over 2^32 bins in all: lower max_bin, or use fewer features"
                );
            };
            first_cells.push(end);
        }
        let [wides, sparse] = [Storage::Wide, Storage::Sparse]
            .map(|kind| features.partition_point(|id| storage(id) < kind));
        let (bytes, wides, sparse) = (0..wides, wides..sparse, sparse..features.len());
        Ok(Self { features, first_cells, positions, bytes, wides, sparse })
    }

    pub fn all(&self) -> Range<usize> {
        0..self.features.len()
    }

    pub fn cells(&self, positions: &Range<usize>) -> Range<usize> {
        self.first_cells[positions.start] as usize..self.first_cells[positions.end] as usize
    }

    /// Divides the features into `count` consecutive shares, with about as many cells in each.
    pub fn shares(&self, count: usize) -> Vec<Range<usize>> {
        let (cells, features) = (self.cells(&self.all()).len() as u64, self.features.len());
        let middle =
            |at: usize| (self.first_cells[at] as u64 + self.first_cells[at + 1] as u64) / 2;
        let mut end = 0;
        let share = |number: u64| {
            let start = end;
            while end < features && middle(end) * (count as u64) < number * cells {
                end += 1;
            }
            start..end
        };
        (1..=count as u64).map(share).collect()
    }

    /// Consecutive blocks of features, each of one feature or of at most `cells` cells.
    pub fn blocks(&self, cells: usize) -> Vec<Range<usize>> {
        let mut blocks = Vec::new();
        let mut start = 0;
        while start < self.features.len() {
            let limit = (self.first_cells[start] as usize).saturating_add(cells);
            let end = self.first_cells.partition_point(|&cell| cell as usize <= limit) - 1;
            blocks.push(start..end.max(start + 1));
            start = end.max(start + 1);
        }
        blocks
    }
}

/// What two ranges share; empty if nothing.
pub(crate) fn overlap(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    let start = a.start.max(b.start);
    start..a.end.min(b.end).max(start)
}

/// `rows` rows as consecutive pages of at most `page_rows`.
pub(crate) fn page_ranges(rows: usize, page_rows: usize) -> Vec<Range<usize>> {
    let page_rows = page_rows.max(1);
    (0..rows).step_by(page_rows).map(|start| start..rows.min(start + page_rows)).collect()
}

#[cfg(test)]
crate::shared_with_kernels! { "rules.cuh";
    const Storage::Byte => "BYTE_COLUMN";
    const Storage::Wide => "WIDE_COLUMN";
    const Storage::Sparse => "SPARSE_ENTRIES";
}
