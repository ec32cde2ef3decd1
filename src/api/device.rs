//! The choice of device.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use arrow::datatypes::Schema;

use crate::backend::cost::{CUDA_START_SECONDS, Class};
use crate::backend::train::{QuantisedData, TrainingData};
use crate::cuda::runtime::{Gpu, Unavailable};
use crate::data::device::gpu_of;
use crate::error::{Error, Result, bail};
use crate::parallel;

/// Where a job runs. Training gives the same model, and prediction the same scores, on each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// The first NVIDIA GPU or, for scoring without one, the first hardware adapter of wgpu, if the
    /// job is large enough to gain; otherwise the CPU.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// The NVIDIA GPU with this number. It is an error if that cannot be used.
    Cuda(usize),
    /// The wgpu adapter with this number: any vendor's GPU, discrete ones first. It predicts, and
    /// gives SHAP values and approximate contributions; it is an error if it cannot, as without the
    /// cargo feature `wgpu`. Training and the other explanations run on the CPU.
    Wgpu(usize),
}

/// Where a job runs, unless wgpu scores it.
#[derive(Clone)]
pub(crate) enum Placement {
    Cpu,
    Cuda(Arc<Gpu>),
}

/// The adapter that [`Device::Auto`] would take for a large scoring job, if it had no CUDA.
pub fn automatic_adapter() -> Option<Device> {
    Device::Auto.adapter_for(f64::INFINITY, 0.0).map(Device::Wgpu)
}

impl Device {
    /// The device for an input of this `schema`: `Auto` stays on a GPU that holds its features.
    pub(crate) fn for_input(self, schema: &Schema) -> Self {
        gpu_of(schema).filter(|_| self == Self::Auto).map_or(self, Self::Cuda)
    }

    /// The number of the GPU, if this is one of CUDA's.
    pub(crate) fn cuda_ordinal(self) -> Option<usize> {
        if let Self::Cuda(ordinal) = self { Some(ordinal) } else { None }
    }

    /// Places a job that is expected to take these times on one CPU thread and on a started GPU.
    /// Adds to `warnings` if a GPU would have been faster, and is there, but cannot be used.
    pub(crate) fn place(
        self,
        cpu_seconds: f64,
        gpu_seconds: f64,
        warnings: &mut Vec<String>,
    ) -> Result<Placement> {
        match self.wanted_gpu(cpu_seconds, gpu_seconds).map(Gpu::open) {
            Some(Ok(gpu)) => return Ok(Placement::Cuda(gpu)),
            Some(Err(why)) if self != Self::Auto => bail!(Device, "cannot use {self}: {why}"),
            None | Some(Err(Unavailable::NoGpu(_))) => {}
            Some(Err(why)) => warnings.push(format!("the GPU was not used: {why}")),
        }
        Ok(Placement::Cpu)
    }

    /// The number of the NVIDIA GPU that such a job takes, if there is one.
    pub(super) fn wanted_gpu(self, cpu_seconds: f64, gpu_seconds: f64) -> Option<usize> {
        match self {
            Self::Cpu | Self::Wgpu(_) => None,
            Self::Cuda(ordinal) => Some(ordinal),
            Self::Auto => {
                let start = if Gpu::is_open(0) { 0.0 } else { CUDA_START_SECONDS };
                // Counting the threads may start them, which a small job is spared.
                let gains = |threads: usize| cpu_seconds / threads as f64 > start + gpu_seconds;
                (gains(1) && gains(parallel::threads())).then_some(0)
            }
        }
    }

    /// The adapter that takes a scoring job which was placed on the CPU, and which wgpu can do.
    pub(crate) fn adapter_for(self, cpu_seconds: f64, gpu_seconds: f64) -> Option<usize> {
        let cpu_seconds = cpu_seconds / parallel::threads() as f64;
        let gains = |class: Class| class.gains(cpu_seconds, gpu_seconds);
        match self {
            Self::Wgpu(ordinal) => Some(ordinal),
            // Looking for adapters takes time too.
            Self::Auto if gains(Class::Discrete) => {
                crate::wgpu::adapter(0).is_ok_and(|adapter| gains(adapter.class)).then_some(0)
            }
            _ => None,
        }
    }

    /// The name of the hardware that a large job would run on, or why this device cannot be used.
    pub fn describe(self) -> Result<String> {
        if let Self::Wgpu(ordinal) = self {
            return Ok(crate::wgpu::adapter(ordinal)?.name);
        }
        Ok(match self.place(f64::INFINITY, 0.0, &mut Vec::new())? {
            Placement::Cpu => format!("CPU, {} threads", parallel::threads()),
            Placement::Cuda(gpu) => gpu.name().to_owned(),
        })
    }
}

impl Placement {
    /// Sketches and quantises `data` here.
    pub fn quantise(&self, data: &TrainingData) -> Result<Arc<dyn QuantisedData>> {
        let table = &data.table.clone().readable_on(self.device().cuda_ordinal())?;
        let data = &TrainingData { table, ..*data };
        match self {
            Self::Cpu => crate::cpu::train::data::quantise(data),
            Self::Cuda(gpu) => crate::cuda::train::data::quantise(gpu, data),
        }
    }

    pub fn device(&self) -> Device {
        match self {
            Self::Cpu => Device::Cpu,
            Self::Cuda(gpu) => Device::Cuda(gpu.ordinal()),
        }
    }
}

impl FromStr for Device {
    type Err = Error;

    /// `auto`, `cpu`, `cuda`, `cuda:N`, `wgpu` or `wgpu:N`.
    fn from_str(text: &str) -> Result<Self> {
        let lower = text.to_ascii_lowercase();
        let numbered = lower.split_once(':').map(|(name, number)| (name, number.parse()));
        match (lower.as_str(), numbered) {
            ("auto", _) => Ok(Self::Auto),
            ("cpu", _) => Ok(Self::Cpu),
            ("cuda" | "gpu", _) => Ok(Self::Cuda(0)),
            ("wgpu", _) => Ok(Self::Wgpu(0)),
            (_, Some(("cuda", Ok(ordinal)))) => Ok(Self::Cuda(ordinal)),
            (_, Some(("wgpu", Ok(ordinal)))) => Ok(Self::Wgpu(ordinal)),
            _ => bail!(
                Parameter,
                "unknown device '{text}': use 'auto', 'cpu', 'cuda', 'cuda:N', 'wgpu' or 'wgpu:N'"
            ),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(ordinal) => write!(f, "cuda:{ordinal}"),
            Self::Wgpu(ordinal) => write!(f, "wgpu:{ordinal}"),
        }
    }
}
