//! Dividing batches into ranges of rows, a task for each.

use std::ops::Range;

/// The most rows that one task looks up.
pub(super) const RANGE_ROWS: usize = 8192;

/// A run of rows in one batch.
pub(super) struct RowRange {
    pub batch: usize,
    pub rows: Range<usize>,
}

/// Cuts batches of the given lengths into pieces, in order.
pub(super) fn pieces(lengths: impl Iterator<Item = usize>) -> Vec<RowRange> {
    let cut = |(batch, length): (usize, usize)| {
        let piece = move |start| RowRange { batch, rows: start..length.min(start + RANGE_ROWS) };
        (0..length).step_by(RANGE_ROWS).map(piece)
    };
    lengths.enumerate().flat_map(cut).collect()
}
