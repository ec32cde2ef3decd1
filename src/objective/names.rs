//! Objectives under XGBoost's names.

use std::fmt;
use std::str::FromStr;

use super::{AftDistribution, Objective};
use crate::data::names::nearest;
use crate::error::{Error, Result};

/// The error for a `name` that is none of the `known` names of a `thing`.
pub(crate) fn unknown<'a>(
    thing: &str,
    name: &str,
    known: impl Iterator<Item = &'a str> + Clone,
) -> Error {
    Error::Parameter(match nearest(name, known.clone()) {
        Some(meant) => format!("unknown {thing} '{name}': did you mean '{meant}'?"),
        None => format!("unknown {thing} '{name}': use {}", known.collect::<Vec<_>>().join(", ")),
    })
}

/// The value that `text` names in `choices`, in any letter case.
pub(crate) fn choose<T: Clone>(thing: &str, text: &str, choices: &[(&str, T)]) -> Result<T> {
    match choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)) {
        Some((_, value)) => Ok(value.clone()),
        None => Err(unknown(thing, text, choices.iter().map(|(name, _)| *name))),
    }
}

impl Objective {
    /// XGBoost's name for the objective.
    pub fn name(&self) -> &'static str {
        match self {
            Self::SquaredError => "reg:squarederror",
            Self::SquaredLogError => "reg:squaredlogerror",
            Self::PseudoHuber { .. } => "reg:pseudohubererror",
            Self::AbsoluteError => "reg:absoluteerror",
            Self::Quantile { .. } => "reg:quantileerror",
            Self::Logistic => "binary:logistic",
            Self::LogisticRegression => "reg:logistic",
            Self::Softmax => "multi:softprob",
            Self::Poisson => "count:poisson",
            Self::Gamma => "reg:gamma",
            Self::Tweedie { .. } => "reg:tweedie",
            Self::Cox => "survival:cox",
            Self::Aft { .. } => "survival:aft",
            Self::RankPairwise => "rank:pairwise",
            Self::RankNdcg => "rank:ndcg",
            Self::RankMap => "rank:map",
            Self::Custom => "custom",
        }
    }
}

impl FromStr for Objective {
    type Err = Error;

    /// The objective of this name, with XGBoost's defaults in its fields; for quantiles, the median.
    fn from_str(text: &str) -> Result<Self> {
        let objectives = [
            Self::SquaredError,
            Self::SquaredLogError,
            Self::PseudoHuber { slope: 1.0 },
            Self::AbsoluteError,
            Self::Quantile { levels: vec![0.5] },
            Self::Logistic,
            Self::LogisticRegression,
            Self::Softmax,
            Self::Poisson,
            Self::Gamma,
            Self::Tweedie { variance_power: 1.5 },
            Self::Cox,
            Self::Aft { distribution: AftDistribution::Normal, scale: 1.0 },
            Self::RankPairwise,
            Self::RankNdcg,
            Self::RankMap,
        ];
        let mut choices = objectives.map(|objective| (objective.name(), objective)).to_vec();
        choices.extend([("multi:softmax", Self::Softmax), ("reg:linear", Self::SquaredError)]);
        choose("objective", text, &choices)
    }
}

impl fmt::Display for Objective {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Makes a fieldless enum parse from, and print as, the names given.
macro_rules! named {
    ($type:ty, $parameter:literal, $($name:literal => $variant:ident),+) => {
        impl std::str::FromStr for $type {
            type Err = $crate::error::Error;

            fn from_str(text: &str) -> $crate::error::Result<Self> {
                $crate::objective::names::choose($parameter, text, &[$(($name, Self::$variant)),+])
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str(match self { $(Self::$variant => $name),+ })
            }
        }
    };
}
pub(crate) use named;

named!(AftDistribution, "aft_loss_distribution",
    "normal" => Normal, "logistic" => Logistic, "extreme" => Extreme);
