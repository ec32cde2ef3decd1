//! The table function `gbdt_cv`.

use arrow_gbdt::internal::{CvTable, ShardKeys};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;

use super::Function;
use crate::arguments::Call;
use crate::calls::cross_validation::CrossValidationCall;
use crate::calls::evaluate;
use crate::error::Phase;
use crate::plan::task::{Job, Task};

pub(super) const FUNCTION: Function = Function {
    name: "gbdt_cv",
    positional: &["input"],
    named: "by folds fold_by horizon gap grid metrics device memory_limit nthread ...",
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
| `metrics`, `by` | as for [`gbdt_evaluate`](#gbdt_evaluate), so the `by` columns come first; the default metrics are those of `eval_metric`, if it is given |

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
    let CrossValidationCall { all, columns, parameters, by, .. } = &folds;
    let table = CvTable::new(all, columns, parameters.clone(), metrics, by.clone());
    let table = table.map_err(|why| call.error(why))?;
    call.task(CvTask { folds, table }, None, vec![input])
}

struct CvTask {
    folds: CrossValidationCall,
    table: CvTable,
}

impl Task for CvTask {
    fn schema(&self) -> SchemaRef {
        self.table.schema()
    }

    fn shard_keys(&self) -> Option<ShardKeys> {
        Some(self.folds.all.shard_keys())
    }

    fn run(&self, job: Job) -> Result<Vec<RecordBatch>> {
        self.folds.run(job, |fold, job| Ok(vec![self.table.rows(fold, &job.cancel).executing()?]))
    }
}
