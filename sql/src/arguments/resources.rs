//! The device, threads and memory that a call trains with.

use std::sync::Arc;

use arrow_gbdt::internal::{ByteLimit, thread_count, with_memory_pool};
use arrow_gbdt::{Device, Trainer};
use datafusion::common::Result;

use super::Call;
use crate::memory::SessionPool;
use crate::plan::task::Job;

/// The arguments `device`, `memory_limit` and `nthread`.
pub struct Resources {
    device: Option<Device>,
    memory_limit: Option<ByteLimit>,
    threads: usize,
}

impl Resources {
    pub fn read(call: &mut Call) -> Result<Self> {
        Ok(Self {
            device: call.parsed(&["device"])?,
            memory_limit: call.parsed(&["memory_limit"])?,
            threads: thread_count(
                call.optional(&["nthread", "n_jobs", "num_threads"])?.unwrap_or(0),
            ),
        })
    }

    /// Gives `trainer` the call's resources, or else the session's, and returns it with its memory
    /// pool. `name` is what a watcher of the training is told.
    pub fn configure(
        &self,
        trainer: Trainer,
        name: &str,
        job: &Job,
    ) -> Result<(Trainer, Arc<SessionPool>)> {
        let (settings, pool) = (job.settings()?, Arc::new(SessionPool::new(&job.context)));
        let mut trainer = trainer
            .threads(self.threads)
            .device(settings.device(self.device))
            .cancel(job.cancel.clone());
        if let Some(ByteLimit(bytes)) = self.memory_limit.or(settings.memory_limit) {
            trainer = trainer.memory_limit(bytes);
        }
        if let Some(watch) = &settings.registration.watcher {
            trainer = watch(name, trainer);
        }
        Ok((with_memory_pool(trainer, Arc::clone(&pool) as _), pool))
    }
}
