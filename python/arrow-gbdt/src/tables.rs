//! Tables to and from PyArrow, without a copy.

use arrow_gbdt::arrow::array::{ArrayRef, RecordBatch};
use arrow_gbdt::arrow::datatypes::SchemaRef;
use arrow_pyarrow::{FromPyArrow, IntoPyArrow, Table};
use pyo3::prelude::*;

use crate::errors::OrRaise;

/// The batches of `table`. There is at least one, so that an empty table shows its columns.
pub fn batches(table: &Bound<PyAny>) -> PyResult<Vec<RecordBatch>> {
    let (mut batches, schema) = Table::from_pyarrow_bound(table)?.into_inner();
    if batches.is_empty() {
        batches.push(RecordBatch::new_empty(schema));
    }
    Ok(batches)
}

pub fn table(
    py: Python<'_>,
    batches: Vec<RecordBatch>,
    schema: SchemaRef,
) -> PyResult<Bound<'_, PyAny>> {
    Table::try_new(batches, schema).or_raise()?.into_pyarrow(py)
}

pub fn of_batch(py: Python<'_>, batch: RecordBatch) -> PyResult<Bound<'_, PyAny>> {
    let schema = batch.schema();
    table(py, vec![batch], schema)
}

/// A table with `values` as its one column.
pub fn of_column<'py>(py: Python<'py>, values: &ArrayRef) -> PyResult<Bound<'py, PyAny>> {
    of_batch(py, RecordBatch::try_from_iter([("values", values.clone())]).or_raise()?)
}
