//! The root of each stage on a worker. Without it, a panic would reach the coordinator as the end of
//! the rows.

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, exec_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties,
};
use futures::{StreamExt, TryStreamExt, stream};

use super::planner::with_inputs;
use crate::distributed::Plan;

/// A plan whose panics are errors. It takes that plan's place, and is not a node above it: the
/// coordinator matches metrics to nodes by their order.
#[derive(Debug)]
pub struct CatchPanics(pub Plan);

impl DisplayAs for CatchPanics {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt_as(format, f)
    }
}

impl ExecutionPlan for CatchPanics {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.0.children()
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.0.metrics()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.0.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self(with_inputs(Arc::clone(&self.0), inputs)?)))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let started = catch_unwind(AssertUnwindSafe(|| self.0.execute(partition, context)));
        let rows = stream::iter([started.unwrap_or_else(panicked)]).try_flatten();
        let rows =
            AssertUnwindSafe(rows).catch_unwind().map(|batch| batch.unwrap_or_else(panicked));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}

fn panicked<T>(panic: Box<dyn Any + Send>) -> Result<T> {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    exec_err!("panicked: {}", text.or(panic.downcast_ref().copied()).unwrap_or("no message"))
}
