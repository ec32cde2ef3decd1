//! Keeping training within the host's memory limit.
//!
//! What does not fit lives in temporary files that are mapped into memory. The stages therefore read
//! and write slices wherever those are, and the operating system moves the bytes.

pub(crate) mod batches;
mod disk;
mod eviction;
mod rows;
mod stored;
mod system;

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, OnceLock};

use arrow::buffer::Buffer;
use arrow::datatypes::ArrowNativeType;
use bytemuck::{Pod, Zeroable};

use crate::error::{Result, bail};
use crate::parallel::get_or_make;
use disk::{Disk, Region};
pub(crate) use eviction::{touched, visited};
pub(crate) use stored::Stored;

/// The bytes of all the trainings whose limit is the process's, which they share.
static USED_BY_ALL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// Less freed memory than this is not worth returning to the system.
const LEAST_RELEASED_BYTES: usize = 1 << 22;

/// A training with more outputs than this cannot keep their scores on disk: every tree would wait for it.
const MOST_SPILLED_OUTPUTS: usize = 256;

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
    /// Arrays of all rows, such as weights and keys.
    Rows,
    Histograms,
}

impl Use {
    /// The most bytes that all uses together may take, if this one is to take more.
    fn ceiling(self, limit: usize) -> usize {
        match self {
            Self::Input => limit / 3,
            Self::Pages => limit / 8 * 5,
            Self::Rows => limit / 16 * 11,
            // The rest is for the spilled bytes that are being worked on.
            Self::Histograms => limit / 16 * 13,
        }
    }
}

/// Where a training's limit comes from. A pool's size lowers either.
#[derive(Clone, Copy)]
pub(crate) enum Limit {
    Given(usize),
    /// What the process may still take, unless the pool has a size. A test may say how much that is.
    OfProcess(Option<usize>),
}

/// One training's host memory. Clones share it; the default has no limit.
#[derive(Clone, Default)]
pub(crate) struct Memory(Option<Arc<Account>>);

struct Account {
    limit: usize,
    /// Whether the limit was chosen for this work, and is not just all that there is.
    is_given: bool,
    /// The process's resident size at the start, if the limit is what it had left then.
    resident: Option<usize>,
    used: Arc<AtomicUsize>,
    /// The bytes that have been freed, and that the allocator may still hold.
    freed: AtomicUsize,
    pool: Option<Arc<dyn MemoryPool>>,
    /// The folder that was given, or the one that has been chosen since.
    folder: OnceLock<PathBuf>,
    disk: Disk,
}

impl Account {
    /// Returns freed memory to the system, once there is enough of it.
    fn note_freed(&self, bytes: usize) {
        let freed = self.freed.fetch_add(bytes, Relaxed).saturating_add(bytes);
        if freed > (self.limit / 16).max(LEAST_RELEASED_BYTES) {
            self.freed.store(0, Relaxed);
            system::release_freed_memory();
        }
    }

    fn folder(&self) -> Result<PathBuf> {
        let choose = || {
            let usual = std::env::temp_dir();
            let Some(pool) = &self.pool else { return Ok(system::off_memory(usual)) };
            let folder = pool.spill_folder()?;
            Ok(if folder.parent() == Some(&usual) { system::off_memory(folder) } else { folder })
        };
        get_or_make(&self.folder, choose).cloned()
    }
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
        account.used.fetch_sub(self.bytes, Relaxed);
        account.pool.iter().for_each(|pool| pool.shrink(self.bytes));
        account.note_freed(self.bytes);
    }
}

impl Memory {
    /// Memory within `limit` and `pool`. Files go to `folder`, or else to the pool's, or else to the
    /// system's.
    pub fn new(limit: Limit, pool: Option<Arc<dyn MemoryPool>>, folder: Option<PathBuf>) -> Self {
        let (is_given, resident, used) = (true, None, Arc::default());
        let (limit, is_given, resident, used) =
            match (limit, pool.as_ref().and_then(|it| it.limit())) {
                (Limit::Given(bytes), of_pool) => {
                    (bytes.min(of_pool.unwrap_or(bytes)), is_given, resident, used)
                }
                (Limit::OfProcess(_), Some(bytes)) => (bytes, is_given, resident, used),
                (Limit::OfProcess(Some(bytes)), None) => (bytes, false, resident, used),
                (Limit::OfProcess(None), None) => {
                    let (usage, used) = (system::usage(), USED_BY_ALL.clone());
                    let limit = usage.map_or(usize::MAX, |it| it.room + used.load(Relaxed));
                    (limit, false, usage.map(|it| it.resident), used)
                }
            };
        let folder = folder.map_or_else(OnceLock::new, OnceLock::from);
        let (freed, disk) = (AtomicUsize::new(0), Disk::new(limit));
        Self(Some(Arc::new(Account { limit, is_given, resident, used, freed, pool, folder, disk })))
    }

    pub fn limit(&self) -> Option<usize> {
        Some(self.0.as_ref()?.limit)
    }

    /// Whether trainings that each plan for all of the limit, on the host or a GPU, must take turns. So
    /// they must if one was given, or if the `bytes` of them all are much of what the process has.
    pub fn is_scarce(&self, asked_of_gpu: Option<usize>, bytes: usize) -> bool {
        let on_host = |account: &Arc<Account>| account.is_given || bytes > account.limit / 4;
        self.gpu_limit(asked_of_gpu).is_some() || self.0.as_ref().is_some_and(on_host)
    }

    fn has_spilled(&self) -> bool {
        self.0.as_ref().is_some_and(|account| account.disk.is_in_use())
    }

    /// Whether `bytes` of input are still held by the caller, so that reading them took none of what
    /// the process had left, and moving them would free nothing.
    fn were_in_memory(&self, bytes: usize) -> bool {
        let Some(before) = self.0.as_ref().and_then(|account| account.resident) else {
            return false;
        };
        system::usage().is_some_and(|now| now.resident.saturating_sub(before) < bytes / 2)
    }

    /// Refuses a training whose `rows` take more `bytes` on the host than there is room for.
    pub fn require(&self, bytes: usize, rows: usize, outputs: usize) -> Result<()> {
        let Some(account) = self.0.as_ref().filter(|it| bytes > it.limit) else { return Ok(()) };
        let size = |bytes: usize| match bytes as f64 / f64::from(1 << 20) {
            mebibytes @ ..1024.0 => format!("{mebibytes:.0} MiB"),
            mebibytes => format!("{:.1} GiB", mebibytes / 1024.0),
        };
        let (needed, limit) = (size(bytes), size(account.limit));
        let there = if account.is_given { "the limit is" } else { "the process may take" };
        if outputs > MOST_SPILLED_OUTPUTS {
            bail!(
                Device,
                "{rows} rows with {outputs} classes or outputs need {needed} of memory, and {there} \
                 {limit}: merge rare classes, or train on fewer rows"
            );
        }
        let folder = account.folder()?;
        if let Some(free) = system::free_bytes(&folder).filter(|&it| it < bytes - account.limit) {
            let (free, folder) = (size(free), folder.display());
            bail!(
                Device,
                "{rows} rows need {needed}; {there} {limit} of memory, and {folder} has {free} free \
                 for the rest: spill to a larger disk, or train on fewer rows"
            );
        }
        Ok(())
    }

    /// The bytes that may be taken on a GPU, of those `asked` for.
    pub fn gpu_limit(&self, asked: Option<usize>) -> Option<usize> {
        let cap = self.0.as_ref().and_then(|account| account.pool.as_ref()?.gpu_limit());
        asked.into_iter().chain(cap).min()
    }

    /// Counts `bytes` against the limit, or gives `None` if there is no room.
    pub fn lease(&self, purpose: Use, bytes: usize) -> Option<Lease> {
        if let Some(account) = self.0.as_ref().filter(|_| bytes > 0) {
            let ceiling = purpose.ceiling(account.limit);
            let grown = |used: usize| used.checked_add(bytes).filter(|&used| used <= ceiling);
            account.used.fetch_update(Relaxed, Relaxed, grown).ok()?;
            if account.pool.as_ref().is_some_and(|pool| !pool.try_grow(bytes)) {
                account.used.fetch_sub(bytes, Relaxed);
                return None;
            }
        }
        Some(Lease { memory: self.clone(), bytes })
    }

    /// `len` zeros: in memory if there is room, and otherwise on disk.
    pub fn zeroed<T: Pod>(&self, purpose: Use, len: usize) -> Result<Stored<T>> {
        self.resident(purpose, len).map_or_else(|| self.zeros_on_disk(len), Ok)
    }

    /// `len` zeros in memory, if there is room.
    pub fn resident<T: Pod>(&self, purpose: Use, len: usize) -> Option<Stored<T>> {
        let lease = self.lease(purpose, len.saturating_mul(size_of::<T>()))?;
        Some(Stored::resident(bytemuck::try_zeroed_vec(len).ok()?, lease))
    }

    /// `values`, moved to disk unless there is room for them.
    pub fn keep<T: Pod>(&self, purpose: Use, values: Vec<T>) -> Result<Stored<T>> {
        match self.lease(purpose, size_of_val(&values[..])) {
            Some(lease) => Ok(Stored::resident(values, lease)),
            None => self.spill(&values),
        }
    }

    /// [`keep`](Self::keep), for values that are derived from the input and go with it.
    pub fn keep_buffer<T: Pod + ArrowNativeType>(&self, values: Vec<T>) -> Result<Buffer> {
        Ok(self.keep(Use::Input, values)?.into_buffer())
    }

    /// `values`, on disk whether or not there is room for them.
    pub fn spill<T: Pod>(&self, values: &[T]) -> Result<Stored<T>> {
        let mut copy = self.zeros_on_disk(values.len())?;
        copy.copy_from_slice(values);
        Ok(copy)
    }

    fn zeros_on_disk<T: Zeroable>(&self, len: usize) -> Result<Stored<T>> {
        let region = self.region(len.saturating_mul(size_of::<T>()))?;
        // SAFETY: a new region is zeros, which are valid values.
        Ok(unsafe { Stored::spilled(region, len) })
    }

    fn region(&self, bytes: usize) -> Result<Region> {
        let Some(account) = &self.0 else { bail!(Device, "out of memory for {} MiB", bytes >> 20) };
        // What goes to disk was mostly in memory first.
        account.note_freed(bytes);
        account.disk.allocate(bytes, || account.folder())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_passes_the_limit_goes_to_disk_until_there_is_room_again() {
        let memory = Memory::new(Limit::Given(8000), None, None);
        let values = |first| (first..first + 1000).collect::<Vec<u32>>();
        let keep = |first| memory.keep(Use::Pages, values(first)).unwrap();
        let (first, second, mut third) = (keep(0), keep(5), keep(9));
        assert_eq!([&first, &second, &third].map(Stored::spilled_bytes), [0, 4000, 4000]);
        third.fill(7);
        assert_eq!((&second[..], &third[..]), (&values(5)[..], &[7; 1000][..]));
        assert!(memory.resident::<u8>(Use::Histograms, 2501).is_none());
        assert!(memory.resident::<u8>(Use::Histograms, 2500).is_some());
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
        let capped = Memory::new(Limit::OfProcess(None), Some(Arc::new(Capped)), None);
        let granted = [None, Some(7), Some(900)].map(|asked| capped.gpu_limit(asked));
        assert_eq!(granted, [Some(100), Some(7), Some(100)]);
        assert_eq!(Memory::default().gpu_limit(Some(900)), Some(900));
    }
}
