//! From our logical nodes to physical ones, whichever query planner the session has.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    Expr, Extension, LogicalPlan, TableScanBuilder, TableType, UserDefinedLogicalNode,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};

use super::memory_scan::counting_rows_only;
use super::score::{ScoreExec, ScoreNode};
use super::side_effects::{SideEffectsExec, SideEffectsNode};
use super::task::{TaskExec, TaskNode};

type SharedPlanner = Arc<dyn QueryPlanner + Send + Sync>;

/// Our query planner. A session has only one, so ours replaces DataFusion's default, and wraps any
/// other.
#[derive(Debug)]
pub struct Planner {
    /// The embedder's own planner, if the session has one.
    inner: Option<SharedPlanner>,
}

impl Planner {
    pub fn around(existing: Option<SharedPlanner>) -> Self {
        let type_of = |planner: &SharedPlanner| (planner.as_ref() as &dyn Any).type_id();
        // The default planner's type has no public name.
        let default = type_of(SessionStateBuilder::new().build().query_planner());
        Self { inner: existing.filter(|planner| type_of(planner) != default) }
    }
}

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        match &self.inner {
            Some(planner) => {
                planner.create_physical_plan(&as_scans(plan.clone(), planner)?, session).await
            }
            None => {
                let planner =
                    DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(NodePlanner)]);
                planner.create_physical_plan(plan, session).await
            }
        }
    }
}

fn is_ours(node: &dyn UserDefinedLogicalNode) -> bool {
    let node = node.as_any();
    node.is::<TaskNode>() || node.is::<ScoreNode>() || node.is::<SideEffectsNode>()
}

fn to_physical(
    node: &dyn UserDefinedLogicalNode,
    inputs: &[Arc<dyn ExecutionPlan>],
) -> Result<Option<Arc<dyn ExecutionPlan>>> {
    if node.as_any().is::<SideEffectsNode>() {
        return Ok(Some(Arc::new(SideEffectsExec::new(inputs.to_vec()))));
    }
    let inputs: &Vec<_> = &inputs.iter().map(counting_rows_only).collect();
    if let Some(task) = node.as_any().downcast_ref() {
        return Ok(Some(Arc::new(TaskExec::new(task, inputs)?)));
    }
    let Some(score) = node.as_any().downcast_ref() else { return Ok(None) };
    Ok(Some(Arc::new(ScoreExec::new(score, inputs)?)))
}

/// Plans our nodes for DataFusion's default planner.
struct NodePlanner;

#[async_trait]
impl ExtensionPlanner for NodePlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        to_physical(node, inputs)
    }
}

/// Presents each of our nodes as a table scan, which any planner knows.
fn as_scans(plan: LogicalPlan, planner: &SharedPlanner) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|plan| match plan {
        LogicalPlan::Extension(Extension { node }) if is_ours(node.as_ref()) => {
            let (name, schema) = (node.name().to_owned(), Arc::clone(node.schema()));
            let table = Arc::new(NodeTable { node, planner: Arc::clone(planner) });
            let source = provider_as_source(table);
            let mut scan = TableScanBuilder::new(name, source).build()?;
            scan.projected_schema = schema;
            Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
        }
        plan => Ok(Transformed::no(plan)),
    })?;
    Ok(rewritten.data)
}

/// One of our nodes, presented as a table to the embedder's planner.
struct NodeTable {
    node: Arc<dyn UserDefinedLogicalNode>,
    planner: SharedPlanner,
}

impl fmt::Debug for NodeTable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.node.fmt_for_explain(f)
    }
}

#[async_trait]
impl TableProvider for NodeTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(self.node.schema().inner())
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut inputs = Vec::new();
        for input in self.node.inputs() {
            inputs.push(self.planner.create_physical_plan(input, session).await?);
        }
        let plan = to_physical(self.node.as_ref(), &inputs)?;
        plan.ok_or_else(|| internal_datafusion_err!("not a gbdt node"))
    }
}
