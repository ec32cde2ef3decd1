//! The layer between the stages and the CUDA driver: devices, kernels, streams and memory.

mod buffer;
mod compile;
mod foreign;
mod graph;
mod kernel;
mod memory;
mod nvrtc;
mod staging;
mod stream;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::{CUdevice_attribute as Attribute, CUmemPool_attribute, CUresult};
use cudarc::driver::{CudaContext, DriverError, result, sys};

pub(crate) use buffer::{Address, Buffer, Swap};
pub(crate) use compile::Program;
pub(crate) use kernel::{Grid, Kernel};
pub(crate) use memory::MemoryKind;
pub(crate) use staging::Piece;
pub(crate) use stream::{Event, Stream};

use crate::error::{Error, Result};
use nvrtc::Nvrtc;
pub use nvrtc::set_python_packages;

/// Why a GPU cannot be used.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unavailable {
    /// There is no driver, or no card of that number.
    #[error("{0}")]
    NoGpu(String),
    /// There is a card, and the user can do something about it.
    #[error("{0}")]
    Unusable(String),
}

/// One card, opened once in a process and shared by its jobs.
pub(crate) struct Gpu {
    context: Arc<CudaContext>,
    name: String,
    /// The compute capability, as in `sm_90`.
    architecture: i32,
    /// The compiler that suits this card and its driver.
    nvrtc: Nvrtc,
    pub multiprocessors: usize,
    /// The most shared memory that a block can ask for, in bytes.
    pub shared_memory: usize,
    modules: kernel::Modules,
    ring: staging::Ring,
}

static OPEN: Mutex<Option<HashMap<usize, Arc<Gpu>>>> = Mutex::new(None);

/// The process that called the driver, or 0.
static STARTED_IN: AtomicU32 = AtomicU32::new(0);

/// Whether the driver's state is a copy of another process's. It takes no lock, which may be held for ever.
fn is_forked() -> bool {
    ![0, std::process::id()].contains(&STARTED_IN.load(Ordering::Relaxed))
}

fn refuse_forked() -> Result<(), Unavailable> {
    if is_forked() {
        return Err(Unavailable::NoGpu(
                "CUDA cannot be used in a process that was forked after it started: spawn the process instead".into(),
            ));
    }
    Ok(())
}

/// Starts the driver, and counts its GPUs.
fn start_driver() -> Result<i32, Unavailable> {
    refuse_forked()?;
    // SAFETY: loading the driver's library runs only its own initialisers.
    if !unsafe { sys::is_culib_present() } {
        return Err(Unavailable::NoGpu(
            "no NVIDIA driver is installed (libcuda was not found)".into(),
        ));
    }
    STARTED_IN.store(std::process::id(), Ordering::Relaxed);
    CudaContext::device_count().map_err(|error| {
        Unavailable::NoGpu(format!("the NVIDIA driver found no GPU ({})", describe(error)))
    })
}

/// The oldest architecture that the kernels are written for.
const OLDEST_ARCHITECTURE: i32 = 75;

/// Between jobs the process keeps this share of the card's memory at most, so that the next job does
/// not wait for the driver to map it again.
const KEPT_SHARE: usize = 8;

impl Gpu {
    pub fn open(ordinal: usize) -> Result<Arc<Self>, Unavailable> {
        refuse_forked()?;
        let mut open = lock(&OPEN);
        let open = open.get_or_insert_default();
        if let Some(gpu) = open.get(&ordinal) {
            return Ok(gpu.clone());
        }
        let gpu = Arc::new(Self::start(ordinal)?);
        open.insert(ordinal, gpu.clone());
        Ok(gpu)
    }

    pub fn is_open(ordinal: usize) -> bool {
        !is_forked() && lock(&OPEN).as_ref().is_some_and(|open| open.contains_key(&ordinal))
    }

    fn start(ordinal: usize) -> Result<Self, Unavailable> {
        let count = start_driver()?;
        if ordinal >= count as usize {
            return Err(Unavailable::NoGpu(format!(
                "this machine has {count} NVIDIA GPU(s), numbered from 0"
            )));
        }
        let unusable =
            |error| Unavailable::Unusable(format!("CUDA did not start: {}", describe(error)));
        let (driver, name, architecture) = identify(ordinal).map_err(unusable)?;
        if architecture < OLDEST_ARCHITECTURE {
            return Err(Unavailable::Unusable(format!(
                "the {name} is older than compute capability 7.5"
            )));
        }
        let nvrtc = Nvrtc::find(driver, architecture).map_err(Unavailable::Unusable)?;
        Self::create(ordinal, name, architecture, nvrtc).map_err(unusable)
    }

    fn create(
        ordinal: usize,
        name: String,
        architecture: i32,
        nvrtc: Nvrtc,
    ) -> Result<Self, DriverError> {
        let context = CudaContext::new(ordinal)?;
        if context.has_async_alloc() {
            let mut kept = (context.total_mem()? / KEPT_SHARE) as u64;
            // SAFETY: the device is the context's, and this attribute's value is a `u64`.
            unsafe {
                let pool = result::device::get_default_mem_pool(context.cu_device())?;
                let threshold = CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
                result::mem_pool::set_attribute(pool, threshold, (&raw mut kept).cast())?;
            }
        }
        let attribute = |which| context.attribute(which).map(|value| value as usize);
        let shared_memory =
            attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
        // So that the unit tests can treat a large card as a small one.
        #[cfg(test)]
        let shared_memory = std::env::var("GBDT_TEST_SHARED_MEMORY")
            .map_or(shared_memory, |bytes| shared_memory.min(bytes.parse().unwrap()));
        Ok(Self {
            name,
            architecture,
            nvrtc,
            multiprocessors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            shared_memory,
            modules: Default::default(),
            ring: Default::default(),
            context,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn ordinal(&self) -> usize {
        self.context.ordinal()
    }

    pub fn total_memory(&self) -> Result<usize> {
        self.context.total_mem().or_device_error()
    }
}

/// The driver's major version of CUDA, and the card's name and architecture. Asking makes no context,
/// which would take time and the card's memory even if the card then could not be used.
fn identify(ordinal: usize) -> Result<(i32, String, i32), DriverError> {
    let (device, mut version) = (result::device::get(ordinal as i32)?, 0);
    // SAFETY: the device is one that the driver gave, and the pointer is to a live integer.
    unsafe {
        sys::cuDriverGetVersion(&mut version).result()?;
        let attribute = |which| result::device::get_attribute(device, which);
        let major = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        Ok((version / 1000, result::device::get_name(device)?, 10 * major + minor))
    }
}

/// Locks `mutex` even if it is poisoned: no lock here guards an invariant that a panic could break.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

fn describe(error: DriverError) -> String {
    error
        .error_string()
        .map_or_else(|_| format!("{:?}", error.0), |text| text.to_string_lossy().into_owned())
}

/// Turns the driver's errors into ours, without a `From` that would make its type public.
trait OrDeviceError<T> {
    fn or_device_error(self) -> Result<T>;
}

impl<T> OrDeviceError<T> for Result<T, DriverError> {
    fn or_device_error(self) -> Result<T> {
        self.map_err(|error| {
            Error::Device(match error.0 {
                CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
                    "the GPU is out of memory: free some, use fewer rows or features, or use the CPU".into()
                }
                _ => format!("CUDA failed: {}", describe(error)),
            })
        })
    }
}
