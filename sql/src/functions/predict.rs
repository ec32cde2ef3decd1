//! The table function `gbdt_predict`.

use arrow_gbdt::internal::ResultColumn;
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;

use super::Function;
use crate::arguments::Call;
use crate::calls::score::ScoreCall;
use crate::error::Phase;

pub(super) const FUNCTION: Function = Function {
    name: "gbdt_predict",
    positional: &["model", "input"],
    named: "coverage threshold all_classes prefix rounds unseen offset device",
    has_side_effect: false,
    plan,
    summary: "Adds a prediction to each row.",
    details: DETAILS,
};

const DETAILS: &str = r"
```sql
SELECT flight_id, prediction, probability FROM gbdt_predict('late', schedule, threshold => 0.3);
SELECT flight_id, prediction_set FROM gbdt_predict('late', schedule, coverage => 0.9);
```

The result has the input's columns, and then:

| column | meaning |
|---|---|
| `prediction` | for a classifier, a class in the label's own type; for Cox, a hazard ratio; for AFT, a time |
| `probability` | classifiers only: that of the positive class or, with more than two classes, of the predicted one |
| `prediction_lower`, `prediction_upper` | with `coverage => 0.9`: an [interval](intervals.md) that holds the label of that share of new rows |
| `prediction_set` | for a classifier, in their place: a list of classes that does so |
| `probabilities` | with `all_classes => true`: a list of `{class, probability, raw_score}` |
| `raw_score` | the score before the link function, of the same class as `probability` |
| `model_version` | the version that scored the row |

Several quantiles or [targets](groups.md) are a column each: `prediction_p10`, `raw_score_p2_5`, `probability_churn`.

These arguments serve `gbdt_explain` and `gbdt_interactions` too:

| argument | meaning |
|---|---|
| `rounds` | uses only the trees of this many first rounds |
| `threshold` | with two classes, the least probability that predicts the positive one; by default [training's](parameters.md#objectives). Not for interactions |
| `unseen` | what a category that training did not see is: `'missing'` (the default) or an `'error'`. Likewise, a group without a model gives NULL or an error |
| `offset` | another column, or a number such as `0`, in place of the offset column of training |
| `prefix` | goes before each result column's name; needed when the input has a column of that name |
| `device` | overrides [`gbdt.device`](sql.md#settings) |
";

fn plan(call: &mut Call) -> Result<LogicalPlan> {
    let mut score = ScoreCall::read(call)?;
    score.read_threshold(call)?;
    let (all_classes, coverage) = (call.flag("all_classes")?, call.optional(&["coverage"])?);
    score.request.options.coverage = coverage;
    let results = ResultColumn::of_predictions(score.model.model(), all_classes, coverage);
    score.plan(call, results.planning()?)
}
