//! The splits that the shards have agreed on, from which a training goes on after it has lost a shard.
//!
//! The coordinator keeps an entry for each tree. A training is the same whatever its shards, so new
//! shards can follow those entries in order: they only route their rows, and build no histograms.

use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Bytes;

use super::{out_of_step, packing};
use crate::error::Result;
use crate::numeric::random::derive;

/// What is called with the position and the entry of each new tree.
pub(crate) type Record = Box<dyn Fn(usize, &[u8]) -> Result<()> + Send + Sync>;

/// A shard's place in the journal.
pub(crate) struct Journal {
    record: Record,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The entries of an earlier attempt.
    entries: Vec<Bytes>,
    /// The number of trees that have been started.
    trees: usize,
    replayed: usize,
    /// A hash of every input that has been read.
    inputs: u64,
}

impl Journal {
    pub fn new(entries: Vec<Bytes>, record: Record) -> Self {
        Self { record, state: Mutex::new(State { entries, ..State::default() }) }
    }

    /// Notes the `hash` of an input's rows, in all shards. A query need not give the same rows twice.
    pub fn note_input(&self, hash: u64) {
        let mut state = self.state();
        state.inputs = derive(state.inputs, hash);
    }

    /// Starts the next tree, whose gradients have this `hash`. It gives the words that were recorded
    /// for it, unless anything so far has differed.
    pub fn start_tree(&self, hash: u64) -> Result<Option<Vec<u64>>> {
        let mut state = self.state();
        state.trees += 1;
        let Some(entry) = state.entries.get(state.trees - 1) else { return Ok(None) };
        let mut words = packing::unpack(entry).ok_or_else(out_of_step)?;
        if words.pop() != Some(derive(state.inputs, hash)) {
            state.entries.clear();
            return Ok(None);
        }
        state.replayed += 1;
        Ok(Some(words))
    }

    /// Records the `words` of the tree that was started with `hash`.
    pub fn record_tree(&self, hash: u64, mut words: Vec<u64>) -> Result<()> {
        let state = self.state();
        words.push(derive(state.inputs, hash));
        (self.record)(state.trees - 1, &packing::pack(&[&words]))
    }

    /// The number of trees that were taken from an earlier attempt.
    pub fn replayed(&self) -> usize {
        self.state().replayed
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
