//! The accelerated failure time model: ln(time) = raw score + scale × noise.
//!
//! A row's time lies from its label to its upper bound. The formulas have no branches, so that loops over
//! them vectorise. kernels/cuda/aft.cuh holds the same arithmetic, operation for operation.

use super::AftDistribution;
use super::rows::RowBlock;
use crate::numeric::math::{at_least, exp, log};

/// The bounds on a row's derivatives and likelihood, which are XGBoost's.
const MAX_DERIVATIVE: f64 = 15.0;
const MIN_HESSIAN: f64 = 1e-16;
const MIN_LIKELIHOOD: f64 = 1e-12;

/// An interval that is less likely than this is treated as its nearer end.
const FAR_TAIL: f64 = 1e-200;

/// This much noise stands for the open end of an interval.
const MAX_NOISE: f64 = 1e6;

/// The normal density at 0.
const NORMAL_PEAK: f64 = 0.398_942_280_401_432_7;

/// The normal distribution's tail beyond z, times (z + 5) exp(z² / 2), as a polynomial in
/// (z - 5) / (z + 5), the highest power first. It interpolates at Chebyshev's points, to within 1e-12.
const NORMAL_TAIL: [f64; 17] = [
    2.2931909793214155e-07,
    -2.2178632721339896e-07,
    -2.454260546733966e-06,
    3.808400908904073e-06,
    1.6406638514169653e-05,
    -4.961338833214426e-05,
    -5.923567921959723e-05,
    0.0005448229284267748,
    -0.0007979105223540719,
    -0.0029933544202943607,
    0.02079507326591653,
    -0.0691186422163126,
    0.16502036571002915,
    -0.3135331564223807,
    0.495305615979678,
    -0.6653825028952288,
    0.7691930497500612,
];

const NORMAL: u8 = AftDistribution::Normal as u8;
const LOGISTIC: u8 = AftDistribution::Logistic as u8;
const EXTREME: u8 = AftDistribution::Extreme as u8;

/// The constants of the model's formulas.
pub(crate) fn constants(distribution: AftDistribution, scale: f64) -> [f64; 2] {
    [f64::from(distribution as u8), scale]
}

#[inline(always)]
fn within(value: f64, least: f64, most: f64) -> f64 {
    let value = at_least(value, least);
    if value < most { value } else { most }
}

/// The distribution of the noise, at the value `z` that one time needs.
#[derive(Clone, Copy)]
struct Noise {
    z: f64,
    /// The probabilities of less noise and of more. The smaller one has all its precision.
    below: f64,
    above: f64,
    density: f64,
    /// The derivative of the log density, and the negative of the second.
    slope: f64,
    curvature: f64,
}

impl Noise {
    #[inline(always)]
    fn at<const DISTRIBUTION: u8>(time: f64, score: f64, scale: f64) -> Self {
        let z = within((log(time) - score) / scale, -MAX_NOISE, MAX_NOISE);
        let z = if time < f64::MIN_POSITIVE { -MAX_NOISE } else { z };
        let z = if time > f64::MAX { MAX_NOISE } else { z };
        if DISTRIBUTION == EXTREME {
            let hazard = exp(z);
            let above = exp(-hazard);
            let series = hazard * (1.0 - hazard * (0.5 - hazard * (1.0 / 6.0)));
            let below = if hazard < 1e-4 { series } else { 1.0 - above };
            let density = if above > 0.0 { hazard * above } else { 0.0 };
            return Self { z, below, above, density, slope: 1.0 - hazard, curvature: hazard };
        }
        let (tail, density) = if DISTRIBUTION == NORMAL {
            let (bell, inverse) = (exp(-0.5 * z * z), 1.0 / (z.abs() + 5.0));
            let (t, mut series) = ((z.abs() - 5.0) * inverse, 0.0);
            for coefficient in NORMAL_TAIL {
                series = series * t + coefficient;
            }
            (bell * series * inverse, bell * NORMAL_PEAK)
        } else {
            let odds = exp(-z.abs());
            let rest = 1.0 / (1.0 + odds);
            (odds * rest, odds * rest * rest)
        };
        let below = if z < 0.0 { tail } else { 1.0 - tail };
        let above = if z < 0.0 { 1.0 - tail } else { tail };
        match DISTRIBUTION {
            NORMAL => Self { z, below, above, density, slope: -z, curvature: 1.0 },
            _ => Self { z, below, above, density, slope: above - below, curvature: 2.0 * density },
        }
    }

    /// The probability that the noise is from this to `high`. It is taken from the nearer tail.
    #[inline(always)]
    fn until(self, high: Self) -> f64 {
        if self.z > 0.0 { self.above - high.above } else { high.below - self.below }
    }

    /// The derivative of the density.
    #[inline(always)]
    fn rise(self) -> f64 {
        if self.density > 0.0 { self.density * self.slope } else { 0.0 }
    }
}

/// One row's bounds, and the noise at each.
#[derive(Clone, Copy)]
pub(crate) struct Interval {
    lower: f64,
    is_exact: bool,
    low: Noise,
    high: Noise,
    scale: f64,
}

impl Interval {
    #[inline(always)]
    fn new<const DISTRIBUTION: u8>(lower: f64, upper: f64, score: f64, scale: f64) -> Self {
        let low = Noise::at::<DISTRIBUTION>(lower, score, scale);
        let high = Noise::at::<DISTRIBUTION>(upper, score, scale);
        Self { lower, is_exact: lower == upper, low, high, scale }
    }

    /// The negative log likelihood.
    #[inline(always)]
    pub fn loss(self) -> f64 {
        let Self { lower, is_exact, low, high, scale } = self;
        let likelihood = if is_exact { low.density / (scale * lower) } else { low.until(high) };
        // A density falls as the unit of time shrinks, and its floor must fall with it.
        let floor = MIN_LIKELIHOOD / if is_exact { at_least(lower, 1.0) } else { 1.0 };
        -log(within(likelihood, floor, f64::MAX))
    }

    /// The first and second derivative of the loss.
    #[inline(always)]
    pub fn derivatives(self) -> (f64, f64) {
        let Self { low, high, scale, .. } = self;
        let (mass, is_above) = (low.until(high), low.z > 0.0);
        let g = (high.density - low.density) / mass;
        let h = g * g - (high.rise() - low.rise()) / mass;
        let end_g = if is_above { low.slope } else { high.slope };
        let end_h = if is_above { low.curvature } else { high.curvature };
        let (g, h) =
            (if mass > FAR_TAIL { g } else { end_g }, if mass > FAR_TAIL { h } else { end_h });
        let g = within(g / scale, -MAX_DERIVATIVE, MAX_DERIVATIVE);
        (g, within(h / (scale * scale), MIN_HESSIAN, MAX_DERIVATIVE))
    }
}

/// Fills `out` with `formula(interval, weight)` of each of `rows`, for a model of these [`constants`].
#[inline(always)]
pub(crate) fn each<T>(
    rows: &RowBlock,
    [distribution, scale]: [f64; 2],
    out: &mut [T],
    formula: impl Fn(Interval, f32) -> T,
) {
    macro_rules! fill {
        ($distribution:ident) => {{
            let bounds = rows.labels.iter().zip(rows.uppers);
            let inputs = bounds.zip(rows.margins[0].iter().zip(rows.weights));
            for (out, ((&lower, &upper), (&score, &weight))) in out.iter_mut().zip(inputs) {
                *out = formula(Interval::new::<$distribution>(lower, upper, score, scale), weight);
            }
        }};
    }
    match distribution as u8 {
        NORMAL => fill!(NORMAL),
        LOGISTIC => fill!(LOGISTIC),
        _ => fill!(EXTREME),
    }
}

#[cfg(test)]
crate::shared_with_kernels! { "aft.cuh";
    enum AftDistribution in "aft::" { Normal, Logistic, Extreme }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::FRAC_1_SQRT_2;

    use super::*;

    type Model = fn(f64, f64, f64, f64) -> Interval;
    const MODELS: [Model; 3] =
        [Interval::new::<NORMAL>, Interval::new::<LOGISTIC>, Interval::new::<EXTREME>];
    const BOUNDS: [(f64, f64); 4] = [(2.0, 2.0), (2.0, 5.0), (0.0, 2.0), (2.0, f64::INFINITY)];

    #[test]
    fn the_tails_are_those_of_the_distributions() {
        let below: [fn(f64) -> f64; 3] = [
            |z| 0.5 * libm::erfc(-z * FRAC_1_SQRT_2),
            |z| 1.0 / (1.0 + (-z).exp()),
            |z| -(-z.exp()).exp_m1(),
        ];
        for (model, below) in MODELS.into_iter().zip(below) {
            for z in (-300..300).map(|tenths| f64::from(tenths) / 10.0) {
                let noise = model(1.0, 1.0, -z, 1.0).low;
                assert!((noise.below / below(z) - 1.0).abs() < 1e-11, "{z}");
                assert!((noise.below + noise.above - 1.0).abs() < 1e-12, "{z}");
            }
        }
    }

    #[test]
    fn gradients_are_the_derivatives_of_the_loss() {
        for model in MODELS {
            for (lower, upper) in BOUNDS {
                for score in [-0.5, 0.9, 2.5] {
                    let [below, at, above] = [-1e-4, 0.0, 1e-4]
                        .map(|step| model(lower, upper, score + step, 0.8).loss());
                    let (g, h) = model(lower, upper, score, 0.8).derivatives();
                    assert!((g - (above - below) / 2e-4).abs() < 1e-6);
                    assert!((h - (above + below - 2.0 * at) / 1e-8).abs() < 1e-5);
                }
            }
        }
    }

    #[test]
    fn a_score_far_outside_the_bounds_is_pulled_back() {
        for model in MODELS {
            for (lower, upper) in BOUNDS {
                let pairs =
                    [-1000.0, 1000.0].map(|score| model(lower, upper, score, 1.0).derivatives());
                assert!(pairs.iter().all(|(g, h)| g.is_finite() && h.is_finite()));
                assert_eq!(pairs[0].0 < -0.5, lower > 0.0);
                assert_eq!(pairs[1].0 > 0.5, upper.is_finite());
            }
        }
    }
}
