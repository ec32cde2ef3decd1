//! A plan's output as the iterator that the engine reads.

use std::sync::Arc;

use arrow_gbdt::{Cancel, Device, Error};
use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, StatisticsArgs, StatisticsContext,
};
use futures::StreamExt;
use futures::future::try_join_all;
use tokio::sync::mpsc;

use crate::bridge::{joined, off_runtime};
use crate::error::Phase;

/// The most batches that cross to the reader's thread together, if they are ready.
const BATCHES_PER_MESSAGE: usize = 8;

enum Message {
    Batches(Vec<RecordBatch>),
    /// Every partition has ended. A channel that merely closes has been cancelled, or has failed.
    End,
}

/// A plan's output, as an iterator. It blocks on each batch, so it is for threads outside the
/// runtime. It gives at least one batch, which may be empty, so that its reader learns the schema.
pub struct InputBatches {
    pub plan: Arc<dyn ExecutionPlan>,
    messages: mpsc::Receiver<Message>,
    received: std::vec::IntoIter<RecordBatch>,
    started: bool,
    ended: bool,
}

impl InputBatches {
    /// Starts to execute `plan`. The future runs the plan's partitions, in parallel, and gives
    /// their error if they have one.
    ///
    /// DataFusion's own merging of partitions measures the memory of every batch, on the reader's
    /// thread, which costs more than the engine's reading of it.
    fn execute(
        plan: &Arc<dyn ExecutionPlan>,
        context: &Arc<TaskContext>,
    ) -> (Self, impl Future<Output = Result<()>> + use<>) {
        let partitions = plan.output_partitioning().partition_count();
        let (sender, messages) = mpsc::channel(partitions.max(1));
        let spawn = |partition| {
            SpawnedTask::spawn(feed(
                Arc::clone(plan),
                partition,
                Arc::clone(context),
                sender.clone(),
            ))
        };
        let tasks: Vec<_> = (0..partitions).map(spawn).collect();
        let feeding = async move {
            try_join_all(tasks.into_iter().map(joined)).await?;
            sender.send(Message::End).await.ok();
            Ok(())
        };
        let (plan, received) = (Arc::clone(plan), Vec::new().into_iter());
        (Self { plan, messages, received, started: false, ended: false }, feeding)
    }

    pub fn schema(&self) -> SchemaRef {
        self.plan.schema()
    }

    /// The next batches that hold at least `rows`, or what is left.
    pub fn next_rows(&mut self, mut rows: usize) -> Result<Option<Vec<RecordBatch>>> {
        let mut batches = Vec::new();
        while rows > 0
            && let Some(batch) = self.next().transpose().executing()?
        {
            rows = rows.saturating_sub(batch.num_rows());
            batches.push(batch);
        }
        Ok((!batches.is_empty()).then_some(batches))
    }

    /// Collects every batch, and counts it against `memory`.
    pub fn keep_all(self, memory: &MemoryReservation) -> Result<Vec<RecordBatch>> {
        let mut row_bytes = None;
        let reserve = |batch: Result<RecordBatch, Error>| {
            let batch = batch.executing()?;
            if batch.num_rows() > 0 {
                let row_bytes = *row_bytes.get_or_insert_with(|| bytes_per_row(&batch));
                memory.try_grow(row_bytes * batch.num_rows())?;
            }
            Ok(batch)
        };
        self.map(reserve).collect()
    }
}

impl Iterator for InputBatches {
    type Item = Result<RecordBatch, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let first = !std::mem::replace(&mut self.started, true);
        while !self.ended {
            if let Some(batch) = self.received.next() {
                return Some(Ok(batch));
            }
            match self.messages.blocking_recv() {
                Some(Message::Batches(batches)) => self.received = batches.into_iter(),
                Some(Message::End) => self.ended = true,
                None => return Some(Err(Error::Cancelled)),
            }
        }
        first.then(|| Ok(RecordBatch::new_empty(self.schema())))
    }
}

/// Runs `work`, on a thread that may block, over the outputs of `plans`.
pub async fn consume<T: Send + 'static>(
    plans: &[Arc<dyn ExecutionPlan>],
    context: &Arc<TaskContext>,
    work: impl FnOnce(Vec<InputBatches>, Cancel) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (inputs, feeding): (_, Vec<_>) =
        plans.iter().map(|plan| InputBatches::execute(plan, context)).unzip();
    // An input's error is the result; the work's end, even an early one, stops the inputs.
    tokio::select! {
        biased;
        Err(error) = try_join_all(feeding) => Err(error),
        result = off_runtime(move |cancel| work(inputs, cancel)) => result,
    }
}

async fn feed(
    plan: Arc<dyn ExecutionPlan>,
    partition: usize,
    context: Arc<TaskContext>,
    sender: mpsc::Sender<Message>,
) -> Result<()> {
    let mut ready = plan.execute(partition, context)?.ready_chunks(BATCHES_PER_MESSAGE);
    while let Some(batches) = ready.next().await {
        let message = Message::Batches(batches.into_iter().collect::<Result<_>>()?);
        if sender.send(message).await.is_err() {
            break;
        }
    }
    Ok(())
}

/// How many rows `plan` will give, if the choice of `device` depends on it. An input of unknown
/// size, such as a CSV file, is taken to be large.
pub fn expected_rows(plan: &Arc<dyn ExecutionPlan>, device: Device) -> Result<Option<usize>> {
    if device != Device::Auto {
        return Ok(None);
    }
    let statistics = StatisticsContext::new().compute(plan.as_ref(), &StatisticsArgs::new())?;
    Ok(Some(statistics.num_rows.get_value().copied().unwrap_or(1_000_000)))
}

/// The mean size of a row of `batch`. Call it on one batch of a stream: measuring each costs more
/// than passing it on.
pub fn bytes_per_row(batch: &RecordBatch) -> usize {
    let size = |column: &Arc<dyn Array>| {
        let sliced = column.to_data().get_slice_memory_size();
        sliced.unwrap_or_else(|_| column.get_array_memory_size())
    };
    batch.columns().iter().map(size).sum::<usize>().div_ceil(batch.num_rows().max(1))
}
