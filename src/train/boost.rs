//! The boosting driver: the rounds, their history, and early stopping, for every back end.

use std::collections::VecDeque;
use std::sync::Arc;

use super::gradient_step::{GradientStep, TrainRows};
use super::grow::Grower;
use super::input::TrainInput;
use super::report::{Progress, Score};
use super::{leak, warnings};
use crate::backend::train::TrainBackend;
use crate::error::Result;
use crate::job::{Cancel, Pending};
use crate::memory::Stored;
use crate::model::label::Label;
use crate::model::tree::Tree;
use crate::model::{Curve, Ensemble, TrainingRecord};
use crate::parallel::Team;
use crate::params::record;

/// A training in progress, which advances a round at a time.
pub(crate) struct Boosting {
    history: History,
    /// The rounds that the back end has been given and that are not yet in the history.
    enqueued: VecDeque<PendingRound>,
    /// The next round to enqueue, if there is one. Round 0 has no trees: it scores the intercepts.
    next: Option<usize>,
    /// No later round is enqueued.
    pause: usize,
    /// Whether the caller said what each row is for.
    pub has_own_rows: bool,
    grower: Grower,
    team: Option<Team>,
    gradient_step: GradientStep,
    cancel: Cancel,
}

/// A round's trees, and the scores after them.
type PendingRound = (Vec<Pending<Tree>>, Pending<Vec<Score>>);

/// A training's result so far.
pub(crate) struct Outcome {
    pub model: Ensemble,
    pub validation_rows: usize,
    /// The rounds that ran, whether or not the model keeps them.
    pub rounds: usize,
    /// The watched metric after the model's last round.
    pub score: Option<Score>,
    pub warnings: Vec<String>,
}

/// The rounds collected so far.
#[derive(Default)]
struct History {
    trees: Vec<Tree>,
    /// Every metric's score before the first round, and after each.
    scores: Vec<Vec<Score>>,
    /// The round with the best validation score in the last metric.
    best: usize,
}

impl History {
    fn rounds(&self) -> usize {
        self.scores.len().saturating_sub(1)
    }

    fn watched(&self, round: usize) -> Option<Score> {
        self.scores.get(round)?.last().copied()
    }

    fn add(&mut self, (trees, scores): PendingRound) -> Result<()> {
        for tree in trees {
            self.trees.push(tree.wait()?);
        }
        self.scores.push(scores.wait()?);
        let badness = |round| {
            let score = self.watched(round)?;
            score.validation.map(|value| if score.metric.rises() { -value } else { value })
        };
        if self.best == 0 || badness(self.rounds()) < badness(self.best) {
            self.best = self.rounds();
        }
        Ok(())
    }
}

impl Boosting {
    /// Readies a new `backend` for the first round.
    pub fn new(
        input: Arc<TrainInput>,
        backend: Box<dyn TrainBackend>,
        rows: TrainRows,
        cancel: &Cancel,
    ) -> Result<Self> {
        let mut gradient_step = GradientStep::new(input, backend, rows)?;
        let GradientStep { input, backend, scale, .. } = &mut gradient_step;
        let settings = input.task.settings.at_scale(&input.plan.params, scale);
        let settings = input.statistics.iter().fold(settings, |plain, it| it.settings(plain));
        Ok(Self {
            pause: usize::MAX,
            history: History::default(),
            enqueued: VecDeque::new(),
            next: Some(0),
            has_own_rows: rows.uses.is_some(),
            team: backend.has_the_threads().then(Team::new),
            grower: Grower::new(&mut **backend, &settings, cancel)?,
            gradient_step,
            cancel: cancel.clone(),
        })
    }

    /// Runs one round, or gives `None` if the training has ended. After an error it cannot go on.
    pub fn step(&mut self) -> Result<Option<Progress>> {
        let Some(team) = self.team.take() else { return self.run_round() };
        let progress = team.lead(|| self.run_round());
        self.team = Some(team);
        progress
    }

    fn run_round(&mut self) -> Result<Option<Progress>> {
        loop {
            self.cancel.check()?;
            while self.enqueued.len() <= self.gradient_step.rounds_ahead() {
                let Some(round) = self.next.filter(|&round| round <= self.pause) else { break };
                self.enqueue(round)?;
            }
            let Some(pending) = self.enqueued.pop_front() else { return Ok(None) };
            self.history.add(pending)?;
            let (round, params) = (self.history.rounds(), &self.input().plan.params);
            let progress =
                Progress { round, rounds: params.rounds(), score: self.history.watched(round) };
            if params.early_stopping_rounds.is_some_and(|most| round - self.history.best >= most) {
                self.stop();
            }
            if round > 0 {
                return Ok(Some(progress));
            }
        }
    }

    /// Makes [`Self::step`] give `None` after `round`, until this is called with a later one.
    pub fn pause_after(&mut self, round: usize) {
        self.pause = round;
    }

    /// The number of rounds that have run.
    pub fn rounds(&self) -> usize {
        self.history.rounds()
    }

    /// The raw scores of a training that has paused, with all rows of one output before those of the next.
    pub fn margins(&mut self) -> Result<Stored<f64>> {
        self.gradient_step.backend.margins()
    }

    /// Ends the training, and forgets the rounds that the back end has run ahead.
    pub fn stop(&mut self) {
        self.enqueued.clear();
        self.next = None;
    }

    /// Enqueues the trees of `round`, and the pass that scores them and takes the next gradients.
    fn enqueue(&mut self, round: usize) -> Result<()> {
        let (earlier, count) = (self.earlier_rounds(), self.trees_per_round());
        let params = &self.input().plan.params;
        let (parallel, is_last) = (params.num_parallel_tree(), round == params.rounds());
        // The parallel trees of an output are adjacent.
        let grow = |tree| {
            self.cancel.check()?;
            let index = (earlier + round - 1) * count + tree;
            self.grower.grow(&mut *self.gradient_step.backend, tree / parallel, index)
        };
        let trees = (0..if round > 0 { count } else { 0 }).map(grow).collect::<Result<_>>()?;
        let (scores, goes_on) = self.gradient_step.step((!is_last).then_some(earlier + round))?;
        self.enqueued.push_back((trees, scores));
        self.next = goes_on.then_some(round + 1);
        Ok(())
    }

    /// The model of the rounds so far; with early stopping, of those up to the best.
    pub fn outcome(&self) -> Result<Outcome> {
        let GradientStep { input, backend, intercepts, scale, row_sets, .. } = &self.gradient_step;
        let (TrainInput { plan, task, .. }, history) = (&**input, &self.history);
        let best = plan.params.early_stopping_rounds.and(Some(history.best)).filter(|&it| it > 0);
        let kept = best.unwrap_or(history.rounds());
        let mut trees = history.trees[..kept * self.trees_per_round()].to_vec();
        if let Some(statistics) = &input.statistics {
            trees.iter_mut().for_each(|tree| statistics.restore(tree));
        }
        let warnings = if kept > 0 { self.warnings(&trees, kept) } else { Vec::new() };

        let mut features = task.features.to_vec();
        for (feature, summary) in features.iter_mut().zip(input.summaries(backend.features())) {
            feature.summary.get_or_insert(summary);
        }
        let roles = &plan.roles;
        let [offset, weight, group] = [&roles.offset, &roles.weight, &roles.group]
            .map(|role| role.as_ref().map(|role| role.column.clone()));
        let earlier = plan.init_model().into_iter().flat_map(|model| &model.trees);
        let constant = history.watched(0).filter(|_| plan.init_model().is_none());
        let model = Ensemble {
            features,
            label: Label { name: Some(roles.label.column.clone()), classes: task.classes.clone() },
            objective: task.objective.clone(),
            offset,
            is_exposure: plan.params.exposure.is_some(),
            intercepts: intercepts.clone(),
            trees: earlier.cloned().chain(trees).collect(),
            trees_per_round: self.trees_per_round(),
            targets: Vec::new(),
            partition: None,
            record: TrainingRecord {
                rows: row_sets[0].rows as u64,
                parameters: record::write(&plan.params, &task.objective, &task.features, scale),
                weight,
                group,
                text_formats: plan.text_formats(&task.features)?,
                best_round: best.map(|best| self.earlier_rounds() + best),
                validation_cut: input.rows.validation_cut.filter(|_| !self.has_own_rows),
                history: self.curves(history.scores.get(1..).unwrap_or_default()),
                constant_score: constant.and_then(|score| score.validation),
                threshold: plan.params.threshold,
                ..TrainingRecord::default()
            },
        };
        model.validate_fit()?;
        Ok(Outcome {
            model,
            validation_rows: row_sets.get(1).map_or(0, |validation| validation.rows),
            rounds: history.rounds(),
            score: history.watched(kept),
            warnings,
        })
    }

    /// What the user should know of `trees`, which are those of the first `kept` rounds.
    fn warnings(&self, trees: &[Tree], kept: usize) -> Vec<String> {
        let (input, scores) = (self.input(), &self.history.scores);
        let features = &input.task.features;
        let in_model = || leak::in_model(features.len(), trees, &scores[0], &scores[kept]);
        let all = [
            warnings::idle_group(input).filter(|_| !self.has_own_rows),
            warnings::no_splits(input, &self.gradient_step.scale, trees),
            leak::warning(features, input.rows.leak.or_else(in_model)),
        ];
        all.into_iter().flatten().collect()
    }

    fn input(&self) -> &TrainInput {
        &self.gradient_step.input
    }

    fn trees_per_round(&self) -> usize {
        self.input().task.outputs * self.input().plan.params.num_parallel_tree()
    }

    fn earlier_rounds(&self) -> usize {
        self.input().plan.init_model().map_or(0, Ensemble::rounds)
    }

    /// Each curve continues the initial model's, or is NaN over the rounds for which that has none.
    fn curves(&self, scores: &[Vec<Score>]) -> Vec<Curve> {
        let earlier = self.input().plan.init_model().map_or(&[][..], |model| &model.record.history);
        let mut curves = Vec::new();
        for (side, dataset) in self.gradient_step.row_sets.iter().enumerate() {
            for (position, bound) in self.input().task.metrics.iter().enumerate() {
                let (dataset, metric) = (dataset.name.to_owned(), bound.metric.to_string());
                let same =
                    earlier.iter().find(|curve| curve.dataset == dataset && curve.metric == metric);
                let mut values = same.map_or(Vec::new(), |curve| curve.values.clone());
                values.resize(self.earlier_rounds(), f64::NAN);
                let scores = scores.iter().map(|round| round[position]);
                values.extend(scores.flat_map(|score| [Some(score.train), score.validation][side]));
                curves.push(Curve { dataset, metric, values });
            }
        }
        curves
    }
}
