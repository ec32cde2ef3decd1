//! How each metric is computed, and which objectives and labels it suits.

use crate::error::{Result, bail};
use crate::labels::targets::Domain;
use crate::metric::Metric;
use crate::metric::auc::AreaUnderCurve;
use crate::metric::listwise::ListwiseMetric;
use crate::metric::terms::{RowTerm, TermKind};
use crate::objective::aft;
use crate::objective::ranking::PairMethod;
use crate::objective::ranking::RankMetric;
use crate::objective::{Link, Objective};
use crate::params::Params;

#[derive(Clone)]
pub(crate) struct BoundMetric {
    pub metric: Metric,
    pub domain: Domain,
    pub source: MetricSource,
}

#[derive(Clone)]
pub(crate) enum MetricSource {
    /// The weighted mean of a term that the back end sums.
    Term(RowTerm),
    Listwise(ListwiseMetric),
}

fn usual_metric(params: &Params, objective: &Objective) -> Option<Metric> {
    let top = (params.lambdarank_pair_method() == PairMethod::Topk).then(|| params.pairs());
    Some(match objective {
        Objective::SquaredError | Objective::LogisticRegression => Metric::Rmse,
        Objective::SquaredLogError => Metric::Rmsle,
        Objective::PseudoHuber { .. } => Metric::Mphe,
        Objective::AbsoluteError => Metric::Mae,
        Objective::Quantile { .. } => Metric::Quantile,
        Objective::Logistic => Metric::LogLoss,
        Objective::Softmax => Metric::MultiLogLoss,
        Objective::Poisson => Metric::PoissonNloglik,
        Objective::Gamma => Metric::GammaDeviance,
        Objective::Tweedie { variance_power } => Metric::TweedieNloglik(*variance_power),
        Objective::Cox => Metric::CoxNloglik,
        Objective::Aft { .. } => Metric::AftNloglik,
        Objective::RankPairwise | Objective::RankNdcg => Metric::Ndcg(top),
        Objective::RankMap => Metric::Map(top),
        Objective::Custom => return None,
    })
}

impl BoundMetric {
    /// The metrics of `eval_metric`, or the objective's usual one.
    pub fn all(params: &Params, objective: &Objective, outputs: usize) -> Result<Vec<Self>> {
        let usual = usual_metric(params, objective);
        let metrics =
            if params.eval_metric.is_empty() { usual.as_slice() } else { &params.eval_metric };
        if metrics.is_empty() && params.early_stopping_rounds.is_some() {
            bail!(Parameter, "early stopping with a custom objective needs eval_metric");
        }
        let bound = |&metric| match Self::new(metric, params, objective, outputs) {
            Some(Self { source: MetricSource::Listwise(ListwiseMetric::Ranking(..)), .. })
                if params.group.is_none() =>
            {
                bail!(
                    Parameter,
                    "the metric '{metric}' needs group, the column that says which rows compete"
                )
            }
            Some(bound) => Ok(bound),
            None => {
                let hint =
                    usual.map_or(String::new(), |usual| format!(", whose usual one is '{usual}'"));
                bail!(
                    Parameter,
                    "the metric '{metric}' does not suit the objective '{objective}'{hint}"
                )
            }
        };
        metrics.iter().map(bound).collect()
    }

    /// `None` if the metric does not suit the objective.
    fn new(metric: Metric, params: &Params, objective: &Objective, outputs: usize) -> Option<Self> {
        use {Domain as D, Metric as M, TermKind as T};
        let custom = *objective == Objective::Custom;
        let single = outputs == 1 && !objective.is_survival();
        let binary = single && (custom || objective.link() == Link::Sigmoid);
        let multi = outputs > 1 && (custom || *objective == Objective::Softmax);
        let link = f64::from(objective.link() as u8);
        let term = |kind, constants: &[f64]| {
            MetricSource::Term(RowTerm { kind, constants: constants.into() })
        };
        let ranking = |quality, top| MetricSource::Listwise(ListwiseMetric::Ranking(quality, top));
        let area =
            if metric == M::Auc { AreaUnderCurve::Roc } else { AreaUnderCurve::PrecisionRecall };
        let exponential_gain = params.ndcg_exp_gain();
        let slope = if let Objective::PseudoHuber { slope } = objective { *slope } else { 1.0 };

        let (domain, source) = match (metric, objective) {
            (M::Rmse, _) if single => (D::Any, term(T::SquaredError, &[link])),
            (M::Rmsle, _) if single => (D::AboveMinusOne, term(T::SquaredLogError, &[link])),
            (M::Mae, _) if single => (D::Any, term(T::AbsoluteError, &[link])),
            (M::Mape, _) if single => (D::NotZero, term(T::RelativeError, &[link])),
            (M::Mphe, _) if single => (D::Any, term(T::PseudoHuber, &[link, slope])),
            (M::Quantile, Objective::Quantile { levels }) => (D::Any, term(T::Pinball, levels)),
            (M::LogLoss, _) if binary => (D::Probability, term(T::LogLoss, &[])),
            (M::Error(threshold), _) if binary => {
                (D::Probability, term(T::Misclassified, &[Link::Sigmoid.raw_score(threshold)]))
            }
            (M::MultiLogLoss, _) if multi => (D::Classes(outputs), term(T::SoftmaxLogLoss, &[])),
            (M::MultiError, _) if multi => {
                (D::Classes(outputs), term(T::SoftmaxMisclassified, &[]))
            }
            (M::Auc | M::AucPr, _) if single || multi => {
                let domain = if multi { D::Classes(outputs) } else { D::Probability };
                (domain, MetricSource::Listwise(ListwiseMetric::AreaUnderCurve(area)))
            }
            (M::PoissonNloglik, _) if single => (D::NotNegative, term(T::PoissonLoss, &[link])),
            (M::GammaNloglik, _) if single => (D::Positive, term(T::GammaLoss, &[link])),
            (M::GammaDeviance, _) if single => (D::Positive, term(T::GammaDeviance, &[link])),
            (M::TweedieNloglik(power), _) if single => {
                (D::NotNegative, term(T::TweedieLoss, &[link, power]))
            }
            (M::CoxNloglik, Objective::Cox) => {
                (D::Any, MetricSource::Listwise(ListwiseMetric::Cox))
            }
            (M::AftNloglik, &Objective::Aft { distribution, scale }) => {
                (D::Any, term(T::AftLoss, &aft::constants(distribution, scale)))
            }
            (M::IntervalAccuracy, Objective::Aft { .. }) => (D::Any, term(T::WithinBounds, &[])),
            (M::Ndcg(top), _) if single => {
                let domain = D::of(&Objective::RankNdcg, exponential_gain);
                (domain, ranking(RankMetric::Ndcg { exponential_gain }, top))
            }
            (M::Map(top), _) if single => (D::Binary, ranking(RankMetric::AveragePrecision, top)),
            (M::Precision(top), _) if single => (D::Binary, ranking(RankMetric::Precision, top)),
            _ => return None,
        };
        Some(Self { metric, domain, source })
    }

    /// The metric, if it has no term that a back end could sum.
    pub fn listwise(&self) -> Option<ListwiseMetric> {
        if let MetricSource::Listwise(metric) = self.source { Some(metric) } else { None }
    }

    pub fn term(&self) -> Option<RowTerm> {
        match &self.source {
            MetricSource::Term(term) => Some(term.clone()),
            MetricSource::Listwise(_) => None,
        }
    }
}

/// A metric's value, from the weighted mean of its term.
pub(crate) fn from_mean(metric: Metric, mean: f64, outputs: usize) -> f64 {
    match metric {
        Metric::Rmse | Metric::Rmsle => mean.sqrt(),
        Metric::Quantile => mean / outputs as f64,
        _ => mean,
    }
}
