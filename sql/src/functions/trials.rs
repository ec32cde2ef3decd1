//! The table function `gbdt_trials`.

use arrow_gbdt::Model;

use super::Function;
use crate::calls::model_table;

pub(super) const FUNCTION: Function = Function {
    name: "gbdt_trials",
    positional: &["model"],
    named: "",
    has_side_effect: false,
    plan: |call| model_table::plan(call, Model::trials_table),
    summary: "Lists the candidates that training tried.",
    details: DETAILS,
};

const DETAILS: &str = r"
```sql
SELECT weight, validation_score, rounds, parameters FROM gbdt_trials('late') ORDER BY validation_score;
```

The result has a row for each candidate of the model's [search](search.md), and none if it had no search:

| column | meaning |
|---|---|
| `trial`, `parameters` | its number, from 1, and what it was tried with, as JSON. There, `rounds` is the most that it could run |
| `rows`, `folds` | the rows that it was tried on, which may be a sample, and on how many folds of them |
| `rounds` | the mean of its best round in each fold |
| `metric`, `first_score` | the metric that chose, and its value on the first folds, which every candidate runs |
| `validation_score` | its value on all folds, or NULL if the candidate was dropped after the first |
| `weight` | its share of the model's raw score |
";
