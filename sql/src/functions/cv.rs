//! The table function `gbdt_cv`.

use std::sync::Arc;

use arrow_gbdt::internal::{Evaluator, blank_model, result_schema};
use arrow_gbdt::{EvalMetric, EvalRequest, Fold, LabelColumns, Params};
use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::arrow::compute::{SortOptions, concat, sort_limit};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::LogicalPlan;

use super::Function;
use crate::arguments::Call;
use crate::calls::cross_validation::{CrossValidationCall, numbered};
use crate::calls::evaluate;
use crate::error::Phase;
use crate::plan::task::{Job, Task};

pub(super) const FUNCTION: Function = Function {
    name: "gbdt_cv",
    positional: &["input"],
    has_side_effect: false,
    plan,
    summary: "Cross-validates one or many sets of parameters, and keeps no model.",
    details: DETAILS,
};

const DETAILS: &str = r"
```sql
SELECT parameters, avg(value) AS auc
FROM gbdt_cv(flights, label => 'is_late', exclude => ['flight_id'], rounds => 10, folds => 3,
             grid => {max_depth: [2, 4]}, metrics => 'auc')
GROUP BY parameters ORDER BY auc DESC;
```

It takes [`gbdt_train`](#gbdt_train)'s arguments, without `init_model` and `replace`, and these.
[Judging and tuning](evaluation.md#cross-validation) says how the folds are made. It measures the model that `gbdt_train`
would give, so without `rounds` each fold has a whole search.

| argument | meaning |
|---|---|
| `folds` | how many; 5 by default |
| `fold_by` | rows with the same value in this column are in one fold, as those of one `group` are |
| `order_by` | the folds roll forward along this column, and each is trained on earlier rows only |
| `horizon`, `gap` | with `order_by`: how long a fold lasts, and how long before it training's rows end |
| `grid` | a struct of lists, of which every combination is a candidate, or a list of such structs; at most 10,000 candidates |
| `metrics`, `threshold` | as for [`gbdt_evaluate`](#gbdt_evaluate); the default metrics are those of `eval_metric`, if it is given |

The result has a row for each candidate, fold and metric:

| column | meaning |
|---|---|
| `candidate`, `parameters` | its number, from 1, and its values from the grid, as JSON |
| `fold`, `rows` | its number, from 1, and how many rows it has |
| `test_start`, `test_end` | with `order_by`, the least and the greatest value in the fold |
| `best_round` | the round that early stopping chose |
| `output`, `metric`, `value` | as `gbdt_evaluate` gives them for the fold's rows |
";

fn plan(call: &mut Call) -> Result<LogicalPlan> {
    let metrics = evaluate::metrics(call)?;
    let (folds, input) = CrossValidationCall::read(call)?;
    for params in folds.all.candidates().iter().filter(|params| params.objective.is_some()) {
        check(params, &folds, &metrics).map_err(|why| call.error(why))?;
    }
    let order = folds.all.order_column(&folds.columns).planning()?;
    let time = order.map_or(&DataType::Utf8, |at| folds.columns.field(at).data_type());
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
    let schema = Arc::new(Schema::new(fields.to_vec()));
    call.task(CvTask { schema, folds, order, metrics }, None, vec![input])
}

/// Refuses metrics and a threshold that do not suit the objective of `params`.
fn check(
    params: &Params,
    folds: &CrossValidationCall,
    metrics: &[EvalMetric],
) -> arrow_gbdt::Result<()> {
    let model = blank_model(params, &folds.columns)?;
    let mut labels = LabelColumns::default();
    (labels.label, labels.group) = (Some(params.label.clone()), params.group.clone());
    let request = EvalRequest::Metrics { by: Vec::new(), metrics: metrics.to_vec() };
    Evaluator::new(&model, &folds.columns, &labels, request)?;
    result_schema(&model, &folds.options(Vec::new())).map(drop)
}

struct CvTask {
    schema: SchemaRef,
    folds: CrossValidationCall,
    /// The position of the column `order_by`.
    order: Option<usize>,
    metrics: Vec<EvalMetric>,
}

impl CvTask {
    fn measure(&self, fold: &Fold, job: &Job) -> arrow_gbdt::Result<RecordBatch> {
        let mut metrics = self.metrics.clone();
        if metrics.is_empty() {
            let watched = &self.folds.all.candidates()[fold.candidate].eval_metric;
            metrics.extend(watched.iter().copied().map(EvalMetric::Watched));
        }
        let (columns, request) =
            (fold.rows[0].schema(), EvalRequest::Metrics { by: Vec::new(), metrics });
        let mut evaluator =
            Evaluator::new(&fold.model, &columns, &LabelColumns::default(), request)?;
        let mut options = self.folds.options(Evaluator::scores(&fold.model));
        options.cancel = job.cancel.clone();
        for scored in fold.model.scorer(columns, options)?.score_stream(&fold.rows) {
            let (rows, scores) = scored?;
            evaluator.add(&rows, &scores)?;
        }
        evaluator.finish(&job.cancel)
    }

    /// The least value of `order_by` in the fold, or the greatest.
    fn end(&self, fold: &Fold, descending: bool) -> Result<ScalarValue> {
        let Some(order) = self.order else { return Ok(ScalarValue::Utf8(None)) };
        let times: Vec<&dyn Array> = fold.rows.iter().map(|rows| rows.column(order) as _).collect();
        let options = SortOptions { descending, nulls_first: false };
        ScalarValue::try_from_array(&sort_limit(&concat(&times)?, Some(options), Some(1))?, 0)
    }
}

impl Task for CvTask {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn run(&self, job: Job) -> Result<Vec<RecordBatch>> {
        self.folds.run(job, |fold, job| {
            let measured = self.measure(fold, job).executing()?;
            let repeated = |value: ScalarValue| value.to_array_of_size(measured.num_rows());
            let mut columns = vec![
                repeated(numbered(fold.candidate))?,
                repeated(self.folds.parameters[fold.candidate].as_str().into())?,
                repeated(numbered(fold.number))?,
                repeated(self.end(fold, false)?)?,
                repeated(self.end(fold, true)?)?,
                Arc::clone(&measured["rows"]),
                repeated(fold.model.best_round().map(|round| round as i64).into())?,
            ];
            columns.extend(["output", "metric", "value"].map(|name| Arc::clone(&measured[name])));
            Ok(vec![RecordBatch::try_new(self.schema(), columns)?])
        })
    }
}
