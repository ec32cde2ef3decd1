//! The plan that the functions which evaluate a model share: the input is scored as
//! `gbdt_predict` scores it, and a task gathers the labels and the scores.

use std::sync::Arc;

use arrow_gbdt::internal::{Evaluator, ResultColumn, expression_columns};
use arrow_gbdt::{EvalMetric, EvalOptions, EvalRequest, EvalWeight, LabelColumns};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{Column, Result, ScalarValue};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};

use super::result_names::rename_results;
use super::score;
use crate::arguments::Call;
use crate::arguments::value::{FromValue, Value};
use crate::as_trained::all_fields;
use crate::catalog::ModelRef;
use crate::error::Phase;
use crate::memory::SessionPool;
use crate::plan::random_splits::picks_by_drawn_column;
use crate::plan::score::ScoreNode;
use crate::plan::task::{Job, Task};
use crate::plan::{final_schema, into_plan};
use crate::scoring::{Scoring, batch_of, changed_schema};

/// Plans an evaluation of a model on the call's input. `request` reads what is asked for, and the least
/// probability that predicts the positive class.
pub fn plan(
    call: &mut Call,
    request: impl FnOnce(&mut Call) -> Result<(EvalRequest, Option<f64>)>,
) -> Result<LogicalPlan> {
    let (model, input) = (call.model()?, call.input()?);
    let input = call.as_trained(input, &all_fields(model.model()))?;
    let (input, _) = call.compute_arguments(input)?;
    let input = call.recompute(input, expression_columns(model.model()))?;
    let ((request, threshold), mut options) = (request(call)?, EvalOptions::default());
    (options.request, options.label_columns) = (request, label_columns(call)?);
    call.read(&["by"], &mut options.by)?;
    let mut score_request = score::request(call)?;
    score_request.options.threshold = threshold;
    let by = options.by.len();
    let prefix = if by > 0 { call.optional(&["prefix"])? } else { None };
    call.finish()?;
    if picks_by_drawn_column(&input)? {
        return Err(call.error(
            "the input is picked by a random column, which each statement draws anew, so it would \
             overlap training's rows; keep one draw with CREATE TABLE ... AS, and use it for both",
        ));
    }

    let evaluator = Evaluator::new(model.model(), &final_schema(&input)?, &options);
    let evaluator = evaluator.map_err(|why| call.error(why))?;
    let mut result_columns = Vec::new();
    for column in Evaluator::scores(model.model()) {
        let scores = ResultColumn::scores(model.model(), column).planning()?.into_iter();
        result_columns.extend(scores.map(|(result, name)| (result, format!("__gbdt_{name}"))));
    }
    let columns = input.schema().columns();
    let read = evaluator.input_columns().iter().map(|&at| columns[at].clone());
    let read: Vec<_> =
        read.chain(result_columns.iter().map(|(_, name)| Column::from_name(name))).collect();

    let scoring = Scoring::new(model.clone(), Arc::new(score_request), result_columns)?;
    let offered = columns.into_iter().map(|column| (column.name.clone(), column)).collect();
    let node = ScoreNode::new(scoring, input, None, offered)?;
    node.columns_read()?;
    let scored =
        LogicalPlanBuilder::from(into_plan(node)).project(read.into_iter().map(Expr::from));

    let result = evaluator.schema();
    let (kept, mut results) = (&result.fields()[..by], result.fields()[by..].to_vec());
    if matches!(options.request, EvalRequest::Metrics(_)) {
        results.push(Arc::new(Field::new("model_version", DataType::Int64, true)));
    }
    let task = EvaluateTask {
        schema: rename_results(call, kept, &results, prefix)?,
        labels: evaluator.input_columns().len(),
        planned: (model.clone(), result),
        options,
    };
    call.task(task, Some(model), vec![scored?.build()?])
}

/// Reads the arguments that say what happened.
pub fn label_columns(call: &mut Call) -> Result<LabelColumns> {
    let mut columns = LabelColumns::default();
    columns.labels = call.optional(&["label"])?.unwrap_or_default();
    columns.weight =
        call.optional(&["weight", "weight_column", "sample_weight"])?.unwrap_or_default();
    columns.group = call.optional(&["group", "group_column", "qid"])?;
    columns.event = call.optional(&["event"])?;
    columns.label_upper = call.optional(&["label_upper"])?;
    Ok(columns)
}

/// Reads the argument `metrics`. The list is empty if the argument is not given.
pub fn metrics(call: &mut Call) -> Result<Vec<EvalMetric>> {
    let names: Option<Vec<String>> = call.optional(&["metrics"])?;
    if names.as_ref().is_some_and(Vec::is_empty) {
        return Err(call.error("metrics is empty: leave it out for the usual ones"));
    }
    names.iter().flatten().map(|name| name.parse().map_err(|why| call.error(why))).collect()
}

/// The task that gathers labels and scores, and evaluates them.
struct EvaluateTask {
    schema: SchemaRef,
    /// How many of the input's columns come before the scores.
    labels: usize,
    /// The model when the call was planned, and the schema of its evaluation.
    planned: (ModelRef, SchemaRef),
    options: EvalOptions,
}

impl Task for EvaluateTask {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn run(&self, mut job: Job) -> Result<Vec<RecordBatch>> {
        let (input, pool) = (job.inputs.remove(0), SessionPool::new(&job.context));
        let columns = input.schema();
        let labels = Schema::new(&columns.fields()[..self.labels]);
        let scores: Vec<usize> = (self.labels..columns.fields().len()).collect();
        let evaluator = Evaluator::new(&job.entry()?.model, &labels, &self.options);
        let mut evaluator = evaluator.executing()?;
        if evaluator.schema() != self.planned.1 {
            return Err(changed_schema(&self.planned.0));
        }
        for batch in input.keep_all(&pool.reservation)? {
            evaluator.add(&batch, &batch.project(&scores)?).executing()?;
        }
        pool.reservation.try_grow(evaluator.working_bytes())?;
        let result =
            job.metrics.time("evaluating_time", || evaluator.finish(&job.cancel)).executing()?;
        let (mut columns, rows) = (result.columns().to_vec(), result.num_rows());
        if matches!(self.options.request, EvalRequest::Metrics(_)) {
            columns.push(ScalarValue::from(job.entry()?.version as i64).to_array_of_size(rows)?);
        }
        Ok(vec![batch_of(&self.schema, columns, rows)?])
    }
}

impl FromValue for EvalWeight {
    fn expected() -> String {
        "a column's name, or 1 for equal weights".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        let equal = || (f64::from_value(value)? == 1.0).then_some(Self::Equal);
        String::from_value(value).map(Self::Column).or_else(equal)
    }
}
