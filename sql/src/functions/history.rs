//! The table function `gbdt_history`.

use arrow_gbdt::Model;

use super::Function;
use crate::calls::model_table;

pub(super) const FUNCTION: Function = Function {
    name: "gbdt_history",
    positional: &["model"],
    named: "",
    has_side_effect: false,
    plan: |call| model_table::plan(call, Model::history_table),
    summary: "Gives the metrics after each round of training.",
    details: DETAILS,
};

const DETAILS: &str = r"
```sql
SELECT round, value FROM gbdt_history('by_hand') WHERE dataset = 'validation';
```

The result has a row for each `round` (from 1), `dataset` (`'train'` or `'validation'`) and `metric`, with its `value`.
A [blend](search.md#the-model) has rows for up to 20 of its rounds, and the last is among them.
";
