//! Training, cross-validation, and datasets that many trainings share.

use std::sync::Arc;

use arrow_gbdt::arrow::datatypes::{IntervalMonthDayNano, Schema};
use arrow_gbdt::internal::{ByteLimit, CvTable, thread_count};
use arrow_gbdt::{Cancel, CrossValidation, Flow, Folds, Params, TimeSpan, Trainer};
use arrow_pyarrow::PyArrowType;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator};

use crate::arguments::Arguments;
use crate::callbacks::{Objective, Watchers};
use crate::errors::{OrRaise, carried};
use crate::model::Model;
use crate::{judging, tables};

/// A model, and the warnings of its training.
type Trained = (Model, Vec<String>);

/// A trainer with all that a call gives it.
struct Setup {
    trainer: Trainer,
    candidates: Vec<Params>,
    watchers: Arc<Watchers>,
    cancel: Cancel,
    continues: bool,
}

impl Setup {
    /// `candidates` has the parameters of each, and `given` the call's other arguments.
    fn new(candidates: &[Bound<PyDict>], given: &Arguments) -> PyResult<Self> {
        let init_model: Option<Bound<Model>> = given.optional(&["init_model"])?;
        let (continues, cancel) = (init_model.is_some(), Cancel::new());
        let params = |candidate| Arguments::new(candidate)?.into_params(continues);
        let candidates = candidates.iter().map(params).collect::<PyResult<Vec<_>>>()?;
        let threads = given.optional(&["nthread", "n_jobs", "num_threads"])?;
        let mut trainer = Trainer::new(candidates.first().cloned().unwrap_or_default())
            .device(given.parsed("device")?.unwrap_or_default())
            .threads(threads.map_or(0, thread_count))
            .cancel(cancel.clone());
        if let Some(ByteLimit(bytes)) = given.parsed("memory_limit")? {
            trainer = trainer.memory_limit(bytes);
        }
        if let Some(model) = init_model {
            trainer = trainer.init_model(model.get().0.clone());
        }
        if let Some(rows) = given.optional::<Bound<PyAny>>(&["validation"])? {
            trainer = trainer.validation(tables::batches(&rows)?);
        }
        if let Some(objective) = given.optional::<Objective>(&["objective"])? {
            trainer = trainer.custom_objective(objective);
        }
        Ok(Self { trainer, candidates, watchers: Watchers::read(given)?, cancel, continues })
    }

    fn watched_trainer(&self) -> Trainer {
        let watchers = self.watchers.clone();
        self.trainer.clone().on_round(move |progress| watchers.after_round(progress))
    }
}

#[pyfunction]
pub fn train(
    input: Bound<PyIterator>,
    schema: PyArrowType<Schema>,
    candidates: Vec<Bound<PyDict>>,
    given: &Bound<PyDict>,
) -> PyResult<Trained> {
    let (py, given) = (input.py(), Arguments::new(given)?);
    let validation: Option<PyArrowType<Schema>> = given.optional(&["validation_schema"])?;
    let setup = Setup::new(&candidates, &given)?;
    let mut trainer = setup.watched_trainer();
    if given.optional(&["is_grid"])? == Some(true) {
        trainer = trainer.grid(setup.candidates);
    }
    // A mistake should not show only after a long stream.
    trainer.check(&schema.0, validation.as_ref().map(|it| &it.0)).or_raise()?;
    let trained =
        setup.watchers.run(py, (Some(input), setup.cancel), |input| trainer.train(input))?;
    Ok((Model(trained.model), trained.report.warnings))
}

/// A distance along `order_by`: a number, or months, days and nanoseconds.
#[derive(FromPyObject)]
enum Span {
    Difference(f64),
    Interval(i32, i32, i64),
}

impl From<Span> for TimeSpan {
    fn from(span: Span) -> Self {
        match span {
            Span::Difference(difference) => Self::Difference(difference),
            Span::Interval(months, days, nanoseconds) => {
                Self::Interval(IntervalMonthDayNano::new(months, days, nanoseconds))
            }
        }
    }
}

/// The table of `gbdt_cv`, and the warnings. `descriptions` has each candidate's part of the grid.
#[pyfunction]
pub fn cross_validate<'py>(
    input: Bound<'py, PyIterator>,
    schema: PyArrowType<Schema>,
    candidates: Vec<Bound<PyDict>>,
    descriptions: Vec<String>,
    given: &Bound<PyDict>,
) -> PyResult<(Bound<'py, PyAny>, Vec<String>)> {
    let (py, given) = (input.py(), Arguments::new(given)?);
    let mut folds = Folds::new(given.optional(&["folds", "nfold", "n_splits"])?.unwrap_or(5));
    let span = |name| PyResult::Ok(given.optional::<Span>(&[name])?.map(TimeSpan::from));
    (folds.by, folds.horizon, folds.gap) =
        (given.optional(&["fold_by"])?, span("horizon")?, span("gap")?);
    let (metrics, by) = (judging::metrics(&given)?, given.optional(&["by"])?.unwrap_or_default());
    let setup = Setup::new(&candidates, &given)?;
    let (trainer, cancel) = (setup.watched_trainer(), setup.cancel.clone());
    let all = CrossValidation::new(setup.candidates, folds, &schema.0).or_raise()?;
    let table =
        py.detach(|| CvTable::new(&all, &schema.0, descriptions, metrics, by)).or_raise()?;
    let fitted = setup.watchers.run(py, (Some(input), setup.cancel), |input| {
        trainer.cross_validate(&all, input, |fold| table.rows(&fold, &cancel))
    })?;
    Ok((tables::table(py, fitted.folds, table.schema())?, fitted.warnings))
}

#[pyclass(frozen)]
pub struct Dataset {
    dataset: arrow_gbdt::Dataset,
    continues: bool,
}

#[pymethods]
impl Dataset {
    #[new]
    fn new(
        input: Bound<PyIterator>,
        parameters: Bound<PyDict>,
        given: &Bound<PyDict>,
    ) -> PyResult<Self> {
        let Setup { trainer, watchers, cancel, continues, .. } =
            Setup::new(&[parameters], &Arguments::new(given)?)?;
        let dataset =
            watchers.run(input.py(), (Some(input), cancel), |input| trainer.dataset(input))?;
        Ok(Self { dataset, continues })
    }

    fn rows(&self) -> usize {
        self.dataset.rows()
    }

    fn warnings(&self) -> Vec<String> {
        self.dataset.warnings().to_vec()
    }

    /// Trains a model. The warnings are those beyond the dataset's own.
    fn train(&self, parameters: &Bound<PyDict>, given: &Bound<PyDict>) -> PyResult<Trained> {
        let params = Arguments::new(parameters)?.into_params(self.continues)?;
        let (watchers, cancel) = (Watchers::read(&Arguments::new(given)?)?, Cancel::new());
        watchers.run(given.py(), (None, cancel.clone()), |_| {
            let mut booster = self.dataset.booster(params)?;
            while let Some(progress) = booster.step()? {
                cancel.check()?;
                if watchers.after_round(&progress).map_err(carried)? == Flow::Stop {
                    return Ok((Model(booster.model()?), Vec::new()));
                }
            }
            let mut trained = booster.finish()?;
            Ok((
                Model(trained.model),
                trained.report.warnings.split_off(self.dataset.warnings().len()),
            ))
        })
    }
}
