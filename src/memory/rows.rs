//! Arrays with an element for each row, which all threads fill. They go to disk beyond the limit.

use std::mem::MaybeUninit;
use std::ops::Range;

use bytemuck::Zeroable;
use rayon::prelude::*;

use super::{Memory, Stored, Use, visited};
use crate::error::Result;
use crate::parallel::vectors::{self, TASK_ITEMS};

/// Work is not divided into parts of fewer bytes than this.
const LEAST_WORKING_BYTES: usize = 1 << 16;

/// `items`, each of which is [`visited`].
fn watched<T: Send>(
    items: impl IndexedParallelIterator<Item = T>,
) -> impl IndexedParallelIterator<Item = T> {
    items.enumerate().inspect(|(at, _)| visited(*at)).map(|(_, item)| item)
}

impl Memory {
    /// `len` zeros.
    pub fn zeros<T: Zeroable + Send>(&self, len: usize) -> Result<Stored<T>> {
        match self.lease(Use::Rows, len.saturating_mul(size_of::<T>())) {
            Some(lease) => Ok(Stored::resident(vectors::zeros(len), lease)),
            None => self.zeros_on_disk(len),
        }
    }

    /// The `items`, each of which is quick to make.
    pub fn collect<T: Send>(
        &self,
        items: impl IndexedParallelIterator<Item = T>,
    ) -> Result<Stored<T>> {
        const { assert!(!std::mem::needs_drop::<T>()) };
        let (len, bytes) = (items.len(), items.len().saturating_mul(size_of::<T>()));
        if let Some(lease) = self.lease(Use::Rows, bytes) {
            let values = if self.has_spilled() {
                vectors::collect(watched(items))
            } else {
                vectors::collect(items)
            };
            return Ok(Stored::resident(values, lease));
        }
        let region = self.region(bytes)?;
        // SAFETY: the region has room for them, is aligned for any type, and is not yet shared.
        let places = unsafe {
            std::slice::from_raw_parts_mut(region.start().cast::<MaybeUninit<T>>().as_ptr(), len)
        };
        let pairs = places.par_iter_mut().zip(watched(items)).with_min_len(TASK_ITEMS);
        let written = pairs.map(|(place, item)| _ = place.write(item)).count();
        assert_eq!(written, len);
        // SAFETY: every place has been written.
        Ok(unsafe { Stored::spilled(region, len) })
    }

    /// `first`, and then `second`.
    pub fn concat<T: Copy + Send + Sync>(&self, first: &[T], second: &[T]) -> Result<Stored<T>> {
        self.collect(first.par_iter().chain(second).copied())
    }

    /// The numbers below `count` that are chosen, ascending.
    pub fn positions(
        &self,
        count: usize,
        is_chosen: impl Fn(usize) -> bool + Sync,
    ) -> Result<Stored<usize>> {
        let chosen = |task: usize| {
            visited(task * TASK_ITEMS);
            (task * TASK_ITEMS..count.min((task + 1) * TASK_ITEMS)).filter(|&at| is_chosen(at))
        };
        let tasks = (0..count.div_ceil(TASK_ITEMS)).into_par_iter();
        let lengths: Vec<usize> = tasks.map(|task| chosen(task).count()).collect();
        let mut positions = self.zeros(lengths.iter().sum())?;
        let parts = vectors::split(&mut positions, lengths).into_par_iter();
        parts.enumerate().for_each(|(task, part)| {
            part.iter_mut().zip(chosen(task)).for_each(|(place, at)| *place = at);
        });
        Ok(positions)
    }

    /// The element of `source` at each of `positions`.
    pub fn take<T: Copy + Zeroable + Send + Sync>(
        &self,
        source: &[T],
        positions: &[usize],
    ) -> Result<Stored<T>> {
        self.gather(source, positions.par_iter().copied(), |value| value)
    }

    /// [`Self::take`], with each element converted. A position beyond `source` gives zero.
    pub fn gather<S: Copy + Sync, T: Zeroable + Send>(
        &self,
        source: &[S],
        positions: impl IndexedParallelIterator<Item = usize> + Clone,
        convert: impl Fn(S) -> T + Sync,
    ) -> Result<Stored<T>> {
        let windows = self.windows::<S>(source.len());
        if windows.len() <= 1 {
            let value = |at: usize| source.get(at).map_or_else(T::zeroed, |&it| convert(it));
            return self.collect(positions.map(value));
        }
        let mut values = self.zeros(positions.len())?;
        for window in windows {
            let pairs =
                values.par_iter_mut().zip(watched(positions.clone())).with_min_len(TASK_ITEMS);
            let within = pairs.filter(|(_, at)| window.contains(at));
            within.for_each(|(value, at)| *value = convert(source[at]));
        }
        Ok(values)
    }

    /// For each number below `count`, its place among `positions`, or else one beyond them all.
    pub fn places(&self, positions: &[usize], count: usize) -> Result<Stored<usize>> {
        let mut places = self.collect(rayon::iter::repeat_n(positions.len(), count))?;
        for window in self.windows::<usize>(count) {
            let all = positions.iter().enumerate().inspect(|(place, _)| visited(*place));
            let within = all.filter(|(_, at)| window.contains(at));
            within.for_each(|(place, &at)| places[at] = place);
        }
        Ok(places)
    }

    /// The parts in which to visit `len` values out of order. Once some may be on disk, each part is
    /// small enough to stay in memory meanwhile.
    fn windows<T>(&self, len: usize) -> Vec<Range<usize>> {
        let step = if self.has_spilled() { self.working_bytes() / size_of::<T>() } else { len };
        (0..len).step_by(step.max(1)).map(|start| start..len.min(start + step)).collect()
    }

    /// The most bytes that a step should take without counting them.
    pub fn working_bytes(&self) -> usize {
        (self.limit().unwrap_or(usize::MAX) / 32).max(LEAST_WORKING_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::Limit;

    #[test]
    fn arrays_are_the_same_in_memory_and_on_disk() {
        for limit in [0, usize::MAX] {
            let memory = Memory::new(Limit::Given(limit), None, None);
            for count in [0, 1, TASK_ITEMS, 20 * TASK_ITEMS + 3] {
                let is_chosen = |at: usize| at % 7 != 3 && at / TASK_ITEMS != 2;
                let mut chosen = memory.positions(count, is_chosen).unwrap();
                assert!(chosen.iter().copied().eq((0..count).filter(|&at| is_chosen(at))));
                assert_eq!(chosen.spilled_bytes() > 0, limit == 0 && count > 0);

                fastrand::Rng::with_seed(1).shuffle(&mut chosen);
                let places = memory.places(&chosen, count).unwrap();
                let back = memory.take(&chosen, &places).unwrap();
                assert!((0..count).all(|at| back[at] == if is_chosen(at) { at } else { 0 }));
            }
        }
    }
}
