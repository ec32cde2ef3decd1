//! Starting a GPU while the input of a training is still being read.

use arrow::array::RecordBatch;

use super::device::Device;
use crate::backend::cost::TrainingSize;
use crate::cuda::runtime::Gpu;
use crate::parallel::Background;
use crate::params::Params;

/// Watches an input's batches, and starts CUDA on a thread of its own once the training would take the GPU.
pub(super) struct EarlyStart {
    device: Device,
    /// The features that the parameters name, if they do.
    features: Option<usize>,
    size: TrainingSize,
    thread: Option<Background>,
}

impl EarlyStart {
    pub fn new(device: Device, params: &Params) -> Self {
        let levels = params.rounds() as f64 * params.max_depth() as f64;
        let size = TrainingSize { rows: 0.0, values: 0.0, sampled_values: 0.0, levels };
        Self { device, features: params.features.as_ref().map(Vec::len), size, thread: None }
    }

    pub fn count(&mut self, batch: &RecordBatch) {
        let (size, features) = (&mut self.size, self.features.unwrap_or(batch.num_columns()));
        size.rows += batch.num_rows() as f64;
        size.values = size.rows * features as f64;
        size.sampled_values = size.values;
        let (cpu_seconds, gpu_seconds) = size.seconds();
        if self.thread.is_none()
            && let Some(ordinal) = self.device.wanted_gpu(cpu_seconds, gpu_seconds)
            && !Gpu::is_open(ordinal)
        {
            // Whatever fails here fails again for the training, which reports it.
            let start = move || drop(Gpu::open(ordinal).map(crate::cuda::train::data::prepare));
            self.thread = Some(Background::start("gbdt-cuda-start", start));
        }
    }
}
