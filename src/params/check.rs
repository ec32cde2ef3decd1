//! Refusing parameters that are out of range, or that contradict each other.

use super::Params;
use crate::error::{Result, bail};
use crate::objective::rows::MAX_CONSTANTS;
use crate::objective::{Link, Objective};

/// Each takes two constants of a row's formula.
const MAX_QUANTILES: usize = MAX_CONSTANTS / 2;
const MAX_BIN: usize = 65_536;
const MAX_PARALLEL_TREES: usize = 100_000;
const MAX_PAIRS: usize = 1_000_000;

/// A set of allowed numbers, none of which is infinite or NaN.
#[derive(Clone, Copy)]
enum Allowed {
    Positive,
    NotNegative,
    Share,
    StrictlyBetween(f64, f64),
}

fn number(name: &str, value: f64, allowed: Allowed) -> Result<()> {
    let (within, words) = match allowed {
        Allowed::Positive => (value > 0.0, "a number above 0".into()),
        Allowed::NotNegative => (value >= 0.0, "a number of at least 0".into()),
        Allowed::Share => (value > 0.0 && value <= 1.0, "above 0 and at most 1".into()),
        Allowed::StrictlyBetween(low, high) => {
            (value > low && value < high, format!("above {low} and below {high}"))
        }
    };
    if !(within && value.is_finite()) {
        bail!(Parameter, "{name} must be {words}, not {value}");
    }
    Ok(())
}

fn count(name: &str, value: usize, least: usize, most: usize) -> Result<()> {
    match value {
        _ if value < least => bail!(Parameter, "{name} must be at least {least}, not {value}"),
        _ if value > most => bail!(Parameter, "{name} must be at most {most}, not {value}"),
        _ => Ok(()),
    }
}

/// The checks that do not depend on the objective.
pub(crate) fn ranges(p: &Params) -> Result<()> {
    use Allowed::*;
    let numbers = [
        ("eta", p.eta(), Positive),
        ("scale_pos_weight", p.scale_pos_weight(), Positive),
        ("min_child_weight", p.min_child_weight(), NotNegative),
        ("lambda", p.lambda(), NotNegative),
        ("alpha", p.alpha(), NotNegative),
        ("gamma", p.gamma(), NotNegative),
        ("max_delta_step", p.max_delta_step.unwrap_or(0.0), NotNegative),
        ("subsample", p.subsample(), Share),
        ("colsample_bytree", p.colsample_bytree(), Share),
        ("colsample_bylevel", p.colsample_bylevel(), Share),
        ("colsample_bynode", p.colsample_bynode(), Share),
        ("a validation fraction", p.validation_fraction.unwrap_or(0.5), StrictlyBetween(0.0, 1.0)),
    ];
    let counts = [
        ("rounds", p.rounds(), 1, usize::MAX),
        ("max_bin", p.max_bin(), 2, MAX_BIN),
        ("max_cat_to_onehot", p.max_cat_to_onehot(), 1, usize::MAX),
        ("max_cat_threshold", p.max_cat_threshold(), 1, usize::MAX),
        ("num_parallel_tree", p.num_parallel_tree(), 1, MAX_PARALLEL_TREES),
        ("early_stopping_rounds", p.early_stopping_rounds.unwrap_or(1), 1, usize::MAX),
        ("lambdarank_num_pair_per_sample", p.pairs(), 1, MAX_PAIRS),
    ];
    numbers.into_iter().try_for_each(|(name, value, allowed)| number(name, value, allowed))?;
    counts
        .into_iter()
        .try_for_each(|(name, value, least, most)| count(name, value, least, most))?;
    for (name, sign) in &p.monotone_constraints {
        if !(-1..=1).contains(sign) {
            bail!(Parameter, "monotone_constraints: '{name}' must have 1, -1 or 0, not {sign}");
        }
    }
    for (position, metric) in p.eval_metric.iter().enumerate() {
        metric.check()?;
        if p.eval_metric[..position].contains(metric) {
            bail!(Parameter, "eval_metric has '{metric}' twice");
        }
    }
    if p.features.is_some() && !p.exclude.is_empty() {
        bail!(Parameter, "give features or exclude, not both");
    }
    if p.event.is_some() && p.label_upper.is_some() {
        bail!(Parameter, "give event or label_upper, not both");
    }
    Ok(())
}

pub(crate) fn validation(p: &Params, has_relation: bool) -> Result<()> {
    let has_fraction = p.validation_fraction.is_some();
    if has_fraction && has_relation {
        bail!(Parameter, "give a validation fraction or validation rows, not both");
    }
    for (name, column) in [("validation_by", &p.validation_by), ("order_by", &p.order_by)] {
        if column.is_some() && !has_fraction {
            bail!(
                Parameter,
                "{name} chooses the rows of a validation fraction: give one, such as 0.2"
            );
        }
    }
    if p.early_stopping_rounds.is_some() && !has_fraction && !has_relation {
        bail!(
            Parameter,
            "early_stopping_rounds needs validation: a fraction, such as 0.2, or rows"
        );
    }
    Ok(())
}

/// The checks of an objective's own fields, and of the parameters that only some objectives take.
pub(crate) fn objective(p: &Params, objective: &Objective) -> Result<()> {
    match objective {
        Objective::PseudoHuber { slope } => number("huber_slope", *slope, Allowed::Positive)?,
        Objective::Quantile { levels } => quantiles(levels)?,
        Objective::Tweedie { variance_power } => {
            number("tweedie_variance_power", *variance_power, Allowed::StrictlyBetween(1.0, 2.0))?;
        }
        Objective::Aft { scale, .. } => {
            number("aft_loss_distribution_scale", *scale, Allowed::Positive)?;
        }
        _ => {}
    }
    let logistic = objective.link() == Link::Sigmoid;
    let aft = matches!(objective, Objective::Aft { .. });
    let restricted = [
        ("positive_class", p.positive_class.is_some(), objective.classifies(), "a classifier"),
        ("scale_pos_weight", p.scale_pos_weight() != 1.0, logistic, "a logistic objective"),
        ("event", p.event.is_some(), objective.is_survival(), "'survival:cox' or 'survival:aft'"),
        ("label_upper", p.label_upper.is_some(), aft, "'survival:aft'"),
    ];
    for (name, given, takes_it, taker) in restricted {
        if given && !takes_it {
            bail!(Parameter, "{name} needs {taker}, and the objective is '{objective}'");
        }
    }
    if objective.ranks() && p.group.is_none() {
        bail!(Parameter, "'{objective}' needs group: the column that says which rows compete");
    }
    if *objective == Objective::Softmax && p.offset.is_some() {
        bail!(
            Parameter,
            "an offset adds the same to every class, so it does nothing in '{objective}'"
        );
    }
    match (p.base_score, objective.link()) {
        (None, _) => Ok(()),
        (Some(score), Link::Sigmoid) => {
            number("base_score", score, Allowed::StrictlyBetween(0.0, 1.0))
        }
        (Some(score), Link::Exp) => number("base_score", score, Allowed::Positive),
        (Some(score), _) if score.is_finite() => Ok(()),
        (Some(score), _) => bail!(Parameter, "base_score must be finite, not {score}"),
    }
}

fn quantiles(levels: &[f64]) -> Result<()> {
    count("the number of values in quantile_alpha", levels.len(), 1, MAX_QUANTILES)?;
    for &level in levels {
        number("quantile_alpha", level, Allowed::StrictlyBetween(0.0, 1.0))?;
    }
    if !levels.is_sorted_by(|a, b| a < b) {
        bail!(Parameter, "quantile_alpha must ascend without repeats, and is {levels:?}");
    }
    Ok(())
}
