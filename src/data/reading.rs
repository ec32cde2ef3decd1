//! Which kind of features each chosen column gives.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;

use super::discover::FeatureSelection;
use super::field_metadata::{CATEGORICAL, marks_integers};
use super::fields::{ColumnShape, LeafColumn, ValueKind};
use super::iso_dates;
use super::names::Names;
use super::words::free_text::is_free_text;
use crate::error::{Result, bail};

/// How a leaf's values are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reading {
    /// As its type says.
    ByType,
    Categories,
    /// Each category as its place in the dictionary's order.
    Ranks,
    /// Text that is dates, or if it has `times`, timestamps.
    Dates {
        times: bool,
    },
    Words,
}

/// The features that are computed from a column, beyond those that it holds.
#[derive(Clone, Debug, Default)]
pub(crate) struct Derivations<'a> {
    /// Whether dates give calendar features, and text that is dates counts as such.
    pub calendar: bool,
    /// The columns that give words.
    pub texts: &'a [String],
    /// Whether all other free text does too.
    pub finds_texts: bool,
    /// The most words of a column.
    pub max_words: usize,
    /// The names that have a monotone constraint.
    pub monotone: Vec<&'a str>,
}

impl Derivations<'_> {
    pub(super) fn is_monotone(&self, leaf: &LeafColumn) -> bool {
        self.monotone.iter().any(|name| name.to_lowercase() == leaf.name.to_lowercase())
    }
}

impl FeatureSelection<'_> {
    /// The reading of each of `leaves`, as far as the parameters and the schema tell it.
    pub(super) fn declared(&self, schema: &Schema, leaves: &[LeafColumn]) -> Result<Vec<Reading>> {
        let of_field = |leaf: &LeafColumn| match leaf.shape {
            ColumnShape::TextList => Reading::Words,
            _ if marks_integers(leaf.field(), CATEGORICAL) => Reading::Categories,
            _ => Reading::ByType,
        };
        let mut readings: Vec<_> = leaves.iter().map(of_field).collect();
        for position in named(schema, leaves, "categorical", self.categorical)? {
            let leaf = &leaves[position];
            use ValueKind::{Number, Text};
            if !matches!(leaf.shape, ColumnShape::Null | ColumnShape::Scalar(Number | Text)) {
                let (name, data_type) = (&leaf.name, leaf.data_type());
                let remedy = Text.conversion_from(data_type);
                bail!(
                    Parameter,
                    "categorical: column '{name}' is {data_type}, but categories are whole \
                     numbers or text: {remedy}"
                );
            }
            readings[position] = Reading::Categories;
        }
        for position in named(schema, leaves, "text_features", self.derived.texts)? {
            let (leaf, name) = (&leaves[position], &leaves[position].name);
            if readings[position] == Reading::Categories {
                bail!(Parameter, "column '{name}' is both in categorical and in text_features");
            }
            if leaf.is_string() {
                readings[position] = Reading::Words;
            } else if !matches!(leaf.shape, ColumnShape::TextList | ColumnShape::Null) {
                let data_type = leaf.data_type();
                bail!(
                    Parameter,
                    "text_features: column '{name}' is {data_type}, but must be text or a list of it"
                );
            }
        }
        for (leaf, reading) in leaves.iter().zip(&mut readings) {
            let has_categories =
                *reading == Reading::Categories || *reading == Reading::ByType && leaf.is_string();
            let is_ordered = leaf.field().dict_is_ordered() == Some(true);
            if has_categories && is_ordered && self.derived.is_monotone(leaf) {
                *reading = Reading::Ranks;
            }
        }
        Ok(readings)
    }

    /// Whether the rows may show `leaf` to have another reading than it was `declared` with.
    pub(super) fn depends_on_rows(&self, leaf: &LeafColumn, declared: Reading) -> bool {
        let Derivations { calendar, finds_texts, .. } = self.derived;
        declared == Reading::ByType && leaf.is_string() && (calendar || finds_texts)
    }

    /// The reading of `leaf`, given its rows.
    pub(super) fn reading(
        &self,
        leaf: &LeafColumn,
        declared: Reading,
        batches: &[RecordBatch],
    ) -> Result<Reading> {
        if !self.depends_on_rows(leaf, declared) {
            return Ok(declared);
        }
        let (cells, communicator) = (leaf.cells(batches)?, self.communicator);
        if self.derived.calendar
            && let Some(times) = iso_dates::find(&cells, communicator)?
        {
            return Ok(Reading::Dates { times });
        }
        let is_free =
            self.derived.finds_texts && is_free_text(&cells, self.max_categories, communicator)?;
        Ok(if is_free { Reading::Words } else { declared })
    }
}

/// The positions of the `leaves` that `parameter` names, by their own `names` or their columns'.
fn named(
    schema: &Schema,
    leaves: &[LeafColumn],
    parameter: &str,
    names: &[String],
) -> Result<Vec<usize>> {
    let mut positions = Vec::new();
    if names.is_empty() {
        return Ok(positions);
    }
    let features = Names::new(leaves.iter().map(|leaf| leaf.name.as_str()));
    let columns = Names::new(schema.fields().iter().map(|field| field.name().as_str()));
    for name in names {
        let before = positions.len();
        match features.find(name, parameter)? {
            Some(leaf) => positions.push(leaf),
            None => {
                let column = columns.require(name, parameter)?;
                positions.extend((0..leaves.len()).filter(|&leaf| leaves[leaf].column() == column));
            }
        }
        if positions.len() == before {
            bail!(Parameter, "{parameter}: column '{name}' is not among the features");
        }
    }
    Ok(positions)
}
