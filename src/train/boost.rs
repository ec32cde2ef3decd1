//! The boosting driver: the rounds, their history, and early stopping, for every back end.

use std::collections::VecDeque;

use super::gradient_step::GradientStep;
use super::grow::Grower;
use super::input::TrainInput;
use super::report::{Progress, Score};
use super::{leak, warnings};
use crate::backend::train::TrainBackend;
use crate::error::Result;
use crate::job::{Cancel, Pending};
use crate::model::label::Label;
use crate::model::tree::Tree;
use crate::model::{Curve, Ensemble, TrainingRecord};
use crate::params::resolve;

pub(crate) struct Booster<'a> {
    input: &'a TrainInput<'a>,
    gradient_step: GradientStep<'a>,
    grower: Grower,
    cancel: &'a Cancel,
}

pub(crate) struct Outcome {
    pub model: Ensemble,
    pub validation_rows: usize,
    /// Those that ran, whether or not the model keeps them.
    pub rounds: usize,
    pub score: Option<Score>,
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
        self.scores.len() - 1
    }

    fn watched(&self, round: usize) -> Option<Score> {
        self.scores[round].last().copied()
    }

    fn add(&mut self, trees: Vec<Pending<Tree>>, scores: Pending<Vec<Score>>) -> Result<()> {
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

impl<'a> Booster<'a> {
    pub fn new(
        input: &'a TrainInput<'a>,
        backend: &'a mut dyn TrainBackend,
        cancel: &'a Cancel,
    ) -> Result<Self> {
        Self::of(input, GradientStep::new(input, backend)?, cancel)
    }

    pub(crate) fn of(
        input: &'a TrainInput<'a>,
        gradient_step: GradientStep<'a>,
        cancel: &'a Cancel,
    ) -> Result<Self> {
        let grower = Grower::new(gradient_step.backend, &input.task.settings, cancel)?;
        Ok(Self { input, gradient_step, grower, cancel })
    }

    pub fn run(
        mut self,
        on_round: &dyn Fn(&Progress),
        warnings: &mut Vec<String>,
    ) -> Result<Outcome> {
        let History { mut trees, scores, best } = self.boost(on_round)?;
        let TrainInput { plan, task, .. } = self.input;
        let rounds = scores.len() - 1;
        let best = plan.params.early_stopping_rounds.map(|_| best);
        let kept = best.unwrap_or(rounds);
        trees.truncate(kept * self.trees_per_round());
        warnings.extend(warnings::idle_group(self.input));
        warnings.extend(warnings::no_splits(self.input, &trees));
        let in_model = || leak::in_model(task.features.len(), &trees, &scores[0], &scores[kept]);
        warnings.extend(leak::warning(&task.features, self.input.leak.or_else(in_model)));

        let mut features = task.features.clone();
        for (feature, summary) in features.iter_mut().zip(self.gradient_step.backend.summaries()) {
            feature.summary.get_or_insert(summary);
        }
        let roles = &plan.roles;
        let [offset, weight, group] = [&roles.offset, &roles.weight, &roles.group]
            .map(|role| role.as_ref().map(|role| role.column.clone()));
        let earlier = plan.init.iter().flat_map(|init| &init.model.trees).cloned();
        let model = Ensemble {
            features,
            label: Label { name: Some(roles.label.column.clone()), classes: task.classes.clone() },
            objective: task.objective.clone(),
            offset,
            intercepts: self.gradient_step.intercepts.clone(),
            trees: earlier.chain(trees).collect(),
            trees_per_round: self.trees_per_round(),
            record: TrainingRecord {
                rows: self.gradient_step.datasets[0].rows as u64,
                parameters: resolve::record(&plan.params, &task.objective),
                weight,
                group,
                best_round: best.map(|best| self.earlier_rounds() + best),
                history: self.curves(&scores[1..]),
            },
        };
        model.validate()?;
        let validation_rows = self.gradient_step.datasets.get(1).map_or(0, |dataset| dataset.rows);
        Ok(Outcome { model, validation_rows, rounds, score: scores[kept].last().copied() })
    }

    /// A step scores the round before it, so a round is enqueued with the step that follows it.
    fn boost(&mut self, on_round: &dyn Fn(&Progress)) -> Result<History> {
        let params = &self.input.plan.params;
        let (rounds, earlier) = (params.rounds(), self.earlier_rounds());
        let mut history = History::default();
        let mut enqueued = VecDeque::new();
        let mut trees = Vec::new();
        for done in 0..=rounds {
            let next = (done < rounds).then_some(earlier + done);
            enqueued.push_back((std::mem::take(&mut trees), self.gradient_step.step(next)?));
            let ahead = if next.is_some() { self.gradient_step.rounds_ahead() } else { 0 };
            for (trees, scores) in enqueued.drain(..enqueued.len().saturating_sub(ahead)) {
                history.add(trees, scores)?;
                let round = history.rounds();
                if round > 0 {
                    on_round(&Progress { round, rounds, score: history.watched(round) });
                }
                self.cancel.check()?;
                if params
                    .early_stopping_rounds
                    .is_some_and(|patience| round - history.best >= patience)
                {
                    return Ok(history);
                }
            }
            if let Some(round) = next {
                trees = self.grow_round(round)?;
            }
        }
        Ok(history)
    }

    /// `round` counts from the model's first. The parallel trees of an output are adjacent.
    fn grow_round(&mut self, round: usize) -> Result<Vec<Pending<Tree>>> {
        let (count, parallel) =
            (self.trees_per_round(), self.input.plan.params.num_parallel_tree());
        let grow = |tree| {
            self.cancel.check()?;
            self.grower.grow(self.gradient_step.backend, tree / parallel, round * count + tree)
        };
        (0..count).map(grow).collect()
    }

    fn trees_per_round(&self) -> usize {
        self.input.task.outputs * self.input.plan.params.num_parallel_tree()
    }

    fn earlier_rounds(&self) -> usize {
        self.input.plan.init.map_or(0, |init| init.model.rounds())
    }

    /// Each curve continues the initial model's, or is NaN over the rounds for which that has none.
    fn curves(&self, scores: &[Vec<Score>]) -> Vec<Curve> {
        let earlier = self.input.plan.init.map_or(&[][..], |init| &init.model.record.history);
        let mut curves = Vec::new();
        for (side, dataset) in self.gradient_step.datasets.iter().enumerate() {
            for (position, bound) in self.input.task.metrics.iter().enumerate() {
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
