//! Helpers for DataFusion's expressions.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};

/// The value of a string literal.
pub fn string_literal(expr: &Expr) -> Option<&str> {
    expr.as_literal()?.try_as_str()?
}

/// A projection of exactly `exprs`, without the rewriting that DataFusion's plan builder does.
pub fn project(input: LogicalPlan, exprs: impl Iterator<Item = Expr>) -> Result<LogicalPlan> {
    Projection::try_new(exprs.collect(), Arc::new(input)).map(LogicalPlan::Projection)
}
