//! Summing one node's gradients by bin, for one strip of features.

use super::bundles::{BUNDLE_CELLS, row_bytes, unfold};
use super::cells::{Cell, PACKED_ROWS, Packed};
use super::page::{Page, Row, rows_in};
use super::scratch::with_scratch;
use super::strips::{ENTRY_BLOCK, Strip, StripRows};
use crate::backend::rules::rounding::{RoundedPair, Sums};
use crate::memory::touched;
use crate::numeric::simd::{prefetch, vectorised};

/// How many rows ahead the loads start.
const AHEAD: usize = 24;

/// The most bundles that one pass over a block of rows adds to, and the rows of a block.
const PASS_BUNDLES: usize = 16;
const BLOCK_ROWS: usize = 4096;

/// The entries of listed rows that are gathered before they are added.
const GATHERED: usize = 256;

pub(super) struct Builder {
    pub node: usize,
    /// The strip's position.
    pub strip: usize,
    /// 16 or 32.
    pub gradient_bits: u32,
    /// More rows than this are halved by pages, for another thread to take a half.
    pub task_rows: usize,
}

impl Builder {
    /// Adds the node's rows in `pages` to `cells`.
    pub fn add<C: Cell>(&self, pages: &[Page], cells: &mut [C]) {
        if pages.len() > 1 && rows_in(pages, self.node) > self.task_rows.max(cells.len()) {
            let (first, second) = pages.split_at(pages.len() / 2);
            with_scratch(cells.len(), |other: &mut [C]| {
                let add_second = || {
                    bytemuck::fill_zeroes(other);
                    self.add(second, other);
                };
                rayon::join(|| self.add(first, cells), add_second);
                cells.iter_mut().zip(other).for_each(|(cell, other)| *cell = cell.plus(*other));
            });
        } else if C::IS_PACKED || self.gradient_bits == 32 {
            self.add_directly(pages, cells);
        } else {
            with_scratch(cells.len(), |packed| self.add_through(packed, pages, cells));
        }
    }

    /// Sums as many pages at a time as packed cells can.
    fn add_through<C: Cell>(&self, packed: &mut [Packed], mut pages: &[Page], cells: &mut [C]) {
        while !pages.is_empty() {
            let mut rows = 0;
            let fits = |page: &&Page| {
                rows += page.active_rows(self.node).len();
                rows <= PACKED_ROWS
            };
            let (run, rest) = pages.split_at(pages.iter().take_while(fits).count());
            bytemuck::fill_zeroes(packed);
            self.add_directly(run, packed);
            for (cell, part) in cells.iter_mut().zip(&*packed) {
                *cell = cell.plus(C::from_sums(part.sums()));
            }
            pages = rest;
        }
    }

    fn add_directly<C: Cell>(&self, pages: &[Page], cells: &mut [C]) {
        for (place, page) in pages.iter().enumerate() {
            if let Some(next) = pages.get(place + 1) {
                self.prefetch_start(next);
            }
            let (rows, pairs) = (page.active_rows(self.node), page.active_pairs(self.node));
            touched(page.strips[self.strip].spilled_bytes().min(rows.len() << 16));
            match &page.strips[self.strip] {
                _ if rows.is_empty() => {}
                StripRows::Dense { bundles, words, first } => add_dense(
                    rows,
                    pairs,
                    &words[*first..],
                    &mut cells.as_chunks_mut().0[..*bundles],
                ),
                StripRows::Listed { offsets, entries } => {
                    add_listed(rows, pairs, offsets, entries, cells)
                }
            }
        }
    }

    /// A deep node has few rows in each page, so most of them are among the first.
    #[inline]
    fn prefetch_start(&self, page: &Page) {
        let rows = page.active_rows(self.node).iter().take(AHEAD).map(|&row| usize::from(row));
        prefetch(page.active_pairs(self.node), 0);
        match &page.strips[self.strip] {
            StripRows::Dense { bundles, words, first } => {
                let (words, width) = (&words[*first..], row_bytes(*bundles) / 4);
                rows.for_each(|row| prefetch_row(words, row, width))
            }
            StripRows::Listed { offsets, .. } => rows.for_each(|row| prefetch(offsets, row)),
        }
    }
}

/// Follows the last rows: unfolds the shared bundles, and gives each unlisted bin what the others leave
/// of `total`.
pub(super) fn complete<C: Cell>(strip: &Strip, total: Sums, cells: &mut [C]) {
    unfold(&strip.bundles, cells);
    for member in strip.members.iter().filter(|member| member.unlisted != 0) {
        let cells = &mut cells[member.first_cell..][..=member.bins];
        let rest = cells.iter().fold(C::from_sums(total), |rest, &cell| rest.minus(cell));
        cells[usize::from(member.unlisted)] = rest;
    }
}

vectorised!(
    /// Turns a parent's cells into those of the sibling of `built`.
    pub(super) fn subtract<C: Cell>(parent: &mut [C], built: &[C]) {
        for (cell, &built) in parent.iter_mut().zip(built) {
            *cell = cell.minus(built);
        }
    }
);

/// Adds a block of rows to a few bundles at a time. Their cells then stay in the innermost cache, and the
/// block's bins in the next.
fn add_dense<C: Cell>(
    rows: &[Row],
    pairs: &[RoundedPair],
    words: &[u32],
    table: &mut [[C; BUNDLE_CELLS]],
) {
    let width = row_bytes(table.len()) / 4;
    // Whole words of bundles, as evenly as they divide.
    let together = table.len().div_ceil(4).div_ceil(table.len().div_ceil(PASS_BUNDLES));
    for (rows, pairs) in rows.chunks(BLOCK_ROWS).zip(pairs.chunks(BLOCK_ROWS)) {
        for (pass, table) in table.chunks_mut(4 * together).enumerate() {
            let bins = RowBins { words: &words[pass * together..], width };
            macro_rules! by_bundles {
                ($($bundles:literal)*) => {
                    match table.len() {
                        $($bundles => add_rows::<C, $bundles>(rows, pairs, bins, table),)*
                        _ => unreachable!("there is a loop for each width"),
                    }
                };
            }
            by_bundles!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16)
        }
    }
}

/// Some words of each row, and the number of words from one row to the next.
#[derive(Clone, Copy)]
struct RowBins<'a> {
    words: &'a [u32],
    width: usize,
}

/// A row of `width` words may span two cache lines, unless that is a power of two.
#[inline(always)]
fn prefetch_row(words: &[u32], row: usize, width: usize) {
    prefetch(words, row * width);
    if !width.is_power_of_two() {
        prefetch(words, row * width + width - 1);
    }
}

/// Loads are what limits this loop, so it takes four bins with each.
#[inline(never)]
fn add_rows<C: Cell, const BUNDLES: usize>(
    rows: &[Row],
    pairs: &[RoundedPair],
    RowBins { words, width }: RowBins,
    table: &mut [[C; BUNDLE_CELLS]],
) {
    let table: &mut [_; BUNDLES] = table.try_into().expect("there is a loop for each width");
    for (place, (&row, &pair)) in rows.iter().zip(pairs).enumerate() {
        if let Some(&later) = rows.get(place + AHEAD) {
            prefetch_row(words, later.into(), width);
        }
        let first = usize::from(row) * width;
        let (pair, words) = (C::from(pair), &words[first..][..BUNDLES.div_ceil(4)]);
        for bundle in 0..BUNDLES {
            let cell =
                &mut table[bundle][usize::from((words[bundle / 4] >> (bundle % 4 * 8)) as u8)];
            *cell = cell.plus(pair);
        }
    }
}

vectorised!(
    /// A loop over each row's entries would end unpredictably. So whole blocks are copied, each over the
    /// surplus of the last, and one long loop adds them.
    fn add_listed<C: Cell>(
        rows: &[Row],
        pairs: &[RoundedPair],
        offsets: &[u32],
        entries: &[u32],
        cells: &mut [C],
    ) {
        let (mut targets, mut terms) =
            ([0; GATHERED + ENTRY_BLOCK], [C::zeroed(); GATHERED + ENTRY_BLOCK]);
        let mut add = |targets: &[u32], terms: &[C]| {
            for (&target, &term) in targets.iter().zip(terms) {
                cells[target as usize] = cells[target as usize].plus(term);
            }
        };
        let mut used = 0;
        for (place, (&row, &pair)) in rows.iter().zip(pairs).enumerate() {
            if let Some(&later) = rows.get(place + AHEAD) {
                prefetch(offsets, later.into());
            }
            if let Some(&sooner) = rows.get(place + AHEAD / 2) {
                let start = offsets[usize::from(sooner)] as usize;
                prefetch(entries, start);
                prefetch(entries, start + ENTRY_BLOCK - 1);
            }
            let row = usize::from(row);
            let (mut start, end) = (offsets[row] as usize, offsets[row + 1] as usize);
            loop {
                if used > GATHERED {
                    add(&targets[..used], &terms);
                    used = 0;
                }
                targets[used..][..ENTRY_BLOCK].copy_from_slice(&entries[start..][..ENTRY_BLOCK]);
                terms[used..][..ENTRY_BLOCK].copy_from_slice(&[C::from(pair); ENTRY_BLOCK]);
                used += ENTRY_BLOCK.min(end - start);
                start += ENTRY_BLOCK;
                if start >= end {
                    break;
                }
            }
        }
        add(&targets[..used], &terms);
    }
);
