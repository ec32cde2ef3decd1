//! Leaving the columns of a prediction on the card: kernels/cuda/predictions.cu.

use bytemuck::{Pod, Zeroable};

use crate::cuda::matrix::{CudaMatrix, MatrixView};
use crate::cuda::runtime::{Buffer, Grid, Program, Stream};
use crate::data::device::DeviceMatrix;
use crate::error::{Result, bail};
use crate::objective::Link;

const THREADS: usize = 256;

pub(super) fn program() -> Program {
    Program::new("predictions.cu")
}

/// The matrices that take a prediction, with a row for each of the input's. All hold `Float64`, but for
/// `classes`.
#[derive(Clone, Copy, Debug)]
pub struct Predictions<M> {
    /// A column for each output; for a classifier, only `probability`.
    pub responses: M,
    /// A column for each output; for a classifier, only `raw_score`.
    pub raw_scores: M,
    /// For a classifier, the position of the predicted class, as `Int64`.
    pub classes: Option<M>,
    /// For a classifier, if it is wanted: a column for each class.
    pub probabilities: Option<M>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Destinations {
    responses: MatrixView,
    raw_scores: MatrixView,
    classes: MatrixView,
    probabilities: MatrixView,
}

/// Makes predictions of raw scores, in matrices that are known to have room for them.
pub(crate) struct PredictionWriter<'a> {
    to: Predictions<&'a CudaMatrix>,
    rows: usize,
    outputs: usize,
    link: Link,
    threshold: Option<f64>,
}

impl<'a> PredictionWriter<'a> {
    /// For `rows` rows of `outputs` raw scores, on the GPU `ordinal`.
    pub fn new(
        to: Predictions<&'a CudaMatrix>,
        ordinal: usize,
        [rows, outputs]: [usize; 2],
        link: Link,
        threshold: Option<f64>,
    ) -> Result<Self> {
        use arrow::datatypes::DataType::{Float64, Int64};
        let shown = if to.classes.is_some() { 1 } else { outputs };
        for (matrix, width, value_type) in [
            (Some(to.responses), shown, Float64),
            (Some(to.raw_scores), shown, Float64),
            (to.classes, 1, Int64),
            (to.probabilities, outputs.max(2), Float64),
        ] {
            let fits = |it: &CudaMatrix| {
                (it.ordinal(), it.layout().shape, it.value_type())
                    == (ordinal, [rows, width], &value_type)
            };
            if !matrix.is_none_or(fits) {
                bail!(Parameter, "a result needs {rows} by {width} {value_type} on cuda:{ordinal}");
            }
        }
        Ok(Self { to, rows, outputs, link, threshold })
    }

    /// Enqueues writing the rows from `first_row` on, whose scores are `raw`.
    pub(super) fn write(&self, stream: &Stream, raw: &Buffer<f64>, first_row: usize) -> Result<()> {
        let rows = raw.len() / self.outputs;
        assert!(first_row + rows <= self.rows, "the rows are beyond the matrices");
        let optional = |it: Option<&CudaMatrix>| it.map_or(MatrixView::zeroed(), CudaMatrix::view);
        let to = Destinations {
            responses: self.to.responses.view(),
            raw_scores: self.to.raw_scores.view(),
            classes: optional(self.to.classes),
            probabilities: optional(self.to.probabilities),
        };
        let scratch = stream.alloc::<f64>(raw.len())?;
        // SAFETY: as the kernel declares; `new` has checked the matrices' shapes and types.
        unsafe {
            stream.launch(
                stream.gpu().kernel(&program(), "write_predictions")?,
                Grid::covering(rows, THREADS),
                &[
                    &raw.address(),
                    &scratch.address(),
                    &(rows as u32),
                    &(self.outputs as u32),
                    &(self.link as u32),
                    &self.threshold.unwrap_or(f64::NAN),
                    &to,
                    &(first_row as u32),
                ],
            )
        }
    }
}

#[cfg(test)]
crate::shared_with_kernels! { "predictions.cu";
    struct Destinations { responses, raw_scores, classes, probabilities }
    enum Link in "links::" { Identity, Sigmoid, Exp, Softmax, Sorted }
}
