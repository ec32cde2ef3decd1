//! Folds at random: each row is in one, and the others are trained on. None of this depends on the
//! order of the rows.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use foldhash::HashMap;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use crate::collective::Communicator;
use crate::data::fields::ValueKind;
use crate::data::identifiers::is_identifier;
use crate::error::{Result, bail};
use crate::labels::repeats::number_repeats;
use crate::labels::roles::Role;
use crate::labels::scan;
use crate::labels::targets::Targets;
use crate::memory::{Memory, Stored};
use crate::numeric::random::derive;
use crate::parallel::vectors;

/// Keeps these draws apart from those of the trees and of the validation rows.
const STREAM: u64 = 0x666f_6c64;

/// By row, a hash of every column of single values, so that the choice of features does not change
/// the folds. Identifiers do not count, so an input has the folds that it would have without them.
/// Nor do the `ignored` columns.
pub(super) fn fingerprints(
    schema: &Schema,
    ignored: &[String],
    batches: &[RecordBatch],
    Targets { communicator, memory, .. }: &Targets,
) -> Result<Stored<u64>> {
    let (mut described, mut identifiers) = (Vec::new(), Vec::new());
    for (position, field) in schema.fields().iter().enumerate() {
        let (column, data_type) = (field.name().clone(), field.data_type().clone());
        if ValueKind::of(&data_type).is_some() && !ignored.contains(&column) {
            let role = Role { parameter: "input", column, position, data_type };
            match is_identifier(schema, position, batches, communicator)? {
                true => identifiers.push(role),
                false => described.push(role),
            }
        }
    }
    let mut hashes = hash_rows(&described, batches, memory)?;
    // Rows with equal hashes are alike only if the input has no lists, maps or structs.
    if described.len() + identifiers.len() + ignored.len() == schema.fields().len() {
        // In the order of their identifiers, so that the order of the input does not decide their folds.
        let identifiers = hash_rows(&identifiers, batches, memory)?;
        number_repeats(&mut hashes, |row, hash| [hash, identifiers[row]], communicator, memory)?;
    }
    Ok(hashes)
}

/// By row, a hash of the names and values of `columns`, in any order.
fn hash_rows(columns: &[Role], batches: &[RecordBatch], memory: &Memory) -> Result<Stored<u64>> {
    let mut all = memory.zeros(batches.iter().map(RecordBatch::num_rows).sum())?;
    let of_batch = |(hashes, batch): (&mut [u64], &RecordBatch)| {
        for role in columns {
            let name = xxh3_64(role.column.as_bytes());
            let values = scan::identify(role, batch.column(role.position))?;
            for (hash, value) in hashes.iter_mut().zip(values) {
                *hash = hash.wrapping_add(derive(name, value));
            }
        }
        Ok(())
    };
    let parts = vectors::split(&mut all, batches.iter().map(RecordBatch::num_rows));
    parts.into_par_iter().zip(batches).try_for_each(of_batch).map(|()| all)
}

/// Each row's fold. The rows of each of so many `strata` are shuffled and dealt in turn, so the folds'
/// counts of them differ by at most one. `keys` order the rows that have the same fingerprint.
pub(super) fn rows(
    (strata, stratum_count): (&[u32], usize),
    (fingerprints, keys): (&[u64], &[u64]),
    (count, seed): (usize, u64),
    Targets { communicator: shards, memory, .. }: &Targets,
) -> Result<Vec<u32>> {
    let rows = shards.total(strata.len())?;
    if rows < count {
        bail!(Data, "there are {count} folds, and only {rows} rows: lower folds");
    }
    let stream = derive(STREAM, seed);
    let place = |row: usize| {
        [strata[row].into(), derive(stream, fingerprints[row]), derive(stream, keys[row])]
    };
    // A shard deals one stretch of each stratum, from the turn at which the shards before it end.
    let deal = |places: &[[u64; 3]]| {
        let mut sizes = vec![0; stratum_count];
        places.iter().for_each(|place| sizes[place[0] as usize] += 1);
        let (of_shards, mut dealt) = (shards.all_gather_values::<usize>(&sizes)?, 0);
        let first_turn = |stratum: usize| {
            let sizes = of_shards.iter().map(|sizes| sizes[stratum]);
            let first = dealt + sizes.clone().take(shards.rank()).sum::<usize>();
            dealt += sizes.sum::<usize>();
            first
        };
        let mut turns = Vec::from_iter((0..stratum_count).map(first_turn));
        let mut order = memory.collect(places.par_iter().copied().zip(0..places.len()))?;
        order.par_sort_unstable();
        let mut folds = vec![0; places.len()];
        for &([stratum, ..], at) in order.iter() {
            folds[at] = (turns[stratum as usize] % count) as u32;
            turns[stratum as usize] += 1;
        }
        Ok(folds)
    };
    let places = memory.collect((0..strata.len()).into_par_iter().map(place))?;
    shards.at_owners(&places, |place| place[1], deal)
}

/// Each row's fold. The units, which are the values of `by`, go to the emptiest fold, the largest first.
pub(super) fn units(
    by: &Role,
    units: &[u64],
    (count, seed): (usize, u64),
    shards: &Communicator,
) -> Result<Vec<u32>> {
    let mut sizes = HashMap::<u64, u64>::default();
    units.iter().for_each(|&unit| *sizes.entry(unit).or_default() += 1);
    let own = Vec::from_iter(sizes.drain().map(<[u64; 2]>::from));
    for [unit, size] in shards.all_gather_values(&own)?.into_iter().flatten() {
        *sizes.entry(unit).or_default() += size;
    }
    if sizes.len() < count {
        bail!(
            Data,
            "there are {count} folds, and {by} has only {} values: lower folds",
            sizes.len()
        );
    }
    let (stream, mut sizes) = (derive(STREAM, seed), Vec::from_iter(sizes));
    sizes.par_sort_unstable_by_key(|&(unit, size)| (Reverse(size), derive(stream, unit)));
    let mut loads: BinaryHeap<_> = (0..count as u32).map(|fold| Reverse((0, fold))).collect();
    let mut folds = HashMap::default();
    for (unit, size) in sizes {
        let mut emptiest = loads.peek_mut().expect("there are folds");
        let Reverse((load, fold)) = &mut *emptiest;
        *load += size;
        folds.insert(unit, *fold);
    }
    Ok(units.par_iter().map(|unit| folds[unit]).collect())
}
