//! Our nodes in DataFusion's plans, and the rules that act on them.
//!
//! A [`task`] reads all of its inputs and then gives its result: training is one. A [`score`] node
//! streams, adding a model's results to each row. A [`side_effects`] node sees to it that tasks run.

pub mod input;
pub mod memory_scan;
pub mod planner;
pub mod random_splits;
pub mod rules;
pub mod run_once;
pub mod score;
mod side_effects;
pub mod task;
pub mod using_keys;

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::Result;
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{Extension, LogicalPlan, UserDefinedLogicalNodeCore};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;

/// One of our nodes as a logical plan.
pub fn into_plan(node: impl UserDefinedLogicalNodeCore) -> LogicalPlan {
    LogicalPlan::Extension(Extension { node: Arc::new(node) })
}

/// The root of `plan`, if that is a node of type `T`.
pub fn as_node<T: UserDefinedLogicalNodeCore>(plan: &LogicalPlan) -> Option<&T> {
    match plan {
        LogicalPlan::Extension(extension) => extension.node.as_any().downcast_ref(),
        _ => None,
    }
}

/// The columns that `input` will have when it runs. Until its types are coerced, a `UNION` claims
/// those of its first branch.
pub fn final_schema(input: &LogicalPlan) -> Result<Schema> {
    let mut options = ConfigOptions::default();
    options.sql_parser.collect_spans = true;
    let merged = rules::MergeUsingKeys.analyze(input.clone(), &options)?;
    let coerced = TypeCoercion::new().analyze(merged, &options)?;
    Ok(coerced.schema().as_arrow().clone())
}
