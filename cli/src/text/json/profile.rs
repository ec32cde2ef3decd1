//! One pass over a JSON file, which finds its columns and their types.

use std::cell::Cell;
use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::arrow::json::reader::infer_json_schema_from_iterator;
use datafusion_datasource_json::utils::JsonArrayToNdjsonReader;
use serde_json::{Deserializer, Value};

use super::{Json, is_array};
use crate::text::bytes::{Text, not_utf8};
use crate::text::column::{ColumnProfile, Reading};
use crate::text::form::Form;
use crate::text::format::Profile;
use crate::text::missing::Missing;
use crate::text::typing::Typing;

const OBJECTS: &str = "The file must hold an object on each line, or one array of objects";

#[derive(Clone, Default)]
pub struct JsonProfile {
    /// The types that Arrow infers.
    fields: Fields,
    /// By name, the columns that are not nested.
    pub columns: HashMap<String, JsonColumn>,
    /// Whether a file must be read from its start to its end.
    pub is_indivisible: bool,
}

#[derive(Clone, Default)]
pub struct JsonColumn {
    pub cells: ColumnProfile,
    pub has_strings: bool,
    has_booleans: bool,
    has_integers: bool,
    has_floats: bool,
    /// Whether any of its floats is not whole.
    pub has_fractions: bool,
}

impl JsonProfile {
    pub fn of(mut text: Text, json: &Json) -> Result<Self, String> {
        let is_array = is_array(&mut text)?;
        let mut profile = Self { is_indivisible: is_array || !text.is_raw, ..Self::default() };
        if is_array {
            let mut items = JsonArrayToNdjsonReader::new(text.reader);
            if profile.read(&mut items, &text.name, true, json)? {
                items.validate_complete().map_err(|why| format!("{why}. {OBJECTS}"))?;
            }
        } else {
            profile.read(text.reader, &text.name, false, json)?;
        }
        Ok(profile)
    }

    /// Profiles the objects in `text`, and says whether that was all of them.
    fn read(
        &mut self,
        text: impl BufRead,
        file: &str,
        is_array: bool,
        json: &Json,
    ) -> Result<bool, String> {
        let missing = Missing::new(json.text.null_regex.as_deref())?;
        let wanted = json.options.schema_infer_max_rec.unwrap_or(usize::MAX);
        let (line, count, mut error) = (Cell::new(0), Cell::new(0), None);
        let place = || match is_array {
            true => format!("item {}", count.get()),
            false => format!("line {}", line.get()),
        };
        let values = Deserializer::from_reader(BufReader::new(ByLine {
            text,
            line: &line,
            is_at_start: true,
        }))
        .into_iter()
        .take(wanted);
        let objects = values.map_while(|value| {
            count.set(count.get() + 1);
            // Blank lines and line breaks inside objects are not told apart.
            self.is_indivisible |= line.get() != count.get();
            match value {
                Ok(Value::Object(mut object)) => {
                    let place = || format!("in '{file}', {}", place());
                    object.retain(|name, value| self.add(name, value, &missing, place));
                    return Some(Ok(Value::Object(object)));
                }
                Ok(_) => error = Some(format!("{} is not an object. {OBJECTS}", place())),
                Err(why) => error = Some(explain(&why, &place())),
            }
            None
        });
        let schema = infer_json_schema_from_iterator(objects).map_err(|_| {
            format!("{} has a value that is nested otherwise than those before it", place())
        });
        self.fields = error.map_or(schema, Err)?.fields;
        if count.get() == 1 && self.fields.len() > 1 && self.fields.iter().all(is_keyed_by_row) {
            return Err(format!(
                "it has an object for each column, as pandas writes by default. {OBJECTS}: save it \
                 with to_json(orient='records')"
            ));
        }
        Ok(count.get() < wanted)
    }

    /// Profiles a value, and says whether it may tell Arrow's inference anything new.
    fn add(
        &mut self,
        name: &str,
        value: &Value,
        missing: &Missing,
        place: impl Fn() -> String,
    ) -> bool {
        if value.is_array() || value.is_object() {
            return true;
        }
        let Some(column) = self.columns.get_mut(name) else {
            self.columns.entry(name.into()).or_default().cells.name = name.into();
            self.add(name, value, missing, place);
            return true;
        };
        let shown = match value {
            Value::String(text) => {
                column.cells.add(text, missing, place);
                &mut column.has_strings
            }
            Value::Number(number) if !number.is_i64() => {
                let float = number.as_f64().unwrap_or_default();
                column.has_fractions |= float.fract() != 0.0;
                // With an exponent, no other convention can take its point for a separator.
                let text = if number.is_f64() { format!("{float:e}") } else { number.to_string() };
                column.cells.add(&text, missing, place);
                &mut column.has_floats
            }
            Value::Number(integer) => {
                column.cells.add(&integer.to_string(), missing, place);
                &mut column.has_integers
            }
            Value::Bool(truth) => {
                column.cells.add(if *truth { "true" } else { "false" }, missing, place);
                &mut column.has_booleans
            }
            _ => return false,
        };
        !std::mem::replace(shown, true)
    }

    pub fn typing(&self) -> Typing {
        let written = self.columns.values().filter(|column| column.has_strings);
        Typing::new(written.map(|column| &column.cells), b',')
    }

    /// The column of a field, if the rules for cells choose its type.
    fn cells(&self, field: &Field, typing: &Typing) -> Option<&ColumnProfile> {
        let column = self.columns.get(field.name()).filter(|_| !field.data_type().is_nested())?;
        let is_ruled = match typing.reading(&column.cells) {
            _ if !column.has_strings => column.cells.code.is_some(),
            _ if column.has_booleans || column.has_integers || column.has_floats => true,
            // The writer chose a string, though JSON has a way to write such a value.
            Reading::As(Form::Boolean) => false,
            Reading::As(Form::Integer) => self.quotes_numbers(typing),
            _ => column.cells.tally.values > 0 && !column.cells.has_codes(),
        };
        is_ruled.then_some(&column.cells)
    }

    /// Whether the writer puts every number in a string, as one that converts CSV does.
    fn quotes_numbers(&self, typing: &Typing) -> bool {
        let mut columns = self.columns.values();
        !columns.clone().any(|column| column.has_integers || column.has_floats)
            && columns.any(|column| typing.reading(&column.cells) == Reading::As(Form::Float))
    }
}

impl Profile for JsonProfile {
    fn merge(&mut self, other: &Self) -> Result<(), String> {
        self.fields = merge_fields(&self.fields, &other.fields)?;
        for (name, theirs) in &other.columns {
            let ours = self.columns.entry(name.clone()).or_default();
            ours.cells.name.clone_from(name);
            ours.cells.merge(&theirs.cells);
            ours.has_strings |= theirs.has_strings;
            ours.has_booleans |= theirs.has_booleans;
            ours.has_integers |= theirs.has_integers;
            ours.has_floats |= theirs.has_floats;
            ours.has_fractions |= theirs.has_fractions;
        }
        self.is_indivisible |= other.is_indivisible;
        Ok(())
    }

    fn fields(&self) -> Vec<Field> {
        let typing = self.typing();
        let field = |field: &Field| {
            self.cells(field, &typing).map_or_else(|| field.clone(), |c| typing.field(c))
        };
        self.fields.iter().map(|inferred| field(inferred)).collect()
    }

    fn warnings(&self) -> HashMap<&str, String> {
        let typing = self.typing();
        let columns = self.fields.iter().filter_map(|field| self.cells(field, &typing));
        columns.filter_map(|c| Some((&*c.name, typing.problem(c)?.0))).collect()
    }
}

/// Whether a field is an object whose keys are all row numbers.
fn is_keyed_by_row(field: &FieldRef) -> bool {
    let is_number = |key: &FieldRef| key.name().parse::<u64>().is_ok();
    matches!(field.data_type(), DataType::Struct(keys) if keys.len() > 1 && keys.iter().all(is_number))
}

/// The fields of both, with types that hold the values of both. Arrow's own merge refuses integers
/// beside floats.
fn merge_fields(ours: &Fields, theirs: &Fields) -> Result<Fields, String> {
    let mut merged: Vec<_> = ours.iter().map(|field| Field::clone(field)).collect();
    let positions: HashMap<_, _> = ours.iter().enumerate().map(|(i, f)| (f.name(), i)).collect();
    for field in theirs {
        match positions.get(field.name()) {
            Some(&position) => merged[position] = merge_field(&ours[position], field)?,
            None => merged.push(Field::clone(field)),
        }
    }
    Ok(merged.into())
}

fn merge_field(ours: &Field, theirs: &Field) -> Result<Field, String> {
    use DataType::{Float64, List, Null, Struct, Utf8};
    let data_type = match (ours.data_type(), theirs.data_type()) {
        (Null, other) | (other, Null) => other.clone(),
        (Struct(ours), Struct(theirs)) => Struct(merge_fields(ours, theirs)?),
        (List(ours), List(theirs)) => List(Arc::new(merge_field(ours, theirs)?)),
        (one, other) if one == other => one.clone(),
        (one, other) if one.is_numeric() && other.is_numeric() => Float64,
        (one, other) if !one.is_nested() && !other.is_nested() => Utf8,
        _ => {
            let name = ours.name();
            return Err(format!("'{name}' is nested otherwise than in the files before it"));
        }
    };
    Ok(ours.clone().with_data_type(data_type))
}

fn explain(error: &serde_json::Error, place: &str) -> String {
    let error = error.to_string();
    match error.split(" at line ").next().unwrap_or_default() {
        "invalid unicode code point" => not_utf8(place),
        "expected value" => format!(
            "{place} has something that is no JSON value, such as a comment, or NaN or Infinity in \
             place of null"
        ),
        cause => format!("{place} is not JSON: {cause}"),
    }
}

/// Hands out no more than a line at a time, so that `line` is the one that its reader is on.
struct ByLine<'a, R> {
    text: R,
    line: &'a Cell<usize>,
    is_at_start: bool,
}

impl<R: BufRead> Read for ByLine<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let ahead = self.text.fill_buf()?;
        let mut rest = &ahead[..ahead.len().min(buffer.len())];
        let length = rest.skip_until(b'\n')?;
        buffer[..length].copy_from_slice(&ahead[..length]);
        self.text.consume(length);
        self.line.set(self.line.get() + usize::from(self.is_at_start && length > 0));
        self.is_at_start = buffer[..length].ends_with(b"\n");
        Ok(length)
    }
}
