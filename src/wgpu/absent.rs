//! What stands for this back end in a build without it.

use std::sync::Arc;

use crate::backend::cost::Adapter;
use crate::backend::score::{RequestedScores, ScoreBackend, ScoreJob};
use crate::error::{Result, bail};

fn refuse<T>(ordinal: usize) -> Result<T> {
    bail!(
        Device,
        "cannot use wgpu:{ordinal}: this build lacks the cargo feature 'wgpu'. Build with \
         `--features wgpu`, or use the device 'cpu'"
    )
}

pub(crate) fn adapter(ordinal: usize) -> Result<Adapter> {
    refuse(ordinal)
}

pub(crate) fn scorer(
    ordinal: usize,
    _: &Arc<ScoreJob>,
    _: &RequestedScores,
) -> Result<Box<dyn ScoreBackend>> {
    refuse(ordinal)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_error_names_the_feature() {
        let error = super::adapter(0).unwrap_err().to_string();
        assert!(error.contains("--features wgpu") && error.contains("'cpu'"), "{error}");
    }
}
