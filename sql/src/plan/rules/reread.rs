//! The analyser rule that rereads the text files under a scalar call, as its model needs them.
//!
//! A table function does the same while it is planned.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection, WriteOp};
use datafusion::optimizer::AnalyzerRule;

use crate::as_trained::{TextReader, TrainedColumns, scored_fields, with_new_types};
use crate::scalar::ScalarCall;
use crate::settings::Settings;

/// Rereads the tables from which scalar calls take their arguments. It runs before types are coerced.
#[derive(Debug)]
pub struct RereadArguments;

impl AnalyzerRule for RereadArguments {
    fn name(&self) -> &str {
        "gbdt_reread_arguments"
    }

    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
        let Some(reader) = &Settings::of(options)?.registration.text_reader else {
            return Ok(plan);
        };
        let mut has_new_types = false;
        let plan = plan.transform_up_with_subqueries(|mut plan| {
            if has_new_types {
                plan = cast_inserted(with_new_types(plan)?)?;
            }
            for call in calls(&plan)? {
                if let Some(reread) = reread(&plan, &call, reader.as_ref())? {
                    (plan, has_new_types) = (reread, true);
                }
            }
            Ok(Transformed::new_transformed(plan, has_new_types))
        })?;
        Ok(plan.data)
    }
}

/// The scalar calls among the expressions of one node.
fn calls(plan: &LogicalPlan) -> Result<Vec<Expr>> {
    let mut calls = Vec::new();
    plan.apply_expressions(|expr| {
        expr.apply(|expr| {
            calls.extend(ScalarCall::of(expr).map(|_| expr.clone()));
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    Ok(calls)
}

fn reread(plan: &LogicalPlan, call: &Expr, reader: &dyn TextReader) -> Result<Option<LogicalPlan>> {
    let Some(call) = ScalarCall::of(call) else { return Ok(None) };
    // Binding reports what is wrong with the arguments.
    let Ok(arguments) = call.written(&merge_schema(&plan.inputs())) else { return Ok(None) };
    let trained = TrainedColumns::new(reader, &scored_fields(call.scoring()?.model.model()));
    trained.reread_under(plan, &arguments)
}

/// `plan`, with the rows of an `INSERT` cast to its table's types, which they had when it was planned.
fn cast_inserted(mut plan: LogicalPlan) -> Result<LogicalPlan> {
    if let LogicalPlan::Dml(dml) = &mut plan
        && let WriteOp::Insert(_) = dml.op
    {
        let (rows, table) = (dml.input.schema(), dml.target.schema());
        let columns = rows.iter().zip(table.fields()).map(|(column, field)| {
            Ok(Expr::from(column).cast_to(field.data_type(), rows)?.alias(field.name()))
        });
        let cast = Projection::try_new(columns.collect::<Result<_>>()?, Arc::clone(&dml.input))?;
        dml.input = Arc::new(LogicalPlan::Projection(cast));
    }
    Ok(plan)
}
