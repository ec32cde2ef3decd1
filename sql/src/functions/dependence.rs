//! The table function `gbdt_dependence`.

use std::sync::Arc;

use arrow_gbdt::{DependenceOptions, ScoreColumn};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::{concat_batches, take};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};

use super::Function;
use crate::arguments::Call;
use crate::calls::result_names::rename_results;
use crate::calls::score;
use crate::catalog::ModelRef;
use crate::error::Phase;
use crate::memory::SessionPool;
use crate::plan::final_schema;
use crate::plan::task::{Job, Task};
use crate::scoring::changed_schema;

pub(super) const FUNCTION: Function = Function {
    name: "gbdt_dependence",
    positional: &["model", "input"],
    named: "feature each_row prefix rounds unseen offset device",
    has_side_effect: false,
    plan,
    summary: "Gives the mean prediction, had every row each value of a feature.",
    details: DETAILS,
};

const DETAILS: &str = r"
```sql
SELECT feature_value, prediction FROM gbdt_dependence('late', schedule, feature => sched_dep_time);
SELECT feature_value, other_feature_value, prediction FROM gbdt_dependence('late', schedule, feature => [origin, month]);
SELECT flight_id, feature_number, prediction
FROM gbdt_dependence('late', (SELECT * FROM schedule LIMIT 2), feature => distance, each_row => true);
```

This is *partial dependence*, on a [grid from the training rows](scoring.md#dependence). The result has a row for each point and output:

| column | meaning |
|---|---|
| `output` | as for [`gbdt_explain`](#gbdt_explain) |
| `feature`, `feature_value`, `feature_number` | the feature, and the point's value as text and, if it is numeric, as a number |
| `other_feature`, `other_feature_value`, `other_feature_number` | with two features, the same of the second |
| `prediction` | the mean over the input's rows; for a classifier, of that output's probability |

| argument | meaning |
|---|---|
| `feature` | one feature, or a list of two |
| `each_row` | `true` gives each row its own curve: the result begins with the input's columns and `input_row` |
| `rounds`, `unseen`, `offset`, `prefix` | as for [`gbdt_predict`](#gbdt_predict) |
";

fn plan(call: &mut Call) -> Result<LogicalPlan> {
    let (model, input) = (call.model()?, call.input()?);
    let own_columns = input.schema().fields().len();
    let input = call.as_scored(input, model.model())?;
    let (mut input, _) = call.compute_arguments(input)?;
    let features = call.optional::<Vec<String>>(&["feature", "features"])?;
    let mut options = DependenceOptions::new(
        features.ok_or_else(|| call.error("say which feature to vary: feature => 'name'"))?,
    );
    (options.each_row, options.scoring) = (call.flag("each_row")?, score::request(call)?.options);
    let (prefix, columns) = (call.optional(&["prefix"])?, Arc::new(final_schema(&input)?));
    let blank = model.model().dependence([RecordBatch::new_empty(Arc::clone(&columns))], &options);
    let result = blank.map_err(|why| call.error(why))?.schema();

    let shown = if options.each_row { own_columns } else { 0 };
    if !options.each_row {
        options.scoring.columns = vec![ScoreColumn::Responses];
        let scorer =
            model.model().scorer(Arc::clone(&columns), options.scoring.clone()).planning()?;
        input = LogicalPlanBuilder::from(input).select(scorer.input_columns())?.build()?;
    }
    let schema = rename_results(call, &columns.fields()[..shown], result.fields(), prefix)?;
    call.task(
        DependenceTask { schema, shown, planned: (model.clone(), result), options },
        Some(model),
        vec![input],
    )
}

struct DependenceTask {
    schema: SchemaRef,
    /// How many of the input's columns begin the result.
    shown: usize,
    /// The model when the call was planned, and the schema of its curves.
    planned: (ModelRef, SchemaRef),
    options: DependenceOptions,
}

impl Task for DependenceTask {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn run(&self, mut job: Job) -> Result<Vec<RecordBatch>> {
        let (pool, mut options) = (SessionPool::new(&job.context), self.options.clone());
        let batches = job.inputs.remove(0).keep_all(&pool.reservation)?;
        options.scoring.cancel = job.cancel.clone();
        let model = &job.entry()?.model;
        let curves = job
            .metrics
            .time("scoring_time", || model.dependence(&batches, &options))
            .executing()?;
        if curves.schema() != self.planned.1 {
            return Err(changed_schema(&self.planned.0));
        }
        let mut columns = Vec::new();
        if self.shown > 0 {
            let input = concat_batches(batches[0].schema_ref(), &batches)?;
            for column in &input.columns()[..self.shown] {
                columns.push(take(column, &curves["input_row"], None)?);
            }
        }
        columns.extend_from_slice(curves.columns());
        Ok(vec![RecordBatch::try_new(self.schema(), columns)?])
    }
}
