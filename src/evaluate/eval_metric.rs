//! The metrics that a model can be judged by, and which of them suit it.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result, bail};
use crate::labels::roles::Role;
use crate::labels::scan::Numbers;
use crate::labels::targets::Domain;
use crate::metric::Metric;
use crate::metric::auc::AreaUnderCurve;
use crate::metric::listwise::ListwiseMetric;
use crate::model::Ensemble;
use crate::objective::Objective;
use crate::objective::names::unknown;
use crate::params::Params;
use crate::train::metrics::{BoundMetric, MetricSource};

/// A metric that a model can be evaluated by. It parses from, and prints as, its name in SQL.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum EvalMetric {
    /// A metric that training can watch too.
    Watched(Metric),
    /// The share of the predicted classes that are right.
    Accuracy,
    /// The share of a class's predictions that are right.
    Precision,
    /// The share of a class's rows that are predicted to be in it.
    Recall,
    /// The harmonic mean of precision and recall.
    F1,
    /// The share of the other classes' rows that are predicted to be in a class.
    Fpr,
    /// The share of the rows that are predicted to be in a class.
    SelectionRate,
    /// The Kolmogorov-Smirnov statistic: the widest gap between the true and the false positive rate.
    Ks,
    /// The normalised Gini coefficient. For a class, it is twice the AUC less 1.
    Gini,
    /// The sum of the absolute errors, over that of the labels' sizes.
    Wape,
    /// The mean of each absolute error over the mean size of its label and its prediction.
    Smape,
    /// The stepwise area under precision and recall.
    AveragePrecision,
    /// The squared error of the probabilities.
    Brier,
    /// The share of the labels' variance that is explained.
    R2,
    /// The mean of the prediction less the label.
    Bias,
    /// The mean Poisson deviance.
    PoissonDeviance,
    /// The mean Tweedie deviance.
    TweedieDeviance,
    /// The share of the labels at or below each predicted quantile.
    Coverage,
    /// Harrell's concordance index.
    Concordance,
}

const NAMED: &[(&str, EvalMetric)] = &[
    ("accuracy", EvalMetric::Accuracy),
    ("precision", EvalMetric::Precision),
    ("recall", EvalMetric::Recall),
    ("f1", EvalMetric::F1),
    ("fpr", EvalMetric::Fpr),
    ("selection_rate", EvalMetric::SelectionRate),
    ("ks", EvalMetric::Ks),
    ("gini", EvalMetric::Gini),
    ("wape", EvalMetric::Wape),
    ("smape", EvalMetric::Smape),
    ("average_precision", EvalMetric::AveragePrecision),
    ("brier", EvalMetric::Brier),
    ("r2", EvalMetric::R2),
    ("bias", EvalMetric::Bias),
    ("poisson-deviance", EvalMetric::PoissonDeviance),
    ("tweedie-deviance", EvalMetric::TweedieDeviance),
    ("coverage", EvalMetric::Coverage),
    ("concordance", EvalMetric::Concordance),
];

impl EvalMetric {
    pub(super) fn usual(model: &Ensemble) -> Result<Vec<Self>> {
        use {Metric as M, Objective as O};
        let regression = [Self::Watched(M::Rmse), Self::Watched(M::Mae), Self::R2, Self::Bias];
        let decisions = [Self::Accuracy, Self::Precision, Self::Recall, Self::F1];
        let (watched, own, shared): (&[Metric], &[Self], &[Self]) = match model.objective {
            O::Logistic => (
                &[M::LogLoss, M::Auc, M::AucPr, M::Error(0.5)],
                &[Self::AveragePrecision, Self::Brier],
                &decisions,
            ),
            O::Softmax => (&[M::MultiLogLoss, M::Auc, M::MultiError], &[], &decisions),
            O::SquaredError | O::AbsoluteError => (&[], &[], &regression),
            O::SquaredLogError => (&[M::Rmsle], &[], &regression),
            O::PseudoHuber { .. } => (&[M::Mphe], &[], &regression),
            O::LogisticRegression => (&[M::LogLoss], &[], &regression),
            O::Poisson => (&[M::PoissonNloglik], &[Self::PoissonDeviance], &regression),
            O::Gamma => (&[M::GammaDeviance], &[], &regression),
            O::Tweedie { variance_power } => {
                (&[M::TweedieNloglik(variance_power)], &[Self::TweedieDeviance], &regression)
            }
            O::Quantile { .. } => (&[M::Quantile], &[Self::Coverage], &[]),
            O::Cox => (&[M::CoxNloglik], &[Self::Concordance], &[]),
            O::Aft { .. } => (&[M::AftNloglik], &[Self::Concordance], &[]),
            O::RankPairwise | O::RankNdcg => (&[M::Ndcg(None), M::Ndcg(Some(10))], &[], &[]),
            O::RankMap => (&[M::Map(None), M::Map(Some(10)), M::Ndcg(Some(10))], &[], &[]),
            O::Custom => bail!(Parameter, "a custom objective has no usual metrics: give metrics"),
        };
        let watched = watched.iter().copied().map(Self::Watched);
        Ok(watched.chain(own.iter().chain(shared).copied()).collect())
    }

    /// Whether it needs groups.
    pub(super) fn ranks(self) -> bool {
        matches!(self, Self::Watched(Metric::Ndcg(_) | Metric::Map(_) | Metric::Precision(_)))
    }
}

impl FromStr for EvalMetric {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Some(&(_, own)) = NAMED.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)) {
            return Ok(own);
        }
        let bare = text.split_once('@').map_or(text, |(name, _)| name);
        if Metric::names().any(|name| name.eq_ignore_ascii_case(bare)) {
            return text.parse().map(Self::Watched);
        }
        Err(unknown("metric", text, Metric::names().chain(NAMED.iter().map(|(name, _)| *name))))
    }
}

impl fmt::Display for EvalMetric {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Self::Watched(metric) = self {
            return metric.fmt(f);
        }
        f.write_str(NAMED.iter().find(|(_, own)| own == self).expect("every one is named").0)
    }
}

/// A measure that suits the model.
pub(super) struct BoundEvalMetric {
    pub measure: EvalMetric,
    domain: Domain,
    /// How training would compute it, if it could.
    pub source: Option<MetricSource>,
}

impl BoundEvalMetric {
    pub fn all(measures: &[EvalMetric], params: &Params, model: &Ensemble) -> Result<Vec<Self>> {
        let bound = |(position, measure)| {
            if measures[..position].contains(measure) {
                bail!(Parameter, "metrics has '{measure}' twice");
            }
            Self::new(*measure, params, model)
        };
        measures.iter().enumerate().map(bound).collect()
    }

    fn new(measure: EvalMetric, params: &Params, model: &Ensemble) -> Result<Self> {
        use EvalMetric::*;
        let objective = &model.objective;
        let single = model.outputs() == 1 && !objective.is_survival();
        let (suits, domain) = match measure {
            Watched(metric) => {
                let params = Params { eval_metric: vec![metric], ..params.clone() };
                let BoundMetric { domain, source, .. } =
                    BoundMetric::all(&params, objective, model.outputs())?.remove(0);
                return Ok(Self { measure, domain, source: Some(source) });
            }
            Accuracy | Precision | Recall | F1 | Fpr | SelectionRate | Ks | AveragePrecision
            | Brier => (objective.classifies(), Domain::Any),
            Gini => (single || objective.classifies(), Domain::Any),
            R2 | Bias | Wape | Smape => (single, Domain::Any),
            PoissonDeviance => (single, Domain::NotNegative),
            TweedieDeviance => {
                (matches!(objective, Objective::Tweedie { .. }), Domain::NotNegative)
            }
            Coverage => (matches!(objective, Objective::Quantile { .. }), Domain::Any),
            Concordance => (objective.is_survival(), Domain::Any),
        };
        if !suits {
            bail!(Parameter, "the metric '{measure}' does not suit the objective '{objective}'");
        }
        let area = MetricSource::Listwise(ListwiseMetric::AreaUnderCurve(
            AreaUnderCurve::AveragePrecision,
        ));
        Ok(Self { measure, domain, source: (measure == AveragePrecision).then_some(area) })
    }

    /// Refuses labels on which it is not defined.
    pub fn check(&self, role: &Role, labels: &Numbers) -> Result<()> {
        self.domain.check(role, labels, &format!("the metric '{}'", self.measure))
    }
}
