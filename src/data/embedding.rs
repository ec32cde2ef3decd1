//! Lists of equal length, read as one feature for each element.

use std::ops::Range;

use arrow::array::{Array, AsArray, OffsetSizeTrait};
use arrow::datatypes::DataType;

use super::chunk::Chunk;
use super::column::{Column, numbers};
use super::encoding::NULL_POSITION;
use super::fields::LeafArray;
use crate::error::{Result, bail};

/// The elements of all rows, and those of each row among them.
fn rows(array: &dyn Array) -> (&dyn Array, Vec<Range<usize>>) {
    fn list<O: OffsetSizeTrait>(array: &dyn Array) -> (&dyn Array, Vec<Range<usize>>) {
        let array = array.as_list::<O>();
        let spans = array.value_offsets().windows(2).map(|o| o[0].as_usize()..o[1].as_usize());
        (array.values().as_ref(), spans.collect())
    }
    fn view<O: OffsetSizeTrait>(array: &dyn Array) -> (&dyn Array, Vec<Range<usize>>) {
        let array = array.as_list_view::<O>();
        let spans = array.value_offsets().iter().zip(array.value_sizes());
        let spans = spans.map(|(start, size)| start.as_usize()..(*start + *size).as_usize());
        (array.values().as_ref(), spans.collect())
    }
    match array.data_type() {
        DataType::List(_) => list::<i32>(array),
        DataType::LargeList(_) => list::<i64>(array),
        DataType::ListView(_) => view::<i32>(array),
        DataType::LargeListView(_) => view::<i64>(array),
        _ => {
            let array = array.as_fixed_size_list();
            let width = array.value_length() as usize;
            let spans = (0..array.len()).map(|row| row * width..(row + 1) * width);
            (array.values().as_ref(), spans.collect())
        }
    }
}

/// The length of the first list that is not NULL.
pub(super) fn width(cells: &[LeafArray]) -> Option<usize> {
    cells.iter().find_map(|cells| {
        let spans = rows(cells.array).1.into_iter().enumerate();
        spans.filter(|(row, _)| !cells.is_null(*row)).map(|(_, span)| span.len()).next()
    })
}

/// One batch's lists, laid end to end from `first` on.
struct Matrix<'a> {
    elements: Chunk,
    first: usize,
    lists: &'a LeafArray<'a>,
}

impl<'a> Matrix<'a> {
    fn new(name: &str, lists: &'a LeafArray<'a>, width: usize) -> Result<Self> {
        if let Some(fixed) = lists.array.as_fixed_size_list_opt()
            && fixed.value_length() as usize == width
            && let elements @ LeafArray { nulls: None, .. } =
                LeafArray::new(fixed.values().as_ref())
        {
            return Ok(Self { elements: numbers(name, &elements)?, first: 0, lists });
        }
        let (elements, spans) = rows(lists.array);
        let first = spans.first().map_or(0, |span| span.start);
        let elements = LeafArray::new(elements);
        let mut in_place = elements.nulls.is_none();
        for (row, span) in spans.iter().enumerate() {
            if span.len() != width && !lists.is_null(row) {
                bail!(
                    Data,
                    "column '{name}' has a list of {} elements where {width} are expected: lists \
                     must be of one length, or NULL",
                    span.len()
                );
            }
            in_place &= span.len() == width && span.start == first + row * width;
        }
        let elements = numbers(name, &elements)?;
        if in_place {
            return Ok(Self { elements, first, lists });
        }
        let mut positions = vec![NULL_POSITION; spans.len() * width];
        for (row, span) in spans.into_iter().enumerate().filter(|(row, _)| !lists.is_null(*row)) {
            positions[row * width..].iter_mut().zip(span).for_each(|(slot, at)| *slot = at);
        }
        Ok(Self { elements: elements.gather(&positions), first: 0, lists })
    }
}

/// A column for each of `elements`, from lists that must all have `width` of them.
pub(super) fn columns(
    name: &str,
    cells: &[LeafArray],
    width: usize,
    elements: impl Iterator<Item = usize>,
) -> Result<Vec<Column>> {
    let matrices = cells.iter().map(|lists| Matrix::new(name, lists, width));
    let matrices = matrices.collect::<Result<Vec<_>>>()?;
    let column = |element| {
        Column::from_chunks(matrices.iter().map(|Matrix { elements, first, lists }| {
            elements.strided(first + element, width, lists.array.len(), lists.nulls.clone())
        }))
    };
    Ok(elements.map(column).collect())
}
