//! The kinds of explanation.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, bail};

/// How a raw score is divided among features, or among pairs of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Method {
    /// Exact SHAP values, or SHAP interaction values. A feature that is left out follows the
    /// training rows' cover.
    Shap,
    /// Exact SHAP values, where a feature that is left out takes the background rows' values.
    Interventional,
    /// Saabas's contributions: each split on the row's own path credits its feature.
    Approximate,
    /// Shapley-Taylor interactions.
    Taylor,
}

/// The sign of the contributions that a ranking keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Direction {
    /// Contributions of either sign.
    #[default]
    Both,
    /// Contributions above zero.
    Up,
    /// Contributions below zero.
    Down,
}

impl FromStr for Method {
    type Err = Error;

    /// Parses `shap`, `interventional`, `approximate` or `taylor`.
    fn from_str(text: &str) -> Result<Self> {
        match text.to_ascii_lowercase().as_str() {
            "shap" => Ok(Self::Shap),
            "interventional" => Ok(Self::Interventional),
            "approximate" => Ok(Self::Approximate),
            "taylor" => Ok(Self::Taylor),
            _ => bail!(
                Parameter,
                "unknown method '{text}': use 'shap', 'interventional' or 'approximate' for \
                 contributions, and 'shap' or 'taylor' for interactions"
            ),
        }
    }
}

impl FromStr for Direction {
    type Err = Error;

    /// Parses `both`, `up` or `down`.
    fn from_str(text: &str) -> Result<Self> {
        match text.to_ascii_lowercase().as_str() {
            "both" => Ok(Self::Both),
            "up" => Ok(Self::Up),
            "down" => Ok(Self::Down),
            _ => bail!(Parameter, "unknown direction '{text}': use 'up', 'down' or 'both'"),
        }
    }
}
