//! Discovering, binding and reading features, together.

mod binding;
mod categories;
mod device;
mod limits;
mod nested;
mod numbers;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType;

use super::bind::{Binding, Unseen};
use super::column::Column;
use super::discover::FeatureSelection;
use super::feature::Feature;
use super::table::FeatureTable;
use crate::collective::Communicator;
use crate::error::Result;

fn array(values: impl Array + 'static) -> ArrayRef {
    Arc::new(values)
}

fn cast_to(values: &ArrayRef, data_type: &str) -> ArrayRef {
    cast(values, &data_type.parse::<DataType>().unwrap()).unwrap()
}

fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    let columns = columns.map(|(name, values)| (name, values, true));
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

fn discover_with(
    batches: &[RecordBatch],
    categorical: &[&str],
    max_categories: usize,
) -> Result<(Vec<Feature>, Vec<String>)> {
    let columns: Vec<_> = (0..batches[0].num_columns()).collect();
    let categorical: Vec<_> = categorical.iter().map(|&name| name.to_owned()).collect();
    let selection = FeatureSelection {
        columns: &columns,
        is_explicit: true,
        categorical: &categorical,
        max_categories,
        derived: Default::default(),
        communicator: Communicator::LOCAL,
    };
    let mut warnings = Vec::new();
    Ok((selection.discover(&batches[0].schema(), batches, &mut warnings)?, warnings))
}

fn discover(batches: &[RecordBatch]) -> Vec<Feature> {
    discover_with(batches, &[], 4096).unwrap().0
}

fn names(features: &[Feature]) -> Vec<&str> {
    features.iter().map(|feature| feature.name.as_str()).collect()
}

fn read(features: &[Feature], batches: &[RecordBatch]) -> Result<FeatureTable> {
    let required = vec![true; features.len()];
    Binding::new(features, &required, &batches[0].schema(), Unseen::Missing)?.read(batches)
}

fn values(column: &Column) -> Vec<Option<f64>> {
    let mut values = vec![0.0; column.len()];
    column.read::<f64>(0, &mut values);
    values.into_iter().map(|value| Some(value).filter(|value| !value.is_nan())).collect()
}

/// The values by feature and row, whether the feature is dense or sparse.
fn grid(table: &FeatureTable) -> Vec<Vec<Option<f64>>> {
    let column = |column: &Option<Column>| column.as_ref().map_or(vec![None; table.rows], values);
    let mut grid: Vec<_> = table.dense.iter().map(column).collect();
    let Some(sparse) = &table.sparse else { return grid };
    assert_eq!(sparse.offsets.len(), table.rows + 1);
    assert_eq!(sparse.offsets[table.rows], sparse.values.len());
    for (row, span) in sparse.offsets.windows(2).enumerate() {
        assert!(sparse.features[span[0]..span[1]].is_sorted_by(|a, b| a < b));
        for entry in span[0]..span[1] {
            let feature = sparse.features[entry] as usize;
            assert!(table.dense[feature].is_none());
            grid[feature][row] = Some(sparse.values[entry]);
        }
    }
    grid
}

fn read_grid(features: &[Feature], batches: &[RecordBatch]) -> Vec<Vec<Option<f64>>> {
    grid(&read(features, batches).unwrap())
}

#[track_caller]
fn assert_error<T: std::fmt::Debug>(result: Result<T>, words: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}
