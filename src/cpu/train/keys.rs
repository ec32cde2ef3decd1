//! The keys of the rows' random draws.

use rayon::prelude::*;

use super::page;
use super::page::Page;
use crate::error::Result;
use crate::labels::subset::RowUse;
use crate::memory::{Memory, Use};
use crate::numeric::random::{bin_hash, derive, row_hash};

pub(super) fn assign(
    pages: &mut [Page],
    features: usize,
    extra: Option<&[u64]>,
    memory: &Memory,
) -> Result<()> {
    pages.par_iter_mut().try_for_each(|page| -> Result<()> {
        page.keys = memory.keep(Use::Pages, hashes(page, features, extra))?;
        Ok(())
    })?;
    let mut sorted = memory.zeroed::<[u64; 2]>(Use::Pages, page::rows(pages))?;
    let hashes = pages.iter().flat_map(|page| page.keys.iter().copied()).zip(0..);
    sorted.iter_mut().zip(hashes).for_each(|(entry, hash_and_row)| *entry = hash_and_row.into());
    sorted.par_sort_unstable();
    pages
        .par_iter_mut()
        .for_each(|page| page.keys.iter_mut().for_each(|key| *key = derive(*key, 0)));
    // Only repeated rows are visited out of order.
    for equal in sorted.chunk_by(|a, b| a[0] == b[0]) {
        for (occurrence, &[hash, row]) in (1..).zip(&equal[1..]) {
            let page = &mut pages[pages.partition_point(|page| page.range.end <= row as usize)];
            page.keys[row as usize - page.range.start] = derive(hash, occurrence);
        }
    }
    Ok(())
}

fn hashes(page: &Page, features: usize, extra: Option<&[u64]>) -> Vec<u64> {
    let mut hashes = vec![0_u64; page.rows()];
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
    hashes
}
