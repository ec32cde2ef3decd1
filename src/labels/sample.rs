//! A sample of the rows of all shards, which does not depend on their order or on their shards.
//!
//! The rows are ordered by a hash, and taken at equal steps. So a row that has many copies is taken in
//! proportion, where a draw by hash would take all of them or none.

use rayon::prelude::*;

use crate::collective::Communicator;
use crate::data::block::{FeatureValues, ValueBlock};
use crate::data::table::FeatureTable;
use crate::error::Result;
use crate::memory::Memory;
use crate::parallel;

/// The keys of many rows are first counted in this many cells, and only some cells' are sorted.
const CELLS: usize = 1 << 16;

pub(crate) struct RowSample<'a> {
    /// The size of the whole sample.
    pub len: usize,
    /// This shard's rows of it, ascending. One may be there several times.
    pub rows: Vec<usize>,
    /// The place of each in the whole sample.
    places: Vec<u32>,
    communicator: &'a Communicator,
}

impl<'a> RowSample<'a> {
    /// Up to `most` of the eligible rows. Rows with equal `keys` must be alike in all that is gathered.
    pub fn draw(
        keys: &[u64],
        is_eligible: impl Fn(usize) -> bool + Sync,
        most: usize,
        communicator: &'a Communicator,
        memory: &Memory,
    ) -> Result<Self> {
        let cells = if communicator.total(keys.len())? > CELLS { CELLS } else { 1 };
        let cell = |row: usize| (keys[row] >> 48) as usize & (cells - 1);
        let share = keys.len().div_ceil(parallel::threads()).max(4 * CELLS);
        let count = |start: usize| {
            let mut counts = vec![0_u64; cells];
            let rows = start..keys.len().min(start + share);
            rows.filter(|&row| is_eligible(row)).for_each(|row| counts[cell(row)] += 1);
            counts
        };
        let mut counts = vec![0; cells];
        for part in parallel::map((0..keys.len()).step_by(share), keys.len(), count) {
            counts.iter_mut().zip(part).for_each(|(count, more)| *count += more);
        }
        communicator.all_reduce_sum(&mut counts)?;

        let (is_wanted, ranks) = wanted_cells(&counts, most);
        let rows = memory.positions(keys.len(), |row| is_wanted[cell(row)] && is_eligible(row))?;
        let mut sorted = memory.collect(rows.par_iter().map(|&row| (keys[row], row)))?;
        drop(rows);
        sorted.par_sort_unstable();
        let own_row = |key: u64| Some(sorted[sorted.binary_search_by_key(&key, |it| it.0).ok()?].1);
        let chosen = keys_at(&ranks, &sorted, communicator)?.into_iter().zip(0..);
        let mut own =
            Vec::from_iter(chosen.filter_map(|(key, place)| Some((own_row(key)?, place))));
        own.sort_unstable();
        let (rows, places) = own.into_iter().unzip();
        Ok(Self { len: ranks.len(), rows, places, communicator })
    }

    /// The features of the whole sample, of which `table` has this shard's rows.
    pub fn features(&self, table: &FeatureTable) -> Result<ValueBlock> {
        let own = table.take(&self.rows, &Memory::default())?.readable_on(None)?;
        let own = ValueBlock::read(&own);
        let cycles = 4 * own.size();
        let entries = parallel::map(&own.features, cycles, |values| self.placed(values.present()));
        let shards = self.communicator.all_gather(entries)?;
        let join = |(id, own): (usize, &FeatureValues)| {
            let entries = shards.iter().flat_map(|shard| &shard[id]);
            let entries = entries.map(|&(place, bits)| (place, f64::from_bits(bits)));
            let mut entries = Vec::from_iter(entries);
            if let FeatureValues::Dense(_) = own {
                return FeatureValues::Dense(FeatureValues::Sparse(entries).dense(self.len).into());
            }
            entries.sort_unstable_by_key(|it| it.0);
            entries.dedup_by_key(|it| it.0);
            FeatureValues::Sparse(entries)
        };
        let features = parallel::map(own.features.iter().enumerate(), cycles, join);
        Ok(ValueBlock { rows: self.len, features })
    }

    /// A number for each row of the whole sample, from those of this shard's [rows](Self::rows).
    pub fn numbers(&self, own: impl Iterator<Item = f64>) -> Result<Vec<f64>> {
        let mut all = vec![f64::NAN; self.len];
        let shards = self.communicator.all_gather(self.placed((0..).zip(own)))?;
        for (place, bits) in shards.into_iter().flatten() {
            all[place as usize] = f64::from_bits(bits);
        }
        Ok(all)
    }

    /// Each value's place in the whole sample, and its bits. The two zeros hash alike, so they are made one.
    fn placed(&self, values: impl Iterator<Item = (u32, f64)>) -> Vec<(u32, u64)> {
        values.map(|(at, value)| (self.places[at as usize], (value + 0.0).to_bits())).collect()
    }
}

/// Whether each cell has a row of a sample of up to `most`, and the rank of each among those cells' rows.
fn wanted_cells(counts: &[u64], most: usize) -> (Vec<bool>, Vec<u64>) {
    let total: u64 = counts.iter().sum();
    let len = total.min(most as u64);
    let mut steps = (0..len).map(|step| (2 * step + 1) * total / (2 * len)).peekable();
    let (mut ranks, mut end, mut skipped) = (Vec::new(), 0, 0);
    let is_wanted = |&count: &u64| {
        let before = ranks.len();
        end += count;
        ranks.extend(std::iter::from_fn(|| Some(steps.next_if(|&rank| rank < end)? - skipped)));
        skipped += if ranks.len() == before { count } else { 0 };
        ranks.len() > before
    };
    (counts.iter().map(is_wanted).collect(), ranks)
}

/// The key at each of `ranks` among those of all shards, of which this one's are `sorted`.
fn keys_at(ranks: &[u64], sorted: &[(u64, usize)], shards: &Communicator) -> Result<Vec<u64>> {
    if !shards.is_distributed() {
        return Ok(ranks.iter().map(|&rank| sorted[rank as usize].0).collect());
    }
    let mut keys = vec![0; ranks.len()];
    for bit in (0..u64::BITS).rev().map(|bit| 1 << bit) {
        let below = |key: &u64| sorted.partition_point(|it| it.0 < key | bit) as u64;
        let mut counts = Vec::from_iter(keys.iter().map(below));
        shards.all_reduce_sum(&mut counts)?;
        for ((key, count), &rank) in keys.iter_mut().zip(counts).zip(ranks) {
            *key |= if count <= rank { bit } else { 0 };
        }
    }
    Ok(keys)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numeric::random::mix;

    #[test]
    fn copies_are_taken_in_proportion_and_only_eligible_rows() {
        for rows in [900, 3 * CELLS] {
            // A third of the rows are one.
            let key = |row: usize| mix(if row.is_multiple_of(3) { 0 } else { row as u64 });
            let keys = Vec::from_iter((0..rows).map(key));
            let draw = || {
                RowSample::draw(
                    &keys,
                    |row| row % 2 == 0,
                    300,
                    Communicator::LOCAL,
                    &Memory::default(),
                )
            };
            let sample = parallel::install(draw).unwrap();
            assert_eq!((sample.len, sample.rows.len()), (300, 300));
            assert!(sample.rows.iter().all(|row| row % 2 == 0));
            let copies = sample.rows.iter().filter(|&row| row % 3 == 0).count();
            assert!((99..=101).contains(&copies), "{copies}");
        }
    }
}
