//! The gradients of the row-wise losses.

use super::aft;
use super::quantile::LEVEL_CONSTANTS;
use super::rows::{GradientPair, LossKind, RowBlock};
use crate::numeric::math::{at_least, decay, exp, log};
use crate::numeric::simd::vectorised;

/// The least hessian of a probability.
const MIN_HESSIAN: f32 = 1e-16;

/// The least prediction whose `ln(1 + x)` is taken.
pub(crate) const ABOVE_MINUS_ONE: f64 = -1.0 + 1e-6;

/// The rows that go through the steps of a formula together.
pub(crate) const BLOCK: usize = 256;

vectorised!(
    pub(super) fn fill(
        kind: LossKind,
        constants: &[f64],
        rows: &RowBlock,
        out: &mut [&mut [GradientPair]],
    ) {
        let constant = constants.first().copied().unwrap_or_default();
        match kind {
            LossKind::SquaredError => each(rows, 0, out, |y, m| ((m - y) as f32, 1.0)),
            LossKind::Logistic => logistic(rows, constant as f32, out[0]),
            LossKind::Softmax => softmax(rows, out),
            LossKind::SquaredLogError => {
                each(rows, 0, out, |y, m| squared_log_error(y, m, constant > 0.0))
            }
            LossKind::PseudoHuber => each(rows, 0, out, |y, m| pseudo_huber(m - y, constant)),
            LossKind::AbsoluteError => each(rows, 0, out, |y, m| absolute_error(m - y, constant)),
            LossKind::Quantile => {
                for (output, &constants) in constants.as_chunks().0.iter().enumerate() {
                    each(
                        rows,
                        output,
                        out,
                        #[inline(always)]
                        |y, m| quantile(y, m, constants),
                    );
                }
            }
            LossKind::Poisson => each(rows, 0, out, |y, m| poisson(y, m, constant)),
            LossKind::Gamma => each(rows, 0, out, gamma),
            LossKind::Tweedie => each(rows, 0, out, |y, m| tweedie(y, m, constant)),
            LossKind::Aft => aft::each(
                rows,
                [constant, constants[1]],
                out[0],
                #[inline(always)]
                |interval, weight| {
                    let (g, h) = interval.derivatives();
                    GradientPair { g: g as f32 * weight, h: h as f32 * weight }
                },
            ),
        }
    }
);

/// Fills one output with `formula(label, margin)`, weighted.
#[inline(always)]
fn each(
    rows: &RowBlock,
    output: usize,
    out: &mut [&mut [GradientPair]],
    formula: impl Fn(f64, f64) -> (f32, f32),
) {
    let inputs = rows.labels.iter().zip(rows.margins[output]).zip(rows.weights);
    for (pair, ((&label, &margin), &weight)) in out[output].iter_mut().zip(inputs) {
        let (g, h) = formula(label, margin);
        *pair = GradientPair { g: g * weight, h: h * weight };
    }
}

/// A block of values in single precision. A loop that reads only these fills whole SIMD registers.
#[inline(always)]
pub(crate) fn narrowed(values: impl Iterator<Item = f64>) -> [f32; BLOCK] {
    let mut block = [0.0; BLOCK];
    block.iter_mut().zip(values).for_each(|(narrow, value)| *narrow = value as f32);
    block
}

#[inline(always)]
fn logistic(rows: &RowBlock, positive_factor: f32, out: &mut [GradientPair]) {
    for (pairs, start) in out.chunks_mut(BLOCK).zip((0..).step_by(BLOCK)) {
        let labels = narrowed(rows.labels[start..].iter().copied());
        let margins = narrowed(rows.margins[0][start..].iter().copied());
        let inputs = labels.iter().zip(&margins).zip(&rows.weights[start..]);
        for (pair, ((&label, &margin), &weight)) in pairs.iter_mut().zip(inputs) {
            let odds = decay(margin.abs());
            let likelier = 1.0 / (1.0 + odds);
            let rarer = odds * likelier;
            let g = if margin > 0.0 { (1.0 - label) - rarer } else { rarer - label };
            let h = at_least(rarer * likelier, MIN_HESSIAN);
            let factor = if label == 1.0 { positive_factor } else { 1.0 };
            *pair = GradientPair { g: g * factor * weight, h: h * factor * weight };
        }
    }
}

/// The largest margin of each row, from `start` on.
#[inline(always)]
pub(crate) fn top_margins(rows: &RowBlock, start: usize, tops: &mut [f64]) {
    tops.fill(f64::NEG_INFINITY);
    for margins in rows.margins {
        for (top, &margin) in tops.iter_mut().zip(&margins[start..]) {
            *top = at_least(margin, *top);
        }
    }
}

#[inline(always)]
fn softmax(rows: &RowBlock, out: &mut [&mut [GradientPair]]) {
    for start in (0..rows.labels.len()).step_by(BLOCK) {
        let block = start..rows.labels.len().min(start + BLOCK);
        let (mut tops, mut totals) = ([0.0; BLOCK], [0.0_f32; BLOCK]);
        top_margins(rows, start, &mut tops);
        for (pairs, margins) in out.iter_mut().zip(rows.margins) {
            let lags =
                narrowed(tops.iter().zip(&margins[start..]).map(|(top, margin)| top - margin));
            for ((pair, &lag), total) in pairs[block.clone()].iter_mut().zip(&lags).zip(&mut totals)
            {
                let odds = decay(lag);
                *pair = GradientPair { g: odds, h: 0.0 };
                *total += odds;
            }
        }
        let shares = totals.map(|total| 1.0 / total);
        let labels = narrowed(rows.labels[start..].iter().copied());
        for (class, pairs) in out.iter_mut().enumerate() {
            let inputs = labels.iter().zip(&rows.weights[start..]).zip(&shares);
            for (pair, ((&label, &weight), &share)) in pairs[block.clone()].iter_mut().zip(inputs) {
                let p = pair.g * share;
                let g = if label == class as f32 { p - 1.0 } else { p };
                let h = at_least(2.0 * p * (1.0 - p), MIN_HESSIAN);
                *pair = GradientPair { g: g * weight, h: h * weight };
            }
        }
    }
}

/// The logarithm of `ratio`, which is 1 + `excess`. A tiny excess has digits that the ratio has lost.
#[inline(always)]
pub(crate) fn log_ratio(ratio: f64, excess: f64) -> f64 {
    let logarithm = log(ratio);
    if excess.abs() < 1e-9 { excess } else { logarithm }
}

/// If the curvature `is_bounded`, no row's own step takes its prediction to -1.
#[inline(always)]
fn squared_log_error(label: f64, margin: f64, is_bounded: bool) -> (f32, f32) {
    let prediction = at_least(margin, ABOVE_MINUS_ONE);
    let inverse = 1.0 / (1.0 + prediction);
    let shortfall = log_ratio((1.0 + label) * inverse, (label - prediction) * inverse);
    let exact = at_least((shortfall + 1.0) * inverse * inverse, 1e-6);
    let h = if is_bounded { (shortfall.abs() + 1.0) * inverse * inverse } else { exact };
    ((-shortfall * inverse) as f32, h as f32)
}

/// The gradient of the pseudo-Huber loss over the residual. `scale` is the slope.
#[inline(always)]
fn damping(residual: f64, scale: f64) -> f64 {
    let length = (scale * scale + residual * residual).sqrt();
    if length > 0.0 { scale / length } else { 1.0 }
}

#[inline(always)]
fn pseudo_huber(residual: f64, slope: f64) -> (f32, f32) {
    let damping = damping(residual, slope);
    ((residual * damping) as f32, (damping * damping * damping) as f32)
}

/// The pseudo-Huber gradient, with the curvature of the parabola that bounds that loss from above.
#[inline(always)]
fn absolute_error(residual: f64, scale: f64) -> (f32, f32) {
    let damping = damping(residual, scale);
    ((residual * damping) as f32, damping as f32)
}

/// The pinball loss's step becomes a tanh, again with the curvature of a bounding parabola.
#[inline(always)]
fn quantile(label: f64, margin: f64, constants: [f64; LEVEL_CONSTANTS]) -> (f32, f32) {
    let [level, base, slope, width, curvature] = constants;
    let root = base + slope * f64::from((margin.abs() as f32).sqrt());
    let scale = root * root;
    let x = if scale > 0.0 { ((margin - label) / (width * scale)) as f32 } else { 0.0 };
    let size = x.abs();
    let odds = decay(2.0 * size);
    let near_zero = 1.0 - size * size * (1.0 / 3.0);
    let tanh = if size < 0.03 { size * near_zero } else { (1.0 - odds) / (1.0 + odds) };
    let secant = if size < 0.03 { near_zero } else { tanh / size };
    let signed = if x < 0.0 { -tanh } else { tanh };
    let g = (0.5 * scale) as f32 * (signed + (1.0 - 2.0 * level) as f32);
    (g, curvature as f32 * at_least(secant, 3e-4))
}

#[inline(always)]
fn poisson(label: f64, margin: f64, hessian_factor: f64) -> (f32, f32) {
    let mean = exp(margin);
    ((mean - label) as f32, (mean * hessian_factor) as f32)
}

#[inline(always)]
fn gamma(label: f64, margin: f64) -> (f32, f32) {
    let ratio = label * exp(-margin);
    ((1.0 - ratio) as f32, ratio as f32)
}

#[inline(always)]
fn tweedie(label: f64, margin: f64, power: f64) -> (f32, f32) {
    let (pull, push) = (label * exp((1.0 - power) * margin), exp((2.0 - power) * margin));
    ((push - pull) as f32, ((2.0 - power) * push - (1.0 - power) * pull) as f32)
}
