//! Crossing between synchronous and asynchronous code, in both directions.

use std::sync::mpsc;
use std::time::Duration;

use arrow_gbdt::Cancel;
use arrow_gbdt::internal::PerProcess;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use tokio::runtime::{Builder, Runtime};

static RUNTIME: PerProcess<std::io::Result<Runtime>> = PerProcess::new();

/// Waits for a future from one of DataFusion's synchronous planning hooks. The future runs on a
/// runtime of our own, since the caller may be holding the only thread of theirs.
pub fn block_on<T: Send + 'static>(
    future: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    // A blocking thread that is idle at a fork can crash the child, so none is kept.
    let runtime = RUNTIME.cell().get_or_init(|| {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(1).thread_keep_alive(Duration::ZERO);
        builder.thread_name("gbdt-lookup").enable_all().build()
    });
    let runtime =
        runtime.as_ref().map_err(|why| exec_datafusion_err!("cannot start a thread: {why}"))?;
    let (sender, receiver) = mpsc::channel();
    runtime.spawn(async move { sender.send(future.await) });
    receiver.recv().map_err(|_| exec_datafusion_err!("a catalog look-up panicked"))?
}

/// Runs heavy work off tokio's worker threads. Dropping the future raises the work's [`Cancel`].
pub async fn off_runtime<T: Send + 'static>(
    work: impl FnOnce(Cancel) -> Result<T> + Send + 'static,
) -> Result<T> {
    let guard = CancelOnDrop::default();
    let cancel = guard.flag();
    joined(SpawnedTask::spawn_blocking(move || work(cancel))).await
}

/// A task's result, where a panic is an error.
pub async fn joined<T: 'static>(task: SpawnedTask<Result<T>>) -> Result<T> {
    task.join().await.map_err(|why| DataFusionError::ExecutionJoin(Box::new(why)))?
}

/// Raises its [`Cancel`] flag when it is dropped.
#[derive(Default)]
pub struct CancelOnDrop(Cancel);

impl CancelOnDrop {
    pub fn flag(&self) -> Cancel {
        self.0.clone()
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
