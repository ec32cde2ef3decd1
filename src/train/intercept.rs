//! The raw scores before the first tree: the best constants, given the offsets.

use rayon::prelude::*;

use crate::error::{Result, bail};
use crate::labels::ranks::weighted_quantiles;
use crate::labels::subset::Subset;
use crate::labels::targets::Targets;
use crate::numeric::math::{exp, log, sigmoid};
use crate::objective::{Link, Objective};
use crate::params::Params;

/// The least share of a class, and the mean of labels that are all 0, before their logarithm is taken.
const FLOOR: f64 = 1e-6;

/// The intercept of each output.
pub(crate) fn fit(
    params: &Params,
    objective: &Objective,
    outputs: usize,
    rows: Subset,
) -> Result<Vec<f64>> {
    if let Some(score) = params.base_score {
        return Ok(vec![objective.link().raw_score(score); outputs]);
    }
    let intercepts = match objective {
        Objective::SquaredError => vec![rows.mean_residual()?],
        Objective::SquaredLogError => {
            vec![exp(rows.mean(|label, _| log(1.0 + label))?) - 1.0 - rows.mean_offset()?]
        }
        Objective::PseudoHuber { .. } => quantiles(rows, &[0.5])?,
        Objective::AbsoluteError => vec![towards_median(rows)?],
        Objective::Quantile { levels } => quantiles(rows, levels)?,
        Objective::Logistic | Objective::LogisticRegression => {
            vec![log_odds(rows, params.scale_pos_weight())?]
        }
        Objective::Softmax => log_frequencies(rows, outputs)?,
        Objective::Poisson => vec![log_mean(rows, 1.0)?],
        Objective::Gamma => vec![log_mean(rows, 2.0)?],
        Objective::Tweedie { variance_power } => vec![log_mean(rows, *variance_power)?],
        Objective::Aft { .. } => vec![mean_log_time(rows)?],
        // A shift changes none of these losses, and a custom one is not known.
        Objective::Cox
        | Objective::RankPairwise
        | Objective::RankNdcg
        | Objective::RankMap
        | Objective::Custom => vec![0.0; outputs],
    };
    if !intercepts.iter().all(|intercept| intercept.is_finite()) {
        bail!(
            Data,
            "the labels, weights or offsets are too large for '{objective}': scale them down. An \
             offset is in raw-score units, such as ln(exposure)"
        );
    }
    Ok(intercepts)
}

/// One step of the smoothed absolute error, from the mean.
fn towards_median(rows: Subset) -> Result<f64> {
    let mean = rows.mean_residual()?;
    let root = rows.mean(|label, offset| (label - offset - mean).abs().sqrt())?;
    if root == 0.0 {
        return Ok(mean);
    }
    let step = rows.ratio(|label, offset| {
        let residual = label - offset - mean;
        let relative = residual / (root * root);
        let damping = 1.0 / (1.0 + relative * relative).sqrt();
        (residual * damping, damping)
    })?;
    Ok(mean + step)
}

/// The weighted quantiles of the labels, less their offsets.
pub(super) fn quantiles(rows: Subset, levels: &[f64]) -> Result<Vec<f64>> {
    let weight = |row| if rows.contains(row) { rows.targets.weight(row) } else { 0.0 };
    let Targets { labels, communicator, memory, .. } = rows.targets;
    let labels = labels.values(memory)?;
    let points =
        labels.par_iter().enumerate().map(|(row, label)| (label - rows.offset(row), weight(row)));
    weighted_quantiles(points, levels, communicator, memory)
}

fn log_odds(rows: Subset, positive_factor: f64) -> Result<f64> {
    const MAX_STEPS: usize = 50;
    let factor = |label: f64| if label == 1.0 { positive_factor } else { 1.0 };
    let share = match positive_factor {
        1.0 => rows.mean_label(),
        _ => rows.ratio(|label, _| (label * factor(label), factor(label))),
    }?;
    let share = if share > 0.0 { share.min(1.0 - FLOOR) } else { FLOOR };
    let mut intercept = Link::Sigmoid.raw_score(share) - rows.mean_offset()?;
    if rows.targets.offsets.is_none() {
        return Ok(intercept);
    }
    // Newton's method. Its steps are bounded, and the bound halves whenever they turn round.
    let (mut bound, mut previous) = (2.0, 0.0);
    for _ in 0..MAX_STEPS {
        let step = rows.ratio(|label, offset| {
            let p = sigmoid(intercept + offset);
            ((label - p) * factor(label), (p * (1.0 - p)).max(1e-16) * factor(label))
        })?;
        bound *= if step * previous < 0.0 { 0.5 } else { 1.0 };
        previous = step.clamp(-bound, bound);
        intercept += previous;
        if previous.abs() < 1e-4 {
            break;
        }
    }
    Ok(intercept)
}

fn log_frequencies(rows: Subset, classes: usize) -> Result<Vec<f64>> {
    let weights = rows.sums(classes, |_, class, sums| sums.add(class as usize, 1.0))?;
    let total: f64 = weights.iter().sum();
    let logs: Vec<f64> = weights.iter().map(|weight| log(weight / total + FLOOR)).collect();
    let centre = logs.iter().sum::<f64>() / classes as f64;
    Ok(logs.iter().map(|log| log - centre).collect())
}

/// The minimum of the Tweedie loss, of which Poisson's has power 1 and the gamma loss power 2.
fn log_mean(rows: Subset, power: f64) -> Result<f64> {
    let mean = rows.mean_label()?;
    Ok(libm::log(match rows.targets.offsets {
        _ if mean == 0.0 => FLOOR,
        None => mean,
        Some(_) => rows.ratio(|label, offset| {
            (label * exp((1.0 - power) * offset), exp((2.0 - power) * offset))
        })?,
    }))
}

/// A row's time is its lower bound, or its upper one where that is 0.
fn mean_log_time(rows: Subset) -> Result<f64> {
    let uppers = rows.targets.uppers.as_deref().unwrap_or_default();
    let sums = rows.sums(2, |row, lower, sums| {
        let time = if lower > 0.0 { lower } else { uppers[row] };
        if time.is_finite() {
            sums.add(0, libm::log(time) - rows.offset(row));
            sums.add(1, 1.0);
        }
    })?;
    Ok(if sums[1] > 0.0 { sums[0] / sums[1] } else { 0.0 })
}
