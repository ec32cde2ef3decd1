//! XGBoost's model files.

mod categories;
mod document;
mod export;
mod import;
mod objective;
mod thresholds;
mod ubjson;

use std::borrow::Cow;

use super::foreign::ForeignModel;
use crate::error::{Error, Result};
pub(crate) use export::write;

pub(super) fn read_json(bytes: &[u8]) -> Result<ForeignModel> {
    import::convert(serde_json::from_slice(&quote_constants(bytes)).map_err(unreadable)?)
}

pub(super) fn read_ubjson(bytes: &[u8]) -> Result<ForeignModel> {
    import::convert(ubjson::from_slice(bytes).map_err(unreadable)?)
}

fn unreadable(reason: impl std::fmt::Display) -> Error {
    Error::Format(format!(
        "the file is damaged, or is not a model that XGBoost's save_model wrote: {reason}"
    ))
}

/// XGBoost writes `NaN` and `Infinity` bare, which JSON does not allow. This makes strings of them.
fn quote_constants(bytes: &[u8]) -> Cow<'_, [u8]> {
    const CONSTANTS: [&[u8]; 3] = [b"NaN", b"Infinity", b"-Infinity"];
    let (mut quoted, mut copied, mut at, mut in_string) = (Vec::new(), 0, 0, false);
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => at += 1,
            b'N' | b'I' | b'-' if !in_string => {
                if let Some(word) = CONSTANTS.iter().find(|word| bytes[at..].starts_with(word)) {
                    quoted.extend([&bytes[copied..at], b"\"", word, b"\""].into_iter().flatten());
                    copied = at + word.len();
                    at = copied - 1;
                }
            }
            _ => {}
        }
        at += 1;
    }
    if copied == 0 { bytes.into() } else { [&quoted, &bytes[copied..]].concat().into() }
}
