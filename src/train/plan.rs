//! What can be settled from the parameters and the schemas, before any row is read.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};

use super::loss::Loss;
use super::metrics::BoundMetric;
use crate::collective::Communicator;
use crate::data::bind::{Binding, Unseen};
use crate::data::discover::FeatureSelection;
use crate::data::feature::{Categories, Feature};
use crate::data::field_metadata::TEXT_FORMAT;
use crate::data::fields::ValueKind;
use crate::data::identifiers;
use crate::data::limits::MAX_CATEGORY_CODES;
use crate::data::reading::Derivations;
use crate::error::{Error, Result, bail};
use crate::labels::holdout::Holdout;
use crate::labels::roles::{Role, Roles};
use crate::labels::targets::UsableRows;
use crate::memory::Memory;
use crate::model::Ensemble;
use crate::model::validate::MAX_OUTPUTS;
use crate::objective::Objective;
use crate::objective::custom::CustomObjective;
use crate::params::Params;
use crate::params::{check, resolve};

/// Writes a model's raw scores of some batches, given the offset's column. A row's are adjacent.
pub(crate) type RawScores =
    dyn Fn(&[RecordBatch], Option<&Role>, &mut [f64]) -> Result<()> + Send + Sync;

/// The model that training continues.
#[derive(Clone)]
pub(crate) struct InitModel {
    pub model: Arc<Ensemble>,
    pub raw_scores: Arc<RawScores>,
}

/// What a training starts from, apart from its parameters and its rows.
#[derive(Clone)]
pub(crate) struct TrainSetup {
    pub schema: SchemaRef,
    /// The schema of a validation relation.
    pub validation: Option<SchemaRef>,
    pub init: Option<InitModel>,
    pub custom: Option<Arc<dyn CustomObjective>>,
    pub communicator: Communicator,
    pub searching: Searching,
    /// A classifier's classes, if they are those of more rows than it is given.
    pub classes: Option<ArrayRef>,
    /// The features, if they were found in rows of which it is given some or all.
    pub features: Option<Arc<[Feature]>>,
}

/// When a training chooses its parameters by validation.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Searching {
    /// The caller steps the training, or has chosen for it.
    Never,
    WithoutRounds,
    /// The caller has given a grid.
    Always,
}

impl Searching {
    /// Whether a new model of `params` is searched for. A custom objective has no metric of its own to
    /// choose by.
    pub fn applies_to(self, params: &Params, is_custom: bool) -> bool {
        match self {
            Self::Never => false,
            Self::WithoutRounds => {
                params.rounds.is_none() && !(is_custom && params.eval_metric.is_empty())
            }
            Self::Always => true,
        }
    }
}

impl TrainSetup {
    /// The setup of a new model on one machine, with a built-in objective.
    pub fn new(schema: SchemaRef) -> Self {
        let (communicator, searching) = (Communicator::default(), Searching::WithoutRounds);
        Self {
            schema,
            validation: None,
            init: None,
            custom: None,
            communicator,
            searching,
            classes: None,
            features: None,
        }
    }

    /// Whether a training with `params` is a search.
    pub fn searches(&self, params: &Params) -> bool {
        self.init.is_none() && self.searching.applies_to(params, self.custom.is_some())
    }
}

/// Parameters that have been checked against a setup, and the columns that they name.
#[derive(Clone)]
pub(crate) struct TrainPlan {
    /// The parameters, with what the initial model or a custom objective implies.
    pub params: Params,
    pub setup: TrainSetup,
    pub roles: Roles,
    pub holdout: Holdout,
    pub feature_columns: Vec<usize>,
    /// The columns of the validation relation.
    pub validation_roles: Option<Roles>,
}

impl TrainPlan {
    /// `marks_validation` says that the caller marks some of the input's rows for validation.
    pub fn new(mut params: Params, setup: TrainSetup, marks_validation: bool) -> Result<Self> {
        refuse_several_models(&params, setup.init.as_ref())?;
        let has_validation_rows = setup.validation.is_some() || marks_validation;
        if let Some(custom) = &setup.custom {
            adopt_custom(&mut params, &**custom)?;
        }
        if params.effort.is_some() && !setup.searches(&params) {
            bail!(
                Parameter,
                "effort is for the search, and this training has none: it needs a new model, without \
                 rounds or with a grid"
            );
        }
        if let Some(init) = &setup.init {
            let continued = params.continuing(&init.model, has_validation_rows);
            continued.require_inherited_columns(&params, &setup.schema)?;
            params = continued;
            adopt_model(&mut params, &init.model, setup.custom.as_deref())?;
        }
        check::ranges(&params)?;
        check::validation(&params, has_validation_rows, setup.searches(&params))?;
        let roles = Roles::find(&params, &setup.schema)?;
        let validation = setup.validation.as_ref().map(|schema| Roles::find(&params, schema));
        let plan = Self {
            holdout: Holdout::find(&params, &setup.schema)?,
            feature_columns: roles.feature_columns(&params, &setup.schema)?,
            validation_roles: validation.transpose().map_err(in_validation)?,
            params,
            setup,
            roles,
        };
        plan.check_features()?;
        if let Some(objective) = &plan.params.objective {
            plan.check_objective(objective)?;
            Loss::new(&plan.params, objective, plan.setup.custom.as_ref())?;
            // How many classes there are does not change which metrics suit them.
            BoundMetric::all(&plan.params, objective, plan.outputs(objective, 2))?;
        }
        Ok(plan)
    }

    /// The rows of `batches` that have a label and a weight above 0.
    pub fn usable_rows(
        &self,
        batches: Vec<RecordBatch>,
        memory: &Memory,
        warnings: &mut Vec<String>,
    ) -> Result<UsableRows> {
        let TrainSetup { schema, communicator, .. } = &self.setup;
        UsableRows::find(&self.roles, schema, batches, "training", memory, communicator, warnings)
    }

    /// Whether the training divides its own rows into folds.
    pub fn has_folds(&self) -> bool {
        self.setup.searches(&self.params) || self.params.target_statistics()
    }

    /// The model that training continues.
    pub fn init_model(&self) -> Option<&Ensemble> {
        self.setup.init.as_ref().map(|init| &*init.model)
    }

    /// The features of a new model, as `batches` show them.
    pub fn discover(
        &self,
        batches: &[RecordBatch],
        warnings: &mut Vec<String>,
    ) -> Result<Arc<[Feature]>> {
        self.selection().discover(&self.setup.schema, batches, warnings).map(Arc::from)
    }

    fn selection(&self) -> FeatureSelection<'_> {
        let params = &self.params;
        let is_automatic = params.rounds.is_none() && self.setup.searches(params);
        let monotone = params.monotone_constraints.iter().filter(|(_, sign)| *sign != 0);
        let derived = Derivations {
            calendar: params.calendar.unwrap_or(is_automatic),
            texts: params.text_features.as_deref().unwrap_or_default(),
            finds_texts: is_automatic && params.text_features.is_none(),
            max_words: params.max_words(),
            monotone: monotone.map(|(name, _)| name.as_str()).collect(),
        };
        FeatureSelection {
            derived,
            columns: &self.feature_columns,
            is_explicit: self.params.features.is_some(),
            categorical: &self.params.categorical,
            max_categories: self.params.max_categories(),
            communicator: &self.setup.communicator,
        }
    }

    pub fn outputs(&self, objective: &Objective, classes: usize) -> usize {
        match objective {
            Objective::Softmax => classes,
            Objective::Quantile { levels } => levels.len(),
            _ => self.setup.custom.as_deref().map_or(1, CustomObjective::outputs),
        }
    }

    pub fn check_objective(&self, objective: &Objective) -> Result<()> {
        check::objective(&self.params, objective)?;
        let validation = self.validation_roles.as_ref().map(|roles| &roles.label);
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
        let mut params = Cow::Borrowed(&self.params);
        let features = match self.init_model() {
            Some(model) => {
                self.roles
                    .refuse_as_features(&bind(&model.features, &self.setup.schema)?.columns())?;
                Cow::Borrowed(&model.features)
            }
            None => {
                self.selection().check(&self.setup.schema)?;
                // Only the rows show what features a list or a map has.
                let mut types =
                    self.feature_columns.iter().map(|&at| self.setup.schema.field(at).data_type());
                let has_texts = self.params.text_features.as_ref().is_some_and(|it| !it.is_empty());
                if has_texts || types.any(|data_type| ValueKind::of(data_type).is_none()) {
                    return Ok(());
                }
                for column in self.selection().unsettled(&self.setup.schema)? {
                    params.to_mut().forget_constraints_on(&column);
                }
                Cow::Owned(self.selection().discover(&self.setup.schema, &[], &mut Vec::new())?)
            }
        };
        resolve::constraints(&params, &features)?;
        let Some(validation) = &self.setup.validation else { return Ok(()) };
        let mut features = features.into_owned();
        if self.setup.init.is_none() && self.params.features.is_none() {
            // The validation rows need not have a column that may yet be left out.
            let candidates = identifiers::candidates(&self.setup.schema);
            features.retain(|feature| !candidates.contains(&feature.name));
        }
        bind(&features, validation).map(drop).map_err(in_validation)
    }

    /// By column: how the reader found it written, for the columns of `features` and of the roles.
    pub fn text_formats(&self, features: &[Feature]) -> Result<BTreeMap<String, String>> {
        let earlier = self.init_model().map(|model| model.record.text_formats.clone());
        let mut formats = earlier.unwrap_or_default();
        let fields = self.setup.schema.fields();
        if fields.iter().any(|field| field.metadata().contains_key(TEXT_FORMAT)) {
            let roles = self.roles.all().map(|role| role.position);
            for position in bind(features, &self.setup.schema)?.columns().into_iter().chain(roles) {
                let format = fields[position].metadata().get(TEXT_FORMAT).cloned();
                formats.extend(format.map(|format| (fields[position].name().clone(), format)));
            }
        }
        Ok(formats)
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

/// A plan is that of one label on one set of rows.
fn refuse_several_models(params: &Params, init: Option<&InitModel>) -> Result<()> {
    if !params.labels.is_empty() {
        bail!(
            Parameter,
            "this takes one label at a time: each of several is trained as it would be alone"
        );
    }
    if !params.partition_by.is_empty() {
        bail!(Parameter, "a dataset takes no partition_by: make one of each group's rows");
    }
    match init.map(|init| &init.model) {
        Some(model) if model.partition.is_some() => {
            bail!(Parameter, "init_model has a model for each group, and cannot be continued")
        }
        Some(model) if !model.targets.is_empty() => {
            bail!(Parameter, "init_model has several targets, and cannot be continued")
        }
        _ => Ok(()),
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
    if params.num_parallel_tree() != model.trees_per_round / model.outputs() {
        let (given, known) = (params.num_parallel_tree(), model.trees_per_round / model.outputs());
        bail!(Parameter, "num_parallel_tree is {given}, and must be init_model's, {known}");
    }
    let (of_offset, of_exposure) = match model.offset.as_ref() {
        exposure if model.is_exposure => (None, exposure),
        offset => (offset, None),
    };
    let roles = [
        ("offset", &mut params.offset, of_offset),
        ("exposure", &mut params.exposure, of_exposure),
    ];
    for (role, given, trained) in roles {
        match (&given, trained) {
            (Some(_), None) => bail!(Parameter, "init_model was trained without an {role}"),
            (None, Some(column)) if params.named.contains(role) => bail!(
                Parameter,
                "init_model's scores need its {role}, '{column}', so it cannot be cleared"
            ),
            (None, _) => *given = trained.cloned(),
            _ => {}
        }
    }
    Ok(())
}
