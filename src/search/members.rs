//! Fitting the chosen candidates to all the rows.

use std::sync::Arc;

use super::candidates::under;
use super::fits::{Fit, Runner, Watcher};
use super::merge::{Fitted, merge};
use super::recipes::MOST_ETA;
use super::trials::Trials;
use crate::data::table::FeatureTable;
use crate::error::Result;
use crate::memory::Stored;
use crate::numeric::math::three_digits;
use crate::params::Params;
use crate::train::boost::{Boosting, Outcome};
use crate::train::gradient_step::TrainRows;
use crate::train::input::TrainInput;

/// The best sum of learning rates grows with about this power of the rows.
const GROWTH: f64 = 0.4;

/// A blend averages away some of its members' noise, so they gain from this many times their rounds.
const BLENDED: f64 = 1.25;

/// The rounds of a candidate that could not be tried.
const UNTRIED_ROUNDS: f64 = 30.0;

/// A blend's history has up to this many points, and a member keeps up to this many margins for them.
const HISTORY_POINTS: usize = 20;
const HISTORY_MARGINS: usize = 1 << 22;

/// One training of the final model. It is the training that its parameters would give if they were named.
pub(super) struct Member {
    input: TrainInput,
    weight: f64,
}

impl Member {
    /// The candidates of `trials` that have one of `weights`, the heaviest first.
    pub fn all(trials: &Trials, weights: &[f64]) -> Result<Vec<Self>> {
        let (schedule, folds) = (trials.schedule, &trials.folds);
        let learned = folds.iter().map(|fold| fold.learned).sum::<usize>().max(1);
        let more_rows = ((schedule.rows * folds.len()) as f64 / learned as f64).max(1.0);
        let mut chosen: Vec<usize> = (0..weights.len()).filter(|&at| weights[at] > 0.0).collect();
        chosen.sort_by(|&a, &b| weights[b].total_cmp(&weights[a]));
        let longer = libm::pow(more_rows, GROWTH) * if chosen.len() > 1 { BLENDED } else { 1.0 };
        let needed = |at: usize| trials.mean_rounds(at).unwrap_or(UNTRIED_ROUNDS).max(1.0) * longer;

        // The factor by which the members' rounds could grow before the model has its most trees.
        let parallel = trials.candidates[chosen[0]].params().num_parallel_tree();
        let all_needed: f64 = chosen.iter().map(|&at| needed(at)).sum();
        let room = (schedule.trees / parallel).max(1) as f64 / all_needed;
        let member = |&at: &usize| {
            let candidate = &trials.candidates[at];
            let (named, tried) = (&candidate.named, candidate.params());
            let rounds = |stretch: f64| ((needed(at) * stretch) as usize).max(1);
            let (rounds, eta) = match (named.rounds, named.eta) {
                (None, None) => {
                    let stretch = schedule.refinement.min(room);
                    (rounds(stretch), Some(three_digits((tried.eta() / stretch).min(MOST_ETA))))
                }
                (None, eta) => (rounds(room.min(1.0)), eta),
                (Some(most), eta) if candidate.stops_early() => (rounds(1.0).min(most), eta),
                (Some(all), eta) => (all, eta),
            };
            let params = Params { rounds: Some(rounds), eta, ..tried.clone() };
            Ok(Self { input: under(&candidate.input, params)?, weight: weights[at] })
        };
        chosen.iter().map(member).collect()
    }

    pub fn rounds(&self) -> usize {
        self.input.plan.params.rounds()
    }
}

/// Keeps a member's margins after each of some equal parts of its rounds.
#[derive(Clone)]
struct Snapshots {
    rounds: usize,
    count: usize,
    margins: Vec<Arc<Stored<f64>>>,
}

impl Snapshots {
    /// The round after which the next is due.
    fn due(&self) -> Option<usize> {
        let next = self.margins.len() + 1;
        (next <= self.count).then(|| (next * self.rounds).div_ceil(self.count))
    }
}

impl Watcher for Snapshots {
    type Output = (Outcome, Vec<Arc<Stored<f64>>>);

    fn look(&mut self, boosting: &mut Boosting) -> Result<Option<usize>> {
        while self.due() == Some(boosting.rounds()) {
            self.margins.push(boosting.margins()?.into());
        }
        Ok(self.due().or(Some(self.rounds)).filter(|&round| round > boosting.rounds()))
    }

    fn finish(mut self, mut boosting: Boosting) -> Result<Self::Output> {
        // A custom objective may have stopped the training.
        while self.due().is_some() {
            self.margins.push(boosting.margins()?.into());
        }
        Ok((boosting.outcome()?, self.margins))
    }
}

/// The model that blends `members`, whose features are in `table`.
pub(super) fn fit(members: &[Member], table: &FeatureTable, runner: &Runner) -> Result<Outcome> {
    let first = &members[0].input;
    let margins = first.rows.targets.communicator.total(table.rows)? * first.task.outputs;
    // A lone member has a history of its own.
    let count =
        if members.len() > 1 { (HISTORY_MARGINS / margins).clamp(1, HISTORY_POINTS) } else { 0 };
    let fit = |member: &Member| Fit {
        input: member.input.clone(),
        rows: TrainRows::default(),
        watcher: Snapshots { rounds: member.rounds(), count, margins: Vec::new() },
    };
    let results = runner.run(&Vec::from_iter(members.iter().map(fit)), table)?;
    let fitted = results.into_iter().zip(members).map(|((outcome, margins), member)| Fitted {
        outcome,
        margins,
        planned_rounds: member.rounds(),
        weight: member.weight,
    });
    merge(fitted.collect(), first)
}
