//! The jobs that read all of an input and then answer: evaluation, drift, dependence and the report.

use std::time::SystemTime;

use arrow_gbdt::arrow::array::RecordBatch;
use arrow_gbdt::{
    Buckets, Cancel, DependenceOptions, DriftOptions, EvalMetric, EvalOptions, EvalRequest,
    EvalWeight, LabelColumns, Model, Result,
};
use gbdt_report::ReportOptions;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyIterator;

use crate::arguments::Arguments;
use crate::errors::OrRaise;
use crate::job::{Input, Job};
use crate::scoring::{ColumnOrNumber, options};
use crate::tables;

/// Reads the argument `metrics`. The list is empty if it is not given.
pub fn metrics(given: &Arguments) -> PyResult<Vec<EvalMetric>> {
    let names: Vec<String> = given.optional(&["metrics"])?.unwrap_or_default();
    names.iter().map(|name| name.parse()).collect::<Result<_>>().or_raise()
}

/// The table of the SQL function that `job` names.
pub fn table(
    model: &Model,
    job: &str,
    input: Bound<PyIterator>,
    given: &Arguments,
) -> PyResult<RecordBatch> {
    let (scoring, by) = (options(model, given)?, given.optional(&["by"])?.unwrap_or_default());
    let cancel = scoring.cancel.clone();
    let request = match job {
        "drift" => {
            let mut wanted = DriftOptions::default();
            (wanted.by, wanted.baseline, wanted.cancel) = (by, baseline(given)?, cancel.clone());
            return run(input, cancel, |input| model.drift(input, wanted));
        }
        "dependence" => {
            let mut wanted = DependenceOptions::new(
                given.optional::<Vec<String>>(&["features"])?.unwrap_or_default(),
            );
            (wanted.each_row, wanted.scoring) =
                (given.optional(&["each_row"])? == Some(true), scoring);
            return run(input, cancel, |input| model.dependence(input, &wanted));
        }
        "evaluate" => EvalRequest::Metrics(metrics(given)?),
        "confusion" => EvalRequest::Confusion,
        "roc" => EvalRequest::Roc,
        "calibration" => {
            let count = given.optional(&["buckets"])?.unwrap_or(10);
            EvalRequest::Calibration(Buckets { count, spacing: given.parsed("strategy")? })
        }
        _ => return Err(PyValueError::new_err(format!("there is no job '{job}'"))),
    };
    let mut wanted = EvalOptions::default();
    (wanted.request, wanted.by, wanted.label_columns, wanted.scoring) =
        (request, by, label_columns(given)?, scoring);
    run(input, cancel, |input| model.evaluate(input, wanted))
}

/// The page, and the warnings about it.
pub fn report(
    model: &Model,
    input: Bound<PyIterator>,
    given: &Arguments,
) -> PyResult<(String, Vec<String>)> {
    let mut wanted = ReportOptions::new(given.optional::<String>(&["title"])?.unwrap_or_default());
    (wanted.scoring, wanted.label_columns) = (options(model, given)?, label_columns(given)?);
    (wanted.by, wanted.baseline) = (given.optional(&["by"])?.unwrap_or_default(), baseline(given)?);
    wanted.origin.date = given.optional::<(String, SystemTime)>(&["date"])?;
    wanted.origin.warnings = given.optional(&["warnings"])?.unwrap_or_default();
    let report = run(input, wanted.scoring.cancel.clone(), |input| {
        gbdt_report::report(model, input, &wanted)
    })?;
    Ok((report.html, report.warnings))
}

fn run<T: Send>(
    input: Bound<PyIterator>,
    cancel: Cancel,
    work: impl FnOnce(Input) -> Result<T> + Send,
) -> PyResult<T> {
    let py = input.py();
    Job { input: Some(input), on_tick: None, cancel }.run(py, work)
}

fn baseline(given: &Arguments) -> PyResult<Option<Vec<RecordBatch>>> {
    given.optional::<Bound<PyAny>>(&["baseline"])?.map(|rows| tables::batches(&rows)).transpose()
}

fn label_columns(given: &Arguments) -> PyResult<LabelColumns> {
    let mut columns = LabelColumns::default();
    (columns.labels, columns.group) =
        (given.optional(&["label"])?.unwrap_or_default(), given.optional(&["group"])?);
    (columns.event, columns.label_upper) =
        (given.optional(&["event"])?, given.optional(&["label_upper"])?);
    columns.weight = match given.optional(&["weight"])? {
        None => EvalWeight::AsTrained,
        Some(ColumnOrNumber::Column(name)) => EvalWeight::Column(name),
        Some(ColumnOrNumber::Number(1.0)) => EvalWeight::Equal,
        Some(_) => {
            return Err(PyValueError::new_err("weight must be a column, or 1 for equal weights"));
        }
    };
    Ok(columns)
}
