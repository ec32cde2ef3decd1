//! The threads that parallel work runs on.

use std::sync::{Mutex, OnceLock};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::get_or_make;
use crate::error::{Error, Result, bail};

/// The most threads that a caller can ask for.
const MAX_THREADS: usize = 1024;

/// The pool of the calls that have none of their own.
static SHARED: Pool = Pool { threads: 0, first: OnceLock::new() };

/// The threads of the last long job that had one for each core. Starting them can take 10 ms, so the
/// next job takes these. Nothing waits for the lock, which may be held at a fork for ever.
static SPARE: Mutex<Option<ProcessThreads>> = Mutex::new(None);

/// Threads that start when they are first needed, and again in a forked child.
pub(crate) struct Pool {
    /// The number of threads; 0 for the caller's pool or, outside one, a thread for each core.
    threads: usize,
    first: OnceLock<ProcessThreads>,
}

/// A pool's threads in one process. They form a list, since a lock may be held at a fork for ever.
struct ProcessThreads {
    process: u32,
    threads: ThreadPool,
    in_child: Box<OnceLock<Self>>,
}

impl Pool {
    /// A pool for one long job. A worker that waits takes up other jobs of its pool and ends those
    /// first, so a long job in the shared pool would hold up the short ones.
    pub fn new(threads: usize) -> Result<Self> {
        if threads > MAX_THREADS {
            bail!(Parameter, "there can be at most {MAX_THREADS} threads, not {threads}");
        }
        Ok(Self { threads, first: OnceLock::new() })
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
        let process = std::process::id();
        let start = || {
            let is_usable =
                |spare: &mut ProcessThreads| self.threads == 0 && spare.process == process;
            if let Some(spare) = SPARE.try_lock().ok().and_then(|mut it| it.take_if(is_usable)) {
                return Ok(spare);
            }
            let builder = ThreadPoolBuilder::new().num_threads(self.threads);
            match builder.thread_name(|number| format!("gbdt-{number}")).build() {
                Ok(threads) => Ok(ProcessThreads { process, threads, in_child: Box::default() }),
                Err(error) => Err(Error::Device(format!("cannot start threads: {error}"))),
            }
        };
        let mut own = get_or_make(&self.first, start)?;
        while own.process != process {
            own = get_or_make(&own.in_child, start)?;
        }
        Ok(&own.threads)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if self.threads == 0
            && let Ok(mut spare) = SPARE.try_lock()
            && spare.is_none()
        {
            *spare = self.first.take();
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
