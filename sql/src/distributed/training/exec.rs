//! The physical node that the relay, the shards and their feeds have in common.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PhysicalExpr, PlanProperties,
};
use futures::stream::BoxStream;

use super::rows::MESSAGES;
use crate::distributed::Plan;

pub type MessageStream = BoxStream<'static, Result<RecordBatch>>;

/// The work of a [`MessageExec`]: the part that differs between the relay, a shard and its feed.
pub trait MessageSource: fmt::Debug + Send + Sync + 'static {
    const NAME: &str;

    fn execute(
        &self,
        inputs: &[Plan],
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<MessageStream>;

    /// The text that follows the node's name in a plan.
    fn details(&self) -> String {
        String::new()
    }
}

/// A physical node that gives one partition of messages. It is put in a plan after optimisation, so
/// it asks nothing of its inputs.
#[derive(Debug)]
pub struct MessageExec<S> {
    /// The node's work, which the copies that planning makes share.
    pub source: Arc<S>,
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
}

impl<S: MessageSource> MessageExec<S> {
    pub fn plan(source: impl Into<Arc<S>>, inputs: Vec<Plan>) -> Plan {
        Arc::new(Self {
            source: source.into(),
            properties: one_partition(Arc::clone(&MESSAGES)),
            inputs,
        })
    }
}

fn one_partition(schema: SchemaRef) -> Arc<PlanProperties> {
    Arc::new(PlanProperties::new(
        EquivalenceProperties::new(schema),
        Partitioning::UnknownPartitioning(1),
        EmissionType::Incremental,
        Boundedness::Bounded,
    ))
}

impl<S: MessageSource> DisplayAs for MessageExec<S> {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", S::NAME, self.source.details())
    }
}

impl<S: MessageSource> ExecutionPlan for MessageExec<S> {
    fn name(&self) -> &str {
        S::NAME
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.inputs.iter().collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> Result<Plan> {
        Ok(Self::plan(Arc::clone(&self.source), inputs))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let stream = self.source.execute(&self.inputs, partition, context)?;
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream)))
    }
}
