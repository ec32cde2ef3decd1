//! The row that describes a model: what training and importing return.

use std::sync::Arc;

use arrow_gbdt::Model;
use datafusion::arrow::array::{
    ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray, UInt32Array,
};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::Result;

use crate::catalog::Entry;
use crate::scoring::batch_of;

/// A result with a row for each model, which is built a column at a time.
pub struct ModelRows<'a> {
    entries: &'a [Arc<Entry>],
    columns: Vec<(&'static str, ArrayRef)>,
}

impl<'a> ModelRows<'a> {
    /// Starts a result with the columns `model` and `version`.
    pub fn new(entries: &'a [Arc<Entry>]) -> Self {
        Self { entries, columns: Vec::new() }
            .text("model", |entry| Some(entry.name.clone()))
            .count("version", |entry| Some(entry.version))
    }

    /// The columns that `gbdt_train` and `gbdt_import` return.
    pub fn summary(entries: &'a [Arc<Entry>]) -> Self {
        Self::new(entries)
            .text("objective", |entry| Some(entry.model.objective().to_string()))
            .text("positive_class", |entry| positive_class(&entry.model))
            .count("rows", |entry| entry.model.training_rows())
            .count("features", |entry| Some(entry.model.feature_names().len() as u64))
            .count("rounds", |entry| Some(entry.model.rounds() as u64))
            .count("best_round", |entry| entry.model.best_round().map(|round| round as u64))
            .text("metric", |entry| entry.model.metric().map(str::to_owned))
            .number("train_score", |entry| entry.model.train_score())
            .number("validation_score", |entry| entry.model.validation_score())
            .number("constant_score", |entry| entry.model.constant_score())
            .text("device", |entry| entry.origin.device.clone())
            .number("seconds", |entry| entry.origin.seconds)
            .text("warnings", |entry| warnings(&entry.origin.warnings))
    }

    /// The columns that a function which writes a file returns.
    pub fn of_file(entries: &'a [Arc<Entry>], path: &str, bytes: usize, lost: &[String]) -> Self {
        Self::new(entries)
            .text("path", |_| Some(path.to_owned()))
            .count("bytes", |_| Some(bytes as u64))
            .text("warnings", |_| warnings(lost))
    }

    pub fn column(mut self, name: &'static str, values: ArrayRef) -> Self {
        self.columns.push((name, values));
        self
    }

    pub fn text(self, name: &'static str, value: impl Fn(&Entry) -> Option<String>) -> Self {
        let values: StringArray = self.entries.iter().map(|entry| value(entry)).collect();
        self.column(name, Arc::new(values))
    }

    pub fn count(self, name: &'static str, value: impl Fn(&Entry) -> Option<u64>) -> Self {
        let values = self.entries.iter().map(|entry| value(entry).map(u64::cast_signed));
        self.column(name, Arc::new(values.collect::<Int64Array>()))
    }

    fn number(self, name: &'static str, value: impl Fn(&Entry) -> Option<f64>) -> Self {
        let values: Float64Array = self.entries.iter().map(|entry| value(entry)).collect();
        self.column(name, Arc::new(values))
    }

    pub fn schema(&self) -> SchemaRef {
        let fields = self.columns.iter();
        let fields =
            fields.map(|(name, values)| Field::new(*name, values.data_type().clone(), true));
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }

    pub fn finish(self) -> Result<Vec<RecordBatch>> {
        let schema = self.schema();
        let columns = self.columns.into_iter().map(|(_, values)| values).collect();
        Ok(vec![batch_of(&schema, columns, self.entries.len())?])
    }
}

/// The columns of a model's `summary`, with a row for each group: where its table of `groups` has a
/// column, that one's; its own `group_warnings`; and last its `error`.
pub fn of_groups(
    summary: &RecordBatch,
    groups: &RecordBatch,
    group_warnings: &[Vec<String>],
) -> Result<RecordBatch> {
    let first = UInt32Array::from_value(0, groups.num_rows());
    let mut columns = Vec::new();
    for (field, whole) in summary.schema_ref().fields().iter().zip(summary.columns()) {
        let column = match (field.name().as_str(), groups.column_by_name(field.name())) {
            ("warnings", _) => {
                Arc::new(StringArray::from_iter(group_warnings.iter().map(|it| warnings(it))))
            }
            (_, Some(own)) => Arc::clone(own),
            (_, None) => take(whole, &first, None)?,
        };
        columns.push((field.name().as_str(), column, true));
    }
    columns.push(("error", Arc::clone(&groups["error"]), true));
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

/// The value of a `warnings` column, which is NULL when there are none.
pub fn warnings(warnings: &[String]) -> Option<String> {
    (!warnings.is_empty()).then(|| warnings.join("; "))
}

fn positive_class(model: &Model) -> Option<String> {
    model.classes().filter(|_| model.outputs() == 1).and(model.output_names().pop())
}
