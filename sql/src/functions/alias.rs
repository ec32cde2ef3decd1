//! The table function `gbdt_alias`.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;

use super::Function;
use crate::arguments::Call;
use crate::catalog::{ModelName, check_alias};
use crate::plan::task::{Job, Task};

pub(super) const FUNCTION: Function = Function {
    name: "gbdt_alias",
    positional: &["model", "alias"],
    named: "remove",
    has_side_effect: true,
    plan,
    summary: "Gives a version of a model a name, such as `prod`, or moves that name.",
    details: DETAILS,
};

const DETAILS: &str = r"
```sql
SELECT * FROM gbdt_alias('late@1', 'prod');
SELECT flight_id, probability FROM gbdt_predict('late@prod', schedule) LIMIT 3;
SELECT * FROM gbdt_alias('late', 'prod', remove => true);
```

The alias then stands for that version wherever a number can: see [Promotion](monitoring.md#promotion). Without a version, it goes to the current one.
`remove => true` deletes it. The result is the `model`, the `alias`, its `version`, and the `previous_version` that it had, if any.
";

fn plan(call: &mut Call) -> Result<LogicalPlan> {
    let (name, alias, removes) =
        (call.model_name()?, call.required::<String>("alias")?, call.flag("remove")?);
    check_alias(&alias)?;
    if !removes {
        call.catalog.get(&name)?;
    } else if name.version.is_some() {
        return Err(call.error(format!("to remove an alias, name the model alone, not '{name}'")));
    }
    call.task(AliasTask { name, alias, removes }, None, Vec::new())
}

struct AliasTask {
    name: ModelName,
    alias: String,
    removes: bool,
}

impl AliasTask {
    fn row(&self, version: Option<u64>, previous: Option<u64>) -> RecordBatch {
        let text = |text: &str| Arc::new(StringArray::from(vec![text])) as ArrayRef;
        let number =
            |it: Option<u64>| Arc::new(Int64Array::from(vec![it.map(u64::cast_signed)])) as _;
        let columns = [
            ("model", text(&self.name.name)),
            ("alias", text(&self.alias)),
            ("version", number(version)),
            ("previous_version", number(previous)),
        ];
        let columns = columns.map(|(name, values)| (name, values, true));
        RecordBatch::try_from_iter_with_nullable(columns).expect("each column has one value")
    }
}

impl Task for AliasTask {
    fn schema(&self) -> SchemaRef {
        self.row(None, None).schema()
    }

    fn acts_on(&self) -> Option<&ModelName> {
        Some(&self.name)
    }

    fn run(&self, job: Job) -> Result<Vec<RecordBatch>> {
        let catalog = &job.settings()?.catalog;
        if self.removes {
            return Ok(vec![
                self.row(None, Some(catalog.remove_alias(&self.name.name, &self.alias)?)),
            ]);
        }
        let (version, previous) = catalog.set_alias(&self.name, &self.alias)?;
        Ok(vec![self.row(Some(version), previous)])
    }
}
