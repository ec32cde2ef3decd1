//! The table function `gbdt_evaluate`.

use arrow_gbdt::EvalRequest;
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;

use super::Function;
use crate::arguments::Call;
use crate::calls::evaluate;

pub(super) const FUNCTION: Function = Function {
    name: "gbdt_evaluate",
    positional: &["model", "input"],
    named: "by metrics threshold prefix label weight group event label_upper rounds unseen offset device",
    has_side_effect: false,
    plan,
    summary: "Measures a model on rows whose labels are known, overall or by segment.",
    details: DETAILS,
};

const DETAILS: &str = r"
```sql
SELECT origin, rows, metric, value FROM gbdt_evaluate('late', flights, by => origin, metrics => ['auc', 'recall']);
```

| argument | meaning |
|---|---|
| `by` | columns whose values divide the rows into segments |
| `metrics` | [which metrics](evaluation.md#metrics); by default, the usual ones of the model's objective |
| `label`, `weight`, `group`, `event`, `label_upper` | columns in place of training's; `weight => 1` weighs all rows alike |
| `threshold`, `rounds`, `unseen`, `offset`, `device`, and with `by`, `prefix` | as for [`gbdt_predict`](#gbdt_predict) |

The result has the `by` columns, and then:

| column | meaning |
|---|---|
| `output` | the class (the positive one, of two), the quantile, or the label's name; NULL for a value over several |
| `rows` | the segment's rows, without those whose label is NULL or whose weight is 0 |
| `metric`, `value` | the value is NULL where it is not defined, as `auc` is with one class |
| `model_version` | the version that was measured |
";

fn plan(call: &mut Call) -> Result<LogicalPlan> {
    evaluate::plan(call, |call| {
        Ok((EvalRequest::Metrics(evaluate::metrics(call)?), call.optional(&["threshold"])?))
    })
}
