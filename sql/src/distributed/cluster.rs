//! The coordinator's end: the workers that a session uses.

use std::sync::Arc;

use datafusion::common::{Result, config_datafusion_err, config_err};
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionContext;
use datafusion_distributed::{DistributedExt, SessionStateBuilderExt};
use datafusion_proto::physical_plan::PhysicalExtensionCodec;
use url::Url;

use super::Access;
use super::plan::codec::Codec;
use super::plan::planner::ClusterPlanner;
use super::plan::tasks;
use super::training::exec::MessageExec;
use super::training::shard::Feed;
use super::transport::channel::{Channels, address};
use super::transport::roster::Roster;
use crate::settings::Settings;

/// The [`Worker`](super::Worker)s that share a session's queries.
#[derive(Clone, Debug)]
pub struct Cluster {
    workers: Vec<Url>,
    access: Access,
    codecs: Vec<Arc<dyn PhysicalExtensionCodec>>,
}

impl Cluster {
    /// Each worker is `host:port`, `http://host:port` or `https://host:port`. None is called yet.
    pub fn new(workers: impl IntoIterator<Item: AsRef<str>>, access: Access) -> Result<Self> {
        let mut urls = Vec::new();
        for worker in workers {
            let worker = worker.as_ref().trim();
            let scheme = if worker.contains("://") { "" } else { "http://" };
            let url = Url::parse(&format!("{scheme}{worker}")).map_err(|why| {
                config_datafusion_err!("worker '{worker}' is not host:port or a URL: {why}")
            })?;
            access.endpoint(&url)?;
            if urls.contains(&url) {
                return config_err!("worker {} is listed twice", address(&url));
            }
            urls.push(url);
        }
        if urls.is_empty() {
            return config_err!("a cluster needs at least one worker");
        }
        Ok(Self { workers: urls, access, codecs: Vec::new() })
    }

    /// Sends the application's own plan nodes with `codec`. Each worker needs the same codecs, in
    /// the same order. Nodes that none can send run on the coordinator.
    #[must_use]
    pub fn codec(mut self, codec: impl PhysicalExtensionCodec + 'static) -> Self {
        self.codecs.push(Arc::new(codec));
        self
    }

    /// Makes a session, on which [`Gbdt`](crate::Gbdt) is registered, run its queries on the workers.
    pub fn register(&self, context: &SessionContext) -> Result<()> {
        let state = context.state_ref();
        let mut state = state.write();
        if Settings::of(state.config_options()).is_err() {
            return config_err!("register Gbdt on the session before its cluster");
        }
        let (local, channels) =
            (Arc::clone(state.query_planner()), Channels::new(self.access.clone()));
        let roster = Roster::new(&self.workers, channels.clone());
        let builder = SessionStateBuilder::new_from_existing(state.clone())
            .with_session_id(state.session_id().to_owned())
            // For its settings and handlers. Our planner calls its planner.
            .with_distributed_planner()
            .with_query_planner(Arc::new(ClusterPlanner { local, roster: roster.clone() }))
            .with_distributed_worker_resolver(roster)
            .with_distributed_channel_resolver(channels)
            .with_distributed_user_codec(Codec)
            .with_distributed_work_unit_feed(|node: &MessageExec<Feed>| Some(&node.source.0))
            .with_distributed_desired_task_count_handler(tasks::count)
            .with_distributed_scale_up_leaf_node_handler(tasks::divide_scan)
            .with_distributed_max_tasks_per_stage(tasks::for_workers(self.workers.len()))?
            .with_distributed_compression(None)?;
        *state = self
            .codecs
            .iter()
            .cloned()
            .fold(builder, DistributedExt::with_distributed_user_codec_arc)
            .build();
        Ok(())
    }
}
