//! Evaluating a model on rows whose labels are known.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};

use super::model::Model;
use super::score::options::{ScoreColumn, ScoreOptions};
use super::train::{IntoBatch, common_schema};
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
        let EvalOptions { request, label_columns, scoring } = options;
        let mut batches = batches.into_iter().map(IntoBatch::into_batch);
        let Some(first) = batches.next().transpose()? else { bail!(Data, "the input has no rows") };
        let mut evaluator = Evaluator::new(self, first.schema_ref(), &label_columns, request)?;
        let cancel = scoring.cancel.clone();
        let scoring = ScoreOptions { columns: Evaluator::scores(self), ..scoring };
        let scorer = self.scorer(first.schema(), scoring)?;
        let checked = |batch: Result<RecordBatch>| {
            let pair = [first.clone(), batch?];
            common_schema(&pair).map(|_| pair[1].clone())
        };
        for scored in
            scorer.score_stream([Ok(first.clone())].into_iter().chain(batches).map(checked))
        {
            let (rows, scores) = scored?;
            evaluator.add(&rows, &scores)?;
        }
        evaluator.finish(&cancel)
    }
}

/// Keeps the labels and scores of the rows that it is given, and then answers a request on them.
/// The answer does not depend on their order.
pub struct Evaluator {
    evaluation: Evaluation,
    schema: SchemaRef,
    outputs: usize,
    batches: Vec<RecordBatch>,
}

impl Evaluator {
    pub fn new(
        model: &Model,
        input: &Schema,
        label_columns: &LabelColumns,
        request: EvalRequest,
    ) -> Result<Self> {
        let (evaluation, schema) = parallel::install(|| {
            let evaluation =
                Evaluation::new(model.ensemble().clone(), input, label_columns, request)?;
            evaluation.schema().map(|schema| (evaluation, schema))
        })?;
        let outputs = model.outputs();
        Ok(Self { evaluation, schema, outputs, batches: Vec::new() })
    }

    /// The results of scoring that [`Self::add`] takes, a column each.
    pub fn scores(model: &Model) -> Vec<ScoreColumn> {
        let prediction = model.classes().map(|_| ScoreColumn::Prediction);
        [ScoreColumn::RawScores].into_iter().chain(prediction).collect()
    }

    /// The positions of the input columns that are read, ascending.
    pub fn input_columns(&self) -> &[usize] {
        &self.evaluation.columns
    }

    /// The schema of the answer.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    pub fn add(&mut self, input: &RecordBatch, scores: &RecordBatch) -> Result<()> {
        let parts = [&input.project(self.input_columns())?, scores];
        let fields = parts.iter().flat_map(|part| part.schema_ref().fields()).cloned();
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let columns = parts.iter().flat_map(|part| part.columns()).cloned().collect();
        self.batches.push(RecordBatch::try_new(schema, columns)?);
        Ok(())
    }

    /// Roughly the memory that [`Self::finish`] takes, besides that of the rows added.
    pub fn working_bytes(&self) -> usize {
        let rows: usize = self.batches.iter().map(RecordBatch::num_rows).sum();
        rows * (self.outputs * 4 + 16) * size_of::<f64>()
    }

    pub fn finish(self, cancel: &Cancel) -> Result<RecordBatch> {
        parallel::install(|| self.evaluation.answer(self.batches, cancel))
    }
}
