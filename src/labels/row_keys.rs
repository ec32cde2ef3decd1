//! The keys by which rows are drawn for validation.
//!
//! A row's key depends on its own values and label, and on no bin or other row, so it stays the
//! same when a model is continued, with or without more rows. Identical rows are numbered.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

use super::targets::Targets;
use crate::data::column::Column;
use crate::data::table::FeatureTable;
use crate::error::Result;
use crate::numeric::random::{derive, mix};
use crate::numeric::simd::vectorised;

/// The rows that are hashed together, whose hashes stay in the cache from one column to the next.
const BLOCK_ROWS: usize = 2048;

/// The slots for each row in the table that finds the hashes which may repeat.
const SLOTS_PER_ROW: usize = 16;

/// Each row's key. `mark` gives whatever else tells a row from those with the same values.
pub(super) fn row_keys<T: Ord>(
    table: &FeatureTable,
    targets: &Targets,
    mark: impl Fn(usize) -> T + Sync,
) -> Result<Vec<u64>> {
    let mut keys = row_hashes(table, Some(&targets.labels.column))?;
    // Identical rows are numbered in the order of what else they have, and not of the input.
    let others = |row: usize| {
        let of_row =
            [&targets.offsets, &targets.uppers].map(|all| Some(all.as_ref()?[row].to_bits()));
        (mark(row), targets.weight(row).to_bits(), of_row)
    };
    let mut repeated = possible_repeats(&keys);
    repeated.par_sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| others(a.1).cmp(&others(b.1))));
    for identical in repeated.chunk_by(|a, b| a.0 == b.0) {
        for (occurrence, &(hash, row)) in (1..).zip(&identical[1..]) {
            keys[row] = derive(hash, occurrence);
        }
    }
    Ok(keys)
}

/// Each row's hash of its features, and of any `labels`.
pub(crate) fn row_hashes(table: &FeatureTable, labels: Option<&Column>) -> Result<Vec<u64>> {
    let (mut hashes, table) = device_hashes(table)?;
    hashes.par_chunks_mut(BLOCK_ROWS).enumerate().for_each_init(
        || vec![0.0; BLOCK_ROWS],
        |values, (block, hashes)| hash_block(&table, labels, block * BLOCK_ROWS, values, hashes),
    );
    Ok(hashes)
}

/// Each row's hash of the features that a GPU holds, and a table of the others.
fn device_hashes(table: &FeatureTable) -> Result<(Vec<u64>, FeatureTable)> {
    let Some(parts) = table.device_parts() else {
        return Ok((vec![0; table.rows], table.clone().readable_on(None)?));
    };
    let dense = (0..).zip(&table.dense).filter(|(_, column)| column.is_some());
    let (keys, mut hashes) = (Vec::from_iter(dense.map(|(id, _)| derive(0, id))), Vec::new());
    for part in parts {
        hashes.push(part.rows.matrix.hashes(&part.rows.numbers, &part.columns, &keys)?);
    }
    let joined = hashes.into_iter().reduce(|first, second| [first, second].concat());
    Ok((joined.unwrap_or_default(), FeatureTable { dense: Vec::new(), ..table.clone() }))
}

/// Adds to `hashes` the values of the rows from `first` on. `values` is room for one column's.
fn hash_block(
    table: &FeatureTable,
    labels: Option<&Column>,
    first: usize,
    values: &mut [f64],
    hashes: &mut [u64],
) {
    let values = &mut values[..hashes.len()];
    let features = (0..).zip(&table.dense).filter_map(|(id, column)| Some((id, column.as_ref()?)));
    for (id, column) in features.chain(labels.map(|labels| (u64::MAX, labels))) {
        column.read::<f64>(first, values);
        add_column(derive(0, id), values, hashes);
    }
    let Some(sparse) = &table.sparse else { return };
    for (hash, ends) in hashes.iter_mut().zip(sparse.offsets[first..].windows(2)) {
        for entry in ends[0]..ends[1] {
            let column = derive(0, sparse.features[entry].into());
            *hash = hash.wrapping_add(value_hash(column, sparse.values[entry]));
        }
    }
}

/// What a value of `column` adds to its row's hash: nothing if it is missing, as in a map.
/// kernels/cuda/matrix.cu holds the same rule.
#[inline(always)]
fn value_hash(column: u64, value: f64) -> u64 {
    if value.is_nan() { 0 } else { mix((value + 0.0).to_bits() ^ column) }
}

vectorised!(
    fn add_column(column: u64, values: &[f64], hashes: &mut [u64]) {
        for (hash, &value) in hashes.iter_mut().zip(values) {
            *hash = hash.wrapping_add(value_hash(column, value));
        }
    }
);

/// The hash and position of every row whose hash repeats, and of a few others. Sorting these costs
/// far less than sorting all.
fn possible_repeats(hashes: &[u64]) -> Vec<(u64, usize)> {
    // A slot is two bits: that it has been met, and that it has been met again.
    let words = (hashes.len() * SLOTS_PER_ROW).div_ceil(32);
    let table: Vec<_> = (0..words).map(|_| AtomicU64::new(0)).collect();
    let slot = |hash: u64| (&table[(hash >> 5) as usize % words], 1 << (hash % 32 * 2));
    let hashes = hashes.par_iter().copied().with_min_len(BLOCK_ROWS);
    hashes.clone().map(slot).for_each(|(word, met)| {
        if word.fetch_or(met, Relaxed) & met != 0 {
            word.fetch_or(met << 1, Relaxed);
        }
    });
    let is_met_again = |(word, met): (&AtomicU64, u64)| word.load(Relaxed) & met << 1 != 0;
    hashes.enumerate().filter(|&(_, hash)| is_met_again(slot(hash))).map(|(a, b)| (b, a)).collect()
}
