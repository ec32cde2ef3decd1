//! The table function `gbdt_interactions`.

use arrow_gbdt::ScoreColumn;
use arrow_gbdt::internal::ResultColumn;
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;

use super::Function;
use crate::arguments::Call;
use crate::calls::score::ScoreCall;

pub(super) const FUNCTION: Function = Function {
    name: "gbdt_interactions",
    positional: &["model", "input"],
    named: "top_k direction output method prefix rounds unseen offset device",
    has_side_effect: false,
    plan,
    summary: "Says what each pair of features contributed to each prediction.",
    details: DETAILS,
};

const DETAILS: &str = r"
```sql
SELECT flight_id, feature, other_feature, contribution FROM gbdt_interactions('late', schedule, top_k => 5);
```

The result has a row for each input row, output and unordered pair of features: the input's columns, `input_row`, `output`,
`feature`, `other_feature`, `contribution`, `baseline` and `model_version`. A pair's row holds the whole of the
effect that the two have together, and a row with `feature = other_feature` holds the effect of that feature alone.

`method` is `'shap'` or `'taylor'` (Shapley-Taylor);
`top_k`, `direction` and `output` are as for [`gbdt_explain`](#gbdt_explain).
";

fn plan(call: &mut Call) -> Result<LogicalPlan> {
    let mut score = ScoreCall::read(call)?;
    score.read_ranking(call, ScoreColumn::TopInteractions)?;
    score.plan(call, ResultColumn::of_interactions())
}
