//! Model files: ours, XGBoost's and LightGBM's.

mod foreign;
pub(crate) mod import;
mod lightgbm;
pub(crate) mod native;
mod parameters;
pub(crate) mod xgboost;

use crate::error::{Result, bail};

/// The largest model file, of any format.
const MAX_FILE_BYTES: u64 = 8 << 30;

/// Refuses a file of this many bytes, if that is too large for a model.
pub fn check_size(bytes: u64) -> Result<()> {
    if bytes > MAX_FILE_BYTES {
        bail!(Format, "the file has {bytes} bytes, and the limit for a model is {MAX_FILE_BYTES}");
    }
    Ok(())
}
