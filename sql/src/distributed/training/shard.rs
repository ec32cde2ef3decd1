//! A worker's part of a training: it reads its rows, and trains on them in step with the others.
//!
//! ```text
//! GbdtTaskExec <- Relay <- the network <- Shard(input, validation, Feed)
//! ```
//!
//! The coordinator's messages go down the feed, and the shard's reports come up as its rows.

use std::sync::Arc;

use arrow_gbdt::internal::{ShardRequest, Transport, with_memory_pool};
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion_distributed::{DistributedTaskContext, WorkUnitFeed};
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::exec::{MessageExec, MessageSource, MessageStream};
use super::link::Link;
use super::relay::Queues;
use super::rows::to_row;
use crate::distributed::Plan;
use crate::distributed::transport::json::garbled;
use crate::distributed::worker_options::{Log, own_device};
use crate::error::Phase;
use crate::memory::SessionPool;
use crate::plan::input::{InputBatches, consume};

/// The most reports that wait for the network.
const WAITING_REPORTS: usize = 64;

/// The coordinator's first message: where the shards find each other.
#[derive(Serialize, Deserialize)]
pub struct Addresses {
    /// A name that no other training has.
    pub training: String,
    /// Each shard's worker.
    pub workers: Vec<String>,
}

/// The coordinator's messages to a shard.
#[derive(Debug)]
pub struct Feed(pub WorkUnitFeed<Queues>);

impl Feed {
    pub fn new(queues: Queues) -> Self {
        Self(WorkUnitFeed::new(queues))
    }
}

impl MessageSource for Feed {
    const NAME: &str = "GbdtFeedExec";

    fn execute(
        &self,
        _: &[Plan],
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<MessageStream> {
        let shard = DistributedTaskContext::from_ctx(&context).task_index;
        Ok(self
            .0
            .feed(partition, context)?
            .map(move |bytes| to_row(shard, Some((bytes?, None))))
            .boxed())
    }
}

/// The node that trains on a worker's rows.
#[derive(Debug)]
pub struct Shard;

impl MessageSource for Shard {
    const NAME: &str = "GbdtShardExec";

    /// Starts the training. Dropping the stream stops it, which frees its memory.
    fn execute(
        &self,
        inputs: &[Plan],
        _: usize,
        context: Arc<TaskContext>,
    ) -> Result<MessageStream> {
        if inputs.len() < 2 || !inputs[inputs.len() - 1].is::<MessageExec<Feed>>() {
            return Err(garbled("a shard has no input or no feed"));
        }
        let (inputs, shard) =
            (inputs.to_vec(), DistributedTaskContext::from_ctx(&context).task_index);
        let (up, rows) = mpsc::channel(WAITING_REPORTS);
        let work = async move {
            let (sender, own_context) = (up.clone(), Arc::clone(&context));
            let ended = consume(&inputs, &context, move |mut inputs, cancel| {
                let down = inputs.remove(inputs.len() - 1);
                let link = Arc::new(Link::open(shard, sender, down, &own_context)?);
                let trained = train(Arc::clone(&link), shard, inputs, cancel, &own_context);
                let how = if trained.is_ok() { "ended" } else { "stopped" };
                Log::of(&own_context).write(&format!("training {how}, and its memory is free"));
                // The other shards may still want its outboxes, until the coordinator has heard from all.
                trained.map(|()| drop(link.receive()))
            });
            up.send(ended.await.and_then(|()| to_row(shard, None))).await.ok();
        };
        let work = stream::once(work).flat_map(|()| stream::empty());
        Ok(stream::select(ReceiverStream::new(rows), work).boxed())
    }
}

fn train(
    link: Arc<Link>,
    shard: usize,
    mut inputs: Vec<InputBatches>,
    cancel: arrow_gbdt::Cancel,
    context: &Arc<TaskContext>,
) -> Result<()> {
    let (request, pool) =
        (ShardRequest::receive(link).executing()?, Arc::new(SessionPool::new(context)));
    let mut trainer = with_memory_pool(request.trainer().cancel(cancel), Arc::clone(&pool) as _);
    if let Some(device) = own_device(context)? {
        trainer = trainer.device(device);
    }
    let input = inputs.remove(0);
    if let Some(validation) = inputs.pop() {
        trainer = trainer.validation(validation.keep_all(&pool.reservation)?);
    }
    let log = Log::of(context);
    request
        .train(shard, trainer, input, move |rows| log.write(&format!("boosting on {rows} rows")))
        .executing()
}
