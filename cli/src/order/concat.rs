//! Passing on a plan's partitions one after another, while later ones are being computed.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, Statistics};
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PhysicalExpr,
    PlanProperties, StatisticsArgs,
};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::Plan;
use super::pipeline::partitions;

/// The most bytes that one partition computes before its turn: room for a large row group.
const MOST_BYTES_EACH: usize = 512 << 20;

/// The most bytes that all partitions together compute before their turn.
const MOST_BYTES: usize = 4000 << 20;

/// How many batches the partition whose turn it is may be ahead of its reader.
const BATCHES_AHEAD: usize = 8;

/// `plan` as one partition, which has the rows of its first partition, then its second, and so on.
pub fn single_partition(plan: Plan) -> Plan {
    if partitions(&plan) == 1 { plan } else { Arc::new(ConcatPartitionsExec::new(plan)) }
}

/// Concatenates its input's partitions, running as many at once as there are threads.
#[derive(Debug)]
pub struct ConcatPartitionsExec {
    input: Plan,
    properties: Arc<PlanProperties>,
}

impl ConcatPartitionsExec {
    pub fn new(input: Plan) -> Self {
        let old = input.properties();
        let mut equivalences = old.eq_properties.clone();
        if partitions(&input) > 1 {
            equivalences.clear_orderings();
            equivalences.clear_per_partition_constants();
        }
        let one = Partitioning::UnknownPartitioning(1);
        let properties = PlanProperties::new(equivalences, one, old.emission_type, old.boundedness);
        Self { input, properties: Arc::new(properties) }
    }
}

impl DisplayAs for ConcatPartitionsExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        if format != DisplayFormatType::TreeRender {
            write!(f, "{}: ", self.name())?;
        }
        write!(f, "partitions={}", partitions(&self.input))
    }
}

impl ExecutionPlan for ConcatPartitionsExec {
    fn name(&self) -> &str {
        "ConcatPartitionsExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    /// The properties stay: however the optimiser divides the input, its order is put back.
    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self { input: inputs.remove(0), properties: Arc::clone(&self.properties) }))
    }

    fn child_stats_requests(&self, _: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(None)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(Arc::clone(&inputs[0]))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let input = Arc::clone(&self.input);
        let partitions = stream::once(async move { start_partitions(input, context) }).flatten();
        let batches = partitions.flat_map(RunningPartition::into_batches);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

/// Starts the partitions of `input` in order, each when there is a slot for it.
fn start_partitions(
    input: Plan,
    context: Arc<TaskContext>,
) -> impl Stream<Item = RunningPartition> {
    // One more than the threads, since one may have ended and be waiting to be read.
    let slots = context.session_config().target_partitions() + 1;
    let most_bytes = match context.memory_pool().memory_limit() {
        MemoryLimit::Finite(limit) => MOST_BYTES.min(limit / 4),
        _ => MOST_BYTES,
    };
    let most_bytes = MOST_BYTES_EACH.min(most_bytes / slots);
    let (slots, (sender, started)) = (Arc::new(Semaphore::new(slots)), mpsc::unbounded_channel());
    let starter = SpawnedTask::spawn(async move {
        for partition in 0..partitions(&input) {
            let slot = Arc::clone(&slots).acquire_owned().await.expect("it is never closed");
            let (input, context) = (Arc::clone(&input), Arc::clone(&context));
            let batches = stream::once(async move { input.execute(partition, context) });
            if sender
                .send(RunningPartition::start(batches.try_flatten(), slot, most_bytes))
                .is_err()
            {
                break;
            }
        }
    });
    stream::unfold((started, starter), |(mut started, starter)| async move {
        Some((started.recv().await?, (started, starter)))
    })
}

/// A batch, with its partition's slot. The slot is free once the partition has ended and all of its
/// batches are read, so a partition without rows holds none up.
type HeldBatch = (RecordBatch, Arc<OwnedSemaphorePermit>);

/// A partition that a task is computing. Dropping it stops the task.
struct RunningPartition {
    has_turn: Arc<AtomicBool>,
    before_turn: mpsc::UnboundedReceiver<HeldBatch>,
    in_turn: mpsc::Receiver<HeldBatch>,
    task: SpawnedTask<Result<()>>,
}

impl RunningPartition {
    /// Before its turn, the partition waits once it has `most_bytes` of batches.
    fn start(
        batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
        slot: OwnedSemaphorePermit,
        most_bytes: usize,
    ) -> Self {
        let has_turn = Arc::new(AtomicBool::new(false));
        let (early, before_turn) = mpsc::unbounded_channel();
        let (late, in_turn) = mpsc::channel(BATCHES_AHEAD);
        let (slot, is_read) = (Arc::new(slot), Arc::clone(&has_turn));
        let task = SpawnedTask::spawn(async move {
            let (mut batches, mut bytes) = (batches.boxed().fuse(), 0);
            while bytes < most_bytes
                && !is_read.load(Ordering::Relaxed)
                && let Some(batch) = batches.try_next().await?
            {
                bytes += batch.get_array_memory_size();
                early.send((batch, Arc::clone(&slot))).ok();
            }
            drop(early);
            while let Some(batch) = batches.try_next().await? {
                late.send((batch, Arc::clone(&slot))).await.ok();
            }
            Ok(())
        });
        Self { has_turn, before_turn, in_turn, task }
    }

    fn into_batches(self) -> impl Stream<Item = Result<RecordBatch>> {
        self.has_turn.store(true, Ordering::Relaxed);
        stream::try_unfold(self, |mut partition| async move {
            let next = match partition.before_turn.recv().await {
                None => partition.in_turn.recv().await,
                early => early,
            };
            match next {
                Some((batch, _)) => Ok(Some((batch, partition))),
                None => joined(partition.task).await.map(|()| None),
            }
        })
    }
}

/// A task's result, where a panic is an error.
pub async fn joined<T: 'static>(task: SpawnedTask<Result<T>>) -> Result<T> {
    task.join().await.map_err(|why| DataFusionError::ExecutionJoin(Box::new(why)))?
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use datafusion::arrow::array::Int64Array;

    use super::*;

    #[tokio::test]
    async fn a_partition_stops_at_its_budget_until_its_turn() {
        let batch = RecordBatch::try_from_iter([("x", Arc::new(Int64Array::from(vec![1])) as _)]);
        let (batch, made) = (batch.unwrap(), Arc::new(AtomicUsize::new(0)));
        let (budget, counter) = (20 * batch.get_array_memory_size(), Arc::clone(&made));
        let batches = stream::repeat(batch).take(100).map(move |batch| {
            counter.fetch_add(1, Ordering::Relaxed);
            Ok(batch)
        });
        let slots = Arc::new(Semaphore::new(1));
        let slot = Arc::clone(&slots).try_acquire_owned().unwrap();
        let partition = RunningPartition::start(batches, slot, budget);
        for _ in 0..100 {
            tokio::task::yield_now().await;
        }
        assert_eq!(made.load(Ordering::Relaxed), 20 + BATCHES_AHEAD + 1);
        assert_eq!(slots.available_permits(), 0);
        assert_eq!(partition.into_batches().count().await, 100);
        assert_eq!(slots.available_permits(), 1);
    }
}
