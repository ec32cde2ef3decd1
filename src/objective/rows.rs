//! The formulas that need only one row, which is what lets a back end run them.
//! kernels/cuda/objective.cuh holds the same arithmetic, operation for operation.

use bytemuck::{Pod, Zeroable};

use super::gradients;
use super::quantile::{LEVEL_CONSTANTS, MAX_LEVELS};

/// The most constants that a formula may have.
pub(crate) const MAX_CONSTANTS: usize = MAX_LEVELS * LEVEL_CONSTANTS;

/// The first and second derivative of a row's loss, times the row's weight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct GradientPair {
    pub g: f32,
    pub h: f32,
}

/// A run of consecutive rows.
pub(crate) struct RowBlock<'a> {
    pub labels: &'a [f64],
    /// For survival, the latest time of each row's event; otherwise empty.
    pub uppers: &'a [f64],
    pub weights: &'a [f32],
    /// The rows' raw scores: a slice for each output.
    pub margins: &'a [&'a [f64]],
}

/// The losses whose gradients a back end computes. Each variant's comment lists its constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LossKind {
    SquaredError,
    /// Log loss. Constant: the factor on the weight of a label of 1.
    Logistic,
    Softmax,
    /// The squared error in `ln(1 + y)`. Constant: 1 for a bound on the curvature, or 0 for the hessian.
    SquaredLogError,
    /// The pseudo-Huber loss. Constant: the slope.
    PseudoHuber,
    /// Smoothed absolute error. Constant: the residuals' scale.
    AbsoluteError,
    /// The smoothed pinball loss. Constants: those of each output's
    /// [`Smoothing`](super::quantile::Smoothing::constants).
    Quantile,
    /// The Poisson loss. Constant: the factor on the hessian.
    Poisson,
    Gamma,
    /// The Tweedie loss. Constant: the variance power.
    Tweedie,
    /// The accelerated failure time model's. Its [constants](super::aft::constants) are its own.
    Aft,
}

impl LossKind {
    #[cfg(test)]
    pub const ALL: &[Self] = &[
        Self::SquaredError,
        Self::Logistic,
        Self::Softmax,
        Self::SquaredLogError,
        Self::PseudoHuber,
        Self::AbsoluteError,
        Self::Quantile,
        Self::Poisson,
        Self::Gamma,
        Self::Tweedie,
        Self::Aft,
    ];
}

/// A loss whose gradients a back end computes.
#[derive(Clone, Debug)]
pub(crate) struct RowLoss {
    pub kind: LossKind,
    pub constants: Vec<f64>,
}

impl RowLoss {
    /// Fills `out` with the gradients of `rows`: a slice for each output.
    pub fn gradients(&self, rows: &RowBlock, out: &mut [&mut [GradientPair]]) {
        gradients::fill(self.kind, &self.constants, rows, out);
    }
}

#[cfg(test)]
crate::shared_with_kernels! { "gradients.cu";
    struct GradientPair as float2 { g as "x", h as "y" }
    enum LossKind in "row_losses::" {
        SquaredError, Logistic, Softmax, SquaredLogError, PseudoHuber, AbsoluteError, Quantile,
        Poisson, Gamma, Tweedie, Aft,
    }
    const MAX_CONSTANTS => "sizeof(Constants) / sizeof(double)";
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::objective::Link;

    pub const WEIGHT: f64 = 2.0;

    pub fn with_row<T>(label: f64, margins: &[f64], f: impl FnOnce(&RowBlock) -> T) -> T {
        let margins: Vec<_> = margins.chunks(1).collect();
        f(&RowBlock { labels: &[label], uppers: &[], weights: &[WEIGHT as f32], margins: &margins })
    }

    fn gradients(kind: LossKind, constants: &[f64], label: f64, at: &[f64]) -> Vec<[f64; 2]> {
        let mut pairs = vec![GradientPair::default(); at.len()];
        let mut out: Vec<_> = pairs.chunks_mut(1).collect();
        let loss = RowLoss { kind, constants: constants.to_vec() };
        with_row(label, at, |rows| loss.gradients(rows, &mut out));
        pairs.iter().map(|pair| [pair.g, pair.h].map(|x| f64::from(x) / WEIGHT)).collect()
    }

    #[track_caller]
    pub fn assert_close(found: f64, expected: f64) {
        assert!((found - expected).abs() <= 1e-5 * expected.abs() + 1e-6, "{found} vs {expected}");
    }

    fn derivatives(loss: impl Fn(f64) -> f64, at: f64) -> [f64; 2] {
        let step = 1e-4;
        let (below, above) = (loss(at - step), loss(at + step));
        [(above - below) / (2.0 * step), (above + below - 2.0 * loss(at)) / (step * step)]
    }

    #[test]
    fn gradients_are_the_derivatives_of_the_losses() {
        type Loss = fn(f64, f64) -> f64;
        let losses: [(LossKind, f64, Loss); 7] = [
            (LossKind::SquaredError, 0.0, |y, m| (m - y).powi(2) / 2.0),
            (LossKind::Logistic, 1.0, |y, m| m.exp().ln_1p() - y * m),
            (LossKind::SquaredLogError, 0.0, |y, m| (m.ln_1p() - y.ln_1p()).powi(2) / 2.0),
            (LossKind::PseudoHuber, 0.5, |y, m| 0.25 * 1_f64.hypot((m - y) / 0.5)),
            (LossKind::Poisson, 1.0, |y, m| m.exp() - y * m),
            (LossKind::Gamma, 0.0, |y, m| y / m.exp() + m),
            (LossKind::Tweedie, 1.25, |y, m| y * (-m / 4.0).exp() * 4.0 + (0.75 * m).exp() / 0.75),
        ];
        let mut random = fastrand::Rng::with_seed(3);
        for (kind, constant, loss) in losses {
            for _ in 0..200 {
                let (label, margin) = (random.f64(), random.f64() * 2.0 - 0.5);
                let [g, h] = gradients(kind, &[constant], label, &[margin])[0];
                let [first, second] = derivatives(|margin| loss(label, margin), margin);
                assert_close(g, first);
                assert_close(h, second);
            }
        }
    }

    #[test]
    fn softmax_gradients_follow_the_probabilities() {
        let margins = [1000.5, 999.0, 1002.0];
        let mut p = margins;
        Link::Softmax.apply(&mut p);
        assert_close(p[2] / p[1], 3_f64.exp());
        for (class, [g, h]) in gradients(LossKind::Softmax, &[], 1.0, &margins).iter().enumerate() {
            assert_close(*g, p[class] - f64::from(class == 1));
            assert_close(*h, 2.0 * p[class] * (1.0 - p[class]));
        }
    }

    #[test]
    fn smoothed_gradients_tend_to_those_of_the_sharp_losses() {
        assert_close(gradients(LossKind::AbsoluteError, &[0.01], 0.0, &[50.0])[0][0], 0.01);
        let constants = [[0.1, 1.0, 0.5, 0.04, 12.5], [0.8, 1.0, 0.0, 0.04, 12.5]].concat();
        let pairs = gradients(LossKind::Quantile, &constants, 0.0, &[36.0, -50.0]);
        assert_close(pairs[0][0], 16.0 * 0.9);
        assert_close(pairs[1][0], -0.8);
        assert_eq!(gradients(LossKind::AbsoluteError, &[0.0], 1.0, &[1.0]), [[0.0, 1.0]]);
        assert_eq!(
            gradients(LossKind::Quantile, &[0.3, 0.0, 0.0, 0.04, 12.5], 1.0, &[1.0]),
            [[0.0, 12.5]]
        );
    }
}
