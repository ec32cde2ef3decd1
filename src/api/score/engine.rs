//! A prepared model on a device, and the sharing out of rows among threads.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use super::input::BatchRows;
use super::options::{Offset, ScoreColumn, ScoreOptions};
use super::request::{RANKED_BYTES, Request};
use crate::api::device::{Device, Placement};
use crate::backend::score::{Algorithm, Explanation, RequestedScores, ScoreBackend, ScoreJob};
use crate::cpu::score::CpuScorer;
use crate::cuda::score::CudaScorer;
use crate::data::bind::Binding;
use crate::error::{Error, Result, bail};
use crate::parallel;
use crate::score::PreparedModel;
use crate::score::shap::background::Background;
use crate::score::shap::method::Method;
use crate::score::shap::pairs;
use crate::score::shap::top_k::TopK;
use crate::score::tiles::Tiles;

/// Roughly what uploading a model and making the round trips of one call cost.
const GPU_CALL_SECONDS: f64 = 1e-3;

/// A worker gets this many chunks if there are rows enough, so that none waits long for the last.
const CHUNKS_PER_WORKER: usize = 3;

/// Chunks are cut at multiples of the largest of these that is small beside them.
const ROW_MULTIPLES: [usize; 4] = [512, 256, 128, 16];

/// A call's input and results should take about this much, and about this long.
const CALL_BYTES: usize = 256 << 20;
const CALL_SECONDS: f64 = 0.25;

pub(super) struct ChunkScorer {
    pub job: Arc<ScoreJob>,
    pub backend: Box<dyn ScoreBackend>,
    pub device: Device,
    /// What the request's columns need.
    pub wanted: RequestedScores,
    /// By explained output: the trees' part of the baseline.
    pub means: Vec<f64>,
    /// What a row's rankings take, with the zeros that the back end knows nothing of.
    ranking_bytes: usize,
}

impl ChunkScorer {
    pub fn new(
        prepared: &PreparedModel,
        request: &Request,
        options: &ScoreOptions,
        rows: usize,
    ) -> Result<Self> {
        use ScoreColumn::*;
        let forest = prepared.forest()?.clone();
        let ranks = request.has(&[Reasons, TopInteractions]);
        // The host ranks reason codes, from all the values.
        let is_coded = ranks && request.codes.is_some();
        let values = is_coded || request.has(&[Contributions, Interactions]);
        let explains = values || ranks || request.has(&[Baseline]);
        let explanation = explains.then(|| explanation(prepared, request, options)).transpose()?;
        let means = match explanation.as_ref().map(|explanation| &explanation.algorithm) {
            Some(Algorithm::Interventional(_, background)) => background.means(),
            _ => forest.means[request.outputs.clone()].to_vec(),
        };
        let wanted = RequestedScores {
            raw: request.has(&[
                Prediction,
                Probability,
                RawScore,
                Probabilities,
                Interval,
                RawScores,
                Responses,
            ]),
            link: (!request.has(&[RawScore, Probabilities, RawScores]))
                .then(|| prepared.ensemble().objective.link()),
            leaves: request.has(&[Leaves]),
            values,
            top: explanation.as_ref().filter(|_| ranks && !is_coded).map(|explanation| TopK {
                count: request.top_k.min(explanation.cells()),
                direction: request.direction,
            }),
            magnitudes: false,
        };
        let mut intercepts = prepared.ensemble().intercepts.clone();
        if let Offset::Constant(offset) = options.offset {
            intercepts.iter_mut().for_each(|intercept| *intercept += offset);
        }
        let job =
            Arc::new(ScoreJob { forest, intercepts, explanation, cancel: options.cancel.clone() });

        let (device, backend) = open(options.device, &job, &wanted, rows)?;
        let ranking_bytes =
            usize::from(ranks) * request.outputs.len() * request.top_k * RANKED_BYTES;
        Ok(Self { job, backend, device, wanted, means, ranking_bytes })
    }

    /// The rows of a call. Those of an input that `is_in_memory` already take no more of it.
    pub fn batch_rows(&self, is_in_memory: bool) -> usize {
        let (chunk_limits, cost) =
            (self.backend.chunk_limits(&self.wanted), self.job.row_cost(&self.wanted));
        let workers = chunk_limits.workers.min(parallel::threads());
        let seconds = if self.device == Device::Cpu { cost.cpu / workers as f64 } else { cost.gpu };
        let results = self.job.result_bytes(&self.wanted) + self.ranking_bytes;
        let affordable = match is_in_memory {
            true => 2 * CALL_BYTES / results.max(1),
            false => CALL_BYTES / (4 * self.job.forest.coding.slots.len() + results).max(1),
        };
        (chunk_limits.most_rows * workers * CHUNKS_PER_WORKER)
            .min(affordable)
            .min((CALL_SECONDS / seconds) as usize)
            .max(1)
    }

    /// Calls `score` on consecutive ranges that cover `input`. A few rows stay on this thread.
    /// The error, if there are several, is that of the earliest rows.
    pub fn map_chunks<T: Send>(
        &self,
        input: &BatchRows,
        wanted: &RequestedScores,
        score: impl Fn(Range<usize>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let (rows, mut chunk_limits) = (input.len(), self.backend.chunk_limits(wanted));
        if self.ranking_bytes > 0 && !wanted.magnitudes {
            chunk_limits.most_rows =
                (CALL_BYTES / self.ranking_bytes.max(1)).clamp(1, chunk_limits.most_rows);
        }
        if rows <= chunk_limits.fewest_rows.min(chunk_limits.most_rows) {
            return (rows > 0).then(|| score(0..rows)).into_iter().collect();
        }
        let workers = chunk_limits.workers.min(parallel::threads());
        let size = rows.div_ceil(workers * CHUNKS_PER_WORKER).max(chunk_limits.fewest_rows);
        let multiple = |size| ROW_MULTIPLES.into_iter().find(|&it| it <= size).unwrap_or(1);
        let (even, for_columns) = (rows.div_ceil(workers), self.backend.rows_for_columns(wanted));
        let size = size.max(for_columns.min(even)).min(chunk_limits.most_rows);
        let size = match size == even && for_columns >= even {
            // Rounding down would leave some rows for a second turn.
            true => even.next_multiple_of(multiple(even / 2)).min(chunk_limits.most_rows),
            false => size / multiple(size) * multiple(size),
        };
        let ranges = input.chunks(size, chunk_limits.most_rows);
        let next = AtomicUsize::new(0);
        let work = |_| {
            let chunk = |range: &Range<usize>| {
                let result = score(range.clone());
                if result.is_err() {
                    next.store(ranges.len(), Ordering::Relaxed);
                }
                (range.start, result)
            };
            let claim = || ranges.get(next.fetch_add(1, Ordering::Relaxed));
            std::iter::from_fn(claim).map(chunk).collect::<Vec<_>>()
        };
        let workers = 0..workers.min(ranges.len());
        let all = || Ok(workers.into_par_iter().with_max_len(1).flat_map_iter(work).collect());
        let mut chunks: Vec<_> = parallel::install(all)?;
        chunks.sort_unstable_by_key(|(start, _)| *start);
        chunks.into_iter().map(|(_, result)| result).collect()
    }
}

/// Chooses where the job's rows are scored, and loads it there.
fn open(
    device: Device,
    job: &Arc<ScoreJob>,
    wanted: &RequestedScores,
    rows: usize,
) -> Result<(Device, Box<dyn ScoreBackend>)> {
    let (cost, mut warnings) = (job.row_cost(wanted), Vec::new());
    let (cpu_seconds, gpu_seconds) =
        (cost.cpu * rows as f64, GPU_CALL_SECONDS + cost.gpu * rows as f64);
    // A job that one thread finishes first need not start the others.
    let device =
        if device == Device::Auto && cpu_seconds < gpu_seconds { Device::Cpu } else { device };
    let placement = device.place(cpu_seconds, gpu_seconds, &mut warnings)?;
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    if let Placement::Cuda(gpu) = &placement {
        return Ok((placement.device(), Box::new(CudaScorer::new(gpu, job.clone(), wanted)?)));
    }
    let portable = job.explanation.as_ref().is_none_or(|explanation| {
        matches!(explanation.algorithm, Algorithm::Shap(_) | Algorithm::Approximate)
    });
    if portable && let Some(ordinal) = device.adapter_for(cpu_seconds, gpu_seconds) {
        match crate::wgpu::scorer(ordinal, job, wanted) {
            Err(why) if device == Device::Auto => tracing::warn!("the GPU was not used: {why}"),
            backend => return Ok((Device::Wgpu(ordinal), backend?)),
        }
    }
    Ok((Device::Cpu, Box::new(CpuScorer(job.clone()))))
}

fn explanation(
    prepared: &PreparedModel,
    request: &Request,
    options: &ScoreOptions,
) -> Result<Explanation> {
    let (forest, features) = (prepared.forest()?, prepared.ensemble().features.len());
    let algorithm = match request.method {
        Method::Approximate => Algorithm::Approximate,
        Method::Interventional => Algorithm::Interventional(
            prepared.walks()?.clone(),
            background(prepared, request, options)?,
        ),
        method if request.pairs => Algorithm::Interactions {
            walks: prepared.walks()?.clone(),
            pairs: prepared.pairs()?.clone(),
            taylor: method == Method::Taylor,
        },
        Method::Shap | Method::Taylor => Algorithm::Shap(prepared.walks()?.clone()),
    };
    let (places, width) = match &algorithm {
        Algorithm::Interactions { pairs, .. } => {
            let places = pairs.features.iter().map(|&pair| pairs::position(pair, features) as u64);
            (places.collect(), request.items)
        }
        _ => ((0..forest.coding.features.len() as u64).collect(), forest.coding.features.len()),
    };
    let unit = Explanation::unit_for(forest.reach);
    Ok(Explanation { algorithm, outputs: request.outputs.clone(), places, width, unit })
}

fn background(
    prepared: &PreparedModel,
    request: &Request,
    options: &ScoreOptions,
) -> Result<Background> {
    let Some(first) = options.background.iter().find(|batch| batch.num_rows() > 0) else {
        bail!(Parameter, "the method 'interventional' needs a background with at least one row");
    };
    let (features, used) = (&prepared.ensemble().features, prepared.used_features());
    let table = Binding::new(features, used, first.schema_ref(), options.unseen)
        .and_then(|binding| binding.read(&options.background))
        .map_err(|error| match error {
            Error::Data(message) => Error::Data(format!("in the background: {message}")),
            other => other,
        })?;
    let forest = prepared.forest()?;
    let tiles = Tiles::new(&forest.coding, &table);
    Background::new(forest, prepared.walks()?, request.outputs.clone(), tiles, &options.cancel)
}
