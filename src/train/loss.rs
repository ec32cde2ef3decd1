//! Where each objective's gradients come from.

use std::sync::Arc;

use rayon::prelude::*;

use super::intercept;
use crate::backend::rules::smoothing::SmoothedLoss;
use crate::error::{Result, bail};
use crate::job::{Flow, IntoFlow};
use crate::labels::subset::Subset;
use crate::memory::Stored;
use crate::objective::custom::CustomObjective;
use crate::objective::listwise::ListwiseLoss;
use crate::objective::quantile::Smoothing;
use crate::objective::ranking::{LambdaRank, RankMetric};
use crate::objective::rows::{LossKind, RowLoss};
use crate::objective::sorted_rows::{Derivatives, SortedRows};
use crate::objective::{Objective, aft};
use crate::params::Params;

pub(super) enum Loss {
    Rows(RowLoss),
    Smoothed(SmoothedLoss),
    Host(HostLoss),
}

/// A loss that the host computes, unless it is listwise and the back end takes it over.
pub(super) enum HostLoss {
    Listwise(ListwiseLoss),
    Custom(Arc<dyn CustomObjective>),
}

impl Loss {
    pub fn new(
        params: &Params,
        objective: &Objective,
        custom: Option<&Arc<dyn CustomObjective>>,
    ) -> Result<Self> {
        let rows =
            |kind, constants: &[f64]| Self::Rows(RowLoss { kind, constants: constants.into() });
        let ranking = |quality| {
            let (method, pairs) = (params.lambdarank_pair_method(), params.pairs());
            let objective = LambdaRank { quality, method, pairs, seed: params.seed() };
            Self::Host(HostLoss::Listwise(ListwiseLoss::Ranking(objective)))
        };
        Ok(match *objective {
            Objective::SquaredError => rows(LossKind::SquaredError, &[]),
            Objective::SquaredLogError => rows(LossKind::SquaredLogError, &[0.0]),
            Objective::PseudoHuber { slope } => rows(LossKind::PseudoHuber, &[slope]),
            Objective::AbsoluteError => Self::Smoothed(SmoothedLoss::default()),
            Objective::Quantile { ref levels } => Self::Smoothed(SmoothedLoss {
                levels: levels.iter().copied().map(Smoothing::new).collect(),
            }),
            Objective::Logistic | Objective::LogisticRegression => {
                rows(LossKind::Logistic, &[params.scale_pos_weight()])
            }
            Objective::Softmax => rows(LossKind::Softmax, &[]),
            Objective::Poisson => {
                rows(LossKind::Poisson, &[libm::exp(params.max_delta_step_for(objective))])
            }
            Objective::Gamma => rows(LossKind::Gamma, &[]),
            Objective::Tweedie { variance_power } => rows(LossKind::Tweedie, &[variance_power]),
            Objective::Cox => Self::Host(HostLoss::Listwise(ListwiseLoss::Cox)),
            Objective::Aft { distribution, scale } => {
                rows(LossKind::Aft, &aft::constants(distribution, scale))
            }
            Objective::RankPairwise => ranking(None),
            Objective::RankNdcg => {
                ranking(Some(RankMetric::Ndcg { exponential_gain: params.ndcg_exp_gain() }))
            }
            Objective::RankMap => ranking(Some(RankMetric::AveragePrecision)),
            Objective::Custom => match custom {
                Some(custom) => Self::Host(HostLoss::Custom(custom.clone())),
                None => bail!(Parameter, "a custom objective needs Trainer::custom_objective"),
            },
        })
    }

    /// Gives a loss that flattens far from its minimum a larger curvature in place of its hessian.
    /// Where most rows are out there, Newton's steps would overshoot. Huber's slope becomes at least
    /// `least_slope`.
    pub fn bound_curvature(&mut self, least_slope: f64) {
        match self {
            // The absolute error is smoothed into the same loss, with the curvature of a bound.
            Self::Rows(RowLoss { kind: kind @ LossKind::PseudoHuber, constants }) => {
                (*kind, constants[0]) = (LossKind::AbsoluteError, constants[0].max(least_slope));
            }
            Self::Rows(RowLoss { kind: LossKind::SquaredLogError, constants }) => {
                constants[0] = 1.0
            }
            _ => {}
        }
    }

    /// Fits the smoothing of each quantile level to `rows`, which are those that are learned from.
    pub fn fit_smoothing(&mut self, rows: Subset) -> Result<()> {
        let Self::Smoothed(SmoothedLoss { levels: smoothings }) = self else { return Ok(()) };
        if smoothings.iter().any(Smoothing::depends_on_labels) {
            let levels = Vec::from_iter(smoothings.iter().flat_map(Smoothing::label_levels));
            let quantiles = intercept::quantiles(rows, &levels)?;
            // A whole weight counts as so many rows, and a smaller one as one.
            let count = (rows.weight()? * rows.targets.weight_unit).max(rows.rows()? as f64);
            for (smoothing, &quantiles) in smoothings.iter_mut().zip(quantiles.as_chunks().0) {
                smoothing.fit(quantiles, count);
            }
        }
        Ok(())
    }
}

impl HostLoss {
    /// The weighted gradients, unless a custom objective stops the training. `round` counts from
    /// the model's first.
    pub fn gradients(
        &self,
        sample: &SortedRows,
        scores: &[f64],
        round: usize,
    ) -> Result<Option<Stored<Derivatives>>> {
        let pairs = match self {
            Self::Listwise(loss) => loss.gradients(sample, scores, round)?,
            Self::Custom(custom) => {
                let mut pairs = sample.memory.zeros(scores.len())?;
                if custom.gradients(&sample.labels, scores, &mut pairs).into_flow()? == Flow::Stop {
                    return Ok(None);
                }
                let rows = pairs.chunks_mut(scores.len() / sample.labels.len());
                for (pairs, weight) in rows.zip(&*sample.weights) {
                    pairs.iter_mut().for_each(|pair| *pair = (pair.0 * weight, pair.1 * weight));
                }
                pairs
            }
        };
        let usable =
            |&(g, h): &Derivatives| (g as f32).is_finite() && (h as f32).is_finite() && h >= 0.0;
        if let Some(at) =
            pairs.par_iter().with_min_len(1 << 12).position_first(|pair| !usable(pair))
        {
            let ((g, h), score) = (pairs[at], scores[at]);
            let label = sample.labels[at * sample.labels.len() / scores.len()];
            bail!(
                Data,
                "for the label {label} and the raw score {score}, the objective gave the gradient \
                 {g} and the hessian {h}: both must be finite, and the hessian not negative"
            );
        }
        Ok(Some(pairs))
    }
}
