//! Text that is dates or timestamps, as ISO 8601 writes them.

use arrow::compute::kernels::cast_utils::string_to_datetime;
use chrono::Utc;

use super::fields::LeafArray;
use super::texts::{each_text, map_pieces};
use super::warnings::is_blank;
use crate::collective::Communicator;
use crate::error::{Error, Result};

/// The bytes of `2024-02-29`.
const DATE_BYTES: usize = 10;

/// The microseconds since 1970 of a `text` in the column `name`, or NaN if it is blank. A time without an
/// offset is read as UTC.
pub(crate) fn parse(name: &str, text: &str) -> Result<f64> {
    match string_to_datetime(&Utc, text.trim()) {
        Ok(time) => Ok(time.timestamp_micros() as f64),
        Err(_) if is_blank(text) => Ok(f64::NAN),
        Err(_) => Err(Error::Data(format!(
            "column '{name}' has '{text}', but the model needs a date such as 2024-02-29"
        ))),
    }
}

/// Whether the texts of all shards' `cells` are dates or blank, and some are dates; and if so, whether
/// any has a time of day.
pub(super) fn find(cells: &[LeafArray], communicator: &Communicator) -> Result<Option<bool>> {
    // A piece ends at its first text that is no date.
    let longest = |cells: &LeafArray, rows| {
        let mut longest = 0;
        let all = each_text(cells, rows, |_, text| {
            if !parse("", text)?.is_nan() {
                longest = longest.max(text.trim().len() as u64);
            }
            Ok(())
        });
        Ok(all.map_or(u64::MAX, |()| longest))
    };
    let mut longest = [map_pieces(cells, longest)?.into_iter().max().unwrap_or(0)];
    communicator.all_reduce_max(&mut longest)?;
    Ok((1..u64::MAX).contains(&longest[0]).then_some(longest[0] > DATE_BYTES as u64))
}
