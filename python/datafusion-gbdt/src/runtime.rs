//! The threads that run queries, and waiting for them with the interpreter left free.
//!
//! They last only as long as some query is unfinished. Idle threads of tokio wait in a table of the
//! whole process, whose entries lie on their stacks; a forked child reuses those stacks, and then
//! crashes in that table.

use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use datafusion_gbdt::datafusion::common::Result;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use tokio::runtime::Runtime;
use tokio::time::timeout;

use crate::errors::exception;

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
    process: u32,
}

impl Threads {
    /// Those of the unfinished queries, or else new ones.
    pub fn shared(py: Python) -> PyResult<Arc<Self>> {
        Self::check_current(py)?;
        let mut current = current();
        if let Some(threads) = current.upgrade() {
            return Ok(threads);
        }
        let threads =
            Arc::new(Self { runtime: Some(Runtime::new()?), process: std::process::id() });
        *current = Arc::downgrade(&threads);
        Ok(threads)
    }

    /// Whether they belong to a parent of this process. Nothing of theirs may then be used or dropped.
    pub fn are_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    /// Refuses a process that has inherited some.
    pub fn check_current(_: Python) -> PyResult<()> {
        let threads = current().upgrade();
        if threads.is_some_and(|it| it.are_inherited()) {
            return Err(PyRuntimeError::new_err(
                "this process was forked while a query was unfinished, so it cannot run SQL: \
                 read or delete each result before the fork, or spawn the process instead",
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
        let runtime = self.runtime.as_ref().expect("it is not being dropped");
        py.detach(move || {
            let _inside = runtime.enter();
            let mut work = pin!(start());
            loop {
                if let Ok(result) = runtime.block_on(timeout(TICK, &mut work)) {
                    return result.map_err(exception);
                }
                Python::attach(|py| py.check_signals().and_then(|()| on_tick(py)))?;
            }
        })
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        // This waits for the threads, which need the GIL to let go of a frame's buffers.
        let runtime = self.runtime.take();
        Python::attach(|py| py.detach(|| drop(runtime)));
    }
}
