//! Finding the columns that identify rows rather than describe them.
//!
//! Such a column says nothing of new rows, and in a file that is sorted by its label it gives the label
//! away. So training leaves it out, unless `features` names it.

mod naming;
mod repeats;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema};

use super::field_metadata::{ROW_INDEX, marks_integers};
use super::fields::{ColumnShape, LeafColumn, ValueKind, decoded};
use crate::collective::Communicator;
use crate::error::Result;
pub(super) use naming::is_named_like_an_id;

/// The fewest values that show a column to be an identifier by never repeating. In a smaller table, an
/// ordinary column may well have a different value in each row.
const MIN_TEXT_VALUES: usize = 20;

/// The fewest values that show an identifier, in a column whose name already suggests one.
const MIN_NAMED_VALUES: usize = 10;

/// Why a column is taken for an identifier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Identifier {
    RowNumbers,
    NamedId,
    UniqueText,
}

/// What a schema says of a column that is, or may be, an identifier.
struct Candidate {
    identifier: Identifier,
    /// How many values it must have, all different. `None` if it is one whatever its values.
    min_values: Option<usize>,
}

impl Candidate {
    fn of(leaf: &LeafColumn, schema: &Schema) -> Option<Self> {
        let ColumnShape::Scalar(kind @ (ValueKind::Number | ValueKind::Text)) = leaf.shape else {
            return None;
        };
        let (name, data_type) = (&leaf.name, decoded(leaf.data_type()));
        let (identifier, min_values) = if marks_integers(leaf.field(), ROW_INDEX)
            || data_type.is_integer() && naming::is_a_tools_name(name)
        {
            (Identifier::RowNumbers, None)
        } else if *data_type == DataType::Boolean {
            return None;
        } else if naming::is_named_like_row_numbers(name, leaf.column(), schema) {
            (Identifier::RowNumbers, Some(MIN_NAMED_VALUES))
        } else if is_named_like_an_id(name) {
            (Identifier::NamedId, Some(MIN_NAMED_VALUES))
        } else if kind == ValueKind::Text {
            (Identifier::UniqueText, Some(MIN_TEXT_VALUES))
        } else {
            return None;
        };
        Some(Self { identifier, min_values })
    }
}

impl Identifier {
    /// Why `leaf` is an identifier, if it is. The answer is the same on every shard, and does not depend
    /// on the order of the rows.
    pub fn of(
        leaf: &LeafColumn,
        schema: &Schema,
        batches: &[RecordBatch],
        communicator: &Communicator,
    ) -> Result<Option<Self>> {
        let Some(Candidate { identifier, min_values }) = Candidate::of(leaf, schema) else {
            return Ok(None);
        };
        let Some(min_values) = min_values else { return Ok(Some(identifier)) };
        let values = repeats::count_if_distinct(leaf, batches, communicator)?;
        Ok((values >= Some(min_values)).then_some(identifier))
    }

    /// Says that the column `name` is left out, why, and how to keep it.
    pub fn left_out(self, name: &str) -> String {
        let reason = match self {
            Self::RowNumbers => "it holds row numbers",
            Self::NamedId => "it is named like one, and its values never repeat",
            Self::UniqueText => "it is text that never repeats",
        };
        format!(
            "column '{name}' is left out as an identifier ({reason}): to train on it, name it in \
             `features`"
        )
    }
}

/// The names of the columns and struct fields that some rows could show to be identifiers.
pub(crate) fn candidates(schema: &Schema) -> Vec<String> {
    let leaves = LeafColumn::all(schema, 0..schema.fields().len()).into_iter();
    leaves.filter(|leaf| Candidate::of(leaf, schema).is_some()).map(|leaf| leaf.name).collect()
}

/// Whether the column at `position` is an identifier.
pub(crate) fn is_identifier(
    schema: &Schema,
    position: usize,
    batches: &[RecordBatch],
    communicator: &Communicator,
) -> Result<bool> {
    Ok(match &LeafColumn::all(schema, [position])[..] {
        [leaf] => Identifier::of(leaf, schema, batches, communicator)?.is_some(),
        _ => false,
    })
}
