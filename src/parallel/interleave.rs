//! Running long jobs side by side, a step at a time.
//!
//! Each step is a task of its own. A worker that waits within one job's step may take up another
//! job, and it then returns after a step rather than after that whole job.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use rayon::Scope;

use crate::error::Result;

/// Numbered jobs that advance in steps.
pub(crate) trait SteppedJobs: Sync {
    /// A job that has started.
    type State: Send;
    /// What a job gives.
    type Output: Send;

    /// Starts job `number`.
    fn start(&self, number: usize) -> Result<Self::State>;

    /// Advances a job, and says whether it has more to do.
    fn step(&self, state: &mut Self::State) -> Result<bool>;

    /// The result of a job that has no more to do.
    fn finish(&self, state: Self::State) -> Result<Self::Output>;
}

/// The results of `count` jobs, in order, of which `width` run at once on the current pool. An error
/// ends them all; of several, it is that of the earliest job.
pub(crate) fn interleave<J: SteppedJobs>(
    jobs: &J,
    count: usize,
    width: usize,
) -> Result<Vec<J::Output>> {
    let (next, failed, results) = Default::default();
    let schedule = Schedule { jobs, count, next, failed, results };
    rayon::scope(|scope| (0..width).for_each(|_| scope.spawn(|scope| schedule.run(scope, None))));
    let mut results = schedule.results.into_inner().unwrap_or_else(PoisonError::into_inner);
    results.sort_unstable_by_key(|(number, _)| *number);
    results.into_iter().map(|(_, result)| result).collect()
}

struct Schedule<'a, J: SteppedJobs> {
    jobs: &'a J,
    count: usize,
    /// The first job that has not started.
    next: AtomicUsize,
    failed: AtomicBool,
    /// The number and the result of each job that has ended.
    results: Mutex<Vec<(usize, Result<J::Output>)>>,
}

impl<J: SteppedJobs> Schedule<'_, J> {
    /// Advances `job`, or starts the next if there is none, and spawns what follows.
    fn run<'s>(&'s self, scope: &Scope<'s>, job: Option<(usize, J::State)>) {
        if self.failed.load(Relaxed) {
            return;
        }
        let (number, state) = match job {
            Some((number, mut state)) => match self.jobs.step(&mut state) {
                Ok(true) => (number, Ok(state)),
                Ok(false) => return self.end(scope, number, self.jobs.finish(state)),
                Err(error) => (number, Err(error)),
            },
            None => match self.next.fetch_add(1, Relaxed) {
                number if number < self.count => (number, self.jobs.start(number)),
                _ => return,
            },
        };
        match state {
            Ok(state) => scope.spawn(move |scope| self.run(scope, Some((number, state)))),
            Err(error) => self.end(scope, number, Err(error)),
        }
    }

    fn end<'s>(&'s self, scope: &Scope<'s>, number: usize, result: Result<J::Output>) {
        self.failed.fetch_or(result.is_err(), Relaxed);
        self.results.lock().unwrap_or_else(PoisonError::into_inner).push((number, result));
        scope.spawn(|scope| self.run(scope, None));
    }
}
