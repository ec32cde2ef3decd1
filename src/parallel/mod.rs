//! Sharing work among threads, when there is enough of it.
//!
//! All parallel work enters through [`Pool::install`], so none reaches rayon's global pool, which
//! does not survive a fork.

mod background;
mod interleave;
mod per_process;
mod pool;
mod team;
pub(crate) mod vectors;

use std::sync::OnceLock;

use rayon::prelude::*;

use crate::error::Result;
pub(crate) use background::Background;
pub(crate) use interleave::{SteppedJobs, interleave};
pub use per_process::PerProcess;
pub(crate) use pool::{Pool, install, threads};
pub(crate) use team::Team;

/// About the cycles below which work ends sooner than another thread wakes.
const LEAST_SHARED_CYCLES: usize = 1 << 17;

/// Likewise for the threads of a [`Team`], which are awake.
const LEAST_TEAM_CYCLES: usize = 1 << 14;

/// `f` of each item, in work that is on a pool already: shared among its threads, unless all
/// together take too few `cycles` for that.
pub(crate) fn map<T: Send, U: Send>(
    items: impl IntoIterator<Item = T>,
    cycles: usize,
    f: impl Fn(T) -> U + Send + Sync,
) -> Vec<U> {
    let items: Vec<T> = items.into_iter().collect();
    let least = if team::is_led() { LEAST_TEAM_CYCLES } else { LEAST_SHARED_CYCLES };
    match items.len() > 1 && cycles >= least && threads() > 1 {
        true => team::map(items, &f).unwrap_or_else(|items| items.into_par_iter().map(f).collect()),
        false => items.into_iter().map(f).collect(),
    }
}

/// Applies `f` to each item, on the thread pool if `large`. An error is that of the first item to
/// have one, whichever thread met it.
pub(crate) fn try_map<T: Send, U: Send>(
    items: impl IntoIterator<Item = T>,
    large: bool,
    f: impl Fn(T) -> Result<U> + Send + Sync,
) -> Result<Vec<U>> {
    if !large {
        return items.into_iter().map(f).collect();
    }
    let items: Vec<T> = items.into_iter().collect();
    install(|| items.into_par_iter().map(f).collect::<Vec<_>>().into_iter().collect())
}

/// The value of `cell`, made if need be. Threads that race here each make one: none waits, because
/// a rayon worker that held a lock could steal a task that needs it.
pub(crate) fn get_or_make<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}

/// [`get_or_make`], for a value that cannot fail.
pub(crate) fn get_or_compute<T>(cell: &OnceLock<T>, compute: impl FnOnce() -> T) -> &T {
    get_or_make(cell, || Ok(compute())).expect("it cannot fail")
}
