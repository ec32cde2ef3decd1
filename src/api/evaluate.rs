//! Evaluating a model on rows whose labels are known.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{AsArray, FixedSizeListArray, RecordBatch, StringArray};
use arrow::compute::{cast, concat_batches, filter_record_batch, is_not_null};
use arrow::datatypes::{DataType, Schema, SchemaRef};

use super::long::gather;
use super::model::Model;
use super::score::options::{ScoreColumn, ScoreOptions};
use super::train::{IntoBatch, peek_schema};
use crate::error::{Result, bail};
use crate::evaluate::{EvalRequest, Evaluation, LabelColumns};
use crate::job::Cancel;
use crate::parallel;

/// The settings of [`Model::evaluate`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct EvalOptions {
    /// The table that is wanted. By default, the objective's usual metrics.
    pub request: EvalRequest,
    /// The table is made for each value of these columns, which come first in it.
    pub by: Vec<String>,
    /// Judges the best constant for these rows, in place of the model.
    pub constant: bool,
    /// The label, the weights and the like, where they are not those of training.
    pub label_columns: LabelColumns,
    /// How the rows are scored: the device, the threshold and so on. Its `columns` are not used.
    pub scoring: ScoreOptions,
}

impl Model {
    /// Scores `batches`, and compares the scores with their labels. The result does not depend on
    /// the order of the rows, whose labels and scores are held in memory.
    pub fn evaluate(
        &self,
        batches: impl IntoIterator<Item: IntoBatch>,
        options: EvalOptions,
    ) -> Result<RecordBatch> {
        let (schema, batches) = peek_schema(batches)?;
        let (mut evaluator, cancel) =
            (Evaluator::new(self, &schema, &options)?, options.scoring.cancel.clone());
        let scoring = ScoreOptions { columns: Evaluator::scores(self), ..options.scoring };
        for scored in self.scorer(schema, scoring)?.score_stream(batches) {
            let (rows, scores) = scored?;
            evaluator.add(&rows, &scores)?;
        }
        evaluator.finish(&cancel)
    }
}

/// Keeps the labels and scores of the rows that it is given, and then answers a request on them.
/// The answer does not depend on their order.
pub struct Evaluator {
    /// One for each target, with its name, or else just one.
    evaluations: Vec<(Option<String>, Evaluation)>,
    columns: Vec<usize>,
    schema: SchemaRef,
    outputs: usize,
    /// The position in the answer of the column `output`.
    output_column: usize,
    /// Each is the columns that are read, and then the scores.
    batches: Vec<RecordBatch>,
}

impl Evaluator {
    pub fn new(model: &Model, input: &Schema, options: &EvalOptions) -> Result<Self> {
        let EvalOptions { request, by, constant, label_columns, scoring } = options;
        let (ensemble, output_column) = (model.ensemble(), by.len());
        let constant = constant.then(|| scoring.threshold.or(ensemble.record.threshold));
        let evaluation = |model, columns: &LabelColumns| {
            let mut evaluation = Evaluation::new(model, input, columns, (request.clone(), by))?;
            evaluation.constant = constant;
            Result::<_>::Ok(evaluation)
        };
        let given = Vec::from_iter(label_columns.label.iter().chain(&label_columns.labels));
        let count = ensemble.labels().len();
        if !given.is_empty() && given.len() != count {
            bail!(Parameter, "label has {} names, but the model has {count}", given.len());
        }
        let of_target = |(at, name): (usize, String)| {
            let (label, labels) = (given.get(at).copied().cloned(), Vec::new());
            let columns = LabelColumns { label, labels, ..label_columns.clone() };
            let model = Arc::new(ensemble.target_outline(at));
            Ok((Some(name), evaluation(model, &columns)?))
        };
        parallel::install(|| {
            let evaluations = match model.has_targets() {
                true => model
                    .output_names()
                    .into_iter()
                    .enumerate()
                    .map(of_target)
                    .collect::<Result<_>>()?,
                false => vec![(None, evaluation(ensemble.clone(), label_columns)?)],
            };
            let columns = evaluations.iter().flat_map(|(_, it)| it.columns.iter().copied());
            let columns = Vec::from_iter(BTreeSet::from_iter(columns));
            let (name, first) = &evaluations[0];
            let schema =
                named(RecordBatch::new_empty(first.schema()?), name, output_column)?.schema();
            let (outputs, batches) = (model.outputs(), Vec::new());
            Ok(Self { evaluations, columns, schema, outputs, output_column, batches })
        })
    }

    /// The results of scoring that [`Self::add`] takes.
    pub fn scores(model: &Model) -> Vec<ScoreColumn> {
        let prediction = model.ensemble().classifies().then_some(ScoreColumn::Prediction);
        [ScoreColumn::RawScores].into_iter().chain(prediction).collect()
    }

    /// The positions of the input columns that are read, ascending.
    pub fn input_columns(&self) -> &[usize] {
        &self.columns
    }

    /// The schema of the answer.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Adds the rows of `input` that have `scores`: not those of a group without a model.
    pub fn add(&mut self, input: &RecordBatch, scores: &RecordBatch) -> Result<()> {
        let parts = [&input.project(self.input_columns())?, scores];
        let fields = parts.iter().flat_map(|part| part.schema_ref().fields()).cloned();
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let columns = parts.iter().flat_map(|part| part.columns()).cloned().collect();
        let batch = RecordBatch::try_new(schema, columns)?;
        self.batches.push(match scores.column(0).null_count() {
            0 => batch,
            _ => filter_record_batch(&batch, &is_not_null(scores.column(0))?)?,
        });
        Ok(())
    }

    /// Roughly the memory that [`Self::finish`] takes, besides that of the rows added.
    pub fn working_bytes(&self) -> usize {
        let rows: usize = self.batches.iter().map(RecordBatch::num_rows).sum();
        rows * (self.outputs * 4 + 16) * size_of::<f64>()
    }

    pub fn finish(self, cancel: &Cancel) -> Result<RecordBatch> {
        if let [(None, evaluation)] = &self.evaluations[..] {
            return parallel::install(|| evaluation.answer(self.batches, cancel));
        }
        let has_labels = |(_, (_, it)): &(usize, &(_, Evaluation))| {
            let at = self.columns.partition_point(|&column| column < it.label_column());
            self.batches
                .iter()
                .any(|batch| batch.column(at).logical_null_count() < batch.num_rows())
        };
        let mut labelled = Vec::from_iter(self.evaluations.iter().enumerate().filter(has_labels));
        // If no target has a label, the first says so.
        labelled.extend(labelled.is_empty().then(|| (0, &self.evaluations[0])));
        let table = |(output, (name, evaluation)): (usize, &(_, Evaluation))| {
            let batches = self.batches.iter().map(|batch| self.of_target(batch, output));
            let batches = batches.collect::<Result<_>>()?;
            named(
                parallel::install(|| evaluation.answer(batches, cancel))?,
                name,
                self.output_column,
            )
        };
        let tables = labelled.into_iter().map(table).collect::<Result<Vec<_>>>()?;
        Ok(concat_batches(&self.schema, &tables)?)
    }

    /// The part of one of `self.batches` that the evaluation of one target reads.
    fn of_target(&self, batch: &RecordBatch, output: usize) -> Result<RecordBatch> {
        let (own, first_score) = (&self.evaluations[output].1.columns, self.columns.len());
        let read = own.iter().map(|column| self.columns.partition_point(|other| other < column));
        let prediction = Some(first_score + 1 + output).filter(|&at| at < batch.num_columns());
        let kept = Vec::from_iter(read.chain([first_score]).chain(prediction));
        let (schema, mut columns, rows) = batch.project(&kept)?.into_parts();
        let (item, _, all, _) = columns[own.len()].as_fixed_size_list().clone().into_parts();
        let positions = Vec::from_iter((0..rows).map(|row| (row * self.outputs + output) as u32));
        columns[own.len()] =
            Arc::new(FixedSizeListArray::new(item, 1, gather(&all, &positions)?, None));
        let names = schema.fields().iter().map(|field| field.name());
        Ok(RecordBatch::try_from_iter(names.zip(columns))?)
    }
}

/// `table`, with the name of its `target`, if it has one, as the column `output` at `position`. The
/// classes of several targets may differ in type, so they are text.
fn named(table: RecordBatch, target: &Option<String>, position: usize) -> Result<RecordBatch> {
    let Some(target) = target else { return Ok(table) };
    let (schema, arrays, rows) = table.into_parts();
    let mut columns = Vec::new();
    for (at, (field, array)) in schema.fields().iter().zip(arrays).enumerate() {
        if at == position {
            columns.push((
                "output",
                Arc::new(StringArray::from(vec![target.as_str(); rows])) as _,
                true,
            ));
        }
        match field.name().as_str() {
            "output" if at == position => {}
            // Calibration's `predicted`, further on, is a number.
            name @ ("class" | "actual" | "predicted") if (position..position + 2).contains(&at) => {
                columns.push((name, cast(&array, &DataType::Utf8)?, true))
            }
            name => columns.push((name, array, true)),
        }
    }
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}
