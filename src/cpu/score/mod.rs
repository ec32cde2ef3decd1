//! Scoring on the CPU. One thread takes a chunk through every stage.

mod explain;
pub(crate) mod predict;

use std::sync::Arc;

use crate::backend::score::{ChunkLimits, RequestedScores, ScoreBackend, ScoreJob, Scores};
use crate::data::table::FeatureTable;
use crate::error::Result;
use crate::score::tiles::{TILE_ROWS, Tiles};

/// About the most bytes that a chunk's results take.
const CHUNK_BYTES: usize = 16 << 20;
const CHUNK_ROWS: usize = 8192;

/// The least work in a chunk. Less is not worth waking a thread for.
const SHORTEST_CHUNK_SECONDS: f64 = 2e-4;

/// The least work in a chunk for each column, so that it outweighs binding each of its columns.
const COLUMN_SECONDS: f64 = 2e-6;

pub(crate) struct CpuScorer(pub Arc<ScoreJob>);

impl ScoreBackend for CpuScorer {
    fn chunk_limits(&self, wanted: &RequestedScores) -> ChunkLimits {
        let bytes = self.0.result_bytes(wanted);
        let fewest = (SHORTEST_CHUNK_SECONDS / self.0.row_cost(wanted).cpu) as usize;
        ChunkLimits {
            fewest_rows: fewest.max(if wanted.explains() { explain::LANES } else { TILE_ROWS }),
            most_rows: (CHUNK_BYTES / bytes.max(1)).clamp(1, CHUNK_ROWS),
            workers: usize::MAX,
        }
    }

    fn rows_for_columns(&self, wanted: &RequestedScores) -> usize {
        let seconds = self.0.forest.coding.slots.len() as f64 * COLUMN_SECONDS;
        (seconds / self.0.row_cost(wanted).cpu) as usize
    }

    fn score(
        &self,
        table: &FeatureTable,
        offsets: Option<&[f64]>,
        wanted: &RequestedScores,
    ) -> Result<Scores> {
        let job = &*self.0;
        let tiles = || Tiles::new(&job.forest.coding, table);
        let mut scores = Scores::default();
        if wanted.routes() {
            predict::predict(job, tiles(), offsets, wanted, &mut scores)?;
        }
        if let Some(explanation) = job.explanation.as_ref().filter(|_| wanted.explains()) {
            explain::explain(job, explanation, tiles(), wanted, &mut scores)?;
        }
        Ok(scores)
    }
}
