//! From cells to Arrow arrays: in a scan, and in the function `gbdt_parse`.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, Int64Array, StringArray, StringBuilder, new_null_array,
};
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Int64Type};
use datafusion::arrow::error::ArrowError;
use datafusion::common::cast::as_string_array;
use datafusion::common::{DataFusionError, Result, internal_err, plan_datafusion_err};
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use datafusion_gbdt::arrow_gbdt::field_metadata::TEXT_FORMAT;

use super::date::infinite_sign;
use super::form::{Convention, Kind};
use super::missing::{Missing, trim};
use super::typing::TIMESTAMP;
use crate::spelling::infinity;

/// Gathers the cells of one column, and makes arrays of its type.
pub struct Converter<'a> {
    field: &'a Field,
    convention: Option<Convention>,
    missing: &'a Missing,
    cells: StringBuilder,
    standard: String,
}

impl<'a> Converter<'a> {
    pub fn new(field: &'a Field, convention: Option<Convention>, missing: &'a Missing) -> Self {
        Self { field, convention, missing, cells: StringBuilder::new(), standard: String::new() }
    }

    /// Adds the cell of a column of text, or NULL.
    pub fn push_text(&mut self, text: Option<&str>) {
        self.cells.append_option(text);
    }

    /// Adds the cell of a column of any other type.
    pub fn push_value(&mut self, cell: &str) -> Result<(), String> {
        let cell = trim(cell);
        match self.convention {
            _ if self.missing.among_values(cell) => self.cells.append_null(),
            None => self.cells.append_value(cell),
            Some(convention) => {
                convention.read(cell, &mut self.standard).ok_or_else(|| {
                    let name = self.field.name();
                    format!("{name}: '{}' cannot be read as '{convention}'", cell.escape_debug())
                })?;
                self.cells.append_value(&self.standard);
            }
        }
        Ok(())
    }

    /// The cells that were added since the last call.
    pub fn finish(&mut self) -> Result<ArrayRef, String> {
        let (cells, name) = (self.cells.finish(), self.field.name());
        if cells.null_count() == cells.len() {
            return Ok(new_null_array(self.field.data_type(), cells.len()));
        }
        parse(&cells, self.field.data_type()).map_err(|why| format!("column '{name}': {why}"))
    }

    /// Converts a whole array of text.
    pub fn convert(mut self, text: &ArrayRef) -> Result<ArrayRef, String> {
        let text = cast(text, &DataType::Utf8).map_err(|why| why.to_string())?;
        let text = as_string_array(&text).map_err(|why| why.to_string())?;
        text.iter().try_for_each(|cell| self.push_value(cell.unwrap_or_default()))?;
        self.finish()
    }
}

/// Arrow's parsing of `cells`, which also takes infinite dates.
fn parse(cells: &StringArray, data_type: &DataType) -> Result<ArrayRef, ArrowError> {
    let strictly = CastOptions { safe: false, ..CastOptions::default() };
    let signs = || cells.iter().map(|cell| cell.and_then(infinite_sign));
    let Some(infinity) = infinity(data_type).filter(|_| signs().any(|sign| sign.is_some())) else {
        return cast_with_options(cells, data_type, &strictly);
    };
    let finite = cells.iter().map(|cell| cell.filter(|cell| infinite_sign(cell).is_none()));
    let finite = cast(&parse(&finite.collect(), data_type)?, &DataType::Int64)?;
    let stored = signs().zip(finite.as_primitive::<Int64Type>());
    let stored =
        stored.map(|(sign, finite)| sign.map(|sign| i64::from(sign) * infinity).or(finite));
    cast_with_options(&stored.collect::<Int64Array>(), data_type, &strictly)
}

/// `gbdt_parse(text, convention)`: numbers or timestamps from text that has two readings.
pub fn parse_function() -> ScalarUDF {
    Parse(Signature::string(2, Volatility::Immutable)).into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Parse(Signature);

impl ScalarUDFImpl for Parse {
    fn name(&self) -> &str {
        "gbdt_parse"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("the type of gbdt_parse depends on its second argument")
    }

    /// The result records its convention, so that a model trained on it reads other files alike.
    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let name = args.scalar_arguments.get(1).and_then(|name| (*name)?.try_as_str()?);
        let convention = name.and_then(Convention::named).ok_or_else(|| {
            let names = Convention::NAMES.map(|(_, name)| name).join("', '");
            plan_datafusion_err!("gbdt_parse: the second argument must be one of '{names}'")
        })?;
        let data_type = if convention.kind() == Kind::Date { TIMESTAMP } else { DataType::Float64 };
        let format = HashMap::from([(TEXT_FORMAT.to_owned(), convention.to_string())]);
        Ok(Arc::new(Field::new(self.name(), data_type, true).with_metadata(format)))
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (field, missing) = (&args.return_field, Missing::default());
        let name = args.args[1].to_array(1)?;
        let name = cast(&name, &DataType::Utf8)?;
        let convention = Convention::named(as_string_array(&name)?.value(0));
        let text = args.args[0].to_array(args.number_rows)?;
        let values = Converter::new(field, convention, &missing).convert(&text);
        values.map(ColumnarValue::Array).map_err(DataFusionError::Execution)
    }
}
