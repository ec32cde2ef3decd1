//! Checking the candidates that a user gives a search.

use crate::error::{Result, bail};
use crate::params::Params;
use crate::train::plan::{TrainPlan, TrainSetup};

/// Refuses a `grid` whose candidates are wrong, or cannot be compared on one reading of the input.
pub(crate) fn check(grid: &[Params], setup: &TrainSetup) -> Result<()> {
    let Some(first) = grid.first() else { bail!(Parameter, "the grid is empty") };
    if setup.init.is_some() {
        bail!(Parameter, "give a grid or init_model, not both: a continued training has no search");
    }
    if setup.custom.is_some() && first.eval_metric.is_empty() {
        bail!(Parameter, "a grid with a custom objective needs eval_metric, to choose by");
    }
    // A search quantises the input in each way that its candidates ask for.
    let as_read =
        |params: &Params| Params { max_bin: None, target_statistics: None, ..params.clone() };
    for params in grid {
        TrainPlan::new(params.clone(), setup.clone(), false)?;
        let shared = [
            ("validation", params.validation_fraction == first.validation_fraction),
            ("eval_metric", params.eval_metric == first.eval_metric),
            ("effort", params.effort == first.effort),
        ];
        let differs = shared.into_iter().find(|(_, is_same)| !is_same).map(|(name, _)| name);
        if let Some(name) = as_read(first).input_difference(&as_read(params)).or(differs) {
            bail!(
                Parameter,
                "the grid cannot vary {name}, as all candidates are compared on the same rows and \
                 in the same way: make a call for each value"
            );
        }
        if params.objective != first.objective && first.eval_metric.is_empty() {
            bail!(Parameter, "a grid of several objectives needs eval_metric, to compare them by");
        }
    }
    Ok(())
}
