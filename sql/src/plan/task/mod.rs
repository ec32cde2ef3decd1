//! Tasks: the calls that read all of their inputs and then give their result, as training does.

mod exec;
mod metrics;
mod node;

use std::collections::HashSet;
use std::sync::Arc;

use arrow_gbdt::Cancel;
use arrow_gbdt::internal::ShardKeys;
use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;

use super::input::InputBatches;
use crate::catalog::{Entry, ModelName};
use crate::settings::{Settings, warn};
pub use exec::TaskExec;
use metrics::TaskMetrics;
pub use node::{TaskNode, TaskState};

/// What a call does, once its arguments are read.
pub trait Task: Send + Sync + 'static {
    fn schema(&self) -> SchemaRef;

    /// The model that the task trains, imports, exports or drops.
    fn acts_on(&self) -> Option<&ModelName> {
        None
    }

    /// If workers can share the task, each with a part of its inputs: which rows must be on one.
    #[cfg_attr(not(feature = "distributed"), expect(dead_code))]
    fn shard_keys(&self) -> Option<ShardKeys> {
        None
    }

    /// Does the work, on a thread that may block.
    fn run(&self, job: Job) -> Result<Vec<RecordBatch>>;
}

/// What lets a task run again after an error that need not come back.
#[async_trait]
pub trait Recovery: std::fmt::Debug + Send + Sync {
    /// The inputs of the next run, or else `error`.
    async fn inputs_after(&self, error: DataFusionError) -> Result<Vec<Arc<dyn ExecutionPlan>>>;
}

/// What one run of a task is given.
pub struct Job {
    pub inputs: Vec<InputBatches>,
    pub model: Option<Arc<Entry>>,
    pub cancel: Cancel,
    pub context: Arc<TaskContext>,
    pub metrics: Arc<TaskMetrics>,
}

impl Job {
    pub fn settings(&self) -> Result<&Settings> {
        Settings::of_task(&self.context)
    }

    /// Passes each distinct warning to the session's [handler](crate::Gbdt::on_warning).
    pub fn warn(&self, warnings: &[String]) {
        let (mut seen, options) = (HashSet::new(), self.context.session_config().options());
        warnings.iter().filter(|text| seen.insert(*text)).for_each(|text| warn(options, text));
    }

    /// The model of a task that was planned with one.
    pub fn entry(&self) -> Result<&Entry> {
        self.model.as_deref().ok_or_else(|| internal_datafusion_err!("the task has no model"))
    }
}
