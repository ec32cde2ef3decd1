//! A training that its caller advances a round at a time, and what a training gives.

use std::fmt;
use std::time::Instant;

use super::dataset::Dataset;
use super::device::Device;
use super::model::Model;
use crate::error::{Result, bail};
use crate::job::Flow;
use crate::model::Ensemble;
use crate::train::boost::{Boosting, Outcome};
use crate::train::report::{Progress, Score};

/// A training in progress on a [`Dataset`]. It has its own margins and gradients, so boosters can
/// take turns, or run on different threads, and each gives the model that it would give alone.
pub struct Booster {
    boosting: Boosting,
    dataset: Dataset,
    has_failed: bool,
    prepare_seconds: f64,
    boost_seconds: f64,
}

/// The result of training.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trained {
    /// The model.
    pub model: Model,
    /// How training went.
    pub report: Report,
}

/// How training went.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// The rows that the trees were fitted to: not those skipped or held out.
    pub rows: u64,
    /// The validation rows.
    pub validation_rows: u64,
    /// The rounds that ran, including any that early stopping then dropped. Those that a search only
    /// tried do not count.
    pub rounds: usize,
    /// With early stopping, the model's last round. It counts from 1, and includes `init_model`'s.
    pub best_round: Option<usize>,
    /// The watched metric after the model's last round. It is absent only for a custom objective
    /// without `eval_metric`. After a search without validation rows, its validation is out of fold. Of
    /// several targets or groups, it is the mean.
    pub score: Option<Score>,
    /// Where the trees grew. Never [`Device::Auto`].
    pub device: Device,
    /// The time from the last batch's arrival to the first round.
    pub prepare_seconds: f64,
    /// The time that the rounds took, with those of a search.
    pub boost_seconds: f64,
    /// What the user should know about the input or the result.
    pub warnings: Vec<String>,
    /// With `partition_by`, each group's own warnings, in the order of [`Model::groups_table`].
    pub group_warnings: Vec<Vec<String>>,
}

impl Trained {
    /// The result of a training on `device`, which took these seconds to prepare and to boost, and whose
    /// input had these warnings.
    pub(super) fn new(
        Outcome { model, validation_rows, rounds, score, warnings }: Outcome,
        device: Device,
        [prepare_seconds, boost_seconds]: [f64; 2],
        of_input: &[String],
    ) -> Self {
        let report = Report {
            rows: model.record.rows,
            validation_rows: validation_rows as u64,
            rounds,
            best_round: model.record.best_round,
            score,
            device,
            prepare_seconds,
            boost_seconds,
            warnings: [of_input, &warnings].concat(),
            group_warnings: Vec::new(),
        };
        Self { model: Model::new(model), report }
    }

    /// The result of the trainings of several targets or groups.
    pub(super) fn of_several(
        model: Ensemble,
        validation_rows: u64,
        device: Device,
        seconds: [f64; 2],
        warnings: Vec<String>,
    ) -> Self {
        let (metric, train) = (model.metric().and_then(|it| it.parse().ok()), model.score("train"));
        let validation = model.validation_score();
        let score = metric.zip(train).map(|(metric, train)| Score { metric, train, validation });
        let (rounds, validation_rows) = (model.rounds(), validation_rows as usize);
        Self::new(Outcome { model, validation_rows, rounds, score, warnings }, device, seconds, &[])
    }
}

impl Booster {
    /// `boosting` took from `start` until now to set up.
    pub(super) fn new(dataset: &Dataset, boosting: Boosting, start: Instant) -> Self {
        let prepare_seconds = dataset.shared().prepare_seconds + start.elapsed().as_secs_f64();
        let dataset = dataset.clone();
        Self { boosting, dataset, has_failed: false, prepare_seconds, boost_seconds: 0.0 }
    }

    /// Runs one more round. It gives `None` once the training has ended: after its last round, by
    /// early stopping, or because a callback stopped it.
    pub fn step(&mut self) -> Result<Option<Progress>> {
        self.advance(Self::round)
    }

    /// The model of the rounds so far; with early stopping, of those up to the best. The training
    /// can go on afterwards.
    pub fn model(&self) -> Result<Model> {
        Ok(Model::new(self.outcome()?.model))
    }

    /// Runs the rounds that are left.
    pub fn finish(mut self) -> Result<Trained> {
        self.run()?;
        let (dataset, seconds) = (&self.dataset, [self.prepare_seconds, self.boost_seconds]);
        Ok(Trained::new(self.outcome()?, dataset.device(), seconds, dataset.warnings()))
    }

    pub(super) fn run(&mut self) -> Result<()> {
        self.advance(|booster| {
            while booster.round()?.is_some() {}
            Ok(())
        })
    }

    fn outcome(&self) -> Result<Outcome> {
        let (mut outcome, dataset) = (self.boosting.outcome()?, self.dataset.shared());
        let samples = dataset.samples.get().expect("they are drawn before any model is made");
        let held_out = !self.boosting.has_own_rows;
        dataset.pool.install(|| {
            samples.describe(&mut outcome.model, held_out);
            Ok(outcome)
        })
    }

    /// Runs `rounds` on the dataset's threads. The CPU's stages are short, and a thread outside the
    /// pool would sleep through each of them.
    fn advance<T: Send>(
        &mut self,
        rounds: impl FnOnce(&mut Self) -> Result<T> + Send,
    ) -> Result<T> {
        if self.has_failed {
            bail!(Parameter, "the training has failed, and cannot go on");
        }
        let (dataset, start) = (self.dataset.clone(), Instant::now());
        let result = dataset.shared().pool.install(|| rounds(self));
        self.boost_seconds += start.elapsed().as_secs_f64();
        self.has_failed = result.is_err();
        result
    }

    fn round(&mut self) -> Result<Option<Progress>> {
        let progress = self.boosting.step()?;
        if let (Some(progress), Some(on_round)) = (&progress, &self.dataset.shared().on_round)
            && on_round(progress)? == Flow::Stop
        {
            self.boosting.stop();
        }
        Ok(progress)
    }
}

impl fmt::Debug for Booster {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Booster").field("dataset", &self.dataset).finish_non_exhaustive()
    }
}
