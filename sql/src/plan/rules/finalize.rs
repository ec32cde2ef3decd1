//! The optimiser rule that makes our nodes final, once they are known to be in a statement that runs.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{LogicalPlan, Projection};
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

use crate::plan::score::ScoreNode;
use crate::plan::task::{TaskNode, TaskState};
use crate::plan::{as_node, into_plan};

/// Narrows each scoring node to the columns that its model reads, and marks each task as part of a
/// statement. It is the first rule of a pass.
///
/// Until it runs, a scoring node is offered every column, so that a view can outlive a change of
/// features; and a task might yet be part of a view. The projection of all of a node's columns is added
/// only now, since the analyser takes the square of their number to check one.
#[derive(Debug)]
pub struct FinalizeNodes;

impl OptimizerRule for FinalizeNodes {
    fn name(&self) -> &str {
        "gbdt_finalize_nodes"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        plan.transform_up_with_subqueries(|plan| {
            if let Some(node) = as_node::<ScoreNode>(&plan) {
                let read = node.columns_read()?;
                if read.len() < node.offered.len() || node.needs_projection {
                    let mut finalized = node.clone();
                    finalized.offered = read.into_iter().map(|i| node.offered[i].clone()).collect();
                    finalized.needs_projection = false;
                    let mut plan = into_plan(finalized);
                    if node.needs_projection {
                        let schema = Arc::clone(plan.schema());
                        let all = Projection::new_from_schema(Arc::new(plan), schema);
                        plan = LogicalPlan::Projection(all);
                    }
                    return Ok(Transformed::yes(plan));
                }
            } else if let Some(node) = as_node::<TaskNode>(&plan)
                && !matches!(node.state, TaskState::InStatement(_))
            {
                // Only a statement that is being prepared comes here unanalysed.
                let mut finalized = node.clone();
                finalized.state = TaskState::InStatement(Default::default());
                return Ok(Transformed::yes(into_plan(finalized)));
            }
            Ok(Transformed::no(plan))
        })
    }
}
