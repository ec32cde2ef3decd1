//! Turning lists of reasons into a row for each, as SQL shows them.
//!
//! These loops run once for each result row. They are here, rather than beside the SQL functions,
//! because this is the crate that every build profile optimises.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, ListArray, PrimitiveArray, StringArray,
    StructArray, UInt32Array, downcast_primitive_array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{ArrowPrimitiveType, DataType, UInt32Type};

use crate::error::Result;

/// The items of a column of reasons or top interactions, one after another.
pub struct Entries {
    /// The items themselves.
    pub items: StructArray,
    /// For each item, the row whose list it is in.
    pub rows: Vec<u32>,
}

impl Entries {
    /// The items of `lists`, which may be a slice.
    pub fn new(lists: &ListArray) -> Self {
        let offsets = lists.offsets();
        let (start, end) = (offsets[0] as usize, offsets[lists.len()] as usize);
        let mut rows = Vec::with_capacity(end - start);
        for (row, length) in (0..).zip(offsets.lengths()) {
            rows.extend(std::iter::repeat_n(row, length));
        }
        Self { items: lists.values().as_struct().slice(start, end - start), rows }
    }

    /// The items' `output`, `feature` or `other_feature`.
    pub fn numbers(&self, field: &str) -> &[u32] {
        self.items[field].as_primitive::<UInt32Type>().values()
    }

    /// Each item's place among those of its row and output, from 1.
    pub fn ranks(&self) -> Int64Array {
        let (mut previous, mut rank) = (None, 0);
        let ranks = self.rows.iter().zip(self.numbers("output")).map(|group| {
            rank = if previous.replace(group) == Some(group) { rank + 1 } else { 1 };
            rank
        });
        Int64Array::from_iter_values(ranks)
    }

    /// Each item's row, counting from `first`.
    pub fn row_numbers(&self, first: i64) -> Int64Array {
        Int64Array::from_iter_values(self.rows.iter().map(|&row| first + i64::from(row)))
    }

    /// Each item's value in a column that has one for each row, or a list of one for each output.
    pub fn of_output(&self, column: &dyn Array) -> Result<ArrayRef> {
        let Some(lists) = column.as_fixed_size_list_opt() else {
            return gather(column, &self.rows);
        };
        let outputs = lists.value_length() as u32;
        let cells = self.rows.iter().zip(self.numbers("output"));
        gather(
            lists.values(),
            &cells.map(|(row, output)| row * outputs + output).collect::<Vec<_>>(),
        )
    }
}

/// Arrow's `take`, compiled here for the commonest types.
pub fn gather(array: &dyn Array, indices: &[u32]) -> Result<ArrayRef> {
    let positions = || indices.iter().map(|&index| index as usize);
    Ok(downcast_primitive_array! {
        array => Arc::new(gather_primitive(array, indices)),
        DataType::Boolean => {
            let values = gather_bits(array.as_boolean().values(), indices);
            Arc::new(BooleanArray::new(values, gather_nulls(array, indices)))
        }
        DataType::Utf8 if array.null_count() == 0 && is_short(array.as_string(), indices) => {
            let texts = array.as_string::<i32>();
            Arc::new(StringArray::from_iter_values(positions().map(|i| texts.value(i))))
        }
        _ => arrow::compute::take(array, &UInt32Array::from(indices.to_vec()), None)?,
    })
}

/// Whether the gathered texts fit 32-bit offsets. `take` reports it when they do not.
fn is_short(texts: &StringArray, indices: &[u32]) -> bool {
    let lengths = indices.iter().map(|&index| i64::from(texts.value_length(index as usize)));
    lengths.sum::<i64>() <= i64::from(i32::MAX)
}

fn gather_primitive<T: ArrowPrimitiveType>(
    array: &PrimitiveArray<T>,
    indices: &[u32],
) -> PrimitiveArray<T> {
    let values = indices.iter().map(|&index| array.values()[index as usize]).collect();
    PrimitiveArray::new(values, gather_nulls(array, indices))
        .with_data_type(array.data_type().clone())
}

fn gather_nulls(array: &dyn Array, indices: &[u32]) -> Option<NullBuffer> {
    array.nulls().map(|nulls| gather_bits(nulls.inner(), indices).into())
}

fn gather_bits(bits: &BooleanBuffer, indices: &[u32]) -> BooleanBuffer {
    BooleanBuffer::collect_bool(indices.len(), |i| bits.value(indices[i] as usize))
}

#[cfg(test)]
mod tests {
    use arrow::array::TimestampSecondArray;

    use super::*;

    #[test]
    fn gathering_equals_arrows_take() {
        let arrays: [ArrayRef; 4] = [
            Arc::new(TimestampSecondArray::from(vec![Some(1), None, Some(3)]).with_timezone_utc()),
            Arc::new(BooleanArray::from(vec![Some(false), None, Some(true)])),
            Arc::new(StringArray::from(vec!["a", "", "ccc"])),
            Arc::new(StringArray::from(vec![Some("a"), None, Some("ccc")])),
        ];
        let indices = vec![1, 1, 0, 1];
        for array in arrays.map(|array| array.slice(1, 2)) {
            let taken = arrow::compute::take(&array, &UInt32Array::from(indices.clone()), None);
            assert_eq!(&gather(&array, &indices).unwrap(), &taken.unwrap());
        }
    }
}
