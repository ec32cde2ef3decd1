//! An input that has been read and quantised, for any number of trainings.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::booster::{Booster, Trained};
use super::device::Device;
use super::train::{CollectedInput, Trainer};
use crate::backend::train::QuantisedData;
use crate::data::table::FeatureTable;
use crate::error::{Result, bail};
use crate::job::Cancel;
use crate::labels::subset::RowUse;
use crate::memory::Lease;
use crate::parallel::{Pool, get_or_make};
use crate::params::Params;
use crate::train::boost::Boosting;
use crate::train::gradient_step::TrainRows;
use crate::train::input::{InputRows, TrainInput};
use crate::train::plan::{TrainPlan, TrainSetup};
use crate::train::report::OnRound;
use crate::train::samples::Samples;

/// An input's bins, labels and weights on a device, like XGBoost's `QuantileDMatrix`. It never
/// changes, and clones share it. [`Trainer::dataset`] makes one.
///
/// Its trainings share that trainer's device, threads and memory limit, and have its validation
/// rows, `init_model`, custom objective, callback and flag for cancelling. They do not search: a
/// parameter that is not given has its default, and that of `rounds` is 100.
///
/// ```
/// # use std::sync::Arc;
/// # use arrow_gbdt::arrow::array::{ArrayRef, Float64Array, RecordBatch};
/// use arrow_gbdt::{Params, Trainer};
/// # let x: ArrayRef = Arc::new(Float64Array::from_iter_values((0..50).map(f64::from)));
/// # let batch = RecordBatch::try_from_iter([("x", x.clone()), ("y", x)])?;
///
/// let mut params = Params::new("y");
/// let dataset = Trainer::new(params.clone()).dataset([batch])?;
/// params.max_depth = Some(2);
/// let mut booster = dataset.booster(params)?;
/// booster.step()?;
/// assert_eq!(booster.model()?.rounds(), 1);
/// assert_eq!(booster.finish()?.model.rounds(), 100);
/// # Ok::<(), arrow_gbdt::Error>(())
/// ```
#[derive(Clone)]
pub struct Dataset(Arc<SharedDataset>);

/// What the clones of a [`Dataset`] share.
pub(super) struct SharedDataset {
    /// The rows, under the plan that read them.
    input: Arc<TrainInput>,
    data: Arc<dyn QuantisedData>,
    pub samples: OnceLock<Samples>,
    device: Device,
    warnings: Vec<String>,
    cancel: Cancel,
    pub on_round: Option<Arc<OnRound>>,
    pub pool: Pool,
    pub prepare_seconds: f64,
}

/// The features that a dataset was quantised from.
struct Source {
    table: FeatureTable,
    _leases: Vec<Lease>,
}

impl Dataset {
    /// The dataset of one shard.
    pub(super) fn new(trainer: &Trainer, setup: TrainSetup, input: CollectedInput) -> Result<Self> {
        let (dataset, source) = Self::quantise(trainer, setup, input)?;
        dataset.take_samples(source).map(|()| dataset)
    }

    /// Trains once, with the parameters that make the dataset.
    pub(super) fn train(
        trainer: &Trainer,
        setup: TrainSetup,
        input: CollectedInput,
    ) -> Result<Trained> {
        let (dataset, source) = Self::quantise(trainer, setup, input)?;
        let SharedDataset { input, device, pool, .. } = &*dataset.0;
        // Sampling a large input and freeing it take as long as many rounds on a GPU, which leaves the cores
        // idle. Shards must keep their operations in one order.
        let is_sharded = input.plan.setup.communicator.is_distributed();
        if *device == Device::Cpu || is_sharded || source.table.device_parts().is_some() {
            dataset.take_samples(source)?;
            return dataset.start(input.clone(), None)?.finish();
        }
        let mut booster = dataset.start(input.clone(), None)?;
        pool.install(|| {
            let (boosted, sampled) = rayon::join(|| booster.run(), || dataset.take_samples(source));
            boosted.and(sampled)
        })?;
        booster.finish()
    }

    fn take_samples(&self, source: Source) -> Result<()> {
        let SharedDataset { input, samples, pool, .. } = &*self.0;
        pool.install(|| get_or_make(samples, || Samples::draw(input, &source.table)).map(drop))
    }

    /// The dataset without its samples.
    fn quantise(
        trainer: &Trainer,
        setup: TrainSetup,
        CollectedInput { batches, leases, memory, _gpu }: CollectedInput,
    ) -> Result<(Self, Source)> {
        let (start, mut warnings) = (Instant::now(), Vec::new());
        let more = trainer.validation.as_deref();
        let (pool, cancel) = (Pool::new(trainer.threads)?, trainer.cancel.clone());
        let (input, table, data, device) = pool.install(|| {
            let plan = trainer.plan(setup)?;
            let rows = plan.usable_rows(batches, &memory, &mut warnings)?;
            let (input, features) =
                TrainInput::read(plan, &rows, more.unwrap_or_default(), &memory, &mut warnings)?;
            // The table holds all that is still needed of the batches.
            drop(rows.batches);
            cancel.check()?;
            let (input, table) =
                input.with_statistics(&features, input.rows.uses.as_deref(), &memory, &cancel)?;
            let (cpu_seconds, gpu_seconds) = input.expected_seconds(&table);
            let data = input.training_data(&table, trainer.budget, &memory, &cancel);
            // A shard may have no rows to learn from.
            let device = if data.sketched_rows == 0 { Device::Cpu } else { trainer.device };
            let placement = device.for_input(&input.plan.setup.schema).place(
                cpu_seconds,
                gpu_seconds,
                &mut warnings,
            )?;
            let data = placement.quantise(&data)?;
            Ok((Arc::new(input), features, data, placement.device()))
        })?;
        let (on_round, prepare_seconds) = (trainer.on_round.clone(), start.elapsed().as_secs_f64());
        let dataset = Self(Arc::new(SharedDataset {
            input,
            data,
            samples: OnceLock::new(),
            device,
            warnings,
            cancel,
            on_round,
            pool,
            prepare_seconds,
        }));
        Ok((dataset, Source { table, _leases: leases }))
    }

    /// The number of rows that the input had, with any that were skipped.
    pub fn rows(&self) -> usize {
        let InputRows { kept, input_rows, .. } = &*self.0.input.rows;
        kept.as_ref().map_or(*input_rows, Vec::len)
    }

    /// Where the bins lie, and the trees grow. Never [`Device::Auto`].
    pub fn device(&self) -> Device {
        self.0.device
    }

    /// What the user should know about the input.
    pub fn warnings(&self) -> &[String] {
        &self.0.warnings
    }

    /// Starts a training with `params`, which must read the input as the dataset's did: the same
    /// columns, bins, validation fraction and kind of objective. Without an objective, it has the
    /// dataset's.
    pub fn booster(&self, params: Params) -> Result<Booster> {
        let input = self.input_for(params, false)?;
        if input.plan.params.validation_fraction != self.0.input.plan.params.validation_fraction {
            bail!(Parameter, "validation_fraction must be the dataset's, which has drawn the rows");
        }
        self.start(input, None)
    }

    /// Like [`Self::booster`], with `uses` to say what the training does with each of the input's
    /// [`rows`](Self::rows), in their order. Every row counts in the bins and the categories.
    pub fn booster_on_rows(&self, params: Params, uses: &[RowUse]) -> Result<Booster> {
        if uses.len() != self.rows() {
            bail!(Parameter, "there are {} uses for {} rows", uses.len(), self.rows());
        }
        if params.validation_fraction.is_some() {
            bail!(Parameter, "give a validation fraction or each row's use, not both");
        }
        if params.target_statistics() {
            bail!(
                Parameter,
                "a dataset's target statistics hold the labels of all its rows, so none can be \
                 left out: make a dataset of the rows to learn from"
            );
        }
        let InputRows { kept, targets, .. } = &*self.0.input.rows;
        let is_kept = |row: &usize| kept.as_ref().is_none_or(|kept| kept[*row]);
        let mut uses: Vec<_> = (0..uses.len()).filter(is_kept).map(|row| uses[row]).collect();
        uses.resize(targets.rows(), RowUse::Validate);
        if !uses.contains(&RowUse::Learn) {
            bail!(
                Parameter,
                "no row that has a label and a weight above 0 is marked to learn from"
            );
        }
        self.start(self.input_for(params, uses.contains(&RowUse::Validate))?, Some(&uses))
    }

    pub(super) fn shared(&self) -> &SharedDataset {
        &self.0
    }

    fn input_for(&self, mut params: Params, marks_validation: bool) -> Result<Arc<TrainInput>> {
        let TrainInput { plan: own, task, .. } = &*self.0.input;
        params.objective.get_or_insert_with(|| task.objective.clone());
        let plan = TrainPlan::new(params, own.setup.clone(), marks_validation)?;
        let read_with = Params { objective: Some(task.objective.clone()), ..own.params.clone() };
        if let Some(name) = read_with.input_difference(&plan.params) {
            bail!(Parameter, "a dataset is read once, so its trainings cannot vary {name}");
        }
        self.0.pool.install(|| self.0.input.with_plan(plan).map(Arc::new))
    }

    fn start(&self, input: Arc<TrainInput>, uses: Option<&[RowUse]>) -> Result<Booster> {
        let (SharedDataset { data, cancel, pool, .. }, start) = (&*self.0, Instant::now());
        let rows = TrainRows { uses, keys: None };
        let boosting =
            pool.install(|| Boosting::new(input, data.clone().start(1, cancel)?, rows, cancel))?;
        Ok(Booster::new(self, boosting, start))
    }
}

impl fmt::Debug for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Dataset")
            .field("rows", &self.rows())
            .field("features", &self.0.input.task.features.len())
            .field("device", &self.0.device)
            .finish_non_exhaustive()
    }
}
