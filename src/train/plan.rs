//! What can be settled from the parameters and the schemas, before any row is read.

use std::borrow::Cow;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;

use super::loss::Loss;
use super::metrics::BoundMetric;
use crate::collective::Communicator;
use crate::data::bind::{Binding, Unseen};
use crate::data::discover::Selection;
use crate::data::feature::{Categories, Feature};
use crate::data::fields::ValueKind;
use crate::data::limits::MAX_CATEGORY_CODES;
use crate::error::{Error, Result, bail};
use crate::labels::holdout::Holdout;
use crate::labels::roles::Roles;
use crate::model::Ensemble;
use crate::model::validate::MAX_OUTPUTS;
use crate::objective::Objective;
use crate::objective::custom::CustomObjective;
use crate::params::Params;
use crate::params::{check, resolve};

/// A model's raw scores of some batches, given the name of the offset column. A row's are adjacent.
pub(crate) type RawScores<'a> =
    dyn Fn(&[RecordBatch], Option<&str>) -> Result<Vec<f64>> + Sync + 'a;

/// The model that training continues.
#[derive(Clone, Copy)]
pub(crate) struct InitModel<'a> {
    pub model: &'a Ensemble,
    pub raw_scores: &'a RawScores<'a>,
}

pub(crate) struct TrainPlan<'a> {
    /// With the objective and the offset that the initial model or a custom objective imply.
    pub(crate) params: Cow<'a, Params>,
    pub(crate) init: Option<InitModel<'a>>,
    pub(crate) custom: Option<&'a dyn CustomObjective>,
    pub(crate) schema: &'a Schema,
    pub(crate) roles: Roles,
    pub(crate) holdout: Holdout,
    pub(crate) feature_columns: Vec<usize>,
    pub(crate) validation: Option<(&'a Schema, Roles)>,
    pub(crate) communicator: &'a Communicator,
}

impl<'a> TrainPlan<'a> {
    pub fn new(
        params: &'a Params,
        init: Option<InitModel<'a>>,
        custom: Option<&'a dyn CustomObjective>,
        schema: &'a Schema,
        validation: Option<&'a Schema>,
    ) -> Result<Self> {
        let mut params = Cow::Borrowed(params);
        check::ranges(&params)?;
        check::validation(&params, validation.is_some())?;
        if let Some(custom) = custom {
            adopt_custom(params.to_mut(), custom)?;
        }
        if let Some(init) = init {
            adopt_model(params.to_mut(), init.model, custom)?;
        }
        let roles = Roles::find(&params, schema)?;
        let validation = validation.map(|schema| Ok((schema, Roles::find(&params, schema)?)));
        let plan = Self {
            holdout: Holdout::find(&params, schema)?,
            feature_columns: roles.feature_columns(&params, schema)?,
            validation: validation.transpose().map_err(in_validation)?,
            params,
            init,
            custom,
            schema,
            roles,
            communicator: Communicator::LOCAL,
        };
        plan.check_features()?;
        if let Some(objective) = &plan.params.objective {
            plan.check_objective(objective)?;
            Loss::new(&plan.params, objective, custom)?;
            // How many classes there are does not change which metrics suit them.
            BoundMetric::all(&plan.params, objective, plan.outputs(objective, 2))?;
        }
        Ok(plan)
    }

    /// The plan of one shard among others.
    pub fn among(self, communicator: &'a Communicator) -> Self {
        Self { communicator, ..self }
    }

    pub(crate) fn selection(&self) -> Selection<'_> {
        Selection {
            columns: &self.feature_columns,
            categorical: &self.params.categorical,
            max_categories: self.params.max_categories(),
            communicator: self.communicator,
        }
    }

    pub(crate) fn outputs(&self, objective: &Objective, classes: usize) -> usize {
        match objective {
            Objective::Softmax => classes,
            Objective::Quantile { levels } => levels.len(),
            _ => self.custom.map_or(1, CustomObjective::outputs),
        }
    }

    pub(crate) fn check_objective(&self, objective: &Objective) -> Result<()> {
        check::objective(&self.params, objective)?;
        let validation = self.validation.as_ref().map(|(_, roles)| &roles.label);
        let text =
            std::iter::once(&self.roles.label).chain(validation).find(|label| label.is_text());
        match text {
            Some(label) if !objective.classifies() => {
                bail!(Data, "{label} is text, and '{objective}' needs numbers: cast it")
            }
            _ => Ok(()),
        }
    }

    fn check_features(&self) -> Result<()> {
        let features = match self.init {
            Some(init) => {
                self.roles
                    .refuse_as_features(&bind(&init.model.features, self.schema)?.columns())?;
                Cow::Borrowed(&init.model.features)
            }
            None => {
                self.selection().check(self.schema)?;
                // Only the rows show what features a list or a map has.
                let mut types =
                    self.feature_columns.iter().map(|&at| self.schema.field(at).data_type());
                if types.any(|data_type| ValueKind::of(data_type).is_none()) {
                    return Ok(());
                }
                Cow::Owned(self.selection().discover(self.schema, &[], &mut Vec::new())?)
            }
        };
        resolve::constraints(&self.params, &features)?;
        match &self.validation {
            Some((schema, _)) => bind(&features, schema).map(drop).map_err(in_validation),
            None => Ok(()),
        }
    }
}

pub(crate) fn bind(features: &[Feature], schema: &Schema) -> Result<Binding> {
    Binding::new(features, &vec![true; features.len()], schema, Unseen::Missing)
}

/// Says that an error is about the validation relation.
pub(crate) fn in_validation(error: Error) -> Error {
    match error {
        Error::Data(message) => Error::Data(format!("validation: {message}")),
        other => other,
    }
}

fn adopt_custom(params: &mut Params, custom: &dyn CustomObjective) -> Result<()> {
    let objective = params.objective.get_or_insert(Objective::Custom);
    if *objective != Objective::Custom {
        bail!(Parameter, "give the objective '{objective}' or a custom objective, not both");
    }
    match custom.outputs() {
        1..=MAX_OUTPUTS => Ok(()),
        count => bail!(Parameter, "a custom objective has 1 to {MAX_OUTPUTS} outputs, not {count}"),
    }
}

fn adopt_model(
    params: &mut Params,
    model: &Ensemble,
    custom: Option<&dyn CustomObjective>,
) -> Result<()> {
    let (objective, known) =
        (params.objective.get_or_insert(model.objective.clone()), &model.objective);
    if objective.name() != known.name() {
        bail!(Parameter, "the objective is '{objective}', and init_model's is '{known}'");
    }
    if objective != known {
        bail!(Parameter, "the objective is {objective:?}, and init_model's is {known:?}");
    }
    if let Some(custom) = custom.filter(|custom| custom.outputs() != model.outputs()) {
        let (given, known) = (custom.outputs(), model.outputs());
        bail!(Parameter, "the custom objective has {given} outputs, and init_model has {known}");
    }
    let codes = |feature: &Feature| feature.categories().map_or(0, Categories::codes);
    if let Some(wide) = model.features.iter().find(|feature| codes(feature) > MAX_CATEGORY_CODES) {
        let (name, codes) = (&wide.name, codes(wide));
        bail!(
            Parameter,
            "init_model's feature '{name}' has {codes} categories, and training takes {MAX_CATEGORY_CODES}"
        );
    }
    if params.base_score.is_some() {
        bail!(
            Parameter,
            "base_score cannot be changed: training continues from init_model's scores"
        );
    }
    if params.num_parallel_tree() * model.outputs() != model.trees_per_round {
        let (given, known) = (params.num_parallel_tree(), model.trees_per_round / model.outputs());
        bail!(Parameter, "num_parallel_tree is {given}, and must be init_model's, {known}");
    }
    match (&params.offset, &model.offset) {
        (Some(_), None) => bail!(Parameter, "init_model was trained without an offset"),
        (None, offset) => params.offset.clone_from(offset),
        _ => {}
    }
    Ok(())
}
