//! Prediction and explanation.

pub(crate) mod dependence;
pub(crate) mod drift;
mod engine;
mod grid;
pub(crate) mod importance;
mod input;
mod intervals;
pub(crate) mod on_gpu;
pub(crate) mod options;
mod rankings;
mod reason_codes;
pub(crate) mod request;
mod results;
mod router;
pub(crate) mod row;
pub(crate) mod row_values;
pub(crate) mod table;
#[cfg(test)]
mod tests;
pub(crate) mod values;

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;

use super::device::Device;
use super::model::Model;
use super::train::IntoBatch;
use crate::data::bind::{Binding, Unseen};
use crate::data::table::FeatureTable;
use crate::error::Result;
use crate::parallel::{self, get_or_make};
use crate::score::PreparedModel;
use engine::ChunkScorer;
use input::{BatchRows, OffsetColumn, slice};
use options::{ScoreColumn, ScoreOptions};
use request::Request;
use router::Router;

/// What a device is chosen for, when nothing says how many rows will come.
const ASSUMED_ROWS: usize = 1_000_000;

/// A model bound to an input's schema, for many batches and threads.
///
/// On one device, a row's results do not depend on the batch that it comes in. Raw scores, and all
/// that follows from them, are the same on every device.
pub struct Scorer {
    prepared: Arc<PreparedModel>,
    options: ScoreOptions,
    request: Request,
    binding: Binding,
    offset: Option<OffsetColumn>,
    engine: OnceLock<ChunkScorer>,
    /// For a model of groups, which has no engine of its own.
    router: Option<Router>,
}

impl Model {
    /// `prediction`, for a classifier `probability`, and `raw_score`, for each row of `batch`.
    pub fn predict(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        self.scorer(batch.schema(), ScoreOptions::default())?.score(batch)
    }

    /// The exact SHAP `contributions` and the `baseline` of each row of `batch`.
    pub fn explain(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let options = ScoreOptions::new([ScoreColumn::Contributions, ScoreColumn::Baseline]);
        self.scorer(batch.schema(), options)?.score(batch)
    }

    /// Checks `options`, and finds the features among the columns of `input`. This is cheap: the
    /// trees are prepared, the background is read and the device is opened on first use.
    pub fn scorer(&self, input: SchemaRef, mut options: ScoreOptions) -> Result<Scorer> {
        options.device = options.device.for_input(&input);
        let ensemble = self.ensemble();
        let request = Request::new(ensemble, &options)?;
        let prepared = match request.trees >= ensemble.trees.len() {
            true => self.prepared().clone(),
            false => Arc::new(PreparedModel::new(ensemble.clone(), request.trees)),
        };
        // Only the groups know their categories.
        let unseen = if ensemble.partition.is_some() { Unseen::Missing } else { options.unseen };
        let scorer = Scorer {
            binding: Binding::new(&ensemble.features, prepared.used_features(), &input, unseen)?,
            offset: OffsetColumn::find(ensemble, &options.offset, &input)?,
            engine: OnceLock::new(),
            prepared,
            options,
            request,
            router: None,
        };
        let options =
            ScoreOptions { columns: scorer.request.columns.clone(), ..scorer.options.clone() };
        Ok(Scorer { router: Router::new(self, &input, scorer.input_columns(), options)?, ..scorer })
    }
}

impl Scorer {
    /// The schema of the results.
    pub fn schema(&self) -> SchemaRef {
        self.request.schema.clone()
    }

    /// The positions of the input columns that are read, ascending.
    pub fn input_columns(&self) -> Vec<usize> {
        let mut columns = self.binding.columns();
        columns.extend(self.offset.as_ref().map(|offset| offset.position));
        columns.extend(self.router.iter().flat_map(|it| &it.key.0).map(|role| role.position));
        columns.sort_unstable();
        columns.dedup();
        columns
    }

    /// The device that scores: never [`Device::Auto`].
    pub fn device(&self) -> Result<Device> {
        Ok(self.engine(ASSUMED_ROWS)?.device)
    }

    /// How many rows a call should bring to keep the device busy, in a modest amount of memory.
    pub fn batch_rows(&self) -> Result<usize> {
        Ok(self.engine(ASSUMED_ROWS)?.batch_rows(false))
    }

    /// The results of the rows of `batch`. For a large batch, [`Self::score_batches`] saves a copy.
    pub fn score(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        match self.score_batches(std::slice::from_ref(batch))?.as_slice() {
            [whole] => Ok(whole.clone()),
            parts => Ok(concat_batches(&self.request.schema, parts)?),
        }
    }

    /// The results of the rows of `batches`, in order. A large batch may give several batches of
    /// results; none of these is empty, or has rows of two input batches.
    pub fn score_batches(&self, batches: &[RecordBatch]) -> Result<Vec<RecordBatch>> {
        // The slices of the input are dropped by the threads that made them.
        let chunks =
            self.map_scored(batches, |_, slices, results| Ok(divided(&results, &slices)))?;
        Ok(chunks.into_iter().flatten().collect())
    }

    /// Scores a stream of any length in bounded memory. Each item is a slice of the input, and its
    /// results. An error ends the stream.
    pub fn score_stream(
        &self,
        batches: impl IntoIterator<Item: IntoBatch>,
    ) -> impl Iterator<Item = Result<(RecordBatch, RecordBatch)>> {
        let mut input = batches.into_iter().fuse();
        let (mut rest, mut scored, mut failed) = (None, VecDeque::new(), false);
        std::iter::from_fn(move || {
            if scored.is_empty() && !failed {
                match self
                    .gather(&mut rest, &mut input)
                    .and_then(|batches| self.score_slices(&batches))
                {
                    Ok(slices) => scored.extend(slices),
                    Err(error) => {
                        failed = true;
                        return Some(Err(error));
                    }
                }
            }
            scored.pop_front().map(Ok)
        })
    }

    /// The next call's worth of rows. `rest` keeps what is left of a batch.
    fn gather(
        &self,
        rest: &mut Option<RecordBatch>,
        input: &mut impl Iterator<Item: IntoBatch>,
    ) -> Result<Vec<RecordBatch>> {
        let (mut batches, mut room) = (Vec::new(), self.batch_rows()?);
        while room > 0 {
            let next = rest.take().map(Ok).or_else(|| input.next().map(IntoBatch::into_batch));
            let Some(batch) = next.transpose()? else { break };
            let rows = batch.num_rows().min(room);
            *rest = (rows < batch.num_rows()).then(|| batch.slice(rows, batch.num_rows() - rows));
            batches.extend((rows > 0).then(|| slice(&batch, 0, rows)));
            room -= rows;
        }
        Ok(batches)
    }

    /// Slices of `batches`, each with its results.
    fn score_slices(
        &self,
        batches: &[RecordBatch],
    ) -> Result<impl Iterator<Item = (RecordBatch, RecordBatch)> + use<>> {
        let chunks = self.map_scored(batches, |_, slices, results| {
            let results = divided(&results, &slices);
            Ok(slices.into_iter().zip(results))
        })?;
        Ok(chunks.into_iter().flatten())
    }

    /// `each(first row, slices of the input, their results)` for each chunk, on the thread that scored it.
    fn map_scored<T: Send>(
        &self,
        batches: &[RecordBatch],
        each: impl Fn(usize, Vec<RecordBatch>, RecordBatch) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let rows = BatchRows::new(batches);
        if let Some(router) = &self.router {
            let mut results = Vec::new();
            let most = self.batch_rows()?;
            for range in rows.chunks(most, most) {
                let (slices, mut start) = (rows.slices(range.clone()), range.start);
                for (scores, slice) in
                    router.score(&slices, &self.request.schema)?.into_iter().zip(slices)
                {
                    start += slice.num_rows();
                    results.push(each(start - slice.num_rows(), vec![slice], scores)?);
                }
            }
            return Ok(results);
        }
        let engine = self.engine(if rows.len() > 0 { rows.len() } else { ASSUMED_ROWS })?;
        engine.map_chunks(&rows, &engine.wanted, |range| {
            let slices = rows.slices(range.clone());
            let (table, offsets) = self.read(engine, &slices)?;
            let scores = engine.backend.score(&table, offsets.as_deref(), &engine.wanted)?;
            let results = results::assemble(self, engine, &table, offsets.as_deref(), scores)?;
            each(range.start, slices, results)
        })
    }

    /// `work(group, its scorer, its rows)` for each model that has rows in `batches`: one, unless there are
    /// groups. It also gives the batch and the position of each of those rows.
    fn map_models<T: Send>(
        &self,
        batches: &[RecordBatch],
        work: impl Fn(usize, &Self, &[RecordBatch]) -> Result<T> + Sync,
    ) -> Result<(Vec<T>, Vec<[u32; 2]>)> {
        if let Some(router) = &self.router {
            return router.map_groups(batches, work);
        }
        let of_batch =
            |(at, it): (u32, &RecordBatch)| (0..it.num_rows() as u32).map(move |row| [at, row]);
        let places = Vec::from_iter((0..).zip(batches).flat_map(of_batch));
        let result = (!places.is_empty()).then(|| parallel::install(|| work(0, self, batches)));
        Ok((Vec::from_iter(result.transpose()?), places))
    }

    /// A chunk's features, and any offsets.
    fn read(
        &self,
        engine: &ChunkScorer,
        slices: &[RecordBatch],
    ) -> Result<(FeatureTable, Option<Vec<f64>>)> {
        self.options.cancel.check()?;
        let table = self.features(engine, slices)?;
        Ok((table, self.offset.as_ref().map(|offset| offset.read(slices)).transpose()?))
    }

    fn features(&self, engine: &ChunkScorer, slices: &[RecordBatch]) -> Result<FeatureTable> {
        self.binding.read_required(slices)?.readable_on(engine.device.cuda_ordinal())
    }

    fn engine(&self, rows: usize) -> Result<&ChunkScorer> {
        if let Some(router) = &self.router {
            let first = router.first()?;
            return first.engine(rows.div_ceil(self.prepared.ensemble().group_models().count()));
        }
        get_or_make(&self.engine, || {
            let rows = self.options.expected_rows.unwrap_or(rows);
            ChunkScorer::new(&self.prepared, &self.request, &self.options, rows)
        })
    }
}

/// The `results` of each of the `slices` that they are of.
fn divided(results: &RecordBatch, slices: &[RecordBatch]) -> Vec<RecordBatch> {
    let mut end = 0;
    let own = |input: &RecordBatch| {
        end += input.num_rows();
        slice(results, end - input.num_rows(), input.num_rows())
    };
    slices.iter().map(own).collect()
}

/// [`Scorer::batch_rows`], for an input that is all in memory already.
pub fn batch_rows_in_memory(scorer: &Scorer) -> Result<usize> {
    Ok(scorer.engine(ASSUMED_ROWS)?.batch_rows(true))
}

/// [`Scorer::score_batches`], with the slice of the input that each batch of results is of.
pub fn score_pairs(
    scorer: &Scorer,
    batches: &[RecordBatch],
) -> Result<impl Iterator<Item = (RecordBatch, RecordBatch)> + use<>> {
    scorer.score_slices(batches)
}

/// `each(first row, results)` for consecutive chunks of the rows of `batches`. It runs on the thread that
/// scored the chunk, while the results are in its cache.
pub fn map_scores<T: Send>(
    scorer: &Scorer,
    batches: &[RecordBatch],
    each: impl Fn(usize, RecordBatch) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    scorer.map_scored(batches, |first_row, _, results| each(first_row, results))
}

impl fmt::Debug for Scorer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Scorer")
            .field("columns", &self.request.columns)
            .field("device", &self.engine.get().map_or(self.options.device, |engine| engine.device))
            .finish_non_exhaustive()
    }
}
