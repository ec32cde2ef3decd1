//! Choosing by validation the parameters that were not given, and then fitting the model.
//!
//! The [`candidates`] are tried on [`folds`] of the rows. The best go on to more folds, a [`blend`] of
//! those is chosen, and its [`members`] are fitted to all rows. A large input is sampled first, and
//! only the sample's winner is tried on all of it. Every decision rests on sums that do not depend on
//! the device, the shards or the order of the rows.

mod blend;
mod candidates;
pub(crate) mod fits;
mod folds;
pub(crate) mod grid;
mod members;
mod merge;
mod recipes;
mod schedule;
mod scorer;
mod trials;

use std::sync::Arc;

use crate::conformal;
use crate::data::table::FeatureTable;
use crate::error::Result;
use crate::labels::sample::RowSample;
use crate::labels::subset::{RowUse, Subset};
use crate::model::Ensemble;
use crate::model::conformal::Conformal;
use crate::model::search::{SearchRecord, Trial};
use crate::params::Params;
use crate::train::boost::Outcome;
use crate::train::input::TrainInput;
use crate::train::progress::TotalProgress;
use crate::train::report::OnRound;
use crate::train::samples::Samples;
use candidates::Candidate;
use fits::{Resources, Runner};
use members::Member;
use schedule::Schedule;
use trials::Trials;

/// A search of one input.
pub(crate) struct Search<'a> {
    input: &'a TrainInput,
    table: &'a FeatureTable,
    /// The schedule of the trials on all rows, and of those on a sample before them.
    schedule: Schedule,
    sample: Option<Schedule>,
    /// The candidates of the first trials.
    candidates: Vec<Candidate>,
}

impl<'a> Search<'a> {
    /// Plans the search among the candidates of `grid`, or our own if it is empty.
    pub fn new(input: &'a TrainInput, table: &'a FeatureTable, grid: &[Params]) -> Result<Self> {
        let (targets, uses) = (&input.rows.targets, input.rows.uses.as_deref());
        let rows = Subset { targets, uses, with_use: RowUse::Learn }.rows()?;
        let (effort, features) = (input.plan.params.effort(), input.task.features.len());
        let (schedule, sample) = match grid.is_empty() {
            true => Schedule::with_sample(effort, rows, features),
            false => (Schedule::of_grid(effort, rows, grid.len()), None),
        };
        let candidates = candidates::all(input, table, grid, sample.as_ref().unwrap_or(&schedule))?;
        Ok(Self { input, table, schedule, sample, candidates })
    }

    fn schedules(&self) -> impl Iterator<Item = &Schedule> {
        self.sample.iter().chain([&self.schedule])
    }

    /// Roughly how long it takes on one CPU thread, and on a GPU.
    pub fn expected_seconds(&self) -> (f64, f64) {
        let (cpu, gpu) = self.candidates[0].input.expected_seconds(self.table);
        self.schedules().fold((cpu, gpu), |(on_cpu, on_gpu), schedule| {
            // A fit runs about a third of its most rounds.
            let fits = schedule.fits() as f64 / 3.0;
            let share = schedule.rows as f64 / self.schedule.rows as f64;
            (on_cpu + cpu * fits * share, on_gpu + gpu * fits)
        })
    }

    /// Runs the search, and fits the model that it chooses.
    pub fn run(&self, resources: Resources, on_round: Option<Arc<OnRound>>) -> Result<Outcome> {
        let Self { input, table, schedule, .. } = self;
        // The host holds a fit's margins and their held-out part, on any device.
        let (rows, outputs) = (table.rows, input.task.outputs);
        resources.memory.require(2 * size_of::<f64>() * rows * outputs, rows, outputs)?;
        let most_rounds = self.candidates.iter().map(Candidate::most_rounds).max().unwrap_or(0);
        let fits: usize = self.schedules().map(Schedule::fits).sum();
        let rounds =
            fits.saturating_mul(most_rounds).saturating_add(schedule.trees.max(most_rounds));
        let progress = TotalProgress::new(rounds, on_round, resources.cancel);
        let runner = Runner { resources, progress: &progress };

        let (mut tried, candidates) = match &self.sample {
            Some(sample) => self.try_sample(sample, &runner)?,
            None => (Vec::new(), self.candidates.clone()),
        };
        let mut trials = Trials::new(&candidates, input, table, schedule)?;
        let is_out_of_fold = input.rows.uses.is_none() && input.task.objective.predicts_label();
        let most = conformal::sample_rows(input.task.outputs);
        let held = is_out_of_fold.then(|| trials.sample_held_rows(most)).transpose()?;
        let weights = trials.choose(&runner)?;
        let members = Member::all(&trials, &weights)?;
        progress.leave(members.iter().map(Member::rounds).sum());
        let mut outcome = members::fit(&members, table, &runner)?;
        Samples::draw(input, table)?.describe(&mut outcome.model, true);
        if let Some(held) = held {
            let scores = trials.sampled_scores(&held, &weights)?;
            outcome.model.record.conformal = self.calibrate(&outcome.model, &held, scores)?;
        }

        let (record, metric) = (&mut outcome.model.record, input.task.watched().metric);
        let score = trials.score(&weights)?;
        tried.extend(trials.record(&weights));
        record.search = Some(SearchRecord { metric: metric.to_string(), score, trials: tried });
        record.constant_score = record.constant_score.or(trials.constant_score());
        record.best_round = input.plan.params.early_stopping_rounds.and(Some(outcome.rounds));
        outcome.score.iter_mut().for_each(|last| last.validation = last.validation.or(score));
        if trials.folds.is_empty() {
            outcome.warnings.push(format!(
                "the parameters were not chosen by validation, as there are too few rows, groups or \
                 times to measure '{metric}' on some of them"
            ));
        }
        progress.deliver().map(|()| outcome)
    }

    /// The calibration of `model` by the out-of-fold `scores` of this shard's rows of a sample.
    fn calibrate(
        &self,
        model: &Ensemble,
        held: &RowSample,
        scores: Vec<Vec<f64>>,
    ) -> Result<Option<Conformal>> {
        let labels = self.input.rows.targets.labels.column.sample(&held.rows)?;
        let observe = |(label, scores)| conformal::observe(model, label, scores);
        let own = Vec::from_iter(labels.into_iter().zip(scores).map(observe));
        let gather = |at: usize| held.numbers(own.iter().map(|it| it[at]));
        let observed = Vec::from_iter(gather(0)?.into_iter().zip(gather(1)?).map(<[_; 2]>::from));
        Ok(conformal::fit(model, &held.features(self.table)?, &observed))
    }

    /// Tries the candidates on a sample. It gives the record of that, and the candidates for all rows.
    fn try_sample(
        &self,
        sample: &Schedule,
        runner: &Runner,
    ) -> Result<(Vec<Trial>, Vec<Candidate>)> {
        let (taken, memory) =
            (folds::sample(&self.input.rows, sample.rows)?, runner.resources.memory);
        let rows = Arc::new(self.input.rows.take(&taken, memory)?);
        let (input, table) =
            (TrainInput { rows, ..self.input.clone() }, self.table.take(&taken, memory)?);
        let mut trials = Trials::new(&self.candidates, &input, &table, sample)?;
        let winner = trials.choose(runner)?.iter().position(|&weight| weight > 0.0).unwrap_or(0);
        let next = self.candidates[winner].for_more_rows(self.schedule.eta / sample.eta)?;
        Ok((trials.record(&vec![0.0; self.candidates.len()]), next))
    }
}
