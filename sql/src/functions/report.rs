//! The table function `gbdt_report`.

use arrow_gbdt::Device;
use arrow_gbdt::internal::expression_columns;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;
use gbdt_report::ReportOptions;

use super::Function;
use crate::arguments::Call;
use crate::arguments::model_file::ModelFile;
use crate::as_trained::all_fields;
use crate::calls::summary::ModelRows;
use crate::calls::{evaluate, score};
use crate::catalog::ModelName;
use crate::error::Phase;
use crate::memory::SessionPool;
use crate::plan::input::expected_rows;
use crate::plan::task::{Job, Task};

pub(super) const FUNCTION: Function = Function {
    name: "gbdt_report",
    positional: &["model", "input", "path"],
    named: "by baseline threshold title replace label weight group event label_upper rounds unseen offset device",
    has_side_effect: true,
    plan,
    summary: "Writes a reviewer's page about a model and some rows.",
    details: DETAILS,
};

const DETAILS: &str = r"
```sql
SELECT * FROM gbdt_report('late', flights, 'late.html', by => origin, threshold => 0.3);
```

[The report](monitoring.md#the-report) says what is on the page. The path and the result are as for [`gbdt_export`](#gbdt_export).

| argument | meaning |
|---|---|
| `by` | columns, each of which gets a table of the metrics for each of its values |
| `baseline` | as for [`gbdt_drift`](#gbdt_drift) |
| `title` | what the page calls the model |
| `replace` | `true` overwrites a file |
| `label`, `weight`, `threshold` and the like | as for [`gbdt_evaluate`](#gbdt_evaluate) |
";

fn plan(call: &mut Call) -> Result<LogicalPlan> {
    let (model, file) = (call.model()?, ModelFile::argument(call)?);
    let (inputs, trained) =
        ([Some(call.input()?), call.relation("baseline")?], all_fields(model.model()));
    let inputs = call.drawn_once(inputs.into_iter().flatten().collect())?.into_iter();
    let mut inputs =
        inputs.map(|input| call.as_trained(input, &trained)).collect::<Result<Vec<_>>>()?;
    let (input, _) = call.compute_arguments(inputs.remove(0))?;
    inputs.insert(0, call.recompute(input, expression_columns(model.model()))?);

    let mut options =
        ReportOptions::new(call.optional(&["title"])?.unwrap_or(model.name.name.clone()));
    let request = score::request(call)?;
    (options.scoring, options.label_columns) = (request.options, evaluate::label_columns(call)?);
    options.scoring.threshold = call.optional(&["threshold"])?;
    call.read(&["by"], &mut options.by)?;
    let (name, replace) = (model.name.clone(), call.flag("replace")?);
    call.task(
        ReportTask { name, file, replace, device: request.device, options },
        Some(model),
        inputs,
    )
}

struct ReportTask {
    name: ModelName,
    file: ModelFile,
    replace: bool,
    device: Option<Device>,
    options: ReportOptions,
}

impl Task for ReportTask {
    fn schema(&self) -> SchemaRef {
        ModelRows::of_file(&[], &self.file.path, 0, &[]).schema()
    }

    fn acts_on(&self) -> Option<&ModelName> {
        Some(&self.name)
    }

    fn run(&self, mut job: Job) -> Result<Vec<RecordBatch>> {
        let (input, pool) = (job.inputs.remove(0), SessionPool::new(&job.context));
        let mut options = self.options.clone();
        options.baseline =
            job.inputs.pop().map(|rows| rows.keep_all(&pool.reservation)).transpose()?;
        (options.scoring.device, options.scoring.cancel) =
            (job.settings()?.device(self.device), job.cancel.clone());
        options.scoring.expected_rows = expected_rows(&input.plan, options.scoring.device)?;
        let entry = job.entry()?;
        let event = if entry.origin.device.is_some() { "trained" } else { "imported" };
        options.origin.version =
            options.title.split('@').take(1).any(|it| it == entry.name).then_some(entry.version);
        options.origin.date = Some((event.into(), entry.created_at));
        options.origin.warnings.clone_from(&entry.origin.warnings);

        let report = gbdt_report::report(&entry.model, input, &options).executing()?;
        let size = report.html.len();
        self.file.write(&job.context, report.html.into(), self.replace)?;
        job.warn(&report.warnings);
        ModelRows::of_file(job.model.as_slice(), &self.file.path, size, &report.warnings).finish()
    }
}
