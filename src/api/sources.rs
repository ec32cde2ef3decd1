//! Where a model's columns come from, for callers that build its input.

use super::model::Model;
use crate::data::feature::ColumnPart;
use crate::data::fields::ValueKind;
use crate::model::Ensemble;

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
        (ColumnPart::Element(_) | ColumnPart::Item(_), _) => SourceKind::List,
        (ColumnPart::IntegerKey(_) | ColumnPart::TextKey(_), _) => SourceKind::Map,
        (_, ValueKind::Number) => SourceKind::Number,
        (_, ValueKind::Text) => SourceKind::Text,
        _ => SourceKind::Time,
    };
    let features = model.ensemble().features.iter();
    features.map(|it| (it.source.column.as_str(), kind(&it.part, it.source.kind))).collect()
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
    let roles = [model.label_column(), model.weight_column(), model.offset_column()];
    let own = roles.into_iter().flatten().map(str::to_owned).filter(|it| columns.contains(it));
    let expressions = Vec::from_iter(own);
    if expressions.is_empty() {
        return model;
    }
    let mut ensemble = Ensemble::clone(model.ensemble());
    ensemble.record.expressions = expressions;
    Model::new(ensemble)
}
