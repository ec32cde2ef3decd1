//! The table of a cross-validation's metrics, which SQL and Python show.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, RecordBatch, StringArray, new_null_array};
use arrow::compute::{SortOptions, concat, sort_limit};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::cross_validate::{Fold, blank_model};
use super::device::Device;
use super::evaluate::{EvalOptions, Evaluator};
use super::long::gather;
use super::score::options::ScoreOptions;
use crate::cv::CrossValidation;
use crate::data::device::gpu_of;
use crate::data::names::find_columns;
use crate::error::{Result, bail};
use crate::evaluate::eval_metric::EvalMetric;
use crate::evaluate::segments::Segments;
use crate::evaluate::{EvalRequest, LabelColumns};
use crate::job::Cancel;

/// Makes the rows of each fold: one for each metric.
pub struct CvTable {
    schema: SchemaRef,
    /// For each candidate, its part of the grid as JSON, and its metrics.
    candidates: Vec<(String, Vec<EvalMetric>)>,
    by: Vec<String>,
    /// The position of the column `order_by`.
    order: Option<usize>,
    scoring: ScoreOptions,
}

/// The options for scoring a fold's rows. Folds are scored on the CPU, which gives the same scores, as
/// training may have filled the GPU.
pub fn fold_scoring() -> ScoreOptions {
    ScoreOptions { device: Device::Cpu, ..ScoreOptions::default() }
}

impl CvTable {
    /// The table of `all` on this `input`, where `parameters` describes each candidate. Without
    /// `metrics`, a candidate has those of its `eval_metric`, or else the usual ones. Refuses metrics that do
    /// not suit a candidate's objective. A fold is measured for each value of the columns `by`.
    pub fn new(
        all: &CrossValidation,
        input: &Schema,
        parameters: Vec<String>,
        metrics: Vec<EvalMetric>,
        by: Vec<String>,
    ) -> Result<Self> {
        // Features that are on a GPU are scored there.
        let device = gpu_of(input).map_or(Device::Cpu, Device::Cuda);
        let scoring = ScoreOptions { device, ..fold_scoring() };
        for params in all.candidates().iter().filter(|params| params.objective.is_some()) {
            let (label, group) = (Some(params.label.clone()), params.group.clone());
            let options = EvalOptions {
                request: EvalRequest::Metrics(metrics.clone()),
                label_columns: LabelColumns { label, group, ..Default::default() },
                ..EvalOptions::default()
            };
            Evaluator::new(&blank_model(params, input)?, input, &options)?;
        }
        let order = all.order_column(input)?;
        let time = order.map_or(&DataType::Utf8, |at| input.field(at).data_type());
        let (count, text) = (&DataType::Int64, &DataType::Utf8);
        let fields = [
            ("candidate", count),
            ("parameters", text),
            ("fold", count),
            ("test_start", time),
            ("test_end", time),
            ("rows", count),
            ("best_round", count),
            ("output", text),
            ("metric", text),
            ("value", &DataType::Float64),
        ];
        let segments = Segments::find(input, &find_columns(input, &by, "by")?, &[])?.values;
        if let Some((name, _)) =
            segments.iter().find(|(name, _)| fields.iter().any(|it| it.0 == name))
        {
            bail!(
                Parameter,
                "the result has a column called '{name}', and so does by: rename that"
            );
        }
        let fields =
            segments.iter().map(|(name, it)| (name.as_str(), it.data_type())).chain(fields);
        let fields = Vec::from_iter(fields.map(|(name, it)| Field::new(name, it.clone(), true)));
        let own_metrics = all.candidates().iter().map(|params| match metrics.is_empty() {
            true => params.eval_metric.iter().copied().map(EvalMetric::Watched).collect(),
            false => metrics.clone(),
        });
        let candidates = parameters.into_iter().zip(own_metrics).collect();
        Ok(Self { schema: Arc::new(Schema::new(fields)), candidates, by, order, scoring })
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    pub fn rows(&self, fold: &Fold, cancel: &Cancel) -> Result<RecordBatch> {
        let (parameters, metrics) = &self.candidates[fold.candidate];
        let options = EvalOptions {
            request: EvalRequest::Metrics(metrics.clone()),
            by: self.by.clone(),
            scoring: ScoreOptions { cancel: cancel.clone(), ..self.scoring.clone() },
            ..EvalOptions::default()
        };
        let measured = fold.model.evaluate(&fold.rows, options)?;
        let repeated = |value: &dyn Array| gather(value, &vec![0; measured.num_rows()]);
        let count =
            |value: Option<usize>| repeated(&Int64Array::from(vec![value.map(|it| it as i64)]));
        let mut columns = measured.columns()[..self.by.len()].to_vec();
        columns.extend([
            count(Some(fold.candidate + 1))?,
            repeated(&StringArray::from(vec![parameters.as_str()]))?,
            count(Some(fold.number + 1))?,
            repeated(&self.end(fold, false)?)?,
            repeated(&self.end(fold, true)?)?,
            measured["rows"].clone(),
            count(fold.model.best_round())?,
        ]);
        columns.extend(["output", "metric", "value"].map(|name| measured[name].clone()));
        Ok(RecordBatch::try_new(self.schema(), columns)?)
    }

    /// The least value of `order_by` in the fold, or the greatest.
    fn end(&self, fold: &Fold, descending: bool) -> Result<ArrayRef> {
        let Some(order) = self.order else { return Ok(new_null_array(&DataType::Utf8, 1)) };
        let times: Vec<&dyn Array> = fold.rows.iter().map(|rows| rows.column(order) as _).collect();
        let options = SortOptions { descending, nulls_first: false };
        Ok(sort_limit(&concat(&times)?, Some(options), Some(1))?)
    }
}
