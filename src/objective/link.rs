//! Between raw scores and predictions.

use crate::numeric::math::{at_least, exp, sigmoid};

/// How raw scores become predictions. kernels/cuda/predictions.cu holds the same rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Link {
    Identity,
    Sigmoid,
    Exp,
    Softmax,
    /// The predictions are a row's raw scores, in ascending order.
    Sorted,
}

#[inline(always)]
fn exp_of_each(scores: &mut [f64]) {
    for score in scores {
        *score = exp(*score);
    }
}

impl Link {
    /// Turns one row's raw scores into its predictions.
    #[inline]
    pub fn apply(self, scores: &mut [f64]) {
        self.apply_to_rows(scores.len(), scores);
    }

    /// [`Self::apply`] for rows of `outputs` scores. It inlines, to take the caller's instruction set.
    #[inline(always)]
    pub fn apply_to_rows(self, outputs: usize, scores: &mut [f64]) {
        match self {
            Self::Identity => {}
            Self::Sigmoid => {
                for score in scores {
                    *score = sigmoid(*score);
                }
            }
            Self::Exp => exp_of_each(scores),
            Self::Softmax => {
                for row in scores.chunks_exact_mut(outputs) {
                    let top =
                        row.iter().fold(f64::NEG_INFINITY, |top, &score| at_least(score, top));
                    row.iter_mut().for_each(|score| *score -= top);
                }
                exp_of_each(scores);
                for row in scores.chunks_exact_mut(outputs) {
                    let total: f64 = row.iter().sum();
                    row.iter_mut().for_each(|score| *score /= total);
                }
            }
            Self::Sorted => scores
                .chunks_exact_mut(outputs)
                .for_each(|row| row.sort_unstable_by(f64::total_cmp)),
        }
    }

    /// The raw score of one output's prediction. Not finite if there is none.
    pub fn raw_score(self, prediction: f64) -> f64 {
        match self {
            Self::Sigmoid => libm::log(prediction / (1.0 - prediction)),
            Self::Exp => libm::log(prediction),
            Self::Identity | Self::Softmax | Self::Sorted => prediction,
        }
    }
}
