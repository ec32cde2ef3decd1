//! The sample of the input on which the pictures of explanations and residuals draw.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use datafusion::arrow::compute::interleave_record_batch;
use datafusion::arrow::datatypes::{DataType, Field, SchemaBuilder};
use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;

use super::PREFIX;

/// The most rows of the sample.
pub const SAMPLE_ROWS: usize = 1000;

/// 2^32 over the golden ratio. Its multiples spread evenly, and keep step with no period in the rows.
const STEP: u32 = 2_654_435_761;

/// A sample of `input`, and the count of its rows. A last column, `draw` after [`PREFIX`], numbers the
/// sample's rows from 0, and the first so many of them are a sample too.
///
/// SQL could draw it, but takes seconds to plan a window and a sort over thousands of columns.
pub async fn draw(mut input: SendableRecordBatchStream) -> Result<(RecordBatch, usize)> {
    let mut sample = RecordBatch::new_empty(input.schema());
    let (mut draws, mut count) = (Vec::<u32>::new(), 0);
    while let Some(batch) = input.try_next().await? {
        let kept = draws.iter().enumerate().map(|(row, &draw)| (draw, (0, row)));
        let new = |row| (((count + row + 1) as u32).wrapping_mul(STEP), (1, row));
        let mut least: Vec<_> = kept.chain((0..batch.num_rows()).map(new)).collect();
        least.sort_unstable();
        let places: Vec<_>;
        (draws, places) = least.into_iter().take(SAMPLE_ROWS).unzip();
        sample = interleave_record_batch(&[&sample, &batch], &places)?;
        count += batch.num_rows();
    }

    let (schema, mut columns, rows) = sample.into_parts();
    let mut schema = SchemaBuilder::from(&*schema);
    schema.push(Field::new(format!("{PREFIX}draw"), DataType::UInt64, false));
    columns.push(Arc::new(UInt64Array::from_iter_values(0..rows as u64)) as ArrayRef);
    Ok((RecordBatch::try_new(Arc::new(schema.finish()), columns)?, count))
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::array::AsArray;
    use datafusion::arrow::datatypes::UInt64Type;
    use datafusion::physical_plan::memory::MemoryStream;

    use super::*;

    async fn drawn(rows: u64, batch_rows: usize) -> (Vec<u64>, usize) {
        let numbers = Arc::new(UInt64Array::from_iter_values(0..rows)) as ArrayRef;
        let all = RecordBatch::try_from_iter([("n", numbers)]).unwrap();
        let starts = (0..all.num_rows()).step_by(batch_rows);
        let batches = starts.map(|at| all.slice(at, batch_rows.min(all.num_rows() - at)));
        let input = MemoryStream::try_new(batches.collect(), all.schema(), None).unwrap();
        let (sample, count) = draw(Box::pin(input)).await.unwrap();
        (sample.column(0).as_primitive::<UInt64Type>().values().to_vec(), count)
    }

    #[tokio::test]
    async fn the_sample_is_even_however_the_input_is_batched() {
        let (sample, count) = drawn(50_000, 8192).await;
        assert_eq!((sample.len(), count), (SAMPLE_ROWS, 50_000));
        assert_eq!(drawn(50_000, 700).await.0, sample);
        for tenth in 0..10 {
            let rows = sample.iter().filter(|&&row| row / 5000 == tenth).count();
            assert!((95..=105).contains(&rows), "{rows} rows of tenth {tenth}");
        }
        let (mut sample, _) = drawn(30, 7).await;
        sample.sort_unstable();
        assert_eq!(sample, Vec::from_iter(0..30));
    }
}
