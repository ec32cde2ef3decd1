//! How the pinball loss is smoothed for each level of a quantile regression.
//!
//! Trees need a curvature, so the loss's corner is rounded over a share of the residuals' scale. At most
//! levels, one narrow rounding serves all rows. An extreme level rests on few rows, and starts far from
//! most of them, so three things change as the level moves out:
//!
//! - the rounding widens, so that the rows next to the quantile count too, and narrows again with more data;
//! - the curvature falls, so that steps towards the bulk of the labels are not tiny;
//! - the scale is a row's own, which grows with its raw score where the residuals do.

use bytemuck::{Pod, Zeroable};

/// The width of the rounding at the median, as a share of the scale.
const LEAST_WIDTH: f64 = 0.04;

/// The most, as a share of the scale, that a wider rounding moves a quantile outwards. It is below 1 so
/// that the scale, which includes that distance, stays finite.
const MOST_SHIFT: f64 = 0.7;

/// A level is extreme if less than this share of the rows lies beyond it.
const EXTREME_TAIL: f64 = 0.05;

/// With more rows than this beyond the quantile, the rounding narrows as their square root.
const FEW_TAIL_ROWS: f64 = 20.0;

/// The most of the mean root residual that may be put down to the raw score.
const MOST_EXPLAINED: f64 = 0.9;

/// The most levels of one objective.
pub(crate) const MAX_LEVELS: usize = 32;

/// How many constants the gradients of one level take. See [`Smoothing::constants`].
pub(crate) const LEVEL_CONSTANTS: usize = 5;

/// The means that a scale is fitted from, as the powers of `sqrt(|residual|)` and `sqrt(|raw score|)`
/// in each. A scale that all rows share needs only the first.
const MOMENTS: [[u8; 2]; 4] = [[1, 0], [1, 1], [0, 1], [0, 2]];

/// What is fixed, for a whole training, of one level's smoothing.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Smoothing {
    level: f64,
    /// How extreme the level is: from 0, for the smoothing of the median, to 1.
    extremity: f64,
    /// The width of the rounding, as a share of the scale.
    width: f64,
    /// The factor on gradients and hessians. A smaller one makes `lambda` and `min_child_weight` ask for
    /// more rows in a leaf.
    gain: f64,
}

/// How far out `level` is: 0 from 0.05 to 0.95, and nearly 1 at 0.01 and 0.99.
fn extremity(level: f64) -> f64 {
    let tail = level.min(1.0 - level) / EXTREME_TAIL;
    (1.0 - tail * tail).max(0.0)
}

impl Smoothing {
    /// The median's smoothing, at `level`.
    pub fn new(level: f64) -> Self {
        Self { level, extremity: 0.0, width: LEAST_WIDTH, gain: 1.0 }
    }

    /// Whether [`Self::fit`] can change anything.
    pub fn depends_on_labels(&self) -> bool {
        extremity(self.level) > 0.0
    }

    /// The levels at which [`Self::fit`] takes the labels' quantiles.
    pub fn label_levels(&self) -> [f64; 3] {
        [self.level, 0.5, 1.0 - self.level]
    }

    /// Suits the smoothing to so many `rows`, whose labels have these `quantiles`.
    pub fn fit(&mut self, quantiles: [f64; 3], rows: f64) {
        let level = self.level;
        // On the short side of skewed labels, the residuals' scale says nothing of how far the tail
        // reaches, so the level keeps the median's smoothing.
        let [own, median, opposite] = quantiles;
        let reach = (own - median).abs() / (opposite - median).abs().max(f64::MIN_POSITIVE);
        let extremity = extremity(level) * (2.0 * reach - 0.5).clamp(0.0, 1.0);

        let tail = level.min(1.0 - level).max(1e-6);
        let shift = MOST_SHIFT * (extremity * (FEW_TAIL_ROWS / (tail * rows)).min(1.0)).sqrt();
        let width = LEAST_WIDTH + shift / libm::atanh(1.0 - 2.0 * tail).max(1.0);
        let gain = libm::pow(4.0 * tail * (1.0 - tail), extremity / 4.0);
        *self = Self { level, extremity, width, gain };
    }

    /// The means that [`Self::constants`] takes, as powers of `sqrt(|residual|)` and `sqrt(|raw score|)`.
    pub fn moments(&self) -> &'static [[u8; 2]] {
        if self.extremity > 0.0 { &MOMENTS } else { &MOMENTS[..1] }
    }

    /// The level; `base` and `slope`, by which the root of a row's scale is
    /// `base + slope * sqrt(|raw score|)`; the width of the rounding over that scale; and the hessian at
    /// the corner.
    pub fn constants(&self, means: &[f64]) -> [f64; LEVEL_CONSTANTS] {
        let Self { level, extremity, width, gain } = *self;
        let (base, slope) = match *means {
            [residual, product, score, square] if score > 0.0 => {
                // Least squares, damped where the raw scores differ by little more than their rounding.
                let variance = square - (1.0 - 1e-4) * score * score;
                let slope = (product - residual * score) / variance;
                let slope = extremity * slope.max(0.0).min(MOST_EXPLAINED * residual / score);
                (residual - slope * score, slope)
            }
            _ => (means[0], 0.0),
        };
        let root = gain.sqrt();
        [level, root * base, root * slope, width / gain, gain * gain * gain * 0.5 / width]
    }
}

#[cfg(test)]
crate::shared_with_kernels! { "smoothing.cuh";
    struct Smoothing { level, extremity, width, gain }
    const MOMENTS.len() => "MOST_MOMENTS";
}
