//! Quantised data on a GPU, which trainings share. Each runs on streams of its own.

use std::sync::Arc;

use super::memory_plan::MemoryPlan;
use super::page::{Columns, Page};
use super::{CudaTrainer, quantise, rounding, sketch};
use crate::backend::train::{QuantisedData, TrainBackend, TrainingData};
use crate::collective::Communicator;
use crate::cuda::runtime::{Buffer, Event, Gpu, MemoryKind, Program, Stream};
use crate::data::layout::QuantisedFeature;
use crate::error::Result;
use crate::job::Cancel;
use crate::memory::{Lease, Memory, Use};
use crate::parallel;

/// An input's pages, and what a training on them needs to know.
pub(super) struct CudaData {
    /// The stream that filled the pages, and that frees them. Every training counts in its limit.
    pub stream: Stream,
    /// The end of the filling.
    pub ready: Event,
    pub plan: MemoryPlan,
    pub features: Arc<[QuantisedFeature]>,
    /// The id and storage of each dense feature.
    pub dense: Buffer<[u32; 2]>,
    pub columns: Arc<Columns>,
    pub pages: Vec<Page>,
    pub rows: usize,
    pub outputs: usize,
    /// The account of the host's memory.
    pub memory: Memory,
    pub communicator: Communicator,
    _host_pages: Vec<Lease>,
}

/// The programs that every training needs before its first tree.
fn first_programs() -> [Program; 3] {
    [sketch::program(), quantise::program(), rounding::program()]
}

/// Does the part of [`quantise`] that needs no data.
pub(crate) fn prepare(gpu: Arc<Gpu>) -> Result<()> {
    parallel::install(|| gpu.load(&first_programs()))?;
    Stream::with_limit(&gpu, usize::MAX)?.pin_slots()
}

/// Uploads, sketches and quantises `data`.
pub(crate) fn quantise(gpu: &Arc<Gpu>, data: &TrainingData) -> Result<Arc<dyn QuantisedData>> {
    gpu.load(&first_programs())?;
    let plan = MemoryPlan::new(gpu, data)?;
    let on_host = (0..plan.pages.len()).filter_map(|page| plan.host_bytes(page));
    let bytes = on_host.map(|page| page.shared + page.training).sum();
    data.memory.require(bytes, data.table.rows, data.outputs)?;
    let stream = Stream::with_limit(gpu, data.budget.memory_bytes.unwrap_or(usize::MAX))?;
    let columns = Arc::new(Columns { offsets: stream.zeros(data.features.len())? });
    // A page stays in the host's memory only if a training's part of it fits there too.
    let (mut pages, mut host_pages, mut for_training) = (Vec::new(), Vec::new(), Vec::new());
    for (number, range) in plan.pages.iter().enumerate() {
        let on_host = plan.host_bytes(number);
        let place = if on_host.is_some() { MemoryKind::Host } else { MemoryKind::Device };
        let mut page = Page::bare(&stream.placed(place), &columns, range.clone(), plan.bin_bytes)?
            .with_rows(data, number)?;
        if let Some(bytes) = on_host {
            let lease = |bytes| data.memory.lease(Use::Pages, bytes);
            match lease(bytes.shared).zip(lease(bytes.training)) {
                Some((shared, training)) => {
                    host_pages.push(shared);
                    for_training.push(training);
                }
                None => page.swap_to(data.memory)?,
            }
        }
        pages.push(page);
    }
    let features: Arc<[_]> =
        quantise::fill_pages(&stream, data, &plan, &columns, &mut pages)?.into();
    Ok(Arc::new(CudaData {
        dense: quantise::dense_features(&stream, &features)?,
        ready: stream.mark()?,
        rows: data.table.rows,
        outputs: data.outputs,
        memory: data.memory.clone(),
        communicator: data.communicator.clone(),
        _host_pages: host_pages,
        stream,
        plan,
        features,
        columns,
        pages,
    }))
}

impl QuantisedData for CudaData {
    /// A thread enqueues each training's work.
    fn side_by_side(&self) -> usize {
        self.plan.trainings.min(parallel::threads())
    }

    fn start(self: Arc<Self>, shares: usize, _: &Cancel) -> Result<Box<dyn TrainBackend>> {
        Ok(Box::new(CudaTrainer::new(self, shares)?))
    }
}
