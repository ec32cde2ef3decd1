//! Allocating memory that kernels can reach, within a job's limit.

use std::sync::atomic::{AtomicUsize, Ordering};

use cudarc::driver::result;
use cudarc::driver::sys::{CU_MEMHOSTALLOC_DEVICEMAP, CUmemPool_attribute as PoolAttribute};

use super::{Address, Gpu, OrDeviceError, Stream};
use crate::error::{Error, Result, bail};

/// Where a stream's buffers lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MemoryKind {
    Device,
    /// Pinned host memory. Kernels use it as they would the card's, at the speed of the bus.
    Host,
}

/// The device memory that a job's streams hold.
pub(super) struct MemoryUsage {
    limit: usize,
    used: AtomicUsize,
}

impl MemoryUsage {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: AtomicUsize::new(0) }
    }

    fn take(&self, bytes: usize) -> Result<()> {
        let within = |used: usize| used.checked_add(bytes).filter(|&used| used <= self.limit);
        if self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, within).is_err() {
            bail!(
                Device,
                "the GPU needs more than the memory_limit of {} bytes, even with its pages on the host: raise it",
                self.limit
            );
        }
        Ok(())
    }

    fn give_back(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Ordering::Relaxed);
    }
}

impl Gpu {
    /// What can be allocated now, counting what this process keeps from earlier jobs.
    pub fn free_memory(&self) -> Result<usize> {
        let (free, _) = self.context.mem_get_info().or_device_error()?;
        if !self.context.has_async_alloc() {
            return Ok(free);
        }
        let pool_bytes = |attribute| {
            let mut bytes = 0_u64;
            // SAFETY: the device is the context's, and these attributes' values are `u64`s.
            unsafe {
                let pool = result::device::get_default_mem_pool(self.context.cu_device())?;
                result::mem_pool::get_attribute(pool, attribute, (&raw mut bytes).cast())?;
            }
            Ok(bytes as usize)
        };
        let reserved =
            pool_bytes(PoolAttribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT).or_device_error()?;
        let used = pool_bytes(PoolAttribute::CU_MEMPOOL_ATTR_USED_MEM_CURRENT).or_device_error()?;
        Ok(free + reserved.saturating_sub(used))
    }
}

impl Stream {
    pub(super) fn allocate(&self, bytes: usize) -> Result<Address> {
        if bytes == 0 {
            return Ok(Address::NULL);
        }
        let stream = self.bound()?;
        if self.place() == MemoryKind::Host {
            // SAFETY: the context is current. With unified addressing, kernels use the host's pointer.
            return match unsafe { result::malloc_host(bytes, CU_MEMHOSTALLOC_DEVICEMAP) } {
                Ok(pointer) => Ok(Address(pointer as u64)),
                Err(_) => Err(Error::Device(
                    "the pages that do not fit on the GPU do not fit in the host's memory either: \
                     use fewer rows or features, or train on the CPU, which spills to disk"
                        .into(),
                )),
            };
        }
        self.usage().take(bytes)?;
        // SAFETY: the stream is live.
        let address = unsafe {
            match self.gpu().context.has_async_alloc() {
                true => result::malloc_async(stream, bytes),
                false => result::malloc_sync(bytes),
            }
        };
        address.map(Address).or_device_error().inspect_err(|_| self.usage().give_back(bytes))
    }

    /// Frees after the work that is enqueued. An error here is a lost device, which the job's next call
    /// reports.
    ///
    /// # Safety
    /// `address` and `bytes` are those of an allocation of this stream's, which is not used again.
    pub(super) unsafe fn free(&self, address: Address, bytes: usize) {
        let (1.., Ok(stream)) = (bytes, self.bound()) else { return };
        let is_host = self.place() == MemoryKind::Host;
        let is_ordered = !is_host && self.gpu().context.has_async_alloc();
        if !is_ordered {
            let _ = self.synchronize();
        }
        if !is_host {
            self.usage().give_back(bytes);
        }
        // SAFETY: the caller's promise; each kind of memory goes back to its own allocator.
        let _ = unsafe {
            match (is_host, is_ordered) {
                (true, _) => result::free_host(address.0 as *mut _),
                (false, true) => result::free_async(address.0, stream),
                (false, false) => result::free_sync(address.0),
            }
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "needs a GPU"]
    fn a_failed_allocation_is_an_error_and_the_next_one_works() {
        let gpu = Gpu::open(0).unwrap();
        let stream = Stream::new(&gpu).unwrap();
        let error = stream.alloc::<u8>(2 * gpu.total_memory().unwrap()).err().unwrap();
        assert!(error.to_string().contains("the GPU is out of memory"), "{error}");
        assert_eq!(stream.upload(&[1_u32, 2]).unwrap().to_vec().unwrap(), [1, 2]);
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn a_limit_counts_what_siblings_hold_on_the_device() {
        let stream = Stream::with_limit(&Gpu::open(0).unwrap(), 1000).unwrap();
        let held = stream.sibling().unwrap().alloc::<u8>(600).unwrap();
        let error = stream.alloc::<u8>(600).err().unwrap();
        assert!(error.to_string().contains("memory_limit of 1000 bytes"), "{error}");
        stream.placed(MemoryKind::Host).alloc::<u8>(600).unwrap();
        drop(held);
        stream.alloc::<u8>(1000).unwrap();
    }
}
