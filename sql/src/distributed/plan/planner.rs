//! Deciding which parts of a plan go to the workers.
//!
//! The library divides a plan into stages, and takes it that any stage can be sent. Some of our
//! nodes cannot be, so it is given the largest parts of the plan whose stages can.

use std::fmt;
use std::sync::Arc;

use arrow_gbdt::internal::{ShardKeys, find_column};
use async_trait::async_trait;
use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::datasource::sink::DataSinkExec;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::expressions::{Column, cast};
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{
    ChildrenPropertiesMode, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    ReplaceChildrenOptions,
};
use datafusion_distributed::{NetworkBoundaryExt, SessionStateBuilderExt};
use futures::FutureExt;
use futures::future::BoxFuture;

use super::codec::can_send;
use super::retry::{Attempts, RetryExec, TaskAttempts};
use super::scoring::self_contained;
use super::tasks::file_scan;
use crate::distributed::Plan;
use crate::distributed::training::exec::MessageExec;
use crate::distributed::training::relay::{Relay, SharedState, shard_stage};
use crate::distributed::training::shard::{Feed, Shard};
use crate::distributed::transport::roster::Roster;
use crate::error::Phase;
use crate::plan::memory_scan::uncounted;
use crate::plan::score::ScoreExec;
use crate::plan::task::TaskExec;
use crate::settings::warn;

/// The query planner of a session that has workers.
pub struct ClusterPlanner {
    pub roster: Roster,
    pub local: Arc<dyn QueryPlanner + Send + Sync>,
}

impl fmt::Debug for ClusterPlanner {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("ClusterPlanner").field("local", &self.local).finish_non_exhaustive()
    }
}

#[async_trait]
impl QueryPlanner for ClusterPlanner {
    async fn create_physical_plan(
        &self,
        query: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Plan> {
        let plan = self.local.create_physical_plan(query, session).await?;
        if !reads_files(&plan) {
            return Ok(plan);
        }
        let session = session.as_any().downcast_ref::<SessionState>().cloned();
        let session =
            session.ok_or_else(|| internal_datafusion_err!("the session has no state"))?;
        let statement =
            Arc::new(Statement { query: query.clone(), session, roster: self.roster.clone() });
        let losses = self.roster.recall().await;
        if !self.roster.is_all_lost() {
            statement.warn_of(&losses);
        }
        let is_write =
            |it: &LogicalPlan| Ok(matches!(it, LogicalPlan::Dml(_) | LogicalPlan::Copy(_)));
        match plan.children()[..] {
            // What has been written must not be written again.
            [rows] if plan.is::<DataSinkExec>() => {
                let rows = statement.place_with_retries(Arc::clone(rows)).await?;
                with_inputs(plan, vec![rows])
            }
            _ if query.exists(is_write)? => statement.place(plan, true).await,
            _ => statement.place_with_retries(plan).await,
        }
    }
}

/// One query, whose physical plan it divides between the coordinator and the workers.
pub struct Statement {
    query: LogicalPlan,
    session: SessionState,
    pub roster: Roster,
}

impl Statement {
    pub fn warn_of(&self, losses: &[String]) {
        for loss in losses {
            warn(
                self.session.config_options(),
                &format!("{loss}; the other workers go on without it"),
            );
        }
    }

    /// [`Self::place`], under a node that does so again if a worker is lost.
    async fn place_with_retries(self: &Arc<Self>, plan: Plan) -> Result<Plan> {
        let attempts = Arc::new(Attempts::new(self, Arc::clone(&plan)));
        let mut first = self.place(plan, true).await?;
        if !has_own_stages(&first) {
            return Ok(first);
        }
        if first.output_partitioning().partition_count() != 1 {
            first = Arc::new(CoalescePartitionsExec::new(first));
        }
        Ok(Arc::new(RetryExec { first, attempts }))
    }

    /// Moves what it can of `plan` to the workers. What comes from them is one partition, so a plan
    /// of several goes only if `may_merge`.
    pub fn place<'a>(
        self: &'a Arc<Self>,
        plan: Plan,
        may_merge: bool,
    ) -> BoxFuture<'a, Result<Plan>> {
        async move {
            // A recursive query runs its parts again and again, and a stage runs once.
            if !reads_files(&plan) || plan.is::<RecursiveQueryExec>() {
                return Ok(plan);
            }
            if let Some(task) = plan.downcast_ref::<TaskExec>() {
                let attempts = TaskAttempts(Attempts::new(self, Arc::clone(&plan)), Arc::default());
                let inputs = self.task_inputs(task, &attempts.1).await?;
                return Ok(task.with_recovery(inputs, Arc::new(attempts)));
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
            let merges = plan.is::<AnalyzeExec>();
            let inputs = plan.children().into_iter().map(|input| self.place(input.clone(), merges));
            let inputs = futures::future::try_join_all(inputs).await?;
            with_inputs(plan, inputs)
        }
        .boxed()
    }

    /// The inputs of `task`: the messages of its shards if it can have some, and otherwise its rows.
    pub async fn task_inputs(
        self: &Arc<Self>,
        task: &TaskExec,
        state: &Arc<SharedState>,
    ) -> Result<Vec<Plan>> {
        let inputs = task.children();
        if let Some(keys) = task.shard_keys()
            && let Some(shards) = self.shards(&inputs, &keys, state).await?
        {
            return Ok(vec![shards]);
        }
        futures::future::try_join_all(inputs.into_iter().map(|it| self.place(Arc::clone(it), true)))
            .await
    }

    /// A plan that trains on `inputs` in shards, unless they are better read on the coordinator. Rows
    /// with equal values in the columns `keys` go to one shard.
    async fn shards(
        &self,
        inputs: &[&Plan],
        keys: &ShardKeys,
        state: &Arc<SharedState>,
    ) -> Result<Option<Plan>> {
        if !reads_files(inputs[0]) || inputs.iter().any(|input| has(input, |n| n.is::<TaskExec>()))
        {
            return Ok(None);
        }
        let mut spread = Vec::new();
        for &input in inputs {
            let input = self.detach_scoring(Arc::clone(input)).await?;
            if !keys.columns.is_empty() {
                let types = if keys.span_inputs { inputs[0].schema() } else { input.schema() };
                spread.push(by_keys(input, &keys.columns, &types)?);
                continue;
            }
            let alone = self.stages(sharded(vec![Arc::clone(&input)], state)).await?;
            spread.push(if shard_stage(&alone).is_some() { input } else { shuffled(input)? });
        }
        let plan = self.stages(sharded(spread, state)).await?;
        Ok((shard_stage(&plan).is_some() && self.stages_can_be_sent(&plan)).then_some(plan))
    }

    /// Makes each scoring node in `plan` independent of the coordinator's session.
    fn detach_scoring(&self, plan: Plan) -> BoxFuture<'_, Result<Plan>> {
        async move {
            let inputs =
                plan.children().into_iter().map(|input| self.detach_scoring(input.clone()));
            let inputs = futures::future::try_join_all(inputs).await?;
            match plan.downcast_ref::<ScoreExec>() {
                Some(score) => self_contained(score.node(), &inputs, &self.session).await,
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
        planner.create_physical_plan(&self.query, &self.session).await
    }

    fn stages_can_be_sent(&self, plan: &Plan) -> bool {
        match plan.is_network_boundary() {
            true => plan.children().into_iter().all(|stage| can_send(stage, &self.session)),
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
fn sharded(mut inputs: Vec<Plan>, state: &Arc<SharedState>) -> Plan {
    let relay = Relay::new(state);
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
        let [own, trained] = [&*schema, training].map(|it| find_column(it, name, "key"));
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

/// Whether `plan` has stages apart from those of its tasks, which see to their own.
fn has_own_stages(plan: &Plan) -> bool {
    plan.is_network_boundary()
        || !plan.is::<TaskExec>() && plan.children().into_iter().any(has_own_stages)
}

fn reads_files(plan: &Plan) -> bool {
    has(plan, |node| file_scan(node).is_some())
}

pub fn has(plan: &Plan, test: impl Fn(&Plan) -> bool) -> bool {
    plan.exists(|node| Ok(test(node))).unwrap_or(false)
}
