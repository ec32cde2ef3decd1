//! Deciding which parts of a plan go to the workers.
//!
//! The library divides a plan into stages, and takes it that any stage can be sent. Some of our
//! nodes cannot be, so it is given the largest parts of the plan whose stages can.

use std::sync::Arc;

use arrow_gbdt::internal::find_column;
use async_trait::async_trait;
use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::expressions::{Column, cast};
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{
    ChildrenPropertiesMode, ExecutionPlanProperties, Partitioning, ReplaceChildrenOptions,
};
use datafusion_distributed::{NetworkBoundaryExt, SessionStateBuilderExt};
use futures::FutureExt;
use futures::future::BoxFuture;

use super::codec::can_send;
use super::scoring::self_contained;
use super::tasks::file_scan;
use crate::distributed::Plan;
use crate::distributed::training::exec::MessageExec;
use crate::distributed::training::relay::{Relay, shard_stage};
use crate::distributed::training::shard::{Feed, Shard};
use crate::error::Phase;
use crate::plan::memory_scan::uncounted;
use crate::plan::score::ScoreExec;
use crate::plan::task::TaskExec;

/// The query planner of a session that has workers.
#[derive(Debug)]
pub struct ClusterPlanner {
    pub local: Arc<dyn QueryPlanner + Send + Sync>,
}

#[async_trait]
impl QueryPlanner for ClusterPlanner {
    async fn create_physical_plan(
        &self,
        query: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Plan> {
        let plan = self.local.create_physical_plan(query, session).await?;
        StagePlanner { query, session }.place(plan, true).await
    }
}

/// Divides the physical plan of one query between the coordinator and the workers.
struct StagePlanner<'a> {
    query: &'a LogicalPlan,
    session: &'a dyn Session,
}

impl StagePlanner<'_> {
    /// Moves what it can of `plan` to the workers. What comes from them is one partition, so a plan
    /// of several goes only if `may_merge`.
    fn place(&self, plan: Plan, may_merge: bool) -> BoxFuture<'_, Result<Plan>> {
        async move {
            // A recursive query runs its parts again and again, and a stage runs once.
            if !reads_files(&plan) || plan.is::<RecursiveQueryExec>() {
                return Ok(plan);
            }
            let task = plan.downcast_ref::<TaskExec>();
            if let Some(task) = task.filter(|task| task.can_shard())
                && let Some(shards) = self.shards(&plan.children(), task.keys()).await?
            {
                return Ok(task.with_inputs(vec![shards]));
            }
            let is_whole = may_merge || plan.output_partitioning().partition_count() == 1;
            let mut plan = Arc::clone(&plan);
            if is_whole
                && !has(&plan, |node| node.is::<TaskExec>() || node.is::<RecursiveQueryExec>())
            {
                plan = self.detach_scoring(plan).await?;
                let staged = self.stages(Arc::clone(&plan)).await?;
                if !has(&staged, |node| node.is_network_boundary()) {
                    return Ok(plan);
                }
                if self.stages_can_be_sent(&staged) {
                    return Ok(staged);
                }
            }
            let merges = plan.is::<TaskExec>() || plan.is::<AnalyzeExec>();
            let inputs = plan.children().into_iter().map(|input| self.place(input.clone(), merges));
            let inputs = futures::future::try_join_all(inputs).await?;
            with_inputs(plan, inputs)
        }
        .boxed()
    }

    /// A plan that trains on `inputs` in shards, unless they are better read on the coordinator. Rows
    /// with equal values in the columns `keys` go to one shard.
    async fn shards(&self, inputs: &[&Plan], keys: &[String]) -> Result<Option<Plan>> {
        if !reads_files(inputs[0]) || inputs.iter().any(|input| has(input, |n| n.is::<TaskExec>()))
        {
            return Ok(None);
        }
        let mut spread = Vec::new();
        for &input in inputs {
            let input = self.detach_scoring(Arc::clone(input)).await?;
            if !keys.is_empty() {
                spread.push(by_keys(input, keys, &inputs[0].schema())?);
                continue;
            }
            let alone = self.stages(sharded(vec![Arc::clone(&input)])).await?;
            spread.push(if shard_stage(&alone).is_some() { input } else { shuffled(input)? });
        }
        let plan = self.stages(sharded(spread)).await?;
        Ok((shard_stage(&plan).is_some() && self.stages_can_be_sent(&plan)).then_some(plan))
    }

    /// Makes each scoring node in `plan` independent of the coordinator's session.
    fn detach_scoring(&self, plan: Plan) -> BoxFuture<'_, Result<Plan>> {
        async move {
            let inputs =
                plan.children().into_iter().map(|input| self.detach_scoring(input.clone()));
            let inputs = futures::future::try_join_all(inputs).await?;
            match plan.downcast_ref::<ScoreExec>() {
                Some(score) => self_contained(score.node(), &inputs, self.session).await,
                None => with_inputs(plan, inputs),
            }
        }
        .boxed()
    }

    /// `plan` as `datafusion-distributed` divides it into stages.
    async fn stages(&self, plan: Plan) -> Result<Plan> {
        let plan = plan.transform_up(|node| {
            Ok(uncounted(&node).map_or(Transformed::no(node), Transformed::yes))
        })?;
        let given =
            SessionStateBuilder::new().with_query_planner(Arc::new(FixedPlanner(plan.data)));
        let planner = given.with_distributed_planner().query_planner().take();
        let planner = planner.ok_or_else(|| internal_datafusion_err!("no distributed planner"))?;
        planner.create_physical_plan(self.query, self.session).await
    }

    fn stages_can_be_sent(&self, plan: &Plan) -> bool {
        match plan.is_network_boundary() {
            true => plan.children().into_iter().all(|stage| can_send(stage, self.session)),
            false => plan.children().into_iter().all(|input| self.stages_can_be_sent(input)),
        }
    }
}

/// A planner that always gives one physical plan, since `datafusion-distributed` takes a plan only
/// from another planner.
#[derive(Debug)]
struct FixedPlanner(Plan);

#[async_trait]
impl QueryPlanner for FixedPlanner {
    async fn create_physical_plan(&self, _: &LogicalPlan, _: &dyn Session) -> Result<Plan> {
        Ok(Arc::clone(&self.0))
    }
}

/// The plan that trains on `inputs` in shards. `datafusion-distributed` puts the network under its
/// coalesce, which the optimiser would have removed.
fn sharded(mut inputs: Vec<Plan>) -> Plan {
    let relay = Relay::default();
    inputs.push(MessageExec::plan(Feed::new(relay.queues()), Vec::new()));
    let shards = CoalescePartitionsExec::new(MessageExec::plan(Shard, inputs));
    MessageExec::plan(relay, vec![Arc::new(shards)])
}

/// Deals out to the shards the rows of a plan that only one task can run, such as a limit.
fn shuffled(plan: Plan) -> Result<Plan> {
    let schema = plan.schema();
    let columns = schema.fields().iter().enumerate();
    let columns = columns.map(|(at, field)| Arc::new(Column::new(field.name(), at)) as _);
    Ok(Arc::new(RepartitionExec::try_new(plan, Partitioning::Hash(columns.collect(), 1))?))
}

/// Deals out the rows of `plan` by their `keys`, which are hashed in the types that they have in `training`.
fn by_keys(plan: Plan, keys: &[String], training: &Schema) -> Result<Plan> {
    let schema = plan.schema();
    let key = |name: &String| {
        let [own, trained] = [&*schema, training].map(|it| find_column(it, name, "partition_by"));
        let (own, trained) = (own.planning()?, training.field(trained.planning()?));
        let column = Arc::new(Column::new(schema.field(own).name(), own));
        cast(column, &schema, trained.data_type().clone())
    };
    let keys = keys.iter().map(key).collect::<Result<_>>()?;
    Ok(Arc::new(RepartitionExec::try_new(plan, Partitioning::Hash(keys, 1))?))
}

pub fn with_inputs(plan: Plan, inputs: Vec<Plan>) -> Result<Plan> {
    if plan.children().into_iter().zip(&inputs).all(|(old, new)| Arc::ptr_eq(old, new)) {
        return Ok(plan);
    }
    plan.replace_children(inputs, ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute))
}

fn reads_files(plan: &Plan) -> bool {
    has(plan, |node| file_scan(node).is_some())
}

pub fn has(plan: &Plan, test: impl Fn(&Plan) -> bool) -> bool {
    plan.exists(|node| Ok(test(node))).unwrap_or(false)
}
