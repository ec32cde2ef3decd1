//! DataFusion's rule that pushes filters down, kept from moving `random() < 0.5` below a scoring
//! node that makes several rows of one. There it would sample the input, and not the result.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan};
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::plan::as_node;
use crate::plan::score::ScoreNode;

type SharedRule = Arc<dyn OptimizerRule + Send + Sync>;

/// Takes the place of the session's `push_down_filter`, and leaves all other cases to it.
#[derive(Debug)]
pub struct KeepVolatileFilters(SharedRule);

impl KeepVolatileFilters {
    /// Wraps the rule among `rules` that pushes filters down.
    pub fn install(rules: &mut [SharedRule]) {
        for rule in rules.iter_mut().filter(|rule| rule.name() == PushDownFilter::new().name()) {
            *rule = Arc::new(Self(Arc::clone(rule)));
        }
    }
}

impl OptimizerRule for KeepVolatileFilters {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        // DataFusion merges a run of filters, and moves them, in one step.
        let (mut conditions, mut input) = (Vec::new(), &plan);
        while let LogicalPlan::Filter(filter) = input {
            conditions.splice(..0, split_conjunction(&filter.predicate));
            input = &filter.input;
        }
        let expands_rows = as_node::<ScoreNode>(input).is_some_and(|node| !node.keeps_row_count());
        if !expands_rows || !conditions.iter().any(|condition| condition.is_volatile()) {
            return self.0.rewrite(plan, config);
        }
        // The lower filter is the next node that this rule is given.
        let (volatile, others) = conditions.into_iter().cloned().partition(Expr::is_volatile);
        filter(filter(input.clone(), others)?, volatile).map(Transformed::yes)
    }
}

fn filter(input: LogicalPlan, conditions: Vec<Expr>) -> Result<LogicalPlan> {
    match conjunction(conditions) {
        Some(condition) => Filter::try_new(condition, Arc::new(input)).map(LogicalPlan::Filter),
        None => Ok(input),
    }
}
