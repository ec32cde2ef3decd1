//! Keeping training within the host's memory limit.
//!
//! What does not fit lives in temporary files that are mapped into memory. The stages therefore read
//! and write slices wherever those are, and the operating system moves the bytes.

pub(crate) mod batches;
mod disk;

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::buffer::Buffer;
use arrow::datatypes::ArrowNativeType;
use bytemuck::Pod;

use crate::error::Result;
use disk::{Disk, Region};

/// Memory that training shares with other work, such as a query engine's.
pub trait MemoryPool: Send + Sync {
    /// The pool's size in bytes, if it has one.
    fn limit(&self) -> Option<usize>;

    /// The most bytes that a training may take on a GPU, whatever it asks for.
    fn gpu_limit(&self) -> Option<usize> {
        None
    }

    /// Takes `bytes` from the pool, unless it refuses.
    fn try_grow(&self, bytes: usize) -> bool;

    /// Gives `bytes` back to the pool.
    fn shrink(&self, bytes: usize);

    /// The folder for what the pool refuses.
    fn spill_folder(&self) -> Result<PathBuf>;
}

/// What memory is for. Each use stops short of the limit, to leave room for those after it, which
/// are read more often.
#[derive(Clone, Copy)]
pub(crate) enum Use {
    Input,
    Pages,
    Histograms,
}

impl Use {
    /// The most bytes that all uses together may take, if this one is to take more.
    fn ceiling(self, limit: usize) -> usize {
        match self {
            Self::Input => limit / 3,
            Self::Pages => limit / 8 * 5,
            // The rest is for the spilled bytes that are being worked on.
            Self::Histograms => limit / 8 * 7,
        }
    }
}

/// One training's host memory. Clones share it; the default has no limit.
#[derive(Clone, Default)]
pub(crate) struct Memory(Option<Arc<Account>>);

struct Account {
    limit: Option<usize>,
    used: AtomicUsize,
    pool: Option<Arc<dyn MemoryPool>>,
    folder: Option<PathBuf>,
    disk: Disk,
}

/// Bytes that count against the limit until this is dropped.
#[derive(Default)]
pub(crate) struct Lease {
    memory: Memory,
    bytes: usize,
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(account) = &self.memory.0 else { return };
        account.used.fetch_sub(self.bytes, Ordering::Relaxed);
        account.pool.iter().for_each(|pool| pool.shrink(self.bytes));
    }
}

impl Memory {
    /// Memory within `limit` and `pool`. Files go to `folder`, or else to the pool's, or else to the
    /// system's.
    pub fn new(
        limit: Option<usize>,
        pool: Option<Arc<dyn MemoryPool>>,
        folder: Option<PathBuf>,
    ) -> Self {
        let limit = limit.into_iter().chain(pool.as_ref().and_then(|pool| pool.limit())).min();
        let is_bounded = limit.is_some() || pool.is_some();
        let account = Account { limit, used: AtomicUsize::new(0), pool, folder, disk: Disk::new() };
        Self(is_bounded.then(|| Arc::new(account)))
    }

    pub fn limit(&self) -> Option<usize> {
        self.0.as_ref()?.limit
    }

    /// The bytes that may be taken on a GPU, of those `asked` for.
    pub fn gpu_limit(&self, asked: Option<usize>) -> Option<usize> {
        let cap = self.0.as_ref().and_then(|account| account.pool.as_ref()?.gpu_limit());
        asked.into_iter().chain(cap).min()
    }

    /// Counts `bytes` against the limit, or gives `None` if there is no room.
    pub fn lease(&self, purpose: Use, bytes: usize) -> Option<Lease> {
        if let Some(account) = &self.0 {
            let ceiling = account.limit.map_or(usize::MAX, |limit| purpose.ceiling(limit));
            let grown = |used: usize| used.checked_add(bytes).filter(|&used| used <= ceiling);
            account.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grown).ok()?;
            if account.pool.as_ref().is_some_and(|pool| !pool.try_grow(bytes)) {
                account.used.fetch_sub(bytes, Ordering::Relaxed);
                return None;
            }
        }
        Some(Lease { memory: self.clone(), bytes })
    }

    /// `len` zeros: in memory if there is room, and otherwise on disk.
    pub fn zeroed<T: Pod>(&self, purpose: Use, len: usize) -> Result<Stored<T>> {
        let bytes = len.saturating_mul(size_of::<T>());
        if bytes == 0 {
            return Ok(Stored::default());
        }
        self.resident(purpose, len).map_or_else(|| self.region(bytes).map(Stored::Spilled), Ok)
    }

    /// `len` zeros in memory, if there is room.
    pub fn resident<T: Pod>(&self, purpose: Use, len: usize) -> Option<Stored<T>> {
        let lease = self.lease(purpose, len.saturating_mul(size_of::<T>()))?;
        Some(Stored::Resident { values: bytemuck::try_zeroed_vec(len).ok()?, _lease: lease })
    }

    /// `values`, moved to disk unless there is room for them.
    pub fn keep<T: Pod>(&self, purpose: Use, values: Vec<T>) -> Result<Stored<T>> {
        match self.lease(purpose, size_of_val(&values[..])) {
            Some(lease) => Ok(Stored::Resident { values, _lease: lease }),
            None if values.is_empty() => Ok(Stored::default()),
            None => self.copy(bytemuck::cast_slice(&values)).map(Stored::Spilled),
        }
    }

    /// [`keep`](Self::keep), for values that are derived from the input and go with it.
    pub fn keep_buffer<T: Pod + ArrowNativeType>(&self, values: Vec<T>) -> Result<Buffer> {
        Ok(self.keep(Use::Input, values)?.into_buffer())
    }

    /// `bytes`, on disk whether or not there is room for them.
    pub fn spill(&self, bytes: &[u8]) -> Result<Stored<u8>> {
        self.copy(bytes).map(Stored::Spilled)
    }

    fn copy(&self, bytes: &[u8]) -> Result<Region> {
        let mut region = self.region(bytes.len())?;
        region.bytes_mut().copy_from_slice(bytes);
        Ok(region)
    }

    fn region(&self, bytes: usize) -> Result<Region> {
        let Some(account) = &self.0 else {
            let mebibytes = bytes >> 20;
            crate::error::bail!(Device, "out of memory for {mebibytes} MiB: set memory_limit");
        };
        account.disk.allocate(bytes, || match (&account.folder, &account.pool) {
            (Some(folder), _) => Ok(folder.clone()),
            (None, Some(pool)) => pool.spill_folder(),
            (None, None) => Ok(std::env::temp_dir()),
        })
    }
}

/// A slice of a fixed length, in memory or on disk.
pub(crate) enum Stored<T> {
    Resident { values: Vec<T>, _lease: Lease },
    Spilled(Region),
}

impl<T> Stored<T> {
    pub fn spilled_bytes(&self) -> usize {
        match self {
            Self::Resident { .. } => 0,
            Self::Spilled(region) => region.bytes().len(),
        }
    }
}

impl<T> Default for Stored<T> {
    fn default() -> Self {
        Self::Resident { values: Vec::new(), _lease: Lease::default() }
    }
}

impl<T: Pod> Deref for Stored<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        match self {
            Self::Resident { values, .. } => values,
            Self::Spilled(region) => bytemuck::cast_slice(region.bytes()),
        }
    }
}

impl<T: Pod> DerefMut for Stored<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        match self {
            Self::Resident { values, .. } => values,
            Self::Spilled(region) => bytemuck::cast_slice_mut(region.bytes_mut()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_passes_the_limit_goes_to_disk_until_there_is_room_again() {
        let memory = Memory::new(Some(8000), None, None);
        let values = |first| (first..first + 1000).collect::<Vec<u32>>();
        let keep = |first| memory.keep(Use::Pages, values(first)).unwrap();
        let (first, second, mut third) = (keep(0), keep(5), keep(9));
        assert_eq!([&first, &second, &third].map(Stored::spilled_bytes), [0, 4000, 4000]);
        third.fill(7);
        assert_eq!((&second[..], &third[..]), (&values(5)[..], &[7; 1000][..]));
        assert!(memory.resident::<u8>(Use::Histograms, 3000).is_some());
        drop(first);
        assert_eq!(keep(0).spilled_bytes(), 0);
    }

    #[test]
    fn a_training_may_lower_its_pools_gpu_limit_but_not_raise_it() {
        struct Capped;
        impl MemoryPool for Capped {
            fn limit(&self) -> Option<usize> {
                None
            }
            fn gpu_limit(&self) -> Option<usize> {
                Some(100)
            }
            fn try_grow(&self, _: usize) -> bool {
                true
            }
            fn shrink(&self, _: usize) {}
            fn spill_folder(&self) -> Result<PathBuf> {
                Ok(std::env::temp_dir())
            }
        }
        let capped = Memory::new(None, Some(Arc::new(Capped)), None);
        let granted = [None, Some(7), Some(900)].map(|asked| capped.gpu_limit(asked));
        assert_eq!(granted, [Some(100), Some(7), Some(100)]);
        assert_eq!(Memory::default().gpu_limit(Some(900)), Some(900));
    }
}
