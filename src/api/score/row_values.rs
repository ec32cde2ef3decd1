//! From the values of one row to its features.

use std::sync::Arc;

use arrow::array::timezone::Tz;

use crate::data::bind::Unseen;
use crate::data::calendar::{self, CalendarField};
use crate::data::categories::encode::CategoryEncoder;
use crate::data::feature::{ColumnPart, Feature};
use crate::data::fields::ValueKind;
use crate::data::iso_dates;
use crate::data::words::count::WordFeatures;
use crate::data::words::split::Splitter;
use crate::error::{Error, Result};
use crate::model::Ensemble;

/// A value of one row.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// NULL, or a key that a map lacks.
    Missing,
    /// A number, or a whole number that is a category. Booleans are 0 and 1, and dates and times
    /// are in microseconds.
    Number(f64),
    /// A category, free text, or a date that was text in training.
    Text(&'a str),
    /// A list of strings.
    Texts(&'a [&'a str]),
}

/// How a feature comes from a value.
enum Conversion {
    Number,
    Category(CategoryEncoder),
    Calendar(CalendarField, Option<Tz>),
    Word,
}

/// Reads the features of one row after another. Clones share what the model says.
#[derive(Clone)]
pub(super) struct RowReader {
    /// How many values a row has for the features.
    pub width: usize,
    /// By feature, the position of its value, and what is made of that.
    features: Arc<[(usize, Conversion)]>,
    /// The position and the first feature of each value that has words.
    texts: Arc<[(usize, usize, WordFeatures)]>,
    splitter: Splitter,
    /// By feature, if there are any words, how often the last row had it.
    counts: Vec<u32>,
}

impl RowReader {
    pub fn new(ensemble: &Ensemble, unseen: Unseen) -> Result<Self> {
        let (names, positions) = ensemble.inputs();
        let (mut features, mut texts) = (Vec::new(), Vec::<(_, _, WordFeatures)>::new());
        for (id, (feature, position)) in ensemble.features.iter().zip(positions).enumerate() {
            let conversion = match &feature.part {
                ColumnPart::Calendar(field, zone) => {
                    Conversion::Calendar(*field, calendar::zone(&feature.name, zone.as_deref())?)
                }
                part @ (ColumnPart::Word(word) | ColumnPart::Item(word)) => {
                    if texts.last().is_none_or(|last| last.0 != position) {
                        let is_list = matches!(part, ColumnPart::Item(_));
                        texts.push((position, id, WordFeatures::new(is_list)));
                    }
                    texts.last_mut().into_iter().for_each(|last| last.2.insert(word, id));
                    Conversion::Word
                }
                _ => feature.coded_values().map_or(Conversion::Number, |all| {
                    Conversion::Category(CategoryEncoder::new(feature, &all, unseen))
                }),
            };
            features.push((position, conversion));
        }
        Ok(Self {
            width: names.len(),
            counts: vec![0; if texts.is_empty() { 0 } else { features.len() }],
            features: features.into(),
            texts: texts.into(),
            splitter: Splitter::default(),
        })
    }

    /// Counts the words of `row`, for [`Self::number`] to give.
    pub fn count_words(&mut self, features: &[Feature], row: &[Value]) -> Result<()> {
        self.counts.fill(0);
        for (position, first, words) in self.texts.iter() {
            let texts = match &row[*position] {
                Value::Missing => &[],
                Value::Number(number) if number.is_nan() => &[],
                Value::Text(text) if !words.is_list => std::slice::from_ref(text),
                Value::Texts(texts) if words.is_list => *texts,
                &other if words.is_list => {
                    return Err(mismatch(&features[*first], other, "a list"));
                }
                &other => return Err(mismatch(&features[*first], other, "text")),
            };
            for text in texts {
                words.each(&mut self.splitter, text, |id| self.counts[id as usize] += 1);
            }
        }
        Ok(())
    }

    /// The value in `row` of `feature`, whose position is `id`, or its category's code; NaN if it is missing.
    #[inline]
    pub fn number(&self, id: usize, feature: &Feature, row: &[Value]) -> Result<f64> {
        let (position, conversion) = &self.features[id];
        match (conversion, row[*position]) {
            (_, Value::Missing) => Ok(f64::NAN),
            (_, Value::Number(number)) if number.is_nan() => Ok(number),
            (Conversion::Word, _) if self.counts[id] == 0 => Ok(f64::NAN),
            (Conversion::Word, _) => Ok(self.counts[id].into()),
            (Conversion::Number, value) => plain(feature, value),
            (Conversion::Calendar(field, zone), value) => {
                Ok(field.of(calendar::local_time(plain(feature, value)?, *zone)).into())
            }
            (Conversion::Category(codes), value) => {
                let code = match value {
                    Value::Number(number) => codes.of_number(number),
                    Value::Text(text) => codes.of_text(text),
                    _ => None,
                };
                let is_text = feature.source.kind == ValueKind::Text;
                let expected = if is_text { "text" } else { "a whole number" };
                code.unwrap_or_else(|| Err(mismatch(feature, value, expected))).map(f64::from)
            }
        }
    }
}

#[inline]
fn plain(feature: &Feature, value: Value) -> Result<f64> {
    match value {
        Value::Number(it) if feature.missing.is_some_and(|missing| missing.matches(it)) => {
            Ok(f64::NAN)
        }
        Value::Number(number) => Ok(number),
        Value::Text(text) if feature.source.is_dates_as_text() => {
            iso_dates::parse(feature.input_name(), text)
        }
        _ => Err(mismatch(feature, value, "a number")),
    }
}

#[cold]
fn mismatch(feature: &Feature, value: Value, expected: &str) -> Error {
    let name = feature.input_name();
    Error::Data(format!("the feature '{name}' is {value:?}, but the model needs {expected}"))
}
