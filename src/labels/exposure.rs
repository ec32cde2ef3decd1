//! An exposure, by which a prediction is multiplied.

use crate::error::{Result, bail};

/// The offset of a row whose `exposure` is in the column `name`.
pub(crate) fn offset_of(name: &str, exposure: f64) -> Result<f64> {
    if exposure <= 0.0 {
        bail!(
            Data,
            "the exposure column '{name}' holds {exposure}: every exposure must be above 0, so leave \
             that row out"
        );
    }
    Ok(libm::log(exposure))
}
