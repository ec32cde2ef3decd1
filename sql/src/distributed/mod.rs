//! Training and scoring on several machines, through `datafusion-distributed`.
//!
//! Each machine serves a [`Worker`], and the session that runs the SQL registers a [`Cluster`] of
//! them. `docs/workers.md` is the guide.

mod cluster;
mod plan;
mod training;
mod transport;
mod worker;
mod worker_options;

pub use cluster::Cluster;
pub use transport::Access;
pub use worker::Worker;

pub(crate) use training::relay::{coordinate, coordinate_folds, is_sharded};

type Plan = std::sync::Arc<dyn datafusion::physical_plan::ExecutionPlan>;
