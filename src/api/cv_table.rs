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
use super::score::request::result_schema;
use crate::cv::CrossValidation;
use crate::data::device::gpu_of;
use crate::error::Result;
use crate::evaluate::eval_metric::EvalMetric;
use crate::evaluate::{EvalRequest, LabelColumns};
use crate::job::Cancel;

/// Makes the rows of each fold: one for each metric.
pub struct CvTable {
    schema: SchemaRef,
    /// For each candidate, its part of the grid as JSON, and its metrics.
    candidates: Vec<(String, Vec<EvalMetric>)>,
    /// The position of the column `order_by`.
    order: Option<usize>,
    scoring: ScoreOptions,
}

/// The options for scoring a fold's rows. Folds are scored on the CPU, which gives the same scores, as
/// training may have filled the GPU.
pub fn fold_scoring(threshold: Option<f64>) -> ScoreOptions {
    ScoreOptions { device: Device::Cpu, threshold, ..ScoreOptions::default() }
}

impl CvTable {
    /// The table of `all` on this `input`, where `parameters` describes each candidate. Without
    /// `metrics`, a candidate has those of its `eval_metric`, or else the usual ones. Refuses metrics and a
    /// threshold that do not suit a candidate's objective.
    pub fn new(
        all: &CrossValidation,
        input: &Schema,
        parameters: Vec<String>,
        metrics: Vec<EvalMetric>,
        threshold: Option<f64>,
    ) -> Result<Self> {
        // Features that are on a GPU are scored there.
        let device = gpu_of(input).map_or(Device::Cpu, Device::Cuda);
        let scoring = ScoreOptions { device, ..fold_scoring(threshold) };
        for params in all.candidates().iter().filter(|params| params.objective.is_some()) {
            let model = blank_model(params, input)?;
            let (label, group) = (Some(params.label.clone()), params.group.clone());
            let request = EvalRequest::Metrics { by: Vec::new(), metrics: metrics.clone() };
            Evaluator::new(
                &model,
                input,
                &LabelColumns { label, group, ..Default::default() },
                request,
            )?;
            result_schema(&model, &scoring)?;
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
        let fields = fields.map(|(name, data_type)| Field::new(name, data_type.clone(), true));
        let own_metrics = all.candidates().iter().map(|params| match metrics.is_empty() {
            true => params.eval_metric.iter().copied().map(EvalMetric::Watched).collect(),
            false => metrics.clone(),
        });
        let candidates = parameters.into_iter().zip(own_metrics).collect();
        Ok(Self { schema: Arc::new(Schema::new(fields.to_vec())), candidates, order, scoring })
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    pub fn rows(&self, fold: &Fold, cancel: &Cancel) -> Result<RecordBatch> {
        let (parameters, metrics) = &self.candidates[fold.candidate];
        let options = EvalOptions {
            request: EvalRequest::Metrics { by: Vec::new(), metrics: metrics.clone() },
            scoring: ScoreOptions { cancel: cancel.clone(), ..self.scoring.clone() },
            ..EvalOptions::default()
        };
        let measured = fold.model.evaluate(&fold.rows, options)?;
        let repeated = |value: &dyn Array| gather(value, &vec![0; measured.num_rows()]);
        let count =
            |value: Option<usize>| repeated(&Int64Array::from(vec![value.map(|it| it as i64)]));
        let mut columns = vec![
            count(Some(fold.candidate + 1))?,
            repeated(&StringArray::from(vec![parameters.as_str()]))?,
            count(Some(fold.number + 1))?,
            repeated(&self.end(fold, false)?)?,
            repeated(&self.end(fold, true)?)?,
            measured["rows"].clone(),
            count(fold.model.best_round())?,
        ];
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
