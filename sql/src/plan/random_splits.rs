//! Random splits of a table that would let a model be judged on rows that it was trained on.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::run_once::{is_random, is_task};

/// Whether `first` and `second` each pick rows at random from the same rows, so that some are in
/// both. A draw that they share does not count.
pub fn are_separate_samples(first: &LogicalPlan, second: &LogicalPlan) -> Result<bool> {
    let (first, second) = (populations(first)?, populations(second)?);
    Ok(first.iter().any(|population| second.contains(population)))
}

/// The rows that each random filter or sort in `plan` picks from: its input, and its other conditions.
fn populations(plan: &LogicalPlan) -> Result<Vec<(Arc<LogicalPlan>, Vec<Expr>)>> {
    let mut found = Vec::new();
    plan.apply_with_subqueries(|plan| {
        match plan {
            LogicalPlan::Filter(filter) if is_random(&filter.predicate) => {
                let others =
                    split_conjunction(&filter.predicate).into_iter().filter(|it| !is_random(it));
                found.push((Arc::clone(&filter.input), others.cloned().collect()));
            }
            LogicalPlan::Sort(sort) if sort.expr.iter().any(|key| is_random(&key.expr)) => {
                found.push((Arc::clone(&sort.input), Vec::new()));
            }
            _ => {}
        }
        Ok(if is_task(plan) { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue })
    })?;
    Ok(found)
}

/// Whether `plan` picks rows by a column that it draws at random, such as `is_train`. The next
/// statement draws that column anew.
pub fn picks_by_drawn_column(plan: &LogicalPlan) -> Result<bool> {
    plan.exists(|plan| {
        Ok(matches!(plan, LogicalPlan::Filter(filter)
            if reads(&filter.predicate, &filter.input, &drawn_columns(&filter.input))))
    })
}

/// For each column of `plan`, whether its values are drawn at random.
fn drawn_columns(plan: &LogicalPlan) -> Vec<bool> {
    use LogicalPlan::{Filter, Join, Limit, Projection, Sort, SubqueryAlias, Window};
    let below: Vec<_> = plan.inputs().into_iter().flat_map(drawn_columns).collect();
    let computed = |exprs: &[Expr], input| -> Vec<_> {
        exprs.iter().map(|expr| is_random(expr) || reads(expr, input, &below)).collect()
    };
    let count = plan.schema().fields().len();
    match plan {
        Projection(projection) => computed(&projection.expr, &projection.input),
        Window(window) => [&below[..], &computed(&window.window_expr, &window.input)].concat(),
        Filter(_) | Join(_) | Limit(_) | Sort(_) | SubqueryAlias(_) if below.len() == count => {
            below
        }
        _ => vec![false; count],
    }
}

/// Whether `expr` reads a column of `input` that is `marked`.
fn reads(expr: &Expr, input: &LogicalPlan, marked: &[bool]) -> bool {
    let position = |column| input.schema().maybe_index_of_column(column);
    marked.contains(&true)
        && expr.column_refs().into_iter().filter_map(position).any(|at| marked[at])
}
