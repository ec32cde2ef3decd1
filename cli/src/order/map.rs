//! Filtering or projecting one partition on every thread, without changing its order.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::filter_record_batch;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::projection::Projector;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties,
    StatisticsArgs,
};
use futures::TryStreamExt;
use futures::future::ready;

use super::Plan;
use super::concat::joined;
use super::pipeline::with_inputs;

/// Does the work of a `FilterExec` or a `ProjectionExec` with a task for each batch.
#[derive(Debug)]
pub struct ParallelMapExec {
    operator: Plan,
    function: Arc<BatchFunction>,
    metrics: ExecutionPlanMetricsSet,
}

#[derive(Debug)]
enum BatchFunction {
    Filter { predicate: Arc<dyn PhysicalExpr>, columns: Option<Vec<usize>> },
    Project(Projector),
}

impl BatchFunction {
    fn apply(&self, batch: RecordBatch) -> Result<RecordBatch> {
        match self {
            Self::Filter { predicate, columns } => {
                let passes = predicate.evaluate(&batch)?.into_array(batch.num_rows())?;
                let batch = match columns {
                    Some(columns) => batch.project(columns)?,
                    None => batch,
                };
                Ok(filter_record_batch(&batch, as_boolean_array(&passes)?)?)
            }
            Self::Project(projector) => projector.project_batch(&batch),
        }
    }
}

impl ParallelMapExec {
    pub fn new(operator: Plan) -> Result<Self> {
        let function = if let Some(filter) = operator.downcast_ref::<FilterExec>() {
            let columns = filter.projection().as_ref().map(|columns| columns.to_vec());
            BatchFunction::Filter { predicate: Arc::clone(filter.predicate()), columns }
        } else if let Some(projection) = operator.downcast_ref::<ProjectionExec>() {
            let (from, to) = (projection.input().schema(), projection.schema());
            let values = projection.projection_expr();
            BatchFunction::Project(values.make_projector_with_schema_metadata(&from, &to)?)
        } else {
            return internal_err!("{} does not work a batch at a time", operator.name());
        };
        Ok(Self { operator, function: Arc::new(function), metrics: ExecutionPlanMetricsSet::new() })
    }
}

impl DisplayAs for ParallelMapExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        if format != DisplayFormatType::TreeRender {
            write!(f, "{}: ", self.name())?;
        }
        self.operator.fmt_as(format, f)
    }
}

impl ExecutionPlan for ParallelMapExec {
    fn name(&self) -> &str {
        "ParallelMapExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.operator.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.operator.children()
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.operator.apply_expressions(f)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self::new(with_inputs(&self.operator, inputs)?)?))
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        self.operator.child_stats_requests(partition)
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        arguments: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        self.operator.statistics_from_inputs(inputs, arguments)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let tasks = 2 * context.session_config().target_partitions();
        let input = self.children()[0].execute(partition, context)?;
        let function = Arc::clone(&self.function);
        let metrics = Arc::new(BaselineMetrics::new(&self.metrics, partition));
        let results = input.map_ok(move |batch| {
            let (function, metrics) = (Arc::clone(&function), Arc::clone(&metrics));
            joined(SpawnedTask::spawn(async move {
                let _timer = metrics.elapsed_compute().timer();
                function.apply(batch).map(|result| result.record_output(&metrics))
            }))
        });
        let results = results.try_buffered(tasks).try_filter(|batch| ready(batch.num_rows() > 0));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), results)))
    }
}
