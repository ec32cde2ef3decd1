//! The table function `gbdt_features`.

use arrow_gbdt::Model;

use super::Function;
use crate::calls::model_table;

pub(super) const FUNCTION: Function = Function {
    name: "gbdt_features",
    positional: &["model"],
    named: "",
    has_side_effect: false,
    plan: |call| model_table::plan(call, Model::features_table),
    summary: "Describes each feature as training saw it.",
    details: DETAILS,
};

const DETAILS: &str = r"
```sql
SELECT feature, type, missing_fraction FROM gbdt_features('late');
```

The result has a row for each `feature`, with its `type`, `min`, `max`, `missing_fraction` and `categories` (a count).
For dates and timestamps, whose `min` and `max` are microseconds, `min_date` and `max_date` show them as text, in the column's time zone.
";
