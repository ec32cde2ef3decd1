//! The table function `gbdt_roc`.

use arrow_gbdt::EvalRequest;

use super::Function;
use crate::calls::evaluate;

pub(super) const FUNCTION: Function = Function {
    name: "gbdt_roc",
    positional: &["model", "input"],
    named: "by prefix label weight group event label_upper rounds unseen offset device",
    has_side_effect: false,
    plan: |call| evaluate::plan(call, |_| Ok((EvalRequest::Roc, None))),
    summary: "Gives a classifier's ROC and precision-recall curves.",
    details: DETAILS,
};

const DETAILS: &str = r"
```sql
SELECT threshold, tpr, precision FROM gbdt_roc('late', flights) WHERE fpr <= 0.1 ORDER BY tpr DESC LIMIT 1;
```

The result has a row for each distinct probability: that `threshold`, and the `tpr` (recall), `fpr` and `precision` of predicting the
`class` at or above it. The class is the positive one or, with more than two, each in turn against the rest. A curve starts at a threshold
of infinity, where precision is NULL. `true_positives`, `false_positives`, `false_negatives` and `true_negatives` count the rows, by their weights if they have any.

The other arguments are [`gbdt_confusion`](#gbdt_confusion)'s, without `threshold`.
";
