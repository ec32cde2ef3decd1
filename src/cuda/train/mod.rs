//! A training job on a GPU, and its stages that treat each row alone. Stages enqueue work, and results
//! come back on a stream of their own.

pub(crate) mod data;
mod gradients;
mod grow;
mod histograms;
mod keys;
mod listwise;
mod memory_plan;
mod page;
mod quantise;
mod rounding;
mod route;
mod sketch;
mod splits;
mod streaming;
mod swap;
mod tree;

use std::ops::Range;
use std::sync::Arc;

use super::runtime::{MemoryKind, Stream};
use crate::backend::rules::smoothing::SmoothedLoss;
use crate::backend::train::{
    ListwiseJob, RowStages, TermSums, assign_keys_on_host, smooth_on_host,
};
use crate::collective::Communicator;
use crate::error::Result;
use crate::job::Pending;
use crate::labels::subset::RowUse;
use crate::memory::{Lease, Memory, Stored, Use};
use crate::metric::terms::RowTerm;
use crate::objective::rows::{GradientPair, RowLoss};
use data::CudaData;
use gradients::DeviceLoss;
use grow::TreeGrowth;
use listwise::Listwise;
use page::Page;
use streaming::Streamer;
use swap::each_page;

/// Enough to keep the card busy while the host reads a round, and few enough to stop soon.
const ROUNDS_AHEAD: usize = 3;

/// One training on a GPU.
struct CudaTrainer {
    growth: Option<TreeGrowth>,
    stream: Stream,
    results: Stream,
    pages: Vec<Page>,
    /// What brings bins to the card, if some pages are on the host or there is a sample.
    streamer: Option<Streamer>,
    /// The rows of the growing tree, if the plan has room for them.
    sample: Option<Page>,
    listwise: Option<Listwise>,
    training_rows: usize,
    /// The most that the histograms of each growing tree take.
    histogram_bytes: usize,
    /// The most that the listwise objective and metrics take.
    listwise_bytes: usize,
    _host_pages: Vec<Lease>,
    data: Arc<CudaData>,
}

impl Drop for CudaTrainer {
    /// The pages are freed after every tree's work, and the shared data after this training's.
    fn drop(&mut self) {
        self.growth = None;
        let _ = self.stream.mark().and_then(|done| self.data.stream.follow(&done));
    }
}

impl CudaTrainer {
    fn new(data: Arc<CudaData>, shares: usize) -> Result<Self> {
        let stream = data.stream.sibling()?;
        stream.follow(&data.ready)?;
        let mut trainer = Self {
            growth: None,
            results: stream.sibling()?,
            stream,
            pages: Vec::new(),
            streamer: None,
            sample: None,
            listwise: None,
            training_rows: data.rows,
            histogram_bytes: data.plan.histogram_bytes / shares,
            listwise_bytes: data.plan.working_bytes / 6 / shares,
            _host_pages: Vec::new(),
            data,
        };
        trainer.allocate().map(|()| trainer)
    }

    fn allocate(&mut self) -> Result<()> {
        let CudaData { plan, memory, outputs, columns, .. } = &*self.data;
        for (number, shared) in self.data.pages.iter().enumerate() {
            let place = shared.stream.place();
            let gradients = if plan.resident_gradients { MemoryKind::Device } else { place };
            // SAFETY: the data never changes, and is freed after this training's work (see `drop`).
            let mut page = unsafe { shared.for_training(&self.stream, *outputs, gradients) }?;
            if let Some(bytes) = plan.host_bytes(number) {
                let lease = || memory.lease(Use::Pages, bytes.training);
                match (!shared.is_swapped()).then(lease).flatten() {
                    Some(lease) => self._host_pages.push(lease),
                    None => page.swap_to(memory)?,
                }
            }
            self.pages.push(page);
        }
        let streamed = &self.pages[plan.resident..];
        if !streamed.is_empty() || plan.sample_rows.is_some() {
            self.streamer = Some(Streamer::new(&self.stream, streamed)?);
        }
        if let Some(rows) = plan.sample_rows {
            let mut sample = Page::bare(&self.stream, columns, 0..rows, plan.bin_bytes)?;
            sample.gradients = self.stream.alloc(sample.pitch)?;
            sample.bins.fill_bytes(0..sample.bins.len(), 0)?;
            self.sample = Some(sample);
        }
        Ok(())
    }

    /// Makes what is enqueued next wait for every tree that has been started.
    pub fn join_trees(&mut self) -> Result<()> {
        self.growth.as_mut().map_or(Ok(()), TreeGrowth::join)
    }

    /// The pass of [`RowStages::evaluate`].
    fn sum_terms(
        &mut self,
        loss: Option<&DeviceLoss>,
        terms: &[RowTerm],
    ) -> Result<Pending<Vec<TermSums>>> {
        let (stream, communicator) = (&self.stream, self.data.communicator.clone());
        let sums = gradients::evaluate(stream, &mut self.pages, self.data.outputs, loss, terms)?;
        let sums = sums.collect_on(&self.results)?;
        Ok(Pending::new(move || TermSums::across(&communicator, sums.wait()?)))
    }

    /// Calls `work` for each page and output, with the place of the page's rows in a slice of all
    /// rows' values.
    fn each_span(
        &mut self,
        mut work: impl FnMut(&Page, usize, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        each_page(&mut self.pages, |page| {
            (0..self.data.outputs).try_for_each(|output| {
                let first = output * self.data.rows + page.range.start;
                work(page, output, first..first + page.rows())
            })
        })
    }
}

impl RowStages for CudaTrainer {
    fn communicator(&self) -> &Communicator {
        &self.data.communicator
    }

    fn memory(&self) -> &Memory {
        &self.data.memory
    }

    fn row_hashes(&mut self, extra: Option<&[u64]>) -> Result<Stored<u64>> {
        self.join_trees()?;
        keys::assign(&self.stream, &mut self.pages, &self.data.dense, extra, None)?;
        self.keys()
    }

    fn assign_keys(&mut self, extra: Option<&[u64]>) -> Result<()> {
        if self.data.communicator.is_distributed() {
            return assign_keys_on_host(self, extra);
        }
        self.join_trees()?;
        let room = Some(self.data.plan.working_bytes / 2);
        keys::assign(&self.stream, &mut self.pages, &self.data.dense, extra, room)
    }

    fn keys(&mut self) -> Result<Stored<u64>> {
        let mut keys = self.data.memory.zeros(self.data.rows)?;
        each_page(&mut self.pages, |page| {
            let own = page.keys.as_ref().expect("keys are assigned before they are read");
            own.read(0, &mut keys[page.range.clone()])
        })?;
        Ok(keys)
    }

    fn set_keys(&mut self, keys: &[u64]) -> Result<()> {
        self.join_trees()?;
        each_page(&mut self.pages, |page| page.set_keys(keys))
    }

    fn set_row_uses(&mut self, uses: &[RowUse]) -> Result<()> {
        self.join_trees()?;
        self.training_rows = RowUse::Learn.count(uses);
        each_page(&mut self.pages, |page| page.set_row_uses(uses))
    }

    fn set_margins(&mut self, intercepts: &[f64], base: Option<&[f64]>) -> Result<()> {
        self.join_trees()?;
        let stream = self.stream.clone();
        self.each_span(|page, output, span| {
            let base = base.map(|base| &base[span]);
            rounding::set_margins(&stream, page, output, intercepts[output], base)
        })
    }

    fn margins(&mut self) -> Result<Stored<f64>> {
        self.join_trees()?;
        let mut margins = self.data.memory.zeros(self.data.rows * self.data.outputs)?;
        self.each_span(|page, output, span| {
            page.margins.read(output * page.pitch, &mut margins[span])
        })?;
        Ok(margins)
    }

    fn evaluate(
        &mut self,
        loss: Option<&RowLoss>,
        terms: &[RowTerm],
    ) -> Result<Pending<Vec<TermSums>>> {
        self.join_trees()?;
        self.sum_terms(loss.map(DeviceLoss::new).as_ref(), terms)
    }

    fn evaluate_smoothed(
        &mut self,
        loss: &SmoothedLoss,
        weight: f64,
        terms: &[RowTerm],
    ) -> Result<Pending<Vec<TermSums>>> {
        if self.data.communicator.is_distributed() {
            return smooth_on_host(self, loss, weight, terms);
        }
        self.join_trees()?;
        let outputs = self.data.outputs;
        let loss = DeviceLoss::smoothed(&self.stream, &mut self.pages, outputs, loss, weight)?;
        self.sum_terms(Some(&loss), terms)
    }

    fn set_gradients(&mut self, gradients: &[GradientPair]) -> Result<()> {
        self.join_trees()?;
        self.each_span(|page, output, span| {
            page.gradients.write(output * page.pitch, &gradients[span])
        })
    }

    fn take_listwise(&mut self, job: &ListwiseJob) -> Result<bool> {
        let (outputs, room) = (self.data.outputs, self.listwise_bytes);
        self.listwise = Listwise::new(&self.stream, job, &self.pages, outputs, room)?;
        Ok(self.listwise.is_some())
    }

    fn evaluate_listwise(&mut self, next_round: Option<usize>) -> Result<Pending<Vec<Vec<f64>>>> {
        self.join_trees()?;
        let listwise = self.listwise.as_ref().expect("only a back end that took the job is asked");
        listwise.evaluate(&mut self.pages, next_round, &self.results)
    }

    fn rounds_ahead(&self) -> usize {
        // A round that streams is slow enough to keep the card busy, and a cancellation waiting.
        if self.data.plan.resident < self.pages.len() { 0 } else { ROUNDS_AHEAD }
    }
}

/// Every specialisation of the training kernels that differs in its code.
#[cfg(test)]
pub(super) fn programs() -> Vec<super::runtime::Program> {
    use crate::metric::terms::TermKind;
    use crate::objective::rows::LossKind;
    use splits::Sorting;

    let mut programs = vec![
        super::packing::program(),
        sketch::program(),
        quantise::program(),
        keys::program(),
        streaming::program(),
        rounding::program(),
        gradients::smoothing_program(),
    ];
    programs.extend(listwise::programs());
    programs.extend(LossKind::ALL.iter().map(|&loss| gradients::program(Some(loss), None)));
    programs.extend(TermKind::ALL.iter().map(|&term| gradients::program(None, Some(term))));
    programs.extend(
        [(8, 32), (4, 32), (2, 32), (4, 16), (2, 16)]
            .map(|(words, banks)| histograms::Shape { words, banks }.program()),
    );
    programs.extend(
        [
            (false, Sorting::Shared),
            (true, Sorting::Ends),
            (false, Sorting::Global),
            (false, Sorting::None),
        ]
        .map(|(bounded, sorting)| splits::program(bounded, sorting)),
    );
    programs.extend(
        [(1, true), (2, false), (4, false)].map(|(bytes, plain)| route::program(bytes, plain)),
    );
    programs
}
