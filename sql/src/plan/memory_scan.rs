//! A scan of a table in memory that is cheap to plan.
//!
//! DataFusion's own measures every array of the table whenever its statistics are asked for, and
//! the optimiser asks once for each node above it. Our nodes use only the count of rows.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::{DataSource, DataSourceExec};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_plan::execution_plan::SchedulingType;
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan, Partitioning, PhysicalExpr};

/// `input`, made to report only its count of rows if it scans a whole table in memory.
pub fn counting_rows_only(input: &Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
    let counted = input.downcast_ref::<DataSourceExec>().and_then(|scan| {
        let source = Arc::clone(scan.data_source());
        let table = source.downcast_ref::<MemorySourceConfig>()?;
        let count = |batches: &Vec<RecordBatch>| batches.iter().map(RecordBatch::num_rows).sum();
        let rows = table.partitions().iter().map(count).collect();
        source.fetch().is_none().then(|| RowCountedSource { source, rows })
    });
    match counted {
        Some(counted) => Arc::new(DataSourceExec::new(Arc::new(counted))),
        None => Arc::clone(input),
    }
}

/// Whether `plan` came from [`counting_rows_only`], and so gives batches that exist already.
pub fn is_in_memory(plan: &Arc<dyn ExecutionPlan>) -> bool {
    counted(plan).is_some()
}

fn counted(plan: &Arc<dyn ExecutionPlan>) -> Option<&RowCountedSource> {
    plan.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
}

/// DataFusion's own scan, if `plan` came from [`counting_rows_only`]. Only that can be sent to a worker.
#[cfg(feature = "distributed")]
pub fn uncounted(plan: &Arc<dyn ExecutionPlan>) -> Option<Arc<dyn ExecutionPlan>> {
    Some(Arc::new(DataSourceExec::new(Arc::clone(&counted(plan)?.source))))
}

/// A table in memory whose only statistic is its count of rows.
#[derive(Debug)]
struct RowCountedSource {
    source: Arc<dyn DataSource>,
    /// The count of rows in each partition.
    rows: Vec<usize>,
}

impl DataSource for RowCountedSource {
    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        let rows = match partition {
            Some(partition) => self.rows.get(partition).copied(),
            None => Some(self.rows.iter().sum()),
        };
        let mut statistics = Statistics::new_unknown(self.eq_properties().schema());
        statistics.num_rows = rows.map_or(Precision::Absent, Precision::Exact);
        Ok(Arc::new(statistics))
    }

    fn open(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.source.open(partition, context)
    }

    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.source.fmt_as(format, f)
    }

    fn output_partitioning(&self) -> Partitioning {
        self.source.output_partitioning()
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        self.source.eq_properties()
    }

    fn scheduling_type(&self) -> SchedulingType {
        self.source.scheduling_type()
    }

    fn with_fetch(&self, limit: Option<usize>) -> Option<Arc<dyn DataSource>> {
        self.source.with_fetch(limit)
    }

    fn fetch(&self) -> Option<usize> {
        None
    }

    fn try_swapping_with_projection(
        &self,
        projection: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn DataSource>>> {
        self.source.try_swapping_with_projection(projection)
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.source.apply_expressions(f)
    }
}
