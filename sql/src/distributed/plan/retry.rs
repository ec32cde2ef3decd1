//! Running part of a statement again, on the workers that remain, after one is lost.
//!
//! A task has no result before it has read all its inputs, so those can always run again. The query as a
//! whole can until it has sent a row.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties, execute_stream,
};
use futures::{StreamExt, TryStreamExt, stream};
use url::Url;

use super::planner::Statement;
use crate::distributed::Plan;
use crate::distributed::training::relay::SharedState;
use crate::plan::task::{Recovery, TaskExec};

/// The attempts at one part of a statement.
pub struct Attempts {
    statement: Arc<Statement>,
    /// The part, before it was divided into stages.
    local: Plan,
    /// The workers of the last attempt that have been in every one. They only get fewer, so attempts end.
    workers: Mutex<Vec<Url>>,
}

impl Attempts {
    pub fn new(statement: &Arc<Statement>, local: Plan) -> Self {
        let workers = Mutex::new(statement.roster.in_use());
        Self { statement: Arc::clone(statement), local, workers }
    }

    /// The part, ready to be divided again, if `error` came with the loss of a worker and others remain.
    async fn after(&self, error: DataFusionError) -> Result<Plan> {
        let (roster, lock) = (&self.statement.roster, || {
            self.workers.lock().unwrap_or_else(PoisonError::into_inner)
        });
        let workers = lock().clone();
        roster.check(&workers).await;
        let losses = roster.losses(&workers);
        if losses.is_empty() || roster.is_all_lost() {
            return Err(error);
        }
        self.statement.warn_of(&losses);
        let in_use = roster.in_use();
        lock().retain(|worker| in_use.contains(worker));
        reset_plan_states(Arc::clone(&self.local))
    }
}

impl fmt::Debug for Attempts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Attempts").field("workers", &self.workers).finish_non_exhaustive()
    }
}

/// The attempts at a task's inputs, which share how far a training has come.
#[derive(Debug)]
pub struct TaskAttempts(pub Attempts, pub Arc<SharedState>);

#[async_trait]
impl Recovery for TaskAttempts {
    async fn inputs_after(&self, error: DataFusionError) -> Result<Vec<Plan>> {
        let Self(attempts, state) = self;
        let local = attempts.after(error).await?;
        let task = local.downcast_ref::<TaskExec>().expect("the attempts are at a task");
        attempts.statement.task_inputs(task, state).await
    }
}

/// The root of a query that runs on workers. Its one child is the first attempt.
#[derive(Debug)]
pub struct RetryExec {
    pub first: Plan,
    pub attempts: Arc<Attempts>,
}

impl DisplayAs for RetryExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for RetryExec {
    fn name(&self) -> &str {
        "GbdtRetryExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.first.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.first]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self { first: inputs.remove(0), attempts: Arc::clone(&self.attempts) }))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (mut plan, attempts) = (Arc::clone(&self.first), Arc::clone(&self.attempts));
        let begun = async move {
            loop {
                let all = execute_stream(plan, Arc::clone(&context))?;
                let mut rows = all.try_filter(|batch| std::future::ready(batch.num_rows() > 0));
                let error = match rows.next().await {
                    Some(Err(error)) => error,
                    first => return Ok::<_, DataFusionError>(stream::iter(first).chain(rows)),
                };
                drop(rows);
                plan = attempts.statement.place(attempts.after(error).await?, true).await?;
            }
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            stream::once(begun).try_flatten(),
        )))
    }
}
