//! A training job on a GPU, and its stages that treat each row alone. Stages enqueue work, and results
//! come back on a stream of their own.

mod gradients;
mod grow;
mod histograms;
mod keys;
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

use super::runtime::{Buffer, Gpu, MemoryKind, Stream};
use crate::backend::train::{RowStages, TermSums, TrainBackend, TrainingData};
use crate::collective::Communicator;
use crate::data::feature::Summary;
use crate::data::layout::QuantisedFeature;
use crate::error::Result;
use crate::job::Pending;
use crate::memory::{Lease, Use};
use crate::metric::terms::RowTerm;
use crate::objective::rows::{GradientPair, RowLoss};
use grow::TreeGrowth;
use memory_plan::MemoryPlan;
use page::{Columns, Page};
use streaming::Streamer;
use swap::each_page;

/// Enough to keep the card busy while the host reads a round, and few enough to stop soon.
const ROUNDS_AHEAD: usize = 3;

struct CudaTrainer {
    /// First, so that its streams have joined `stream` before the pages are freed on that.
    pub growth: Option<TreeGrowth>,
    pub stream: Stream,
    pub results: Stream,
    pub plan: MemoryPlan,
    pub features: Arc<[QuantisedFeature]>,
    pub dense: Buffer<[u32; 2]>,
    pub pages: Vec<Page>,
    /// If some pages are on the host, or there is a sample.
    pub streamer: Option<Streamer>,
    /// The rows of the growing tree, if the plan has room for them.
    pub sample: Option<Page>,
    pub training_rows: usize,
    pub communicator: Communicator,
    rows: usize,
    outputs: usize,
    _host_pages: Vec<Lease>,
}

/// Uploads, sketches and quantises `data`.
pub(crate) fn prepare(gpu: &Arc<Gpu>, data: &TrainingData) -> Result<Box<dyn TrainBackend>> {
    gpu.load(&[sketch::program(), quantise::program(), rounding::program()])?;
    let plan = MemoryPlan::new(gpu, data)?;
    let stream = Stream::with_limit(gpu, data.budget.memory_bytes.unwrap_or(usize::MAX))?;
    let columns = Arc::new(Columns { offsets: stream.zeros(data.features.len())? });
    let (mut pages, mut host_pages) = (Vec::new(), Vec::new());
    for (number, range) in plan.pages.iter().enumerate() {
        let place = if number < plan.resident { MemoryKind::Device } else { MemoryKind::Host };
        let gradients = if plan.resident_gradients { MemoryKind::Device } else { place };
        let mut page = Page::bare(&stream.placed(place), &columns, range.clone(), plan.bin_bytes)?
            .with_rows(data, number, gradients)?;
        if place == MemoryKind::Host {
            match data.memory.lease(Use::Pages, plan.host_bytes[number - plan.resident]) {
                Some(lease) => host_pages.push(lease),
                None => page.swap_to(data.memory)?,
            }
        }
        pages.push(page);
    }
    let features: Arc<[_]> =
        quantise::fill_pages(&stream, data, &plan, &columns, &mut pages)?.into();
    let streamed = &pages[plan.resident..];
    let streamer = (!streamed.is_empty() || plan.sample_rows.is_some())
        .then(|| Streamer::new(&stream, streamed))
        .transpose()?;
    let sample = |rows| {
        let mut sample = Page::bare(&stream, &columns, 0..rows, plan.bin_bytes)?;
        sample.gradients = stream.alloc(sample.pitch)?;
        sample.bins.fill_bytes(0..sample.bins.len(), 0).map(|()| sample)
    };
    Ok(Box::new(CudaTrainer {
        growth: None,
        results: stream.sibling()?,
        dense: quantise::dense_features(&stream, &features)?,
        sample: plan.sample_rows.map(sample).transpose()?,
        training_rows: data.sketched_rows,
        communicator: data.communicator.clone(),
        rows: data.table.rows,
        outputs: data.outputs,
        _host_pages: host_pages,
        stream,
        plan,
        features,
        pages,
        streamer,
    }))
}

impl CudaTrainer {
    /// Makes what is enqueued next wait for every tree that has been started.
    pub fn join_trees(&mut self) -> Result<()> {
        self.growth.as_mut().map_or(Ok(()), TreeGrowth::join)
    }

    /// Calls `work` for each page and output, with the place of the page's rows in a slice of all
    /// rows' values.
    fn each_span(
        &mut self,
        mut work: impl FnMut(&Page, usize, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        each_page(&mut self.pages, |page| {
            (0..self.outputs).try_for_each(|output| {
                let first = output * self.rows + page.range.start;
                work(page, output, first..first + page.rows())
            })
        })
    }
}

impl RowStages for CudaTrainer {
    fn communicator(&self) -> &Communicator {
        &self.communicator
    }

    fn summaries(&self) -> Vec<Summary> {
        self.features.iter().map(|feature| feature.summary).collect()
    }

    fn assign_keys(&mut self, extra: Option<&[u64]>) -> Result<()> {
        self.join_trees()?;
        keys::assign(&self.stream, &mut self.pages, &self.dense, extra, self.plan.working_bytes / 2)
    }

    fn keys(&mut self) -> Result<Vec<u64>> {
        let mut keys = vec![0; self.rows];
        each_page(&mut self.pages, |page| {
            let own = page.keys.as_ref().expect("keys are assigned before they are read");
            own.read(0, &mut keys[page.range.clone()])
        })?;
        Ok(keys)
    }

    fn hold_out(&mut self, held: &[bool]) -> Result<()> {
        self.join_trees()?;
        self.training_rows = held.iter().filter(|&&held| !held).count();
        each_page(&mut self.pages, |page| page.hold_out(held))
    }

    fn set_margins(&mut self, intercepts: &[f64], base: Option<&[f64]>) -> Result<()> {
        self.join_trees()?;
        let stream = self.stream.clone();
        self.each_span(|page, output, span| {
            let base = base.map(|base| &base[span]);
            rounding::set_margins(&stream, page, output, intercepts[output], base)
        })
    }

    fn margins(&mut self) -> Result<Vec<f64>> {
        self.join_trees()?;
        let mut margins = vec![0.0; self.rows * self.outputs];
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
        let (stream, communicator) = (&self.stream, self.communicator.clone());
        let sums =
            gradients::evaluate(stream, &self.results, &mut self.pages, self.outputs, loss, terms)?;
        Ok(Pending::new(move || TermSums::across(&communicator, sums.wait()?)))
    }

    fn set_gradients(&mut self, gradients: &[GradientPair]) -> Result<()> {
        self.join_trees()?;
        self.each_span(|page, output, span| {
            page.gradients.write(output * page.pitch, &gradients[span])
        })
    }

    fn rounds_ahead(&self) -> usize {
        // A round that streams is slow enough to keep the card busy, and a cancellation waiting.
        if self.plan.resident < self.pages.len() { 0 } else { ROUNDS_AHEAD }
    }
}

/// Every specialisation of the training kernels that differs in its code.
#[cfg(test)]
pub(super) fn programs() -> Vec<super::runtime::Program> {
    use crate::metric::terms::TermKind;
    use crate::objective::rows::LossKind;

    let mut programs = vec![
        sketch::program(),
        quantise::program(),
        keys::program(),
        streaming::program(),
        rounding::program(),
    ];
    programs.extend(LossKind::ALL.iter().map(|&loss| gradients::program(Some(loss), None)));
    programs.extend(TermKind::ALL.iter().map(|&term| gradients::program(None, Some(term))));
    programs.extend(
        [(8, 32), (4, 32), (4, 16)]
            .map(|(words, banks)| histograms::Shape { words, banks }.program()),
    );
    programs.extend([false, true].map(splits::program));
    programs.extend(
        [(1, true), (2, false), (4, false)].map(|(bytes, plain)| route::program(bytes, plain)),
    );
    programs
}
