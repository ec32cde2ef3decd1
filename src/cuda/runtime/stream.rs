//! Queues of device work, and marks in them.

use std::sync::Arc;

use cudarc::driver::sys::CUstream;
use cudarc::driver::{CudaEvent, CudaStream};

use super::graph::Deferred;
use super::memory::{MemoryKind, MemoryUsage};
use super::{Gpu, OrDeviceError};
use crate::error::Result;

/// A queue whose work runs in order. Clones are the same queue, and any thread may add to it.
#[derive(Clone)]
pub(crate) struct Stream {
    gpu: Arc<Gpu>,
    stream: Arc<CudaStream>,
    deferred: Arc<Deferred>,
    usage: Arc<MemoryUsage>,
    place: MemoryKind,
}

/// A point in a stream's work, which the host or another stream can wait for.
pub(crate) struct Event(CudaEvent);

impl Stream {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        Self::with_limit(gpu, usize::MAX)
    }

    /// A stream that, with its siblings, holds at most `limit` bytes of device memory.
    pub fn with_limit(gpu: &Arc<Gpu>, limit: usize) -> Result<Self> {
        let (stream, usage) =
            (gpu.context.new_stream().or_device_error()?, Arc::new(MemoryUsage::new(limit)));
        Ok(Self {
            gpu: gpu.clone(),
            stream,
            deferred: Arc::default(),
            usage,
            place: MemoryKind::Device,
        })
    }

    /// Another queue of the same job.
    pub fn sibling(&self) -> Result<Self> {
        let stream = self.gpu.context.new_stream().or_device_error()?;
        Ok(Self { stream, deferred: Arc::default(), ..self.clone() })
    }

    /// The same queue, allocating in `place`.
    pub fn placed(&self, place: MemoryKind) -> Self {
        Self { place, ..self.clone() }
    }

    /// The same queue, allocating on the host unless `bytes` fit in `room`.
    pub fn within(&self, room: usize, bytes: usize) -> Self {
        self.placed(if bytes <= room { MemoryKind::Device } else { MemoryKind::Host })
    }

    /// The kind of memory in which this stream allocates.
    pub fn place(&self) -> MemoryKind {
        self.place
    }

    pub(super) fn usage(&self) -> &MemoryUsage {
        &self.usage
    }

    pub fn gpu(&self) -> &Arc<Gpu> {
        &self.gpu
    }

    pub(super) fn deferred(&self) -> &Deferred {
        &self.deferred
    }

    /// The driver's handle, with its context made current on this thread and no launch held back.
    pub(super) fn bound(&self) -> Result<CUstream> {
        let stream = self.unflushed()?;
        self.deferred.flush(stream).map(|()| stream)
    }

    /// [`Self::bound`], with launches that may be held back.
    pub(super) fn unflushed(&self) -> Result<CUstream> {
        self.gpu.context.bind_to_thread().or_device_error()?;
        Ok(self.stream.cu_stream())
    }

    /// Waits for all that is enqueued.
    pub fn synchronize(&self) -> Result<()> {
        self.bound()?;
        self.stream.synchronize().or_device_error()
    }

    /// Marks the end of what is enqueued now.
    pub fn mark(&self) -> Result<Event> {
        self.bound()?;
        self.stream.record_event(None).map(Event).or_device_error()
    }

    /// Makes later work in this stream start only after `event`.
    pub fn follow(&self, event: &Event) -> Result<()> {
        self.bound()?;
        self.stream.wait(&event.0).or_device_error()
    }
}

impl Event {
    pub fn has_passed(&self) -> bool {
        self.0.is_complete()
    }

    pub fn wait(&self) -> Result<()> {
        self.0.synchronize().or_device_error()
    }
}
