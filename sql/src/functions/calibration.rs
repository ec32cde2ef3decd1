//! The table function `gbdt_calibration`.

use arrow_gbdt::{Buckets, EvalRequest};

use super::Function;
use crate::calls::evaluate;

pub(super) const FUNCTION: Function = Function {
    name: "gbdt_calibration",
    positional: &["model", "input"],
    named: "by buckets strategy prefix label weight group event label_upper rounds unseen offset device",
    has_side_effect: false,
    plan: |call| {
        let count = call.optional(&["buckets"])?.unwrap_or(10);
        let buckets = Buckets { count, spacing: call.parsed(&["strategy"])? };
        evaluate::plan(call, |_| Ok((EvalRequest::Calibration(buckets), None)))
    },
    summary: "Compares what was predicted with what happened, in buckets of the prediction.",
    details: DETAILS,
};

const DETAILS: &str = r"
```sql
SELECT bucket, rows, predicted, observed FROM gbdt_calibration('late', flights, buckets => 5);
```

| argument | meaning |
|---|---|
| `buckets` | how many: 10 by default, and at most 10,000 |
| `strategy` | `'uniform'` for equal widths, the default for probabilities; `'quantile'` for equal counts of rows, the default otherwise |

In a well calibrated model, `predicted` and `observed` are close in every bucket. The result has a row for each `output`, and each bucket that is not empty:

| column | meaning |
|---|---|
| `bucket`, `rows` | its number, from 1, and how many rows it has |
| `lower`, `upper` | it holds the predictions above `lower` and up to `upper`; the first holds `lower` too |
| `predicted` | the weighted mean of those predictions |
| `observed` | the class's share of the rows, the mean label or, for a quantile, that quantile of the labels |

The other arguments are [`gbdt_roc`](#gbdt_roc)'s. Survival and ranking models have no calibration.
";
