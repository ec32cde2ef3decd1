//! The coordinator's part of a training: it hears the shards, and answers them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow_gbdt::internal::{self, Shards};
use arrow_gbdt::{Error, Trained, Trainer};
use datafusion::arrow::array::RecordBatch;
use datafusion::common::{Result, exec_err, internal_datafusion_err, internal_err};
use datafusion::execution::TaskContext;
use datafusion_distributed::{NetworkBoundaryExt, Stage, WorkUnitFeedProvider};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future, stream};
use prost::bytes::Bytes;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::exec::{MessageExec, MessageSource, MessageStream};
use super::shard::{MESSAGES, from_row};
use crate::distributed::Plan;
use crate::distributed::transport::channel::address;
use crate::error::Phase;
use crate::plan::input::InputBatches;

/// The sending end of each shard's feed. The query cannot end until they are dropped.
#[derive(Clone, Debug, Default)]
pub struct Queues(Arc<Mutex<BTreeMap<usize, UnboundedSender<Bytes>>>>);

impl WorkUnitFeedProvider for Queues {
    type WorkUnit = Bytes;

    fn feed(&self, shard: usize, _: Arc<TaskContext>) -> Result<BoxStream<'static, Result<Bytes>>> {
        let (sender, receiver) = unbounded_channel();
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(shard, sender);
        Ok(UnboundedReceiverStream::new(receiver).map(Ok).boxed())
    }
}

/// The coordinator's node above the shards. It gives an empty batch once the feeds are open, and
/// then the shards' messages.
#[derive(Debug, Default)]
pub struct Relay {
    queues: Queues,
    /// The address of each shard's worker, once the shards have started.
    workers: OnceLock<Vec<String>>,
    /// The shards' rows, devices and traffic, for `EXPLAIN ANALYZE`, once they have ended.
    report: OnceLock<String>,
}

impl Relay {
    pub fn queues(&self) -> Queues {
        self.queues.clone()
    }
}

impl MessageSource for Relay {
    const NAME: &str = "GbdtRelayExec";

    /// Reads the shards past the coalesce, which would hide that one shard's messages have ended
    /// early.
    fn execute(
        &self,
        inputs: &[Plan],
        _: usize,
        context: Arc<TaskContext>,
    ) -> Result<MessageStream> {
        let network = inputs[0].children()[0];
        let Some(Stage::Remote(stage)) = network.as_network_boundary().map(|it| it.input_stage())
        else {
            return internal_err!("the shards are not on workers");
        };
        let workers: Vec<_> = stage.workers.iter().map(|url| address(url).to_owned()).collect();
        let shards = workers.iter().enumerate().map(|(shard, worker)| {
            let early = stream::iter([exec_err!("worker {worker} left the training early")]);
            let rows = network.execute(shard, Arc::clone(&context))?.chain(early);
            Ok(rows.try_take_while(|row| future::ok(from_row(row).is_some())).boxed())
        });
        let messages = stream::select_all(shards.collect::<Result<Vec<_>>>()?);
        self.workers.get_or_init(|| workers);
        Ok(stream::iter([Ok(RecordBatch::new_empty(Arc::clone(&MESSAGES)))])
            .chain(messages)
            .boxed())
    }

    fn details(&self) -> String {
        self.report.get().cloned().unwrap_or_default()
    }
}

fn relay(plan: &Plan) -> Option<&MessageExec<Relay>> {
    plan.children().first()?.downcast_ref()
}

/// The network boundary above the shards, if the library has made `plan` one that has it.
pub fn shard_stage(plan: &Plan) -> Option<&Plan> {
    use datafusion::physical_plan::ExecutionPlan;
    let below = *relay(plan)?.children().first()?.children().first()?;
    below.is_network_boundary().then_some(below)
}

/// Whether a training's input is the messages of shards, and not rows.
pub fn is_sharded(input: &InputBatches) -> bool {
    relay(&input.plan).is_some()
}

/// Trains on the shards behind `input`. Also names the devices that held rows.
pub fn coordinate(trainer: &Trainer, mut input: InputBatches) -> Result<(Trained, String)> {
    let relay =
        relay(&input.plan).ok_or_else(|| internal_datafusion_err!("there are no shards"))?;
    let relay = Arc::clone(&relay.source);
    input.next().transpose().executing()?;
    let down = std::mem::take(&mut *relay.queues.0.lock().unwrap_or_else(PoisonError::into_inner));
    let down = down.into_values().collect();
    let mut shards = ShardChannels { down, up: &mut input, traffic: Traffic::default() };
    let (trained, work) = internal::coordinate(trainer, &mut shards).executing()?;
    let traffic = shards.traffic;
    drop(shards.down);
    // A worker that fails even now fails the statement, which must then have stored nothing.
    input.try_for_each(|row| row.map(drop)).executing()?;

    let describe = |(worker, work): (_, &Option<_>)| match work {
        Some((rows, device)) => format!("{worker} {rows} rows on {device}"),
        None => format!("{worker} 0 rows"),
    };
    let shards: Vec<_> =
        relay.workers.get().into_iter().flatten().zip(&work).map(describe).collect();
    relay.report.get_or_init(|| format!(": shards=[{}], {traffic}", shards.join(", ")));
    let devices: Vec<_> = work.iter().flatten().map(|(_, device)| device.to_string()).collect();
    Ok((trained, format!("workers: {}", devices.join(" "))))
}

/// The coordinator's channels to and from all shards.
struct ShardChannels<'a> {
    down: Vec<UnboundedSender<Bytes>>,
    up: &'a mut InputBatches,
    traffic: Traffic,
}

impl Shards for ShardChannels<'_> {
    fn count(&self) -> usize {
        self.down.len()
    }

    fn send(&mut self, shard: usize, message: Bytes) {
        self.traffic.total[1] += message.len();
        // Why a shard is gone arrives with its messages.
        self.down[shard].send(message).ok();
    }

    fn receive(&mut self) -> Result<(usize, Bytes), Error> {
        let row = self.up.next().transpose()?;
        let (shard, message) = row.as_ref().and_then(from_row).ok_or(Error::Cancelled)?;
        self.traffic.total[0] += message.len();
        self.traffic.total[2] += 1;
        Ok((shard, Bytes::copy_from_slice(message)))
    }

    fn refusal(&self, why: Error) -> Error {
        Error::Parameter(format!(
            "{why}: SET distributed.max_tasks_per_stage = 1 runs it on the coordinator"
        ))
    }

    fn round_ended(&mut self) {
        let Traffic { total, rounds, after_first, after_last } = &mut self.traffic;
        (*rounds, *after_last) = (*rounds + 1, *total);
        after_first.get_or_insert(*total);
    }
}

/// Counts over all shards: the bytes up to the coordinator, the bytes down, and the messages up.
#[derive(Default)]
struct Traffic {
    total: [usize; 3],
    rounds: usize,
    after_first: Option<[usize; 3]>,
    after_last: [usize; 3],
}

impl fmt::Display for Traffic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let show = |[up, down, messages]: [usize; 3]| {
            format!("[bytes_up={up}, bytes_down={down}, messages={messages}]")
        };
        write!(f, "total={}", show(self.total))?;
        let Some(first) = self.after_first.filter(|_| self.rounds > 1) else { return Ok(()) };
        let mean = |at: usize| (self.after_last[at] - first[at]) / (self.rounds - 1);
        write!(f, ", per_round={}", show(std::array::from_fn(mean)))
    }
}
