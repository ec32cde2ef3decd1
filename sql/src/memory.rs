//! DataFusion's memory pool and temporary folder, as the engine uses them.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_gbdt::Error;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use datafusion::execution::runtime_env::RuntimeEnv;

use crate::error::external;
use crate::settings::{MemoryCaps, Settings};

/// The session's memory pool and temporary folder, as the engine uses them.
pub struct SessionPool {
    pub reservation: MemoryReservation,
    pool: Arc<dyn MemoryPool>,
    gpu_limit: Option<usize>,
    runtime: Arc<RuntimeEnv>,
}

impl SessionPool {
    pub fn new(context: &TaskContext) -> Self {
        let caps = Settings::of_task(context).map(|settings| settings.registration.caps.clone());
        let MemoryCaps { host, gpu } = caps.unwrap_or_default();
        let mut pool = Arc::clone(context.memory_pool());
        if let Some(cap) = host {
            pool = Arc::new(PairedPool([cap, pool]));
        }
        let reservation = MemoryConsumer::new("gbdt_train").with_can_spill(true).register(&pool);
        Self { reservation, pool, gpu_limit: gpu, runtime: context.runtime_env() }
    }
}

impl arrow_gbdt::internal::MemoryPool for SessionPool {
    fn limit(&self) -> Option<usize> {
        size(&self.pool)
    }

    fn gpu_limit(&self) -> Option<usize> {
        self.gpu_limit
    }

    fn try_grow(&self, bytes: usize) -> bool {
        self.reservation.try_grow(bytes).is_ok()
    }

    fn shrink(&self, bytes: usize) {
        self.reservation.shrink(bytes);
    }

    fn spill_folder(&self) -> Result<PathBuf, Error> {
        let disk = &self.runtime.disk_manager;
        // This makes the folder, and fails if the session may not spill.
        disk.create_tmp_file("training").map_err(external)?;
        disk.temp_dir_paths().pop().ok_or_else(|| {
            Error::Device("training needs more memory, or a local folder to spill to".into())
        })
    }
}

fn size(pool: &Arc<dyn MemoryPool>) -> Option<usize> {
    match pool.memory_limit() {
        MemoryLimit::Finite(bytes) => Some(bytes),
        _ => None,
    }
}

/// A memory pool that takes every byte from two pools at once.
#[derive(Debug)]
struct PairedPool([Arc<dyn MemoryPool>; 2]);

impl fmt::Display for PairedPool {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} and {}", self.0[0], self.0[1])
    }
}

impl MemoryPool for PairedPool {
    fn name(&self) -> &str {
        "paired"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.0.iter().for_each(|pool| pool.register(consumer));
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.0.iter().for_each(|pool| pool.unregister(consumer));
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.0.iter().for_each(|pool| pool.grow(reservation, bytes));
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.0.iter().for_each(|pool| pool.shrink(reservation, bytes));
    }

    fn try_grow(
        &self,
        reservation: &MemoryReservation,
        bytes: usize,
    ) -> datafusion::common::Result<()> {
        let [first, second] = &self.0;
        first.try_grow(reservation, bytes)?;
        second.try_grow(reservation, bytes).inspect_err(|_| first.shrink(reservation, bytes))
    }

    fn reserved(&self) -> usize {
        self.0[0].reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.0.iter().filter_map(size).min().map_or(MemoryLimit::Unknown, MemoryLimit::Finite)
    }
}
