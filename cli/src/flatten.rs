//! Results without structs, lists and maps, which CSV cannot hold.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::{is_null, nullif};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::Result;
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::prelude::ident;
use futures::{StreamExt, TryStreamExt, stream};

use crate::spelling::spell;

/// `plan` with a column for each field of a struct, named `a.b`. A list or a map is the text that a table shows.
///
/// It scans the batches of the finished query, since planning an expression for each field takes the
/// square of their number.
pub async fn flat(plan: LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
    if !plan.schema().fields().iter().any(|field| field.data_type().is_nested()) {
        return Ok(plan);
    }
    let empty = RecordBatch::new_empty(Arc::clone(plan.schema().inner()));
    let mut columns = Vec::new();
    for ((table, field), column) in plan.schema().iter().zip(empty.columns()) {
        let own = leaves(column, field.name())?.into_iter();
        columns.extend(own.map(|(name, leaf)| (table.cloned(), name, leaf.data_type().clone())));
    }
    // The columns of two tables may share a name, which those of one scan cannot.
    let is_distinct =
        HashSet::<_>::from_iter(columns.iter().map(|it| &it.1)).len() == columns.len();
    let fields = columns.iter().enumerate().map(|(position, (_, name, data_type))| {
        let name = if is_distinct { name.clone() } else { position.to_string() };
        Field::new(name, data_type.clone(), true)
    });
    let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
    let query = state.create_physical_plan(&plan).await?;
    let table =
        StreamingTable::try_new(schema.clone(), vec![Arc::new(Flattened { query, schema })])?;
    let scan = LogicalPlanBuilder::scan("result", provider_as_source(Arc::new(table)), None)?;
    if is_distinct {
        return scan.build();
    }
    let named = columns.into_iter().enumerate();
    scan.project(
        named.map(|(at, (table, name, _))| ident(at.to_string()).alias_qualified(table, name)),
    )?
    .build()
}

#[derive(Debug)]
struct Flattened {
    query: Arc<dyn ExecutionPlan>,
    schema: SchemaRef,
}

impl PartitionStream for Flattened {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let schema = self.schema.clone();
        let flatten = move |batch: Result<RecordBatch>| {
            let (batch, mut columns) = (batch?, Vec::new());
            for column in batch.columns() {
                columns.extend(leaves(column, "")?.into_iter().map(|(_, leaf)| leaf));
            }
            let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &rows)?)
        };
        let batches = stream::iter([execute_stream(self.query.clone(), context)]).try_flatten();
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches.map(flatten)))
    }
}

/// The flat columns in `values`, each with its path. The fields of a struct that is NULL are NULL.
fn leaves(values: &ArrayRef, path: &str) -> Result<Vec<(String, ArrayRef)>> {
    let Some(parent) = values.as_struct_opt() else {
        let leaf =
            if values.data_type().is_nested() { spell(values, None)? } else { values.clone() };
        return Ok(vec![(path.to_owned(), leaf)]);
    };
    let (mut all, absent) = (Vec::new(), is_null(parent)?);
    for (field, column) in parent.fields().iter().zip(parent.columns()) {
        let is_whole = parent.null_count() == 0 || column.data_type().is_null();
        let column = if is_whole { column.clone() } else { nullif(column, &absent)? };
        all.extend(leaves(&column, &format!("{path}.{}", field.name()))?);
    }
    Ok(all)
}
