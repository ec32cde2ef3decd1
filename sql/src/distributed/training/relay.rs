//! The coordinator's part of a training: it starts the shards, and hears their reports.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow_gbdt::internal::{self, Checkpoint, ShardReport, ShardSummary, Shards};
use arrow_gbdt::{CrossValidated, CrossValidation, Error, Fold, Trained, Trainer};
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
use super::rows::{MESSAGES, from_row, is_last};
use super::shard::Addresses;
use crate::distributed::Plan;
use crate::distributed::transport::channel::address;
use crate::distributed::transport::json::to_json;
use crate::error::{Phase, external};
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
#[derive(Debug)]
pub struct Relay {
    queues: Queues,
    /// The address of each shard's worker, once the shards have started.
    workers: OnceLock<Vec<String>>,
    state: Arc<SharedState>,
}

/// What all attempts at one training share.
#[derive(Debug, Default)]
pub struct SharedState {
    checkpoint: Mutex<Checkpoint>,
    /// The shards' rows, devices and traffic, for `EXPLAIN ANALYZE`, once they have ended.
    report: OnceLock<String>,
}

impl Relay {
    pub fn new(state: &Arc<SharedState>) -> Self {
        Self { queues: Queues::default(), workers: OnceLock::new(), state: Arc::clone(state) }
    }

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
            Ok(rows.try_take_while(|row| future::ok(!is_last(row))).boxed())
        });
        let messages = stream::select_all(shards.collect::<Result<Vec<_>>>()?);
        self.workers.get_or_init(|| workers);
        Ok(stream::iter([Ok(RecordBatch::new_empty(Arc::clone(&MESSAGES)))])
            .chain(messages)
            .boxed())
    }

    fn details(&self) -> String {
        self.state.report.get().cloned().unwrap_or_default()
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
pub fn coordinate(trainer: &Trainer, input: InputBatches) -> Result<(Trained, String)> {
    run(input, |shards, checkpoint| internal::coordinate(trainer, shards, checkpoint))
}

/// Cross-validates on the shards behind `input`.
pub fn coordinate_folds<T>(
    trainer: &Trainer,
    all: &CrossValidation,
    input: InputBatches,
    each: impl Fn(Fold) -> Result<T, Error>,
) -> Result<CrossValidated<T>> {
    Ok(run(input, |shards, it| internal::coordinate_folds(trainer, all, shards, it, each))?.0)
}

fn run<T>(
    mut input: InputBatches,
    work: impl FnOnce(&mut dyn Shards, &mut Checkpoint) -> Result<(T, ShardSummary), Error>,
) -> Result<(T, String)> {
    let relay =
        relay(&input.plan).ok_or_else(|| internal_datafusion_err!("there are no shards"))?;
    let relay = Arc::clone(&relay.source);
    input.next().transpose().executing()?;
    let down = std::mem::take(&mut *relay.queues.0.lock().unwrap_or_else(PoisonError::into_inner));
    let mut shards = ShardChannels { down: down.into_values().collect(), up: &mut input };
    let workers = relay.workers.get().cloned().unwrap_or_default();
    let addresses = Addresses { training: uuid::Uuid::new_v4().to_string(), workers };
    let message = Bytes::from(to_json(&addresses)?);
    (0..shards.count()).for_each(|shard| shards.send(shard, message.clone()));

    let mut checkpoint = relay.state.checkpoint.lock().unwrap_or_else(PoisonError::into_inner);
    let (result, summary) = work(&mut shards, &mut checkpoint).executing()?;
    drop(shards.down);
    // A worker that fails even now fails this attempt, which must then have stored nothing.
    input.try_for_each(|row| row.map(drop)).executing()?;
    *checkpoint = Checkpoint::default();

    relay.state.report.get_or_init(|| describe(&addresses.workers, &summary));
    let devices = Vec::from_iter(summary.shards.iter().flatten().map(|(_, on)| on.to_string()));
    Ok((result, format!("workers: {}", devices.join(" "))))
}

fn describe(workers: &[String], summary: &ShardSummary) -> String {
    let ShardSummary { shards, coordinator_bytes, exchanged_bytes, per_round, replayed_trees } =
        summary;
    let shard = |(worker, work): (_, &Option<_>)| match work {
        Some((rows, device)) => format!("{worker} {rows} rows on {device}"),
        None => format!("{worker} 0 rows"),
    };
    let shards = Vec::from_iter(workers.iter().zip(shards).map(shard)).join(", ");
    let per_round = per_round.map(|[bytes, exchanges]| {
        format!(", first_shard_per_round=[bytes={bytes}, exchanges={exchanges}]")
    });
    format!(
        ": shards=[{shards}], coordinator_bytes={coordinator_bytes}, exchanged_bytes={exchanged_bytes}{}, \
         replayed_trees={replayed_trees}",
        per_round.unwrap_or_default()
    )
}

/// The coordinator's channels to and from all shards.
struct ShardChannels<'a> {
    down: Vec<UnboundedSender<Bytes>>,
    up: &'a mut InputBatches,
}

impl Shards for ShardChannels<'_> {
    fn count(&self) -> usize {
        self.down.len()
    }

    fn send(&mut self, shard: usize, message: Bytes) {
        // Why a shard is gone arrives with its reports.
        self.down[shard].send(message).ok();
    }

    fn receive(&mut self) -> Result<(usize, ShardReport), Error> {
        from_row(&self.up.next().ok_or(Error::Cancelled)??).map_err(external)
    }
}
