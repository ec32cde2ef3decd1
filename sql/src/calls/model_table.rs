//! The plan of the functions that show a model as a table, such as `gbdt_trees`.

use std::sync::Arc;

use arrow_gbdt::Model;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;

use crate::arguments::Call;
use crate::catalog::ModelRef;
use crate::error::Phase;
use crate::plan::task::{Job, Task};
use crate::scoring::changed_schema;

/// A method of the engine that shows a model as a table.
type ModelTable = fn(&Model) -> arrow_gbdt::Result<RecordBatch>;

/// Plans a call whose result is `table` of its model.
pub fn plan(call: &mut Call, table: ModelTable) -> Result<LogicalPlan> {
    let model = call.model()?;
    let schema = table(model.model()).planning()?.schema();
    call.task(ModelTableTask { table, schema, planned: model.clone() }, Some(model), Vec::new())
}

struct ModelTableTask {
    table: ModelTable,
    /// The table's schema for the `planned` model. One of other targets or groups has another.
    schema: SchemaRef,
    planned: ModelRef,
}

impl Task for ModelTableTask {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn run(&self, job: Job) -> Result<Vec<RecordBatch>> {
        let table = (self.table)(&job.entry()?.model).executing()?;
        if table.schema() == self.schema {
            Ok(vec![table])
        } else {
            Err(changed_schema(&self.planned))
        }
    }
}
