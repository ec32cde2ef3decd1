//! Counting the distinct values of a column, or the distinct keys of a map.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use rayon::prelude::*;

use super::lookup::{Key, KeyMap, OwnedKey, map_keys};
use crate::collective::Communicator;
use crate::data::fields::{ColumnShape, LeafArray, LeafColumn, ValueKind};
use crate::data::limits::{MAX_CATEGORIES, MAX_FEATURES};
use crate::data::row_ranges::{RANGE_ROWS, RowRange, pieces};
use crate::data::sparse::MapEntries;
use crate::error::{Result, bail};
use crate::parallel::{self, try_map};

/// About how many of the threads' counts one task merges.
const PART_ENTRIES: usize = 1 << 16;

#[derive(Default)]
pub(in crate::data) struct ValueCounts {
    slots: KeyMap,
    counts: Vec<u64>,
}

impl ValueCounts {
    #[inline(always)]
    fn slot(&mut self, key: Key) -> u32 {
        match self.slots.get(key) {
            Some(slot) => slot,
            None => self.new_slot(key),
        }
    }

    #[cold]
    fn new_slot(&mut self, key: Key) -> u32 {
        let slot = self.counts.len() as u32;
        self.slots.insert(key, slot);
        self.counts.push(0);
        slot
    }

    pub fn count(&mut self, key: Key) {
        let slot = self.slot(key);
        self.counts[slot as usize] += 1;
    }

    fn add(&mut self, leaf: &LeafColumn, cells: &LeafArray, rows: Range<usize>) -> Result<()> {
        let slots = map_keys(
            &leaf.name,
            cells,
            rows,
            u32::MAX,
            #[inline(always)]
            |key| Ok(self.slot(key)),
        )?;
        for slot in slots {
            if let Some(count) = self.counts.get_mut(slot as usize) {
                *count += 1;
            }
        }
        Ok(())
    }
}

fn check_count(leaf: &LeafColumn, count: usize) -> Result<()> {
    let (limit, what) = match leaf.shape {
        ColumnShape::Map(_) => (MAX_FEATURES, "keys"),
        _ => (MAX_CATEGORIES, "values"),
    };
    if count > limit {
        let name = &leaf.name;
        bail!(Data, "column '{name}' has over {limit} distinct {what}, the limit: exclude it");
    }
    Ok(())
}

/// Each distinct value of a scalar leaf, or key of a map, with its count. They ascend.
pub(in crate::data) fn count_values(
    leaf: &LeafColumn,
    kind: ValueKind,
    cells: &[LeafArray],
    communicator: &Communicator,
) -> Result<Vec<(OwnedKey, u64)>> {
    count_keys(leaf, kind, cells, communicator, |counts, cells, rows| match leaf.shape {
        ColumnShape::Map(_) => {
            let entries = MapEntries::new(cells, rows);
            counts.add(leaf, &entries.keys(), 0..entries.len())
        }
        _ => counts.add(leaf, cells, rows),
    })
}

/// Each distinct key that `add` counts in some rows of `cells`, with its count in all shards. They ascend.
pub(in crate::data) fn count_keys(
    leaf: &LeafColumn,
    kind: ValueKind,
    cells: &[LeafArray],
    communicator: &Communicator,
    add: impl Fn(&mut ValueCounts, &LeafArray, Range<usize>) -> Result<()> + Sync,
) -> Result<Vec<(OwnedKey, u64)>> {
    let count = |pieces: &[RowRange]| {
        let mut counts = ValueCounts::default();
        for RowRange { batch, rows } in pieces {
            add(&mut counts, &cells[*batch], rows.clone())?;
            check_count(leaf, counts.counts.len())?;
        }
        Ok(counts)
    };
    let lengths = || cells.iter().map(|cells| cells.array.len());
    let (pieces, large) = (pieces(lengths()), lengths().sum::<usize>() > RANGE_ROWS);
    let threads = if large { parallel::threads() } else { 1 };
    let shares = pieces.chunks(pieces.len().div_ceil(threads).max(1));
    let shares = try_map(shares, large, count)?;

    // Many values are merged in parts, each of which has a table that fits a core's cache.
    let entries: usize = shares.iter().map(|share| share.counts.len()).sum();
    let (parts, many) = (entries.div_ceil(PART_ENTRIES).max(1), entries > PART_ENTRIES);
    let hasher = FixedState::default();
    let dealt = try_map(&shares, many, |share| {
        let mut dealt = vec![Vec::new(); parts];
        for (key, slot) in share.slots.iter() {
            dealt[hasher.hash_one(key) as usize % parts].push((key, share.counts[slot as usize]));
        }
        Ok(dealt)
    })?;
    let own = try_map(0..parts, many, |part| {
        let mut totals = HashMap::<Key, u64>::default();
        for &(key, count) in dealt.iter().flat_map(|share| &share[part]) {
            *totals.entry(key).or_default() += count;
        }
        Ok(Vec::from_iter(totals.into_iter().map(|(key, count)| (key.to_owned(kind), count))))
    })?;
    let own: Vec<_> = own.into_iter().flatten().collect();
    check_count(leaf, own.len())?;
    let mut values: Vec<_> = communicator.all_gather(own)?.into_iter().flatten().collect();
    if many {
        parallel::install(|| {
            values.par_sort_unstable();
            Ok(())
        })?;
    } else {
        values.sort_unstable();
    }
    values.dedup_by(|later, first| {
        let is_same = later.0 == first.0;
        first.1 += if is_same { later.1 } else { 0 };
        is_same
    });
    check_count(leaf, values.len()).map(|()| values)
}
