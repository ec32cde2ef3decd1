//! The optimiser rule that makes sure that every training, import, export and drop runs.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{LogicalPlan, WriteOp};
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

use crate::plan::side_effects::SideEffectsNode;
use crate::plan::task::TaskNode;
use crate::plan::{as_node, into_plan};

/// Puts a copy of each task that has a side effect in a [`SideEffectsNode`], near the root.
///
/// DataFusion takes a task for a table, which it does not read if the result can do without it, and
/// stops reading when a limit is reached.
#[derive(Debug)]
pub struct RunSideEffectsFirst;

impl OptimizerRule for RunSideEffectsFirst {
    fn name(&self) -> &str {
        "gbdt_run_side_effects_first"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let (mut tasks, mut is_done) = (Vec::<TaskNode>::new(), false);
        plan.apply_with_subqueries(|plan| {
            is_done |= as_node::<SideEffectsNode>(plan).is_some();
            let task = as_node::<TaskNode>(plan).filter(|node| node.task.acts_on().is_some());
            tasks.extend(
                task.filter(|task| !tasks.iter().any(|seen| seen.is_same_call(task))).cloned(),
            );
            Ok(TreeNodeRecursion::Continue)
        })?;
        if is_done || tasks.is_empty() { Ok(Transformed::no(plan)) } else { insert(plan, &tasks) }
    }
}

/// The node goes below the statement's last steps, which always read their input, unless under
/// `LIMIT 0`. Above them, it would hide from DataFusion that the order of the rows matters.
fn insert(plan: LogicalPlan, tasks: &[TaskNode]) -> Result<Transformed<LogicalPlan>> {
    use LogicalPlan::{Analyze, Copy, Dml, Limit, Projection, Sort, SubqueryAlias};
    let is_last_step = match &plan {
        Dml(statement) => matches!(statement.op, WriteOp::Insert(_)),
        plan => matches!(
            plan,
            Analyze(_) | Copy(_) | Limit(_) | Projection(_) | Sort(_) | SubqueryAlias(_)
        ),
    };
    if is_last_step {
        return plan.map_children(|input| insert(input, tasks));
    }
    if as_node::<TaskNode>(&plan)
        .is_some_and(|node| tasks.iter().all(|task| task.is_same_call(node)))
    {
        return Ok(Transformed::no(plan));
    }
    let tasks = tasks.iter().cloned().map(into_plan);
    Ok(Transformed::yes(into_plan(SideEffectsNode::new(plan, tasks))))
}
