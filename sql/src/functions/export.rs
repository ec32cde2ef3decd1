//! The table function `gbdt_export`.

use arrow_gbdt::Format;
use arrow_gbdt::internal::format_for;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;

use super::Function;
use crate::arguments::Call;
use crate::arguments::model_file::ModelFile;
use crate::calls::summary::ModelRows;
use crate::catalog::ModelName;
use crate::error::Phase;
use crate::plan::task::{Job, Task};

pub(super) const FUNCTION: Function = Function {
    name: "gbdt_export",
    positional: &["model", "path"],
    named: "format replace",
    has_side_effect: true,
    plan,
    summary: "Writes a model to a file, in our format, XGBoost's or ONNX.",
    details: DETAILS,
};

const DETAILS: &str = r"
```sql
SELECT * FROM gbdt_export('late', 'late.gbdt');
SELECT warnings FROM gbdt_export('late', 'late.json', format => 'xgboost');
SELECT bytes FROM gbdt_export('late', 'late.onnx');
```

The path is local, or a URL of an object store that the session has registered. The result is `model`, `version`,
`path`, `bytes` and `warnings`.

| argument | meaning |
|---|---|
| `format` | `'gbdt'`, which keeps everything; [`'xgboost'`](models.md#export-to-xgboost), the default for a path that ends in `.json`; or [`'onnx'`](models.md#export-to-onnx), that for `.onnx` |
| `replace` | `true` overwrites a file |

Our format is never written under another's ending, such as `.txt` or `.pkl`: that is an error.
";

fn plan(call: &mut Call) -> Result<LogicalPlan> {
    let (model, file) = (call.model()?, ModelFile::argument(call)?);
    let format =
        format_for(&file.path, call.parsed(&["format"])?).map_err(|why| call.error(why))?;
    let export =
        ExportTask { name: model.name.clone(), file, format, replace: call.flag("replace")? };
    call.task(export, Some(model), Vec::new())
}

struct ExportTask {
    name: ModelName,
    file: ModelFile,
    format: Format,
    replace: bool,
}

impl Task for ExportTask {
    fn schema(&self) -> SchemaRef {
        ModelRows::of_file(&[], &self.file.path, 0, &[]).schema()
    }

    fn acts_on(&self) -> Option<&ModelName> {
        Some(&self.name)
    }

    fn run(&self, job: Job) -> Result<Vec<RecordBatch>> {
        let exported = job.entry()?.model.export(self.format).executing()?;
        let size = exported.bytes.len();
        self.file.write(&job.context, exported.bytes, self.replace)?;
        job.warn(&exported.warnings);
        ModelRows::of_file(job.model.as_slice(), &self.file.path, size, &exported.warnings).finish()
    }
}
