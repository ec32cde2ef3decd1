//! Folds in time order: each is a span of time, and only earlier rows are trained on.

use arrow::datatypes::{Date32Type, IntervalMonthDayNano};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Folds;
use crate::collective::Communicator;
use crate::data::fields::ValueKind;
use crate::error::{Result, bail};
use crate::labels::roles::Role;

/// Dates and times are read as microseconds.
const DAY: f64 = 86_400e6;

/// A distance between two values of `order_by`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum TimeSpan {
    /// A difference between numbers.
    Difference(f64),
    /// An interval between dates or times.
    Interval(#[serde(with = "IntervalParts")] IntervalMonthDayNano),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "IntervalMonthDayNano")]
struct IntervalParts {
    months: i32,
    days: i32,
    nanoseconds: i64,
}

impl TimeSpan {
    /// `times` this far before `end`. Months are the calendar's, in UTC, and go from the last day of
    /// one to the last of another.
    fn before(self, end: f64, times: usize) -> f64 {
        let IntervalMonthDayNano { months, days, nanoseconds } = match self {
            Self::Difference(difference) => return end - difference * times as f64,
            Self::Interval(interval) => interval,
        };
        let fixed = (f64::from(days) * DAY + nanoseconds as f64 / 1e3) * times as f64;
        if months == 0 {
            return end - fixed;
        }
        let next_day = (end / DAY + 1.0).floor() as i32;
        let months = months.saturating_mul(times.try_into().unwrap_or(i32::MAX));
        let earlier = Date32Type::subtract_year_months_opt(next_day, months);
        earlier.map_or(f64::NEG_INFINITY, |day| end - f64::from(next_day - day) * DAY - fixed)
    }

    /// The span's parts, in any units.
    fn parts(self) -> [f64; 3] {
        match self {
            Self::Difference(difference) => [difference; 3],
            Self::Interval(it) => [it.months.into(), it.days.into(), it.nanoseconds as f64],
        }
    }
}

/// Refuses a horizon or a gap that does not suit the column `order`.
pub(super) fn check(folds: &Folds, order: Option<&Role>) -> Result<()> {
    for (name, span) in [("horizon", folds.horizon), ("gap", folds.gap)] {
        let Some(span) = span else { continue };
        let Some(order) = order else {
            bail!(Parameter, "{name} needs order_by, the column that says when each row is");
        };
        let (parts, kind) = (span.parts(), ValueKind::of(&order.data_type));
        let wanted = match (span, kind) {
            _ if parts.iter().any(|part| !(0.0..f64::INFINITY).contains(part)) => {
                bail!(Parameter, "{name} must be finite, and not negative")
            }
            _ if parts == [0.0; 3] && name == "horizon" => bail!(Parameter, "horizon cannot be 0"),
            _ if parts == [0.0; 3] => continue,
            (TimeSpan::Difference(_), Some(ValueKind::Number)) => continue,
            (TimeSpan::Difference(_), _) => "an interval, such as '7 days'",
            (TimeSpan::Interval(_), Some(ValueKind::Number)) => "a number",
            (TimeSpan::Interval(it), _) if it.months == 0 || kind == Some(ValueKind::Instant) => {
                continue;
            }
            (TimeSpan::Interval(_), _) => "an interval without months",
        };
        bail!(Parameter, "{order} is {}, so {name} must be {wanted}", order.data_type);
    }
    Ok(())
}

/// A fold, by the latest time of the rows that are trained on, that come before it, and that are in it.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub learned: f64,
    pub before: f64,
    pub last: f64,
}

/// The earliest first. `times` are those of the column `order`.
pub(super) fn windows(
    folds: &Folds,
    order: &Role,
    times: &[f64],
    shards: &Communicator,
) -> Result<Vec<Window>> {
    let mut sorted = shards.all_gather_values(times)?.concat();
    sorted.par_sort_unstable_by(f64::total_cmp);
    // Where each value but the least begins.
    let starts: Vec<usize> = (1..sorted.len()).filter(|&at| sorted[at - 1] < sorted[at]).collect();
    let count = folds.count;
    if starts.len() < count {
        let values = starts.len() + 1;
        bail!(
            Data,
            "{count} folds need more values than that, and {order} has {values}: lower folds"
        );
    }
    let gap = folds.gap.unwrap_or(TimeSpan::Difference(0.0));
    let windows: Vec<Window> = match folds.horizon {
        Some(horizon) => {
            let end = |later_folds| horizon.before(sorted[sorted.len() - 1], later_folds);
            let window = |later: usize| {
                let before = end(later + 1);
                Window { learned: gap.before(before, 1), before, last: end(later) }
            };
            (0..count).rev().map(window).collect()
        }
        None => {
            let window = |rows: &[usize]| {
                let (first, last) = (sorted[rows[0]], sorted[rows[1] - 1]);
                Window {
                    learned: gap.before(first, 1).next_down(),
                    before: first.next_down(),
                    last,
                }
            };
            equal_parts(&starts, sorted.len(), count).windows(2).map(window).collect()
        }
    };
    let until = |time: f64| sorted.partition_point(|&other| other <= time);
    for (window, fold) in windows.iter().zip(1..) {
        if until(window.learned) == 0 {
            bail!(
                Data,
                "{order} leaves no rows to train on before fold {fold}: lower folds, horizon or gap"
            );
        }
        if until(window.before) == until(window.last) {
            bail!(Data, "{order} has no rows in fold {fold}: raise horizon");
        }
    }
    Ok(windows)
}

/// The bounds of the last `count` of `count + 1` parts of `rows` rows, as near equal as the places
/// where a part can start allow.
fn equal_parts(starts: &[usize], rows: usize, count: usize) -> Vec<usize> {
    let (size, mut free, mut bounds) = (rows / (count + 1), 0, Vec::new());
    for later in (0..count).rev() {
        let (aim, allowed) = (rows - (later + 1) * size, &starts[free..starts.len() - later]);
        let after = allowed.partition_point(|&start| start < aim);
        let near = after.saturating_sub(1)..allowed.len().min(after + 1);
        let nearest = near.min_by_key(|&at| allowed[at].abs_diff(aim)).expect("a start is left");
        bounds.push(allowed[nearest]);
        free += nearest + 1;
    }
    bounds.push(rows);
    bounds
}
