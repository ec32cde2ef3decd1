//! Values that do not survive a fork, such as threads.

use std::sync::OnceLock;

/// A cell for each process: a forked child finds its own empty, and leaves its parent's alone.
///
/// The cells form a list, since a lock may be held at a fork for ever.
pub struct PerProcess<T>(OnceLock<Entry<T>>);

struct Entry<T> {
    process: u32,
    value: OnceLock<T>,
    in_child: Box<PerProcess<T>>,
}

impl<T> PerProcess<T> {
    /// Every process's cell is empty.
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// This process's cell.
    pub fn cell(&self) -> &OnceLock<T> {
        let process = std::process::id();
        let entry = self.0.get_or_init(|| Entry {
            process,
            value: OnceLock::new(),
            in_child: Box::default(),
        });
        if entry.process == process { &entry.value } else { entry.in_child.cell() }
    }

    /// Takes the value of this process.
    pub(crate) fn take(&mut self) -> Option<T> {
        let entry = self.0.get_mut()?;
        if entry.process == std::process::id() { entry.value.take() } else { entry.in_child.take() }
    }
}

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}
