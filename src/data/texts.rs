//! Reading a column's texts one by one, whatever their encoding.

use std::ops::Range;

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;

use super::fields::{LeafArray, list_item};
use super::row_ranges::{RANGE_ROWS, RowRange, pieces};
use crate::error::Result;
use crate::parallel::try_map;

/// Calls `visit` with each text of `rows` that is not NULL, and its row's position among them. A row
/// of a list has as many as it has items.
pub(super) fn each_text(
    cells: &LeafArray,
    rows: Range<usize>,
    mut visit: impl FnMut(usize, &str) -> Result<()>,
) -> Result<()> {
    let array = cells.array.slice(rows.start, rows.len());
    let (texts, ends) = match list_item(array.data_type()) {
        None => (array, Vec::from_iter(1..=rows.len())),
        Some(item) => {
            let lists = cast(&array, &DataType::LargeList(item.clone()))?;
            let lists = lists.as_list::<i64>();
            let (first, ends) = (lists.value_offsets()[0], &lists.value_offsets()[1..]);
            let ends = Vec::from_iter(ends.iter().map(|end| (end - first) as usize));
            (lists.values().slice(first as usize, ends.last().copied().unwrap_or(0)), ends)
        }
    };
    let texts = cast(&texts, &DataType::Utf8View)?;
    let (texts, mut start) = (texts.as_string_view(), 0);
    for (row, end) in ends.into_iter().enumerate() {
        let items = std::mem::replace(&mut start, end)..end;
        for item in items.filter(|&item| texts.is_valid(item) && !cells.is_null(rows.start + row)) {
            visit(row, texts.value(item))?;
        }
    }
    Ok(())
}

/// `work` of each of some runs of rows that cover `cells`, in order.
pub(super) fn map_pieces<T: Send>(
    cells: &[LeafArray],
    work: impl Fn(&LeafArray, Range<usize>) -> Result<T> + Send + Sync,
) -> Result<Vec<T>> {
    let lengths = || cells.iter().map(|cells| cells.array.len());
    let large = lengths().sum::<usize>() > RANGE_ROWS;
    try_map(pieces(lengths()), large, |RowRange { batch, rows }| work(&cells[batch], rows))
}

/// The sums of what `count` gives for each text of `cells`.
pub(super) fn sum_texts<const N: usize>(
    cells: &[LeafArray],
    count: impl Fn(&str) -> [u64; N] + Send + Sync,
) -> Result<[u64; N]> {
    let add = |sums: [u64; N], more: [u64; N]| std::array::from_fn(|at| sums[at] + more[at]);
    let of_piece = |cells: &LeafArray, rows| {
        let mut sums = [0; N];
        each_text(cells, rows, |_, text| {
            sums = add(sums, count(text));
            Ok(())
        })?;
        Ok(sums)
    };
    Ok(map_pieces(cells, of_piece)?.into_iter().fold([0; N], add))
}
