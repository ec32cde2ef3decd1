//! The table function `gbdt_models`.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use datafusion::arrow::array::{BooleanArray, RecordBatch, TimestampMillisecondArray};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;

use super::Function;
use crate::arguments::Call;
use crate::calls::summary::ModelRows;
use crate::catalog::Entry;
use crate::plan::task::{Job, Task};

pub(super) const FUNCTION: Function = Function {
    name: "gbdt_models",
    positional: &[],
    named: "",
    has_side_effect: false,
    plan,
    summary: "Lists every version of every model.",
    details: DETAILS,
};

const DETAILS: &str = r"
```sql
SELECT model, version, is_current, validation_score, device, seconds, parameters FROM gbdt_models();
```

The result has [`gbdt_train`](#gbdt_train)'s columns, and `is_current`, `checksum`, `created_at`, `parameters` (JSON) and `aliases`.
The parameters are the values that were used, whether given, chosen or by default. A blend's are its heaviest member's.
";

fn plan(call: &mut Call) -> Result<LogicalPlan> {
    call.task(ModelsTask, None, Vec::new())
}

struct ModelsTask;

impl Task for ModelsTask {
    fn schema(&self) -> SchemaRef {
        rows(&[], &HashMap::new()).schema()
    }

    fn run(&self, job: Job) -> Result<Vec<RecordBatch>> {
        let (catalog, mut aliases) = (&job.settings()?.catalog, HashMap::new());
        let entries = catalog.list()?;
        for versions in entries.chunk_by(|a, b| a.name == b.name) {
            aliases.insert(&*versions[0].name, catalog.aliases(&versions[0].name)?);
        }
        rows(&entries, &aliases).finish()
    }
}

/// The result's rows for `entries`, which are in order of name and version. `aliases` is by name.
fn rows<'a>(
    entries: &'a [Arc<Entry>],
    aliases: &HashMap<&str, BTreeMap<String, u64>>,
) -> ModelRows<'a> {
    let is_last = |i: usize| entries.get(i + 1).is_none_or(|next| next.name != entries[i].name);
    let is_current = BooleanArray::from((0..entries.len()).map(is_last).collect::<Vec<_>>());
    let ages = entries.iter().map(|entry| entry.created_at.duration_since(UNIX_EPOCH).ok());
    let created_at: TimestampMillisecondArray =
        ages.map(|age| Some(age?.as_millis() as i64)).collect();
    ModelRows::summary(entries)
        .column("is_current", Arc::new(is_current))
        .text("checksum", |entry| Some(entry.model.checksum()))
        .column("created_at", Arc::new(created_at.with_timezone_utc()))
        .text("parameters", |entry| Some(entry.model.parameters().to_owned()))
        .text("aliases", |entry| {
            let own =
                aliases[&*entry.name].iter().filter(|(_, version)| **version == entry.version);
            own.map(|(alias, _)| alias.clone()).reduce(|all, alias| all + ", " + &alias)
        })
}
