//! The table function `gbdt_confusion`.

use arrow_gbdt::EvalRequest;

use super::Function;
use crate::calls::evaluate;

pub(super) const FUNCTION: Function = Function {
    name: "gbdt_confusion",
    positional: &["model", "input"],
    named: "by threshold prefix label weight group event label_upper rounds unseen offset device",
    has_side_effect: false,
    plan: |call| {
        let threshold = call.optional(&["threshold"])?;
        evaluate::plan(call, |_| Ok((EvalRequest::Confusion, threshold)))
    },
    summary: "Counts a classifier's rows by their class and their predicted class.",
    details: DETAILS,
};

const DETAILS: &str = r"
```sql
SELECT * FROM gbdt_confusion('late', flights, threshold => 0.3);
```

The result has a row for each pair of the classes that occur, as a label or as a prediction: `actual` and `predicted`, in the label's
own type, the number of `rows`, and their total `weight`. It takes `threshold`, and `by`, `label`, `weight`, `rounds`,
`unseen`, `offset` and `device` as [`gbdt_evaluate`](#gbdt_evaluate) does.
";
