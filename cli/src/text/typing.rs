//! From the profiles of a table's columns to their types, and to what training is told of them.

use std::collections::HashMap;

use datafusion::arrow::datatypes::{DataType, Field, TimeUnit};
use datafusion_gbdt::arrow_gbdt::field_metadata::{AMBIGUOUS, TEXT_FORMAT};

use super::column::{ColumnProfile, Reading};
use super::form::Convention::{self, DecimalComma, DecimalPoint};
use super::form::{Form, Kind};

pub const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

/// The key of the field metadata that says how a column's values relate to the file's text. Unlike
/// the engine's keys, it is not stored in a model.
pub const ORIGIN: &str = "gbdt.text_origin";
/// Integers whose digits are the file's text.
pub const DIGITS: &str = "digits";
/// Values such as `12.500`, where nothing in the file shows which reading is right.
pub const GUESSED: &str = "guessed";
/// Text that holds dates with times.
pub const TIMES: &str = "times";
/// Text that stays text because a model needs it so.
pub const KEPT: &str = "kept";

/// What a table as a whole shows of how it writes numbers.
pub struct Typing {
    /// The decimal mark of the columns that show one, if they agree.
    mark: Option<Convention>,
    has_decimal_commas: bool,
    delimiter: u8,
}

impl Typing {
    pub fn new<'a>(columns: impl Iterator<Item = &'a ColumnProfile>, delimiter: u8) -> Self {
        let shown: Vec<_> = columns.filter_map(ColumnProfile::convention).collect();
        let has_decimal_commas = shown.contains(&DecimalComma);
        let mark = match (has_decimal_commas, shown.contains(&DecimalPoint)) {
            (false, true) => Some(DecimalPoint),
            (true, false) if delimiter != b',' => Some(DecimalComma),
            _ => None,
        };
        Self { mark, has_decimal_commas, delimiter }
    }

    /// The decimal mark that the delimiter suggests. Semicolons go with either, and so do euros.
    fn guess(&self, column: &ColumnProfile) -> Option<Convention> {
        let is_euros = column.unit.as_deref().is_some_and(|unit| ["€", "EUR"].contains(&unit));
        let is_usual = self.delimiter == b',' && !self.has_decimal_commas && !is_euros;
        (is_usual || self.delimiter != b';' && column.fits(Form::Float)).then_some(DecimalPoint)
    }

    /// How a column is read when no type is asked of it.
    pub fn reading(&self, column: &ColumnProfile) -> Reading {
        match column.has_codes() {
            true => Reading::Text,
            false => column.reading(&[self.mark, self.guess(column)]),
        }
    }

    pub fn field(&self, column: &ColumnProfile) -> Field {
        let mut metadata = HashMap::new();
        let mut set = |key: &str, value: &str| metadata.insert(key.to_owned(), value.to_owned());
        let data_type = match self.reading(column) {
            _ if column.is_empty() => DataType::Null,
            Reading::Text | Reading::Ambiguous(..) => {
                if let Some((problem, true)) = self.problem(column) {
                    set(AMBIGUOUS, &problem);
                }
                if column.has_times {
                    set(ORIGIN, TIMES);
                }
                DataType::Utf8
            }
            Reading::As(form) => {
                let is_guessed = column.reading(&[self.mark]) != Reading::As(form);
                if is_guessed {
                    set(ORIGIN, GUESSED);
                } else if form == Form::Integer && !column.has_placeholders {
                    set(ORIGIN, DIGITS);
                }
                let mark = self.mark.filter(|_| form.kind() == Kind::Number);
                let convention =
                    column.convention().or(mark).or(is_guessed.then_some(DecimalPoint));
                // Any file is read so by default.
                let is_usual = self.delimiter == b',' && form.convention().is_none();
                if let Some(convention) = convention.filter(|_| !is_usual) {
                    set(TEXT_FORMAT, &convention.to_string());
                }
                match form.kind() {
                    Kind::Number if form == Form::Integer => DataType::Int64,
                    Kind::Number => DataType::Float64,
                    Kind::Boolean => DataType::Boolean,
                    Kind::Date if column.has_times => TIMESTAMP,
                    Kind::Date => DataType::Date32,
                    Kind::Time => DataType::Time64(TimeUnit::Microsecond),
                }
            }
        };
        Field::new(&column.name, data_type, true).with_metadata(metadata)
    }

    /// The convention in which to read a column as `field`, or `None` if Arrow parses it. The
    /// field's own format settles only what the table does not.
    pub fn convention(
        &self,
        column: &ColumnProfile,
        field: &Field,
    ) -> Result<Option<Convention>, String> {
        let name = field.name();
        if field.data_type().is_null() && !column.is_empty() {
            return Err(format!(
                "column '{name}' was empty when the table was created: create it again"
            ));
        }
        let Some(kind @ (Kind::Number | Kind::Date)) = Kind::of_type(field.data_type()) else {
            return Ok(None);
        };
        let as_it_stands = column.fits(Form::Float).then_some(DecimalPoint);
        match column.reading(&[self.mark, format_of(field), self.guess(column), as_it_stands]) {
            Reading::As(form) => Ok(form.convention().filter(|_| form.kind() == kind)),
            Reading::Ambiguous(one, other) => Err(two_readings(column, one, other)),
            Reading::Text if column.tally.values == 0 => Ok(None),
            Reading::Text => {
                let values = if kind == Kind::Number { "numbers" } else { "dates" };
                Err(format!("column '{name}' must hold {values}, but {}. {MEND}", example(column)))
            }
        }
    }

    /// Why a column that a person would take for numbers or dates is text, and what to do; and
    /// whether training refuses it.
    pub fn problem(&self, column: &ColumnProfile) -> Option<(String, bool)> {
        let (kind, is_marked) = match self.reading(column) {
            Reading::As(_) => return None,
            Reading::Ambiguous(one, other) => {
                return Some((two_readings(column, one, other), true));
            }
            Reading::Text if column.has_addresses() => return None,
            Reading::Text => column.tally.resemblance()?,
        };
        let name = &column.name;
        if let (Kind::Number, Some(code)) = (kind, &column.code) {
            let problem = format!(
                "column '{name}' is read as text: {code}. If it holds quantities and not codes, cast it"
            );
            return Some((problem, false));
        }
        let advice = match kind {
            Kind::Date => "dates, write them all in one order, with years of four digits",
            _ => "quantities, write them all in one form, without units",
        };
        let problem = format!(
            "column '{name}' is read as text: {}. If it holds {advice}. {MEND}. If it holds \
             categories, list it in `categorical`",
            example(column)
        );
        Some((problem, is_marked))
    }
}

const MEND: &str = "Delete any notes, or make them NULL with CREATE EXTERNAL TABLE and OPTIONS \
                    ('format.null_regex' '...')";

/// The convention in which a field's values were written.
pub fn format_of(field: &Field) -> Option<Convention> {
    Convention::named(field.metadata().get(TEXT_FORMAT)?)
}

/// How a field's values relate to the text of their file.
pub fn origin_of(field: &Field) -> Option<&str> {
    field.metadata().get(ORIGIN).map(String::as_str)
}

fn example(column: &ColumnProfile) -> &str {
    column.example.as_deref().unwrap_or("its files spell it differently")
}

fn two_readings(column: &ColumnProfile, one: Convention, other: Convention) -> String {
    let sql = |convention: Convention| {
        let call = format!("gbdt_parse(\"{}\", '{convention}')", column.name.replace('"', "\"\""));
        let is_date = convention.kind() == Kind::Date && !column.has_times;
        if is_date { format!("CAST({call} AS DATE)") } else { call }
    };
    format!(
        "column '{}' is read as text: {}, which can be read in two ways. Use {} or {}",
        column.name,
        example(column),
        sql(one),
        sql(other)
    )
}
