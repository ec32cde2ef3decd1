//! The [`codes`](super::codes) of many rows, on the host.

use super::codes::{Coding, Slot};
use super::threshold_search::ThresholdSearch;
use crate::data::column::{Column, Float};
use crate::data::table::FeatureTable;
use crate::numeric::simd::vectorised;

/// The rows whose codes lie together.
pub(crate) const TILE_ROWS: usize = 512;

/// The values that go down a [`ThresholdSearch`] together.
const GROUP: usize = 64;

/// How many columns ahead of the one being coded a column is fetched into the cache.
const COLUMNS_AHEAD: usize = 2;

/// The codes of up to [`TILE_ROWS`] rows. Those past the last row are missing.
#[derive(Clone, Copy)]
pub(crate) struct Tile<'a> {
    pub first_row: usize,
    pub rows: usize,
    pub slots: &'a [[u16; TILE_ROWS]],
}

/// Codes a table a tile at a time, into one buffer that stays in the cache.
pub(crate) struct Tiles<'a> {
    coding: &'a Coding,
    table: &'a FeatureTable,
    /// Each slot's column. `None` for a sparse feature.
    columns: Vec<Option<&'a Column>>,
    codes: Vec<[u16; TILE_ROWS]>,
    next_row: usize,
}

impl<'a> Tiles<'a> {
    pub fn new(coding: &'a Coding, table: &'a FeatureTable) -> Self {
        let columns = coding.slots.iter().map(|slot| table.dense[coding.feature_of(slot)].as_ref());
        let codes = bytemuck::zeroed_vec(coding.slots.len());
        Self { coding, table, columns: columns.collect(), codes, next_row: 0 }
    }

    /// The rows of the whole table.
    pub fn rows(&self) -> usize {
        self.table.rows
    }

    pub fn advance(&mut self) -> Option<Tile<'_>> {
        let (coding, first_row) = (self.coding, self.next_row);
        let rows = Some(TILE_ROWS.min(self.rows() - first_row)).filter(|&rows| rows > 0)?;
        self.next_row += rows;
        let (mut narrow, mut wide) = ([0.0_f32; TILE_ROWS], [0.0_f64; TILE_ROWS]);
        let searches = (rows >= GROUP / 4).then(|| coding.searches());
        for (position, (slot, codes)) in coding.slots.iter().zip(&mut self.codes).enumerate() {
            let ahead = position + COLUMNS_AHEAD;
            let (ahead, from) = match ahead.checked_sub(self.columns.len()) {
                Some(wrapped) => (wrapped, self.next_row),
                None => (ahead, first_row),
            };
            if let Some(Some(column)) = self.columns.get(ahead) {
                column.prefetch(from, rows);
            }
            let Some(column) = self.columns[position] else {
                codes.fill(0);
                continue;
            };
            let searches = searches.filter(|_| !slot.is_categorical()).map(|all| &all[position]);
            let source = SlotValues { coding, slot, column, first_row, rows };
            match column.is_narrow() {
                true => source.code(searches.map(|both| &both.0), &mut narrow, codes),
                false => source.code(searches.map(|both| &both.1), &mut wide, codes),
            }
        }
        if let Some(sparse) = &self.table.sparse {
            let put = |slot: usize, row, code| self.codes[slot][row - first_row] = code;
            coding.code_sparse(sparse, first_row..self.next_row, put);
        }
        Some(Tile { first_row, rows, slots: &self.codes })
    }

    /// Each tile's codes, by slot.
    pub fn all(mut self) -> Vec<Vec<[u16; TILE_ROWS]>> {
        std::iter::from_fn(|| Some(self.advance()?.slots.to_vec())).collect()
    }
}

/// The values of one slot in a tile.
struct SlotValues<'a> {
    coding: &'a Coding,
    slot: &'a Slot,
    column: &'a Column,
    first_row: usize,
    rows: usize,
}

impl SlotValues<'_> {
    /// Fills `codes` with the codes of these values. `values` is scratch space.
    fn code<T: Float>(
        &self,
        search: Option<&ThresholdSearch<T>>,
        values: &mut [T; TILE_ROWS],
        codes: &mut [u16; TILE_ROWS],
    ) {
        self.column.read(self.first_row, &mut values[..self.rows]);
        if let Some(search) = search {
            search_tile(search, &values[..self.rows.next_multiple_of(GROUP)], codes);
        } else {
            let pairs = values[..self.rows].iter().zip(&mut *codes);
            pairs.for_each(|(&value, code)| *code = self.coding.code(self.slot, value.into()));
        }
        codes[self.rows..].fill(0);
    }
}

vectorised!(
    /// [`Coding::code`] for whole groups of numbers.
    fn search_tile<T: Float>(
        search: &ThresholdSearch<T>,
        values: &[T],
        codes: &mut [u16; TILE_ROWS],
    ) {
        let groups = values.as_chunks::<GROUP>().0.iter();
        for (values, codes) in groups.zip(codes.as_chunks_mut::<GROUP>().0) {
            let ranks = search.ranks(values);
            for lane in 0..GROUP {
                codes[lane] = (ranks[lane] + u32::from(!values[lane].into().is_nan())) as u16;
            }
        }
    }
);
