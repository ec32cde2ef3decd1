//! Where a model's columns come from, for callers that build its input.

use arrow::array::ArrayRef;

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

fn source_kind(part: &ColumnPart, values: ValueKind) -> SourceKind {
    match (part, values) {
        (ColumnPart::Element(_) | ColumnPart::Item(_), _) => SourceKind::List,
        (ColumnPart::IntegerKey(_) | ColumnPart::TextKey(_), _) => SourceKind::Map,
        (_, ValueKind::Number) => SourceKind::Number,
        (_, ValueKind::Text) => SourceKind::Text,
        _ => SourceKind::Time,
    }
}

/// For each feature, the column that it reads, and what that holds.
pub fn feature_sources(model: &Model) -> Vec<(&str, SourceKind)> {
    let features = model.ensemble().features.iter();
    features.map(|it| (it.source.column.as_str(), source_kind(&it.part, it.source.kind))).collect()
}

/// The columns of `partition_by`, and what each holds.
pub fn key_sources(model: &Model) -> Vec<(&str, SourceKind)> {
    let keys = model.ensemble().partition.iter().flat_map(|partition| &partition.keys);
    let kind = |values: &ArrayRef| ValueKind::of(values.data_type()).unwrap_or(ValueKind::Text);
    keys.map(|(name, values)| (name.as_str(), source_kind(&ColumnPart::Whole, kind(values))))
        .collect()
}

/// Whether some feature is categorical.
pub fn has_categories(model: &Model) -> bool {
    model.ensemble().features.iter().any(|feature| feature.coded_values().is_some())
}

/// The columns of `model` whose names are SQL expressions, which compute them.
pub fn expression_columns(model: &Model) -> &[String] {
    &model.ensemble().record.expressions
}

/// `model`, noting which of its label, weight and offset are among such `columns`.
pub fn with_expression_columns(model: Model, columns: &[String]) -> Model {
    let roles =
        model.label_columns().into_iter().chain(model.weight_column()).chain(model.offset_column());
    let own = roles.map(str::to_owned).filter(|it| columns.contains(it));
    let expressions = Vec::from_iter(own);
    if expressions.is_empty() {
        return model;
    }
    let mut ensemble = model.into_ensemble();
    ensemble.record.expressions = expressions;
    Model::new(ensemble)
}
