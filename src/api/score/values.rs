//! The input's values, to show beside their contributions.

use std::fmt::{self, Write};

use arrow::array::{
    Array, AsArray, Float64Array, Float64Builder, RecordBatch, StringArray, StringBuilder,
};
use arrow::datatypes::{DataType, Float32Type, Float64Type, Int32Type, Int64Type};
use arrow::util::display::{ArrayFormatter, FormatOptions};

use super::Scorer;
use crate::data::fields::{LeafArray, ValueKind, decoded};
use crate::data::uuids::{self, UUID};
use crate::error::Result;

/// For each `i`, the value of feature `features[i]` in row `rows[i]` of `batch`: as text, and as a
/// number if the feature is numeric. Both are NULL where the input's value is NULL or absent. A
/// value that the model takes for missing, such as an unseen category, has only its text.
pub fn feature_values(
    scorer: &Scorer,
    batch: &RecordBatch,
    rows: &[u32],
    features: &[u32],
) -> Result<(StringArray, Float64Array)> {
    let table = scorer.binding.read(std::slice::from_ref(batch))?;
    let (originals, format) = (scorer.binding.originals(batch)?, FormatOptions::default());
    let uuid_texts = originals.iter().map(|cells| {
        let uuids = cells.as_ref().filter(|cells| *decoded(cells.array.data_type()) == UUID);
        uuids.map(|cells| uuids::to_text(cells.array)).transpose()
    });
    let uuid_texts = uuid_texts.collect::<Result<Vec<_>>>()?;
    let formatters = originals.iter().zip(&uuid_texts).map(|(cells, uuid_texts)| {
        let Some(cells) = cells else { return Ok(None) };
        let shown = uuid_texts.as_ref().map_or(cells.array, |texts| texts);
        Ok(Some((ArrayFormatter::try_new(shown, &format)?, cells.array.logical_nulls(), cells)))
    });
    let formatters = formatters.collect::<Result<Vec<_>>>()?;
    let mut texts = StringBuilder::with_capacity(rows.len(), 8 * rows.len());
    let mut numbers = Float64Builder::with_capacity(rows.len());
    for (row, feature) in
        rows.iter().zip(features).map(|(&row, &feature)| (row as usize, feature as usize))
    {
        let Some(described) = scorer.prepared.ensemble().features.get(feature) else {
            // A group of features has no one value.
            texts.append_null();
            numbers.append_null();
            continue;
        };
        let numeric = described.categories().is_none();
        let number = Some(table.value(row, feature)).filter(|value| numeric && !value.is_nan());
        numbers.append_option(number);
        match (&formatters[feature], number) {
            (Some((_, nulls, cells)), _)
                if cells.is_null(row) || nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) =>
            {
                texts.append_null();
                continue;
            }
            (Some((formatter, _, cells)), Some(number))
                if is_beyond_the_calendar(cells, number) =>
            {
                let text = match number {
                    f64::INFINITY => "infinity".into(),
                    f64::NEG_INFINITY => "-infinity".into(),
                    _ => formatter.value(row).try_to_string().unwrap_or(format!("{number:e}")),
                };
                texts.append_value(text);
                continue;
            }
            (Some((formatter, _, cells)), _) => match write_plain(cells.array, row, &mut texts) {
                Some(written) => written.expect("a builder takes any text"),
                None => formatter.value(row).write(&mut texts)?,
            },
            (None, Some(number)) => {
                let narrow = number as f32;
                let written = match f64::from(narrow) == number {
                    _ if described.part.is_derived() => write!(texts, "{number}"),
                    true => write!(texts, "{narrow:?}"),
                    false => write!(texts, "{number:?}"),
                };
                written.expect("a builder takes any text");
            }
            (None, None) => {
                texts.append_null();
                continue;
            }
        }
        texts.append_value("");
    }
    Ok((texts.finish(), numbers.finish()))
}

/// Whether `microseconds` is a date or timestamp so far from today that Arrow may be unable to print it.
fn is_beyond_the_calendar(cells: &LeafArray, microseconds: f64) -> bool {
    /// About 250,000 years.
    const PRINTABLE: f64 = 8e18;
    microseconds.abs() > PRINTABLE
        && ValueKind::of(cells.array.data_type()) == Some(ValueKind::Instant)
}

/// Writes the commonest numbers as Arrow's formatter does, which is ten times slower in a profile
/// that leaves Arrow unoptimised.
fn write_plain(array: &dyn Array, row: usize, texts: &mut StringBuilder) -> Option<fmt::Result> {
    match array.data_type() {
        DataType::Int32 => Some(write!(texts, "{}", array.as_primitive::<Int32Type>().value(row))),
        DataType::Int64 => Some(write!(texts, "{}", array.as_primitive::<Int64Type>().value(row))),
        DataType::Float32 => {
            let number = array.as_primitive::<Float32Type>().value(row);
            has_one_spelling(number.into(), 10).then(|| write!(texts, "{number:?}"))
        }
        DataType::Float64 => {
            let number = array.as_primitive::<Float64Type>().value(row);
            has_one_spelling(number, 18).then(|| write!(texts, "{number:?}"))
        }
        _ => None,
    }
}

/// Rust and Arrow differ in when they use an exponent, and in which way they round a number that is
/// halfway between two shortest texts. Such a number has at most `digits` significant digits, and
/// so at most four more binary places than that.
fn has_one_spelling(number: f64, digits: u32) -> bool {
    let is_whole = |number: f64| number == number as i64 as f64;
    let scaled = number * f64::from(1 << (digits + 4));
    number.abs() < 1e7 && (is_whole(number) || number.abs() > 1e-4 && !is_whole(scaled))
}
