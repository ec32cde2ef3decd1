//! What each row adds to a metric, or to the scale of a smoothed loss.

use crate::numeric::math::{at_least, decay, exp, log, log1p_unit, sigmoid};
use crate::numeric::simd::vectorised;
use crate::objective::gradients::{ABOVE_MINUS_ONE, BLOCK, log_ratio, narrowed, top_margins};
use crate::objective::rows::RowBlock;
use crate::objective::{Link, aft};

/// The least prediction whose logarithm is taken, where labels reach 1.
const MIN_MEAN: f64 = 1e-16;

/// The formulas that a back end can sum over the rows. Each variant's comment lists its constants.
/// [`RowTerm::for_values_up_to`] adds a third to some.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TermKind {
    /// The squared error. Constant: the link.
    SquaredError,
    LogLoss,
    SoftmaxLogLoss,
    /// The squared error in `ln(1 + y)`. Constant: the link.
    SquaredLogError,
    /// The absolute error. Constant: the link.
    AbsoluteError,
    /// The absolute error over the label. Constant: the link.
    RelativeError,
    /// The pseudo-Huber error. Constants: the link and the slope.
    PseudoHuber,
    /// The pinball loss. Constants: each output's level.
    Pinball,
    /// Whether the class is wrong. Constant: the raw score above which the positive class is predicted.
    Misclassified,
    SoftmaxMisclassified,
    /// The negative Poisson log likelihood. Constant: the link.
    PoissonLoss,
    /// The negative gamma log likelihood. Constant: the link.
    GammaLoss,
    /// The gamma deviance. Constant: the link.
    GammaDeviance,
    /// The negative Tweedie log likelihood. Constants: the link and the variance power.
    TweedieLoss,
    /// A product of powers of `sqrt(|residual|)` and `sqrt(|raw score|)`. Constants: the output, the
    /// first power (0 or 1), and the second (0, 1 or 2).
    RootMoment,
    /// The negative log likelihood of an accelerated failure time model, with its [`aft::constants`].
    AftLoss,
    /// Whether the predicted time is within the row's bounds.
    WithinBounds,
}

impl TermKind {
    #[cfg(test)]
    pub const ALL: &[Self] = &[
        Self::SquaredError,
        Self::LogLoss,
        Self::SoftmaxLogLoss,
        Self::SquaredLogError,
        Self::AbsoluteError,
        Self::RelativeError,
        Self::PseudoHuber,
        Self::Pinball,
        Self::Misclassified,
        Self::SoftmaxMisclassified,
        Self::PoissonLoss,
        Self::GammaLoss,
        Self::GammaDeviance,
        Self::TweedieLoss,
        Self::RootMoment,
        Self::AftLoss,
        Self::WithinBounds,
    ];
}

/// A quantity that a back end sums over the rows, such as a metric's.
#[derive(Clone, Debug)]
pub(crate) struct RowTerm {
    pub kind: TermKind,
    pub constants: Vec<f64>,
}

impl RowTerm {
    /// This term, ready for labels and predictions of up to `largest` in size. A term that is a square
    /// gets a [factor](Self::factor) that keeps it within `f32`, and one that takes the prediction's
    /// logarithm gets a floor for the prediction.
    pub fn for_values_up_to(mut self, largest: f64) -> Self {
        use TermKind::*;
        // A power of two changes no bit of a result.
        let power_of_two = |x: f64| libm::scalbn(1.0, libm::ilogb(x).clamp(-200, 200));
        let unit = if largest > 0.0 { power_of_two(largest) } else { 1.0 };
        let third = match self.kind {
            SquaredError => 1.0 / (unit * unit),
            SquaredLogError => 1.0 / (unit * unit).min(1.0),
            PseudoHuber => 1.0 / (unit * unit.min(power_of_two(self.constants[1]))),
            PoissonLoss | GammaLoss | GammaDeviance | TweedieLoss => MIN_MEAN * unit.min(1.0),
            _ => return self,
        };
        self.constants.resize(3, 0.0);
        self.constants[2] = third;
        self
    }

    /// What each of the [values](Self::values) has been multiplied by.
    pub fn factor(&self) -> f64 {
        use TermKind::*;
        match self.kind {
            SquaredError | SquaredLogError | PseudoHuber => self.constants[2],
            _ => 1.0,
        }
    }

    /// Fills `out` with each row's term, times its weight. None is NaN.
    pub fn values(&self, rows: &RowBlock, out: &mut [f32]) {
        fill(self.kind, &self.constants, rows, out);
    }
}

vectorised!(
    fn fill(kind: TermKind, constants: &[f64], rows: &RowBlock, out: &mut [f32]) {
        let [first, second, third] =
            [0, 1, 2].map(|i| constants.get(i).copied().unwrap_or_default());
        match kind {
            TermKind::SquaredError => predicted(rows, first, out, |y, p| (p - y) * (p - y) * third),
            TermKind::LogLoss => log_loss(rows, out),
            TermKind::SoftmaxLogLoss => softmax_log_loss(rows, out),
            TermKind::SquaredLogError => {
                predicted(rows, first, out, |y, p| squared_log_error(y, p) * third)
            }
            TermKind::AbsoluteError => predicted(rows, first, out, |y, p| (p - y).abs()),
            TermKind::RelativeError => predicted(rows, first, out, |y, p| ((p - y) / y).abs()),
            TermKind::PseudoHuber => {
                predicted(rows, first, out, |y, p| pseudo_huber(p - y, second) * third)
            }
            TermKind::Pinball => by_row(out, |row| pinball(rows, row, constants)),
            TermKind::Misclassified => {
                each(rows, 0, out, |y, m| if m > first { (1.0 - y) as f32 } else { y as f32 })
            }
            TermKind::SoftmaxMisclassified => by_row(out, |row| softmax_misclassified(rows, row)),
            TermKind::PoissonLoss => predicted(
                rows,
                first,
                out,
                #[inline(always)]
                |y, p| poisson_loss(y, at_least(p, third)),
            ),
            TermKind::GammaLoss => {
                predicted(rows, first, out, |y, p| gamma_loss(y, at_least(p, third)))
            }
            TermKind::GammaDeviance => {
                predicted(rows, first, out, |y, p| gamma_deviance(y, at_least(p, third)))
            }
            TermKind::TweedieLoss => {
                predicted(rows, first, out, |y, p| tweedie_loss(y, at_least(p, third), second))
            }
            TermKind::RootMoment => {
                each(rows, first as usize, out, |y, m| root_moment(y, m, second, third))
            }
            TermKind::AftLoss => aft::each(
                rows,
                [first, second],
                out,
                #[inline(always)]
                |interval, _| interval.loss() as f32,
            ),
            TermKind::WithinBounds => by_row(out, |row| {
                f32::from(
                    (rows.labels[row]..=rows.uppers[row]).contains(&exp(rows.margins[0][row])),
                )
            }),
        }
        // Devices disagree on the sign of a NaN.
        for (term, &weight) in out.iter_mut().zip(rows.weights) {
            *term = if term.is_nan() { f32::INFINITY } else { *term * weight };
        }
    }
);

/// Fills `out` with `formula(label, margin)`.
#[inline(always)]
fn each(rows: &RowBlock, output: usize, out: &mut [f32], formula: impl Fn(f64, f64) -> f32) {
    for ((term, &label), &margin) in out.iter_mut().zip(rows.labels).zip(rows.margins[output]) {
        *term = formula(label, margin);
    }
}

/// Fills `out` with `formula(label, prediction)`.
#[inline(always)]
fn predicted(rows: &RowBlock, link: f64, out: &mut [f32], formula: impl Fn(f64, f64) -> f64) {
    if link as u8 == Link::Sigmoid as u8 {
        each(
            rows,
            0,
            out,
            #[inline(always)]
            |y, m| formula(y, sigmoid(m)) as f32,
        );
    } else if link as u8 == Link::Exp as u8 {
        each(
            rows,
            0,
            out,
            #[inline(always)]
            |y, m| formula(y, exp(m)) as f32,
        );
    } else {
        each(
            rows,
            0,
            out,
            #[inline(always)]
            |y, m| formula(y, m) as f32,
        );
    }
}

#[inline(always)]
fn by_row(out: &mut [f32], formula: impl Fn(usize) -> f32) {
    for (row, term) in out.iter_mut().enumerate() {
        *term = formula(row);
    }
}

#[inline(always)]
fn log_loss(rows: &RowBlock, out: &mut [f32]) {
    for (terms, start) in out.chunks_mut(BLOCK).zip((0..).step_by(BLOCK)) {
        let labels = narrowed(rows.labels[start..].iter().copied());
        let margins = narrowed(rows.margins[0][start..].iter().copied());
        // Two short loops overlap their rows better than one long one.
        terms.iter_mut().zip(&margins).for_each(|(odds, margin)| *odds = decay(margin.abs()));
        for ((term, &label), &margin) in terms.iter_mut().zip(&labels).zip(&margins) {
            let wrong = if margin > 0.0 { 1.0 - label } else { label };
            *term = log1p_unit(*term) + wrong * margin.abs();
        }
    }
}

#[inline(always)]
fn softmax_log_loss(rows: &RowBlock, out: &mut [f32]) {
    for (block, terms) in out.chunks_mut(BLOCK).enumerate() {
        let start = block * BLOCK;
        let (mut tops, mut totals) = ([0.0; BLOCK], [0.0_f32; BLOCK]);
        top_margins(rows, start, &mut tops);
        for margins in rows.margins {
            let lags =
                narrowed(tops.iter().zip(&margins[start..]).map(|(top, margin)| top - margin));
            for (total, &lag) in totals.iter_mut().zip(&lags) {
                *total += decay(lag);
            }
        }
        for (term, &total) in terms.iter_mut().zip(&totals) {
            *term = log(total.into()) as f32;
        }
        for ((term, &top), row) in terms.iter_mut().zip(&tops).zip(start..) {
            *term += (top - rows.margins[rows.labels[row] as usize][row]) as f32;
        }
    }
}

/// Whether the class with the largest margin is wrong. Of equal margins, the first counts.
#[inline(always)]
fn softmax_misclassified(rows: &RowBlock, row: usize) -> f32 {
    let mut best = 0;
    for (class, margins) in rows.margins.iter().enumerate() {
        if margins[row] > rows.margins[best][row] {
            best = class;
        }
    }
    f32::from(best as f64 != rows.labels[row])
}

/// The pinball loss, summed over the outputs. Predictions are sorted, so a margin's level is that of
/// its rank.
#[inline(always)]
fn pinball(rows: &RowBlock, row: usize, levels: &[f64]) -> f32 {
    let margins = || rows.margins.iter().map(|margins| margins[row]).enumerate();
    let mut total = 0.0;
    for (output, margin) in margins() {
        let before =
            margins().filter(|&(k, other)| other < margin || other == margin && k < output);
        let (level, shortfall) = (levels[before.count()], rows.labels[row] - margin);
        total += shortfall * if shortfall < 0.0 { level - 1.0 } else { level };
    }
    total as f32
}

#[inline(always)]
fn root_moment(label: f64, margin: f64, residual_power: f64, margin_power: f64) -> f32 {
    let residual = if residual_power > 0.0 { ((margin - label).abs() as f32).sqrt() } else { 1.0 };
    let size = margin.abs() as f32;
    let root = if margin_power > 0.0 { size.sqrt() } else { 1.0 };
    residual * if margin_power > 1.0 { size } else { root }
}

#[inline(always)]
fn squared_log_error(label: f64, prediction: f64) -> f64 {
    let prediction = at_least(prediction, ABOVE_MINUS_ONE);
    let error = log_ratio((1.0 + prediction) / (1.0 + label), (prediction - label) / (1.0 + label));
    error * error
}

#[inline(always)]
fn pseudo_huber(residual: f64, slope: f64) -> f64 {
    let square = residual * residual;
    square / ((1.0 + square / (slope * slope)).sqrt() + 1.0)
}

/// ln(x!), by Stirling's series at x + 7, or by its tangent where the series' error would swamp it.
#[inline(always)]
fn log_factorial(x: f64) -> f64 {
    const HALF_LOG_TWO_PI: f64 = 0.918_938_533_204_672_7;
    const EULER: f64 = 0.577_215_664_901_532_9;
    let z = x + 7.0;
    let inverse = 1.0 / z;
    let square = inverse * inverse;
    let series = inverse * (1.0 / 12.0 - square * (1.0 / 360.0 - square * (1.0 / 1260.0)));
    let skipped = (x + 1.0) * (x + 2.0) * (x + 3.0) * (x + 4.0) * (x + 5.0) * (x + 6.0);
    let stirling = (z - 0.5) * log(z) - z + HALF_LOG_TWO_PI + series - log(skipped);
    if x < 1e-5 { -EULER * x } else { stirling }
}

#[inline(always)]
fn poisson_loss(label: f64, mean: f64) -> f64 {
    log_factorial(label) + mean - label * log(mean)
}

#[inline(always)]
fn gamma_loss(label: f64, mean: f64) -> f64 {
    label / mean + log(mean)
}

#[inline(always)]
fn gamma_deviance(label: f64, mean: f64) -> f64 {
    let ratio = label / mean;
    2.0 * (ratio - 1.0 - log(ratio))
}

#[inline(always)]
fn tweedie_loss(label: f64, mean: f64, power: f64) -> f64 {
    exp((1.0 - power) * log(mean)) * (mean / (2.0 - power) - label / (1.0 - power))
}

#[cfg(test)]
crate::shared_with_kernels! { "objective.cuh";
    enum TermKind in "row_terms::" {
        SquaredError, LogLoss, SoftmaxLogLoss, SquaredLogError, AbsoluteError, RelativeError,
        PseudoHuber, Pinball, Misclassified, SoftmaxMisclassified, PoissonLoss, GammaLoss,
        GammaDeviance, TweedieLoss, RootMoment, AftLoss, WithinBounds,
    }
    const Link::Identity => "row_terms::IDENTITY_LINK";
    const Link::Sigmoid => "row_terms::SIGMOID_LINK";
    const Link::Exp => "row_terms::EXP_LINK";
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objective::rows::tests::{WEIGHT, assert_close, with_row};

    fn term(kind: TermKind, constants: &[f64], label: f64, at: &[f64]) -> f64 {
        let mut out = [0.0];
        let term = RowTerm { kind, constants: constants.to_vec() }.for_values_up_to(label);
        with_row(label, at, |rows| term.values(rows, &mut out));
        f64::from(out[0]) / WEIGHT / term.factor()
    }

    #[test]
    fn terms_equal_their_definitions() {
        let (y, margin) = (3.0_f64, 0.7_f64);
        let p = margin.exp();
        let expected = [
            (TermKind::SquaredError, (p - y).powi(2)),
            (TermKind::SquaredLogError, (p.ln_1p() - y.ln_1p()).powi(2)),
            (TermKind::AbsoluteError, y - p),
            (TermKind::RelativeError, 1.0 - p / y),
            (TermKind::PseudoHuber, 2.25 * (1_f64.hypot((p - y) / 1.5) - 1.0)),
            (TermKind::PoissonLoss, -(p.powi(3) * (-p).exp() / 6.0).ln()),
            (TermKind::GammaLoss, y / p + margin),
            (TermKind::GammaDeviance, 2.0 * ((p / y).ln() + y / p - 1.0)),
            (TermKind::TweedieLoss, 2.0 * y / p.sqrt() + 2.0 * p.sqrt()),
        ];
        for (kind, value) in expected {
            assert_close(term(kind, &[f64::from(Link::Exp as u8), 1.5], y, &[margin]), value);
        }
        assert_close(term(TermKind::LogLoss, &[], 0.0, &[margin]), p.ln_1p());
        assert_close(term(TermKind::LogLoss, &[], 1.0, &[-200.0]), 200.0);
        let margins = [1000.5, 999.0, 1002.0];
        let mut p = margins;
        Link::Softmax.apply(&mut p);
        assert_close(term(TermKind::SoftmaxLogLoss, &[], 1.0, &margins), -p[1].ln());
        assert_close(term(TermKind::Pinball, &[0.1, 0.9], 1.0, &[3.0, 0.0]), 0.1 + 0.1 * 2.0);
        assert_close(term(TermKind::RootMoment, &[1.0, 1.0, 0.0], 1.0, &[3.0, 10.0]), 3.0);
        assert_close(term(TermKind::RootMoment, &[0.0, 1.0, 1.0], 13.0, &[4.0]), 6.0);
        assert_close(term(TermKind::RootMoment, &[0.0, 0.0, 2.0], 13.0, &[-4.0]), 4.0);
    }
}
