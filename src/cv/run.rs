//! Training every candidate on every fold, from one reading of the input.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use rayon::prelude::*;

use super::rolling;
use super::rolling::Window;
use super::{CrossValidation, shuffled};
use crate::backend::train::TrainBackend;
use crate::collective::Communicator;
use crate::data::table::FeatureTable;
use crate::error::{Error, Result, bail};
use crate::job::Cancel;
use crate::labels::holdout;
use crate::labels::holdout::{keep_groups_whole, unit_times};
use crate::labels::roles::Role;
use crate::labels::scan;
use crate::labels::scan::Numbers;
use crate::labels::targets;
use crate::labels::targets::{UsableRows, present};
use crate::memory::{Lease, Memory};
use crate::model::Ensemble;
use crate::numeric::random::derive;
use crate::params::resolve::tree_settings;
use crate::train::boost::Booster;
use crate::train::gradient_step::{Division, GradientStep, distinctions};
use crate::train::input::TrainInput;
use crate::train::metrics::BoundMetric;
use crate::train::report::Progress;

/// An input that has been read for a cross-validation.
pub(crate) struct Trials<'a> {
    all: &'a CrossValidation,
    schema: &'a Schema,
    pub input: TrainInput<'a>,
    /// The rows of `input`, which the folds' models score.
    batches: Vec<RecordBatch>,
    _leases: Vec<Lease>,
}

/// A fold's model, and the rows that it has not seen.
pub(crate) struct Trial {
    pub candidate: usize,
    pub fold: usize,
    pub model: Ensemble,
    pub rows: Vec<RecordBatch>,
}

/// What divides the rows, by row.
struct Partition {
    folds: Assignment,
    /// Those that stay together in a fold's validation rows.
    units: Option<Vec<u64>>,
    keys: Vec<u64>,
}

enum Assignment {
    Dealt(Vec<u32>),
    Rolling { times: Vec<f64>, windows: Vec<Window> },
}

impl<'a> Trials<'a> {
    /// `leases` are those of `batches`. The table is for a back end to quantise.
    pub fn read(
        all: &'a CrossValidation,
        schema: &'a Schema,
        (batches, mut leases): (Vec<RecordBatch>, Vec<Lease>),
        memory: &Memory,
    ) -> Result<(Self, FeatureTable)> {
        let (plan, warnings) = (all.plan(0, schema)?, &mut Vec::new());
        let mut rows = UsableRows::find(
            &plan.roles,
            schema,
            batches,
            "",
            memory,
            Communicator::LOCAL,
            warnings,
        )?;
        leases.append(&mut rows.leases);
        let (input, table) =
            TrainInput::read(plan, rows.batches.clone(), &[], memory, &mut leases, warnings)?;
        let mut trials = Self { all, schema, input, batches: rows.batches, _leases: leases };
        // No candidate should fail after others have taken their time.
        (0..all.candidates.len()).try_for_each(|candidate| trials.adopt(candidate))?;
        Ok((trials, table))
    }

    /// Roughly how long they all take on one CPU thread, and on a GPU.
    pub fn expected_seconds(&self, table: &FeatureTable) -> (f64, f64) {
        let (cpu, gpu) = self.input.expected_seconds(table);
        let trials = self.all.candidates.len() as f64 * self.all.folds.count as f64;
        (cpu * trials, gpu * trials)
    }

    /// `on_round` counts the rounds of all trials together.
    pub fn run(
        mut self,
        backend: &mut dyn TrainBackend,
        (memory, cancel): (&Memory, &Cancel),
        on_round: &dyn Fn(&Progress),
        mut each: impl FnMut(Trial) -> Result<()>,
    ) -> Result<()> {
        let (all, partition) = (self.all, self.partition(backend)?);
        let rounds = all.candidates.iter().map(|params| params.rounds());
        let rounds = rounds.fold(0, usize::saturating_add).saturating_mul(all.folds.count);
        let mut done = 0_usize;
        for (candidate, params) in all.candidates.iter().enumerate() {
            self.adopt(candidate)?;
            for fold in 0..all.folds.count {
                let on_round = |own: &Progress| {
                    on_round(&Progress { round: done.saturating_add(own.round), rounds, ..*own })
                };
                let model = self.train(backend, &partition, fold, &on_round, cancel);
                let model = model.map_err(|error| in_fold(error, fold))?;
                let scored = partition.mask(|row| partition.folds.scores(fold, row));
                let (rows, _leases) = targets::filter(&self.batches, &scored, memory)?;
                each(Trial { candidate, fold, model, rows })?;
                done = done.saturating_add(params.rounds());
            }
        }
        Ok(())
    }

    /// Makes the input that of `candidate`.
    fn adopt(&mut self, candidate: usize) -> Result<()> {
        let (plan, task) = (self.all.plan(candidate, self.schema)?, &mut self.input.task);
        if let Some(objective) = &plan.params.objective {
            task.objective = objective.clone();
        }
        plan.check_objective(&task.objective)?;
        task.metrics = BoundMetric::all(&plan.params, &task.objective, task.outputs)?;
        task.settings = tree_settings(&plan.params, &task.objective, &task.features)?;
        task.check_labels(&plan, &plan.roles, &self.input.targets)?;
        self.input.plan = plan;
        Ok(())
    }

    fn partition(&self, backend: &mut dyn TrainBackend) -> Result<Partition> {
        let (TrainInput { plan, targets, .. }, batches) = (&self.input, &self.batches);
        let (folds, seed) = (&self.all.folds, self.all.candidates[0].seed());
        let (fold_by, order) = (self.all.fold_by(self.schema)?, self.all.order_by(self.schema)?);
        let by = fold_by.as_ref().or(plan.roles.group.as_ref());
        let identities = |role: Option<&Role>| role.map(|role| scan::identities(role, batches));
        let (units, watched_units) =
            (identities(by).transpose()?, identities(plan.holdout.by.as_ref()).transpose()?);
        let times = order.as_ref().map(|order| -> Result<_> {
            let times = Numbers::read(order, batches)?;
            present(order, times.span.missing)?;
            Ok(unit_times(times.to_vec(), units.as_deref()))
        });
        let times = times.transpose()?;

        // Rows that look alike to the back end may be in different folds, and must not swap keys.
        let mut marks = match (&units, &times) {
            (None, None) => shuffled::fingerprints(self.schema, batches)?,
            _ => vec![0; targets.rows()],
        };
        let words = [
            units.as_deref(),
            watched_units.as_deref(),
            times.as_deref().map(bytemuck::cast_slice),
        ];
        let own = distinctions(&self.input);
        for words in words.into_iter().chain([own.as_deref()]).flatten() {
            marks.par_iter_mut().zip(words).for_each(|(mark, &word)| *mark = derive(*mark, word));
        }
        backend.assign_keys(Some(&marks))?;
        let keys = backend.keys()?;

        let assignment = match (order.zip(times), by.zip(units.as_deref())) {
            (Some((order, times)), _) => {
                Assignment::Rolling { windows: rolling::windows(folds, &order, &times)?, times }
            }
            (None, Some((by, units))) => {
                Assignment::Dealt(shuffled::units(by, units, folds.count, seed)?)
            }
            (None, None) => Assignment::Dealt(shuffled::rows(
                &self.strata(),
                (&marks, &keys),
                folds.count,
                seed,
            )?),
        };
        if let (Some(by), Some(units)) = (&fold_by, &units) {
            keep_groups_whole(by, &plan.roles, targets, units)?;
        }
        if let (Some(by), Some(units)) = (&plan.holdout.by, &watched_units) {
            keep_groups_whole(by, &plan.roles, targets, units)?;
        }
        Ok(Partition { folds: assignment, units: watched_units.or(units), keys })
    }

    /// By row: its class, or whether it is censored.
    fn strata(&self) -> Vec<u32> {
        let TrainInput { task, targets, .. } = &self.input;
        match (&task.classes, &targets.uppers) {
            (Some(_), _) => targets.labels.to_vec().into_iter().map(|class| class as u32).collect(),
            (_, Some(uppers)) => uppers.iter().map(|upper| upper.is_finite().into()).collect(),
            _ => vec![0; targets.rows()],
        }
    }

    fn train(
        &self,
        backend: &mut dyn TrainBackend,
        partition: &Partition,
        fold: usize,
        on_round: &dyn Fn(&Progress),
        cancel: &Cancel,
    ) -> Result<Ensemble> {
        let params = &self.input.plan.params;
        let draw = |fraction| partition.validation(fold, fraction, params.seed());
        let validation = params.validation_fraction.map(draw).transpose()?;
        let held = partition.mask(|row| {
            !partition.folds.learns(fold, row) || validation.as_ref().is_some_and(|mask| mask[row])
        });
        backend.hold_out(&held)?;
        let division = Division {
            held: Some(&held),
            validation: validation.as_deref(),
            keys: &partition.keys,
        };
        let gradient_step = GradientStep::divided(&self.input, backend, division)?;
        Ok(Booster::of(&self.input, gradient_step, cancel)?.run(on_round, &mut Vec::new())?.model)
    }
}

impl Assignment {
    fn scores(&self, fold: usize, row: usize) -> bool {
        match self {
            Self::Dealt(folds) => folds[row] as usize == fold,
            Self::Rolling { times, windows } => {
                windows[fold].before < times[row] && times[row] <= windows[fold].last
            }
        }
    }

    fn learns(&self, fold: usize, row: usize) -> bool {
        match self {
            Self::Dealt(_) => !self.scores(fold, row),
            Self::Rolling { times, windows } => times[row] <= windows[fold].learned,
        }
    }
}

impl Partition {
    fn mask(&self, marks: impl Fn(usize) -> bool + Send + Sync) -> Vec<bool> {
        (0..self.keys.len()).into_par_iter().with_min_len(1 << 14).map(marks).collect()
    }

    /// The rows that early stopping watches: a `fraction` of those that `fold` may learn from,
    /// chosen as training chooses them.
    fn validation(&self, fold: usize, fraction: f64, seed: u64) -> Result<Vec<bool>> {
        let rows: Vec<usize> =
            (0..self.keys.len()).filter(|&row| self.folds.learns(fold, row)).collect();
        let own = |all: &Vec<u64>| -> Vec<u64> { rows.iter().map(|&row| all[row]).collect() };
        let units = self.units.as_ref().map(own);
        let chosen = match &self.folds {
            Assignment::Rolling { times, .. } => {
                let times = rows.iter().map(|&row| times[row]).collect();
                holdout::latest(times, units.as_deref(), fraction, Communicator::LOCAL)?
            }
            Assignment::Dealt(_) => holdout::draw(
                &units.unwrap_or_else(|| own(&self.keys)),
                fraction,
                seed,
                Communicator::LOCAL,
            )?,
        };
        let Some(chosen) = chosen else {
            bail!(Data, "there are too few rows, groups or times to hold any out for validation");
        };
        let mut mask = vec![false; self.keys.len()];
        rows.into_iter().zip(chosen).for_each(|(row, chosen)| mask[row] = chosen);
        Ok(mask)
    }
}

fn in_fold(error: Error, fold: usize) -> Error {
    match error {
        Error::Data(message) => Error::Data(format!("fold {}: {message}", fold + 1)),
        other => other,
    }
}
