//! Helpers for DataFusion's expressions.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};

/// The value of a string literal.
pub fn string_literal(expr: &Expr) -> Option<&str> {
    expr.as_literal()?.try_as_str()?
}

/// A projection of exactly `exprs`, without the rewriting that DataFusion's plan builder does.
pub fn project(input: LogicalPlan, exprs: impl Iterator<Item = Expr>) -> Result<LogicalPlan> {
    Projection::try_new(exprs.collect(), Arc::new(input)).map(LogicalPlan::Projection)
}

/// Rewrites `expr`, an expression of `plan`, so that its column keeps its name.
pub fn keeping_name(
    plan: &LogicalPlan,
    expr: Expr,
    rewrite: &mut impl FnMut(Expr) -> Result<Transformed<Expr>>,
) -> Result<Transformed<Expr>> {
    if let Expr::GroupingSet(_) = expr {
        return expr.map_children(|expr| keeping_name(plan, expr, rewrite));
    }
    let name = NamePreserver::new(plan).save(&expr);
    Ok(rewrite(expr)?.update_data(|expr| name.restore(expr)))
}
