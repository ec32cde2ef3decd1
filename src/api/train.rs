//! Training a model from record batches.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Float64Type, Schema, SchemaRef};

use super::device::{Device, Placement};
use super::model::Model;
use super::score::options::{Offset, ScoreColumn, ScoreOptions};
use crate::backend::train::{Budget, TrainBackend, TrainingData};
use crate::collective::Communicator;
use crate::error::{Error, Result, bail};
use crate::job::Cancel;
use crate::memory;
use crate::memory::{Lease, Memory, MemoryPool};
use crate::objective::custom::CustomObjective;
use crate::params::Params;
use crate::train::boost::{Booster, Outcome};
use crate::train::input::TrainInput;
use crate::train::plan::{InitModel, TrainPlan, in_validation};
use crate::train::report::{Progress, Score};
use crate::{cpu, cuda};

const MAX_THREADS: usize = 1024;

/// An item of an input: a record batch, a reference to one, or a reader's `Result` of one.
pub trait IntoBatch {
    /// The batch, or why there is none.
    fn into_batch(self) -> Result<RecordBatch>;
}

impl IntoBatch for RecordBatch {
    fn into_batch(self) -> Result<RecordBatch> {
        Ok(self)
    }
}

impl IntoBatch for &RecordBatch {
    fn into_batch(self) -> Result<RecordBatch> {
        Ok(self.clone())
    }
}

impl<E: Into<Error>> IntoBatch for Result<RecordBatch, E> {
    fn into_batch(self) -> Result<RecordBatch> {
        self.map_err(Into::into)
    }
}

type OnRound = dyn Fn(&Progress) + Send + Sync;

/// Trains models. The same rows and [`Params`] give the same model, byte for byte, whatever the
/// device, the number of threads, and the order or batching of the rows.
#[derive(Clone)]
pub struct Trainer {
    pub(super) params: Params,
    pub(super) device: Device,
    pub(super) threads: usize,
    pub(super) budget: Budget,
    spill_folder: Option<PathBuf>,
    pool: Option<Arc<dyn MemoryPool>>,
    pub(super) cancel: Cancel,
    pub(super) on_round: Option<Arc<OnRound>>,
    pub(super) validation: Option<Vec<RecordBatch>>,
    pub(super) init_model: Option<Model>,
    custom: Option<Arc<dyn CustomObjective>>,
}

/// The result of training.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trained {
    /// The model.
    pub model: Model,
    /// How training went.
    pub report: Report,
}

/// How training went.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// The rows that the trees were fitted to: not those skipped or held out.
    pub rows: u64,
    /// The validation rows.
    pub validation_rows: u64,
    /// The rounds that ran, including any that early stopping then dropped.
    pub rounds: usize,
    /// With early stopping, the model's last round. It counts from 1, and includes `init_model`'s.
    pub best_round: Option<usize>,
    /// That of the model's last round. Absent only for a custom objective without `eval_metric`.
    pub score: Option<Score>,
    /// Where the trees grew. Never [`Device::Auto`].
    pub device: Device,
    /// The time from the last batch's arrival to the first round.
    pub prepare_seconds: f64,
    /// The time that the rounds took.
    pub boost_seconds: f64,
    /// What the user should know about the input or the result.
    pub warnings: Vec<String>,
}

impl Trainer {
    /// A trainer that chooses its device, and uses as many threads as the current rayon pool has.
    pub fn new(params: Params) -> Self {
        Self {
            params,
            device: Device::default(),
            threads: 0,
            budget: Budget::default(),
            spill_folder: None,
            pool: None,
            cancel: Cancel::new(),
            on_round: None,
            validation: None,
            init_model: None,
            custom: None,
        }
    }

    /// Where the trees grow.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// How many CPU threads to use; 0 for as many as the current rayon pool has.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Bounds the memory of the device that trains; the model does not depend on it. Unless the
    /// device is set to CUDA, the input and the pages that do not fit in it go to temporary files.
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self { budget: Budget { memory_bytes: Some(bytes), ..self.budget }, ..self }
    }

    /// Where those temporary files go, in place of [`std::env::temp_dir`].
    pub fn spill_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { spill_folder: Some(folder.into()), ..self }
    }

    /// The flag that stops training.
    pub fn cancel(self, cancel: Cancel) -> Self {
        Self { cancel, ..self }
    }

    /// Calls `on_round` after each round.
    pub fn on_round(self, on_round: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        Self { on_round: Some(Arc::new(on_round)), ..self }
    }

    /// Rows to compute the metrics on, with the same columns as the training input.
    pub fn validation(self, batches: impl IntoIterator<Item = RecordBatch>) -> Self {
        Self { validation: Some(batches.into_iter().collect()), ..self }
    }

    /// Adds trees to those of `model`, whose features, classes, objective and intercept are kept.
    pub fn init_model(self, model: Model) -> Self {
        Self { init_model: Some(model), ..self }
    }

    /// Minimises the caller's own loss, in place of [`Params::objective`].
    pub fn custom_objective(self, objective: impl CustomObjective + 'static) -> Self {
        Self { custom: Some(Arc::new(objective)), ..self }
    }

    /// Refuses, without any rows, what the parameters and the schemas of the training input and of
    /// a validation input show to be wrong. [`train`](Self::train) makes the same checks.
    pub fn check(&self, schema: &Schema, validation: Option<&Schema>) -> Result<()> {
        self.with_plan(schema, validation, |_| Ok(()))
    }

    /// Trains on `batches`, which all have the same schema.
    pub fn train(&self, batches: impl IntoIterator<Item: IntoBatch>) -> Result<Trained> {
        self.train_among(Communicator::LOCAL, self.collect(batches)?)
    }

    pub(super) fn train_among(
        &self,
        communicator: &Communicator,
        (batches, leases, memory): (Vec<RecordBatch>, Vec<Lease>, Memory),
    ) -> Result<Trained> {
        let start = Instant::now();
        let schema = common_schema(&batches)?;
        let validation =
            self.validation.as_deref().map(common_schema).transpose().map_err(in_validation)?;
        self.on_threads(|| {
            self.with_plan(&schema, validation.as_deref(), |plan| {
                self.run(plan.among(communicator), batches, leases, &memory, start)
            })
        })
    }

    /// Reads the input into the host's memory, or past the limit into files.
    pub(super) fn collect(
        &self,
        batches: impl IntoIterator<Item: IntoBatch>,
    ) -> Result<(Vec<RecordBatch>, Vec<Lease>, Memory)> {
        let batches = batches.into_iter().map(|batch| self.cancel.check().and(batch.into_batch()));
        let on_host = !matches!(self.device, Device::Cuda(_));
        let limit = self.budget.memory_bytes.filter(|_| on_host);
        let memory = Memory::new(limit, self.pool.clone(), self.spill_folder.clone());
        let (batches, leases) = memory::batches::collect(batches, &memory)?;
        Ok((batches, leases, memory))
    }

    /// The CPU's stages are short, and a thread outside a pool would sleep through each of them.
    pub(super) fn on_threads<T: Send>(&self, run: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let threads = match (self.threads, self.device) {
            (0, Device::Cuda(_)) => return run(),
            (0, _) if rayon::current_thread_index().is_some() => return run(),
            (0, _) => rayon::current_num_threads(),
            (asked @ ..=MAX_THREADS, _) => asked,
            (asked, _) => {
                bail!(Parameter, "there can be at most {MAX_THREADS} threads, not {asked}")
            }
        };
        match rayon::ThreadPoolBuilder::new().num_threads(threads).build() {
            Ok(pool) => pool.install(run),
            Err(error) => bail!(Device, "cannot start {threads} threads: {error}"),
        }
    }

    fn with_plan<T>(
        &self,
        schema: &Schema,
        validation: Option<&Schema>,
        then: impl FnOnce(TrainPlan) -> Result<T>,
    ) -> Result<T> {
        let scorer = self.init_model.as_ref().map(|model| {
            (model, move |batches: &[RecordBatch], offset: Option<&str>| {
                self.raw_scores(model, batches, offset)
            })
        });
        let init = scorer
            .as_ref()
            .map(|(model, raw_scores)| InitModel { model: model.ensemble(), raw_scores });
        then(TrainPlan::new(&self.params, init, self.custom.as_deref(), schema, validation)?)
    }

    fn raw_scores(
        &self,
        model: &Model,
        batches: &[RecordBatch],
        offset: Option<&str>,
    ) -> Result<Vec<f64>> {
        let options = ScoreOptions {
            device: self.device,
            offset: offset.map_or(Offset::AsTrained, |name| Offset::Column(name.into())),
            cancel: self.cancel.clone(),
            ..ScoreOptions::new([ScoreColumn::RawScores])
        };
        let mut scores = Vec::new();
        for batch in model.scorer(batches[0].schema(), options)?.score_batches(batches)? {
            let lists = batch.column(0).as_fixed_size_list();
            scores.extend_from_slice(lists.values().as_primitive::<Float64Type>().values());
        }
        Ok(scores)
    }

    fn run(
        &self,
        plan: TrainPlan,
        batches: Vec<RecordBatch>,
        mut leases: Vec<Lease>,
        memory: &Memory,
        start: Instant,
    ) -> Result<Trained> {
        let mut warnings = Vec::new();
        let validation = self.validation.as_deref().unwrap_or_default();
        let (input, table) =
            TrainInput::read(plan, batches, validation, memory, &mut leases, &mut warnings)?;
        self.cancel.check()?;
        let (cpu_seconds, gpu_seconds) = input.expected_seconds(&table);
        let data = input.training_data(&table, self.budget, memory, &self.cancel);
        // A shard may have no rows to learn from.
        let device = if data.sketched_rows == 0 { Device::Cpu } else { self.device };
        let placement = device.place(cpu_seconds, gpu_seconds, &mut warnings)?;
        let mut backend = prepare(&placement, &data)?;
        drop((table, leases));
        let booster = Booster::new(&input, backend.as_mut(), &self.cancel)?;
        let prepare_seconds = start.elapsed().as_secs_f64();

        let on_round = self.on_round.as_deref().unwrap_or(&|_| {});
        let Outcome { model, validation_rows, rounds, score } =
            booster.run(on_round, &mut warnings)?;
        let report = Report {
            rows: model.record.rows,
            validation_rows: validation_rows as u64,
            rounds,
            best_round: model.record.best_round,
            score,
            device: placement.device(),
            prepare_seconds,
            boost_seconds: start.elapsed().as_secs_f64() - prepare_seconds,
            warnings,
        };
        Ok(Trained { model: Model::new(model), report })
    }
}

/// Sketches and quantises `data` where it is placed.
pub(super) fn prepare(placement: &Placement, data: &TrainingData) -> Result<Box<dyn TrainBackend>> {
    match placement {
        Placement::Cpu => cpu::train::prepare(data),
        Placement::Cuda(gpu) => cuda::train::prepare(gpu, data),
    }
}

/// The schema of `batches`, which may differ only in nullability and metadata.
pub(super) fn common_schema(batches: &[RecordBatch]) -> Result<SchemaRef> {
    let Some(first) = batches.first().map(RecordBatch::schema) else {
        bail!(Data, "the input has no rows");
    };
    for other in batches.iter().map(RecordBatch::schema_ref) {
        if Arc::ptr_eq(&first, other) {
            continue;
        }
        let (expected, found) = (first.fields().len(), other.fields().len());
        if expected != found {
            bail!(
                Data,
                "one batch has {expected} columns and another {found}: all must have one schema"
            );
        }
        for (a, b) in first.fields().iter().zip(other.fields()) {
            if a.name() != b.name() || !a.data_type().equals_datatype(b.data_type()) {
                let [a, b] =
                    [a, b].map(|field| format!("'{}' ({})", field.name(), field.data_type()));
                bail!(
                    Data,
                    "one batch has the column {a} where another has {b}: all must have one schema"
                );
            }
        }
    }
    Ok(first)
}

/// `trainer`, dividing its work as `budget` says.
pub fn with_budget(trainer: Trainer, budget: Budget) -> Trainer {
    Trainer { budget, ..trainer }
}

/// `trainer`, taking its host memory from `pool`.
pub fn with_memory_pool(trainer: Trainer, pool: Arc<dyn MemoryPool>) -> Trainer {
    Trainer { pool: Some(pool), ..trainer }
}
