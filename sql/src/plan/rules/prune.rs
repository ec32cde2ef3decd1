//! The optimiser rule that narrows a scoring node to the columns that are read.

use std::collections::HashSet;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::plan::score::ScoreNode;
use crate::plan::{as_node, into_plan};

/// Removes the columns that nothing reads from each scoring node. It is the last rule of a pass.
///
/// DataFusion prunes an extension node's input, but never its output. It does prune the projection
/// that we put above each scoring node, and this rule follows that.
#[derive(Debug)]
pub struct PruneScoring;

impl OptimizerRule for PruneScoring {
    fn name(&self) -> &str {
        "gbdt_prune_scoring"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let pruned = match &plan {
            LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_) if reaches_scoring(&plan) => {
                prune_below(&plan, &mut HashSet::new())?
            }
            _ => None,
        };
        Ok(pruned.map_or(Transformed::no(plan), Transformed::yes))
    }
}

/// The one input of `plan`, if that is a scoring node or passes its columns on unchanged.
fn next(plan: &LogicalPlan) -> Option<&LogicalPlan> {
    plan.inputs().pop().filter(|input| {
        matches!(input, LogicalPlan::Filter(_) | LogicalPlan::Limit(_) | LogicalPlan::Sort(_))
            || as_node::<ScoreNode>(input).is_some()
    })
}

fn reaches_scoring(plan: &LogicalPlan) -> bool {
    next(plan).is_some_and(|input| as_node::<ScoreNode>(input).is_some() || reaches_scoring(input))
}

/// Prunes the scoring node under `plan`. `read` holds the names of the columns that the nodes above
/// `plan` read.
fn prune_below(plan: &LogicalPlan, read: &mut HashSet<String>) -> Result<Option<LogicalPlan>> {
    let Some(input) = next(plan) else { return Ok(None) };
    let mut correlated = false;
    plan.apply_subqueries(|subquery| {
        correlated |=
            matches!(subquery, LogicalPlan::Subquery(s) if !s.outer_ref_columns.is_empty());
        Ok(TreeNodeRecursion::Continue)
    })?;
    if correlated {
        return Ok(None);
    }
    let exprs = plan.expressions();
    read.extend(exprs.iter().flat_map(|expr| expr.column_refs()).map(|c| c.name.clone()));
    let pruned = match as_node(input) {
        Some(node) => prune(node, read)?,
        None => prune_below(input, read)?,
    };
    pruned.map(|input| plan.with_new_exprs(exprs, vec![input])).transpose()
}

fn prune(node: &ScoreNode, read: &HashSet<String>) -> Result<Option<LogicalPlan>> {
    let mut pruned = node.clone();
    pruned.kept = node.kept.iter().filter(|column| read.contains(column.name())).cloned().collect();
    pruned.scoring.results.retain(|(_, field)| read.contains(field.name()));
    if pruned == *node {
        return Ok(None);
    }
    Ok(Some(into_plan(pruned.with_schema()?)))
}
