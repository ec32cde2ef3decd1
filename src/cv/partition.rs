//! Which rows each fold scores, and what its training does with the others.

use arrow::array::RecordBatch;
use rayon::prelude::*;

use super::rolling::{self, Window};
use super::{CrossValidation, shuffled};
use crate::backend::train::TrainBackend;
use crate::error::{Result, bail};
use crate::labels::holdout::{self, Draw, keep_groups_whole, unit_times};
use crate::labels::roles::Role;
use crate::labels::scan::{self, Numbers};
use crate::labels::subset::RowUse;
use crate::labels::targets::{Targets, present, take};
use crate::memory::Stored;
use crate::numeric::random::derive;
use crate::params::Params;
use crate::train::gradient_step::distinctions;
use crate::train::input::TrainInput;

/// The division of an input's rows into folds.
pub(super) struct Partition<'a> {
    targets: &'a Targets,
    folds: Assignment,
    /// By row, what stays together in a fold's validation rows.
    units: Option<Stored<u64>>,
    /// The keys of the rows' random draws, in every fold.
    pub keys: Stored<u64>,
}

enum Assignment {
    /// Each row's fold.
    Shuffled(Vec<u32>),
    /// Each row's time, and each fold's times.
    Rolling { times: Stored<f64>, windows: Vec<Window> },
}

impl<'a> Partition<'a> {
    /// Divides the rows of `input`, which are those of `batches`. `backend` gives them their keys.
    pub fn new(
        all: &CrossValidation,
        input: &'a TrainInput,
        batches: &[RecordBatch],
        backend: &mut dyn TrainBackend,
    ) -> Result<Self> {
        let (plan, targets, schema) = (&input.plan, &input.rows.targets, &input.plan.setup.schema);
        let (folds, seed) = (&all.folds, all.candidates[0].seed());
        let Targets { communicator: shards, memory, .. } = targets;
        let (fold_by, order) = (all.fold_by(schema)?, all.order_by(schema)?);
        let by = fold_by.as_ref().or(plan.roles.group.as_ref());
        let identities =
            |role: Option<&Role>| role.map(|role| scan::identities(role, batches, memory));
        let (units, watched_units) =
            (identities(by).transpose()?, identities(plan.holdout.by.as_ref()).transpose()?);
        let times = order.as_ref().map(|order| -> Result<_> {
            let times = Numbers::read(order, batches)?;
            present(order, times.span.missing)?;
            unit_times(times.values(memory)?, units.as_deref(), shards)
        });
        let times = times.transpose()?;

        // Rows that look alike to the back end may be in different folds, and must not swap keys.
        let mut marks = match (&units, &times) {
            (None, None) => shuffled::fingerprints(schema, &folds.computed, batches, targets)?,
            _ => memory.zeros(targets.rows())?,
        };
        let words = [
            units.as_deref(),
            watched_units.as_deref(),
            times.as_deref().map(bytemuck::cast_slice),
        ];
        let own = distinctions(&input.rows, None)?;
        for words in words.into_iter().chain([own.as_deref()]).flatten() {
            marks.par_iter_mut().zip(words).for_each(|(mark, &word)| *mark = derive(*mark, word));
        }
        backend.assign_keys(Some(&marks))?;
        let keys = backend.keys()?;

        let assignment = match (order.zip(times), by.zip(units.as_deref())) {
            (Some((order, times)), _) => Assignment::Rolling {
                windows: rolling::windows(folds, &order, &times, shards)?,
                times,
            },
            (None, Some((by, units))) => {
                Assignment::Shuffled(shuffled::units(by, units, (folds.count, seed), shards)?)
            }
            (None, None) => {
                let (strata, count) = input.strata()?;
                Assignment::Shuffled(shuffled::rows(
                    (&strata, count),
                    (&marks, &keys),
                    (folds.count, seed),
                    targets,
                )?)
            }
        };
        if let (Some(by), Some(units)) = (&fold_by, &units) {
            keep_groups_whole(by, &plan.roles, targets, units)?;
        }
        if let (Some(by), Some(units)) = (&plan.holdout.by, &watched_units) {
            keep_groups_whole(by, &plan.roles, targets, units)?;
        }
        Ok(Self { targets, folds: assignment, units: watched_units.or(units), keys })
    }

    /// By row, whether it is in `fold`.
    pub fn scored(&self, fold: usize) -> Vec<bool> {
        self.by_row(|row| self.folds.scores(fold, row))
    }

    /// By row, whether the training for `fold` may use it.
    pub fn learned(&self, fold: usize) -> Vec<bool> {
        self.by_row(|row| self.folds.learns(fold, row))
    }

    /// What the training of `params` for `fold` does with each row.
    pub fn uses(&self, fold: usize, params: &Params) -> Result<Vec<RowUse>> {
        let draw = |fraction| self.validation(fold, fraction, params.seed());
        let validation = params.validation_fraction.map(draw).transpose()?;
        Ok(self.by_row(|row| match self.folds.learns(fold, row) {
            true => RowUse::of_held(validation.as_ref().is_some_and(|held| held[row])),
            false => RowUse::Ignore,
        }))
    }

    fn by_row<T: Send>(&self, value: impl Fn(usize) -> T + Send + Sync) -> Vec<T> {
        (0..self.keys.len()).into_par_iter().with_min_len(1 << 14).map(value).collect()
    }

    /// The rows that early stopping watches: a `fraction` of those that `fold` may learn from,
    /// chosen as training chooses them.
    fn validation(&self, fold: usize, fraction: f64, seed: u64) -> Result<Vec<bool>> {
        let Targets { communicator: shards, memory, .. } = self.targets;
        let rows = memory.positions(self.keys.len(), |row| self.folds.learns(fold, row))?;
        let units = take(&self.units, &rows, memory)?;
        let chosen = match &self.folds {
            Assignment::Rolling { times, .. } => {
                let times = memory.take(times, &rows)?;
                holdout::latest(times, units.as_deref(), fraction, shards, memory)?
            }
            Assignment::Shuffled(_) => {
                let keys = units.map_or_else(|| memory.take(&self.keys, &rows), Ok)?;
                let draw = Draw { fraction, seed, earlier: None };
                draw.of(&keys, shards)?.map(|(held, _)| held)
            }
        };
        let Some(chosen) = chosen else {
            bail!(Data, "there are too few rows, groups or times to hold any out for validation");
        };
        let mut mask = vec![false; self.keys.len()];
        rows.iter().zip(chosen).for_each(|(&row, chosen)| mask[row] = chosen);
        Ok(mask)
    }
}

impl Assignment {
    fn scores(&self, fold: usize, row: usize) -> bool {
        match self {
            Self::Shuffled(folds) => folds[row] as usize == fold,
            Self::Rolling { times, windows } => {
                windows[fold].before < times[row] && times[row] <= windows[fold].last
            }
        }
    }

    fn learns(&self, fold: usize, row: usize) -> bool {
        match self {
            Self::Shuffled(_) => !self.scores(fold, row),
            Self::Rolling { times, windows } => times[row] <= windows[fold].learned,
        }
    }
}
