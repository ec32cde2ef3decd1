//! The threads that run queries, and waiting for them with the interpreter left free.
//!
//! They last only as long as some query is unfinished, so that most forks meet none.

use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use datafusion_gbdt::datafusion::common::Result;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use tokio::runtime::Runtime;
use tokio::time::timeout;

use crate::errors::exception;
use crate::fork::Census;

/// How often the caller's thread looks for a signal.
const TICK: Duration = Duration::from_millis(50);

/// Locked only with the GIL held, and so never at a fork.
static CURRENT: Mutex<Weak<Threads>> = Mutex::new(Weak::new());

fn current() -> MutexGuard<'static, Weak<Threads>> {
    CURRENT.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Threads {
    /// Absent only while it is dropped.
    runtime: Option<Runtime>,
    census: Arc<Census>,
    process: u32,
}

impl Threads {
    /// Those of the unfinished queries, or else new ones.
    pub fn shared(py: Python) -> PyResult<Arc<Self>> {
        Self::check_current(py)?;
        let mut current = current();
        if let Some(threads) = current.upgrade().filter(|it| !it.are_inherited()) {
            return Ok(threads);
        }
        let census = Arc::<Census>::default();
        let runtime = Some(census.runtime()?);
        let threads = Arc::new(Self { runtime, census, process: std::process::id() });
        *current = Arc::downgrade(&threads);
        Ok(threads)
    }

    /// Whether they belong to a parent of this process. Nothing of theirs may then be used or dropped.
    pub fn are_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    /// Refuses a process that was forked while some were at work.
    pub fn check_current(_: Python) -> PyResult<()> {
        let threads = current().upgrade();
        if threads.is_some_and(|it| it.are_inherited() && !it.census.are_all_held()) {
            return Err(PyRuntimeError::new_err(
                "this process was forked while a query was at work, so it cannot run SQL: \
                 finish or delete each result before the fork, or spawn the process instead",
            ));
        }
        Ok(())
    }

    /// Runs the future that `start` makes, and now and then `on_tick`. Ctrl-C drops the future.
    pub fn wait<T: Send, F: Future<Output = Result<T>>>(
        &self,
        py: Python,
        on_tick: impl Fn(Python) -> PyResult<()> + Send,
        start: impl FnOnce() -> F + Send,
    ) -> PyResult<T> {
        let runtime = self.runtime();
        let wait = move || {
            let _inside = runtime.enter();
            let mut work = pin!(start());
            loop {
                if let Ok(result) = runtime.block_on(timeout(TICK, &mut work)) {
                    return result.map_err(exception);
                }
                Python::attach(|py| py.check_signals().and_then(|()| on_tick(py)))?;
            }
        };
        self.census.counting(|| py.detach(wait))
    }

    fn runtime(&self) -> &Runtime {
        self.runtime.as_ref().expect("it is not being dropped")
    }
}

/// Those of this process's unfinished queries.
fn own_threads() -> Option<Arc<Threads>> {
    current().upgrade().filter(|it| !it.are_inherited())
}

#[pyfunction]
pub fn before_fork(py: Python) {
    if let Some(threads) = own_threads() {
        py.detach(|| threads.census.hold(threads.runtime()));
    }
}

#[pyfunction]
pub fn after_fork_in_parent() {
    if let Some(threads) = own_threads() {
        threads.census.release();
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        // This waits for the threads, which need the GIL to let go of a frame's buffers.
        let runtime = self.runtime.take();
        self.census.release();
        Python::attach(|py| py.detach(|| drop(runtime)));
    }
}
