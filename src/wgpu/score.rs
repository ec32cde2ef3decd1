//! Scoring on an adapter. Each host thread takes a chunk through every stage in buffers of its own, so
//! that the threads fill and read theirs while the device works on another's.

use std::sync::{Arc, Mutex};

use super::input::ChunkInput;
use super::predict::ForestTables;
use super::runtime::{ChunkBuffers, ChunkSizes, Gpu, Gpus, Stage, Tables, lock};
use super::{codes, explain, predict};
use crate::backend::score::{
    Algorithm, ChunkLimits, MAX_CHUNK_ROWS, RequestedScores, ScoreBackend, ScoreJob, Scores,
};
use crate::data::table::FeatureTable;
use crate::error::Result;

/// A chunk's input and results take no more than this, which is a quarter of the buffer that WebGPU
/// promises. It also keeps a thread for each code within one dimension of a launch.
const CHUNK_BYTES: usize = 32 << 20;

/// The shortest and the longest time that a chunk should take, on a modest adapter of its class. A
/// shorter chunk is mostly calls to the driver; the longest is a thirtieth of the two seconds that
/// a desktop's watchdog allows.
const CHUNK_SECONDS: [f64; 2] = [0.008, 0.064];

/// A model on a device.
struct LoadedModel {
    gpu: Arc<Gpu>,
    tables: wgpu::BindGroup,
    coder: Stage,
    predictor: Option<Stage>,
    explainer: Option<Stage>,
    /// The work of a row here, as a multiple of what the job estimates for it.
    work_factor: f64,
}

/// The scoring back end for one job on one adapter.
pub(crate) struct WgpuScorer {
    gpus: &'static Gpus,
    ordinal: usize,
    job: Arc<ScoreJob>,
    /// The results that the model was loaded for. A call may ask for these or fewer.
    wanted: RequestedScores,
    loaded: Mutex<Option<Arc<LoadedModel>>>,
    /// How many times longer a row takes than the job estimates.
    slowdown: f64,
    workers: usize,
}

impl LoadedModel {
    fn new(gpu: Arc<Gpu>, job: &ScoreJob, wanted: &RequestedScores) -> Result<Self> {
        let (forest, mut tables) = (&*job.forest, Tables::default());
        let [fixed, input] = ChunkInput::most_bytes(job);
        let results = result_bytes(job, wanted).iter().sum();
        ChunkSizes { input: fixed + input, codes: 0, results }.check(&gpu, "one row")?;

        let coder = codes::stage(&gpu, &mut tables, &forest.coding)?;
        let explanation = job.explanation.as_ref().filter(|_| wanted.explains());
        let approximates = explanation.filter(|it| matches!(it.algorithm, Algorithm::Approximate));
        let (mut predictor, mut explainer, mut work_factor) = (None, None, 1.0);
        if wanted.routes() || approximates.is_some() {
            let paths = (forest, &ForestTables::new(&gpu, &mut tables, forest, wanted.leaves)?);
            if wanted.routes() {
                predictor = Some(predict::stage(&gpu, &mut tables, paths, wanted.leaves)?);
            }
            if let Some(explanation) = approximates {
                explainer = Some(explain::approximate(&gpu, &mut tables, paths, explanation)?);
            }
        }
        if let Some(explanation) = explanation
            && let Algorithm::Shap(walks) = &explanation.algorithm
        {
            let (stage, work) = explain::shap(&gpu, &mut tables, (forest, walks), explanation)?;
            (explainer, work_factor) = (Some(stage), work);
        }
        Ok(Self { tables: tables.upload(&gpu)?, gpu, coder, predictor, explainer, work_factor })
    }

    fn score(
        &self,
        job: &ScoreJob,
        table: &FeatureTable,
        offsets: Option<&[f64]>,
        wanted: &RequestedScores,
    ) -> Result<Scores> {
        let (gpu, rows, slots) = (&*self.gpu, table.rows, job.forest.coding.slots.len());
        let [raw, leaves, sums] = result_bytes(job, wanted).map(|bytes| bytes * rows);
        let input = ChunkInput::new(job, table, offsets, [raw, raw + leaves]);
        let sums = raw + leaves..raw + leaves + sums;
        let stages = [(&self.predictor, wanted.routes()), (&self.explainer, wanted.explains())];
        let mut dispatches: Vec<_> = self.coder.dispatches(input.codes()).collect();
        for (stage, _) in stages.into_iter().filter(|(_, runs)| *runs) {
            dispatches.extend(stage.as_ref().expect("what is wanted is loaded").dispatches(rows));
        }
        let collect = |results: &[u8]| {
            let mut scores = Scores::default();
            predict::collect(&results[..raw], &results[raw..sums.start], wanted, &mut scores);
            if let Some(explanation) = &job.explanation {
                let sums = results[sums.clone()].as_chunks().0;
                explain::collect(explanation, rows, sums, wanted, &mut scores);
            }
            scores
        };
        let sizes = ChunkSizes { input: input.bytes, codes: 4 * slots * rows, results: sums.end };
        ChunkBuffers::with(gpu, sizes, |buffers| {
            buffers.write(gpu, |writer| input.write(writer))?;
            let cleared = (input.dense_slots() < slots, sums.clone());
            buffers.run(gpu, &self.tables, cleared, &dispatches, collect)
        })
    }
}

/// What a row's raw scores, leaves and sums take on the device.
fn result_bytes(job: &ScoreJob, wanted: &RequestedScores) -> [usize; 3] {
    let explanation = job.explanation.as_ref().filter(|_| wanted.explains());
    [
        usize::from(wanted.routes()) * 8 * job.forest.outputs(),
        usize::from(wanted.leaves) * 4 * job.forest.roots.len(),
        explanation.map_or(0, |explanation| 8 * explanation.cells() * explanation.outputs.len()),
    ]
}

impl WgpuScorer {
    /// Uploads what the job needs to give the `wanted` results.
    pub fn new(
        gpus: &'static Gpus,
        ordinal: usize,
        job: Arc<ScoreJob>,
        wanted: &RequestedScores,
    ) -> Result<Self> {
        let loaded = LoadedModel::new(gpus.open(ordinal)?, &job, wanted)?;
        Ok(Self {
            slowdown: loaded.work_factor * loaded.gpu.adapter.class.slowdown(),
            workers: loaded.gpu.workers(),
            loaded: Mutex::new(Some(Arc::new(loaded))),
            wanted: *wanted,
            gpus,
            ordinal,
            job,
        })
    }

    /// The model, which is loaded again after a call has failed with its device.
    fn loaded(&self) -> Result<Arc<LoadedModel>> {
        let mut kept = lock(&self.loaded);
        let loaded = match kept.take() {
            Some(loaded) => loaded,
            None => {
                Arc::new(LoadedModel::new(self.gpus.open(self.ordinal)?, &self.job, &self.wanted)?)
            }
        };
        Ok(kept.insert(loaded).clone())
    }
}

impl ScoreBackend for WgpuScorer {
    fn chunk_limits(&self, wanted: &RequestedScores) -> ChunkLimits {
        let results: usize = result_bytes(&self.job, wanted).iter().sum();
        let bytes = ChunkInput::most_bytes(&self.job)[1] + results;
        let seconds = self.job.row_cost(wanted).gpu * self.slowdown;
        let [fewest, most] =
            CHUNK_SECONDS.map(|chunk| ((chunk / seconds) as usize).max(explain::THREADS));
        ChunkLimits {
            fewest_rows: fewest,
            most_rows: (CHUNK_BYTES / bytes).clamp(1, most.min(MAX_CHUNK_ROWS)),
            workers: self.workers,
        }
    }

    fn score(
        &self,
        table: &FeatureTable,
        offsets: Option<&[f64]>,
        wanted: &RequestedScores,
    ) -> Result<Scores> {
        self.job.cancel.check()?;
        self.loaded()?.score(&self.job, table, offsets, wanted).inspect_err(|_| {
            lock(&self.loaded).take_if(|loaded| loaded.gpu.has_failed());
        })
    }
}
