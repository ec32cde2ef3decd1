//! A worker's part of a training: it reads its rows, and trains on them in step with the others.
//!
//! ```text
//! GbdtTaskExec <- Relay <- the network <- Shard(input, validation, Feed)
//! ```
//!
//! The engine's messages go down the feed, and come up as the shard's rows.

use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use arrow_gbdt::Error;
use arrow_gbdt::internal::{ShardRequest, Transport, with_memory_pool};
use datafusion::arrow::array::{AsArray, LargeBinaryArray, RecordBatch, UInt64Array};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion_distributed::{DistributedTaskContext, WorkUnitFeed};
use futures::{StreamExt, stream};
use prost::bytes::Bytes;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::exec::{MessageExec, MessageSource, MessageStream};
use super::relay::Queues;
use crate::distributed::Plan;
use crate::distributed::transport::json::garbled;
use crate::distributed::worker_options::{Log, own_device};
use crate::error::Phase;
use crate::memory::SessionPool;
use crate::plan::input::{InputBatches, consume};

/// The schema of the rows that carry messages.
pub static MESSAGES: LazyLock<SchemaRef> = LazyLock::new(|| {
    let shard = Field::new("shard", DataType::UInt64, false);
    Arc::new(Schema::new(vec![shard, Field::new("message", DataType::LargeBinary, true)]))
});

/// A message to or from a shard, as a row. None says that the shard has ended well.
pub fn to_row(shard: usize, message: Option<Bytes>) -> Result<RecordBatch> {
    let message = message.map_or(LargeBinaryArray::new_null(1), |bytes| {
        LargeBinaryArray::new(OffsetBuffer::from_lengths([bytes.len()]), bytes.into(), None)
    });
    let shard = UInt64Array::from(vec![shard as u64]);
    Ok(RecordBatch::try_new(Arc::clone(&MESSAGES), vec![Arc::new(shard), Arc::new(message)])?)
}

/// The shard and the message that [`to_row`] was given.
pub fn from_row(row: &RecordBatch) -> Option<(usize, &[u8])> {
    let shard = row.column(0).as_primitive::<UInt64Type>().iter().next()??;
    Some((shard as usize, row.column(1).as_binary::<i64>().iter().next()??))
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
        Ok(self.0.feed(partition, context)?.map(move |bytes| to_row(shard, Some(bytes?))).boxed())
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
        let (up, rows) = mpsc::unbounded_channel();
        let work = async move {
            let (sender, own_context) = (up.clone(), Arc::clone(&context));
            let ended = consume(&inputs, &context, move |mut inputs, cancel| {
                let down = Mutex::new(inputs.remove(inputs.len() - 1));
                let link = Arc::new(CoordinatorChannel { shard, up: sender, down });
                let trained = train(link, inputs, cancel, &own_context);
                let how = if trained.is_ok() { "ended" } else { "stopped" };
                Log::of(&own_context).write(&format!("training {how}, and its memory is free"));
                trained
            });
            up.send(ended.await.and_then(|()| to_row(shard, None))).ok();
        };
        let work = stream::once(work).flat_map(|()| stream::empty());
        Ok(stream::select(UnboundedReceiverStream::new(rows), work).boxed())
    }
}

fn train(
    link: Arc<CoordinatorChannel>,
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
        .train(trainer, input, move |rows| log.write(&format!("boosting on {rows} rows")))
        .executing()
}

/// A shard's channel to and from the coordinator.
struct CoordinatorChannel {
    shard: usize,
    up: mpsc::UnboundedSender<Result<RecordBatch>>,
    down: Mutex<InputBatches>,
}

impl Transport for CoordinatorChannel {
    fn send(&self, message: Vec<u8>) -> Result<(), Error> {
        self.up.send(to_row(self.shard, Some(message.into()))).map_err(|_| Error::Cancelled)
    }

    fn receive(&self) -> Result<Bytes, Error> {
        let row = self.down.lock().unwrap_or_else(PoisonError::into_inner).next().transpose()?;
        let (_, message) = row.as_ref().and_then(from_row).ok_or(Error::Cancelled)?;
        Ok(Bytes::copy_from_slice(message))
    }
}
