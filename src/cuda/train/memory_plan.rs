//! Dividing the card's memory among an input's pages, histograms and working space.

use std::ops::Range;

use super::page::TILE_ROWS;
use crate::backend::train::TrainingData;
use crate::cuda::raw::value_bytes;
use crate::cuda::runtime::Gpu;
use crate::data::cuts::value_bins;
use crate::data::layout::{GROUP_FEATURES, page_ranges};
use crate::error::Result;

/// The kernels count a page's rows, and their shares, in 32 bits.
const MOST_PAGE_ROWS: usize = 1 << 28;

/// A page that streams takes about this much at most: enough to hide its launches behind its copy.
const STREAMED_PAGE_BYTES: usize = 1 << 28;

/// What growing a tree takes for each row: its rounded gradients, node and list entry.
const SCRATCH_ROW_BYTES: usize = 8 + 4 + 8;

/// The trees of a round grow side by side, up to this many, if one has no more values than this to sum:
/// such a tree spends its time between kernels rather than in them.
const MOST_TREE_STREAMS: usize = 8;
const SMALL_TREE_VALUES: usize = 1 << 27;

/// So many trainings of small trees keep the card busy.
const MOST_TRAININGS: usize = 8;

/// What a page takes on the host: once, and for each training.
#[derive(Clone, Copy)]
pub(super) struct HostBytes {
    pub shared: usize,
    pub training: usize,
}

/// Where an input's pages lie, and what each training on them may take.
pub(super) struct MemoryPlan {
    pub pages: Vec<Range<usize>>,
    /// The first pages, which stay on the card. The others stay on the host, and stream through it.
    pub resident: usize,
    /// What each of the others takes on the host.
    host_bytes: Vec<HostBytes>,
    /// The most that a row's dense bins can take, before the sketch has told which are wide.
    pub bin_bytes: usize,
    /// The room for the histograms of each tree that is growing.
    pub histogram_bytes: usize,
    /// The room for what is needed only before the first tree.
    pub working_bytes: usize,
    /// How many trees grow at once.
    pub tree_streams: usize,
    /// How many trainings it pays to run at once.
    pub trainings: usize,
    /// Room for a tree's sampled rows in a page of their own, where that pays and there is room.
    pub sample_rows: Option<usize>,
    /// Whether the pages on the host keep their gradients on the card, where drawing a sample reads
    /// them twice.
    pub resident_gradients: bool,
}

impl MemoryPlan {
    pub fn new(gpu: &Gpu, data: &TrainingData) -> Result<Self> {
        let (budget, rows, sizes) = (data.budget, data.table.rows, RowSizes::new(data));
        let room = budget.memory_bytes.unwrap_or(usize::MAX).min(gpu.free_memory()? / 20 * 19);
        // Histograms are copied when they grow, and their candidates can take as much again.
        let histograms = (gpu.total_memory()? / 16).min(room / 8);
        let (working_bytes, for_pages) = (3 * histograms, room - 3 * histograms);

        let most_rows = budget.page_rows.unwrap_or(usize::MAX).min(MOST_PAGE_ROWS);
        let mut pages = page_ranges(rows, most_rows);
        let all: usize = pages.iter().map(|page| sizes.page(page)).sum();
        let (mut resident, mut tree_streams, mut resident_gradients) = (pages.len(), 1, false);
        let mut trainings = 1;
        // A sample is a sum of independent draws: eight standard deviations are never exceeded.
        let expected = data.subsample * rows as f64;
        let sample = (1.02 * expected + 8.0 * expected.sqrt()) as usize + 1;
        let sample_bytes = sample.next_multiple_of(TILE_ROWS) * (sizes.tree_row + 8);
        let mut sample_rows =
            (data.subsample < 1.0 && sizes.is_dense && sample <= MOST_PAGE_ROWS).then_some(sample);
        if all <= for_pages && budget.resident_pages.is_none() {
            let is_small = rows * data.features.len() <= SMALL_TREE_VALUES;
            if is_small {
                let scratch_bytes =
                    rows.next_multiple_of(TILE_ROWS) * pages.len() * SCRATCH_ROW_BYTES;
                tree_streams =
                    data.outputs.min(MOST_TREE_STREAMS).min(1 + (for_pages - all) / scratch_bytes);
                let shared: usize = pages.iter().map(|page| sizes.shared(page)).sum();
                let each = all - shared + (tree_streams - 1) * scratch_bytes;
                trainings = ((for_pages - shared) / each).clamp(1, MOST_TRAININGS);
            }
            // Copying a sample's bins costs less than routing every row only if both are few.
            let pays = !is_small && data.subsample <= 0.25 && sizes.bins <= 2 * GROUP_FEATURES;
            sample_rows = sample_rows.filter(|_| pays && all + sample_bytes <= for_pages);
        } else {
            let page_bytes = (for_pages / 16).min(STREAMED_PAGE_BYTES);
            let tiles = (page_bytes / all.div_ceil(rows) / TILE_ROWS).max(1);
            pages = page_ranges(
                rows,
                budget.page_rows.map_or(most_rows.min(tiles * TILE_ROWS), |_| most_rows),
            );
            let staging = 2 * pages.iter().map(|page| sizes.page(page)).max().unwrap_or(0);
            let mut left = for_pages.saturating_sub(staging);
            let mut take = |bytes| left.checked_sub(bytes).map(|rest| left = rest).is_some();
            sample_rows = sample_rows.filter(|_| take(sample_bytes));
            let pitches: usize = pages.iter().map(pitch).sum();
            resident_gradients = sample_rows.is_some() && take(8 * data.outputs * pitches);
            resident = pages.iter().take_while(|page| take(sizes.page(page))).count();
            resident = resident.min(budget.resident_pages.unwrap_or(usize::MAX));
        }
        let host_bytes = pages[resident..].iter().map(|page| sizes.on_host(page)).collect();
        let histogram_bytes = budget.histogram_bytes.unwrap_or(histograms / tree_streams);
        Ok(Self {
            pages,
            resident,
            host_bytes,
            bin_bytes: sizes.bins,
            histogram_bytes,
            working_bytes,
            tree_streams,
            trainings,
            sample_rows,
            resident_gradients,
        })
    }

    /// What page `number` takes on the host, unless it is resident.
    pub fn host_bytes(&self, number: usize) -> Option<HostBytes> {
        Some(self.host_bytes[number.checked_sub(self.resident)?])
    }
}

/// Upper bounds on what rows take on the card, in bytes.
struct RowSizes<'a> {
    bins: usize,
    /// What growing a tree needs of a row: its bins, by column and by group, and the scratch space.
    tree_row: usize,
    /// A row's label, upper bound and weight, and its offset among the sparse values.
    label_row: usize,
    /// A row's key, use, margins and gradients.
    state_row: usize,
    is_dense: bool,
    sparse_offsets: Option<&'a [usize]>,
}

impl<'a> RowSizes<'a> {
    fn new(data: &TrainingData<'a>) -> Self {
        let dense =
            data.features.iter().zip(&data.table.dense).filter(|(_, column)| column.is_some());
        let most_bins = dense.map(|(feature, _)| {
            feature.categories().map_or(value_bins(data.max_bin), |all| all.codes())
        });
        let (count, wide) = most_bins
            .fold((0, 0), |(count, wide), bins| (count + 1, wide + usize::from(bins > 255)));
        let groups = if count <= GROUP_FEATURES / 2 {
            GROUP_FEATURES / 2
        } else {
            count.next_multiple_of(GROUP_FEATURES)
        };
        let is_dense = count == data.features.len();
        Self {
            bins: count + wide,
            tree_row: count + wide + groups + SCRATCH_ROW_BYTES,
            label_row: value_bytes(data.labels)
                + data.uppers.map_or(0, |_| 8)
                + 4
                + if is_dense { 0 } else { 8 },
            state_row: 8 + 1 + 16 * data.outputs,
            is_dense,
            sparse_offsets: data.table.sparse.as_ref().map(|sparse| &sparse.offsets[..]),
        }
    }

    /// What a page takes on the host, where it has no groups and no list.
    fn on_host(&self, rows: &Range<usize>) -> HostBytes {
        let row = self.state_row + SCRATCH_ROW_BYTES - 8;
        HostBytes { shared: self.shared(rows), training: pitch(rows) * row }
    }

    /// What trainings share of a page.
    fn shared(&self, rows: &Range<usize>) -> usize {
        let entries =
            self.sparse_offsets.map_or(0, |offsets| offsets[rows.end] - offsets[rows.start]);
        pitch(rows) * (self.bins + self.label_row) + 6 * entries
    }

    /// What a page takes on the card, with one training.
    fn page(&self, rows: &Range<usize>) -> usize {
        self.shared(rows) + pitch(rows) * (self.tree_row - self.bins + self.state_row)
    }
}

/// The rows of a page, with their padding.
fn pitch(rows: &Range<usize>) -> usize {
    rows.len().next_multiple_of(TILE_ROWS)
}
