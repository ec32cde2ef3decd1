//! Refusing parameters that are out of range, or that contradict each other.

use super::Params;
use super::parameter::Parameter;
use super::range::Range;
use super::value::{ParamValue, direction};
use crate::error::{Result, bail};
use crate::model::label::check_threshold;
use crate::objective::quantile::MAX_LEVELS;
use crate::objective::{Link, Objective};

/// Refuses values that are out of range, and pairs of parameters that exclude each other.
pub(crate) fn ranges(p: &Params) -> Result<()> {
    for parameter in Parameter::all() {
        let range = parameter.options.range;
        parameter.get(p).map_or(Ok(()), |value| range.check(parameter.name(), &value))?;
    }
    for (feature, sign) in &p.monotone_constraints {
        direction(feature, (*sign).into())?;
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
    if p.offset.is_some() && p.exposure.is_some() {
        bail!(Parameter, "give offset or exposure, not both");
    }
    if p.event.is_some() && p.label_upper.is_some() {
        bail!(Parameter, "give event or label_upper, not both");
    }
    Ok(())
}

/// Refuses validation settings that do not fit together. `has_relation` says whether the call brings
/// validation rows of its own, and `searches` whether it makes folds without them.
pub(crate) fn validation(p: &Params, has_relation: bool, searches: bool) -> Result<()> {
    let has_fraction = p.validation_fraction.is_some();
    if has_fraction && has_relation {
        bail!(Parameter, "give a validation fraction or validation rows, not both");
    }
    if searches && !has_relation {
        return Ok(());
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

/// Refuses parameters that do not suit `objective`.
pub(crate) fn objective(p: &Params, objective: &Objective) -> Result<()> {
    if let Objective::Quantile { levels } = objective {
        quantiles(levels)?;
    }
    let logistic = objective.link() == Link::Sigmoid;
    let aft = matches!(objective, Objective::Aft { .. });
    let restricted = [
        ("positive_class", p.positive_class.is_some(), objective.classifies(), "a classifier"),
        ("scale_pos_weight", p.scale_pos_weight() != 1.0, logistic, "a logistic objective"),
        ("event", p.event.is_some(), objective.is_survival(), "'survival:cox' or 'survival:aft'"),
        (
            "exposure",
            p.exposure.is_some(),
            objective.link() == Link::Exp,
            "an objective with a log link, such as 'count:poisson'",
        ),
        ("label_upper", p.label_upper.is_some(), aft, "'survival:aft'"),
    ];
    for (name, given, takes_it, taker) in restricted {
        if given && !takes_it {
            bail!(Parameter, "{name} needs {taker}, and the objective is '{objective}'");
        }
    }
    p.threshold
        .map_or(Ok(()), |it| check_threshold(it, 2 * usize::from(objective.classifies())))?;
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
        (Some(score), Link::Sigmoid) => Range::Between(0.0, 1.0).check("base_score", &score.into()),
        (Some(score), Link::Exp) => Range::Positive.check("base_score", &score.into()),
        (Some(score), _) if score.is_finite() => Ok(()),
        (Some(score), _) => bail!(Parameter, "base_score must be finite, not {score}"),
    }
}

fn quantiles(levels: &[f64]) -> Result<()> {
    let count = ParamValue::from(levels.len() as u64);
    Range::Within(1, MAX_LEVELS).check("the number of values in quantile_alpha", &count)?;
    if !levels.is_sorted_by(|a, b| a < b) {
        bail!(Parameter, "quantile_alpha must ascend without repeats, and is {levels:?}");
    }
    Ok(())
}
