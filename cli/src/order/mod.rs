//! Keeping the input's order in queries that only scan, filter, project and score.
//!
//! DataFusion deals rows out among partitions, and merges them as they come. Here a scan is cut
//! into consecutive pieces, which are read side by side and passed on one after another.
//!
//! [`MarkPipelines`] runs before DataFusion's physical rules, while a plan still shows what the
//! query asked for. [`OrderPipelines`] runs after them, and rebuilds what was marked.

mod concat;
mod map;
mod pipeline;
mod scan;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;

use concat::ConcatPartitionsExec;

type Plan = Arc<dyn ExecutionPlan>;

/// Adds the rules that keep order to a session that is being built.
pub fn register(mut builder: SessionStateBuilder) -> Result<SessionStateBuilder> {
    // `COPY` to a folder would deal the batches out among several files.
    let options = builder.config().get_or_insert_default().options_mut();
    options.set("datafusion.execution.minimum_parallel_output_files", "1")?;
    let rules = &mut builder.physical_optimizers().get_or_insert_default().rules;
    rules.insert(0, Arc::new(MarkPipelines));
    rules.push(Arc::new(OrderPipelines));
    Ok(builder.with_optimizer_rule(Arc::new(ListEveryFile)))
}

/// Puts a [`ConcatPartitionsExec`] on each pipeline whose order shows in the query's result.
#[derive(Debug)]
struct MarkPipelines;

impl PhysicalOptimizerRule for MarkPipelines {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        pipeline::mark(plan, true, config)
    }

    fn name(&self) -> &str {
        "MarkPipelines"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Rebuilds each marked pipeline so that it keeps its order.
#[derive(Debug)]
struct OrderPipelines;

impl PhysicalOptimizerRule for OrderPipelines {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let rebuild = |plan: Plan| {
            if !plan.is::<ConcatPartitionsExec>() {
                return Ok(Transformed::no(plan));
            }
            let pieces = pipeline::in_order(plan.children()[0], config)?;
            Ok(Transformed::yes(concat::single_partition(pieces)))
        };
        plan.transform_up(rebuild).data()
    }

    fn name(&self) -> &str {
        "OrderPipelines"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Keeps a `LIMIT` from a table of files, which would take whichever files it happened to list
/// first. The physical rules still push the limit into the scan.
#[derive(Debug)]
struct ListEveryFile;

impl OptimizerRule for ListEveryFile {
    fn name(&self) -> &str {
        "list_every_file"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        match plan {
            LogicalPlan::TableScan(mut scan)
                if scan.fetch.is_some()
                    && source_as_provider(&scan.source).is_ok_and(|it| it.is::<ListingTable>()) =>
            {
                scan.fetch = None;
                Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
            }
            plan => Ok(Transformed::no(plan)),
        }
    }
}
