//! Cross-validation: the candidates, their folds, and the trainings that share one quantised input.

mod partition;
pub(crate) mod rolling;
pub(crate) mod run;
mod shuffled;

use arrow::datatypes::Schema;
use serde::{Deserialize, Serialize};

use crate::error::{Result, bail};
use crate::labels::partition_key::{PartitionKey, ShardKeys};
use crate::labels::roles::{Role, hide};
use crate::params::Params;
use crate::train::plan::{TrainPlan, TrainSetup};
use rolling::TimeSpan;

/// The share of a fold's training rows that early stopping watches, unless another is given.
const VALIDATION_FRACTION: f64 = 0.1;

/// How a cross-validation divides the rows. With [`Params::order_by`] the folds roll forward in time.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Folds {
    /// The number of folds.
    pub count: usize,
    /// Rows with the same value in this column are in one fold.
    pub by: Option<String>,
    /// With `order_by`, how long each fold lasts. By default the folds have equal numbers of rows.
    pub horizon: Option<TimeSpan>,
    /// With `order_by`, how long before a fold its training's rows end.
    pub gap: Option<TimeSpan>,
    /// Columns that the caller has computed from the others, and that must not change the folds.
    #[doc(hidden)]
    pub computed: Vec<String>,
}

impl Folds {
    /// `count` folds, drawn at random.
    pub fn new(count: usize) -> Self {
        Self { count, by: None, horizon: None, gap: None, computed: Vec::new() }
    }
}

/// Sets of parameters, to be tried on the same folds by
/// [`Trainer::cross_validate`](crate::Trainer::cross_validate).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CrossValidation {
    candidates: Vec<Params>,
    folds: Folds,
    order_by: Option<String>,
    partition_by: Vec<String>,
}

impl CrossValidation {
    /// Refuses what the parameters and the input's schema show to be wrong. The first candidate's
    /// seed draws the folds.
    pub fn new(mut candidates: Vec<Params>, folds: Folds, input: &Schema) -> Result<Self> {
        let Some(first) = candidates.first() else { bail!(Parameter, "the grid is empty") };
        if let Some(name) = candidates.iter().find_map(|other| first.input_difference(other)) {
            bail!(
                Parameter,
                "the grid cannot vary {name}, as the input is read and quantised once for all \
                 candidates: make a call for each value"
            );
        }
        let (order_by, partition_by) = (first.order_by.clone(), first.partition_by.clone());
        let key = PartitionKey::find(input, &partition_by)?;
        for params in &mut candidates {
            (params.order_by, params.partition_by) = (None, Vec::new());
            hide(&key.0, params, input)?;
            if params.early_stopping_rounds.is_some() && params.rounds.is_some() {
                params.validation_fraction.get_or_insert(VALIDATION_FRACTION);
            }
        }
        let all = Self { candidates, folds, order_by, partition_by };
        let setup = TrainSetup::new(input.clone().into());
        for params in &all.candidates {
            TrainPlan::new(params.clone(), setup.clone(), false)?;
        }
        all.fold_by(input)?;
        let order = all.order_by(input)?;
        let (count, least) = (all.folds.count, if order.is_some() { 1 } else { 2 });
        if count < least {
            bail!(Parameter, "folds must be at least {least}, not {count}");
        }
        rolling::check(&all.folds, order.as_ref()).map(|()| all)
    }

    /// The candidates, as each fold trains them.
    pub fn candidates(&self) -> &[Params] {
        &self.candidates
    }

    /// The number of trainings: one for each candidate and fold.
    pub fn fits(&self) -> usize {
        self.candidates.len().saturating_mul(self.folds.count)
    }

    /// The position of the column that orders the folds.
    pub fn order_column(&self, input: &Schema) -> Result<Option<usize>> {
        Ok(self.order_by(input)?.map(|role| role.position))
    }

    /// The columns whose equal values must be in one shard.
    #[doc(hidden)]
    pub fn shard_keys(&self) -> ShardKeys {
        ShardKeys::of(&Params {
            partition_by: self.partition_by.clone(),
            ..self.candidates[0].clone()
        })
    }

    /// The parameters of a candidate that trains on a fold's rows alone. Whatever it holds out of them
    /// is held out as the folds are.
    fn within_fold(&self, plan: &TrainPlan) -> Params {
        let params = Params { partition_by: self.partition_by.clone(), ..plan.params.clone() };
        if !plan.setup.searches(&params) && params.validation_fraction.is_none() {
            return params;
        }
        let validation_by = params.validation_by.clone().or(self.folds.by.clone());
        Params { validation_by, order_by: self.order_by.clone(), ..params }
    }

    fn has_groups(&self) -> bool {
        !self.partition_by.is_empty()
    }

    fn fold_by(&self, input: &Schema) -> Result<Option<Role>> {
        Role::find(input, "fold_by", self.folds.by.as_deref())
    }

    fn order_by(&self, input: &Schema) -> Result<Option<Role>> {
        Role::find(input, "order_by", self.order_by.as_deref())
    }
}
