//! The keys by which rows are drawn for validation.
//!
//! A row's key depends on its own values and label, and on no bin or other row, so it stays the
//! same when a model is continued, with or without more rows. Identical rows are numbered.

use rayon::prelude::*;

use super::repeats::number_repeats;
use super::targets::Targets;
use crate::data::column::Column;
use crate::data::table::FeatureTable;
use crate::error::Result;
use crate::memory::{Memory, Stored};
use crate::numeric::random::{derive, mix};
use crate::numeric::simd::vectorised;

/// The rows that are hashed together, whose hashes stay in the cache from one column to the next.
const BLOCK_ROWS: usize = 2048;

/// Each row's key. `mark` gives whatever else tells a row from those with the same values.
pub(super) fn row_keys(
    table: &FeatureTable,
    targets: &Targets,
    mark: impl Fn(usize) -> [u64; 4] + Sync,
) -> Result<Stored<u64>> {
    let mut keys = row_hashes(table, Some(&targets.labels.column), &targets.memory)?;
    // Identical rows are numbered in the order of what else they have, and not of the input.
    let entry = |row: usize, hash| {
        let bits = |all: &Option<Stored<f64>>| all.as_ref().map_or(0, |all| all[row].to_bits());
        let ([a, b, c, d], weight) = (mark(row), targets.weight(row).to_bits());
        [hash, a, b, c, d, weight, bits(&targets.offsets), bits(&targets.uppers)]
    };
    number_repeats(&mut keys, entry, &targets.communicator, &targets.memory)?;
    Ok(keys)
}

/// Each row's hash of its features, and of any `labels`.
pub(crate) fn row_hashes(
    table: &FeatureTable,
    labels: Option<&Column>,
    memory: &Memory,
) -> Result<Stored<u64>> {
    let (mut hashes, table) = device_hashes(table, memory)?;
    hashes.par_chunks_mut(BLOCK_ROWS).enumerate().for_each_init(
        || vec![0.0; BLOCK_ROWS],
        |values, (block, hashes)| hash_block(&table, labels, block * BLOCK_ROWS, values, hashes),
    );
    Ok(hashes)
}

/// Each row's hash of the features that a GPU holds, and a table of the others.
fn device_hashes(table: &FeatureTable, memory: &Memory) -> Result<(Stored<u64>, FeatureTable)> {
    let Some(parts) = table.device_parts() else {
        return Ok((memory.zeros(table.rows)?, table.clone().readable_on(None)?));
    };
    let dense = (0..).zip(&table.dense).filter(|(_, column)| column.is_some());
    let (keys, mut hashes) = (Vec::from_iter(dense.map(|(id, _)| derive(0, id))), Vec::new());
    for part in parts {
        hashes.push(part.rows.matrix.hashes(&part.rows.numbers, &part.columns, &keys)?);
    }
    let joined = hashes.into_iter().reduce(|first, second| [first, second].concat());
    Ok((joined.unwrap_or_default().into(), FeatureTable { dense: Vec::new(), ..table.clone() }))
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
