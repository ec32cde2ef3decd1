//! Work on a thread of its own, which its owner waits for in the end.

use std::thread::{Builder, JoinHandle};

/// A thread that is joined when this is dropped: a process must not end while it is inside a driver,
/// or frees a caller's memory.
pub(crate) struct Background(Option<JoinHandle<()>>);

impl Background {
    /// Starts `work`. If no thread can be had, it is dropped undone.
    pub fn start(name: &str, work: impl FnOnce() + Send + 'static) -> Self {
        Self(Builder::new().name(name.into()).spawn(work).ok())
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.take().map(JoinHandle::join);
    }
}
