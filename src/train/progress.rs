//! The progress of all the fits together, reported in order.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::plan::TrainPlan;
use super::report::{OnRound, Progress, Score};
use crate::error::{Error, Result};
use crate::job::{Cancel, Flow};

/// The rounds that a search counts as, in the progress of several trainings.
const SEARCH_ROUNDS: usize = 1000;

/// The rounds that a training counts as, in the progress of several.
pub(crate) fn counted_rounds(plan: &TrainPlan) -> usize {
    if plan.setup.searches(&plan.params) { SEARCH_ROUNDS } else { plan.params.rounds() }
}

/// Counts the rounds of fits that run side by side, and passes them to one callback.
pub(crate) struct TotalProgress {
    rounds: usize,
    on_round: Option<Arc<OnRound>>,
    cancel: Cancel,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    done: usize,
    undelivered: VecDeque<Progress>,
    /// Whether a thread is in the callback, or the callback has ended the work.
    is_taken: bool,
}

impl TotalProgress {
    /// The progress of fits that have at most `rounds` rounds in all.
    pub fn new(rounds: usize, on_round: Option<Arc<OnRound>>, cancel: &Cancel) -> Self {
        Self { rounds, on_round, cancel: cancel.clone(), state: Mutex::default() }
    }

    /// Reports a round that ended with `score`.
    pub fn add(&self, score: Option<Score>) -> Result<()> {
        let mut state = self.state();
        state.done = state.done.saturating_add(1);
        let progress = Progress { round: state.done, rounds: self.rounds, score };
        state.undelivered.extend(self.on_round.as_ref().and(Some(progress)));
        drop(state);
        self.deliver()
    }

    /// The callback of one whole training, which counts as `rounds` here however many it has.
    pub fn part(self: &Arc<Self>, rounds: usize) -> Arc<OnRound> {
        let (total, counted) = (self.clone(), AtomicUsize::new(0));
        Arc::new(move |own: &Progress| {
            let reached = (own.round as f64 * rounds as f64 / own.rounds as f64) as usize;
            if let Some(more) = reached.checked_sub(counted.swap(reached, Ordering::Relaxed) + 1) {
                total.skip(more);
                total.add(own.score)?;
            }
            Ok(Flow::Continue)
        })
    }

    /// Counts the `rounds` that early stopping saved.
    pub fn skip(&self, rounds: usize) {
        let mut state = self.state();
        state.done = state.done.saturating_add(rounds);
    }

    /// Counts as done all but the last `rounds`.
    pub fn leave(&self, rounds: usize) {
        let mut state = self.state();
        state.done = state.done.max(self.rounds.saturating_sub(rounds));
    }

    /// Calls the callback with each round that waits, unless another thread is doing so. No thread
    /// waits for the callback, which may itself be waiting for the pool.
    pub fn deliver(&self) -> Result<()> {
        let Some(on_round) = &self.on_round else { return Ok(()) };
        let mut state = self.state();
        while !state.is_taken {
            let Some(progress) = state.undelivered.pop_front() else { break };
            state.is_taken = true;
            drop(state);
            self.cancel.check()?;
            if on_round(&progress)? == Flow::Stop {
                return Err(Error::Cancelled);
            }
            state = self.state();
            state.is_taken = false;
        }
        Ok(())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
