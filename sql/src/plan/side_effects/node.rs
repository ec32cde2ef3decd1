//! The logical node that runs tasks before a query.

use std::fmt;

use datafusion::common::{DFSchemaRef, Result};
use datafusion::logical_expr::{Expr, LogicalPlan, UserDefinedLogicalNodeCore};

/// The logical node that runs tasks, and then gives the rows of a query.
#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
pub struct SideEffectsNode {
    /// The query, and then the tasks.
    inputs: Vec<LogicalPlan>,
}

impl SideEffectsNode {
    pub fn new(query: LogicalPlan, tasks: impl Iterator<Item = LogicalPlan>) -> Self {
        Self { inputs: [query].into_iter().chain(tasks).collect() }
    }
}

impl UserDefinedLogicalNodeCore for SideEffectsNode {
    fn name(&self) -> &str {
        "GbdtSideEffects"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        self.inputs.iter().collect()
    }

    fn schema(&self) -> &DFSchemaRef {
        self.inputs[0].schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("GbdtSideEffects")
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self { inputs })
    }

    fn necessary_children_exprs(&self, wanted: &[usize]) -> Option<Vec<Vec<usize>>> {
        let tasks = self.inputs[1..].iter().map(|task| (0..task.schema().fields().len()).collect());
        Some([wanted.to_vec()].into_iter().chain(tasks).collect())
    }
}
