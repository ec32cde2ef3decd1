//! A model: its files, and what it tells of itself.

use std::path::PathBuf;

use arrow_gbdt::internal::{
    check_file_size, feature_sources, format_for, has_categories, key_sources, write_file,
};
use arrow_gbdt::{Format, ImportOptions};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator};

use crate::arguments::Arguments;
use crate::errors::OrRaise;
use crate::{judging, tables};

#[pyclass(frozen)]
pub struct Model(pub arrow_gbdt::Model);

#[pymethods]
impl Model {
    #[staticmethod]
    fn from_bytes(py: Python, bytes: &[u8]) -> PyResult<Self> {
        py.detach(|| arrow_gbdt::Model::from_bytes(bytes)).map(Self).or_raise()
    }

    /// The model in a file of any format, and the warnings about it.
    #[staticmethod]
    fn load(py: Python, path: PathBuf, options: &Bound<PyDict>) -> PyResult<(Self, Vec<String>)> {
        let (given, mut options) = (Arguments::new(options)?, ImportOptions::default());
        let classes: Option<Bound<PyAny>> = given.optional(&["classes"])?;
        options.classes =
            classes.map(|it| tables::batches(&it)).transpose()?.map(|it| it[0].column(0).clone());
        options.features = given.optional(&["features"])?;
        options.categories = given.optional(&["categories"])?.unwrap_or_default();
        options.missing = given.optional(&["missing"])?;
        options.rounds = given.parsed("rounds")?;
        (options.labels, options.offset) =
            (given.optional(&["label"])?.unwrap_or_default(), given.optional(&["offset"])?);
        let imported = py.detach(|| {
            let failed = |source| arrow_gbdt::Error::Io { path: path.clone(), source };
            check_file_size(path.metadata().map_err(failed)?.len())?;
            arrow_gbdt::Model::import(&std::fs::read(&path).map_err(failed)?, &options)
        });
        imported.map(|it| (Self(it.model), it.warnings)).or_raise()
    }

    fn to_bytes(&self, py: Python) -> Vec<u8> {
        py.detach(|| self.0.to_bytes())
    }

    /// Writes the model, and gives warnings of what the format could not keep.
    fn export(&self, py: Python, path: PathBuf, format: Option<&str>) -> PyResult<Vec<String>> {
        let write = || {
            let asked: Option<Format> = format.map(str::parse).transpose()?;
            let exported = self.0.export(format_for(&path.to_string_lossy(), asked)?)?;
            write_file(&path, &exported.bytes).map(|()| exported.warnings)
        };
        py.detach(write).or_raise()
    }

    fn checksum(&self, py: Python) -> String {
        py.detach(|| self.0.checksum())
    }

    fn summary<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (model, facts) = (&self.0, PyDict::new(py));
        let [sources, keys] = [feature_sources(model), key_sources(model)].map(|all| {
            all.into_iter().map(|(column, kind)| (column, format!("{kind:?}").to_lowercase()))
        });
        facts.set_item("objective", model.objective().to_string())?;
        facts.set_item("features", Vec::from_iter(model.feature_names()))?;
        facts.set_item("sources", Vec::from_iter(sources))?;
        facts.set_item("keys", Vec::from_iter(keys))?;
        facts.set_item("labels", model.has_targets().then(|| model.label_columns()))?;
        facts.set_item("are_numeric", !has_categories(model))?;
        facts.set_item("outputs", model.output_names())?;
        facts.set_item("label", model.label_column())?;
        facts.set_item("weight", model.weight_column())?;
        facts.set_item("offset", model.offset_column())?;
        facts.set_item("rows", model.training_rows())?;
        facts.set_item("rounds", model.rounds())?;
        facts.set_item("best_round", model.best_round())?;
        facts.set_item("metric", model.metric())?;
        facts.set_item("train_score", model.train_score())?;
        facts.set_item("validation_score", model.validation_score())?;
        facts.set_item("constant_score", model.constant_score())?;
        facts.set_item("threshold", model.threshold())?;
        facts.set_item("parameters", model.parameters())?;
        Ok(facts)
    }

    fn group(&self, row: usize) -> Option<Self> {
        self.0.group(row).cloned().map(Self)
    }

    fn classes<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.0.classes().map(|classes| tables::of_column(py, classes)).transpose()
    }

    fn input_schema<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let schema = arrow_gbdt::arrow::datatypes::Schema::new(self.0.input_fields());
        arrow_pyarrow::ToPyArrow::to_pyarrow(&schema, py)
    }

    fn table<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        let make = match name {
            "features" => arrow_gbdt::Model::features_table,
            "groups" => arrow_gbdt::Model::groups_table,
            "history" => arrow_gbdt::Model::history_table,
            "importance" => arrow_gbdt::Model::importance_table,
            "trees" => arrow_gbdt::Model::trees_table,
            "trials" => arrow_gbdt::Model::trials_table,
            _ => return Err(PyValueError::new_err(format!("a model has no table '{name}'"))),
        };
        tables::of_batch(py, py.detach(|| make(&self.0)).or_raise()?)
    }

    /// The table of the SQL function that `job` names, on the rows of `input`.
    fn judge<'py>(
        &self,
        job: &str,
        input: Bound<'py, PyIterator>,
        options: &Bound<'py, PyDict>,
    ) -> PyResult<Bound<'py, PyAny>> {
        tables::of_batch(
            options.py(),
            judging::table(&self.0, job, input, &Arguments::new(options)?)?,
        )
    }

    fn report(
        &self,
        input: Bound<PyIterator>,
        options: &Bound<PyDict>,
    ) -> PyResult<(String, Vec<String>)> {
        judging::report(&self.0, input, &Arguments::new(options)?)
    }
}
