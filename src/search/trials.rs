//! Trying the candidates on the folds, and dropping the weaker ones after the first.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::blend;
use super::candidates::Candidate;
use super::fits::{Fit, Runner, Watcher};
use super::folds::{Fold, divide};
use super::schedule::Schedule;
use super::scorer::loss;
use crate::data::table::FeatureTable;
use crate::error::Result;
use crate::labels::sample::RowSample;
use crate::labels::subset::RowUse;
use crate::memory::Stored;
use crate::model::search::Trial;
use crate::objective::sorted_rows::weighted_mean;
use crate::params::record;
use crate::train::boost::Boosting;
use crate::train::gradient_step::TrainRows;
use crate::train::input::{InputRows, LearningTask, TrainInput};
use crate::train::metrics::{BoundMetric, from_mean};

/// A fit is scored each time that it has grown by this part of its rounds.
const SCORED_EVERY: usize = 10;

/// It ends once it has run past its best round by this part of those, and by this sum of learning rates.
const PATIENCE: (usize, f64) = (5, 1.5);

/// One candidate's best round on one fold.
#[derive(Clone, Default)]
struct Best {
    round: usize,
    /// The metric's [mean](super::scorer::RowScorer::mean).
    mean: f64,
    /// The raw scores of the fold's rows, if they may be blended.
    scores: Arc<Stored<f64>>,
    /// Those of its [sampled](Fold::sampled) rows.
    sampled: Vec<f64>,
}

/// Scores a fit on its fold, and ends it when that no longer improves.
#[derive(Clone)]
struct EarlyStopping<'a> {
    candidate: &'a Candidate,
    fold: &'a Fold,
    keeps_scores: bool,
    best: Best,
}

impl Watcher for EarlyStopping<'_> {
    type Output = Best;

    fn look(&mut self, boosting: &mut Boosting) -> Result<Option<usize>> {
        let (round, most) = (boosting.rounds(), self.candidate.most_rounds());
        if round > 0 || self.candidate.input.plan.setup.custom.is_some() {
            self.score(round, boosting)?;
        }
        if !self.candidate.stops_early() {
            return Ok((round < most).then_some(most));
        }
        let (best, eta) = (self.best.round, self.candidate.params().eta());
        let (patience, step) = match self.candidate.named.early_stopping_rounds {
            Some(patience) => (patience, patience.div_ceil(4)),
            None => ((best / PATIENCE.0).saturating_add((PATIENCE.1 / eta) as usize).max(3), most),
        };
        let end = best.saturating_add(patience).min(most);
        Ok((round < end).then(|| end.min(round + (round / SCORED_EVERY).clamp(1, step))))
    }

    fn finish(self, _: Boosting) -> Result<Best> {
        Ok(self.best)
    }
}

impl EarlyStopping<'_> {
    fn score(&mut self, round: usize, boosting: &mut Boosting) -> Result<()> {
        let (held, metric) = (&self.fold.held, self.candidate.input.task.watched());
        let scores = held.rows.scores(&boosting.margins()?)?;
        let mean = held.mean(metric, &scores)?;
        if self.best.round == 0 || loss(metric, mean) < loss(metric, self.best.mean) {
            let outputs = self.candidate.input.task.outputs;
            let of_row = |&(at, _): &(usize, usize)| &scores[at * outputs..][..outputs];
            let sampled = self.fold.sampled.iter().flat_map(of_row).copied().collect();
            let scores = if self.keeps_scores { scores.into() } else { Arc::default() };
            self.best = Best { round, mean, scores, sampled };
        }
        Ok(())
    }
}

/// Some candidates on the folds of one set of rows, and how each has done so far.
pub(super) struct Trials<'a> {
    pub candidates: &'a [Candidate],
    pub schedule: &'a Schedule,
    pub folds: Vec<Fold>,
    rows: &'a Arc<InputRows>,
    table: &'a FeatureTable,
    /// By candidate, its result on each of the folds that it has been tried on.
    results: Vec<Vec<Best>>,
}

impl<'a> Trials<'a> {
    /// Divides the rows of `input`, whose features are in `table`.
    pub fn new(
        candidates: &'a [Candidate],
        input: &'a TrainInput,
        table: &'a FeatureTable,
        schedule: &'a Schedule,
    ) -> Result<Self> {
        let (folds, results) = (divide(input, schedule)?, vec![Vec::new(); candidates.len()]);
        Ok(Self { candidates, schedule, folds, rows: &input.rows, table, results })
    }

    /// Draws a sample of the rows that the folds hold out, whose raw scores are then kept.
    pub fn sample_held_rows(&mut self, most: usize) -> Result<RowSample<'a>> {
        let rows: &'a InputRows = self.rows;
        let is_held = |row: usize| self.folds.iter().any(|fold| fold.uses[row] == RowUse::Validate);
        let sample = RowSample::draw(
            &rows.fold_keys().rows,
            is_held,
            most,
            &rows.targets.communicator,
            &rows.targets.memory,
        )?;
        let places = HashMap::from_iter(sample.rows.iter().copied().zip(0..));
        for fold in &mut self.folds {
            let held = fold.held.rows.positions.iter().enumerate();
            fold.sampled = held.filter_map(|(at, row)| Some((at, *places.get(row)?))).collect();
        }
        Ok(sample)
    }

    /// The out-of-fold raw scores that the blend with these `weights` gives each row of that `sample`.
    pub fn sampled_scores(&self, sample: &RowSample, weights: &[f64]) -> Result<Vec<Vec<f64>>> {
        let (outputs, rows) = (self.candidates[0].input.task.outputs, &sample.rows);
        let mut all = vec![Vec::new(); rows.len()];
        for (number, fold) in self.folds.iter().enumerate() {
            let members = self.results.iter().zip(weights).filter(|(_, weight)| **weight > 0.0);
            let parts = members.map(|(results, &weight)| (&results[number].sampled[..], weight));
            let blended = blend::weighted_sum(parts, &self.rows.targets.memory)?;
            for (&(_, last), scores) in fold.sampled.iter().zip(blended.chunks(outputs)) {
                // A row may be in the sample several times.
                all[rows.partition_point(|&row| row < rows[last])..=last].fill(scores.to_vec());
            }
        }
        Ok(all)
    }

    /// Tries the candidates, and gives each one's weight in the best blend.
    pub fn choose(&mut self, runner: &Runner) -> Result<Vec<f64>> {
        let schedule = self.schedule;
        let (first, blends) = (schedule.first_folds.min(self.folds.len()), schedule.picks > 1);
        let mut running: Vec<usize> = (0..self.candidates.len()).collect();
        self.try_on(&running, 0..first, blends, runner)?;
        let by_loss = |trials: &Self, all: &mut [usize]| {
            all.sort_by(|&a, &b| trials.own_loss(a).total_cmp(&trials.own_loss(b)));
        };
        by_loss(self, &mut running);
        if first < self.folds.len() {
            running.truncate(schedule.finalists);
            self.try_on(&running, first..self.folds.len(), blends, runner)?;
            by_loss(self, &mut running);
        }
        let picks = if self.folds.is_empty() { 1 } else { schedule.picks };
        let loss_of = |weights: &[f64]| Ok(loss(self.metric(), self.blended(weights)?));
        blend::choose(&running, self.candidates.len(), picks, loss_of)
    }

    fn try_on(
        &mut self,
        candidates: &[usize],
        folds: Range<usize>,
        keeps_scores: bool,
        runner: &Runner,
    ) -> Result<()> {
        let pairs = || candidates.iter().flat_map(|&at| folds.clone().map(move |fold| (at, fold)));
        let fit = |(candidate, fold): (usize, usize)| {
            let (candidate, fold) = (&self.candidates[candidate], &self.folds[fold]);
            // The back end need not score every round.
            let task = LearningTask { metrics: Vec::new(), ..candidate.input.task.clone() };
            Fit {
                input: TrainInput { task, rows: self.rows.clone(), ..candidate.input.clone() },
                rows: TrainRows { uses: Some(&fold.uses), keys: Some(&self.rows.fold_keys().rows) },
                watcher: EarlyStopping { candidate, fold, keeps_scores, best: Best::default() },
            }
        };
        let results = runner.run(&Vec::from_iter(pairs().map(fit)), self.table)?;
        pairs().zip(results).for_each(|((candidate, _), best)| self.results[candidate].push(best));
        Ok(())
    }

    fn metric(&self) -> &BoundMetric {
        self.candidates[0].input.task.watched()
    }

    /// The metric's value, from its `means` on the first folds. It is NaN if there are none.
    fn pooled(&self, means: impl IntoIterator<Item = f64>) -> f64 {
        let weighted = means.into_iter().zip(self.folds.iter().map(|fold| fold.held.weight));
        let outputs = self.candidates[0].input.task.outputs;
        from_mean(self.metric().metric, weighted_mean(weighted), outputs)
    }

    /// A candidate's value on its first `folds`, or on all that it has been tried on.
    fn own_value(&self, candidate: usize, folds: usize) -> f64 {
        self.pooled(self.results[candidate].iter().take(folds).map(|best| best.mean))
    }

    fn own_loss(&self, candidate: usize) -> f64 {
        loss(self.metric(), self.own_value(candidate, usize::MAX))
    }

    /// The value of the blend that gives the candidates these `weights`.
    fn blended(&self, weights: &[f64]) -> Result<f64> {
        if let Some(only) = weights.iter().position(|&weight| weight == 1.0) {
            return Ok(self.own_value(only, usize::MAX));
        }
        let mean = |(number, fold): (usize, &Fold)| {
            let members = self.results.iter().zip(weights).filter(|(_, weight)| **weight > 0.0);
            let parts = members.map(|(results, &weight)| (&results[number].scores[..], weight));
            fold.held.mean(self.metric(), &blend::weighted_sum(parts, &self.rows.targets.memory)?)
        };
        Ok(self.pooled(self.folds.iter().enumerate().map(mean).collect::<Result<Vec<_>>>()?))
    }

    /// The out-of-fold score of the blend with these `weights`.
    pub fn score(&self, weights: &[f64]) -> Result<Option<f64>> {
        self.blended(weights).map(finite)
    }

    /// The out-of-fold score of the best constant.
    pub fn constant_score(&self) -> Option<f64> {
        finite(self.pooled(self.folds.iter().map(|fold| fold.constant)))
    }

    /// The mean of a candidate's best rounds, if it has been tried.
    pub fn mean_rounds(&self, candidate: usize) -> Option<f64> {
        let results = &self.results[candidate];
        finite(results.iter().map(|best| best.round).sum::<usize>() as f64 / results.len() as f64)
    }

    /// What the model records of each candidate.
    pub fn record(&self, weights: &[f64]) -> Vec<Trial> {
        let all = Vec::from_iter(self.candidates.iter().map(Candidate::params));
        let first_folds = self.results.iter().map(Vec::len).min().unwrap_or(0);
        let parameters = record::write_candidates(&all).into_iter().enumerate();
        let trial = |(at, parameters): (usize, String)| {
            let folds = self.results[at].len();
            Trial {
                parameters,
                rows: self.schedule.rows as u64,
                folds,
                rounds: self.mean_rounds(at).unwrap_or(0.0).round() as usize,
                first_score: finite(self.own_value(at, first_folds)),
                score: finite(self.own_value(at, folds)).filter(|_| folds == self.folds.len()),
                weight: weights[at],
            }
        };
        parameters.map(trial).collect()
    }
}

fn finite(value: f64) -> Option<f64> {
    value.is_finite().then_some(value)
}
