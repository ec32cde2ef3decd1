//! The sample of the input on which the pictures of explanations and residuals draw.

use arrow_gbdt::Result;
use arrow_gbdt::arrow::array::RecordBatch;
use arrow_gbdt::arrow::compute::interleave_record_batch;
use arrow_gbdt::arrow::datatypes::SchemaRef;

/// The most rows of the sample.
pub const SAMPLE_ROWS: usize = 1000;

/// 2^32 over the golden ratio. Its multiples spread evenly, and keep step with no period in the rows.
const STEP: u32 = 2_654_435_761;

pub struct Sample {
    /// The first so many of them are a sample too.
    pub rows: RecordBatch,
    draws: Vec<u32>,
    /// The rows of the input so far.
    pub count: usize,
}

impl Sample {
    pub fn new(schema: SchemaRef) -> Self {
        Self { rows: RecordBatch::new_empty(schema), draws: Vec::new(), count: 0 }
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let kept = self.draws.iter().enumerate().map(|(row, &draw)| (draw, (0, row)));
        let new = |row| (((self.count + row + 1) as u32).wrapping_mul(STEP), (1, row));
        let most = self.draws.get(SAMPLE_ROWS - 1).copied().unwrap_or(u32::MAX);
        let mut least =
            Vec::from_iter(kept.chain((0..batch.num_rows()).map(new).filter(|it| it.0 <= most)));
        least.sort_unstable();
        let places: Vec<_>;
        (self.draws, places) = least.into_iter().take(SAMPLE_ROWS).unzip();
        self.rows = interleave_record_batch(&[&self.rows, batch], &places)?;
        self.count += batch.num_rows();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_gbdt::arrow::array::{ArrayRef, AsArray, UInt64Array};
    use arrow_gbdt::arrow::datatypes::UInt64Type;

    use super::*;

    fn drawn(rows: u64, batch_rows: usize) -> (Vec<u64>, usize) {
        let numbers = Arc::new(UInt64Array::from_iter_values(0..rows)) as ArrayRef;
        let all = RecordBatch::try_from_iter([("n", numbers)]).unwrap();
        let mut sample = Sample::new(all.schema());
        for at in (0..all.num_rows()).step_by(batch_rows) {
            sample.add(&all.slice(at, batch_rows.min(all.num_rows() - at))).unwrap();
        }
        (sample.rows.column(0).as_primitive::<UInt64Type>().values().to_vec(), sample.count)
    }

    #[test]
    fn the_sample_is_even_however_the_input_is_batched() {
        let (sample, count) = drawn(50_000, 8192);
        assert_eq!((sample.len(), count), (SAMPLE_ROWS, 50_000));
        assert_eq!(drawn(50_000, 700).0, sample);
        for tenth in 0..10 {
            let rows = sample.iter().filter(|&&row| row / 5000 == tenth).count();
            assert!((95..=105).contains(&rows), "{rows} rows of tenth {tenth}");
        }
        let (mut sample, _) = drawn(30, 7);
        sample.sort_unstable();
        assert_eq!(sample, Vec::from_iter(0..30));
    }
}
