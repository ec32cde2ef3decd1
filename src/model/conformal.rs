//! What a model keeps of its errors on held-out rows, to give intervals and sets that cover the label.

use serde::{Deserialize, Serialize};

use crate::data::feature::FeatureId;
use crate::objective::{Link, Objective};

/// The held-out rows' nonconformity: how far each label lay from its prediction, over its spread.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Conformal {
    pub rows: usize,
    /// Those at equal steps of rank, ascending. The last is the greatest.
    pub quantiles: Vec<f64>,
    /// A row's spread is the product of the factors of those that it matches.
    pub spread: Vec<SpreadRule>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SpreadRule {
    /// The feature that is tested, or else the prediction.
    pub feature: Option<FeatureId>,
    /// The values that match lie above the first, and up to the second. `None` is no bound.
    pub bounds: [Option<f64>; 2],
    pub factor: f64,
}

impl SpreadRule {
    /// Multiplies the `spreads` of the rows whose `values` match. A missing one does not.
    pub fn apply(&self, values: &[f64], spreads: &mut [f64]) {
        let [low, high] = self.bounds;
        for (spread, &value) in spreads.iter_mut().zip(values) {
            let is_within =
                low.is_none_or(|low| value > low) & (value <= high.unwrap_or(f64::INFINITY));
            *spread *= if is_within { self.factor } else { 1.0 };
        }
    }
}

impl Conformal {
    /// The nonconformity that a new row stays within, with the probability `coverage`. `None` if too few
    /// rows were held out to tell.
    pub fn bound(&self, coverage: f64) -> Option<f64> {
        let rows = self.rows as f64;
        let rank = ((rows + 1.0) * coverage - 1e-9).ceil().max(1.0);
        let step = (rank * self.quantiles.len() as f64 / rows).ceil();
        self.quantiles.get((step as usize).checked_sub(1)?).copied()
    }

    pub(super) fn suits(&self, features: usize) -> bool {
        let is_known = |rule: &SpreadRule| rule.feature.is_none_or(|id| (id as usize) < features);
        (1..=self.rows).contains(&self.quantiles.len()) && self.spread.iter().all(is_known)
    }
}

impl Objective {
    /// Whether its predictions are of the label itself, so that an interval or a set can cover that.
    pub(crate) fn predicts_label(&self) -> bool {
        !self.ranks() && !self.is_survival() && *self != Self::Custom
    }

    /// The nonconformity of a `label`, before any spread, to a row's `responses`.
    pub(crate) fn nonconformity(&self, label: f64, responses: &[f64]) -> f64 {
        match responses {
            [positive] if self.classifies() => {
                -if label == 1.0 { *positive } else { 1.0 - positive }
            }
            _ if self.classifies() => -responses[label as usize],
            _ => (responses[0] - label).max(label - responses[responses.len() - 1]),
        }
    }

    /// The amounts whose [nonconformity](Self::nonconformity) is within `bound`.
    pub(crate) fn interval(&self, responses: &[f64], bound: f64) -> [f64; 2] {
        let (low, high) = (responses[0] - bound, responses[responses.len() - 1] + bound);
        let ends = if low > high { [low.midpoint(high); 2] } else { [low, high] };
        match self.link() {
            Link::Exp => ends.map(|end| end.max(0.0)),
            Link::Sigmoid => ends.map(|end| end.clamp(0.0, 1.0)),
            _ => ends,
        }
    }
}
