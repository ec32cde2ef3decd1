//! Printing a table at the prompt, where one row that is too wide gets a line for each column.

use std::sync::Arc;
use std::time::Instant;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::arrow::util::pretty::pretty_format_batches_with_options;
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::DataFrame;
use datafusion_cli::print_options::{MaxRows, PrintOptions};
use futures::TryStreamExt;

/// Runs and prints `result`, which was planned from `start` on, in a terminal of this `width`.
pub async fn print(
    result: DataFrame,
    start: Instant,
    printing: &PrintOptions,
    width: usize,
) -> Result<()> {
    let mut printing = printing.clone();
    if let LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) | LogicalPlan::DescribeTable(_) =
        result.logical_plan()
    {
        printing.maxrows = MaxRows::Unlimited;
    }
    let format = result.task_ctx().session_config().options().format.clone();
    let (mut stream, mut batches, mut rows) = (result.execute_stream().await?, Vec::new(), 0);
    while let Some(batch) = stream.try_next().await? {
        let is_shown = !matches!(printing.maxrows, MaxRows::Limited(most) if rows > most);
        rows += batch.num_rows();
        batches.extend((is_shown && batch.num_rows() > 0).then_some(batch));
    }
    let (mut schema, options) = (stream.schema(), FormatOptions::try_from(&format)?);
    if rows == 1 && schema.fields().len() > 2 {
        let table = pretty_format_batches_with_options(&batches, &options)?.to_string();
        if table.lines().next().is_some_and(|rule| rule.len() > width) {
            batches = vec![transposed(&batches[0], &options)?];
            (schema, printing.maxrows) = (batches[0].schema(), MaxRows::Unlimited);
        }
    }
    printing.print_batches(schema, &batches, start, rows, &format)
}

fn transposed(row: &RecordBatch, options: &FormatOptions) -> Result<RecordBatch> {
    let names = row.schema_ref().fields().iter().map(|field| field.name());
    let value = |column: &ArrayRef| {
        Ok(ArrayFormatter::try_new(column, options)?.value(0).try_to_string()?)
    };
    let values = row.columns().iter().map(value).collect::<Result<Vec<_>>>()?;
    let columns = [("column", StringArray::from_iter_values(names)), ("value", values.into())];
    Ok(RecordBatch::try_from_iter(columns.map(|(name, it)| (name, Arc::new(it) as ArrayRef)))?)
}
