//! A session, and the rows of its queries.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow_pyarrow::{FromPyArrow, IntoPyArrow, Table, ToPyArrow};
use datafusion_gbdt::Gbdt;
use datafusion_gbdt::arrow_gbdt::{Model, Progress};
use datafusion_gbdt::datafusion::arrow::datatypes::SchemaRef;
use datafusion_gbdt::datafusion::common::{Result, TableReference, exec_datafusion_err};
use datafusion_gbdt::datafusion::datasource::MemTable;
use datafusion_gbdt::datafusion::execution::SendableRecordBatchStream;
use datafusion_gbdt::datafusion::prelude::SessionContext;
use futures::TryStreamExt;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::errors::exception;
use crate::runtime::Threads;

/// What the session's queries have to tell, until the caller's thread takes it.
#[derive(Default)]
struct Reports {
    warnings: Vec<String>,
    latest: Option<Progress>,
}

#[derive(Clone, Default)]
struct SharedReports(Arc<Mutex<Reports>>);

impl SharedReports {
    fn lock(&self) -> MutexGuard<'_, Reports> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives `on_progress` the latest round, unless it has seen it.
    fn show(&self, py: Python, on_progress: Option<&Py<PyAny>>) -> PyResult<()> {
        let latest = self.lock().latest.take();
        let Some((show, Progress { round, rounds, score, .. })) = on_progress.zip(latest) else {
            return Ok(());
        };
        let (metric, train) = score.map(|it| (it.metric.to_string(), it.train)).unzip();
        show.call1(py, (round, rounds, metric, train, score.and_then(|it| it.validation))).map(drop)
    }
}

#[pyclass(frozen)]
pub struct Context {
    context: SessionContext,
    reports: SharedReports,
}

#[pymethods]
impl Context {
    #[new]
    fn new(py: Python, model_store: Option<&str>) -> PyResult<Self> {
        let reports = SharedReports::default();
        let (warned, watched) = (reports.clone(), reports.clone());
        let gbdt = Gbdt::new()
            .on_warning(move |warning| warned.lock().warnings.push(warning.into()))
            .watch_training(move |_| {
                let watched = watched.clone();
                move |progress| watched.lock().latest = Some(*progress)
            });
        let open = || gbdt_cli::open_session(gbdt, model_store, false);
        let context = Threads::shared(py)?.wait(py, |_| Ok(()), open)?;
        Ok(Self { context, reports })
    }

    fn register(&self, name: &str, table: &Bound<PyAny>) -> PyResult<()> {
        let (batches, schema) = Table::from_pyarrow_bound(table)?.into_inner();
        let table = Arc::new(MemTable::try_new(schema, vec![batches]).map_err(exception)?);
        self.deregister(name)?;
        self.context.register_table(table_name(name), table).map(drop).map_err(exception)
    }

    fn deregister(&self, name: &str) -> PyResult<bool> {
        self.context.deregister_table(table_name(name)).map(|it| it.is_some()).map_err(exception)
    }

    fn sql(&self, py: Python, text: String, on_progress: Option<Py<PyAny>>) -> PyResult<Stream> {
        let show = |py: Python| self.reports.show(py, on_progress.as_ref());
        let threads = Threads::shared(py)?;
        let rows = threads.wait(py, show, || gbdt_cli::query(&self.context, text))?;
        Ok(Stream {
            schema: rows.schema(),
            query: Mutex::new(Some(Query { rows, threads })),
            reports: self.reports.clone(),
        })
    }

    fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.reports.lock().warnings)
    }

    fn put_model(&self, py: Python, name: &str, bytes: &[u8]) -> PyResult<u64> {
        self.with_models(py, |models| {
            let model = Model::from_bytes(bytes).map_err(|why| exec_datafusion_err!("{why}"))?;
            models.put_model(name, model)
        })
    }

    fn get_model(&self, py: Python, name: &str) -> PyResult<Vec<u8>> {
        self.with_models(py, |models| Ok(models.get_model(name)?.to_bytes()))
    }

    fn drop_model(&self, py: Python, name: &str) -> PyResult<()> {
        self.with_models(py, |models| models.drop_model(name))
    }
}

impl Context {
    fn with_models<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(Gbdt) -> Result<T> + Send,
    ) -> PyResult<T> {
        Threads::check_current(py)?;
        py.detach(|| work(Gbdt::of_session(&self.context)?)).map_err(exception)
    }
}

/// One identifier as SQL reads it, so that `Flights` finds `Flights`. Any other text is the name itself.
fn table_name(name: &str) -> TableReference {
    match TableReference::parse_str(name) {
        bare @ TableReference::Bare { .. } => bare,
        _ => TableReference::bare(name),
    }
}

struct Query {
    rows: SendableRecordBatchStream,
    threads: Arc<Threads>,
}

#[pyclass(frozen)]
pub struct Stream {
    schema: SchemaRef,
    /// Absent while a thread reads it, and after its end or its failure.
    query: Mutex<Option<Query>>,
    reports: SharedReports,
}

#[pymethods]
impl Stream {
    fn schema<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.schema.to_pyarrow(py)
    }

    /// The next rows, as a table; `None`, once, at the end.
    fn next<'py>(
        &self,
        py: Python<'py>,
        on_progress: Option<Py<PyAny>>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        if self.query().as_ref().is_some_and(|query| query.threads.are_inherited()) {
            return Err(PyRuntimeError::new_err(
                "this result belongs to the process that this one was forked from: run the query again",
            ));
        }
        let taken = self.query().take();
        let mut query = taken.ok_or_else(|| PyRuntimeError::new_err("the query has ended"))?;
        let show = |py: Python| self.reports.show(py, on_progress.as_ref());
        let rows = &mut query.rows;
        let Some(batch) = query.threads.wait(py, show, || rows.try_next())? else {
            return Ok(None);
        };
        *self.query() = Some(query);
        let schema = batch.schema();
        Table::try_new(vec![batch], schema).map_err(exception)?.into_pyarrow(py).map(Some)
    }
}

impl Stream {
    fn query(&self) -> MutexGuard<'_, Option<Query>> {
        self.query.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        std::mem::forget(self.query().take_if(|query| query.threads.are_inherited()));
    }
}
