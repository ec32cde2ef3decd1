//! The table function `gbdt_importance`.

use std::sync::Arc;

use arrow_gbdt::{Importance, ScoreColumn};
use datafusion::arrow::array::{Float64Array, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};

use super::Function;
use crate::arguments::Call;
use crate::calls::score;
use crate::error::Phase;
use crate::plan::input::expected_rows;
use crate::plan::task::{Job, Task};
use crate::scoring::ScoreRequest;

pub(super) const FUNCTION: Function = Function {
    name: "gbdt_importance",
    positional: &["model", "input"],
    named: "rounds unseen offset device",
    has_side_effect: false,
    plan,
    summary: "Says how much each feature matters.",
    details: DETAILS,
};

const DETAILS: &str = r"
```sql
SELECT feature, total_gain, mean_abs_shap FROM gbdt_importance('late', flights) ORDER BY mean_abs_shap DESC;
```

The result has a row for each `feature`:

| column | meaning |
|---|---|
| `splits` | how many splits use it |
| `total_gain`, `total_cover` | by how much those splits reduced training's loss, and how much of its data reached them |
| `mean_abs_shap` | the mean size of its contribution in the input's rows, summed over the outputs |

The input is optional; without one there is no `mean_abs_shap`. With one, `rounds`, `unseen`, `offset` and `device` are as for
[`gbdt_predict`](#gbdt_predict).
";

fn plan(call: &mut Call) -> Result<LogicalPlan> {
    let model = call.model()?;
    let table = model.model().importance_table().planning()?;
    let mut fields = table.schema().fields().to_vec();
    let mut request = ScoreRequest::default();
    let mut inputs = Vec::new();
    if let Some(input) = call.relation("input")? {
        let input = call.as_scored(input, model.model())?;
        let (input, _) = call.compute_arguments(input)?;
        fields.push(Arc::new(Field::new("mean_abs_shap", DataType::Float64, true)));
        request = score::request(call)?;
        request.options.columns = vec![ScoreColumn::Contributions];
        let scorer =
            model.model().scorer(Arc::clone(input.schema().inner()), request.options.clone());
        let read = scorer.map_err(|why| call.error(why))?.input_columns();
        inputs.push(LogicalPlanBuilder::from(input).select(read)?.build()?);
    }
    call.task(
        ImportanceTask { schema: Arc::new(Schema::new(fields)), request },
        Some(model),
        inputs,
    )
}

struct ImportanceTask {
    schema: SchemaRef,
    request: ScoreRequest,
}

impl Task for ImportanceTask {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn run(&self, mut job: Job) -> Result<Vec<RecordBatch>> {
        let model = job.entry()?.model.clone();
        let mut columns = model.importance_table().executing()?.columns().to_vec();
        if let Some(mut input) = job.inputs.pop() {
            let mut options = self.request.options.clone();
            options.device = job.settings()?.device(self.request.device);
            options.expected_rows = expected_rows(&input.plan, options.device)?;
            options.cancel = job.cancel;
            let scorer = model.scorer(input.schema(), options).executing()?;
            job.metrics.ran_on(scorer.device().executing()?);
            let mut importance = Importance::default();
            while let Some(batches) = input.next_rows(scorer.batch_rows().executing()?)? {
                let add = || scorer.add_importance(&batches, &mut importance);
                job.metrics.time("scoring_time", add).executing()?;
            }
            let no_rows = || Float64Array::new_null(model.feature_names().len());
            columns.push(Arc::new(importance.means().map_or_else(no_rows, Float64Array::from)));
        }
        Ok(vec![RecordBatch::try_new(self.schema(), columns)?])
    }
}
