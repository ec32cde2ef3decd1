//! Keeping on disk the pages that fit neither on the card nor within the host's limit.
//!
//! Such a page has pinned memory only while it is used, and then streams like any other.

use super::page::Page;
use crate::error::Result;
use crate::memory::Memory;

impl Page {
    /// Moves a page on the host to the files of `memory`, where it lies between uses from now on.
    pub fn swap_to(&mut self, memory: &Memory) -> Result<()> {
        self.swap = Some(memory.clone());
        self.buffers().try_for_each(|buffer| buffer.swap_out(memory))
    }

    pub fn is_swapped(&self) -> bool {
        self.swap.is_some()
    }

    /// Calls `work` with the page in memory. If it is swapped, its addresses last only for the call,
    /// and its stream must hold or follow all that `work` enqueues.
    pub fn with_memory(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let Some(memory) = self.swap.clone() else { return work(self) };
        self.buffers().try_for_each(|buffer| buffer.swap_in())?;
        work(self)?;
        self.swap_to(&memory)
    }
}

/// [`Page::with_memory`], for each page in turn.
pub(super) fn each_page(
    pages: &mut [Page],
    mut work: impl FnMut(&mut Page) -> Result<()>,
) -> Result<()> {
    pages.iter_mut().try_for_each(|page| page.with_memory(&mut work))
}
