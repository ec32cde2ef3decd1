//! Cross-validation: the candidates, and the rounds of training that share one back end.

pub(crate) mod rolling;
pub(crate) mod run;
mod shuffled;

use arrow::datatypes::Schema;

use crate::error::{Result, bail};
use crate::labels::roles::Role;
use crate::objective::Objective;
use crate::params::Params;
use crate::train::plan::TrainPlan;
use rolling::TimeSpan;

/// The share of a fold's training rows that early stopping watches, unless another is given.
const VALIDATION_FRACTION: f64 = 0.1;

/// How the rows are divided.
#[derive(Clone, Debug, Default)]
pub struct Folds {
    pub count: usize,
    /// Rows with the same value in this column are in one fold.
    pub by: Option<String>,
    /// With `order_by`: how long each fold lasts, and how long before it training's rows end.
    pub horizon: Option<TimeSpan>,
    pub gap: Option<TimeSpan>,
}

/// Sets of parameters, to be tried on the same folds.
#[derive(Clone, Debug)]
pub struct CrossValidation {
    candidates: Vec<Params>,
    folds: Folds,
    order_by: Option<String>,
}

impl CrossValidation {
    /// Refuses what the parameters and the input's schema show to be wrong. The first candidate's
    /// seed draws the folds.
    pub fn new(mut candidates: Vec<Params>, folds: Folds, input: &Schema) -> Result<Self> {
        let Some(first) = candidates.first() else { bail!(Parameter, "the grid is empty") };
        if let Some(name) = candidates.iter().find_map(|other| fixed_difference(first, other)) {
            bail!(
                Parameter,
                "the grid cannot vary {name}, as the input is read and quantised once for all \
                 candidates: make a call for each value"
            );
        }
        let order_by = first.order_by.clone();
        for params in &mut candidates {
            params.order_by = None;
            if params.early_stopping_rounds.is_some() {
                params.validation_fraction.get_or_insert(VALIDATION_FRACTION);
            }
        }
        let all = Self { candidates, folds, order_by };
        (0..all.candidates.len()).try_for_each(|candidate| all.plan(candidate, input).map(drop))?;
        all.fold_by(input)?;
        let order = all.order_by(input)?;
        let (count, least) = (all.folds.count, if order.is_some() { 1 } else { 2 });
        if count < least {
            bail!(Parameter, "folds must be at least {least}, not {count}");
        }
        rolling::check(&all.folds, order.as_ref()).map(|()| all)
    }

    pub fn candidates(&self) -> &[Params] {
        &self.candidates
    }

    /// The position of the column that orders the folds.
    pub fn order_column(&self, input: &Schema) -> Result<Option<usize>> {
        Ok(self.order_by(input)?.map(|role| role.position))
    }

    fn plan<'a>(&'a self, candidate: usize, input: &'a Schema) -> Result<TrainPlan<'a>> {
        TrainPlan::new(&self.candidates[candidate], None, None, input, None)
    }

    fn fold_by(&self, input: &Schema) -> Result<Option<Role>> {
        Role::find(input, "fold_by", self.folds.by.as_deref())
    }

    fn order_by(&self, input: &Schema) -> Result<Option<Role>> {
        Role::find(input, "order_by", self.order_by.as_deref())
    }
}

/// The name of a parameter that differs, and that decides how the input is read.
fn fixed_difference(a: &Params, b: &Params) -> Option<&'static str> {
    macro_rules! first_of {
        ($($name:ident),+) => {
            [$((stringify!($name), a.$name != b.$name)),+].into_iter().find(|pair| pair.1)
        };
    }
    let columns = first_of!(label, features, exclude, weight, offset, group, event, label_upper);
    let values = first_of!(categorical, positive_class, max_bin, max_categories);
    let differing = columns.or(values).or(first_of!(validation_by, order_by));
    differing.map(|(name, _)| name).or_else(|| {
        let reads_its_own_way = |objective: &Objective| {
            let is_quantile = matches!(objective, Objective::Quantile { .. });
            objective.classifies() || objective.is_survival() || is_quantile
        };
        match (&a.objective, &b.objective) {
            (a, b) if a == b => None,
            (None, _) | (_, None) => Some("whether objective is given"),
            (Some(Objective::Quantile { .. }), Some(Objective::Quantile { .. })) => {
                Some("quantile_alpha")
            }
            (Some(a), Some(b)) if a.name() == b.name() => None,
            (Some(a), Some(b)) if !reads_its_own_way(a) && !reads_its_own_way(b) => None,
            _ => Some("objective from or to one of classes, quantiles or survival"),
        }
    })
}
