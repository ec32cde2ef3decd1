//! Measuring the scale of the labels and the weights, so that a fit does not depend on their units.

use super::roles::Role;
use super::subset::Subset;
use crate::error::{Result, bail};
use crate::numeric::math::{exp, log};
use crate::numeric::simd::vectorised;
use crate::objective::Objective;
use crate::params::scale::{LEAST_GAIN, LossScale};

/// The least gain of a split, as a share of the square of the labels' spread. Rounding gradients to
/// 16 bits gives gains of about this size.
const LEAST_RELATIVE_GAIN: f64 = 1e-10;

/// The hessian of a typical row below which the default `min_child_weight` and `lambda` shrink with it.
const SMALL_HESSIAN: f64 = 0.1;

/// The least slope of the Huber loss, as a share of the typical error. Any loss that narrow is all but
/// the absolute error, and with a narrower one a row that fits exactly outweighs all the others.
const LEAST_RELATIVE_SLOPE: f64 = 1e-3;

/// The least size of gradients and hessians. They are 32-bit floats, and lose their precision below it.
const LEAST_MAGNITUDE: f64 = 1e-30;

/// The scale of `objective` on `rows`, which are those that are learned from. `label` names their
/// column in an error, and `intercept` is the first output's.
pub(crate) fn measure(
    objective: &Objective,
    rows: Subset,
    label: &Role,
    intercept: f64,
) -> Result<LossScale> {
    use Objective::*;
    let targets = rows.targets;
    let span = targets.labels.span;
    let has_amounts = !objective.classifies() && !objective.is_survival() && !objective.ranks();
    if has_amounts && span.max > span.min && span.max - span.min < LEAST_MAGNITUDE {
        let range = span.max - span.min;
        bail!(Data, "{label} varies by only {range:e}, too little for 32-bit leaves: scale it up");
    }
    let gain_of =
        |spread: Option<f64>| spread.map_or(LEAST_GAIN, |it| LEAST_RELATIVE_GAIN * it * it);
    let if_small = |hessian: f64| if hessian < SMALL_HESSIAN { hessian } else { 1.0 };
    // Where a row's hessian is about its label to some power, so is a gain. Counts have no unit.
    let of_mean_label = |power: f64| -> Result<_> {
        let mean = if span.whole { None } else { mean_positive_label(rows)? };
        let hessian = mean.map_or(1.0, |mean| if_small(exp(power * log(mean))));
        Ok((hessian, LEAST_GAIN * hessian))
    };
    let mut least_slope = 0.0;
    let (hessian, least_gain) = match *objective {
        SquaredError | AbsoluteError | Quantile { .. } => (1.0, gain_of(spread(rows)?)),
        PseudoHuber { slope } => {
            let [error] = typical_distances(rows, [intercept])?;
            least_slope = LEAST_RELATIVE_SLOPE * error.unwrap_or(0.0);
            let hessian = error.map_or(1.0, |error| (slope.max(least_slope) / error).min(1.0));
            (hessian, hessian * gain_of(error))
        }
        SquaredLogError => {
            let curvature = exp(-2.0 * rows.mean(|label, _| log(1.0 + label))?);
            if curvature < LEAST_MAGNITUDE {
                bail!(Data, "{label} is too large for '{objective}': scale it down");
            }
            (if_small(curvature), curvature * gain_of(spread(rows)?))
        }
        Poisson | LogisticRegression => of_mean_label(1.0)?,
        Tweedie { variance_power } => of_mean_label(2.0 - variance_power)?,
        // A custom loss may or may not have the labels' unit.
        Custom => (1.0, gain_of(spread(rows)?).min(LEAST_GAIN)),
        Logistic | Softmax | Gamma | Cox | Aft { .. } => (1.0, LEAST_GAIN),
        // Ranking divides the groups' weights by their own mean.
        RankPairwise | RankNdcg | RankMap => return Ok(LossScale::ONE),
    };
    let weight = match targets.weights {
        Some(_) => (rows.weight()? / rows.rows()? as f64 * targets.weight_unit).min(1.0),
        None => 1.0,
    };
    Ok(LossScale { hessian, least_slope, least_gain, weight, weight_unit: targets.weight_unit })
}

/// The weighted mean of the labels that are above 0, if there are any.
fn mean_positive_label(rows: Subset) -> Result<Option<f64>> {
    let mean = rows.ratio(|label, _| (label, f64::from(label > 0.0)))?;
    Ok((mean > 0.0).then_some(mean))
}

/// How far apart the labels, less their offsets, typically lie, unless they are all the same.
///
/// It is the least of their typical distances from zero, from the smallest and from the largest. So
/// neither a shift of all the labels nor a few outliers make it large.
fn spread(rows: Subset) -> Result<Option<f64>> {
    let [least, most] = rows.residual_range()?;
    let distances = typical_distances(rows, [0.0, least, most])?;
    Ok(distances.into_iter().flatten().reduce(f64::min).filter(|_| least < most))
}

/// For each of `centres`, the weighted geometric mean of the distances from it to the labels, less
/// their offsets. Distances of 0 do not count, and the mean is `None` if there are no others.
fn typical_distances<const N: usize>(rows: Subset, centres: [f64; N]) -> Result<[Option<f64>; N]> {
    let sums = rows.residual_sums(2 * N, |sum, residuals| match sum % 2 {
        0 => log_distances(centres[sum / 2], residuals),
        _ => residuals.iter_mut().for_each(|it| *it = f64::from(*it != centres[sum / 2])),
    })?;
    Ok(std::array::from_fn(|at| {
        let (logs, weight) = (sums[2 * at], sums[2 * at + 1]);
        (weight > 0.0).then(|| exp(logs / weight))
    }))
}

vectorised!(
    /// Replaces each of `values` by the logarithm of its distance from `centre`, or by 0 if it is there.
    fn log_distances(centre: f64, values: &mut [f64]) {
        for value in values {
            *value = log(if *value == centre { 1.0 } else { (*value - centre).abs() });
        }
    }
);
