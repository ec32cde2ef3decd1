//! The rows of listwise and custom objectives and listwise metrics, in a canonical order.

use std::sync::OnceLock;

use rayon::prelude::*;

use super::subset::Subset;
use super::targets::Targets;
use crate::error::Result;
use crate::memory::Stored;
use crate::objective::Objective;
use crate::objective::other_shards::time_key;
use crate::objective::rows::GradientPair;
use crate::objective::sorted_rows::{Derivatives, Order, SortedRows};
use crate::parallel::get_or_make;
use crate::parallel::vectors::TASK_ITEMS;

/// Some rows in the order that the host computes on, and the position of each in the input.
pub(crate) struct HostRows {
    pub sample: SortedRows,
    pub positions: Stored<usize>,
    input_rows: usize,
    /// For each row of the input, its place among these, or else one beyond them all.
    places: OnceLock<Stored<usize>>,
}

impl HostRows {
    /// This shard's `rows`, which know nothing of the other shards'.
    pub fn new(rows: Subset, keys: &[u64], objective: &Objective) -> Result<Self> {
        let (targets, memory) = (rows.targets, &rows.targets.memory);
        let chosen = memory.positions(targets.rows(), |row| rows.contains(row))?;
        Self::of(chosen, targets, &targets.labels.values(memory)?, keys, objective)
    }

    /// [`Self::new`], for listwise objectives and metrics, which count the rows of all shards.
    pub fn across(
        rows: Subset,
        keys: &[u64],
        objective: &Objective,
        outputs: usize,
    ) -> Result<Self> {
        let (mut own, targets) = (Self::new(rows, keys, objective)?, rows.targets);
        let (Self { sample, positions, .. }, shards) = (&mut own, &targets.communicator);
        if shards.is_distributed() && *objective == Objective::Cox {
            sample.copy_all(shards, &targets.memory.take(keys, positions)?)?;
        } else if shards.is_distributed() {
            let firsts = || sample.runs.iter().map(|run| positions[run.start]);
            let groups = targets.groups.as_ref().map(|all| firsts().map(|row| all[row]).collect());
            sample.join(shards, outputs, groups)?;
        }
        Ok(own)
    }

    /// Orders the rows at `positions` by time for Cox, or else by group, and then by their `keys` if there are any.
    /// `labels` are those of `targets`.
    pub fn of(
        positions: Stored<usize>,
        targets: &Targets,
        labels: &[f64],
        keys: &[u64],
        objective: &Objective,
    ) -> Result<Self> {
        let (memory, count) = (&targets.memory, positions.len());
        let run = |row: usize| match objective {
            Objective::Cox => time_key(labels[row]),
            _ => targets.groups.as_ref().map_or(0, |groups| groups[row]),
        };
        let Order { rows: positions, runs } = if keys.is_empty() && targets.groups.is_none() {
            let runs = Vec::from_iter(Some(0..count).filter(|all| !all.is_empty()));
            Order { rows: positions, runs: runs.into() }
        } else {
            let entry = move |at: usize| {
                let row = positions[at];
                (run(row), keys.get(row).copied().unwrap_or_default(), row)
            };
            Order::new(count, entry, memory)?
        };
        let uppers = targets.uppers.as_ref().map(|all| memory.take(all, &positions));
        let sample = SortedRows {
            labels: memory.take(labels, &positions)?,
            weights: match &targets.weights {
                Some(all) => memory.gather(all, positions.par_iter().copied(), f64::from)?,
                None => memory.collect(rayon::iter::repeat_n(1.0, count))?,
            },
            uppers: uppers.transpose()?.unwrap_or_default(),
            runs,
            memory: memory.clone(),
            ..SortedRows::default()
        };
        Ok(Self { sample, positions, input_rows: targets.rows(), places: OnceLock::new() })
    }

    /// The sample's raw scores, with a row's outputs adjacent, from a back end's margins.
    pub fn scores(&self, margins: &[f64]) -> Result<Stored<f64>> {
        let (memory, outputs) =
            (&self.sample.memory, margins.len().checked_div(self.input_rows).unwrap_or(1));
        if outputs == 1 {
            return memory.take(margins, &self.positions);
        }
        let mut scores = memory.zeros(self.positions.len() * outputs)?;
        let rows = scores.par_chunks_mut(outputs).zip(&*self.positions);
        rows.with_min_len(TASK_ITEMS).for_each(|(scores, &row)| {
            let of_row = margins[row..].iter().step_by(self.input_rows);
            scores.iter_mut().zip(of_row).for_each(|(score, margin)| *score = *margin);
        });
        Ok(scores)
    }

    /// Puts `derivatives`, which are in the order of [`Self::scores`], in the form that a back end takes.
    pub fn gradients(&self, derivatives: &[Derivatives]) -> Result<Stored<GradientPair>> {
        let (memory, rows) = (&self.sample.memory, self.input_rows);
        let places = get_or_make(&self.places, || memory.places(&self.positions, rows))?;
        let pair = |(g, h): Derivatives| GradientPair { g: g as f32, h: h as f32 };
        match derivatives.len().checked_div(self.positions.len()).unwrap_or(1) {
            1 => memory.gather(derivatives, places.par_iter().copied(), pair),
            outputs => {
                let place = |at: usize| places[at % rows] * outputs + at / rows;
                memory.gather(derivatives, (0..rows * outputs).into_par_iter().map(place), pair)
            }
        }
    }
}
