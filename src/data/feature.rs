//! What a model knows of one feature.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::calendar::CalendarField;
use super::fields::ValueKind;
use super::row_ranges::RANGE_ROWS;
use crate::error::Result;
use crate::parallel::try_map;

/// A feature's position among a model's features.
pub(crate) type FeatureId = u32;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Feature {
    /// The name that results show.
    pub name: String,
    pub kind: FeatureKind,
    pub source: Arc<SourceColumn>,
    pub part: ColumnPart,
    /// The values that stand for missing, applied on input. Only imported models have any.
    pub missing: Option<Sentinel>,
    /// What training saw. Imported models have none.
    pub summary: Option<Summary>,
}

/// The column that a feature reads. The features of a list or a map share one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct SourceColumn {
    /// The column's name; for a field of a struct, `a.b`.
    pub column: String,
    pub kind: ValueKind,
    /// The Arrow type of the values in training, less any encoding. Imported models have none.
    pub data_type: Option<String>,
}

impl SourceColumn {
    /// Whether training found dates in a column of text.
    pub fn is_dates_as_text(&self) -> bool {
        self.kind == ValueKind::Instant && self.data_type.as_deref() == Some("Utf8")
    }
}

/// Which of the values in a cell is the feature's, or what is computed from the cell.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ColumnPart {
    #[default]
    Whole,
    /// An element of a list, counting from 0.
    Element(u32),
    IntegerKey(i128),
    TextKey(String),
    /// A field of a date, in this time zone or else in UTC.
    Calendar(CalendarField, Option<String>),
    /// How often a text has this word, or this pair of words.
    Word(String),
    /// How often a list has this string.
    Item(String),
    /// The place of a category among these, counting from 0.
    Rank(Vec<String>),
}

impl ColumnPart {
    /// Whether the value is computed, and so no column holds it.
    pub fn is_derived(&self) -> bool {
        matches!(self, Self::Calendar(..) | Self::Word(_) | Self::Item(_) | Self::Rank(_))
    }

    /// Whether a row lists the value only if it has one.
    pub fn is_sparse(&self) -> bool {
        matches!(self, Self::IntegerKey(_) | Self::TextKey(_) | Self::Word(_) | Self::Item(_))
    }
}

/// The values that stand for missing: those from `low` to `high`. One `f32` is a range of doubles, and
/// so is LightGBM's zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Sentinel {
    pub low: f64,
    pub high: f64,
}

impl Sentinel {
    #[inline]
    pub fn matches(self, value: f64) -> bool {
        self.low <= value && value <= self.high
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum FeatureKind {
    Numeric,
    Categorical(Categories),
}

/// The values of a categorical feature. A value's code is its position in `common`; all of `rare`
/// share the next code. Whole numbers are written in decimal.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Categories {
    pub common: Vec<String>,
    /// They may be millions, so copies of a feature share them.
    pub rare: Arc<Vec<String>>,
}

impl Categories {
    /// As the rare value of a feature of whole numbers, every number that is not common. An imported
    /// model lists only the codes that its trees test, and must not take the rest for missing.
    pub const OTHER: &str = "other";

    pub fn codes(&self) -> usize {
        self.common.len() + usize::from(!self.rare.is_empty())
    }
}

/// The values that training saw in a feature.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Summary {
    /// The least value, or NaN if none was present.
    pub min: f64,
    pub max: f64,
    /// The share of the rows' weight that had no value.
    pub missing_fraction: f64,
}

impl Feature {
    pub fn new(source: Arc<SourceColumn>, part: ColumnPart, kind: FeatureKind) -> Self {
        let column = &source.column;
        let name = match &part {
            ColumnPart::Whole | ColumnPart::Rank(_) => column.clone(),
            ColumnPart::Calendar(field, _) => format!("{column}.{}", field.name()),
            ColumnPart::Element(index) => format!("{column}[{index}]"),
            ColumnPart::IntegerKey(key) => format!("{column}[{key}]"),
            ColumnPart::TextKey(key) | ColumnPart::Word(key) | ColumnPart::Item(key) => {
                format!("{column}[{key}]")
            }
        };
        Self { name, kind, source, part, missing: None, summary: None }
    }

    /// A feature that reads the column `name`, whose type in training is not known.
    pub fn untyped(name: impl Into<String>, values: ValueKind, kind: FeatureKind) -> Self {
        let source = SourceColumn { column: name.into(), kind: values, data_type: None };
        Self::new(Arc::new(source), ColumnPart::Whole, kind)
    }

    /// A numeric feature that reads the column `name`.
    pub fn numeric(name: impl Into<String>) -> Self {
        Self::untyped(name, ValueKind::Number, FeatureKind::Numeric)
    }

    /// A categorical feature that reads the text column `name`.
    #[cfg(test)]
    pub fn categorical(name: impl Into<String>, common: Vec<String>) -> Self {
        let kind = FeatureKind::Categorical(Categories { common, rare: Arc::default() });
        Self::untyped(name, ValueKind::Text, kind)
    }

    /// Whether the feature takes every whole number that it does not list for [`Categories::OTHER`].
    pub fn is_open(&self) -> bool {
        let other = |all: &Categories| *all.rare == [Categories::OTHER];
        self.source.kind == ValueKind::Number && self.categories().is_some_and(other)
    }

    /// The values that a categorical feature lists, the common ones first.
    pub fn category_values(&self) -> impl Iterator<Item = &String> {
        let lists = self.categories().map(|all| [&all.common, &*all.rare]);
        lists.into_iter().flatten().take(if self.is_open() { 1 } else { 2 }).flatten()
    }

    /// The name of what a row must give for the feature: its own, or its column's if it is derived.
    pub fn input_name(&self) -> &str {
        if self.part.is_derived() { &self.source.column } else { &self.name }
    }

    /// The values that are read as their codes: the categories, also where they are ranked.
    pub fn coded_values(&self) -> Option<Cow<'_, Categories>> {
        match &self.part {
            ColumnPart::Rank(order) => {
                Some(Cow::Owned(Categories { common: order.clone(), rare: Arc::default() }))
            }
            _ => self.categories().map(Cow::Borrowed),
        }
    }

    /// The [coded values](Self::coded_values) that have a code of their own.
    pub fn code_names(&self) -> Option<&[String]> {
        match &self.part {
            ColumnPart::Rank(order) => Some(order),
            _ => self.categories().map(|all| &all.common[..]),
        }
    }

    pub fn category_count(&self) -> usize {
        self.categories().map_or(0, |all| all.common.len() + all.rare.len())
    }

    pub fn categories(&self) -> Option<&Categories> {
        match &self.kind {
            FeatureKind::Numeric => None,
            FeatureKind::Categorical(categories) => Some(categories),
        }
    }
}

/// `work` of each feature, whose cost goes by its categories: on all threads if there are many.
pub(crate) fn map_by_categories<T: Send>(
    features: &[Feature],
    work: impl Fn(&Feature) -> Result<T> + Send + Sync,
) -> Result<Vec<T>> {
    let categories: usize = features.iter().map(Feature::category_count).sum();
    try_map(features, categories > RANGE_ROWS, work)
}
