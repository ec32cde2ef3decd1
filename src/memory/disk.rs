//! Temporary files, mapped into memory and handed out in regions.
//!
//! The files have no name, so each goes with its last region, or with the process.

use std::io::{self, Write};
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use arrow::buffer::Buffer;
use bytemuck::Pod;
use memmap2::MmapRaw;

use super::Stored;
use crate::error::{Error, Result};

/// The size of the first file. Each is twice as large as the last, up to the largest size.
const FIRST_FILE_BYTES: usize = 1 << 20;
const MOST_FILE_BYTES: usize = 1 << 26;

/// The alignment of a region: a cache line, which is aligned enough for every type.
const ALIGNMENT: usize = 64;

const EVICTION_PERIOD: Duration = Duration::from_millis(2);

pub(super) struct Disk(Mutex<Option<Files>>);

struct Files {
    folder: PathBuf,
    last: Weak<MmapRaw>,
    /// How much of the last file is handed out.
    used: usize,
    next_bytes: usize,
    evictor: PageEvictor,
}

impl Disk {
    pub fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// A region of `len` zeros. `folder` is called only for the first file.
    pub fn allocate(&self, len: usize, folder: impl FnOnce() -> Result<PathBuf>) -> Result<Region> {
        let mut files = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let files = match &mut *files {
            Some(files) => files,
            none => none.insert(Files::new(folder()?)?),
        };
        files.allocate(len).map_err(|source| failure(&files.folder, &source))
    }
}

fn failure(folder: &Path, source: &io::Error) -> Error {
    let why = format!("cannot spill what is beyond the memory limit to this folder: {source}");
    Error::Io { path: folder.into(), source: io::Error::new(source.kind(), why) }
}

impl Files {
    fn new(folder: PathBuf) -> Result<Self> {
        let evictor = PageEvictor::start().map_err(|source| failure(&folder, &source))?;
        Ok(Self { folder, last: Weak::new(), used: 0, next_bytes: FIRST_FILE_BYTES, evictor })
    }

    fn allocate(&mut self, len: usize) -> io::Result<Region> {
        let start = self.used.next_multiple_of(ALIGNMENT);
        let (file, start) = match self.last.upgrade().filter(|last| start + len <= last.len()) {
            Some(last) => (last, start),
            None => {
                let file = Arc::new(map_zeros(&self.folder, len.max(self.next_bytes))?);
                self.next_bytes = MOST_FILE_BYTES.min(2 * self.next_bytes);
                self.last = Arc::downgrade(&file);
                self.evictor.watch(&file);
                (file, 0)
            }
        };
        self.used = start + len;
        Ok(Region { file, start, len })
    }
}

/// Maps a new file of `len` zeros. They are really written: a full disk then fails here, and not later
/// as a signal.
fn map_zeros(folder: &Path, len: usize) -> io::Result<MmapRaw> {
    let mut file = tempfile::tempfile_in(folder)?;
    let zeros = vec![0; 1 << 16];
    for start in (0..len).step_by(zeros.len()) {
        file.write_all(&zeros[..zeros.len().min(len - start)])?;
    }
    MmapRaw::map_raw(&file)
}

/// A part of a file that no other region has.
pub(crate) struct Region {
    file: Arc<MmapRaw>,
    start: usize,
    len: usize,
}

impl Region {
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the range is within the mapping, which `file` keeps alive. The file has no name,
        // and regions do not overlap, so nothing but this region changes these bytes.
        unsafe { std::slice::from_raw_parts(self.file.as_ptr().add(self.start), self.len) }
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`; the mapping is writable, and the region is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.file.as_mut_ptr().add(self.start), self.len) }
    }
}

impl<T: Pod + Send + Sync> Stored<T> {
    pub(super) fn into_buffer(self) -> Buffer {
        let owner = Arc::new(AssertUnwindSafe(self));
        let (start, len) = (NonNull::from(&owner.0[..]).cast(), size_of_val(&owner.0[..]));
        // SAFETY: the buffer keeps `owner` alive, and nothing else can reach it to change it.
        unsafe { Buffer::from_custom_allocation(start, len, owner) }
    }
}

/// A thread that keeps unmapping what the stages have touched, so that it is only the system's file
/// cache and does not count as the process's resident memory. No stage need say what it is done with.
struct PageEvictor(Option<(mpsc::Sender<Weak<MmapRaw>>, JoinHandle<()>)>);

impl PageEvictor {
    fn start() -> io::Result<Self> {
        let (sender, receiver) = mpsc::channel::<Weak<MmapRaw>>();
        let evict = move || {
            let (mut files, mut pause) = (Vec::new(), EVICTION_PERIOD);
            loop {
                match receiver.recv_timeout(pause) {
                    Ok(file) => files.push(file),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return,
                }
                let start = Instant::now();
                files.retain(|file| file.upgrade().inspect(|file| unmap_pages(file)).is_some());
                // However large the files are, evicting takes at most half of a core.
                pause = EVICTION_PERIOD.max(start.elapsed());
            }
        };
        Ok(Self(Some((sender, thread::Builder::new().name("gbdt-spill".into()).spawn(evict)?))))
    }

    fn watch(&self, file: &Arc<MmapRaw>) {
        // Unswept files are still correct, so a thread that has gone is no error.
        self.0.iter().for_each(|(sender, _)| drop(sender.send(Arc::downgrade(file))));
    }
}

impl Drop for PageEvictor {
    /// Waits for the thread, so that it keeps no file open after the training.
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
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
