//! Losses, links and metrics.

pub(crate) mod aft;
pub(crate) mod cox;
pub(crate) mod custom;
pub(crate) mod gradients;
mod link;
pub(crate) mod listwise;
pub(crate) mod names;
pub(crate) mod other_shards;
pub(crate) mod quantile;
pub(crate) mod ranking;
pub(crate) mod rows;
pub(crate) mod sorted_rows;

use serde::{Deserialize, Serialize};

pub(crate) use link::Link;

/// What training minimises. The names in SQL and in files are XGBoost's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Objective {
    /// `reg:squarederror`
    SquaredError,
    /// `reg:squaredlogerror`
    SquaredLogError,
    /// `reg:pseudohubererror`
    PseudoHuber {
        /// The size of residual at which the loss turns from squared to absolute.
        slope: f64,
    },
    /// `reg:absoluteerror`
    AbsoluteError,
    /// `reg:quantileerror`, with one output for each level, ascending.
    Quantile {
        /// The quantiles to predict, each between 0 and 1.
        levels: Vec<f64>,
    },
    /// `binary:logistic`
    Logistic,
    /// `reg:logistic`: the label is a probability.
    LogisticRegression,
    /// `multi:softprob`
    Softmax,
    /// `count:poisson`
    Poisson,
    /// `reg:gamma`
    Gamma,
    /// `reg:tweedie`
    Tweedie {
        /// The power of the mean that the variance follows: between 1 (Poisson) and 2 (gamma).
        variance_power: f64,
    },
    /// `survival:cox`
    Cox,
    /// `survival:aft`
    Aft {
        /// The distribution of the noise in the logarithm of the time.
        distribution: AftDistribution,
        /// What the noise is multiplied by.
        scale: f64,
    },
    /// `rank:pairwise`
    RankPairwise,
    /// `rank:ndcg`
    RankNdcg,
    /// `rank:map`
    RankMap,
    /// The caller supplies the gradients, and the prediction is the raw score.
    Custom,
}

/// The distribution of the noise in an accelerated failure time model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum AftDistribution {
    /// Times are log-normal.
    Normal,
    /// Times are log-logistic.
    Logistic,
    /// Times are Weibull.
    Extreme,
}

impl Objective {
    pub(crate) fn link(&self) -> Link {
        match self {
            Self::Logistic | Self::LogisticRegression => Link::Sigmoid,
            Self::Softmax => Link::Softmax,
            Self::Poisson | Self::Gamma | Self::Tweedie { .. } | Self::Cox | Self::Aft { .. } => {
                Link::Exp
            }
            Self::Quantile { .. } => Link::Sorted,
            _ => Link::Identity,
        }
    }

    pub(crate) fn classifies(&self) -> bool {
        matches!(self, Self::Logistic | Self::Softmax)
    }

    pub(crate) fn ranks(&self) -> bool {
        matches!(self, Self::RankPairwise | Self::RankNdcg | Self::RankMap)
    }

    pub(crate) fn is_survival(&self) -> bool {
        matches!(self, Self::Cox | Self::Aft { .. })
    }
}
