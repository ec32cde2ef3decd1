//! Predictions that stay on the GPU.

use std::any::Any;

use arrow::array::RecordBatch;

use super::Scorer;
use super::input::BatchRows;
use crate::api::device::Device;
use crate::api::gpu_matrix::GpuMatrix;
use crate::cuda::score::CudaScorer;
use crate::cuda::score::predictions::{PredictionWriter, Predictions};
use crate::error::{Result, bail};

/// Writes the predictions of `batches` to matrices on the GPU that `scorer` runs on. They are there
/// when this returns, and have the bits that [`Scorer::score`] gives.
pub fn predict_on_gpu(
    scorer: &Scorer,
    batches: &[RecordBatch],
    to: Predictions<&GpuMatrix>,
) -> Result<()> {
    let (rows, ensemble) = (BatchRows::new(batches), scorer.prepared.ensemble());
    if scorer.router.is_some() || ensemble.classifies() && !ensemble.targets.is_empty() {
        bail!(Parameter, "the results of groups, or of several classifiers, cannot stay on a GPU");
    }
    let engine = scorer.engine(rows.len())?;
    let backend = (&*engine.backend as &dyn Any).downcast_ref::<CudaScorer>();
    let (Device::Cuda(ordinal), Some(backend), true) = (engine.device, backend, engine.wanted.raw)
    else {
        bail!(Parameter, "results on a GPU need a scorer of predictions on CUDA");
    };
    if to.classes.is_some() != ensemble.label.classes.is_some() {
        bail!(Parameter, "a classifier's results have classes, and no others do");
    }
    let to = Predictions {
        responses: &*to.responses.matrix,
        raw_scores: &*to.raw_scores.matrix,
        classes: to.classes.map(|it| &*it.matrix),
        probabilities: to.probabilities.map(|it| &*it.matrix),
    };
    let (shape, link) = ([rows.len(), ensemble.outputs()], ensemble.objective.link());
    let writer = PredictionWriter::new(to, ordinal, shape, link, scorer.request.threshold)?;
    let chunks = engine.map_chunks(&rows, &engine.wanted, |range| {
        let (table, offsets) = scorer.read(engine, &rows.slices(range.clone()))?;
        backend.predict_into(&table, offsets.as_deref(), &writer, range.start)
    });
    chunks.map(drop)
}
