//! The table functions, one to a file.

mod alias;
mod calibration;
mod confusion;
mod cv;
mod cv_predict;
mod dependence;
mod drift;
mod drop;
mod evaluate;
mod explain;
mod export;
mod features;
mod groups;
mod history;
mod import;
mod importance;
mod interactions;
mod models;
mod predict;
mod report;
mod roc;
mod train;
mod trees;
mod trials;

use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;

use crate::arguments::Call;

/// A table function: how it is called, planned and documented.
pub struct Function {
    pub name: &'static str,
    /// The arguments that may be given without their names.
    pub positional: &'static [&'static str],
    /// The other arguments, between spaces, for the prompt to complete. `...` stands for training's parameters.
    pub named: &'static str,
    /// Whether the function changes the catalog or touches a file.
    pub has_side_effect: bool,
    /// Reads the arguments of a call, and plans it.
    pub plan: fn(&mut Call) -> Result<LogicalPlan>,
    /// What the function does, in one sentence, for the reference.
    pub summary: &'static str,
    /// The rest of the function's entry in the reference, in Markdown: an example, its arguments
    /// and its result.
    pub details: &'static str,
}

/// Every table function, in the order of the reference, whose examples the tests run from top to
/// bottom.
pub const FUNCTIONS: &[Function] = &[
    train::FUNCTION,
    predict::FUNCTION,
    explain::FUNCTION,
    interactions::FUNCTION,
    evaluate::FUNCTION,
    confusion::FUNCTION,
    roc::FUNCTION,
    calibration::FUNCTION,
    cv::FUNCTION,
    cv_predict::FUNCTION,
    importance::FUNCTION,
    dependence::FUNCTION,
    drift::FUNCTION,
    report::FUNCTION,
    models::FUNCTION,
    groups::FUNCTION,
    features::FUNCTION,
    history::FUNCTION,
    trials::FUNCTION,
    trees::FUNCTION,
    alias::FUNCTION,
    export::FUNCTION,
    import::FUNCTION,
    drop::FUNCTION,
];
