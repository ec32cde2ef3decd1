//! Predicting one row that is given as a `dict`.

use std::sync::Mutex;

use arrow_gbdt::internal::{ResultColumn, SourceKind, feature_sources, predict_row};
use arrow_gbdt::{Unseen, Value};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyString};

use crate::errors::OrRaise;
use crate::model::Model;

/// A float holds every whole number below this.
const EXACT_INTEGERS: f64 = (1_u64 << 53) as f64;

#[pyclass(frozen)]
pub struct RowScorer {
    /// `None` unless every feature is a column of numbers or text, and there is one label and no key.
    scorer: Option<Mutex<arrow_gbdt::RowScorer>>,
    /// The features' columns, and then the offset's.
    columns: Vec<Py<PyString>>,
    results: Vec<Py<PyString>>,
    classes: Vec<Py<PyAny>>,
}

#[pymethods]
impl RowScorer {
    #[new]
    fn new(py: Python, model: &Model, classes: Vec<Py<PyAny>>) -> PyResult<Self> {
        let (model, key) = (&model.0, |name: &str| PyString::intern(py, name).unbind());
        let sources = feature_sources(model);
        let is_plain =
            sources.iter().all(|(_, kind)| matches!(kind, SourceKind::Number | SourceKind::Text))
                && !model.has_targets()
                && model.partition_columns().is_empty();
        let scorer = py.detach(|| is_plain.then(|| model.row_scorer(Unseen::Missing)).transpose());
        let results = ResultColumn::of_predictions(model, false, None).or_raise()?;
        Ok(Self {
            scorer: scorer.or_raise()?.map(Mutex::new),
            columns: model
                .input_names()
                .into_iter()
                .chain(model.offset_column())
                .map(key)
                .collect(),
            results: results.iter().map(|(_, name)| key(name)).collect(),
            classes,
        })
    }

    /// The row's results. `None` unless it has a plain value for each column, as a table must then decide.
    fn predict<'py>(&self, row: &Bound<'py, PyDict>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let cells = self.columns.iter().map(|column| row.get_item(column));
        let Some(cells) = cells.collect::<PyResult<Option<Vec<_>>>>()? else { return Ok(None) };
        let values: Option<Vec<_>> = cells.iter().map(plain_value).collect();
        let (Some(values), Some(Ok(mut scorer))) =
            (values, self.scorer.as_ref().map(Mutex::try_lock))
        else {
            return Ok(None);
        };
        let (class, numbers) = predict_row(&mut scorer, &values).or_raise()?;
        drop(scorer);
        let (results, mut names) = (PyDict::new(row.py()), self.results.iter());
        for (class, name) in class.into_iter().zip(&mut names) {
            results.set_item(name, &self.classes[class])?;
        }
        names.zip(numbers).try_for_each(|(name, number)| results.set_item(name, number))?;
        Ok(Some(results))
    }
}

fn plain_value<'a>(cell: &'a Bound<PyAny>) -> Option<Value<'a>> {
    if let Ok(number) = cell.cast::<PyFloat>() {
        Some(Value::Number(number.value()))
    } else if let Ok(text) = cell.cast::<PyString>() {
        text.to_str().ok().map(Value::Text)
    } else if cell.is_none() {
        Some(Value::Missing)
    } else {
        let whole = cell.extract::<i64>().ok()? as f64;
        (whole.abs() < EXACT_INTEGERS).then_some(Value::Number(whole))
    }
}
