//! Text for the values that Arrow's writers do not write as people and models know them.
//!
//! They write a UUID as bare hexadecimal, and no list in CSV. They fail on the dates that DuckDB and
//! PostgreSQL call `infinity` and `-infinity`: the greatest value of the type, and its negative.

use std::fmt::Write;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeBinaryArray, Int64Array, StringArray,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::util::display::{
    ArrayFormatter, ArrayFormatterFactory, DisplayIndex, FormatOptions, FormatResult,
};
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
pub fn infinity(data_type: &DataType) -> Option<i64> {
    match data_type {
        DataType::Date32 => Some(i32::MAX.into()),
        DataType::Timestamp(..) => Some(i64::MAX),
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

/// A UUID, date or timestamp as text. `pattern` is a date's or a timestamp's format.
fn spelled(value: Expr, pattern: Option<String>) -> Expr {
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
        spell(&values.to_array(args.number_rows)?, pattern.as_deref()).map(ColumnarValue::Array)
    }
}

/// The text of `values`, which may be lists or maps too. `pattern` is a date's or a timestamp's format.
pub fn spell(values: &ArrayRef, pattern: Option<&str>) -> Result<ArrayRef> {
    let format = FormatOptions::new()
        .with_null("NULL")
        .with_date_format(pattern)
        .with_timestamp_format(pattern)
        .with_timestamp_tz_format(pattern);
    let formatter = formatter(values, &format)?;
    let text = |row| values.is_valid(row).then(|| formatter.value(row).try_to_string()).transpose();
    Ok(Arc::new((0..values.len()).map(text).collect::<Result<StringArray, _>>()?))
}

/// Arrow's formatter of `column`, but for the UUIDs and infinite dates in it, at any depth.
pub fn formatter<'a>(
    column: &'a dyn Array,
    format: &FormatOptions<'a>,
) -> Result<ArrayFormatter<'a>, ArrowError> {
    let format = format.clone().with_display_error(false).with_formatter_factory(Some(&Spelling));
    let own = Spelling.create_array_formatter(column, &format, None)?;
    own.map_or_else(|| ArrayFormatter::try_new(column, &format), Ok)
}

#[derive(Debug)]
struct Spelling;

impl ArrayFormatterFactory for Spelling {
    fn create_array_formatter<'a>(
        &self,
        column: &'a dyn Array,
        format: &FormatOptions<'a>,
        _: Option<&'a Field>,
    ) -> Result<Option<ArrayFormatter<'a>>, ArrowError> {
        let usual = || ArrayFormatter::try_new(column, format);
        let own: Box<dyn DisplayIndex + 'a> = match infinity(column.data_type()) {
            Some(infinity) => {
                let stored = cast(column, &DataType::Int64)?.as_primitive().clone();
                Box::new(Dates { stored, infinity, usual: usual()? })
            }
            None if *column.data_type() == UUID => {
                Box::new(Uuids { values: column.as_fixed_size_binary(), usual: usual()? })
            }
            None => return Ok(None),
        };
        Ok(Some(ArrayFormatter::new(own, format.safe())))
    }
}

struct Dates<'a> {
    stored: Int64Array,
    infinity: i64,
    usual: ArrayFormatter<'a>,
}

impl DisplayIndex for Dates<'_> {
    fn write(&self, row: usize, text: &mut dyn Write) -> FormatResult {
        match self.stored.is_valid(row).then(|| self.stored.value(row)) {
            Some(stored) if stored >= self.infinity => Ok(text.write_str("infinity")?),
            Some(stored) if stored <= -self.infinity => Ok(text.write_str("-infinity")?),
            _ => Ok(self.usual.value(row).write(text)?),
        }
    }
}

/// Writes UUIDs in lower case and with hyphens.
struct Uuids<'a> {
    values: &'a FixedSizeBinaryArray,
    usual: ArrayFormatter<'a>,
}

impl DisplayIndex for Uuids<'_> {
    fn write(&self, row: usize, text: &mut dyn Write) -> FormatResult {
        match Uuid::from_slice(self.values.value(row)) {
            Ok(uuid) if self.values.is_valid(row) => Ok(write!(text, "{uuid}")?),
            _ => Ok(self.usual.value(row).write(text)?),
        }
    }
}
