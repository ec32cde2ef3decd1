//! Seeing through dictionaries and run-end encoding.

use std::ops::Range;

use arrow::array::{Array, AsArray, RunArray, downcast_dictionary_array};
use arrow::datatypes::{
    ArrowNativeType, DataType, Int16Type, Int32Type, Int64Type, RunEndIndexType,
};

use super::fields::LeafArray;

/// The position of a row that is NULL. It is beyond any array.
pub(super) const NULL_POSITION: usize = usize::MAX;

/// The plain array behind an encoded one, and where in it each of `rows` is. `None` if `cells` is
/// plain already.
pub(super) fn decode<'a>(
    cells: &LeafArray<'a>,
    rows: Range<usize>,
) -> Option<(LeafArray<'a>, Vec<usize>)> {
    let (values, mut positions) = downcast_dictionary(cells.array, rows.clone())
        .or_else(|| runs::<Int16Type>(cells.array, rows.clone()))
        .or_else(|| runs::<Int32Type>(cells.array, rows.clone()))
        .or_else(|| runs::<Int64Type>(cells.array, rows.clone()))?;
    if cells.nulls.is_some() {
        for (position, row) in positions.iter_mut().zip(rows) {
            *position = if cells.is_null(row) { NULL_POSITION } else { *position };
        }
    }
    let values = LeafArray::new(values);
    let Some((plain, inner)) = decode(&values, 0..values.array.len()) else {
        return Some((values, positions));
    };
    for position in &mut positions {
        *position = inner.get(*position).copied().unwrap_or(NULL_POSITION);
    }
    Some((plain, positions))
}

fn downcast_dictionary(array: &dyn Array, rows: Range<usize>) -> Option<(&dyn Array, Vec<usize>)> {
    downcast_dictionary_array! {
        array => {
            let positions = array.keys().values()[rows].iter().map(|key| key.as_usize());
            Some((array.values().as_ref(), positions.collect()))
        }
        _ => None,
    }
}

fn runs<R: RunEndIndexType>(
    array: &dyn Array,
    rows: Range<usize>,
) -> Option<(&dyn Array, Vec<usize>)> {
    if !matches!(array.data_type(), DataType::RunEndEncoded(..)) {
        return None;
    }
    let array: &RunArray<R> = array.as_run_opt()?;
    let (ends, first) = (array.run_ends().values(), array.run_ends().offset() + rows.start);
    let mut positions = Vec::with_capacity(rows.len());
    let mut run = ends.partition_point(|end| end.as_usize() <= first);
    while positions.len() < rows.len() {
        positions.resize((ends[run].as_usize() - first).min(rows.len()), run);
        run += 1;
    }
    Some((array.values().as_ref(), positions))
}
