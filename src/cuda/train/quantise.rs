//! Filling the pages with bins: kernels/cuda/quantise.cu.
//!
//! Raw columns cross the bus once, a block of features at a time, and are sketched and quantised on
//! the card. A few blocks are in hand at once, so that the bus is busy while others are sketched.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

use super::memory_plan::MemoryPlan;
use super::page::{Columns, Page, PageView, TILE_ROWS};
use super::sketch::Sketcher;
use super::swap::each_page;
use crate::backend::host::shard_sketch::agree_on_cuts;
use crate::backend::host::sketch::SparseColumns;
use crate::backend::host::sparse_bins::SparseBins;
use crate::backend::train::TrainingData;
use crate::cuda::matrix::{RawColumn, UploadedMatrix};
use crate::cuda::raw::{RawColumns, value_bytes};
use crate::cuda::runtime::{Address, Buffer, Grid, Program, Stream};
use crate::data::column::Column;
use crate::data::feature::FeatureId;
use crate::data::layout::{QuantisedFeature, Storage};
use crate::data::sketch::WeightUnits;
use crate::error::Result;

const THREADS: usize = 256;

/// The raw values of a block take at most this much, unless it is one feature.
const BLOCK_BYTES: usize = 1 << 27;

const BLOCKS_AT_ONCE: usize = 4;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct QuantiseJob {
    column: RawColumn,
    first_cut: u64,
    offset: u32,
    bins: u32,
}

pub(super) fn program() -> Program {
    Program::new("quantise.cu")
}

/// Sketches every feature, and gives `pages` their bins.
pub(super) fn fill_pages(
    stream: &Stream,
    data: &TrainingData,
    plan: &MemoryPlan,
    columns: &Columns,
    pages: &mut [Page],
) -> Result<Vec<QuantisedFeature>> {
    let units = WeightUnits::across(data.communicator, data.weights, data.sketched_rows)?;
    let agreed =
        data.communicator.is_distributed().then(|| agree_on_cuts(data, units)).transpose()?;
    let mut features = match &agreed {
        Some(all) => all.iter().cloned().map(Some).collect(),
        None => sketch_sparse(data, units)?,
    };

    let dense = data.table.dense.iter().enumerate();
    let (ids, dense): (Vec<_>, Vec<_>) =
        dense.filter_map(|(id, column)| Some((id, column.as_ref()?))).unzip();
    let matrix = UploadedMatrix::new(stream, &dense, plan.working_bytes / 2)?;
    let dense = matrix.as_ref().map_or(dense, |matrix| matrix.columns.iter().collect());
    let dense: Vec<_> = ids.into_iter().zip(dense).collect();
    let column_bytes =
        data.table.rows * dense.iter().map(|(_, column)| value_bytes(column)).max().unwrap_or(1);
    // Of the rest, a half is for the raw values, and a quarter each for the weights and the buckets.
    let room = (plan.working_bytes - matrix.as_ref().map_or(0, |matrix| matrix.bytes)) / 2;
    // Swapped pages take one block at a time, on their own stream.
    let swaps = pages.iter().any(Page::is_swapped);
    let block_streams =
        if swaps { 1 } else { (room / column_bytes.max(BLOCK_BYTES)).clamp(1, BLOCKS_AT_ONCE) };
    let blocks: Vec<_> =
        dense.chunks(((room / block_streams).min(BLOCK_BYTES) / column_bytes).max(1)).collect();
    let weights = data
        .weights
        .map(|weights| stream.within(room / 2, size_of_val(weights)).upload(weights))
        .transpose()?;
    let filler = PageFiller {
        data,
        agreed: agreed.as_deref(),
        pages: Mutex::new(pages),
        next_block: AtomicUsize::new(0),
        row_bytes: AtomicUsize::new(0),
    };
    let ready = stream.mark()?;
    let work = |_| {
        let own = if swaps { stream.clone() } else { stream.sibling()? };
        own.follow(&ready)?;
        let mut sketcher =
            Sketcher::new(&own, data, units, weights.as_ref(), room / 2 / block_streams)?;
        let done = filler.fill(&own, &own.within(room, column_bytes), &mut sketcher, &blocks);
        stream.follow(&own.mark()?)?;
        done
    };
    let filled: Vec<_> =
        (0..block_streams.min(blocks.len())).into_par_iter().map(work).collect::<Result<_>>()?;
    let row_bytes = filler.row_bytes.into_inner().max(1);
    let mut offsets = vec![0; features.len()];
    for (id, feature, offset) in filled.into_iter().flatten() {
        (features[id], offsets[id]) = (Some(feature), offset);
    }
    columns.offsets.write(0, &offsets)?;

    let features: Vec<_> = features.into_iter().flatten().collect();
    each_page(pages, |page| {
        page.bins.truncate(row_bytes * page.pitch);
        page.set_sparse(&SparseBins::new(data.table, &features, &page.range))
    })?;
    Ok(features)
}

/// The cuts of each sparse feature; `None` for the dense ones.
fn sketch_sparse(data: &TrainingData, units: WeightUnits) -> Result<Vec<Option<QuantisedFeature>>> {
    let sparse = SparseColumns::new(data, units);
    let sketch = |(feature, dense): (usize, &Option<Column>)| {
        data.cancel.check()?;
        Ok(dense.is_none().then(|| sparse.sketch(data, feature)))
    };
    data.table.dense.par_iter().enumerate().with_min_len(64).map(sketch).collect()
}

struct PageFiller<'a> {
    data: &'a TrainingData<'a>,
    /// Every feature, if the shards have sketched them together.
    agreed: Option<&'a [QuantisedFeature]>,
    pages: Mutex<&'a mut [Page]>,
    next_block: AtomicUsize,
    /// What the columns made so far take of a row. They lie in the order in which they were made.
    row_bytes: AtomicUsize,
}

impl PageFiller<'_> {
    /// Takes blocks until none is left. Gives each feature's id, what it became, and its column's offset.
    fn fill(
        &self,
        stream: &Stream,
        raw_stream: &Stream,
        sketcher: &mut Sketcher,
        blocks: &[&[(usize, &Column)]],
    ) -> Result<Vec<(usize, QuantisedFeature, u32)>> {
        let kernel = stream.gpu().kernel(&program(), "quantise")?;
        let mut filled = Vec::new();
        while let Some(block) = blocks.get(self.next_block.fetch_add(1, Relaxed)) {
            let (ids, columns): (Vec<_>, Vec<_>) = block.iter().copied().unzip();
            let raw = RawColumns::upload(raw_stream, &columns, 0..self.data.table.rows)?;
            let (mut jobs, mut cuts) = (Vec::new(), Vec::new());
            let features = match self.agreed {
                Some(all) => ids.iter().map(|&id| all[id].clone()).collect(),
                None => sketcher.sketch(&ids, &raw)?,
            };
            for (position, feature) in features.into_iter().enumerate() {
                let width = if feature.storage == Storage::Byte { 1 } else { 2 };
                let (offset, bins) =
                    (self.row_bytes.fetch_add(width, Relaxed) as u32, feature.cuts.bins() as u32);
                jobs.push(QuantiseJob {
                    column: raw.column(position),
                    first_cut: cuts.len() as u64,
                    offset,
                    bins,
                });
                cuts.extend_from_slice(feature.cuts.values());
                filled.push((ids[position], feature, offset));
            }
            let (jobs, cuts) = (stream.upload(&jobs)?, stream.upload(&cuts)?);
            let mut pages = self.pages.lock().unwrap_or_else(PoisonError::into_inner);
            each_page(&mut pages, |page| {
                let (view, first_row) = (page.view(), page.range.start as u64);
                let grid = Grid::new(jobs.len(), THREADS).y(shares(stream, jobs.len(), &view));
                // SAFETY: as the kernel declares; the raw columns have every page's rows.
                unsafe {
                    stream.launch(
                        kernel,
                        grid,
                        &[&view, &first_row, &jobs.address(), &cuts.address()],
                    )
                }
            })?;
        }
        Ok(filled)
    }
}

/// Into how many shares to divide a page's rows so that `strips` strips fill the card.
fn shares(stream: &Stream, strips: usize, page: &PageView) -> usize {
    (32 * stream.gpu().multiprocessors).div_ceil(strips.max(1)).min(page.pitch() / TILE_ROWS)
}

/// Packs the `count` features at `features` into the page's groups, of `words` words a row.
///
/// # Safety
/// The features must be one-byte columns, and the groups have room for them.
pub(super) unsafe fn pack_groups(
    stream: &Stream,
    page: &PageView,
    features: Address,
    count: usize,
    words: usize,
) -> Result<()> {
    let groups = count.div_ceil(4 * words);
    let kernel = stream.gpu().kernel(&program(), "pack_groups")?;
    let grid = Grid::new(groups, THREADS).y(shares(stream, groups, page));
    // SAFETY: as the kernel declares, and the caller's promise.
    unsafe { stream.launch(kernel, grid, &[page, &features, &(count as u32), &(words as u32)]) }
}

/// The dense features, each as `DenseFeature` in kernels/cuda/training.cuh.
pub(super) fn dense_features(
    stream: &Stream,
    features: &[QuantisedFeature],
) -> Result<Buffer<[u32; 2]>> {
    let dense = (0..).zip(features).filter(|(_, feature)| feature.storage != Storage::Sparse);
    stream.upload(
        &dense
            .map(|(id, feature): (FeatureId, _)| [id, feature.storage as u32])
            .collect::<Vec<_>>(),
    )
}

#[cfg(test)]
crate::shared_with_kernels! { "quantise.cu";
    struct QuantiseJob { column, first_cut, offset, bins }
    const THREADS => "THREADS";
}
