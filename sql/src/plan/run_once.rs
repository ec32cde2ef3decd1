//! CTEs and views whose rows do not repeat, such as those of `SELECT *, random() < 0.8 AS is_train`.
//!
//! DataFusion runs a CTE or a view once for each mention. A training's input and its validation
//! rows would then come from two different draws, and overlap.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan, SubqueryAlias};

use super::task::{Job, Task, TaskNode};
use super::{as_node, final_schema};
use crate::memory::SessionPool;
use crate::scalar::ScalarCall;
use crate::scoring::batch_of;

/// The window functions that number equal rows in the order in which they happen to arrive.
const NUMBERING_FUNCTIONS: [&str; 2] = ["row_number", "ntile"];

/// The `inputs` of one call, in which each CTE or view that does not repeat, and is mentioned more
/// than once, is a task that runs once.
pub fn share_unrepeatable(inputs: Vec<LogicalPlan>) -> Result<Vec<LogicalPlan>> {
    let mut mentions = Vec::new();
    for input in &inputs {
        visit(input, |plan| {
            if let LogicalPlan::SubqueryAlias(alias) = plan {
                mentions.push(Arc::clone(&alias.input));
            }
        })?;
    }
    let mut shared = Vec::<(&LogicalPlan, LogicalPlan)>::new();
    for (position, query) in mentions.iter().enumerate() {
        let earlier = mentions[..position].iter().filter(|other| is_same_query(other, query));
        if earlier.count() == 1 && needs_sharing(query)? {
            let schema = Arc::new(nullable(final_schema(query)?));
            let input = LogicalPlan::clone(query);
            shared.push((
                query,
                TaskNode::plan("run_once", RunOnceTask { schema }, None, vec![input])?,
            ));
        }
    }
    if shared.is_empty() {
        return Ok(inputs);
    }
    let share = |plan: LogicalPlan| {
        if let LogicalPlan::SubqueryAlias(alias) = &plan
            && let Some((_, task)) =
                shared.iter().find(|(query, _)| is_same_query(query, &alias.input))
        {
            let alias = SubqueryAlias::try_new(Arc::new(task.clone()), alias.alias.clone())?;
            return Ok(Transformed::yes(LogicalPlan::SubqueryAlias(alias)));
        }
        Ok(Transformed::no(plan))
    };
    inputs.into_iter().map(|input| Ok(input.transform_down_with_subqueries(share)?.data)).collect()
}

/// Calls `visitor` on each node of `plan` and of its subqueries, outside recursive queries, whose
/// parts run once for each step.
fn visit(plan: &LogicalPlan, mut visitor: impl FnMut(&LogicalPlan)) -> Result<()> {
    plan.apply_with_subqueries(|plan| {
        visitor(plan);
        let is_recursive = matches!(plan, LogicalPlan::RecursiveQuery(_));
        Ok(if is_recursive { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue })
    })?;
    Ok(())
}

/// Whether two plans are copies of one query. Two that were only written alike are meant to be two
/// draws, and each has a schema of its own.
fn is_same_query(first: &LogicalPlan, second: &LogicalPlan) -> bool {
    Arc::ptr_eq(first.schema(), second.schema()) && first == second
}

fn needs_sharing(query: &LogicalPlan) -> Result<bool> {
    let mut repeats = true;
    query.apply_with_subqueries(|plan| {
        repeats &= is_task(plan) || node_repeats(plan);
        Ok(if is_task(plan) { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue })
    })?;
    Ok(!repeats && query.all_out_ref_exprs().is_empty())
}

/// Whether `plan` is a task, with the limit that stands above it. All copies of one share its result.
pub(super) fn is_task(plan: &LogicalPlan) -> bool {
    let node = if let LogicalPlan::Limit(limit) = plan { &limit.input } else { plan };
    as_node::<TaskNode>(node).is_some()
}

/// Whether the root of `plan` always makes the same rows of the same input, in whatever order that
/// arrives.
fn node_repeats(plan: &LogicalPlan) -> bool {
    let numbers_rows = |expr: &Expr| {
        Ok(
            matches!(expr, Expr::WindowFunction(window) if NUMBERING_FUNCTIONS.contains(&window.fun.name())),
        )
    };
    let varies = |expr: &Expr| is_random(expr) || expr.exists(numbers_rows).unwrap_or(false);
    !matches!(plan, LogicalPlan::Limit(_) | LogicalPlan::Distinct(Distinct::On(_)))
        && !plan.expressions().iter().any(varies)
}

/// Whether `expr` calls a volatile function. Ours are declared volatile, but repeat within a statement.
pub(super) fn is_random(expr: &Expr) -> bool {
    expr.exists(|expr| Ok(expr.is_volatile_node() && ScalarCall::of(expr).is_none()))
        .unwrap_or(false)
}

fn nullable(schema: Schema) -> Schema {
    let fields = schema.fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
    Schema::new_with_metadata(fields.collect::<Vec<_>>(), schema.metadata)
}

/// The task whose result is its input.
struct RunOnceTask {
    schema: SchemaRef,
}

impl Task for RunOnceTask {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn run(&self, mut job: Job) -> Result<Vec<RecordBatch>> {
        let batches = job.inputs.remove(0).keep_all(&SessionPool::new(&job.context).reservation);
        let batches = batches.map_err(|why| {
            why.context(
                "a CTE or view whose rows do not repeat is held in memory, to be read twice; \
             COPY it to a file, and read that",
            )
        })?;
        let relabel =
            |batch: RecordBatch| batch_of(&self.schema, batch.columns().to_vec(), batch.num_rows());
        batches.into_iter().map(relabel).collect()
    }
}
