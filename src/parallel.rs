//! Sharing work among threads, when there is enough of it.

use rayon::prelude::*;

use crate::error::Result;

/// About the cycles below which work ends sooner than another thread wakes.
const LEAST_SHARED_CYCLES: usize = 1 << 17;

/// `f` of each item: on the thread pool, unless all together take too few `cycles` for that.
pub(crate) fn map<T: Send, U: Send>(
    items: impl IntoIterator<Item = T>,
    cycles: usize,
    f: impl Fn(T) -> U + Send + Sync,
) -> Vec<U> {
    let items: Vec<T> = items.into_iter().collect();
    match items.len() > 1 && cycles >= LEAST_SHARED_CYCLES && rayon::current_num_threads() > 1 {
        true => items.into_par_iter().map(f).collect(),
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
    let results: Vec<Result<U>> = items.into_par_iter().map(f).collect();
    results.into_iter().collect()
}
