//! Scoring on the card. Each host thread takes a chunk through every stage on a stream of its own, so
//! that one chunk's copies overlap another's kernels.

mod codes;
mod explain;
mod predict;
pub(crate) mod predictions;

use std::sync::{Arc, Mutex};

use super::runtime::{Gpu, Stream, lock};
use crate::backend::score::{
    ChunkLimits, MAX_CHUNK_ROWS, RequestedScores, ScoreBackend, ScoreJob, Scores,
};
use crate::data::table::FeatureTable;
use crate::error::Result;
use codes::Coder;
use explain::Explainer;
use predict::Predictor;
use predictions::PredictionWriter;

/// The most chunks on the card at once, for one call.
const WORKERS: usize = 16;

/// The chunks of one call together take at most about the card's memory over this.
const MEMORY_SHARE: usize = 16;
const CHUNK_BYTES: usize = 128 << 20;

/// The least and the most work in a chunk. A shorter one is mostly launches, and a longer one delays
/// cancelling.
const CHUNK_SECONDS: [f64; 2] = [4e-4, 2e-2];

/// The least work in a chunk for each column, so that it outweighs making the column's arrays.
const COLUMN_SECONDS: f64 = 5e-7;

/// A chunk of predictions has no more than this work, or if they are more, these rows. The card idles
/// while the host fills the first chunks and empties the last.
const PREDICTION_SECONDS: f64 = 6e-4;
const PREDICTION_ROWS: usize = 1 << 16;

/// The rows of a block of the explaining kernels.
const FEWEST_ROWS: usize = 128;

/// Streams that no chunk is using. Making one costs as much as scoring a small chunk.
static IDLE: Mutex<Vec<Stream>> = Mutex::new(Vec::new());

fn idle_stream(gpu: &Arc<Gpu>) -> Result<Stream> {
    let mut idle = lock(&IDLE);
    let found = idle.iter().rposition(|stream| Arc::ptr_eq(stream.gpu(), gpu));
    let stream = found.map(|position| idle.swap_remove(position));
    drop(idle);
    stream.map_or_else(|| Stream::new(gpu), Ok)
}

pub(crate) struct CudaScorer {
    job: Arc<ScoreJob>,
    gpu: Arc<Gpu>,
    chunk_bytes: usize,
    coder: Coder,
    predictor: Option<Predictor>,
    explainer: Option<Explainer>,
}

impl CudaScorer {
    /// Uploads what the job needs to give the `wanted` results, and its explanation's.
    pub fn new(gpu: &Arc<Gpu>, job: Arc<ScoreJob>, wanted: &RequestedScores) -> Result<Self> {
        let stream = idle_stream(gpu)?;
        let coder = Coder::new(&stream, &job.forest.coding)?;
        let predictor =
            wanted.routes().then(|| Predictor::new(&stream, &job, wanted.leaves)).transpose()?;
        let explainer =
            job.explanation.as_ref().map(|what| Explainer::new(&stream, &job.forest, what));
        let explainer = explainer.transpose()?;
        stream.synchronize()?;
        let chunk_bytes = CHUNK_BYTES.min(gpu.total_memory()? / MEMORY_SHARE / WORKERS);
        lock(&IDLE).push(stream);
        Ok(Self { job, gpu: gpu.clone(), chunk_bytes, coder, predictor, explainer })
    }

    /// Has `writer` write the predictions of a chunk, as its rows from `first_row` on. The scorer must
    /// have been made for raw scores.
    pub fn predict_into(
        &self,
        table: &FeatureTable,
        offsets: Option<&[f64]>,
        writer: &PredictionWriter,
        first_row: usize,
    ) -> Result<()> {
        let predictor = self.predictor.as_ref().expect("raw scores were wanted");
        let wanted = RequestedScores { raw: true, ..RequestedScores::default() };
        self.on_a_stream(|stream| {
            let codes = self.coder.code(stream, &self.job.forest.coding, table)?;
            let raw = predictor.route(stream, &codes, offsets, &wanted)?.raw;
            writer.write(stream, &raw.expect("they are wanted"), first_row)
        })
    }

    /// Runs a chunk's `work` to its end.
    fn on_a_stream<T>(&self, work: impl FnOnce(&Stream) -> Result<T>) -> Result<T> {
        self.job.cancel.check()?;
        let stream = idle_stream(&self.gpu)?;
        let result = work(&stream);
        // No kernel may outlast the call, since another stream frees the model.
        let finished = stream.synchronize();
        lock(&IDLE).push(stream);
        result.and_then(|result| finished.map(|()| result))
    }

    fn score_on(
        &self,
        stream: &Stream,
        table: &FeatureTable,
        offsets: Option<&[f64]>,
        wanted: &RequestedScores,
    ) -> Result<Scores> {
        let codes = self.coder.code(stream, &self.job.forest.coding, table)?;
        let mut scores = Scores::default();
        if let Some(predictor) = self.predictor.as_ref().filter(|_| wanted.routes()) {
            predictor.predict(stream, &codes, offsets, wanted, &mut scores)?;
        }
        if let Some((explainer, explanation)) =
            self.explainer.as_ref().zip(self.job.explanation.as_ref())
            && wanted.explains()
        {
            explainer.explain(stream, explanation, &codes, wanted, &mut scores)?;
        }
        Ok(scores)
    }
}

impl ScoreBackend for CudaScorer {
    fn chunk_limits(&self, wanted: &RequestedScores) -> ChunkLimits {
        let explanation = self.job.explanation.as_ref().filter(|_| wanted.explains());
        let sums =
            explanation.map_or(0, |explanation| explanation.cells() * explanation.outputs.len());
        let bytes = 8 * (self.job.forest.coding.slots.len() + sums) + self.job.result_bytes(wanted);
        let seconds = self.job.row_cost(wanted).gpu;
        let of_columns = self.job.forest.coding.slots.len() as f64 * COLUMN_SECONDS;
        let [fewest, most] =
            CHUNK_SECONDS.map(|chunk| (((chunk + of_columns) / seconds) as usize).max(FEWEST_ROWS));
        let short = ((PREDICTION_SECONDS / seconds) as usize).max(PREDICTION_ROWS);
        let most = if wanted.explains() { most } else { most.min(short) };
        ChunkLimits {
            fewest_rows: fewest,
            most_rows: (self.chunk_bytes / bytes.max(1)).clamp(1, most.min(MAX_CHUNK_ROWS)),
            workers: WORKERS,
        }
    }

    fn score(
        &self,
        table: &FeatureTable,
        offsets: Option<&[f64]>,
        wanted: &RequestedScores,
    ) -> Result<Scores> {
        self.on_a_stream(|stream| self.score_on(stream, table, offsets, wanted))
    }
}

#[cfg(test)]
pub(super) fn programs() -> Vec<super::runtime::Program> {
    let mut programs = explain::programs();
    programs.extend([true, false].map(|tiled| predict::program(tiled, !tiled)));
    programs.extend([codes::program(), predictions::program()]);
    programs
}
