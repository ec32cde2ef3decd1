//! Predictions and explanations of tables.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use arrow_gbdt::arrow::array::{AsArray, RecordBatch, RecordBatchOptions};
use arrow_gbdt::arrow::datatypes::{Field, Schema, SchemaRef};
use arrow_gbdt::internal::{
    Entries, ModelNames, NamedResults, Predictions, ResultColumn, ScoredRows, find_output,
    map_scores, predict_on_gpu, score_pairs,
};
use arrow_gbdt::{Cancel, Importance, Offset, Result, ScoreColumn, ScoreOptions, Unseen};
use arrow_pyarrow::PyArrowType;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::Arguments;
use crate::arrays::{Destination, GpuMatrix};
use crate::errors::OrRaise;
use crate::job::Job;
use crate::model::Model;
use crate::tables;

/// A column's name, or a number that stands for every row's value.
#[derive(FromPyObject)]
pub enum ColumnOrNumber {
    Column(String),
    Number(f64),
}

/// A model bound to an input's columns, which scores its tables one after another.
#[pyclass(frozen)]
pub struct Scorer {
    scorer: arrow_gbdt::Scorer,
    results: NamedResults,
    has_entries: bool,
    names: ModelNames,
    schema: SchemaRef,
    cancel: Cancel,
    importance: Mutex<Importance>,
}

pub fn options(model: &arrow_gbdt::Model, given: &Arguments) -> PyResult<ScoreOptions> {
    let mut options = ScoreOptions::default();
    options.device = given.parsed("device")?.unwrap_or_default();
    options.expected_rows = given.optional(&["expected_rows"])?;
    (options.rounds, options.threshold) =
        (given.optional(&["rounds"])?, given.optional(&["threshold"])?);
    options.coverage = given.optional(&["coverage"])?;
    options.groups = given.optional(&["groups"])?.unwrap_or_default();
    options.unseen = given.parsed::<Unseen>("unseen")?.unwrap_or_default();
    options.offset = match given.optional(&["offset"])? {
        None => Offset::AsTrained,
        Some(ColumnOrNumber::Column(name)) => Offset::Column(name),
        Some(ColumnOrNumber::Number(number)) => Offset::Constant(number),
    };
    (options.method, options.top_k) = (given.parsed("method")?, given.optional(&["top_k"])?);
    options.direction = given.parsed("direction")?.unwrap_or_default();
    let output: Option<String> = given.optional(&["output"])?;
    options.output =
        output.map(|name| find_output(model, &name, "the model")).transpose().or_raise()?;
    let background: Option<Bound<PyAny>> = given.optional(&["background"])?;
    options.background = background.map_or(Ok(Vec::new()), |rows| tables::batches(&rows))?;
    Ok(options)
}

#[pymethods]
impl Scorer {
    /// `job` is `predict`, `explain`, `interactions`, `importance`, or the name of one of the engine's columns of lists.
    #[new]
    fn new(
        py: Python,
        model: &Model,
        input: PyArrowType<Schema>,
        job: &str,
        given: &Bound<PyDict>,
    ) -> PyResult<Self> {
        let (model, given) = (&model.0, Arguments::new(given)?);
        let (mut options, all_classes) =
            (options(model, &given)?, given.optional(&["all_classes"])?);
        let (results, entries) = match job {
            "predict" => (
                ResultColumn::of_predictions(model, all_classes == Some(true), options.coverage),
                None,
            ),
            "explain" => (ResultColumn::of_reasons(model), Some(ScoreColumn::Reasons)),
            "interactions" => {
                (Ok(ResultColumn::of_interactions()), Some(ScoreColumn::TopInteractions))
            }
            "importance" => (ResultColumn::scores(model, ScoreColumn::Contributions), None),
            "responses" => (ResultColumn::scores(model, ScoreColumn::Responses), None),
            "raw_scores" => (ResultColumn::scores(model, ScoreColumn::RawScores), None),
            "leaves" => (ResultColumn::scores(model, ScoreColumn::Leaves), None),
            _ => return Err(PyValueError::new_err(format!("there is no job '{job}'"))),
        };
        let results = results.or_raise()?;
        ResultColumn::ask_for(results.iter().map(|(result, _)| result), entries, &mut options);
        let cancel = options.cancel.clone();
        let scorer = py.detach(|| model.scorer(input.0.into(), options)).or_raise()?;
        let field = |(result, name): &(ResultColumn, String)| {
            Ok(Field::new(name, result.data_type(&scorer.schema())?, true))
        };
        let fields = results.iter().map(field).collect::<Result<Vec<_>>>().or_raise()?;
        let (schema, names) = (Arc::new(Schema::new(fields)), ModelNames::new(&scorer));
        let (has_entries, importance) = (entries.is_some(), Mutex::default());
        Ok(Self { scorer, results, has_entries, names, schema, cancel, importance })
    }

    /// The positions of the input's columns that are read.
    fn input_columns(&self) -> Vec<usize> {
        self.scorer.input_columns()
    }

    /// The results of `table`, which comes after `first_row` rows of the input.
    fn score<'py>(
        &self,
        table: &Bound<'py, PyAny>,
        mut first_row: i64,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, batches) = (table.py(), tables::batches(table)?);
        let results = self.job().run(py, |_| {
            let lay_out = |(rows, scores): (RecordBatch, RecordBatch)| {
                first_row += rows.num_rows() as i64;
                self.lay_out(&rows, &scores, first_row - rows.num_rows() as i64)
            };
            score_pairs(&self.scorer, &batches)?.map(lay_out).collect()
        })?;
        tables::table(py, results, self.schema.clone())
    }

    fn schema(&self) -> PyArrowType<Schema> {
        PyArrowType(Schema::clone(&self.schema))
    }

    /// Writes the results of `table`, which has one for each row, to the `arrays` of their names, and
    /// gives those that have none. Nothing else may be using the arrays.
    fn score_into<'py>(
        &self,
        table: &Bound<'py, PyAny>,
        arrays: HashMap<String, Destination>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, batches) = (table.py(), tables::batches(table)?);
        let others = self.schema.fields().iter().filter(|it| !arrays.contains_key(it.name()));
        let schema = Arc::new(Schema::new(Vec::from_iter(others.cloned())));
        let write = |first_row, scores: RecordBatch| {
            let mut others = Vec::new();
            for (result, name) in &self.results {
                match (result.of_rows(&scores)?, arrays.get(name)) {
                    // SAFETY: each chunk has rows of its own.
                    (column, Some(array)) => unsafe { array.write(first_row, &column) }?,
                    (column, None) => others.push(column),
                }
            }
            let options = RecordBatchOptions::new().with_row_count(Some(scores.num_rows()));
            Ok(RecordBatch::try_new_with_options(schema.clone(), others, &options)?)
        };
        let mut others = self.job().run(py, |_| map_scores(&self.scorer, &batches, write))?;
        others.retain(|batch| batch.num_columns() > 0);
        tables::table(py, others, schema)
    }

    /// Whether the scoring runs on the GPU that holds `matrix`.
    fn is_beside(&self, py: Python, matrix: &GpuMatrix) -> PyResult<bool> {
        py.detach(|| self.scorer.device()).map(|device| device == matrix.0.device()).or_raise()
    }

    /// Writes the predictions of `table` to matrices on the GPU.
    fn predict_on_gpu(
        &self,
        table: &Bound<PyAny>,
        responses: &GpuMatrix,
        raw_scores: &GpuMatrix,
        classes: Option<&GpuMatrix>,
        probabilities: Option<&GpuMatrix>,
    ) -> PyResult<()> {
        let batches = tables::batches(table)?;
        let to = Predictions {
            responses: &responses.0,
            raw_scores: &raw_scores.0,
            classes: classes.map(|it| &it.0),
            probabilities: probabilities.map(|it| &it.0),
        };
        self.job().run(table.py(), |_| predict_on_gpu(&self.scorer, &batches, to))
    }

    /// Each feature's mean absolute contribution in `table` and those before it.
    fn add_importance(&self, table: &Bound<PyAny>) -> PyResult<Option<Vec<f64>>> {
        let batches = tables::batches(table)?;
        self.job().run(table.py(), |_| {
            let mut importance = self.importance.lock().expect("a panic ends the scorer's use");
            self.scorer.add_importance(&batches, &mut importance).map(|()| importance.means())
        })
    }
}

impl Scorer {
    fn job(&self) -> Job<'static, 'static> {
        Job { cancel: self.cancel.clone(), ..Job::default() }
    }

    fn lay_out(
        &self,
        rows: &RecordBatch,
        scores: &RecordBatch,
        first_row: i64,
    ) -> Result<RecordBatch> {
        let lists = scores.columns().last().filter(|_| self.has_entries);
        let scored = ScoredRows {
            version: 0,
            scorer: &self.scorer,
            names: &self.names,
            features: rows,
            rows: 0..rows.num_rows(),
            scores,
            entries: lists.map(|lists| Entries::new(lists.as_list())),
            first_row,
            values: Default::default(),
        };
        let columns = self.results.iter().map(|(result, _)| scored.result(result));
        Ok(RecordBatch::try_new(self.schema.clone(), columns.collect::<Result<_>>()?)?)
    }
}
