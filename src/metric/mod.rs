//! The metrics that training can watch.

pub(crate) mod auc;
pub(crate) mod concordance;
pub(crate) mod listwise;
mod ranking;
mod sharded_curve;
pub(crate) mod terms;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, bail};
use crate::objective::names::unknown;

/// A measure of a model's predictions. It parses from, and prints as, XGBoost's name.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Metric {
    /// `rmse`: the root of the mean squared error.
    Rmse,
    /// `rmsle`: the root of the mean squared error in `ln(1 + y)`.
    Rmsle,
    /// `mae`: the mean absolute error.
    Mae,
    /// `mape`: the mean absolute error, relative to the label.
    Mape,
    /// `mphe`: the mean pseudo-Huber error.
    Mphe,
    /// `quantile`: the pinball loss, averaged over the objective's levels.
    Quantile,
    /// `logloss`: the negative log likelihood of two classes.
    LogLoss,
    /// `error`, or `error@t`: the share of rows on the wrong side of this probability.
    Error(f64),
    /// `mlogloss`: the negative log likelihood of several classes.
    MultiLogLoss,
    /// `merror`: the share of rows whose likeliest class is wrong.
    MultiError,
    /// `auc`: the area under the ROC curve.
    Auc,
    /// `aucpr`: the area under the precision-recall curve.
    AucPr,
    /// `poisson-nloglik`: the negative log likelihood of Poisson counts.
    PoissonNloglik,
    /// `gamma-nloglik`: the negative log likelihood of gamma labels.
    GammaNloglik,
    /// `gamma-deviance`: the mean deviance of gamma labels.
    GammaDeviance,
    /// `tweedie-nloglik@p`: the negative Tweedie log likelihood, with this variance power.
    TweedieNloglik(f64),
    /// `cox-nloglik`: the negative partial log likelihood of Cox's model.
    CoxNloglik,
    /// `aft-nloglik`: the negative log likelihood of an accelerated failure time model.
    AftNloglik,
    /// `interval-regression-accuracy`: the share of predicted times within their row's bounds.
    IntervalAccuracy,
    /// `ndcg`: normalised discounted cumulative gain. `ndcg@k` is that of the first rows of each group.
    Ndcg(Option<usize>),
    /// `map`: mean average precision. `map@k` is that of the first rows of each group.
    Map(Option<usize>),
    /// `pre`: precision. `pre@k` is that of the first rows of each group.
    Precision(Option<usize>),
}

/// Each metric as its bare name gives it.
const NAMED: &[(&str, Metric)] = &[
    ("rmse", Metric::Rmse),
    ("rmsle", Metric::Rmsle),
    ("mae", Metric::Mae),
    ("mape", Metric::Mape),
    ("mphe", Metric::Mphe),
    ("quantile", Metric::Quantile),
    ("logloss", Metric::LogLoss),
    ("error", Metric::Error(0.5)),
    ("mlogloss", Metric::MultiLogLoss),
    ("merror", Metric::MultiError),
    ("auc", Metric::Auc),
    ("aucpr", Metric::AucPr),
    ("poisson-nloglik", Metric::PoissonNloglik),
    ("gamma-nloglik", Metric::GammaNloglik),
    ("gamma-deviance", Metric::GammaDeviance),
    ("tweedie-nloglik", Metric::TweedieNloglik(1.5)),
    ("cox-nloglik", Metric::CoxNloglik),
    ("aft-nloglik", Metric::AftNloglik),
    ("interval-regression-accuracy", Metric::IntervalAccuracy),
    ("ndcg", Metric::Ndcg(None)),
    ("map", Metric::Map(None)),
    ("pre", Metric::Precision(None)),
];

impl Metric {
    /// The metrics' names, without any `@`.
    pub(crate) fn names() -> impl Iterator<Item = &'static str> + Clone {
        NAMED.iter().map(|(name, _)| *name)
    }

    /// Whether a larger value is the better one.
    pub fn rises(self) -> bool {
        matches!(
            self,
            Self::Auc
                | Self::AucPr
                | Self::IntervalAccuracy
                | Self::Ndcg(_)
                | Self::Map(_)
                | Self::Precision(_)
        )
    }

    /// Refuses a number after the `@` that is out of range.
    pub(crate) fn check(self) -> Result<()> {
        let expected = match self {
            Self::Error(threshold) if !(threshold > 0.0 && threshold < 1.0) => "between 0 and 1",
            Self::TweedieNloglik(power) if !(power > 1.0 && power < 2.0) => "between 1 and 2",
            Self::Ndcg(Some(0)) | Self::Map(Some(0)) | Self::Precision(Some(0)) => "at least 1",
            _ => return Ok(()),
        };
        bail!(Parameter, "in the metric '{self}', the number must be {expected}")
    }
}

impl FromStr for Metric {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, number) = text.split_once('@').map_or((text, None), |(a, b)| (a, Some(b)));
        let Some(&(_, bare)) = NAMED.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))
        else {
            return Err(unknown("metric", name, Self::names()));
        };
        let Some(number) = number else { return Ok(bare) };
        let (real, count) = (number.parse().ok(), number.parse().ok().map(Some));
        let metric = match bare {
            Self::Error(_) => real.map(Self::Error),
            Self::TweedieNloglik(_) => real.map(Self::TweedieNloglik),
            Self::Ndcg(_) => count.map(Self::Ndcg),
            Self::Map(_) => count.map(Self::Map),
            Self::Precision(_) => count.map(Self::Precision),
            _ => None,
        };
        let Some(metric) = metric else {
            bail!(Parameter, "the metric '{name}' does not take '@{number}'");
        };
        metric.check().map(|()| metric)
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let kind = std::mem::discriminant(self);
        let (name, _) = NAMED
            .iter()
            .find(|(_, bare)| std::mem::discriminant(bare) == kind)
            .expect("every metric is named");
        match *self {
            Self::Error(threshold) if threshold != 0.5 => write!(f, "{name}@{threshold}"),
            Self::TweedieNloglik(power) => write!(f, "{name}@{power}"),
            Self::Ndcg(Some(k)) | Self::Map(Some(k)) | Self::Precision(Some(k)) => {
                write!(f, "{name}@{k}")
            }
            _ => f.write_str(name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_survive_parsing_and_printing() {
        let bare = Metric::names().filter(|name| !name.starts_with("tweedie"));
        for name in bare.chain(["error@0.7", "tweedie-nloglik@1.2", "ndcg@10", "map@3", "pre@1"]) {
            assert_eq!(name.parse::<Metric>().unwrap().to_string(), name);
        }
    }

    #[test]
    fn a_bad_name_or_number_is_explained() {
        let message = |text: &str| text.parse::<Metric>().unwrap_err().to_string();
        assert!(message("loglos").contains("did you mean 'logloss'"));
        assert!(message("rmse@2").contains("does not take '@2'"));
        assert!(message("ndcg@0").contains("at least 1"));
        assert!(message("error@1.5").contains("between 0 and 1"));
    }
}
