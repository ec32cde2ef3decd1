//! Gathering DataFusion's small batches into device-sized calls.

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::stream::Fuse;
use futures::{FutureExt, Stream, StreamExt, stream};

use crate::plan::input::bytes_per_row;

/// The most bytes of input that a call holds. The engine knows nothing of the columns that are
/// passed on.
const MOST_BYTES: usize = 64 << 20;

/// How many times larger each call is than the last. A GPU spends a small call mostly on round
/// trips.
const GROWTH: usize = 4;

/// Where the batches of an input come from.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    /// A table in memory, whose batches cost nothing to hold. Only the first call is small.
    Memory,
    Bounded,
    /// An input that never ends. A call takes only the batches that are ready.
    Unbounded,
}

/// Groups and slices the batches of `input`, without copying them, into calls of up to `most_rows`.
///
/// Calls start small and grow, so that the first rows come soon.
pub fn gather_rows(
    input: SendableRecordBatchStream,
    most_rows: usize,
    source: Source,
) -> impl Stream<Item = Result<Vec<RecordBatch>>> {
    let gatherer = Gatherer { input: input.fuse(), rest: None, target: 1, most_rows, source };
    stream::try_unfold(gatherer, |mut gatherer| async move {
        let batches = gatherer.next_call().await?;
        Ok((!batches.is_empty()).then_some((batches, gatherer)))
    })
}

struct Gatherer {
    input: Fuse<SendableRecordBatchStream>,
    /// The rows that the last call had no room for.
    rest: Option<RecordBatch>,
    /// The number of rows at which a call takes no more batches.
    target: usize,
    most_rows: usize,
    source: Source,
}

impl Gatherer {
    async fn next_call(&mut self) -> Result<Vec<RecordBatch>> {
        let (mut batches, mut rows) = (Vec::new(), 0);
        while rows < self.target {
            let next = match self.rest.take() {
                Some(rest) => Some(Ok(rest)),
                None if self.source != Source::Unbounded || batches.is_empty() => {
                    self.input.next().await
                }
                None => self.input.next().now_or_never().flatten(),
            };
            let Some(mut batch) = next.transpose()? else { break };
            let room = self.most_rows - rows;
            if batch.num_rows() > room {
                self.rest = Some(batch.slice(room, batch.num_rows() - room));
                batch = batch.slice(0, room);
            }
            rows += batch.num_rows();
            batches.extend((batch.num_rows() > 0).then_some(batch));
        }
        if self.source == Source::Memory {
            self.target = self.most_rows;
        } else if let Some(first) = batches.first() {
            let affordable = MOST_BYTES / bytes_per_row(first).max(1);
            self.target = (GROWTH * rows).min(affordable).clamp(1, self.most_rows);
        }
        Ok(batches)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use datafusion::arrow::array::{AsArray, Int32Array};
    use datafusion::arrow::datatypes::Int32Type;
    use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
    use futures::TryStreamExt;

    use super::*;

    /// The sizes of the calls, which must have every row in order.
    async fn call_sizes(source: Source) -> Vec<usize> {
        let rows = Arc::new(Int32Array::from_iter_values(0..100));
        let whole = RecordBatch::try_from_iter([("row", rows as _)]).unwrap();
        let cuts = [0, 0, 5, 10, 15, 15, 20, 25, 95, 100];
        let batches: Vec<_> = cuts.windows(2).map(|c| Ok(whole.slice(c[0], c[1] - c[0]))).collect();
        let input = RecordBatchStreamAdapter::new(whole.schema(), stream::iter(batches));
        let calls: Vec<_> = gather_rows(Box::pin(input), 30, source).try_collect().await.unwrap();
        let columns =
            calls.iter().flatten().map(|batch| batch.column(0).as_primitive::<Int32Type>());
        assert!(columns.flatten().flatten().eq(0..100));
        calls.iter().map(|call| call.iter().map(RecordBatch::num_rows).sum()).collect()
    }

    #[tokio::test]
    async fn calls_grow_to_the_limit_and_keep_every_row_in_order() {
        assert_eq!(call_sizes(Source::Bounded).await, [5, 20, 30, 30, 15]);
        assert_eq!(call_sizes(Source::Memory).await, [5, 30, 30, 30, 5]);
    }
}
