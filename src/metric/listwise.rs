//! The metrics that are no mean over rows, since they compare rows with each other.

use super::auc::{AreaUnderCurve, has_two_classes};
use crate::error::Result;
use crate::objective::cox;
use crate::objective::ranking::RankMetric;
use crate::objective::sorted_rows::SortedRows;

#[derive(Clone, Copy)]
pub(crate) enum ListwiseMetric {
    AreaUnderCurve(AreaUnderCurve),
    Cox,
    /// With the ranks that it looks at, if not all.
    Ranking(RankMetric, Option<usize>),
}

impl ListwiseMetric {
    /// The value that a training watches. An area compares the scores in single precision, as
    /// XGBoost's does, which makes a GPU's sort a third of the work.
    pub fn of(self, sample: &SortedRows, scores: &[f64]) -> Result<f64> {
        match self {
            Self::AreaUnderCurve(area) => area.of(sample, scores, |score| (score as f32).into()),
            Self::Cox => cox::loss(sample, scores),
            Self::Ranking(quality, top) => quality.mean(sample, scores, top),
        }
    }

    /// What the metric needs and `sample` lacks.
    pub fn lack(self, sample: &SortedRows, outputs: usize) -> Result<Option<&'static str>> {
        let has_event = || (0..sample.labels.len()).any(|row| cox::has_event(sample, row));
        Ok(match self {
            Self::AreaUnderCurve(_) if !has_two_classes(sample, outputs)? => Some("two classes"),
            Self::Cox if !sample.communicator().any(has_event())? => Some("an event"),
            _ => None,
        })
    }

    /// Whether the last bits of its value follow the order of the rows.
    pub fn depends_on_order(self) -> bool {
        !matches!(self, Self::AreaUnderCurve(_))
    }

    /// What to add to the metric's value, if the sample's weights were divided by `unit`.
    pub fn shift_for_weight_unit(self, unit: f64) -> f64 {
        if matches!(self, Self::Cox) { libm::log(unit) } else { 0.0 }
    }
}
