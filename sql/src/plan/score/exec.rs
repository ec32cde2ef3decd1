//! The physical node that scores.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Constraints, Result, Statistics, plan_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::projection::ProjectionMapping;
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PhysicalExpr,
    PlanProperties, StatisticsArgs,
};

use super::ScoreNode;
use super::stream::ScoreState;

/// The physical node of a [`ScoreNode`].
#[derive(Debug)]
pub struct ScoreExec {
    state: Arc<ScoreState>,
    properties: Arc<PlanProperties>,
}

impl ScoreExec {
    /// Plans `node` on `inputs`, of which the second, if there is one, is the background.
    pub fn new(node: &ScoreNode, inputs: &[Arc<dyn ExecutionPlan>]) -> Result<Self> {
        if inputs[1..].iter().any(|background| background.boundedness().is_unbounded()) {
            return plan_err!("the background is read whole, so it must end");
        }
        let state = ScoreState::new(node, inputs)?;
        let input = inputs[0].properties();
        let kept = ProjectionMapping::from_indices(&state.kept, &inputs[0].schema())?;
        // An input row may become several, so its keys are not ours.
        let equivalences = input
            .eq_properties
            .project(&kept, Arc::clone(&state.schema))
            .with_constraints(Constraints::default());
        let partitioning = input.partitioning.project(&kept, &input.eq_properties);
        let properties =
            PlanProperties::new(equivalences, partitioning, input.emission_type, input.boundedness);
        Ok(Self { state: Arc::new(state), properties: Arc::new(properties) })
    }

    #[cfg(feature = "distributed")]
    pub fn node(&self) -> &ScoreNode {
        &self.state.node
    }

    fn keeps_row_count(&self) -> bool {
        self.state.node.keeps_row_count()
    }
}

impl DisplayAs for ScoreExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        match format {
            DisplayFormatType::TreeRender => {
                write!(f, "model={}", self.state.node.scoring.model.name)
            }
            _ => {
                write!(f, "GbdtScoreExec: {}", self.state.node.label())?;
                self.state.device().map_or(Ok(()), |device| write!(f, ", device={device}"))
            }
        }
    }
}

/// Rows do keep their order, and `properties` says so. `maintains_input_order` must not: DataFusion
/// would then push a sort below this node by column position, and positions change here.
impl ExecutionPlan for ScoreExec {
    fn name(&self) -> &str {
        "GbdtScoreExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    /// No input gains from repartitioning: it would copy the batches, and the engine has threads of
    /// its own.
    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.state.inputs.len()]
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.state.inputs.iter().collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        inputs: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(&self.state.node, &inputs)?))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        Arc::clone(&self.state).stream(partition, context)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.state.metrics.clone_inner())
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        let background = self.state.inputs[1..].iter().map(|_| ChildStats::Skip);
        [ChildStats::At(partition)].into_iter().chain(background).collect()
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let mut statistics = Statistics::new_unknown(&self.state.schema);
        if self.keeps_row_count() {
            statistics.num_rows = inputs[0].num_rows.to_inexact();
        }
        Ok(Arc::new(statistics))
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        if self.keeps_row_count() { CardinalityEffect::Equal } else { CardinalityEffect::Unknown }
    }
}
