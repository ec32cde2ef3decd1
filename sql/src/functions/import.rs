//! The table function `gbdt_import`.

use arrow_gbdt::{ImportOptions, Model};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, ScalarValue, exec_datafusion_err};
use datafusion::logical_expr::LogicalPlan;

use super::Function;
use crate::arguments::Call;
use crate::arguments::model_file::ModelFile;
use crate::arguments::new_model::NewModel;
use crate::arguments::value::{AsText, ByName};
use crate::calls::summary::ModelRows;
use crate::catalog::{ModelName, Origin};
use crate::plan::task::{Job, Task};

pub(super) const FUNCTION: Function = Function {
    name: "gbdt_import",
    positional: &["model", "path"],
    named: "replace features categories classes missing rounds label offset",
    has_side_effect: true,
    plan,
    summary: "Reads a model from a file of ours, XGBoost's or LightGBM's.",
    details: DETAILS,
};

const DETAILS: &str = r"
```sql
SELECT * FROM gbdt_import('restored', 'late.gbdt');
SELECT * FROM gbdt_import('from_xgboost', 'late.json', classes => [false, true], label => 'is_late', rounds => 'all');
```

The path is as for [`gbdt_export`](#gbdt_export); `replace` and the result are as for [`gbdt_train`](#gbdt_train).
`features`, `categories`, `classes`, `missing`, `rounds`, `label` and `offset` supply
[what another library's file does not say](models.md#import). Categories go by feature: `{region: ['north', 'south']}`.
";

fn plan(call: &mut Call) -> Result<LogicalPlan> {
    let (target, file) = (NewModel::arguments(call)?, ModelFile::argument(call)?);
    let mut options = ImportOptions::default();
    options.features = call.optional(&["features"])?;
    if let Some(ByName::<Vec<AsText>>(features)) = call.optional(&["categories"])? {
        let texts = |values: Vec<AsText>| values.into_iter().map(|value| value.0).collect();
        options.categories = features.into_iter().map(|(name, of)| (name, texts(of))).collect();
    }
    let classes = call.optional::<Vec<ScalarValue>>(&["classes"])?.map(ScalarValue::iter_to_array);
    options.classes = classes
        .transpose()
        .map_err(|_| call.error("classes must be a list of values of one type"))?;
    options.missing = call.optional(&["missing"])?;
    options.rounds = call.parsed(&["rounds"])?;
    options.labels = call.optional(&["label"])?.unwrap_or_default();
    options.offset = call.optional(&["offset", "offset_column"])?;
    call.finish()?;
    target.check(&call.catalog)?;
    call.task(ImportTask { target, file, options }, None, Vec::new())
}

struct ImportTask {
    target: NewModel,
    file: ModelFile,
    options: ImportOptions,
}

impl Task for ImportTask {
    fn schema(&self) -> SchemaRef {
        ModelRows::summary(&[]).schema()
    }

    fn acts_on(&self) -> Option<&ModelName> {
        Some(&self.target.name)
    }

    fn run(&self, job: Job) -> Result<Vec<RecordBatch>> {
        let imported = Model::import(&self.file.read(&job.context)?, &self.options)
            .map_err(|why| exec_datafusion_err!("cannot import '{}': {why}", self.file.path))?;
        let origin = Origin { warnings: imported.warnings, ..Origin::default() };
        ModelRows::summary(&[self.target.put(&job, imported.model, origin)?]).finish()
    }
}
