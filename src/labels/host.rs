//! The rows of listwise and custom objectives and listwise metrics, in a canonical order.

use std::sync::OnceLock;

use rayon::prelude::*;

use super::subset::Subset;
use super::targets::Targets;
use crate::objective::Objective;
use crate::objective::rows::GradientPair;
use crate::objective::sorted_rows::{Derivatives, SortedRows};
use crate::parallel::sample_sort::Dealt;
use crate::parallel::vectors;

/// Some rows in the order that the host computes on, and the position of each in the input.
pub(crate) struct HostRows {
    pub sample: SortedRows,
    pub positions: Vec<usize>,
    input_rows: usize,
    /// For each row of the input, its place among these, or else one beyond them all.
    places: OnceLock<Vec<usize>>,
}

impl HostRows {
    pub fn new(rows: Subset, keys: &[u64], objective: &Objective) -> Self {
        let targets = rows.targets;
        let chosen = vectors::positions(targets.rows(), |row| rows.contains(row));
        Self::of(chosen, targets, &targets.labels.to_vec(), keys, objective)
    }

    /// Orders the rows at `positions` by time for Cox, or else by group, and then by their `keys` if there are any.
    /// `labels` are those of `targets`.
    pub fn of(
        mut positions: Vec<usize>,
        targets: &Targets,
        labels: &[f64],
        keys: &[u64],
        objective: &Objective,
    ) -> Self {
        let run = |row: usize| match objective {
            // Times are not negative, so their bits ascend with them.
            Objective::Cox => labels[row].abs().to_bits(),
            _ => targets.groups.as_ref().map_or(0, |groups| groups[row]),
        };
        let runs = if keys.is_empty() && targets.groups.is_none() {
            Vec::from_iter(Some(0..positions.len()).filter(|all| !all.is_empty()))
        } else {
            let entry = |at: usize| {
                let row = positions[at];
                (run(row), keys.get(row).copied().unwrap_or_default(), row)
            };
            let mut order = Dealt::new(positions.len(), entry, entry);
            order.ranges().into_par_iter().for_each(|range| range.sort_unstable());
            let order = order.items;
            order
                .par_iter()
                .with_min_len(vectors::TASK_ITEMS)
                .map(|&(.., row)| row)
                .collect_into_vec(&mut positions);
            let starts =
                vectors::positions(order.len(), |at| at == 0 || order[at - 1].0 != order[at].0);
            let range = |(at, &start)| start..starts.get(at + 1).copied().unwrap_or(order.len());
            vectors::collect(starts.par_iter().enumerate().map(range))
        };
        let gather =
            |values: &[f64]| vectors::collect(positions.par_iter().map(|&row| values[row]));
        let sample = SortedRows {
            labels: gather(labels),
            weights: vectors::collect(positions.par_iter().map(|&row| targets.weight(row))),
            uppers: targets.uppers.as_deref().map(gather).unwrap_or_default(),
            runs,
            ..SortedRows::default()
        };
        Self { sample, positions, input_rows: targets.rows(), places: OnceLock::new() }
    }

    /// The sample's raw scores, with a row's outputs adjacent, from a back end's margins.
    pub fn scores(&self, margins: &[f64]) -> Vec<f64> {
        let outputs = margins.len().checked_div(self.input_rows).unwrap_or(1);
        if outputs == 1 {
            return vectors::collect(self.positions.par_iter().map(|&row| margins[row]));
        }
        let mut scores = vectors::zeros(self.positions.len() * outputs);
        let rows = scores.par_chunks_mut(outputs).zip(&self.positions);
        rows.with_min_len(vectors::TASK_ITEMS).for_each(|(scores, &row)| {
            let of_row = margins[row..].iter().step_by(self.input_rows);
            scores.iter_mut().zip(of_row).for_each(|(score, margin)| *score = *margin);
        });
        scores
    }

    /// Puts `derivatives`, which are in the order of [`Self::scores`], in the form that a back end takes.
    pub fn gradients(&self, derivatives: &[Derivatives]) -> Vec<GradientPair> {
        let outputs = derivatives.len() / self.positions.len();
        let places = self.places.get_or_init(|| {
            let mut places = vec![self.positions.len(); self.input_rows];
            self.positions.iter().enumerate().for_each(|(place, &row)| places[row] = place);
            places
        });
        let mut pairs = vectors::with_capacity(self.input_rows * outputs);
        for output in 0..outputs {
            pairs.par_extend(places.par_iter().with_min_len(vectors::TASK_ITEMS).map(|place| {
                let (g, h) = derivatives.get(place * outputs + output).copied().unwrap_or_default();
                GradientPair { g: g as f32, h: h as f32 }
            }));
        }
        pairs
    }
}
