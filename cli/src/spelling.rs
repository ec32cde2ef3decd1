//! Text for the values that Arrow's writers do not write as people and models know them.
//!
//! They write a UUID as bare hexadecimal, and no list in CSV. They fail on the dates that DuckDB and
//! PostgreSQL call `infinity` and `-infinity`: the greatest value of the type, and its negative.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringArray, StringBuilder};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::{Result, ScalarValue, config, internal_err};
use datafusion::logical_expr::{
    ColumnarValue, LogicalPlan, LogicalPlanBuilder, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
};
use datafusion::prelude::{Expr, lit};
use uuid::Uuid;

/// The type of a UUID in Arrow, and of one read from Parquet.
const UUID: DataType = DataType::FixedSizeBinary(16);

/// The stored value that means `infinity`, if `data_type` has one.
fn infinity(data_type: &DataType) -> Option<u64> {
    match data_type {
        DataType::Date32 => Some(i32::MAX as u64),
        DataType::Timestamp(..) => Some(i64::MAX as u64),
        _ => None,
    }
}

/// `plan` with its UUIDs, dates and timestamps as text.
pub fn spell_columns(plan: LogicalPlan, format: &config::FormatOptions) -> Result<LogicalPlan> {
    let is_spelled = |data_type: &DataType| *data_type == UUID || infinity(data_type).is_some();
    if !plan.schema().fields().iter().any(|field| is_spelled(field.data_type())) {
        return Ok(plan);
    }
    let columns = plan.schema().iter().map(|(table, field)| {
        let column = Expr::from((table, field));
        let pattern = match field.data_type() {
            other if !is_spelled(other) => return column,
            DataType::Timestamp(_, Some(_)) => &format.timestamp_tz_format,
            DataType::Timestamp(_, None) => &format.timestamp_format,
            _ => &format.date_format,
        };
        spelled(column, pattern.clone()).alias_qualified(table.cloned(), field.name())
    });
    let columns: Vec<_> = columns.collect();
    LogicalPlanBuilder::from(plan).project(columns)?.build()
}

/// A UUID, date, timestamp, list or map as text. `pattern` is a date's or a timestamp's format.
pub fn spelled(value: Expr, pattern: Option<String>) -> Expr {
    function().call(vec![value, lit(ScalarValue::Utf8(pattern))])
}

/// The function that [`spelled`] calls. A plan names it to a worker, which must have it too.
pub fn function() -> ScalarUDF {
    Spell(Signature::any(2, Volatility::Immutable)).into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Spell(Signature);

impl ScalarUDFImpl for Spell {
    fn name(&self) -> &str {
        "gbdt_spell"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Utf8)
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [values, ColumnarValue::Scalar(ScalarValue::Utf8(pattern))] = &args.args[..] else {
            return internal_err!("gbdt_spell takes values and a constant pattern");
        };
        let (values, pattern) = (values.to_array(args.number_rows)?, pattern.as_deref());
        let format = FormatOptions::new()
            .with_null("NULL")
            .with_date_format(pattern)
            .with_timestamp_format(pattern)
            .with_timestamp_tz_format(pattern);
        Ok(ColumnarValue::Array(match values.data_type().is_nested() {
            true => Arc::new(as_in_a_table(&values, &format)?),
            false => spell(&values, &format)?,
        }))
    }
}

/// A column of UUIDs, dates or timestamps as text, and any other as it is.
pub fn spell(column: &ArrayRef, format: &FormatOptions) -> Result<ArrayRef> {
    Ok(match infinity(column.data_type()) {
        Some(infinity) => Arc::new(dates(column, infinity, format)?),
        None if *column.data_type() == UUID => Arc::new(uuids(column)),
        None => Arc::clone(column),
    })
}

/// UUIDs in lower case and with hyphens.
fn uuids(column: &dyn Array) -> StringArray {
    let text = |bytes: Option<&[u8]>| Some(Uuid::from_slice(bytes?).ok()?.to_string());
    column.as_fixed_size_binary().iter().map(text).collect()
}

fn dates(column: &dyn Array, infinity: u64, format: &FormatOptions) -> Result<StringArray> {
    let (stored, formatter) =
        (cast(column, &DataType::Int64)?, ArrayFormatter::try_new(column, format)?);
    let mut texts = StringBuilder::new();
    for (row, stored) in stored.as_primitive::<Int64Type>().iter().enumerate() {
        match stored {
            None => texts.append_null(),
            Some(stored) if stored.unsigned_abs() >= infinity => {
                texts.append_value(if stored > 0 { "infinity" } else { "-infinity" });
            }
            Some(_) => {
                formatter.value(row).write(&mut texts)?;
                texts.append_value("");
            }
        }
    }
    Ok(texts.finish())
}

/// Lists or maps as the text that a table shows.
fn as_in_a_table(column: &dyn Array, format: &FormatOptions) -> Result<StringArray> {
    let formatter = ArrayFormatter::try_new(column, format)?;
    let text = |row| column.is_valid(row).then(|| formatter.value(row).try_to_string()).transpose();
    Ok((0..column.len()).map(text).collect::<Result<_, _>>()?)
}
