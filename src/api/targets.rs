//! Training on several labels: each as it would be alone, on features that are found once.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;

use super::booster::{Report, Trained};
use super::train::{CollectedInput, Trainer};
use crate::data::fields::decoded;
use crate::data::names::list;
use crate::error::{Error, Result, bail};
use crate::labels::classes::Labels;
use crate::labels::roles::{Role, hide};
use crate::labels::scan::{self, Numbers};
use crate::labels::targets::filter;
use crate::model::Ensemble;
use crate::model::targets::MAX_TARGETS;
use crate::objective::Objective;
use crate::parallel::Pool;
use crate::params::Params;
use crate::train::plan::TrainSetup;
use crate::train::progress::{TotalProgress, counted_rounds};

impl Trainer {
    fn label_roles(&self, setup: &TrainSetup) -> Result<Vec<Role>> {
        let Params { label, labels, objective, .. } = &self.params;
        if !label.is_empty() {
            bail!(Parameter, "give label or labels, not both");
        }
        if labels.len() > MAX_TARGETS {
            bail!(Parameter, "there are {} labels, and the limit is {MAX_TARGETS}", labels.len());
        }
        if self.init_model.is_some() || self.custom.is_some() {
            bail!(Parameter, "several labels take no init_model, and no custom objective");
        }
        objective.as_ref().map_or(Ok(()), refuse_unsuited)?;
        self.require_shared("label", |it| (it.label.clone(), it.labels.clone()))?;
        self.require_shared("the objective of several labels", |it| it.objective.clone())?;
        self.require_shared("num_parallel_tree of several labels", Params::num_parallel_tree)?;
        Role::all(&setup.schema, "label", labels)
    }

    /// A trainer for each label, to which none of the others is a feature.
    pub(super) fn of_each_target(&self, setup: &TrainSetup) -> Result<Vec<Self>> {
        let roles = self.label_roles(setup)?;
        let of_target = |role: &Role| {
            self.changed(|params| {
                (params.label, params.labels) = (role.column.clone(), Vec::new());
                hide(&roles, params, &setup.schema)
            })
        };
        roles.iter().map(of_target).collect()
    }

    /// The labels' objective: the one that is given, or else that which they all suggest.
    pub(super) fn objective_of_targets(
        &self,
        setup: &TrainSetup,
        CollectedInput { batches, memory, .. }: &CollectedInput,
    ) -> Result<Objective> {
        if let Some(objective) = &self.params.objective {
            return Ok(objective.clone());
        }
        let (mut classified, mut regressed) = (Vec::new(), Vec::new());
        for role in self.label_roles(setup)? {
            let labels = Labels::read(&role, &setup.schema, batches, memory, &setup.communicator)?;
            match labels.infer_objective(&self.params)? {
                Objective::Softmax => bail!(
                    Data,
                    "{role} has over two classes, and several labels must be numbers or have two: \
                     train a model for it alone"
                ),
                Objective::Logistic => classified.push(role),
                _ => regressed.push(role),
            }
        }
        // Beside other numbers, those that happen to be 0 or 1 are regressed too.
        let is_class = |it: &&Role| it.is_text() || *decoded(&it.data_type) == DataType::Boolean;
        match (classified.iter().find(is_class), regressed.first()) {
            (Some(class), Some(number)) => bail!(
                Data,
                "{class} has classes and {number} has amounts, but one model has one objective: \
                 train one for each kind"
            ),
            (_, Some(_)) => Ok(Objective::SquaredError),
            _ => Ok(Objective::Logistic),
        }
    }

    pub(super) fn train_targets(
        &self,
        setup: TrainSetup,
        input: CollectedInput,
    ) -> Result<Trained> {
        self.check_setup(&setup)?;
        let (start, mut warnings) = (Instant::now(), Vec::new());
        let CollectedInput { batches, memory, .. } = &input;
        Pool::new(self.threads)?.install(|| {
            let objective = self.objective_of_targets(&setup, &input)?;
            let trainers = self.with_objective(&objective)?.of_each_target(&setup)?;
            let plan = trainers[0].plan(setup.clone())?;
            let used = self.used_rows(&setup, plan.roles.weight.as_ref(), &input)?;
            let (rows, leases) = filter(batches, &used, memory)?;
            let features = Some(plan.discover(&rows, &mut warnings)?);
            drop((rows, leases));

            let (rounds, prepared) = (counted_rounds(&plan), start.elapsed());
            let all = rounds.saturating_mul(trainers.len());
            let progress = Arc::new(TotalProgress::new(all, self.on_round.clone(), &self.cancel));
            let (mut members, mut reports) = (Vec::new(), Vec::new());
            for trainer in trainers {
                let trainer = Self { threads: 0, on_round: Some(progress.part(rounds)), ..trainer };
                let setup = TrainSetup { features: features.clone(), ..setup.clone() };
                let trained =
                    trainer.train_with(setup, CollectedInput::part(batches.clone(), memory));
                let Trained { model, report } =
                    trained.map_err(|it| of_label(it, &trainer.params.label))?;
                members.push(model.into_ensemble());
                reports.push(report);
            }
            progress.deliver()?;
            warnings.extend(labelled_warnings(&self.params.labels, &reports));
            let model = Ensemble::of_targets(members);
            model.validate_fit()?;
            let seconds = [prepared, start.elapsed() - prepared].map(|it| it.as_secs_f64());
            let validation_rows = reports.iter().map(|it| it.validation_rows).max().unwrap_or(0);
            Ok(Trained::of_several(model, validation_rows, reports[0].device, seconds, warnings))
        })
    }

    pub(super) fn with_objective(&self, objective: &Objective) -> Result<Self> {
        self.changed(|params| {
            params.objective = Some(objective.clone());
            Ok(())
        })
    }

    /// By row, whether it has any of the labels, and a weight above 0.
    fn used_rows(
        &self,
        setup: &TrainSetup,
        weight: Option<&Role>,
        CollectedInput { batches, memory, .. }: &CollectedInput,
    ) -> Result<Vec<bool>> {
        let mut used = vec![false; batches.iter().map(RecordBatch::num_rows).sum()];
        for role in self.label_roles(setup)? {
            let labels = Labels::read(&role, &setup.schema, batches, memory, &setup.communicator)?;
            scan::update(&labels.numbers.column, &mut used, |used, it| *used |= !it.is_nan());
        }
        if let Some(role) = weight {
            let weights = Numbers::read(role, batches)?;
            scan::update(&weights.column, &mut used, |used, weight| *used &= weight != 0.0);
        }
        Ok(used)
    }
}

fn refuse_unsuited(objective: &Objective) -> Result<()> {
    if !objective.takes_several_labels() {
        bail!(
            Parameter,
            "'{objective}' takes one label: several are for regression, or have two classes each"
        );
    }
    Ok(())
}

fn of_label(error: Error, label: &str) -> Error {
    match error {
        Error::Data(message) if !message.contains(&format!("'{label}'")) => {
            Error::Data(format!("for the label '{label}': {message}"))
        }
        other => other,
    }
}

/// Each distinct warning of the `reports`, with the `labels` that it is of unless it names them.
fn labelled_warnings(labels: &[String], reports: &[Report]) -> Vec<String> {
    let mut distinct: Vec<(&String, Vec<&str>)> = Vec::new();
    for (label, report) in labels.iter().zip(reports) {
        for warning in &report.warnings {
            match distinct.iter_mut().find(|(known, _)| *known == warning) {
                Some((_, labels)) => labels.push(label),
                None => distinct.push((warning, vec![label])),
            }
        }
    }
    let labelled = |(warning, labels): (&String, Vec<&str>)| match list(labels.into_iter()) {
        labels if warning.contains(&labels) => warning.clone(),
        labels => format!("for {labels}: {warning}"),
    };
    distinct.into_iter().map(labelled).collect()
}
