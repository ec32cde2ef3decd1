//! What shards cannot train together: whatever needs more of the others' rows than sums.

use crate::error::{Result, bail};
use crate::metric::Metric;
use crate::objective::Objective;
use crate::params::Params;

/// Refuses `params` that shards cannot train with. Any objective that is inferred can be sharded.
pub(crate) fn refuse_unshardable(params: &Params) -> Result<()> {
    let on_host = |it: &&Objective| it.ranks() || it.is_survival() || **it == Objective::Custom;
    let units = [("validation_by", &params.validation_by), ("group", &params.group)];
    let mut units = units.into_iter().filter_map(|(name, column)| column.as_ref().and(Some(name)));
    let what = if let Some(objective) = params.objective.as_ref().filter(on_host) {
        format!("the objective '{objective}'")
    } else if let Some(metric) = params.eval_metric.iter().find(|&&metric| !is_mean(metric)) {
        format!("the metric '{metric}'")
    } else {
        match (units.next(), units.next().or(params.order_by.as_ref().and(Some("order_by")))) {
            (Some(one), Some(other)) => format!("{one} together with {other}"),
            _ => return Ok(()),
        }
    };
    bail!(Parameter, "{what} needs all rows on one machine, so workers cannot share this training")
}

/// Whether the back ends sum it, exactly.
fn is_mean(metric: Metric) -> bool {
    use Metric::*;
    match metric {
        Rmse | Rmsle | Mae | Mape | Mphe | Quantile | LogLoss | Error(_) | MultiLogLoss
        | MultiError | PoissonNloglik | GammaNloglik | GammaDeviance | TweedieNloglik(_)
        | AftNloglik | IntervalAccuracy => true,
        Auc | AucPr | CoxNloglik | Ndcg(_) | Map(_) | Precision(_) => false,
    }
}
