//! Keys of an Arrow field's metadata, by which a file reader tells training what it knows of a column.
//!
//! A cast may keep a field's metadata, so each mark counts only while the column has the type that it
//! speaks of.

use arrow::datatypes::Field;

use super::fields::{ValueKind, decoded};

/// Marks a text column that has two readings, such as dates that may have the day or the month first.
/// The value is the error that training gives if it would use the column, unless `categorical` lists it.
pub const AMBIGUOUS: &str = "gbdt.ambiguous";

/// Says, in the reader's own terms, how a column's values were written in a text file. A model keeps
/// the value, so that a reader can take the files that it scores in the same way: see
/// [`Model::input_fields`](crate::Model::input_fields).
pub const TEXT_FORMAT: &str = "gbdt.text_format";

/// With the value `true`, marks an integer column as row numbers that a tool added. Training leaves it
/// out, unless `features` names it.
pub const ROW_INDEX: &str = "gbdt.row_index";

/// With the value `true`, marks an integer column as category codes, as if `categorical` listed it.
pub const CATEGORICAL: &str = "gbdt.categorical";

/// The reader's message, if `field` is text that has two readings.
pub(crate) fn ambiguity(field: &Field) -> Option<&str> {
    let is_text = ValueKind::of(field.data_type()) == Some(ValueKind::Text);
    field.metadata().get(AMBIGUOUS).filter(|_| is_text).map(String::as_str)
}

/// Whether a reader has given `field`, which must be of integers, this `mark`.
pub(super) fn marks_integers(field: &Field, mark: &str) -> bool {
    decoded(field.data_type()).is_integer()
        && field.metadata().get(mark).is_some_and(|value| value == "true")
}
