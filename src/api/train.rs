//! Training a model from record batches.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Float64Type, Schema, SchemaRef};

use super::booster::Trained;
use super::dataset::Dataset;
use super::device::Device;
use super::early_start::EarlyStart;
use super::model::Model;
use super::score::options::{Offset, ScoreColumn, ScoreOptions};
use crate::backend::train::Budget;
use crate::collective::Communicator;
use crate::error::{Error, Result, bail};
use crate::job::{Cancel, IntoFlow};
use crate::labels::roles::Role;
use crate::memory::{self, Lease, Memory, MemoryPool};
use crate::objective::custom::CustomObjective;
use crate::params::Params;
use crate::search::grid;
use crate::train::plan::{InitModel, Searching, TrainPlan, TrainSetup, in_validation};
use crate::train::report::{OnRound, Progress};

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

/// Trains models. The same rows and [`Params`] give the same model, byte for byte, whatever the
/// device, the number of threads, and the order or batching of the rows.
///
/// Unless the parameters give `rounds`, a trainer searches: it chooses those that are not given by
/// cross-validation, and then fits the model to all rows.
#[derive(Clone)]
pub struct Trainer {
    pub(super) params: Params,
    pub(super) grid: Option<Vec<Params>>,
    pub(super) device: Device,
    pub(super) threads: usize,
    pub(super) budget: Budget,
    pub(super) spill_folder: Option<PathBuf>,
    pub(super) pool: Option<Arc<dyn MemoryPool>>,
    pub(super) cancel: Cancel,
    pub(super) on_round: Option<Arc<OnRound>>,
    pub(super) validation: Option<Vec<RecordBatch>>,
    pub(super) init_model: Option<Model>,
    pub(super) custom: Option<Arc<dyn CustomObjective>>,
}

impl Trainer {
    /// A trainer that chooses its device, and uses every core, or the rayon pool that it is called in.
    pub fn new(params: Params) -> Self {
        Self {
            params,
            grid: None,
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

    /// Tries each of `candidates` by validation, in place of this trainer's parameters, and keeps the
    /// best. They must name the same columns.
    pub fn grid(self, candidates: impl IntoIterator<Item = Params>) -> Self {
        let grid: Vec<_> = candidates.into_iter().collect();
        Self { params: grid.first().cloned().unwrap_or(self.params), grid: Some(grid), ..self }
    }

    /// Where the trees grow.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// How many CPU threads to use; 0 for those of the rayon pool that training is called in, and
    /// outside one, a thread for each core.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Bounds the memory of the device that trains; the model does not depend on it. Unless the
    /// device is set to CUDA, the input and the pages that do not fit in it go to temporary files.
    /// Without it, the host's limit is what the process may still take.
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

    /// Calls `on_round` after each round. It returns nothing, a [`Flow`](crate::Flow) that may stop
    /// the training, or a `Result` of either, whose error makes the training fail.
    ///
    /// A search counts the rounds of all its trainings together. It has no model before its end, so if
    /// it is stopped, the result is [`Error::Cancelled`].
    pub fn on_round<R: IntoFlow>(
        self,
        on_round: impl Fn(&Progress) -> R + Send + Sync + 'static,
    ) -> Self {
        Self { on_round: Some(Arc::new(move |progress| on_round(progress).into_flow())), ..self }
    }

    /// Rows to compute the metrics on, with the same columns as the training input.
    pub fn validation(self, batches: impl IntoIterator<Item = RecordBatch>) -> Self {
        Self { validation: Some(batches.into_iter().collect()), ..self }
    }

    /// Adds trees to those of `model`, whose features, classes, objective and intercept are kept. A
    /// parameter that is not given, apart from `rounds`, is the one that `model` was trained with.
    /// There is no search.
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
        let validation = validation.map(|schema| schema.clone().into());
        let setup = TrainSetup { validation, ..self.setup(schema.clone().into()) };
        self.check_setup(&setup)
    }

    pub(super) fn check_setup(&self, setup: &TrainSetup) -> Result<()> {
        if !self.params.partition_by.is_empty() {
            return self.of_one_group(setup)?.check_setup(setup);
        }
        if !self.params.labels.is_empty() {
            return self.of_each_target(setup)?.iter().try_for_each(|it| it.check_setup(setup));
        }
        self.plan(setup.clone()).map(drop)
    }

    /// This trainer, with `change` made to its parameters and to each candidate of its grid.
    pub(super) fn changed(&self, change: impl Fn(&mut Params) -> Result<()>) -> Result<Self> {
        let mut trainer = self.clone();
        let candidates = trainer.grid.iter_mut().flatten();
        candidates.chain([&mut trainer.params]).try_for_each(change)?;
        Ok(trainer)
    }

    /// Refuses a grid whose candidates differ in the parameter `name`, which `value` reads.
    pub(super) fn require_shared<T: PartialEq>(
        &self,
        name: &str,
        value: impl Fn(&Params) -> T,
    ) -> Result<()> {
        match self.grid.iter().flatten().all(|it| value(it) == value(&self.params)) {
            true => Ok(()),
            false => bail!(Parameter, "the grid cannot vary {name}: make a call for each value"),
        }
    }

    /// Trains on `batches`, which all have the same schema.
    pub fn train(&self, batches: impl IntoIterator<Item: IntoBatch>) -> Result<Trained> {
        let input = self.collect(batches)?;
        self.train_with(self.setup_for(&input.batches, Communicator::default())?, input)
    }

    /// Reads and quantises `batches` once, for any number of trainings. Those do not search.
    pub fn dataset(&self, batches: impl IntoIterator<Item: IntoBatch>) -> Result<Dataset> {
        if self.grid.is_some() {
            bail!(Parameter, "a dataset takes no grid: start a booster on it for each candidate");
        }
        let input = self.collect(batches)?;
        let setup = self.setup_for(&input.batches, Communicator::default())?;
        Dataset::new(self, TrainSetup { searching: Searching::Never, ..setup }, input)
    }

    /// Trains on one shard's `input`. It reaches any others through the communicator of `setup`.
    pub(super) fn train_with(&self, setup: TrainSetup, input: CollectedInput) -> Result<Trained> {
        if !self.params.partition_by.is_empty() {
            let shards = setup.communicator.clone();
            return self.train_groups(setup, input)?.of_all(&shards)?.into_trained();
        }
        if !self.params.labels.is_empty() {
            return self.train_targets(setup, input);
        }
        if setup.searches(&self.params) {
            return self.search(setup, input);
        }
        Dataset::train(self, setup, input)
    }

    /// Checks the parameters, and any grid, against `setup`.
    pub(super) fn plan(&self, setup: TrainSetup) -> Result<TrainPlan> {
        self.grid.as_ref().map_or(Ok(()), |all| grid::check(all, &setup))?;
        TrainPlan::new(self.params.clone(), setup, false)
    }

    /// The setup of a training on `batches`, and on this trainer's validation rows.
    pub(super) fn setup_for(
        &self,
        batches: &[RecordBatch],
        communicator: Communicator,
    ) -> Result<TrainSetup> {
        let (schema, more) = (common_schema(batches)?, self.validation.as_deref());
        let validation = more.map(common_schema).transpose().map_err(in_validation)?;
        Ok(TrainSetup { validation, communicator, ..self.setup(schema) })
    }

    /// Reads the input into the host's memory, or past the limit into files.
    pub(super) fn collect(
        &self,
        batches: impl IntoIterator<Item: IntoBatch>,
    ) -> Result<CollectedInput> {
        let batches = batches.into_iter().map(|batch| self.cancel.check().and(batch.into_batch()));
        let mut gpu = EarlyStart::new(self.device, &self.params);
        let batches = batches.inspect(|batch| batch.iter().for_each(|batch| gpu.count(batch)));
        let memory = self.memory();
        let (batches, leases) = memory::batches::collect(batches, &memory)?;
        Ok(CollectedInput { batches, leases, memory, _gpu: Some(gpu) })
    }

    /// A new account of the host's memory.
    pub(super) fn memory(&self) -> Memory {
        let limit = self.budget.host_limit(!matches!(self.device, Device::Cuda(_)));
        Memory::new(limit, self.pool.clone(), self.spill_folder.clone())
    }

    /// The setup of a training on one machine, without a validation relation.
    pub(super) fn setup(&self, schema: SchemaRef) -> TrainSetup {
        let init = self.init_model.clone().map(|model| {
            let (device, cancel) = (self.device, self.cancel.clone());
            InitModel {
                model: model.ensemble().clone(),
                raw_scores: Arc::new(move |batches, offset, out| {
                    raw_scores(&model, batches, offset, device, &cancel, out)
                }),
            }
        });
        let searching =
            if self.grid.is_some() { Searching::Always } else { Searching::WithoutRounds };
        TrainSetup { init, custom: self.custom.clone(), searching, ..TrainSetup::new(schema) }
    }
}

/// The parameters of `trainer`, with those that it takes from the model that it continues.
/// `has_validation_rows` says that it will be given validation rows.
pub fn effective_params(trainer: &Trainer, has_validation_rows: bool) -> Params {
    match &trainer.init_model {
        Some(model) => trainer.params.continuing(model.ensemble(), has_validation_rows),
        None => trainer.params.clone(),
    }
}

/// An input's batches, and the account of the host memory that they count in.
pub(super) struct CollectedInput {
    pub batches: Vec<RecordBatch>,
    pub leases: Vec<Lease>,
    pub memory: Memory,
    pub _gpu: Option<EarlyStart>,
}

impl CollectedInput {
    /// Some rows of an input that is held elsewhere, and that counts in `memory`.
    pub fn part(batches: Vec<RecordBatch>, memory: &Memory) -> Self {
        Self { batches, leases: Vec::new(), memory: memory.clone(), _gpu: None }
    }
}

/// Fills `out` with the raw scores that `model` gives `batches`, with a row's adjacent.
fn raw_scores(
    model: &Model,
    batches: &[RecordBatch],
    offset: Option<&Role>,
    device: Device,
    cancel: &Cancel,
    mut out: &mut [f64],
) -> Result<()> {
    let options = ScoreOptions {
        device,
        offset: offset.map_or(Offset::AsTrained, |role| match role.is_exposure() {
            true => Offset::Exposure(role.column.clone()),
            false => Offset::Column(role.column.clone()),
        }),
        cancel: cancel.clone(),
        ..ScoreOptions::new([ScoreColumn::RawScores])
    };
    for scored in model.scorer(batches[0].schema(), options)?.score_stream(batches) {
        let scored = scored?.1;
        let lists = scored.column(0).as_fixed_size_list();
        let scores = lists.values().as_primitive::<Float64Type>().values();
        out.split_off_mut(..scores.len()).expect("each row has its place").copy_from_slice(scores);
    }
    Ok(())
}

/// The schema of the first of `batches`, and all of them. One with another schema is an error.
pub fn peek_schema(
    batches: impl IntoIterator<Item: IntoBatch>,
) -> Result<(SchemaRef, impl Iterator<Item = Result<RecordBatch>>)> {
    let mut batches = batches.into_iter().map(IntoBatch::into_batch);
    let Some(first) = batches.next().transpose()? else { bail!(Data, "the input has no rows") };
    let (schema, blank) = (first.schema(), first.slice(0, 0));
    let checked = move |batch: Result<RecordBatch>| {
        let pair = [blank.clone(), batch?];
        common_schema(&pair).map(|_| pair[1].clone())
    };
    Ok((schema, [Ok(first)].into_iter().chain(batches.map(checked))))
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
