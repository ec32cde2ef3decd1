//! The threads that parallel work runs on.

use std::sync::Mutex;

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::{PerProcess, get_or_make};
use crate::error::{Error, Result, bail};

/// The most threads that a caller can ask for.
const MAX_THREADS: usize = 1024;

/// The pool of the calls that have none of their own.
static SHARED: Pool = Pool { threads: 0, started: PerProcess::new() };

/// The threads of the last long job that had one for each core. Starting them can take 10 ms, so the
/// next job takes these. Nothing waits for the lock, which may be held at a fork for ever.
static SPARE: Mutex<PerProcess<ThreadPool>> = Mutex::new(PerProcess::new());

/// Threads that start when they are first needed, and again in a forked child.
pub(crate) struct Pool {
    /// The number of threads; 0 for the caller's pool or, outside one, a thread for each core.
    threads: usize,
    started: PerProcess<ThreadPool>,
}

impl Pool {
    /// A pool for one long job. A worker that waits takes up other jobs of its pool and ends those
    /// first, so a long job in the shared pool would hold up the short ones.
    pub fn new(threads: usize) -> Result<Self> {
        if threads > MAX_THREADS {
            bail!(Parameter, "there can be at most {MAX_THREADS} threads, not {threads}");
        }
        Ok(Self { threads, started: PerProcess::new() })
    }

    /// Runs `work` where its parallel iterators use this pool's threads, or those of the rayon pool
    /// that the caller is in, unless a number of threads was asked for.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        if self.threads == 0 && rayon::current_thread_index().is_some() {
            return work();
        }
        self.started()?.install(work)
    }

    fn started(&self) -> Result<&ThreadPool> {
        get_or_make(self.started.cell(), || {
            let spare = || SPARE.try_lock().ok()?.take();
            if let Some(threads) = (self.threads == 0).then(spare).flatten() {
                return Ok(threads);
            }
            let builder = ThreadPoolBuilder::new().num_threads(self.threads);
            let built = builder.thread_name(|number| format!("gbdt-{number}")).build();
            built.map_err(|error| Error::Device(format!("cannot start threads: {error}")))
        })
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if self.threads == 0
            && let Ok(spare) = SPARE.try_lock()
            && let Some(threads) = self.started.take()
        {
            spare.cell().get_or_init(|| threads);
        }
    }
}

/// Runs short `work` on the caller's rayon pool, or outside one on the pool that all calls share.
pub(crate) fn install<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    SHARED.install(work)
}

/// The number of threads that [`install`] runs work on.
pub(crate) fn threads() -> usize {
    match rayon::current_thread_index() {
        Some(_) => rayon::current_num_threads(),
        None => SHARED.started().map_or(1, ThreadPool::current_num_threads),
    }
}
