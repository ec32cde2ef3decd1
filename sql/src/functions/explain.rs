//! The table function `gbdt_explain`.

use arrow_gbdt::internal::ResultColumn;
use arrow_gbdt::{Method, ScoreColumn};
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;

use super::Function;
use crate::arguments::Call;
use crate::arguments::value::ByName;
use crate::calls::score::ScoreCall;
use crate::error::Phase;

pub(super) const FUNCTION: Function = Function {
    name: "gbdt_explain",
    positional: &["model", "input"],
    named: "top_k direction output groups method background threshold prefix rounds unseen offset device",
    has_side_effect: false,
    plan,
    summary: "Says what each feature contributed to each prediction.",
    details: DETAILS,
};

const DETAILS: &str = r"
```sql
SELECT flight_id, feature, feature_value, contribution FROM gbdt_explain('late', schedule, top_k => 3);

SELECT feature, avg(contribution) AS against_january
FROM gbdt_explain('late', schedule, background => (SELECT * FROM flights WHERE month = 1 LIMIT 50))
GROUP BY feature;

SELECT flight_id, feature AS reason
FROM gbdt_explain('late', schedule, top_k => 1, direction => 'up', groups => {route: [origin, dest, distance], date: [month, day]});
```

A feature's *contribution* is how far it moved the row's raw score from the *baseline*, which is the score of an average row.
[Methods](scoring.md#methods) says how it is computed.

The result has a row for each input row, output and feature: the input's columns, those below, and
`gbdt_predict`'s, where `raw_score` is that output's.

| column | meaning |
|---|---|
| `input_row` | unique to the input row within this call, but not repeatable: join on your own key |
| `output` | the class (the positive one, of two), the quantile (`p10`), or else the name of the label, or of one of several |
| `feature`, `feature_value`, `feature_number` | the feature, and its value as text and, if it is numeric, as a number |
| `contribution`, `baseline` | in raw-score units; the contributions and the baseline add up to `raw_score` |
| `feature_rank` | by the contribution's size, from 1; ties go to the earlier feature |

| argument | meaning |
|---|---|
| `method` | `'shap'` (exact, the default), `'interventional'` (the default with a background) or `'approximate'` (Saabas) |
| `background` | a relation: the rows that interventional SHAP compares with |
| `top_k` | keeps only this many of the largest contributions, for each row and output |
| `direction` | `'up'` keeps only the contributions that raise the score, and `'down'` those that lower it, so a row may have fewer than `top_k`, or none |
| `groups` | reason codes: a struct of lists of features, or of columns for all their features. Each is added up before the ranking, and has no value. Other features stand for themselves |
| `output` | explains only this output |
";

fn plan(call: &mut Call) -> Result<LogicalPlan> {
    let mut score = ScoreCall::read(call)?;
    score.read_ranking(call, ScoreColumn::Reasons)?;
    let groups = call.optional(&["groups"])?;
    score.request.options.groups = groups.map_or(Vec::new(), |ByName(groups)| groups);
    score.background = call.relation("background")?;
    let method = &mut score.request.options.method;
    match (*method, score.background.is_some()) {
        (None | Some(Method::Interventional), true) => *method = Some(Method::Interventional),
        (Some(Method::Interventional), false) => {
            return Err(call.error("method 'interventional' needs background => a relation"));
        }
        (Some(_), true) => {
            return Err(call.error("only method 'interventional' takes a background"));
        }
        (_, false) => {}
    }
    score.read_threshold(call)?;
    let results = ResultColumn::of_reasons(score.model.model()).planning()?;
    score.plan(call, results)
}
