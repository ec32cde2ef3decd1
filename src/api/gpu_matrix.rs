//! Another library's matrix on a GPU, as an input or for results.

use std::any::Any;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow::array::RecordBatch;
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::Schema;

use super::device::Device;
use crate::backend::floats::Floats;
use crate::cuda::matrix::{CudaMatrix, MatrixLayout};
use crate::data::device::{DeviceMatrix, NamedMatrix};
use crate::error::{Result, bail};
use crate::parallel::{get_or_make, try_map};

/// The rows that one task numbers: a huge page's worth.
const TASK_ROWS: usize = 1 << 19;

/// A matrix in the memory of an NVIDIA GPU.
///
/// Its batches train and score as those of the same values on the host do, with the same results, for
/// as long as it lives. [`Device::Auto`] takes its GPU; any other device gets a copy through the host.
/// Its columns can only be numeric features.
#[derive(Debug)]
pub struct GpuMatrix {
    pub(super) matrix: Arc<CudaMatrix>,
    named: OnceLock<Arc<NamedMatrix>>,
}

impl GpuMatrix {
    /// The matrix whose first value is at `address`. Waits for the stream `producer`.
    ///
    /// # Safety
    /// Every element must be valid for as long as `owner` lives, and `producer` must be the driver's
    /// handle of a live stream.
    pub unsafe fn new(
        address: u64,
        layout: MatrixLayout,
        producer: Option<usize>,
        owner: impl Any + Send + Sync,
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
        let matrix = unsafe { CudaMatrix::foreign(address, layout, producer, Box::new(owner)) }?;
        Ok(Self { matrix: Arc::new(matrix), named: OnceLock::new() })
    }

    /// The GPU that holds it.
    pub fn device(&self) -> Device {
        Device::Cuda(self.matrix.ordinal())
    }

    /// A batch with one column, of a list of each row's values.
    pub fn as_list(&self, name: &str) -> Result<RecordBatch> {
        self.batch([(name, None)])
    }

    /// A batch with a column for each of the matrix's.
    pub fn as_columns(&self, names: &[String]) -> Result<RecordBatch> {
        if names.len() != self.matrix.width() {
            bail!(Parameter, "there are {} names for {} columns", names.len(), self.matrix.width());
        }
        self.batch(names.iter().map(String::as_str).zip((0..).map(Some)))
    }

    fn batch<'a>(
        &self,
        columns: impl IntoIterator<Item = (&'a str, Option<usize>)>,
    ) -> Result<RecordBatch> {
        let named = get_or_make(&self.named, || {
            Ok(NamedMatrix::new(self.matrix.clone(), row_numbers(self.matrix.layout().shape[0])?))
        })?;
        let fields = Vec::from_iter(columns.into_iter().map(|(name, at)| named.field(name, at)));
        let arrays = vec![named.array(); fields.len()];
        Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)?)
    }
}

/// The numbers from 0 to `rows`. Every matrix shares those of the longest so far.
fn row_numbers(rows: usize) -> Result<ScalarBuffer<u32>> {
    static LONGEST: Mutex<Option<ScalarBuffer<u32>>> = Mutex::new(None);
    let longest = || LONGEST.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(numbers) = longest().as_ref().filter(|numbers| numbers.len() >= rows) {
        return Ok(numbers.slice(0, rows));
    }
    let numbers = count_to(rows)?;
    Ok(longest().insert(numbers).clone())
}

fn count_to(rows: usize) -> Result<ScalarBuffer<u32>> {
    let mut memory = Floats::zeros(rows.div_ceil(2));
    let tasks = bytemuck::cast_slice_mut::<f64, u32>(&mut memory).chunks_mut(TASK_ROWS);
    try_map(tasks.enumerate(), rows > TASK_ROWS, |(task, numbers)| {
        numbers.iter_mut().zip(task * TASK_ROWS..).for_each(|(number, row)| *number = row as u32);
        Ok(())
    })?;
    Ok(ScalarBuffer::new(ScalarBuffer::<f64>::from(memory).into_inner(), 0, rows))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_numbered_after_longer_and_shorter_matrices() {
        for rows in [3, 2 * TASK_ROWS + 1, 5, 2 * TASK_ROWS + 2] {
            assert!(row_numbers(rows).unwrap().iter().copied().eq(0..rows as u32));
        }
    }
}
