//! Temporary files, mapped into memory and handed out in regions.
//!
//! The files have no name, so each goes with its last region, or with the process.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use memmap2::MmapRaw;

use super::system::mapped_bytes;
use crate::error::{Error, Result};

/// The size of the first file. Each is twice as large as the last, up to the largest size.
const FIRST_FILE_BYTES: usize = 1 << 20;
const MOST_FILE_BYTES: usize = 1 << 26;

/// The alignment of a region: a cache line, which is aligned enough for every type.
const ALIGNMENT: usize = 64;

const EVICTION_PERIOD: Duration = Duration::from_millis(1);

pub(super) struct Disk {
    files: Mutex<Option<Files>>,
    /// The bytes of the files that may stay mapped.
    mapped: usize,
}

struct Files {
    folder: PathBuf,
    last: Weak<MmapRaw>,
    /// How much of the last file is handed out.
    used: usize,
    next_bytes: usize,
    evictor: PageEvictor,
}

impl Disk {
    /// The files of a training that has this memory `limit`.
    pub fn new(limit: usize) -> Self {
        Self { files: Mutex::new(None), mapped: limit / 16 }
    }

    pub fn is_in_use(&self) -> bool {
        self.files.lock().unwrap_or_else(PoisonError::into_inner).is_some()
    }

    /// A region of `len` zeros. `folder` is called only for the first file.
    pub fn allocate(&self, len: usize, folder: impl FnOnce() -> Result<PathBuf>) -> Result<Region> {
        let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        let files = match &mut *files {
            Some(files) => files,
            none => none.insert(Files::new(folder()?, self.mapped)?),
        };
        files.allocate(len).map_err(|source| failure(&files.folder, &source))
    }
}

fn failure(folder: &Path, source: &io::Error) -> Error {
    let why = format!("cannot spill what is beyond the memory limit to this folder: {source}");
    Error::Io { path: folder.into(), source: io::Error::new(source.kind(), why) }
}

impl Files {
    fn new(folder: PathBuf, mapped: usize) -> Result<Self> {
        let evictor = PageEvictor::start(mapped).map_err(|source| failure(&folder, &source))?;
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
    /// The first byte. The file has no name, so nothing but the holder of this region reaches its bytes.
    pub fn start(&self) -> NonNull<u8> {
        NonNull::new(self.file.as_mut_ptr().wrapping_add(self.start)).expect("the file is mapped")
    }

    pub fn len(&self) -> usize {
        self.len
    }
}

/// A thread that keeps unmapping what the stages have touched, so that it is only the system's file
/// cache and does not count as the process's resident memory. No stage need say what it is done with.
struct PageEvictor(Option<(mpsc::Sender<Weak<MmapRaw>>, JoinHandle<()>)>);

impl PageEvictor {
    /// Starts one that acts whenever over `allowed` bytes more are mapped than at the least.
    fn start(allowed: usize) -> io::Result<Self> {
        let (sender, receiver) = mpsc::channel::<Weak<MmapRaw>>();
        let evict = move || {
            let (mut files, mut pause, mut others) = (Vec::new(), EVICTION_PERIOD, mapped_bytes());
            loop {
                match receiver.recv_timeout(pause) {
                    Ok(file) => files.push(file),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return,
                }
                pause = EVICTION_PERIOD;
                let now = mapped_bytes();
                if now.zip(others).is_some_and(|(now, others)| now <= others + allowed) {
                    others = others.min(now);
                    continue;
                }
                let start = Instant::now();
                files.retain(|file| file.upgrade().inspect(|file| unmap_pages(file)).is_some());
                // However large the files are, evicting takes at most half of a core.
                pause = EVICTION_PERIOD.max(start.elapsed());
                others = others.min(mapped_bytes());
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
