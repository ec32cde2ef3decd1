//! Keeping the temporary files out of the process's resident memory.
//!
//! What the stages touch is unmapped again, so that it is only the system's file cache. No stage need say
//! what it is done with. A thread watches how much is mapped, and a loop that could map faster than that
//! thread looks says what it has [`touched`].

use std::cell::Cell;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use memmap2::MmapRaw;

use super::system::mapped_bytes;

const PERIOD: Duration = Duration::from_millis(1);

/// Touching one byte of a file may map this many.
const FAULT_BYTES: usize = 1 << 16;

/// A thread looks for itself each time that it may have mapped so many bytes.
const UNWATCHED_BYTES: usize = 1 << 22;

/// The files of each training that has some, and how many those are.
static ALL: Mutex<Vec<Weak<Files>>> = Mutex::new(Vec::new());
static COUNT: AtomicUsize = AtomicUsize::new(0);

/// The eviction of one training's files.
pub(super) struct Evictor {
    files: Arc<Files>,
    thread: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

struct Files {
    maps: Mutex<Vec<Weak<MmapRaw>>>,
    /// The fewest bytes that the process has had mapped, which are taken for those of other files.
    others: AtomicUsize,
    /// The bytes that may be mapped beyond those.
    allowed: usize,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Says that this thread reads or writes `bytes` in a row, which may be on disk.
#[inline]
pub(crate) fn touched(bytes: usize) {
    if COUNT.load(Relaxed) > 0 {
        count(bytes);
    }
}

/// Says that this thread has come to the item `at` of arrays that it goes through in order.
#[inline]
pub(crate) fn visited(at: usize) {
    const ITEMS: usize = 1 << 14;
    const ITEM_BYTES: usize = 32;
    if at.is_multiple_of(ITEMS) {
        touched(ITEMS * ITEM_BYTES);
    }
}

#[cold]
fn count(bytes: usize) {
    thread_local! {
        static TOUCHED: Cell<usize> = const { Cell::new(0) };
    }
    TOUCHED.set(TOUCHED.get() + bytes.max(FAULT_BYTES));
    if TOUCHED.get() >= UNWATCHED_BYTES {
        TOUCHED.set(0);
        let all = Vec::from_iter(lock(&ALL).iter().filter_map(Weak::upgrade));
        all.iter().for_each(|files| files.evict());
    }
}

impl Files {
    /// Unmaps them all, if too much is mapped. A thread that finds another doing so waits for it.
    fn evict(&self) {
        let is_over = || {
            mapped_bytes().is_some_and(|now| {
                now > self.others.fetch_min(now, Relaxed).saturating_add(self.allowed)
            })
        };
        if is_over() {
            let mut maps = lock(&self.maps);
            if is_over() {
                maps.retain(|map| map.upgrade().inspect(|map| unmap_pages(map)).is_some());
                // If other files have been mapped since the start, this must not go on for ever.
                if is_over() {
                    self.others.fetch_add(FAULT_BYTES, Relaxed);
                }
            }
        }
    }
}

impl Evictor {
    /// Starts one that keeps no more than about `allowed` bytes mapped.
    pub fn start(allowed: usize) -> io::Result<Self> {
        let others = AtomicUsize::new(mapped_bytes().unwrap_or(0));
        let files = Arc::new(Files { maps: Mutex::default(), others, allowed });
        let ((sender, receiver), own) = (mpsc::channel(), files.clone());
        let watch = move || {
            while receiver.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
                own.evict();
            }
        };
        let thread = thread::Builder::new().name("gbdt-spill".into()).spawn(watch)?;
        let mut all = lock(&ALL);
        all.retain(|files| files.strong_count() > 0);
        all.push(Arc::downgrade(&files));
        COUNT.fetch_add(1, Relaxed);
        Ok(Self { files, thread: Some((sender, thread)) })
    }

    pub fn watch(&self, map: &Arc<MmapRaw>) {
        lock(&self.files.maps).push(Arc::downgrade(map));
    }
}

impl Drop for Evictor {
    /// Waits for any sweep, so that it keeps no file open after the training.
    fn drop(&mut self) {
        COUNT.fetch_sub(1, Relaxed);
        lock(&self.files.maps).clear();
        if let Some((sender, thread)) = self.thread.take() {
            drop(sender);
            drop(thread.join());
        }
    }
}

#[cfg(target_os = "linux")]
fn unmap_pages(file: &MmapRaw) {
    // SAFETY: the mapping is shared and backed by a file, so its contents stay as they are, and the
    // next access maps them again.
    drop(unsafe { file.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) });
}

/// Does nothing: systems other than Linux reclaim the pages when they need the memory.
#[cfg(not(target_os = "linux"))]
fn unmap_pages(_: &MmapRaw) {}
