//! The optimiser rule that binds scalar calls, and lifts them into scoring nodes.
//!
//! A scalar function sees one small batch at a time, on one of tokio's workers. A scoring node
//! gathers batches and can use the GPU. So a call becomes a column of one, wherever a node can be
//! put under it.

use std::sync::Arc;

use datafusion::common::alias::AliasGenerator;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, Result};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan, WriteOp};
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

use crate::as_trained::TextReader;
use crate::expr::{keeping_name, project};
use crate::plan::into_plan;
use crate::plan::score::ScoreNode;
use crate::scalar::{Arguments, ScalarCall};
use crate::scoring::Scoring;
use crate::settings::Settings;

/// Binds the arguments of each scalar call, and moves the call into a scoring node where it can.
#[derive(Debug)]
pub struct LiftScalars;

impl OptimizerRule for LiftScalars {
    fn name(&self) -> &str {
        "gbdt_lift_scalars"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        // UPDATE and DELETE hand their expressions to the table, which knows only its own columns.
        let edits_table = plan.exists(|plan| {
            Ok(matches!(plan, LogicalPlan::Dml(dml) if !matches!(dml.op, WriteOp::Insert(_))))
        })?;
        plan.transform_up_with_subqueries(|plan| {
            if !plan.expressions().iter().any(has_unbound_call) {
                return Ok(Transformed::no(plan));
            }
            let options = config.options();
            let settings = Settings::of(&options)?;
            let mut lifter = Lifter {
                schema: visible_columns(&plan)?,
                can_lift: !edits_table && can_insert_node_below(&plan)?,
                reader: settings.registration.text_reader.as_deref(),
                aliases: config.alias_generator(),
                lifted: Vec::new(),
                plan: &plan,
            };
            lifter.rewrite().map(Transformed::yes)
        })
    }
}

fn unbound_call(expr: &Expr) -> Option<ScalarCall<'_>> {
    ScalarCall::of(expr).filter(|call| !call.is_bound())
}

fn has_unbound_call(expr: &Expr) -> bool {
    expr.exists(|expr| Ok(unbound_call(expr).is_some())).unwrap_or(false)
}

fn visible_columns(plan: &LogicalPlan) -> Result<DFSchema> {
    match plan {
        LogicalPlan::TableScan(scan) => {
            DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())
        }
        plan => Ok(merge_schema(&plan.inputs())),
    }
}

/// Whether a scoring node can be put under `plan`. DataFusion cannot turn a correlated subquery
/// into a join across a node that it does not know.
fn can_insert_node_below(plan: &LogicalPlan) -> Result<bool> {
    use LogicalPlan::{Aggregate, Filter, Projection, Sort, Window};
    Ok(matches!(plan, Projection(_) | Filter(_) | Aggregate(_) | Sort(_) | Window(_))
        && !plan.exists(|plan| Ok(plan.contains_outer_reference()))?)
}

/// Rewrites the calls in one node.
struct Lifter<'a> {
    plan: &'a LogicalPlan,
    schema: DFSchema,
    can_lift: bool,
    reader: Option<&'a dyn TextReader>,
    aliases: &'a AliasGenerator,
    /// The scoring nodes to add. Calls of one model on the same arguments share a node.
    lifted: Vec<(Scoring, Arguments)>,
}

impl Lifter<'_> {
    fn rewrite(&mut self) -> Result<LogicalPlan> {
        let plan = self.plan;
        let replace = |expr| keeping_name(plan, expr, &mut |expr| self.replace_calls(expr, false));
        let renamed = plan.clone().map_expressions(replace)?.data;
        let (false, Some(input)) = (self.lifted.is_empty(), plan.inputs().pop()) else {
            return Ok(renamed);
        };
        let mut input = input.clone();
        for (scoring, arguments) in std::mem::take(&mut self.lifted) {
            input = self.score(input, scoring, arguments)?;
        }
        let rewritten = renamed.with_new_exprs(renamed.expressions(), vec![input])?;
        if rewritten.schema().fields().len() == plan.schema().fields().len() {
            return Ok(rewritten);
        }
        project(rewritten, plan.schema().columns().into_iter().map(Expr::from))
    }

    /// Binds the calls in `expr`, and lifts those that it can.
    ///
    /// In a `guarded` place, such as a branch of `CASE`, computing an argument or reading the
    /// offset of every row could raise the very error that the guard is there to avoid.
    fn replace_calls(&mut self, expr: Expr, guarded: bool) -> Result<Transformed<Expr>> {
        let guards = guarded || expr.short_circuits();
        let Some(call) = unbound_call(&expr) else {
            return expr.map_children(|child| self.replace_calls(child, guards));
        };
        let scoring = call.scoring()?;
        let (names, mut values): (Vec<_>, Vec<_>) =
            call.bind(&scoring, self.plan, &self.schema, self.reader)?.into_iter().unzip();
        let computed = values.iter().any(|value| value.try_as_col().is_none());
        let can_fail = computed || scoring.model.model().offset_column().is_some();
        let lifts = self.can_lift && !(guarded && can_fail);
        for value in &mut values {
            *value = self.replace_calls(std::mem::take(value), guarded)?.data;
        }
        if lifts {
            let column = self.lift(scoring, names.into_iter().zip(values).collect());
            return Ok(Transformed::yes(column.into()));
        }
        call.bound_to(scoring.model, names, values).map(Transformed::yes)
    }

    fn lift(&mut self, mut scoring: Scoring, arguments: Arguments) -> Column {
        let (result, field) = scoring.results.remove(0);
        let is_shared =
            |(other, same): &(Scoring, _)| other.model == scoring.model && *same == arguments;
        let position = self.lifted.iter().position(is_shared).unwrap_or_else(|| {
            self.lifted.push((scoring, arguments));
            self.lifted.len() - 1
        });
        let results = &mut self.lifted[position].0.results;
        if let Some((_, field)) = results.iter().find(|(other, _)| *other == result) {
            return Column::from_name(field.name());
        }
        let name = self.aliases.next(&format!("__{}", field.name()));
        results.push((result, Arc::new(field.as_ref().clone().with_name(&name))));
        Column::from_name(name)
    }

    fn score(
        &self,
        input: LogicalPlan,
        scoring: Scoring,
        arguments: Arguments,
    ) -> Result<LogicalPlan> {
        let mut computed = Vec::new();
        let offered = arguments.into_iter().map(|(name, value)| match value {
            Expr::Column(column) => (name, column),
            value => {
                let alias = self.aliases.next("__gbdt_argument");
                computed.push(value.unalias().alias(&alias));
                (name, Column::from_name(alias))
            }
        });
        let offered = offered.collect();
        let input = match computed.is_empty() {
            true => input,
            false => {
                let columns = input.schema().columns().into_iter().map(Expr::from);
                project(input, columns.chain(computed))?
            }
        };
        Ok(into_plan(ScoreNode::new(scoring, input, None, offered)?))
    }
}
