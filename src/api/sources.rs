//! Where a model's features come from, for callers that build its input.

use super::model::Model;
use crate::data::feature::ColumnPart;
use crate::data::fields::ValueKind;

/// What a column must hold for a feature to read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceKind {
    Number,
    Text,
    /// Dates, times or durations.
    Time,
    List,
    Map,
}

/// For each feature, the column that it reads, and what that holds.
pub fn feature_sources(model: &Model) -> Vec<(&str, SourceKind)> {
    let kind = |part: &ColumnPart, values| match (part, values) {
        (ColumnPart::Whole, ValueKind::Number) => SourceKind::Number,
        (ColumnPart::Whole, ValueKind::Text) => SourceKind::Text,
        (ColumnPart::Whole, _) => SourceKind::Time,
        (ColumnPart::Element(_), _) => SourceKind::List,
        (ColumnPart::IntegerKey(_) | ColumnPart::TextKey(_), _) => SourceKind::Map,
    };
    let features = model.ensemble().features.iter();
    features.map(|it| (it.source.column.as_str(), kind(&it.part, it.source.kind))).collect()
}

/// Whether some feature is categorical.
pub fn has_categories(model: &Model) -> bool {
    model.ensemble().features.iter().any(|feature| feature.categories().is_some())
}
