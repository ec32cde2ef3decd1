//! Judging a model on rows whose labels are known.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};

use super::model::Model;
use super::score::options::ScoreColumn;
use crate::error::Result;
use crate::evaluate::{EvalRequest, Evaluation, LabelColumns};
use crate::job::Cancel;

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
        let evaluation = Evaluation::new(model.ensemble().clone(), input, label_columns, request)?;
        let (schema, outputs) = (evaluation.schema()?, model.outputs());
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

    /// That of the answer.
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
        self.evaluation.answer(self.batches, cancel)
    }
}
