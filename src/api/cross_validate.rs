//! Cross-validation on a trainer's device.

use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Schema};

use super::booster::Trained;
use super::device::Device;
use super::model::Model;
use super::train::{CollectedInput, IntoBatch, Trainer, common_schema};
use crate::backend::train::TrainingData;
use crate::collective::Communicator;
use crate::cv::CrossValidation;
use crate::cv::run::{Fits, Fitted};
use crate::data::fields::decoded;
use crate::data::names::find_column;
use crate::error::{Result, bail};
use crate::model::label::Label;
use crate::model::{Ensemble, TrainingRecord};
use crate::objective::Objective;
use crate::parallel::Pool;
use crate::params::Params;
use crate::search::Search;
use crate::train::input::TrainInput;
use crate::train::plan::{TrainPlan, TrainSetup};

/// One candidate's model for one fold.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fold {
    /// The candidate's position, from 0.
    pub candidate: usize,
    /// The fold's number, from 0.
    pub number: usize,
    /// The model, trained without the fold's rows.
    pub model: Model,
    /// The fold's rows, with all the input's columns.
    pub rows: Vec<RecordBatch>,
}

/// The result of a cross-validation.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CrossValidated<T> {
    /// What the caller made of each [`Fold`], by candidate and then by fold.
    pub folds: Vec<T>,
    /// Where the trees grew. Never [`Device::Auto`].
    pub device: Device,
    /// What the user should know about the input or the models, each once.
    pub warnings: Vec<String>,
}

impl Trainer {
    /// Trains every candidate of `all` on every fold, from one reading of `batches`. The trainings
    /// run side by side, and each passes its [`Fold`] to `each`, on any thread. A candidate without
    /// `rounds` has a whole search within each fold.
    ///
    /// The candidates take the place of this trainer's parameters. [`on_round`](Self::on_round)
    /// counts the rounds of all trainings together; if it stops them, the result is
    /// [`Error::Cancelled`](crate::Error::Cancelled).
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use arrow_gbdt::arrow::array::{ArrayRef, Float64Array, RecordBatch};
    /// use arrow_gbdt::{CrossValidation, EvalOptions, Folds, Params, Trainer};
    /// # let x: ArrayRef = Arc::new(Float64Array::from_iter_values((0..50).map(f64::from)));
    /// # let batch = RecordBatch::try_from_iter([("x", x.clone()), ("y", x)])?;
    ///
    /// let params = Params::new("y");
    /// let all = CrossValidation::new(vec![params.clone()], Folds::new(5), &batch.schema())?;
    /// let metrics = Trainer::new(params).cross_validate(&all, [batch], |fold| {
    ///     fold.model.evaluate(&fold.rows, EvalOptions::default())
    /// })?;
    /// assert_eq!(metrics.folds.len(), 5);
    /// # Ok::<(), arrow_gbdt::Error>(())
    /// ```
    pub fn cross_validate<T: Send>(
        &self,
        all: &CrossValidation,
        batches: impl IntoIterator<Item: IntoBatch>,
        each: impl Fn(Fold) -> Result<T> + Send + Sync,
    ) -> Result<CrossValidated<T>> {
        if self.validation.is_some() || self.init_model.is_some() || self.grid.is_some() {
            bail!(
                Parameter,
                "cross-validation takes no validation rows, no init_model and no grid"
            );
        }
        let (pool, input) = (Pool::new(self.threads)?, self.collect(batches)?);
        pool.install(|| self.fit_folds(all, input, Communicator::default(), each))
    }

    /// Cross-validates one shard's input. A [`Fold`] has only this shard's rows.
    pub(super) fn fit_folds<T: Send>(
        &self,
        all: &CrossValidation,
        CollectedInput { batches, leases: _leases, memory, _gpu }: CollectedInput,
        communicator: Communicator,
        each: impl Fn(Fold) -> Result<T> + Sync,
    ) -> Result<CrossValidated<T>> {
        let (memory, cancel, mut warnings) = (&memory, &self.cancel, Vec::new());
        let setup = TrainSetup::new(common_schema(&batches)?);
        let setup = TrainSetup { custom: self.custom.clone(), communicator, ..setup };
        let plan = |params: &Params| TrainPlan::new(params.clone(), setup.clone(), false);
        let first = plan(&all.candidates()[0])?;
        let rows = first.usable_rows(batches, memory, &mut warnings)?;
        let (input, table) = TrainInput::read(first, &rows, &[], memory, &mut warnings)?;
        // No candidate should fail after others have taken their time.
        let candidate = |params| input.with_plan(plan(params)?).map(Arc::new);
        let candidates: Vec<_> = all.candidates().iter().map(candidate).collect::<Result<_>>()?;

        let (cpu, gpu) = match setup.searches(&input.plan.params) {
            true => Search::new(&input, &table, &[])?.expected_seconds(),
            false => input.expected_seconds(&table),
        };
        let fits = all.fits() as f64;
        // A shard may have no rows to learn from.
        let device = if table.rows == 0 { Device::Cpu } else { self.device };
        let placement =
            device.for_input(&setup.schema).place(cpu * fits, gpu * fits, &mut warnings)?;
        let data = placement.quantise(&TrainingData {
            subsample: all.candidates().iter().map(Params::subsample).fold(0.0, f64::max),
            ..input.training_data(&table, self.budget, memory, cancel)
        })?;
        drop(table);
        let train_alone = |params, batches, on_round| {
            let (device, on_round) = (placement.device(), Some(on_round));
            let trainer = Self { params, device, threads: 0, on_round, ..self.clone() };
            let setup = TrainSetup { classes: input.task.classes.clone(), ..setup.clone() };
            let input = CollectedInput::part(batches, memory);
            let Trained { model, report } = trainer.train_with(setup, input)?;
            Ok((Ensemble::clone(model.ensemble()), report.warnings))
        };
        let (candidates, batches, train_alone) = (&candidates, &rows.batches, &train_alone);
        let fits = Fits { all, candidates, batches, train_alone, memory, cancel };
        let each = |Fitted { candidate, fold, model, rows }| {
            each(Fold { candidate, number: fold, model: Model::new(model), rows })
        };
        let results = fits.run(data, self.budget.side_by_side, self.on_round.clone(), each)?;
        let (folds, of_fits): (_, Vec<_>) = results.into_iter().unzip();
        for warning in of_fits.into_iter().flatten() {
            if !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
        Ok(CrossValidated { folds, device: placement.device(), warnings })
    }
}

/// A model without trees, which has every result column that a model of `params` can have. Where only
/// the rows can tell whether a number is classified, its classes are `Float64`, as a regression's
/// predictions are.
pub fn blank_model(params: &Params, input: &Schema) -> Result<Model> {
    let label = decoded(input.field(find_column(input, &params.label, "label")?).data_type());
    let is_open = params.objective.is_none() && params.positive_class.is_none();
    let class = if is_open && label.is_numeric() { &DataType::Float64 } else { label };
    let objective = params.objective.clone().unwrap_or(Objective::Logistic);
    let outputs = match &objective {
        Objective::Softmax => 2,
        Objective::Quantile { levels } => levels.len(),
        _ => 1,
    };
    let classes = objective.classifies().then(|| new_null_array(class, 2));
    Ok(Model::new(Ensemble {
        features: Vec::new(),
        label: Label { name: None, classes },
        objective,
        offset: None,
        is_exposure: false,
        intercepts: vec![0.0; outputs],
        trees: Vec::new(),
        trees_per_round: outputs,
        targets: Vec::new(),
        partition: None,
        record: TrainingRecord::default(),
    }))
}
