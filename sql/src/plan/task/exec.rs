//! Running a task.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PhysicalExpr, PlanProperties,
};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::OnceCell;

use super::metrics::TaskMetrics;
use super::{Job, Recovery, TaskNode, TaskState};
use crate::memory::SessionPool;
use crate::plan::input::{bytes_per_row, consume};

/// The result of a call, which every copy of it in a statement reads.
pub type TaskResult = OnceCell<Result<HeldBatches, Arc<DataFusionError>>>;

/// Batches that count against the session's memory pool for as long as they are kept.
#[derive(Debug)]
pub struct HeldBatches {
    batches: Vec<RecordBatch>,
    _memory: MemoryReservation,
}

/// The physical node of a [`TaskNode`].
#[derive(Clone, Debug)]
pub struct TaskExec {
    node: Arc<TaskNode>,
    inputs: Vec<Arc<dyn ExecutionPlan>>,
    recovery: Option<Arc<dyn Recovery>>,
    result: Arc<TaskResult>,
    metrics: Arc<TaskMetrics>,
    properties: Arc<PlanProperties>,
}

impl TaskExec {
    pub fn new(node: &TaskNode, inputs: &[Arc<dyn ExecutionPlan>]) -> Result<Self> {
        if inputs.iter().any(|input| input.boundedness().is_unbounded()) {
            return plan_err!("{} reads all of its input, which never ends", node.function);
        }
        let result = match &node.state {
            TaskState::InStatement(result) => Arc::clone(result),
            _ => Arc::default(),
        };
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(node.task.schema()),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Final,
            Boundedness::Bounded,
        ));
        let (node, inputs) = (Arc::new(node.clone()), inputs.to_vec());
        Ok(Self { node, inputs, recovery: None, result, metrics: Arc::default(), properties })
    }

    #[cfg(feature = "distributed")]
    pub fn with_recovery(
        &self,
        inputs: Vec<Arc<dyn ExecutionPlan>>,
        recovery: Arc<dyn Recovery>,
    ) -> Arc<dyn ExecutionPlan> {
        Arc::new(Self { inputs, recovery: Some(recovery), ..self.clone() })
    }

    #[cfg(feature = "distributed")]
    pub fn shard_keys(&self) -> Option<arrow_gbdt::internal::ShardKeys> {
        self.node.task.shard_keys()
    }

    async fn attempt(
        &self,
        inputs: &[Arc<dyn ExecutionPlan>],
        context: Arc<TaskContext>,
    ) -> Result<Vec<RecordBatch>> {
        let (task, metrics) = (Arc::clone(&self.node.task), Arc::clone(&self.metrics));
        let model = self.node.model.as_ref().map(|model| Arc::clone(&model.entry));
        consume(inputs, &Arc::clone(&context), move |inputs, cancel| {
            Arc::clone(&metrics).whole(|| task.run(Job { inputs, model, cancel, context, metrics }))
        })
        .await
    }

    async fn run(&self, context: Arc<TaskContext>) -> Result<HeldBatches> {
        let (memory, mut inputs) = (SessionPool::new(&context).reservation, self.inputs.clone());
        let batches = loop {
            match (self.attempt(&inputs, Arc::clone(&context)).await, &self.recovery) {
                (Err(error), Some(recovery)) => inputs = recovery.inputs_after(error).await?,
                (result, _) => break result?,
            }
        };
        // The work is done, and may have stored a model, so this must not fail.
        memory.grow(batches.iter().map(|batch| bytes_per_row(batch) * batch.num_rows()).sum());
        Ok(HeldBatches { batches, _memory: memory })
    }
}

impl DisplayAs for TaskExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        match format {
            DisplayFormatType::TreeRender => f.write_str(&self.node.label()),
            _ => {
                write!(f, "GbdtTaskExec: {}", self.node.label())?;
                self.metrics.device().map_or(Ok(()), |device| write!(f, ", device={device}"))
            }
        }
    }
}

impl ExecutionPlan for TaskExec {
    fn name(&self) -> &str {
        "GbdtTaskExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    /// No input gains from repartitioning: it would copy the batches, and the engine has threads of
    /// its own.
    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.inputs.len()]
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.inputs.iter().collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        inputs: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { inputs, ..Self::clone(&self) }))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.metrics())
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let this = self.clone();
        let batches = async move {
            let run = || async { this.run(context).await.map_err(Arc::new) };
            match this.result.get_or_init(run).await {
                Ok(held) => Ok(stream::iter(held.batches.clone()).map(Ok)),
                Err(error) => Err(DataFusionError::Shared(Arc::clone(error))),
            }
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            stream::once(batches).try_flatten(),
        )))
    }
}
