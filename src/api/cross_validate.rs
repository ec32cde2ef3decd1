//! Cross-validation on a trainer's device.

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Schema};

use super::device::Device;
use super::model::Model;
use super::train::{IntoBatch, Trainer, common_schema, prepare};
use crate::backend::train::TrainingData;
use crate::cv::CrossValidation;
use crate::cv::run::{Trial, Trials};
use crate::data::fields::decoded;
use crate::data::names::find_column;
use crate::error::Result;
use crate::model::label::Label;
use crate::model::{Ensemble, TrainingRecord};
use crate::objective::Objective;
use crate::params::Params;

/// One candidate's model for one fold.
pub struct Fold {
    /// Both count from 0.
    pub candidate: usize,
    pub number: usize,
    pub model: Model,
    /// The fold's rows, none of which the model has seen, with all the input's columns.
    pub rows: Vec<RecordBatch>,
}

/// Calls `each` for every candidate and fold, in that order, and gives the device that trained them.
/// Of `trainer`, only the device, threads, memory, cancellation and `on_round` count.
pub fn cross_validate(
    trainer: &Trainer,
    all: &CrossValidation,
    batches: impl IntoIterator<Item: IntoBatch>,
    mut each: impl FnMut(Fold) -> Result<()> + Send,
) -> Result<Device> {
    let (batches, leases, memory) = trainer.collect(batches)?;
    let (schema, cancel) = (common_schema(&batches)?, &trainer.cancel);
    trainer.on_threads(|| {
        let (trials, table) = Trials::read(all, &schema, (batches, leases), &memory)?;
        let (cpu_seconds, gpu_seconds) = trials.expected_seconds(&table);
        let placement = trainer.device.place(cpu_seconds, gpu_seconds, &mut Vec::new())?;
        let data = TrainingData {
            subsample: all.candidates().iter().map(|params| params.subsample()).fold(0.0, f64::max),
            ..trials.input.training_data(&table, trainer.budget, &memory, cancel)
        };
        let mut backend = prepare(&placement, &data)?;
        drop(table);
        let on_round = trainer.on_round.as_deref().unwrap_or(&|_| {});
        trials.run(backend.as_mut(), (&memory, cancel), on_round, |trial| {
            let Trial { candidate, fold, model, rows } = trial;
            each(Fold { candidate, number: fold, model: Model::new(model), rows })
        })?;
        Ok(placement.device())
    })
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
        intercepts: vec![0.0; outputs],
        trees: Vec::new(),
        trees_per_round: outputs,
        record: TrainingRecord::default(),
    }))
}
