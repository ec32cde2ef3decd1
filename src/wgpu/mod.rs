//! Scoring on any vendor's GPU, through Vulkan, Metal or Direct3D 12. The stages launch the WGSL files
//! of `kernels/`, which use only what WebGPU guarantees.

#[cfg(test)]
#[expect(dead_code, reason = "only its message is tested")]
mod absent;
mod codes;
mod explain;
mod input;
mod predict;
mod runtime;
mod score;

use std::sync::Arc;

use crate::backend::cost::Adapter;
use crate::backend::score::{RequestedScores, ScoreBackend, ScoreJob};
use crate::error::Result;
#[cfg(test)]
pub(crate) use {runtime::Gpus, score::WgpuScorer};

static GPUS: runtime::Gpus = runtime::Gpus::new();

/// The adapter with this number; the likeliest to be fast come first.
pub(crate) fn adapter(ordinal: usize) -> Result<Adapter> {
    GPUS.adapter(ordinal)
}

pub(crate) fn scorer(
    ordinal: usize,
    job: &Arc<ScoreJob>,
    wanted: &RequestedScores,
) -> Result<Box<dyn ScoreBackend>> {
    Ok(Box::new(score::WgpuScorer::new(&GPUS, ordinal, job.clone(), wanted)?))
}
