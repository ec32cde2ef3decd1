//! The settings that follow the scale of the labels and the weights.

use super::Params;
use super::tree::TreeSettings;

/// The least gain of a split where the loss has no unit and rows weigh 1. It is XGBoost's.
pub(crate) const LEAST_GAIN: f64 = 1e-6;

/// How large a training's hessians and gains are, beside those that the defaults are meant for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LossScale {
    /// The factor on the default `min_child_weight` and `lambda` that the labels call for; at most 1.
    pub hessian: f64,
    /// The least `huber_slope` that training can work with.
    pub least_slope: f64,
    /// The least gain of a split, if the mean weight is 1 or more.
    pub least_gain: f64,
    /// The mean weight of the rows that are learned from, or 1 if it is more.
    pub weight: f64,
    /// The weight in the input that a back end holds as 1.
    pub weight_unit: f64,
}

impl LossScale {
    /// The scale that the defaults are meant for.
    pub const ONE: Self = Self {
        hessian: 1.0,
        least_slope: 0.0,
        least_gain: LEAST_GAIN,
        weight: 1.0,
        weight_unit: 1.0,
    };

    /// The factor on the default `min_child_weight` and `lambda`.
    pub fn default_factor(&self) -> f64 {
        self.hessian * self.weight
    }
}

impl Params {
    /// These parameters, with `factor` times its default for a `min_child_weight` or a `lambda` that
    /// is not given.
    pub(crate) fn scaled(&self, factor: f64) -> Self {
        Self {
            min_child_weight: self.min_child_weight.or(Some(self.min_child_weight() * factor)),
            lambda: self.lambda.or(Some(self.lambda() * factor)),
            ..self.clone()
        }
    }
}

impl TreeSettings {
    /// These settings, which came from `params`, for a loss of this `scale` and in a back end's unit
    /// of weight.
    pub fn at_scale(&self, params: &Params, scale: &LossScale) -> Self {
        let (params, unit) = (params.scaled(scale.default_factor()), scale.weight_unit);
        Self {
            min_child_weight: params.min_child_weight() / unit,
            lambda: params.lambda() / unit,
            alpha: self.alpha / unit,
            gamma: self.gamma / unit,
            least_gain: scale.least_gain * (scale.weight / unit),
            weight_unit: unit,
            ..self.clone()
        }
    }
}
