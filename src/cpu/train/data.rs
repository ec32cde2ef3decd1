//! Quantised data on the CPU, which trainings share.

use std::sync::Arc;

use rayon::prelude::*;

use super::page::{self, SharedPage};
use super::strips::BinDistribution;
use super::{CpuTrainer, quantise};
use crate::backend::host::sketch;
use crate::backend::train::{Budget, QuantisedData, TrainBackend, TrainingData};
use crate::collective::Communicator;
use crate::data::feature::FeatureId;
use crate::data::layout::{QuantisedFeature, page_ranges};
use crate::error::Result;
use crate::job::Cancel;
use crate::memory::Memory;
use crate::parallel;

/// Histograms take a quarter of the memory limit, and no more than this.
const HISTOGRAM_BYTES: usize = 1 << 30;

/// Trainings that run side by side take an eighth of the memory limit, and no more than this. One
/// that is larger keeps every core busy alone.
const SIDE_BY_SIDE_BYTES: usize = 1 << 30;

/// Pages are the unit of parallel work, but smaller ones than this are not worth a task.
const LEAST_PAGE_ROWS: usize = 1 << 12;

/// An input's pages, and what a training on them needs to know.
pub(super) struct CpuData {
    pub features: Arc<[QuantisedFeature]>,
    pub distributions: Vec<BinDistribution>,
    pub pages: Vec<Arc<SharedPage>>,
    pub rows: usize,
    pub outputs: usize,
    pub memory: Memory,
    pub communicator: Communicator,
    budget: Budget,
}

/// Sketches and quantises `data`.
pub(crate) fn quantise(data: &TrainingData) -> Result<Arc<dyn QuantisedData>> {
    let rows = data.table.rows;
    let bins = data.table.dense.iter().flatten().count();
    let row_bytes = bins + page::training_row_bytes(data.outputs);
    data.memory.require(rows.saturating_mul(row_bytes), rows, data.outputs)?;
    let features: Arc<[_]> = sketch::sketch_features(data)?.into();
    let places = quantise::places(&features);
    let share = match parallel::threads() {
        1 => rows,
        threads => rows.div_ceil(2 * threads).max(LEAST_PAGE_ROWS),
    };
    let page_rows = data.budget.page_rows.unwrap_or(share).min(page::MOST_ROWS);
    let page = |range| {
        data.cancel.check()?;
        SharedPage::new(data, &features, &places, range).map(Arc::new)
    };
    let pages: Vec<_> =
        page_ranges(rows, page_rows).into_par_iter().map(page).collect::<Result<_>>()?;
    let distribution = |(id, feature): (usize, &QuantisedFeature)| {
        BinDistribution::of(id as FeatureId, feature.cuts.bins(), &pages)
    };
    Ok(Arc::new(CpuData {
        distributions: features.par_iter().enumerate().with_min_len(64).map(distribution).collect(),
        pages,
        features,
        rows,
        outputs: data.outputs,
        memory: data.memory.clone(),
        communicator: data.communicator.clone(),
        budget: data.budget,
    }))
}

impl CpuData {
    /// One of `parts` parts of the memory limit, and no more than `most`.
    fn room(&self, parts: usize, most: usize) -> usize {
        most.min(self.memory.limit().unwrap_or(usize::MAX) / parts)
    }
}

impl QuantisedData for CpuData {
    fn side_by_side(&self) -> usize {
        let each: usize = self.pages.iter().map(|page| page.training_bytes(self.outputs)).sum();
        (self.room(8, SIDE_BY_SIDE_BYTES) / each.max(1)).clamp(1, parallel::threads())
    }

    fn start(self: Arc<Self>, shares: usize, cancel: &Cancel) -> Result<Box<dyn TrainBackend>> {
        let histogram_bytes = self.budget.histogram_bytes.unwrap_or(self.room(4, HISTOGRAM_BYTES));
        Ok(Box::new(CpuTrainer::new(self, histogram_bytes, shares, cancel)?))
    }
}
