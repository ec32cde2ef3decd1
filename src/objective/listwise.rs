//! The objectives in which a row's gradients depend on other rows.

use super::cox;
use super::ranking::LambdaRank;
use super::sorted_rows::{Derivatives, SortedRows};
use crate::error::Result;
use crate::memory::Stored;

#[derive(Clone, Copy, Debug)]
pub(crate) enum ListwiseLoss {
    Cox,
    Ranking(LambdaRank),
}

impl ListwiseLoss {
    /// The weighted gradients. `round` counts from the model's first.
    pub fn gradients(
        self,
        sample: &SortedRows,
        scores: &[f64],
        round: usize,
    ) -> Result<Stored<Derivatives>> {
        match self {
            Self::Cox => cox::gradients(sample, scores),
            Self::Ranking(objective) => objective.gradients(sample, scores, round),
        }
    }
}
