//! The table function `gbdt_trees`.

use arrow_gbdt::Model;

use super::Function;
use crate::calls::model_table;

pub(super) const FUNCTION: Function = Function {
    name: "gbdt_trees",
    positional: &["model"],
    named: "",
    has_side_effect: false,
    plan: |call| model_table::plan(call, Model::trees_table),
    summary: "Lists the nodes of every tree.",
    details: DETAILS,
};

const DETAILS: &str = r"
```sql
SELECT node, feature, threshold, categories, leaf_value FROM gbdt_trees('late') WHERE tree = 0;
```

The result has a row for each node: `tree`, `output`, `node`, `depth`, `feature`, `threshold`, `categories`, `left_node`, `right_node`,
`missing_node`, `gain`, `cover`, `leaf_value` and `threshold_date`. Trees and nodes count from 0. Values below `threshold` go left, as do
the `categories`, which are a JSON array. A missing value goes to `missing_node`. `threshold_date` shows the threshold of a date or a timestamp as text.
";
