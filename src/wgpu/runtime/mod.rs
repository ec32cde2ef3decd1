//! The layer between the stages and wgpu: devices, kernels and buffers.

mod adapters;
mod chunk_buffers;
mod kernel;
mod staging;
mod tables;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

pub(crate) use adapters::Gpus;
pub(super) use chunk_buffers::{ChunkBuffers, ChunkSizes};
pub(super) use kernel::{Dispatch, Group, Program, Stage, source};
pub(super) use staging::StagingWriter;
pub(super) use tables::Tables;

use crate::backend::cost::{Adapter, Class};
use crate::error::{Error, Result};

/// Positions in a buffer must fit in 32 bits, with room to spare.
const LARGEST_BUFFER: u64 = 1 << 31;

/// How often a thread that waits for another's callback checks that the device is still there.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// One adapter's device, shared by a process's jobs until it fails.
pub(crate) struct Gpu {
    pub adapter: Adapter,
    ordinal: usize,
    device: wgpu::Device,
    queue: wgpu::Queue,
    /// The most bytes that a kernel can be given in one buffer.
    pub largest_buffer: usize,
    /// The most bytes that a workgroup can share.
    pub workgroup_memory: usize,
    kernels: kernel::Kernels,
    idle: chunk_buffers::IdleBuffers,
    /// The first thing that went wrong. wgpu reports errors later, and on any thread.
    failure: Arc<OnceLock<String>>,
}

impl Gpu {
    fn start(ordinal: usize, source: &wgpu::Adapter) -> Result<Self, wgpu::RequestDeviceError> {
        let limits = source.limits();
        let (device, queue) = pollster::block_on(source.request_device(&wgpu::DeviceDescriptor {
            required_limits: limits.clone(),
            ..Default::default()
        }))?;
        let failure = Arc::new(OnceLock::new());
        let (on_error, on_loss) = (failure.clone(), failure.clone());
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| {
            on_error.get_or_init(|| error.to_string());
        }));
        device.set_device_lost_callback(move |_, why| {
            on_loss.get_or_init(|| format!("the device was lost. {why}"));
        });
        let largest_buffer = limits.max_buffer_size.min(limits.max_storage_buffer_binding_size);
        Ok(Self {
            adapter: adapters::describe(source),
            ordinal,
            largest_buffer: largest_buffer.min(LARGEST_BUFFER) as usize / 16 * 16,
            workgroup_memory: limits.max_compute_workgroup_storage_size as usize,
            kernels: kernel::Kernels::new(&device),
            idle: chunk_buffers::IdleBuffers::default(),
            device,
            queue,
            failure,
        })
    }

    /// The most chunks in flight for one call.
    pub fn workers(&self) -> usize {
        if self.adapter.class == Class::Discrete { 16 } else { 4 }
    }

    pub fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |why| Err(self.fail(why)))
    }

    /// Retires the device, so that the next job opens another.
    fn fail(&self, why: impl ToString) -> Error {
        let why = self.failure.get_or_init(|| why.to_string()).trim_end_matches([' ', '.', '\n']);
        Error::Device(format!(
            "wgpu:{} failed: {why}. Trying again opens the device anew; if that fails too, use the \
             device 'cpu'",
            self.ordinal
        ))
    }

    /// The error for a model that this adapter cannot take.
    pub fn refuse(&self, why: String) -> Error {
        Error::Device(format!("cannot use wgpu:{}: {why}. Use the device 'cpu'", self.ordinal))
    }

    fn buffer(&self, bytes: usize, usage: wgpu::BufferUsages) -> wgpu::Buffer {
        self.device.create_buffer(&describe_buffer(bytes, usage))
    }

    fn submit(&self, encoder: wgpu::CommandEncoder) -> Result<wgpu::SubmissionIndex> {
        self.queue.submit([encoder.finish()]).ok_or_else(|| self.fail("the device was lost"))
    }

    /// Lets wgpu notice finished work, after waiting for `submission` if there is one.
    fn poll(&self, submission: Option<wgpu::SubmissionIndex>) -> Result<()> {
        let how = match submission {
            Some(_) => wgpu::PollType::Wait { submission_index: submission, timeout: None },
            None => wgpu::PollType::Poll,
        };
        // wgpu panics if the driver reports the loss of the device here.
        match catch_unwind(AssertUnwindSafe(|| self.device.poll(how))) {
            Ok(Ok(_)) => self.check(),
            Ok(Err(why)) => Err(self.fail(why)),
            Err(_) => Err(self.fail("the device was lost")),
        }
    }

    /// Opens `buffer` to the host. `submission` is the last that uses it, if that may be unfinished.
    fn map(
        &self,
        buffer: &wgpu::Buffer,
        mode: wgpu::MapMode,
        submission: Option<wgpu::SubmissionIndex>,
    ) -> Result<()> {
        let (sender, mapped) = channel();
        buffer.map_async(mode, .., move |result| drop(sender.send(result)));
        self.poll(submission)?;
        loop {
            match mapped.recv_timeout(POLL_INTERVAL) {
                Ok(Ok(())) => return Ok(()),
                Err(RecvTimeoutError::Timeout) => self.poll(None)?,
                _ => return Err(self.fail("the device was lost")),
            }
        }
    }

    #[cfg(test)]
    pub fn lose(&self) {
        self.device.destroy();
    }
}

fn describe_buffer(bytes: usize, usage: wgpu::BufferUsages) -> wgpu::BufferDescriptor<'static> {
    wgpu::BufferDescriptor { label: None, size: bytes as u64, usage, mapped_at_creation: false }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
