//! Telling identical rows apart, by numbering them across all shards.

use std::borrow::Cow;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytemuck::Pod;
use rayon::prelude::*;

use crate::collective::Communicator;
use crate::error::Result;
use crate::memory::Memory;
use crate::numeric::random::{derive, mix};
use crate::parallel::vectors::TASK_ITEMS;

/// The slots for each row in the table that finds the hashes which may repeat.
const SLOTS_PER_ROW: usize = 16;

/// About the bytes that a row takes meanwhile.
const ROW_BYTES: usize = 24;

/// Changes each of `hashes` that an earlier row has too into one of its own, and gives those rows.
///
/// Rows are in the order of their `entry`, which is given a row and its hash, and starts with that hash.
/// Rows with equal entries must be interchangeable.
pub(crate) fn number_repeats<const N: usize>(
    hashes: &mut [u64],
    entry: impl Fn(usize, u64) -> [u64; N] + Sync,
    shards: &Communicator,
    memory: &Memory,
) -> Result<Vec<bool>>
where
    [u64; N]: Pod,
{
    let mut parts = [(hashes.len() * ROW_BYTES).div_ceil(memory.working_bytes()).max(1) as u64];
    shards.all_reduce_max(&mut parts)?;
    let ([parts], mut is_repeat) = (parts, vec![false; hashes.len()]);
    for part in 0..parts {
        let is_in_part = |row: usize| !is_repeat[row] && mix(hashes[row]) % parts == part;
        let rows = (parts > 1).then(|| memory.positions(hashes.len(), is_in_part)).transpose()?;
        let own: Cow<[u64]> = match &rows {
            Some(rows) => rows.par_iter().map(|&row| hashes[row]).collect::<Vec<_>>().into(),
            None => hashes[..].into(),
        };
        let marks = shards.at_owners(&own, |&hash| hash, |all| Ok(may_repeat(all)))?;
        let mut suspects = memory.positions(marks.len(), |at| marks[at] == 1)?;
        if let Some(rows) = rows {
            suspects.iter_mut().for_each(|at| *at = rows[*at]);
        }
        let entries = memory.collect(suspects.par_iter().map(|&row| entry(row, hashes[row])))?;
        let numbers =
            shards.at_owners(&entries, |entry| entry[0], |all| occurrences(all, memory))?;
        for (&row, number) in suspects.iter().zip(numbers).filter(|(_, number)| *number > 0) {
            (hashes[row], is_repeat[row]) = (derive(hashes[row], number.into()), true);
        }
    }
    Ok(is_repeat)
}

/// For each of `entries`, how many come before it that start with the same hash.
fn occurrences<const N: usize>(entries: &[[u64; N]], memory: &Memory) -> Result<Vec<u32>> {
    let mut order = memory.collect(entries.par_iter().enumerate().map(|(at, it)| (it[0], at)))?;
    order.par_sort_unstable_by(|a, b| {
        a.0.cmp(&b.0).then_with(|| (&entries[a.1][1..], a.1).cmp(&(&entries[b.1][1..], b.1)))
    });
    let mut numbers = vec![0; entries.len()];
    for identical in order.chunk_by(|a, b| a.0 == b.0) {
        (1..).zip(&identical[1..]).for_each(|(number, &(_, at))| numbers[at] = number);
    }
    Ok(numbers)
}

/// 1 for every hash that repeats, and for a few others. Sorting these costs far less than sorting all.
fn may_repeat(hashes: &[u64]) -> Vec<u8> {
    // A slot is two bits: that it has been met, and that it has been met again.
    let words = (hashes.len() * SLOTS_PER_ROW).div_ceil(32);
    let table: Vec<_> = (0..words).map(|_| AtomicU64::new(0)).collect();
    let slot = |&hash: &u64| (&table[(hash >> 6) as usize % words], 1 << (hash & 62));
    let slots = hashes.par_iter().with_min_len(TASK_ITEMS).map(slot);
    slots.clone().for_each(|(word, met)| {
        if word.fetch_or(met, Relaxed) & met != 0 {
            word.fetch_or(met << 1, Relaxed);
        }
    });
    slots.map(|(word, met)| u8::from(word.load(Relaxed) & met << 1 != 0)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::Limit;

    #[test]
    fn copies_are_numbered_in_the_order_of_their_entries_in_any_number_of_parts() {
        const ROWS: u64 = 20_000;
        for limit in [0, usize::MAX] {
            let memory = Memory::new(Limit::Given(limit), None, None);
            let mut hashes = Vec::from_iter((0..ROWS).map(|row| mix(row / 3)));
            let backwards = |row: usize, hash| [hash, !(row as u64)];
            let repeats = number_repeats(&mut hashes, backwards, Communicator::LOCAL, &memory);
            for ((row, hash), is_repeat) in (0..ROWS).zip(hashes).zip(repeats.unwrap()) {
                let (first, later) = (mix(row / 3), (row / 3 * 3 + 2).min(ROWS - 1) - row);
                assert_eq!(hash, if later == 0 { first } else { derive(first, later) });
                assert_eq!(is_repeat, later > 0);
            }
        }
    }
}
