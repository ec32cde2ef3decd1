//! Sorting on all threads from the first step, which a quicksort's partitions leave to one: items are
//! dealt into ranges of their keys, and each range is then sorted in one core's cache.

use std::borrow::Cow;

use bytemuck::Zeroable;
use rayon::prelude::*;

use crate::error::Result;
use crate::memory::{Memory, Stored, touched, visited};
use crate::parallel::threads;
use crate::parallel::vectors::{TASK_ITEMS, split};

/// A range's number takes a byte.
const MOST_RANGES: usize = 256;

/// About the items that sort within a core's cache.
const RANGE_ITEMS: usize = 1 << 14;

/// The keys that are drawn for each range, to find where it ends.
const DRAWS: usize = 16;

/// Items in the order of their ranges. Equal keys are in one range.
pub(crate) struct Dealt<T> {
    pub items: Stored<T>,
    lengths: Vec<usize>,
    /// The most items that a range may have, to be copied as it is sorted.
    copied: usize,
}

impl<T: Zeroable + Send> Dealt<T> {
    /// Deals so many items, of which `key` and `item` are given the position.
    pub fn new<K: Ord + Sync>(
        count: usize,
        key: impl Fn(usize) -> K + Sync,
        item: impl Fn(usize) -> T + Sync,
        memory: &Memory,
    ) -> Result<Self> {
        let for_threads = (count / TASK_ITEMS).min(2 * threads());
        let ranges = count.div_ceil(RANGE_ITEMS).max(for_threads).min(MOST_RANGES);
        let copied = memory.working_bytes() / size_of::<T>() / threads();
        if ranges <= 1 {
            return Ok(Self {
                items: Vec::from_iter((0..count).map(item)).into(),
                lengths: vec![count],
                copied,
            });
        }
        let step = count / (ranges * DRAWS);
        let mut drawn = Vec::from_iter((0..ranges * DRAWS).map(|draw| key(draw * step)));
        drawn.sort_unstable();
        let bounds: Vec<K> = drawn.into_iter().step_by(DRAWS).skip(1).collect();

        let share = count.div_ceil(threads()).max(TASK_ITEMS);
        let mut numbers = memory.zeros::<u8>(count)?;
        let count_share = |(at, numbers): (usize, &mut [u8])| {
            let mut counts = vec![0; ranges];
            for (position, number) in (at * share..).zip(numbers) {
                visited(position);
                let key = key(position);
                *number = bounds.partition_point(|bound| *bound < key) as u8;
                counts[usize::from(*number)] += 1;
            }
            counts
        };
        let counts: Vec<_> = numbers.par_chunks_mut(share).enumerate().map(count_share).collect();
        let of_range = |range: usize| counts.iter().map(move |of_share| of_share[range]);

        let mut items = memory.zeros(count)?;
        let mut places = Vec::from_iter(counts.iter().map(|_| Vec::new()));
        for (at, part) in split(&mut items, (0..ranges).flat_map(of_range)).into_iter().enumerate()
        {
            places[at % counts.len()].push(part.iter_mut());
        }
        numbers.par_chunks(share).zip(places).enumerate().for_each(
            |(at, (numbers, mut places))| {
                for (position, &number) in (at * share..).zip(numbers) {
                    visited(position);
                    *places[usize::from(number)].next().expect("it was counted") = item(position);
                }
            },
        );
        Ok(Self {
            items,
            lengths: (0..ranges).map(|range| of_range(range).sum()).collect(),
            copied,
        })
    }

    /// The items of each range, in the order of their positions.
    pub fn ranges(&mut self) -> Vec<&mut [T]> {
        split(&mut self.items, self.lengths.iter().copied())
    }
}

impl<T: Copy + Zeroable + Send> Dealt<T> {
    /// `f` of the position of each range and of its items, sorted by `key`.
    pub fn map_sorted<U: Send>(
        &mut self,
        key: impl Fn(&T) -> u64 + Sync,
        f: impl Fn(usize, &[T]) -> U + Sync,
    ) -> Vec<U> {
        let copied = self.copied;
        let of_range = |(at, items): (usize, &mut [T])| {
            touched(size_of_val(items));
            // Equal keys are in one range, which may so have most of the items.
            let sorted: Cow<[T]> = if items.len() <= copied {
                sorted_by_key(items, &key).into()
            } else {
                items.sort_unstable_by_key(&key);
                (&*items).into()
            };
            f(at, &sorted)
        };
        self.ranges().into_par_iter().enumerate().with_max_len(1).map(of_range).collect()
    }
}

/// A sorted copy of `items`. They are dealt by the leading bits in which their keys differ, which leaves
/// few to compare if the keys are spread evenly, as they are in a narrow range.
fn sorted_by_key<T: Copy>(items: &[T], key: impl Fn(&T) -> u64) -> Vec<T> {
    let (least, most) = items
        .iter()
        .map(&key)
        .fold((u64::MAX, 0), |(least, most), it| (it.min(least), it.max(most)));
    let mut sorted = items.to_vec();
    if least >= most {
        return sorted;
    }
    let shift = (most - least).ilog2().saturating_sub(items.len().ilog2());
    let digit = |item: &T| ((key(item) - least) >> shift) as usize;
    let mut ends = vec![0; ((most - least) >> shift) as usize + 2];
    items.iter().for_each(|item| ends[digit(item) + 1] += 1);
    (1..ends.len()).for_each(|at| ends[at] += ends[at - 1]);
    for item in items {
        let end = &mut ends[digit(item)];
        sorted[*end] = *item;
        *end += 1;
    }
    if shift > 0 {
        sorted
            .chunk_by_mut(|a, b| digit(a) == digit(b))
            .for_each(|it| it.sort_unstable_by_key(&key));
    }
    sorted
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::Limit;

    #[test]
    fn sorted_ranges_are_the_sorted_items() {
        let mut random = fastrand::Rng::with_seed(3);
        for count in [0, 1, 500, TASK_ITEMS + 1, 9 * TASK_ITEMS + 5] {
            // Keys that differ everywhere, in a few low bits, at both ends, and nowhere.
            for varying in [u64::MAX, 0x3ff, 0x8000_0000_0000_00ff, 0] {
                let mut keys = Vec::from_iter((0..count).map(|_| random.u64(..) & varying));
                let memory =
                    Memory::new(Limit::Given(if count % 2 == 0 { 1 << 30 } else { 0 }), None, None);
                let mut dealt = Dealt::new(count, |at| keys[at], |at| keys[at], &memory).unwrap();
                let mut ranges = dealt.map_sorted(|&key| key, |_, range| range.to_vec());
                ranges.retain(|range| !range.is_empty());
                assert!(ranges.windows(2).all(|pair| pair[0].last() < pair[1].first()));
                keys.sort_unstable();
                assert_eq!(ranges.concat(), keys, "{count} keys, varying in {varying:x}");
            }
        }
    }
}
