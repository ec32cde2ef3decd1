//! The table function `gbdt_cv_predict`.

use std::sync::Arc;

use arrow_gbdt::internal::{ShardKeys, blank_model, fold_scoring, result_schema};
use arrow_gbdt::{Fold, Model, ScoreColumn, ScoreOptions};
use datafusion::arrow::array::{Int64Array, RecordBatch, new_null_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;

use super::Function;
use crate::arguments::Call;
use crate::calls::cross_validation::CrossValidationCall;
use crate::calls::evaluate;
use crate::calls::result_names::rename_results;
use crate::error::Phase;
use crate::plan::task::{Job, Task};

pub(super) const FUNCTION: Function = Function {
    name: "gbdt_cv_predict",
    positional: &["input"],
    named: "all_classes prefix by folds fold_by horizon gap grid metrics device memory_limit nthread ...",
    has_side_effect: false,
    plan,
    summary: "Scores each row with a model that was trained without it.",
    details: DETAILS,
};

const DETAILS: &str = r"
```sql
SELECT flight_id, fold, probability
FROM gbdt_cv_predict(flights, label => 'is_late', exclude => ['flight_id'], rounds => 10, folds => 3)
WHERE NOT is_late ORDER BY probability DESC LIMIT 5;
```

It takes [`gbdt_cv`](#gbdt_cv)'s arguments, makes the same folds, and ignores `metrics` and `by`. The result has a row for each
candidate and each row that is in a fold: the input's columns, `candidate`, `fold`, and those of
[`gbdt_predict`](#gbdt_predict), whose `all_classes` and `prefix` it takes too. `model_version` is NULL.

Whether a numeric label is classified depends on its values, which planning cannot see. So unless `objective` or
`positive_class` is given, its `prediction` is a `Float64`, and `probability` is NULL if it is regressed.
";

fn plan(call: &mut Call) -> Result<LogicalPlan> {
    evaluate::metrics(call)?;
    let (all_classes, prefix) = (call.flag("all_classes")?, call.optional(&["prefix"])?);
    let (folds, input) = CrossValidationCall::read(call)?;
    let blank = blank_model(&folds.all.candidates()[0], &folds.columns).planning()?;
    let scores = result_schema(&blank, &options(&blank, all_classes));
    let scores = scores.map_err(|why| call.error(why))?;

    let count = |name| Arc::new(Field::new(name, DataType::Int64, true));
    let results =
        [&[count("candidate"), count("fold")], &scores.fields()[..], &[count("model_version")]];
    let schema = rename_results(call, folds.columns.fields(), &results.concat(), prefix)?;
    call.task(CvPredictTask { schema, scores, folds, all_classes }, None, vec![input])
}

fn options(model: &Model, all_classes: bool) -> ScoreOptions {
    let columns = [
        Some(ScoreColumn::Prediction),
        model.classes().map(|_| ScoreColumn::Probability),
        all_classes.then_some(ScoreColumn::Probabilities),
        Some(ScoreColumn::RawScore),
    ];
    let mut options = fold_scoring();
    options.columns.extend(columns.into_iter().flatten());
    options
}

struct CvPredictTask {
    schema: SchemaRef,
    /// The result columns that come from the models, under the engine's names.
    scores: SchemaRef,
    folds: CrossValidationCall,
    all_classes: bool,
}

impl CvPredictTask {
    fn join(&self, fold: &Fold, rows: &RecordBatch, scores: &RecordBatch) -> Result<RecordBatch> {
        let (mut columns, count) = (rows.columns().to_vec(), rows.num_rows());
        for position in [fold.candidate, fold.number] {
            columns.push(Arc::new(Int64Array::from_value(position as i64 + 1, count)));
        }
        for field in self.scores.fields() {
            columns.push(match scores.column_by_name(field.name()) {
                Some(column) => cast(column, field.data_type())?,
                None => new_null_array(field.data_type(), count),
            });
        }
        columns.push(new_null_array(&DataType::Int64, count));
        Ok(RecordBatch::try_new(self.schema(), columns)?)
    }
}

impl Task for CvPredictTask {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn shard_keys(&self) -> Option<ShardKeys> {
        Some(self.folds.all.shard_keys())
    }

    fn run(&self, job: Job) -> Result<Vec<RecordBatch>> {
        self.folds.run(job, |fold, job| {
            let mut options = options(&fold.model, self.all_classes);
            options.cancel = job.cancel.clone();
            let scorer = fold.model.scorer(fold.rows[0].schema(), options).executing()?;
            let scored = scorer.score_stream(&fold.rows).map(Phase::executing);
            scored
                .map(|pair| pair.and_then(|(rows, scores)| self.join(fold, &rows, &scores)))
                .collect()
        })
    }
}
