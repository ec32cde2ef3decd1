//! Finding and rebuilding pipelines: plans whose rows follow the order of their inputs' rows.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::config::ConfigOptions;
use datafusion::datasource::sink::DataSinkExec;
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{
    ChildrenPropertiesMode, ExecutionPlanProperties, ReplaceChildrenOptions,
};

use super::concat::{ConcatPartitionsExec, single_partition};
use super::map::ParallelMapExec;
use super::{Plan, scan};

/// The name of the node that scores, whose type is private to its crate.
const SCORE_EXEC: &str = "GbdtScoreExec";

/// Marks the pipelines in `plan` whose order matters. `is_result` says that its own does.
pub fn mark(plan: Plan, is_result: bool, config: &ConfigOptions) -> Result<Plan> {
    let reads_order = plan.is::<GlobalLimitExec>() || is_window_over_all_rows(&plan);
    if (is_result || reads_order) && is_pipeline(&plan) {
        return Ok(Arc::new(ConcatPartitionsExec::new(pin_scans(plan, config)?)));
    }
    let passes_result = match plan.downcast_ref::<DataSinkExec>() {
        // Partitions that are each sorted as the sink asks are left for DataFusion to merge.
        Some(sink) => sink.sort_order().is_none() || partitions(sink.input()) == 1,
        None => plan.is::<AnalyzeExec>() || is_result && plan.is::<ScalarSubqueryExec>(),
    };
    let inputs = plan.children().into_iter().enumerate();
    let inputs = inputs.map(|(i, input)| mark(Arc::clone(input), passes_result && i == 0, config));
    with_inputs(&plan, inputs.collect::<Result<_>>()?)
}

fn is_pipeline(plan: &Plan) -> bool {
    if plan.children().is_empty() {
        return !plan.boundedness().is_unbounded();
    }
    let follows_its_input = plan.is::<FilterExec>()
        || plan.is::<ProjectionExec>()
        || plan.is::<GlobalLimitExec>()
        || plan.is::<LocalLimitExec>()
        || plan.is::<UnionExec>()
        || plan.is::<UnnestExec>()
        || plan.is::<ScalarSubqueryExec>()
        || plan.name() == SCORE_EXEC
        || is_window_over_all_rows(plan);
    follows_its_input && row_inputs(plan).into_iter().all(is_pipeline)
}

/// Whether `plan` computes windows such as `row_number() OVER ()`.
fn is_window_over_all_rows(plan: &Plan) -> bool {
    let bounded = plan.downcast_ref().map(BoundedWindowAggExec::window_expr);
    bounded.or(plan.downcast_ref().map(WindowAggExec::window_expr)).is_some_and(|windows| {
        windows.iter().all(|it| it.partition_by().is_empty() && it.order_by().is_empty())
    })
}

/// The inputs whose rows become the node's own, as a background's and a subquery's do not.
fn row_inputs(plan: &Plan) -> Vec<&Plan> {
    let mut inputs = plan.children();
    if !plan.is::<UnionExec>() {
        inputs.truncate(1);
    }
    inputs
}

fn pin_scans(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    if plan.children().is_empty() {
        return scan::pin(plan, config);
    }
    let inputs = row_inputs(&plan).into_iter().map(|input| pin_scans(Arc::clone(input), config));
    with_inputs(&plan, inputs.collect::<Result<_>>()?)
}

/// An optimised pipeline as a plan whose partitions, one after another, have its rows in order.
pub fn in_order(plan: &Plan, config: &ConfigOptions) -> Result<Plan> {
    let inputs = row_inputs(plan).into_iter().map(|input| in_order(input, config));
    let mut inputs = inputs.collect::<Result<Vec<_>>>()?;
    let threads = config.execution.target_partitions;
    let is_exchange = plan.is::<RepartitionExec>()
        || plan.is::<CoalescePartitionsExec>()
        || plan.is::<SortPreservingMergeExec>();
    let rebuilt = if inputs.is_empty() {
        scan::in_pieces(plan, config)?
    } else if is_exchange {
        inputs.remove(0)
    } else if plan.is::<FilterExec>() || plan.is::<ProjectionExec>() {
        if partitions(&inputs[0]) >= threads || !plan.benefits_from_input_partitioning()[0] {
            with_inputs(plan, inputs)?
        } else {
            let operator = with_inputs(plan, vec![single_partition(inputs.remove(0))])?;
            Arc::new(ParallelMapExec::new(operator)?)
        }
    } else if plan.is::<UnionExec>() || plan.is::<UnnestExec>() || plan.is::<CooperativeExec>() {
        with_inputs(plan, inputs)?
    } else {
        // Limits and windows need one partition. Scoring has threads of its own, and large calls.
        return with_inputs(plan, vec![single_partition(inputs.remove(0))]);
    };
    // A limit that was pushed into the node held for fewer partitions, or went with the node.
    Ok(match plan.fetch() {
        Some(rows) => Arc::new(GlobalLimitExec::new(single_partition(rebuilt), 0, Some(rows))),
        None => rebuilt,
    })
}

/// `plan` with `inputs` in place of its first inputs.
pub fn with_inputs(plan: &Plan, mut inputs: Vec<Plan>) -> Result<Plan> {
    let old = plan.children();
    if old.iter().zip(&inputs).all(|(old, new)| Arc::ptr_eq(old, new)) {
        return Ok(Arc::clone(plan));
    }
    inputs.extend(old[inputs.len()..].iter().copied().cloned());
    let recompute = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute);
    Arc::clone(plan).replace_children(inputs, recompute)
}

pub fn partitions(plan: &Plan) -> usize {
    plan.output_partitioning().partition_count()
}
