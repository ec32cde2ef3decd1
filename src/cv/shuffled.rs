//! Folds at random: each row is in one, and the others are trained on. None of this depends on the
//! order of the rows.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use foldhash::HashMap;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use crate::data::fields::ValueKind;
use crate::data::identifiers::is_identifier;
use crate::error::{Result, bail};
use crate::labels::roles::Role;
use crate::labels::scan;
use crate::numeric::random::derive;

/// Keeps these draws apart from those of the trees and of the validation rows.
const STREAM: u64 = 0x666f_6c64;

/// By row, a hash of every column of single values, so that the choice of features does not change
/// the folds. Identifiers do not count, so an input has the folds that it would have without them.
/// Nor do the `ignored` columns.
pub(super) fn fingerprints(
    schema: &Schema,
    ignored: &[String],
    batches: &[RecordBatch],
) -> Result<Vec<u64>> {
    let (mut described, mut identifiers) = (Vec::new(), Vec::new());
    for (position, field) in schema.fields().iter().enumerate() {
        let (column, data_type) = (field.name().clone(), field.data_type().clone());
        if ValueKind::of(&data_type).is_some() && !ignored.contains(&column) {
            let role = Role { parameter: "input", column, position, data_type };
            match is_identifier(schema, position, batches)? {
                true => identifiers.push(role),
                false => described.push(role),
            }
        }
    }
    let mut hashes = hash_rows(&described, batches)?;
    // Rows with equal hashes are alike only if the input has no lists, maps or structs.
    if described.len() + identifiers.len() + ignored.len() == schema.fields().len() {
        number_equal_rows(&mut hashes, &hash_rows(&identifiers, batches)?);
    }
    Ok(hashes)
}

/// Gives different hashes to rows that are alike, in the order of their `identifiers`. Which of them is
/// in which fold then does not depend on the order of the input.
fn number_equal_rows(hashes: &mut [u64], identifiers: &[u64]) {
    let mut order: Vec<_> =
        (0..hashes.len()).map(|row| (hashes[row], identifiers[row], row)).collect();
    order.par_sort_unstable();
    for equal in order.chunk_by(|a, b| a.0 == b.0) {
        for (number, &(hash, _, row)) in equal.iter().enumerate().skip(1) {
            hashes[row] = derive(hash, number as u64);
        }
    }
}

/// By row, a hash of the names and values of `columns`, in any order.
fn hash_rows(columns: &[Role], batches: &[RecordBatch]) -> Result<Vec<u64>> {
    let of_batch = |batch: &RecordBatch| {
        let mut hashes = vec![0_u64; batch.num_rows()];
        for role in columns {
            let name = xxh3_64(role.column.as_bytes());
            let values = scan::identities(role, std::slice::from_ref(batch))?;
            for (hash, value) in hashes.iter_mut().zip(values) {
                *hash = hash.wrapping_add(derive(name, value));
            }
        }
        Ok(hashes)
    };
    Ok(batches.par_iter().map(of_batch).collect::<Result<Vec<_>>>()?.concat())
}

/// Each row's fold. The rows of each of the `strata` are shuffled and dealt in turn, so the folds'
/// counts of them differ by at most one. `keys` order the rows that have the same fingerprint.
pub(super) fn rows(
    strata: &[u32],
    (fingerprints, keys): (&[u64], &[u64]),
    count: usize,
    seed: u64,
) -> Result<Vec<u32>> {
    if strata.len() < count {
        bail!(Data, "there are {count} folds, and only {} rows: lower folds", strata.len());
    }
    let stream = derive(STREAM, seed);
    let place = |row: usize| {
        (strata[row], derive(stream, fingerprints[row]), derive(stream, keys[row]), row)
    };
    let mut order: Vec<_> = (0..strata.len()).into_par_iter().map(place).collect();
    order.par_sort_unstable();
    let mut folds = vec![0; strata.len()];
    for (turn, (.., row)) in order.into_iter().enumerate() {
        folds[row] = (turn % count) as u32;
    }
    Ok(folds)
}

/// Each row's fold. The units, which are the values of `by`, go to the emptiest fold, the largest first.
pub(super) fn units(by: &Role, units: &[u64], count: usize, seed: u64) -> Result<Vec<u32>> {
    let mut sizes = HashMap::<u64, usize>::default();
    units.iter().for_each(|&unit| *sizes.entry(unit).or_default() += 1);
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
