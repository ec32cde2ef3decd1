//! The numbers that a parameter may be.

use super::value::ParamValue;
use crate::error::{Result, bail};

/// A set of allowed numbers. Only `Any` has the infinities and NaN.
#[derive(Clone, Copy, Debug)]
pub(super) enum Range {
    Any,
    Positive,
    NotNegative,
    /// Above 0, and at most 1.
    Share,
    /// Above the first number, and below the second.
    Between(f64, f64),
    /// A count of at least this.
    AtLeast(usize),
    /// A count from the first number to the second.
    Within(usize, usize),
}

impl Range {
    /// Refuses a number that is outside the range, or a list that has one.
    pub fn check(self, name: &str, value: &ParamValue) -> Result<()> {
        if let ParamValue::List(items) = value {
            return items.iter().try_for_each(|item| self.check(name, item));
        }
        let Some(x) = value.number() else { return Ok(()) };
        let (within, words) = match self {
            Self::Any => return Ok(()),
            Self::Positive => (x > 0.0, "a number above 0".into()),
            Self::NotNegative => (x >= 0.0, "a number of at least 0".into()),
            Self::Share => (x > 0.0 && x <= 1.0, "above 0 and at most 1".into()),
            Self::Between(low, high) => {
                (x > low && x < high, format!("above {low} and below {high}"))
            }
            Self::Within(_, most) if x > most as f64 => (false, format!("at most {most}")),
            Self::AtLeast(least) | Self::Within(least, _) => {
                (x >= least as f64, format!("at least {least}"))
            }
        };
        if !(within && x.is_finite()) {
            bail!(Parameter, "{name} must be {words}, not {value}");
        }
        Ok(())
    }
}
