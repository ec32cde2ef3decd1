//! Temporary files, mapped into memory and handed out in regions.
//!
//! The files have no name, so each goes with its last region, or with the process.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use memmap2::MmapRaw;

use super::eviction::Evictor;
use crate::error::{Error, Result};

/// The size of the first file. Each is twice as large as the last, up to the largest size.
const FIRST_FILE_BYTES: usize = 1 << 20;
const MOST_FILE_BYTES: usize = 1 << 26;

/// The alignment of a region: a cache line, which is aligned enough for every type.
const ALIGNMENT: usize = 64;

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
    evictor: Evictor,
}

impl Disk {
    /// The files of a training that has this memory `limit`.
    pub fn new(limit: usize) -> Self {
        Self { files: Mutex::new(None), mapped: limit / 10 }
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
        let evictor = Evictor::start(mapped).map_err(|source| failure(&folder, &source))?;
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
