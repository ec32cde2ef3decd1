//! The table function `gbdt_drift`.

use std::sync::Arc;

use arrow_gbdt::DriftOptions;
use arrow_gbdt::internal::drift_schema;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};

use super::Function;
use crate::arguments::Call;
use crate::as_trained::scored_fields;
use crate::calls::result_names::rename_results;
use crate::catalog::ModelRef;
use crate::error::Phase;
use crate::memory::SessionPool;
use crate::plan::final_schema;
use crate::plan::task::{Job, Task};
use crate::scoring::changed_schema;

pub(super) const FUNCTION: Function = Function {
    name: "gbdt_drift",
    positional: &["model", "input", "by"],
    named: "by baseline prefix",
    has_side_effect: false,
    plan,
    summary: "Says which features of some rows have moved away from training's.",
    details: DETAILS,
};

const DETAILS: &str = r"
```sql
SELECT feature, psi, missing_share, unseen_share FROM gbdt_drift('late', schedule) WHERE drifted;
SELECT origin, feature, psi FROM gbdt_drift('late', schedule, by => origin, baseline => flights) WHERE feature = 'carrier';
```

It needs no labels, and keeps only counts of the rows. The result has the `by` columns, and then a row for each feature, and
a last one called `(prediction)`. [Drift](monitoring.md#drift) says how the figures are made.

| column | meaning |
|---|---|
| `feature`, `rows` | the feature, and the rows that were compared |
| `psi` | the population stability index |
| `missing_share`, `unseen_share`, `out_of_range_share` | the shares of the rows with no value, with a category that training did not see, and with a number outside training's range |
| `training_missing_share`, `training_unseen_share`, `training_out_of_range_share` | the same of training's rows, or of the baseline |
| `contribution_shift` | how far the feature's mean contribution has moved, in raw-score units |
| `drifted` | whether the change is both large and beyond chance |

| argument | meaning |
|---|---|
| `by` | columns whose values divide the rows into segments, such as months |
| `baseline` | a relation to compare with, in place of training's rows. An imported or older model needs one |
| `prefix` | as for [`gbdt_predict`](#gbdt_predict) |
";

fn plan(call: &mut Call) -> Result<LogicalPlan> {
    let (model, inputs) = (call.model()?, [Some(call.input()?), call.relation("baseline")?]);
    let trained = scored_fields(model.model());
    let inputs = call.drawn_once(inputs.into_iter().flatten().collect())?.into_iter();
    let mut inputs =
        inputs.map(|input| call.as_trained(input, &trained)).collect::<Result<Vec<_>>>()?;
    let (input, _) = call.compute_arguments(inputs.remove(0))?;
    let by: Vec<String> = call.optional(&["by"])?.unwrap_or_default();
    let (columns, baseline) =
        (final_schema(&input)?, inputs.first().map(final_schema).transpose()?);
    let checked =
        drift_schema(model.model(), &columns.into(), &by, baseline.map(Arc::new).as_ref());
    let (result, read) = checked.map_err(|why| call.error(why))?;
    inputs.insert(0, LogicalPlanBuilder::from(input).select(read)?.build()?);

    let ((kept, results), prefix) =
        (result.fields().split_at(by.len()), call.optional(&["prefix"])?);
    let schema = rename_results(call, kept, results, prefix)?;
    call.task(DriftTask { schema, planned: (model.clone(), result), by }, Some(model), inputs)
}

struct DriftTask {
    schema: SchemaRef,
    /// The model when the call was planned, and the schema of its drift.
    planned: (ModelRef, SchemaRef),
    by: Vec<String>,
}

impl Task for DriftTask {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn run(&self, mut job: Job) -> Result<Vec<RecordBatch>> {
        let (input, pool) = (job.inputs.remove(0), SessionPool::new(&job.context));
        let mut options = DriftOptions::default();
        options.baseline =
            job.inputs.pop().map(|rows| rows.keep_all(&pool.reservation)).transpose()?;
        (options.by, options.cancel) = (self.by.clone(), job.cancel.clone());
        let table = job.entry()?.model.drift(input, options).executing()?;
        if table.schema() != self.planned.1 {
            return Err(changed_schema(&self.planned.0));
        }
        Ok(vec![RecordBatch::try_new(self.schema(), table.columns().to_vec())?])
    }
}
