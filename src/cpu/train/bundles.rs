//! The bytes of a dense strip's row. Features with few bins share one, as the digits of a number, so
//! that a row is added to their histograms all at once.

use std::collections::VecDeque;
use std::ops::Range;

use super::cells::Cell;
use super::quantise::{BinColumn, Bins};
use crate::data::feature::FeatureId;
use crate::numeric::simd::vectorised;

/// The cells of a bundle: one for every byte, which needs no bounds check, and some more to spread the
/// bundles over the cache.
pub(super) const BUNDLE_CELLS: usize = 256 + 8;

/// The bytes that a row of so many bundles takes: whole words, and if it costs little, a whole part of
/// a cache line.
pub(super) const fn row_bytes(bundles: usize) -> usize {
    let part = bundles.next_power_of_two();
    if 4 * bundles > 3 * part { part } else { bundles }.next_multiple_of(4)
}

#[derive(Clone, Copy)]
pub(super) struct Digit {
    pub id: FeatureId,
    /// The bin that 0 stands for: 1 if no row is missing.
    pub lowest: u8,
    /// How many values it takes.
    pub base: usize,
    /// The feature's cell for bin 0, in the strip.
    pub first_cell: usize,
}

/// The least significant digit first. A feature that is alone keeps its bins, and the bundle's cells.
pub(super) struct FeatureBundle(pub Vec<Digit>);

/// Puts each digit in a bundle: the largest that is left, with as many of the smallest as fit.
pub(super) fn share(digits: impl Iterator<Item = Digit>) -> Vec<FeatureBundle> {
    let mut digits: VecDeque<_> = digits.collect();
    digits.make_contiguous().sort_by_key(|digit| std::cmp::Reverse(digit.base));
    let mut bundles = Vec::new();
    while let Some(largest) = digits.pop_front() {
        let (mut bundle, mut values) = (vec![largest], largest.base);
        while let Some(digit) = digits.pop_back_if(|digit| values * digit.base <= 256) {
            values *= digit.base;
            bundle.push(digit);
        }
        bundles.push(FeatureBundle(bundle));
    }
    bundles
}

impl FeatureBundle {
    pub fn is_shared(&self) -> bool {
        self.0.len() > 1
    }

    /// Fills `out` with the bytes of `rows`.
    fn bytes(&self, bins: &Bins, rows: Range<usize>, out: &mut [u8]) {
        out.fill(0);
        for digit in self.0.iter().rev() {
            let Some(BinColumn::Byte(bins)) = bins.column(digit.id) else {
                unreachable!("a dense strip is of bytes")
            };
            let lowest = if self.is_shared() { digit.lowest } else { 0 };
            for (byte, bin) in out.iter_mut().zip(&bins[rows.clone()]) {
                *byte = byte.wrapping_mul(digit.base as u8).wrapping_add(bin.wrapping_sub(lowest));
            }
        }
    }
}

/// Fills `packed` with a page's rows.
pub(super) fn interleave(bundles: &[FeatureBundle], bins: &Bins, packed: &mut [u32]) {
    /// So many rows stay in the cache until every bundle has passed over them.
    const BLOCK_ROWS: usize = 1 << 9;
    let words = row_bytes(bundles.len()) / 4;
    for (packed, start) in packed.chunks_mut(BLOCK_ROWS * words).zip((0..).step_by(BLOCK_ROWS)) {
        let count = packed.len() / words;
        for (word, bundles) in bundles.chunks(4).enumerate() {
            let mut bytes = [[0; BLOCK_ROWS]; 4];
            for (bundle, bytes) in bundles.iter().zip(&mut bytes) {
                bundle.bytes(bins, start..start + count, &mut bytes[..count]);
            }
            let mut joined = [0; BLOCK_ROWS];
            for (row, joined) in joined.iter_mut().enumerate() {
                *joined = u32::from_le_bytes([0, 1, 2, 3].map(|bundle| bytes[bundle][row]));
            }
            packed.chunks_exact_mut(words).zip(joined).for_each(|(row, joined)| row[word] = joined);
        }
    }
}

vectorised!(
    /// Sums the cells of the bundles that are shared into those of their features.
    pub(super) fn unfold<C: Cell>(bundles: &[FeatureBundle], cells: &mut [C]) {
        let sum = |cells: &[C]| cells.iter().fold(C::zeroed(), |sum, &cell| sum.plus(cell));
        let first_own = bundles.len() * BUNDLE_CELLS;
        let (table, own) = cells.split_at_mut(first_own);
        let shared = bundles.iter().zip(table.chunks_mut(BUNDLE_CELLS));
        for (bundle, joint) in shared.filter(|(bundle, _)| bundle.is_shared()) {
            let mut joint = &mut joint[..bundle.0.iter().map(|digit| digit.base).product()];
            for digit in bundle.0.iter().rev() {
                let own = &mut own[digit.first_cell - first_own + usize::from(digit.lowest)..];
                if joint.len() == digit.base {
                    own[..digit.base].copy_from_slice(joint);
                    joint = &mut joint[..1];
                    joint[0] = sum(&own[..digit.base]);
                    continue;
                }
                let (rest, parts) = joint.split_at_mut(joint.len() / digit.base);
                own[0] = sum(rest);
                for (own, part) in own[1..].iter_mut().zip(parts.chunks_exact(rest.len())) {
                    *own = sum(part);
                    rest.iter_mut().zip(part).for_each(|(rest, &cell)| *rest = rest.plus(cell));
                }
                joint = rest;
            }
        }
    }
);
