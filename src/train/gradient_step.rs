//! A back end, set up for an input: each step scores its margins and gives it the next gradients.

use rayon::prelude::*;

use super::input::TrainInput;
use super::intercept;
use super::loss::Loss;
use super::metrics::{MetricSource, from_mean};
use super::report::Score;
use crate::backend::train::{TermSums, TrainBackend};
use crate::error::{Result, bail};
use crate::job::Pending;
use crate::labels::holdout;
use crate::labels::host::HostRows;
use crate::labels::subset::Subset;
use crate::metric::Metric;
use crate::metric::terms::RowTerm;
use crate::numeric::random::derive;
use crate::objective::rows::RowLoss;

/// The training or the validation rows.
pub(crate) struct RowSet {
    pub name: &'static str,
    pub rows: usize,
    pub weight: f64,
    /// Only if the objective or a metric runs on the host.
    host: Option<HostRows>,
}

/// What each row is for.
#[derive(Clone, Copy)]
pub(crate) struct Division<'a> {
    /// The rows that are not learned, which the back end already holds out.
    pub held: Option<&'a [bool]>,
    /// Those of them that the metrics are computed on: all, except in cross-validation.
    pub validation: Option<&'a [bool]>,
    /// The back end's, if anything runs on the host.
    pub keys: &'a [u64],
}

pub(crate) struct GradientStep<'a> {
    input: &'a TrainInput<'a>,
    pub backend: &'a mut dyn TrainBackend,
    /// The held and the validation rows, if they differ.
    masks: Option<[Vec<bool>; 2]>,
    loss: Loss<'a>,
    terms: Vec<RowTerm>,
    pub intercepts: Vec<f64>,
    /// The training rows, then the validation rows if there are any.
    pub datasets: Vec<RowSet>,
}

impl<'a> GradientStep<'a> {
    /// `backend` is as it was made.
    pub fn new(input: &'a TrainInput<'a>, backend: &'a mut dyn TrainBackend) -> Result<Self> {
        let params = &input.plan.params;
        let undrawn = params.validation_fraction.filter(|_| input.held.is_none());

        if let (Some(held), Some(_)) = (&input.held, params.validation_fraction) {
            backend.hold_out(held)?;
        }
        let wants_keys = runs_on_host(input)? || undrawn.is_some();
        if wants_keys || params.subsample() < 1.0 {
            backend.assign_keys(distinctions(input).as_deref())?;
        }
        let keys = if wants_keys { backend.keys()? } else { Vec::new() };
        let draw =
            |fraction| holdout::draw(&keys, fraction, params.seed(), input.plan.communicator);
        let drawn = match undrawn.map(draw).transpose()? {
            Some(None) => bail!(Data, "there are too few rows to hold any out for validation"),
            drawn => drawn.flatten(),
        };
        let held = drawn.as_deref().or(input.held.as_deref());
        drawn.as_ref().map_or(Ok(()), |held| backend.hold_out(held))?;
        Self::divided(input, backend, Division { held, validation: held, keys: &keys })
    }

    /// `backend` has its keys if it needs any, and may have been used before.
    pub fn divided(
        input: &'a TrainInput<'a>,
        backend: &'a mut dyn TrainBackend,
        Division { held, validation, keys }: Division,
    ) -> Result<Self> {
        let TrainInput { plan, task, targets, .. } = input;
        let (params, on_host) = (&plan.params, runs_on_host(input)?);
        let loss = Loss::new(params, &task.objective, plan.custom)?;
        let terms: Vec<_> = task.metrics.iter().filter_map(|bound| bound.term()).collect();
        let masks = held.zip(validation).filter(|&(held, part)| !std::ptr::eq(held, part));
        let masks = masks.map(|(held, part)| [held.to_vec(), part.to_vec()]);

        let training = Subset { targets, held, validation: false };
        let intercepts = match plan.init {
            Some(init) => init.model.intercepts.clone(),
            None => intercept::fit(params, &task.objective, task.outputs, training)?,
        };
        start_margins(input, &intercepts, backend)?;

        let dataset = |name, rows: Subset| -> Result<_> {
            let host = on_host.then(|| HostRows::new(rows, keys, &task.objective));
            Ok(RowSet { name, rows: rows.rows()?, weight: rows.weight()?, host })
        };
        let mut datasets = vec![dataset("train", training)?];
        let watched = Subset { targets, held: validation, validation: true };
        datasets.extend(validation.map(|_| dataset("validation", watched)).transpose()?);
        let gradient_step = Self { input, backend, masks, loss, terms, intercepts, datasets };
        gradient_step.check_samples().map(|()| gradient_step)
    }

    /// Refuses rows on which the objective or a metric is not defined.
    fn check_samples(&self) -> Result<()> {
        let TrainInput { plan, task, .. } = self.input;
        for RowSet { name, host, .. } in &self.datasets {
            let Some(HostRows { sample, .. }) = host else { continue };
            let weights_of = |run: &std::ops::Range<usize>| &sample.weights[run.clone()];
            let uneven = sample
                .runs
                .iter()
                .flat_map(|run| weights_of(run).windows(2))
                .find(|w| w[0] != w[1]);
            if let (true, Some(role), Some(&[a, b])) =
                (task.objective.ranks(), &plan.roles.weight, uneven)
            {
                let (a, b) = (a as f32, b as f32);
                bail!(Data, "ranking weighs whole groups, and {role} is both {a} and {b} in one");
            }
            let scores = vec![0.0; sample.labels.len() * task.outputs];
            for bound in &task.metrics {
                if matches!(bound.source, MetricSource::Host(metric) if metric.of(sample, &scores).is_nan())
                {
                    let metric = bound.metric;
                    let lack =
                        if metric == Metric::CoxNloglik { "an event" } else { "two classes" };
                    bail!(Data, "the metric '{metric}' needs {lack} among the {name} rows");
                }
            }
        }
        Ok(())
    }

    /// How many rounds may be enqueued beyond the one that is collected.
    pub fn rounds_ahead(&self) -> usize {
        let waits = self.datasets[0].host.is_some() || self.backend.communicator().is_distributed();
        if waits { 0 } else { self.backend.rounds_ahead() }
    }

    /// The score of each metric on the current margins. Unless `next_round` is `None`, the back end
    /// also gets the gradients of that round.
    pub fn step(&mut self, next_round: Option<usize>) -> Result<Pending<Vec<Score>>> {
        let task = &self.input.task;
        let hosts: Vec<&HostRows> =
            self.datasets.iter().flat_map(|dataset| &dataset.host).collect();
        let margins = if hosts.is_empty() { Vec::new() } else { self.backend.margins()? };
        let scores: Vec<_> = hosts.iter().map(|host| host.scores(&margins)).collect();

        let mut formula = None;
        if let Some(round) = next_round {
            formula = self.loss.formula(self.backend, self.datasets[0].weight)?;
            if let Loss::Host(loss) = &self.loss {
                let derivatives = loss.gradients(&hosts[0].sample, &scores[0], round)?;
                self.backend.set_gradients(&hosts[0].gradients(&derivatives))?;
            }
        }
        let (loss, terms) = (formula.as_ref(), &self.terms[..]);
        let sums = match (&self.masks, loss, terms) {
            (_, None, []) => Pending::ready(Vec::new()),
            (Some(masks), _, [_, ..]) => evaluate_apart(self.backend, masks, loss, terms)?,
            _ => self.backend.evaluate(loss, terms)?,
        };

        // By metric, its value on each data set; none yet for those that the back end sums.
        let on_host = task.metrics.iter().map(|bound| {
            let MetricSource::Host(metric) = bound.source else { return (bound.metric, None) };
            let values =
                hosts.iter().zip(&scores).map(|(host, scores)| metric.of(&host.sample, scores));
            (bound.metric, Some(values.collect()))
        });
        let on_host: Vec<(Metric, Option<Vec<f64>>)> = on_host.collect();
        let weights: Vec<f64> = self.datasets.iter().map(|dataset| dataset.weight).collect();
        let outputs = task.outputs;
        Ok(sums.map(move |sums| {
            let mut sums = sums.into_iter();
            let score = |(metric, values): (Metric, Option<Vec<f64>>)| {
                let values = values.unwrap_or_else(|| {
                    let sum = sums.next().expect("there is a sum for each term");
                    let means =
                        [sum.train, sum.held_out].into_iter().zip(&weights).map(|(s, w)| s / w);
                    means.map(|mean| from_mean(metric, mean, outputs)).collect()
                });
                Score { metric, train: values[0], validation: values.get(1).copied() }
            };
            on_host.into_iter().map(score).collect()
        }))
    }
}

/// A back end sums all held rows together, so validation rows that are only some of them take a pass
/// of their own.
fn evaluate_apart(
    backend: &mut dyn TrainBackend,
    [held, validation]: &[Vec<bool>; 2],
    loss: Option<&RowLoss>,
    terms: &[RowTerm],
) -> Result<Pending<Vec<TermSums>>> {
    backend.hold_out(validation)?;
    let watched = backend.evaluate(None, terms)?;
    backend.hold_out(held)?;
    let learned = backend.evaluate(loss, terms)?;
    Ok(Pending::new(move || {
        let pairs = learned.wait()?.into_iter().zip(watched.wait()?);
        Ok(pairs.map(|(learned, watched)| TermSums { train: learned.train, ..watched }).collect())
    }))
}

/// Whether the objective or a metric does.
fn runs_on_host(TrainInput { plan, task, .. }: &TrainInput) -> Result<bool> {
    let loss = Loss::new(&plan.params, &task.objective, plan.custom)?;
    Ok(matches!(loss, Loss::Host(_)) || task.metrics.iter().any(|bound| bound.term().is_none()))
}

fn start_margins(
    input: &TrainInput,
    intercepts: &[f64],
    backend: &mut dyn TrainBackend,
) -> Result<()> {
    let outputs = intercepts.len();
    match (&input.initial_scores, &input.targets.offsets) {
        (Some(scores), _) => {
            let of_output = |output| scores.iter().skip(output).step_by(outputs).copied();
            let margins: Vec<f64> = (0..outputs).flat_map(of_output).collect();
            backend.set_margins(&vec![0.0; outputs], Some(&margins))
        }
        (None, Some(offsets)) if outputs > 1 => {
            backend.set_margins(intercepts, Some(&offsets.repeat(outputs)))
        }
        (None, offsets) => backend.set_margins(intercepts, offsets.as_deref()),
    }
}

/// By row, a hash of all that can tell apart two rows with the same bins, label and weight.
pub(crate) fn distinctions(input: &TrainInput) -> Option<Vec<u64>> {
    let TrainInput { targets, initial_scores, .. } = input;
    let rows = targets.rows();
    let numbers = [&targets.offsets, &targets.uppers, initial_scores].into_iter().flatten();
    let words: Vec<&[u64]> = numbers
        .map(|numbers| bytemuck::cast_slice(numbers))
        .chain(targets.groups.as_deref())
        .collect();
    let hash = |row: usize| {
        let of_row = words.iter().flat_map(|words| {
            let width = words.len() / rows;
            &words[row * width..][..width]
        });
        of_row.copied().fold(0, derive)
    };
    (!words.is_empty()).then(|| (0..rows).into_par_iter().map(hash).collect())
}
