//! Whether any value of a column occurs twice, among the rows of all shards.

use arrow::array::RecordBatch;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use crate::collective::Communicator;
use crate::data::categories::lookup::{Key, map_keys};
use crate::data::fields::{LeafArray, LeafColumn};
use crate::data::row_ranges::{RANGE_ROWS, RowRange, pieces};
use crate::error::Result;
use crate::parallel::try_map;

/// An ordinary column repeats within so many rows, which is then all that is read of it.
const FIRST_ROWS: usize = 4096;

/// How many values `leaf` has, NULLs apart, if all differ and are texts or whole numbers.
pub(super) fn count_if_distinct(
    leaf: &LeafColumn,
    batches: &[RecordBatch],
    communicator: &Communicator,
) -> Result<Option<usize>> {
    let cells = leaf.cells(batches)?;
    let mut hashes = Vec::new();
    for rows in [FIRST_ROWS, usize::MAX] {
        let own = distinct_hashes(leaf, &cells, rows);
        if communicator.any(own.is_none())? {
            return Ok(None);
        }
        hashes = own.unwrap_or_default();
    }
    let total = communicator.total(hashes.len())?;
    if communicator.is_distributed() {
        let mut repeats = false;
        communicator.at_owners(
            &hashes,
            |&hash| hash,
            |owned| {
                repeats = sorted_if_distinct(owned.to_vec()).is_none();
                Ok(vec![0_u8; owned.len()])
            },
        )?;
        if communicator.any(repeats)? {
            return Ok(None);
        }
    }
    Ok(Some(total))
}

/// A hash of each value in the first `rows`, or `None` if two are equal or one is a fraction.
fn distinct_hashes(leaf: &LeafColumn, cells: &[LeafArray], mut rows: usize) -> Option<Vec<u64>> {
    let pieces = pieces(cells.iter().map(|cells| {
        let taken = rows.min(cells.array.len());
        rows -= taken;
        taken
    }));
    let large = pieces.iter().map(|piece| piece.rows.len()).sum::<usize>() > RANGE_ROWS;
    let hash = |key: Key| match key {
        Key::Short(word) => xxh3_64(&word.to_le_bytes()),
        Key::Long(text) => xxh3_64(text),
    };
    let hashes = try_map(pieces, large, |RowRange { batch, rows }| {
        let hashes = map_keys(&leaf.name, &cells[batch], rows, None, |key| Ok(Some(hash(key))))?;
        Ok(Vec::from_iter(hashes.iter().flatten().copied()))
    });
    sorted_if_distinct(hashes.ok()?.concat())
}

fn sorted_if_distinct(mut hashes: Vec<u64>) -> Option<Vec<u64>> {
    hashes.par_sort_unstable();
    hashes.is_sorted_by(|a, b| a < b).then_some(hashes)
}
