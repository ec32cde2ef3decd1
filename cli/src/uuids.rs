//! UUID columns as the text by which models know them, where Arrow would write bare hexadecimal.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, StringArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::{ColumnarValue, LogicalPlan, LogicalPlanBuilder, Volatility};
use datafusion::prelude::{Expr, create_udf};
use uuid::Uuid;

/// The type of a UUID in Arrow, and of one read from Parquet.
const UUID: DataType = DataType::FixedSizeBinary(16);

/// `plan` with each UUID column as text, in lower case and with hyphens.
pub fn as_text(plan: LogicalPlan) -> Result<LogicalPlan> {
    if !plan.schema().fields().iter().any(|field| *field.data_type() == UUID) {
        return Ok(plan);
    }
    let to_text =
        create_udf("uuid_text", vec![UUID], DataType::Utf8, Volatility::Immutable, Arc::new(text));
    let columns = plan.schema().iter().map(|(table, field)| {
        let column = Expr::from((table, field));
        match *field.data_type() == UUID {
            true => to_text.call(vec![column]).alias_qualified(table.cloned(), field.name()),
            false => column,
        }
    });
    let columns: Vec<_> = columns.collect();
    LogicalPlanBuilder::from(plan).project(columns)?.build()
}

fn text(arguments: &[ColumnarValue]) -> Result<ColumnarValue> {
    let uuids = &ColumnarValue::values_to_arrays(arguments)?[0];
    let text = |bytes: Option<&[u8]>| Some(Uuid::from_slice(bytes?).ok()?.to_string());
    let texts: StringArray = uuids.as_fixed_size_binary().iter().map(text).collect();
    Ok(ColumnarValue::Array(Arc::new(texts)))
}
