//! The table function `gbdt_groups`.

use arrow_gbdt::Model;
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;

use super::Function;
use crate::arguments::Call;
use crate::calls::model_table;

pub(super) const FUNCTION: Function = Function {
    name: "gbdt_groups",
    positional: &["model"],
    named: "",
    has_side_effect: false,
    plan,
    summary: "Lists the groups of a model that was trained with `partition_by`.",
    details: DETAILS,
};

const DETAILS: &str = r"
```sql
SELECT * FROM gbdt_train('by_origin', flights, label => is_late, partition_by => origin,
                         exclude => [flight_id], rounds => 10);
SELECT origin, rows, train_score, error FROM gbdt_groups('by_origin');
```

The result has a row for each [group](groups.md#a-model-for-each-group): its key, [`gbdt_train`](#gbdt_train)'s columns from `rows` to
`constant_score`, and the `error` of one that could not be trained.
";

fn plan(call: &mut Call) -> Result<LogicalPlan> {
    model_table::plan(call, Model::groups_table)
}
