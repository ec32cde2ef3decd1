//! Model files: ours, XGBoost's, LightGBM's and ONNX.

mod foreign;
pub(crate) mod import;
mod lightgbm;
pub(crate) mod native;
pub(crate) mod onnx;
mod parameters;
pub(crate) mod xgboost;

use crate::data::feature::{ColumnPart, Feature};
use crate::error::{Result, bail};
use crate::model::Ensemble;

/// The largest model file, of any format.
const MAX_FILE_BYTES: u64 = 8 << 30;

/// Refuses a file of this many bytes, if that is too large for a model.
pub fn check_size(bytes: u64) -> Result<()> {
    if bytes > MAX_FILE_BYTES {
        bail!(Format, "the file has {bytes} bytes, and the limit for a model is {MAX_FILE_BYTES}");
    }
    Ok(())
}

/// Refuses a model that a file of `format` cannot hold: one of groups, or with a derived feature that the
/// format does not `compute`.
fn refuse_unsupported(
    model: &Ensemble,
    format: &str,
    computes: fn(&ColumnPart) -> bool,
) -> Result<()> {
    if let Some(key) = model.key_columns().next() {
        bail!(
            Format,
            "{format}'s file holds one model, and this has one for each value of '{key}'"
        );
    }
    let is_lost = |feature: &&Feature| feature.part.is_derived() && !computes(&feature.part);
    let Some(feature) = model.features.iter().find(is_lost) else { return Ok(()) };
    let (name, column) = (&feature.name, &feature.source.column);
    let remedy = match feature.part {
        ColumnPart::Calendar(..) => "train with calendar set to false",
        ColumnPart::Rank(_) => "train on the categories' ranks as numbers",
        _ => "train without that column",
    };
    bail!(
        Format,
        "{format} cannot compute the feature '{name}' from the column '{column}': {remedy}"
    )
}
