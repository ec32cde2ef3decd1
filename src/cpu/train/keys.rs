//! The hashes from which the keys of the rows' random draws come.

use super::page::Page;
use crate::labels::subset::RowUse;
use crate::numeric::random::{bin_hash, row_hash};

/// Writes the hash of each row of `page` into `hashes`, which are zeros.
pub(super) fn hash_rows(page: &Page, features: usize, extra: Option<&[u64]>, hashes: &mut [u64]) {
    let add = |hash: &mut u64, feature, bin| *hash = hash.wrapping_add(bin_hash(feature, bin));
    for feature in 0..features as u32 {
        if let Some(column) = page.shared.bins.column(feature) {
            hashes
                .iter_mut()
                .enumerate()
                .for_each(|(row, hash)| add(hash, feature, column.bin(row)));
        }
    }
    for (row, hash) in hashes.iter_mut().enumerate() {
        let (features, bins) = page.shared.bins.sparse_row(row);
        features.iter().zip(bins).for_each(|(&feature, &bin)| add(hash, feature, bin));
        let extra = extra.map_or(0, |extra| extra[page.range.start + row]);
        let weight = page.shared.weights.get(row).copied().unwrap_or(1.0);
        *hash = row_hash(
            *hash,
            page.shared.labels[row],
            weight,
            page.uses[row] != RowUse::Learn as u8,
            extra,
        );
    }
}
