//! UUID columns, which are read as their usual text so that either form can be trained on or scored.

use arrow::array::{Array, AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use uuid::Uuid;

use crate::error::Result;

/// The type of a UUID in Arrow, and of one read from Parquet.
pub(crate) const UUID: DataType = DataType::FixedSizeBinary(16);

/// Calls `f` with the text of the UUID at `row` of `uuids`: in lower case, with hyphens.
pub(crate) fn with_text<T>(uuids: &dyn Array, row: usize, f: impl FnOnce(&str) -> T) -> T {
    let uuid = Uuid::from_slice(uuids.as_fixed_size_binary().value(row)).expect("it has 16 bytes");
    f(uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()))
}

/// The text of each of `uuids`, which may be a dictionary or run-end encoded.
pub(crate) fn to_text(uuids: &dyn Array) -> Result<StringArray> {
    let plain = cast(uuids, &UUID)?;
    let text = |row| plain.is_valid(row).then(|| with_text(&plain, row, str::to_owned));
    Ok((0..plain.len()).map(text).collect())
}
