//! The table function `gbdt_drop`.

use std::sync::Arc;

use datafusion::arrow::array::{Int64Array, RecordBatch, StringArray};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;

use super::Function;
use crate::arguments::Call;
use crate::calls::summary::ModelRows;
use crate::catalog::{Dropping, ModelName};
use crate::plan::task::{Job, Task};

pub(super) const FUNCTION: Function = Function {
    name: "gbdt_drop",
    positional: &["model"],
    named: "missing_ok force",
    has_side_effect: true,
    plan,
    summary: "Removes one version of a model, or all of them.",
    details: DETAILS,
};

const DETAILS: &str = r"
```sql
SELECT * FROM gbdt_drop('restored@1');
SELECT * FROM gbdt_drop('from_xgboost');
```

A name without a version removes every version; `missing_ok => true` allows there to be none. A version that has an
[alias](#gbdt_alias) is refused, unless `force => true` removes both. The result has the
`model` and `version` of each that was removed.
";

fn plan(call: &mut Call) -> Result<LogicalPlan> {
    let name = call.model_name()?;
    let dropping = Dropping { missing_ok: call.flag("missing_ok")?, force: call.flag("force")? };
    call.finish()?;
    call.catalog.removable(&name, dropping)?;
    call.task(DropTask { name, dropping }, None, Vec::new())
}

struct DropTask {
    name: ModelName,
    dropping: Dropping,
}

impl Task for DropTask {
    fn schema(&self) -> SchemaRef {
        ModelRows::new(&[]).schema()
    }

    fn acts_on(&self) -> Option<&ModelName> {
        Some(&self.name)
    }

    fn run(&self, job: Job) -> Result<Vec<RecordBatch>> {
        let versions = job.settings()?.catalog.remove(&self.name, self.dropping)?;
        let names = StringArray::from(vec![self.name.name.as_str(); versions.len()]);
        let versions = Int64Array::from_iter_values(versions.into_iter().map(u64::cast_signed));
        Ok(vec![RecordBatch::try_new(self.schema(), vec![Arc::new(names), Arc::new(versions)])?])
    }
}
