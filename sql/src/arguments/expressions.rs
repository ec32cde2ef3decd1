//! Arguments that are expressions of the input's columns, such as `label => ln(price)`.
//!
//! Each becomes a column of the input, named as it was written. A model knows which of its columns
//! have such names, so that a later call computes them again.

use std::ops::ControlFlow;

use arrow_gbdt::internal::find_column;
use arrow_gbdt::{Model, Params};
use datafusion::common::{Column, Result, plan_err};
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::logical_expr::utils::{find_aggregate_exprs, find_window_exprs};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::parser::DFParserBuilder;
use datafusion::sql::sqlparser::ast::{self, visit_expressions};

/// The arguments that take expressions, under all their names.
pub(super) const ARGUMENTS: [&str; 8] = [
    "label",
    "weight",
    "weight_column",
    "sample_weight",
    "offset",
    "offset_column",
    "exposure",
    "by",
];

/// The columns that a call has computed.
#[derive(Clone, Default)]
pub struct Expressions {
    pub columns: Vec<String>,
    /// The input's columns from which the label is computed.
    label_sources: Vec<String>,
    /// Those of `columns` that only divide a result into segments.
    pub segments: Vec<String>,
}

impl Expressions {
    /// If `argument`, or an item of it, is an expression of the columns of `input`, adds that to them, and
    /// leaves the new column's name in its place.
    pub(super) fn compute(
        &mut self,
        (name, argument): (&str, &mut ast::Expr),
        input: LogicalPlan,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<LogicalPlan> {
        match argument {
            ast::Expr::Identifier(_) => return Ok(input),
            ast::Expr::Nested(inner) => return self.compute((name, inner), input, context),
            ast::Expr::Array(ast::Array { elem: items, .. }) | ast::Expr::Tuple(items) => {
                let compute = |input, item| self.compute((name, item), input, context);
                return items.iter_mut().try_fold(input, compute);
            }
            _ => {}
        }
        let is_column = |it: &ast::Expr| {
            matches!(it, ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_))
        };
        if !contains(argument, is_column) || name == "by" && is_list_function(argument) {
            return Ok(input);
        }
        let (value, text) = (plan(argument, &input, context)?, argument.to_string());
        let column = value.try_as_col().map_or(&text, |column| &column.name);
        *argument = ast::Expr::value(ast::Value::SingleQuotedString(column.clone()));
        if matches!(value, Expr::Column(_)) {
            return Ok(input);
        }
        if name == "label" {
            self.label_sources.extend(value.column_refs().into_iter().map(|it| it.name.clone()));
        }
        if self.columns.contains(&text) {
            return Ok(input);
        }
        if input.schema().has_column_with_unqualified_name(&text) {
            return plan_err!(
                "the input has a column named '{text}' already: write that in quotes"
            );
        }
        self.segments.extend((name == "by").then(|| text.clone()));
        self.columns.push(text.clone());
        with_column(input, value, &text)
    }

    /// Keeps the columns from which the label is computed, and computed segments, out of the features of `params`, which may
    /// continue `init_model`.
    pub fn hide_label(
        &self,
        params: &mut Params,
        input: &LogicalPlan,
        init_model: Option<&Model>,
    ) -> Result<()> {
        let (schema, inherited) = (input.schema().as_arrow(), init_model.map(Model::input_names));
        let listed = params.features.iter().flatten().map(String::as_str);
        for feature in listed.chain(inherited.into_iter().flatten()) {
            let column = find_column(schema, feature, "feature").map(|at| schema.field(at).name());
            if column.is_ok_and(|column| self.label_sources.contains(column)) {
                return plan_err!(
                    "the label is computed from '{feature}', so that cannot be a feature"
                );
            }
        }
        if params.features.is_none() {
            params.exclude.extend(self.label_sources.iter().chain(&self.segments).cloned());
        }
        Ok(())
    }
}

/// `input`, with those of the `columns` that it lacks and can be computed from it. Their names are
/// expressions.
pub(super) fn recompute<'a>(
    mut input: LogicalPlan,
    columns: impl IntoIterator<Item = &'a String>,
    context: &mut dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    for text in columns {
        let parsed =
            DFParserBuilder::new(text.as_str()).build().and_then(|mut it| it.parse_into_expr());
        // The engine says which column is absent, if it needs it.
        if !input.schema().has_column_with_unqualified_name(text)
            && let Ok(value) = parsed.and_then(|parsed| plan(&parsed.expr, &input, context))
        {
            input = with_column(input, value, text)?;
        }
    }
    Ok(input)
}

/// Plans an expression that depends on one row of `input` alone.
fn plan(
    expr: &ast::Expr,
    input: &LogicalPlan,
    context: &mut dyn RelationPlannerContext,
) -> Result<Expr> {
    use ast::Expr::{Exists, InSubquery, Subquery};
    if !contains(expr, |it| matches!(it, Subquery(_) | Exists { .. } | InSubquery { .. })) {
        let value = context.sql_to_expr(expr.clone(), input.schema())?;
        let has_others =
            !find_aggregate_exprs([&value]).is_empty() || !find_window_exprs([&value]).is_empty();
        if !has_others && !value.is_volatile() {
            return Ok(value);
        }
    }
    plan_err!("{expr} depends on more than one row's columns: compute it in the input")
}

fn contains(expr: &ast::Expr, is_sought: impl Fn(&ast::Expr) -> bool) -> bool {
    let visit =
        |it: &_| if is_sought(it) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    visit_expressions(expr, visit).is_break()
}

fn is_list_function(expr: &ast::Expr) -> bool {
    super::value::arguments_of("make_array", expr).is_some()
}

fn with_column(input: LogicalPlan, value: Expr, name: &str) -> Result<LogicalPlan> {
    let columns = input.schema().columns().into_iter().map(<Expr as From<Column>>::from);
    LogicalPlanBuilder::from(input).project(columns.chain([value.alias(name)]))?.build()
}
