//! The accelerated failure time model: ln(time) = raw score + scale × noise.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use libm::{erfc, exp, expm1, log, tanh};
use rayon::prelude::*;

use super::AftDistribution;
use super::sorted_rows::{Derivatives, SortedRows, weighted_mean};

/// The bounds on a row's derivatives and likelihood, which are XGBoost's.
const MAX_DERIVATIVE: f64 = 15.0;
const MIN_HESSIAN: f64 = 1e-16;
const MIN_LIKELIHOOD: f64 = 1e-12;

/// An interval that is less likely than this is treated as its nearer end.
const FAR_TAIL: f64 = 1e-200;

impl AftDistribution {
    /// The probability that the noise is below `z`.
    fn below(self, z: f64) -> f64 {
        match self {
            Self::Normal => 0.5 * erfc(-z * FRAC_1_SQRT_2),
            Self::Logistic => 1.0 / (1.0 + exp(-z)),
            Self::Extreme => -expm1(-exp(z)),
        }
    }

    fn above(self, z: f64) -> f64 {
        match self {
            Self::Normal | Self::Logistic => self.below(-z),
            Self::Extreme => exp(-exp(z)),
        }
    }

    /// The probability that the noise is from `low` to `high`. It is taken from the nearer tail, where
    /// it keeps its precision.
    fn between(self, low: f64, high: f64) -> f64 {
        if low > 0.0 {
            self.above(low) - self.above(high)
        } else {
            self.below(high) - self.below(low)
        }
    }

    fn density(self, z: f64) -> f64 {
        match self {
            _ if z.is_infinite() => 0.0,
            Self::Normal => exp(-0.5 * z * z) / TAU.sqrt(),
            Self::Logistic => self.below(z) * self.above(z),
            Self::Extreme => exp(z - exp(z)),
        }
    }

    /// The derivative of the log density, and the negative of the second.
    fn log_derivatives(self, z: f64) -> Derivatives {
        match self {
            Self::Normal => (-z, 1.0),
            Self::Logistic => (-tanh(0.5 * z), 2.0 * self.density(z)),
            Self::Extreme => (-expm1(z), exp(z)),
        }
    }

    /// The density and its derivative.
    fn density_and_slope(self, z: f64) -> (f64, f64) {
        let density = self.density(z);
        (density, if density > 0.0 { density * self.log_derivatives(z).0 } else { 0.0 })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Aft {
    pub distribution: AftDistribution,
    pub scale: f64,
}

impl Aft {
    pub fn gradients(self, sample: &SortedRows, scores: &[f64]) -> Vec<Derivatives> {
        (&sample.labels, &sample.uppers, scores, &sample.weights)
            .into_par_iter()
            .map(|(&lower, &upper, &score, weight)| {
                let (g, h) = self.derivatives(lower, upper, score);
                let g = g.clamp(-MAX_DERIVATIVE, MAX_DERIVATIVE);
                (g * weight, h.clamp(MIN_HESSIAN, MAX_DERIVATIVE) * weight)
            })
            .collect()
    }

    /// The mean negative log likelihood.
    pub fn loss(self, sample: &SortedRows, scores: &[f64]) -> f64 {
        mean_over(sample, scores, |lower, upper, score| {
            // A density falls as the unit of time shrinks, and its floor must fall with it.
            let floor = MIN_LIKELIHOOD / if lower == upper { lower.max(1.0) } else { 1.0 };
            -log(self.likelihood(lower, upper, score).max(floor))
        })
    }

    fn noise(self, time: f64, score: f64) -> f64 {
        (log(time) - score) / self.scale
    }

    fn likelihood(self, lower: f64, upper: f64, score: f64) -> f64 {
        let low = self.noise(lower, score);
        if lower == upper {
            return self.distribution.density(low) / (self.scale * lower);
        }
        self.distribution.between(low, self.noise(upper, score))
    }

    fn derivatives(self, lower: f64, upper: f64, score: f64) -> Derivatives {
        let (low, high) = (self.noise(lower, score), self.noise(upper, score));
        let mass = if lower == upper { 0.0 } else { self.distribution.between(low, high) };
        let (g, h) = if mass > FAR_TAIL {
            let [low, high] = [low, high].map(|z| self.distribution.density_and_slope(z));
            let g = (high.0 - low.0) / mass;
            (g, g * g - (high.1 - low.1) / mass)
        } else {
            self.distribution.log_derivatives(if low > 0.0 { low } else { high })
        };
        (g / self.scale, h / (self.scale * self.scale))
    }
}

/// The share of the rows whose predicted time is within their bounds.
pub(crate) fn interval_accuracy(sample: &SortedRows, scores: &[f64]) -> f64 {
    mean_over(sample, scores, |lower, upper, score| {
        f64::from((lower..=upper).contains(&exp(score)))
    })
}

fn mean_over(
    sample: &SortedRows,
    scores: &[f64],
    term: impl Fn(f64, f64, f64) -> f64 + Sync,
) -> f64 {
    let rows = (&sample.labels, &sample.uppers, scores).into_par_iter();
    let terms: Vec<f64> = rows.map(|(&lower, &upper, &score)| term(lower, upper, score)).collect();
    weighted_mean(terms.into_iter().zip(sample.weights.iter().copied()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const DISTRIBUTIONS: [AftDistribution; 3] =
        [AftDistribution::Normal, AftDistribution::Logistic, AftDistribution::Extreme];
    const BOUNDS: [(f64, f64); 4] = [(2.0, 2.0), (2.0, 5.0), (0.0, 2.0), (2.0, f64::INFINITY)];

    #[test]
    fn gradients_are_the_derivatives_of_the_loss() {
        for aft in DISTRIBUTIONS.map(|distribution| Aft { distribution, scale: 0.8 }) {
            for (lower, upper) in BOUNDS {
                for score in [-0.5, 0.9, 2.5] {
                    let [below, at, above] = [-1e-4, 0.0, 1e-4]
                        .map(|step| -aft.likelihood(lower, upper, score + step).ln());
                    let (g, h) = aft.derivatives(lower, upper, score);
                    assert!((g - (above - below) / 2e-4).abs() < 1e-6);
                    assert!((h - (above + below - 2.0 * at) / 1e-8).abs() < 1e-5);
                }
            }
        }
    }

    #[test]
    fn a_score_far_outside_the_bounds_is_pulled_back() {
        for aft in DISTRIBUTIONS.map(|distribution| Aft { distribution, scale: 1.0 }) {
            for (lower, upper) in BOUNDS {
                let (labels, uppers) = (vec![lower; 2], vec![upper; 2]);
                let sample = SortedRows { labels, uppers, weights: vec![1.0; 2], runs: Vec::new() };
                let pairs = aft.gradients(&sample, &[-1000.0, 1000.0]);
                assert!(pairs.iter().all(|(g, h)| g.is_finite() && h.is_finite()));
                assert_eq!(pairs[0].0 < -0.5, lower > 0.0);
                assert_eq!(pairs[1].0 > 0.5, upper.is_finite());
            }
        }
    }
}
