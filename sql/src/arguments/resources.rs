//! The device, threads and memory that a call trains with.

use std::sync::Arc;

use arrow_gbdt::internal::with_memory_pool;
use arrow_gbdt::{Device, Trainer};
use datafusion::common::Result;
use datafusion::common::utils::get_available_parallelism;

use super::Call;
use crate::memory::SessionPool;
use crate::plan::task::Job;
use crate::settings::ByteLimit;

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
            threads: threads(call)?,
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

/// Reads the number of threads, where 0 is all. As in scikit-learn, -1 is all too, -2 all but one,
/// and so on.
fn threads(call: &mut Call) -> Result<usize> {
    let asked: i64 = call.optional(&["nthread", "n_jobs", "num_threads"])?.unwrap_or(0);
    let count = usize::try_from(asked.unsigned_abs()).unwrap_or(usize::MAX);
    Ok(match asked {
        0.. => count,
        -1 => 0,
        _ => get_available_parallelism().saturating_sub(count - 1).max(1),
    })
}
