//! A back end, set up for an input: each step scores its margins and gives it the next gradients.

use std::sync::Arc;

use rayon::prelude::*;

use super::continued;
use super::input::{InputRows, TrainInput};
use super::intercept;
use super::loss::{HostLoss, Loss};
use super::metrics::{BoundMetric, from_mean};
use super::report::Score;
use crate::backend::train::{ListwiseJob, TrainBackend};
use crate::error::{Result, bail};
use crate::job::Pending;
use crate::labels::host::HostRows;
use crate::labels::scale;
use crate::labels::subset::{RowUse, Subset};
use crate::memory::Stored;
use crate::metric::Metric;
use crate::metric::listwise::ListwiseMetric;
use crate::metric::terms::RowTerm;
use crate::numeric::random::derive;
use crate::parallel;
use crate::params::scale::LossScale;

/// About the cycles that a listwise metric takes for one raw score.
const HOST_CYCLES: usize = 30;

/// The training or the validation rows.
pub(crate) struct RowSet {
    pub name: &'static str,
    pub rows: usize,
    pub weight: f64,
    /// The rows in the host's order, if the objective or a metric is listwise or custom.
    host: Option<HostRows>,
}

/// What a training does with each row, where that is not what its parameters say.
#[derive(Clone, Copy, Default)]
pub(crate) struct TrainRows<'a> {
    pub uses: Option<&'a [RowUse]>,
    /// The keys of the rows' random draws, if several trainings must have the same.
    pub keys: Option<&'a [u64]>,
}

/// One training's back end, with the loss that gives its gradients and the metrics that score it.
pub(crate) struct GradientStep {
    pub input: Arc<TrainInput>,
    pub backend: Box<dyn TrainBackend>,
    loss: Loss,
    terms: Vec<RowTerm>,
    pub intercepts: Vec<f64>,
    pub scale: LossScale,
    /// Whether the back end has taken over all that would run on the host.
    lists_on_backend: bool,
    /// The training rows, then the validation rows if there are any.
    pub row_sets: Vec<RowSet>,
}

impl GradientStep {
    /// Starts the margins of a new `backend`.
    pub fn new(
        input: Arc<TrainInput>,
        mut backend: Box<dyn TrainBackend>,
        rows: TrainRows,
    ) -> Result<Self> {
        let TrainInput { plan, task, .. } = &*input;
        let (params, targets) = (&plan.params, &input.rows.targets);
        let mut loss = Loss::new(params, &task.objective, plan.setup.custom.as_ref())?;
        let largest = targets.labels.span.largest();
        let terms = task.metrics.iter().filter_map(|bound| bound.term());
        let terms: Vec<_> = terms.map(|term| term.for_values_up_to(largest)).collect();
        let on_host = matches!(loss, Loss::Host(_)) || terms.len() < task.metrics.len();
        let mut listwise = task.metrics.iter().filter_map(BoundMetric::listwise);
        let needs_order =
            matches!(loss, Loss::Host(_)) || listwise.any(ListwiseMetric::depends_on_order);

        continued::refuse_learned_rows(&input, backend.features())?;
        let uses = rows.uses.or(input.rows.uses.as_deref());
        uses.map_or(Ok(()), |uses| backend.set_row_uses(uses))?;
        let samples = params.subsample() < 1.0;
        match rows.keys {
            Some(keys) if samples => backend.set_keys(keys)?,
            None if samples || needs_order => {
                backend.assign_keys(distinctions(&input.rows, rows.uses)?.as_deref())?
            }
            _ => {}
        }
        let own_keys =
            if needs_order && rows.keys.is_none() { backend.keys()? } else { Stored::default() };
        let keys = rows.keys.filter(|_| needs_order).unwrap_or(&own_keys);

        let subset = |with_use| Subset { targets, uses, with_use };
        let intercepts = match plan.init_model() {
            Some(model) => model.intercepts.clone(),
            None => intercept::fit(params, &task.objective, task.outputs, subset(RowUse::Learn))?,
        };
        start_margins(&input.rows, &intercepts, &mut *backend)?;
        let label = &plan.roles.label;
        let scale = scale::measure(&task.objective, subset(RowUse::Learn), label, intercepts[0])?;
        loss.fit_smoothing(subset(RowUse::Learn))?;
        if scale.hessian < 1.0 {
            loss.bound_curvature(scale.least_slope);
        }

        let row_set = |name, rows: Subset| -> Result<_> {
            let host = on_host
                .then(|| HostRows::across(rows, keys, &task.objective, task.outputs))
                .transpose()?;
            Ok(RowSet { name, rows: rows.rows()?, weight: rows.weight()?, host })
        };
        let mut row_sets = vec![row_set("train", subset(RowUse::Learn))?];
        if uses.is_some() && subset(RowUse::Validate).rows()? > 0 {
            row_sets.push(row_set("validation", subset(RowUse::Validate))?);
        }
        let is_alone = !backend.communicator().is_distributed();
        let job = listwise_job(&loss, &task.metrics, &row_sets).filter(|_| is_alone);
        let lists_on_backend = job.map_or(Ok(false), |job| backend.take_listwise(&job))?;
        let gradient_step =
            Self { input, backend, loss, terms, intercepts, scale, lists_on_backend, row_sets };
        gradient_step.check_samples().map(|()| gradient_step)
    }

    /// Refuses rows on which the objective or a metric is not defined.
    fn check_samples(&self) -> Result<()> {
        let TrainInput { plan, task, rows, .. } = &*self.input;
        let weight_unit = rows.targets.weight_unit;
        for RowSet { name, host, .. } in &self.row_sets {
            let Some(HostRows { sample, .. }) = host else { continue };
            let weights_of = |run: &std::ops::Range<usize>| &sample.weights[run.clone()];
            let uneven = || {
                let mut pairs = sample.runs.iter().flat_map(|run| weights_of(run).windows(2));
                pairs.find(|pair| pair[0] != pair[1])
            };
            if let Some(role) = plan.roles.weight.as_ref().filter(|_| task.objective.ranks())
                && let Some(&[a, b]) = uneven()
            {
                let [a, b] = [a, b].map(|weight| (weight * weight_unit) as f32);
                bail!(Data, "ranking weighs whole groups, and {role} is both {a} and {b} in one");
            }
            for bound @ BoundMetric { metric, .. } in &task.metrics {
                if let Some(lack) =
                    bound.listwise().map_or(Ok(None), |it| it.lack(sample, task.outputs))?
                {
                    bail!(Data, "the metric '{metric}' needs {lack} among the {name} rows");
                }
            }
        }
        Ok(())
    }

    /// How many rounds may be enqueued beyond the one that is collected.
    pub fn rounds_ahead(&self) -> usize {
        let on_host = self.row_sets[0].host.is_some() && !self.lists_on_backend;
        let waits = on_host || self.backend.communicator().is_distributed();
        if waits { 0 } else { self.backend.rounds_ahead() }
    }

    /// The score of each metric on the current margins, and whether the back end has the gradients
    /// of `next_round`: it has, unless there is none or a custom objective stops the training.
    pub fn step(&mut self, next_round: Option<usize>) -> Result<(Pending<Vec<Score>>, bool)> {
        let task = &self.input.task;
        let hosts: Vec<&HostRows> = self
            .row_sets
            .iter()
            .flat_map(|dataset| &dataset.host)
            .filter(|_| !self.lists_on_backend)
            .collect();
        let margins = if hosts.is_empty() { Stored::default() } else { self.backend.margins()? };
        // Shards must do one thing at a time.
        let is_alone = !self.backend.communicator().is_distributed();
        let cycles = if is_alone { HOST_CYCLES * margins.len() } else { 0 };
        let scores = parallel::map(&hosts, cycles, |host| host.scores(&margins));
        let scores = scores.into_iter().collect::<Result<Vec<_>>>()?;
        drop(margins);

        // By listwise metric, its value on each set of rows.
        let listwise = || task.metrics.iter().filter_map(BoundMetric::listwise);
        let of_metric = |metric: ListwiseMetric| -> Result<Vec<f64>> {
            let sets = hosts.iter().zip(&scores);
            let values =
                parallel::map(sets, cycles, |(host, scores)| metric.of(&host.sample, scores));
            values.into_iter().collect()
        };
        let values = || listwise().map(of_metric).collect::<Result<Vec<_>>>();
        let (backend, terms, mut goes_on) = (&mut self.backend, &self.terms, next_round.is_some());
        let on_host = match (next_round, &self.loss, hosts.first()) {
            (Some(round), Loss::Host(loss), Some(rows)) => {
                let gradients = || {
                    let derivatives = loss.gradients(&rows.sample, &scores[0], round)?;
                    derivatives.map(|all| rows.gradients(&all)).transpose()
                };
                let (gradients, values) = match is_alone {
                    true => rayon::join(gradients, values),
                    false => (Ok(gradients()?), values()),
                };
                match gradients? {
                    Some(gradients) => backend.set_gradients(&gradients)?,
                    None => goes_on = false,
                }
                values?
            }
            _ => values()?,
        };
        let sums = match &self.loss {
            Loss::Rows(loss) if goes_on => backend.evaluate(Some(loss), terms)?,
            Loss::Smoothed(loss) if goes_on => {
                backend.evaluate_smoothed(loss, self.row_sets[0].weight, terms)?
            }
            _ if terms.is_empty() => Pending::ready(Vec::new()),
            _ => backend.evaluate(None, terms)?,
        };

        let others = match self.lists_on_backend {
            true => backend.evaluate_listwise(next_round)?,
            false => Pending::ready(on_host),
        };
        let weight_unit = self.input.rows.targets.weight_unit;
        let shifts: Vec<f64> = listwise().map(|it| it.shift_for_weight_unit(weight_unit)).collect();
        let has_term = |bound: &BoundMetric| (bound.metric, bound.listwise().is_none());
        let metrics: Vec<(Metric, bool)> = task.metrics.iter().map(has_term).collect();
        let weights: Vec<f64> = self.row_sets.iter().map(|dataset| dataset.weight).collect();
        let outputs = task.outputs;
        let factors: Vec<f64> = self.terms.iter().map(RowTerm::factor).collect();
        let scores = Pending::new(move || {
            let (mut sums, mut others) =
                (sums.wait()?.into_iter().zip(factors), others.wait()?.into_iter().zip(shifts));
            let score = |(metric, has_term): (Metric, bool)| {
                let values: Option<Vec<f64>> = match has_term {
                    true => sums.next().map(|(sum, factor)| {
                        let means = [sum.train, sum.validation]
                            .into_iter()
                            .zip(&weights)
                            .map(|(s, w)| s / w);
                        means.map(|mean| from_mean(metric, mean / factor, outputs)).collect()
                    }),
                    false => others
                        .next()
                        .map(|(values, shift)| values.iter().map(|value| value + shift).collect()),
                };
                let values = values.expect("there is a result for each metric");
                Score { metric, train: values[0], validation: values.get(1).copied() }
            };
            Ok(metrics.into_iter().map(score).collect())
        });
        Ok((scores, goes_on))
    }
}

/// The work that would run on the host, if there is some and none of it is a custom objective's.
fn listwise_job<'a>(
    loss: &Loss,
    metrics: &[BoundMetric],
    row_sets: &'a [RowSet],
) -> Option<ListwiseJob<'a>> {
    let loss = match loss {
        Loss::Host(HostLoss::Listwise(loss)) => Some(*loss),
        Loss::Host(HostLoss::Custom(_)) => return None,
        _ => None,
    };
    let sets = row_sets.iter().map(|set| set.host.as_ref()).collect::<Option<_>>()?;
    Some(ListwiseJob {
        sets,
        loss,
        metrics: metrics.iter().filter_map(BoundMetric::listwise).collect(),
    })
}

fn start_margins(
    rows: &InputRows,
    intercepts: &[f64],
    backend: &mut dyn TrainBackend,
) -> Result<()> {
    let (outputs, count, memory) = (intercepts.len(), rows.targets.rows(), &rows.targets.memory);
    match (&rows.initial_scores, &rows.targets.offsets) {
        (Some(scores), _) => {
            let margin = |at: usize| scores[at % count * outputs + at / count];
            let margins = memory.collect((0..scores.len()).into_par_iter().map(margin))?;
            backend.set_margins(&vec![0.0; outputs], Some(&margins))
        }
        (None, Some(offsets)) if outputs > 1 => {
            let each = (0..outputs * count).into_par_iter().map(|at| offsets[at % count]);
            backend.set_margins(intercepts, Some(&memory.collect(each)?))
        }
        (None, offsets) => backend.set_margins(intercepts, offsets.as_deref()),
    }
}

/// By row, a hash of all that can tell apart two rows with the same bins, label and weight. A back
/// end itself tells the rows that are learned from the others.
pub(crate) fn distinctions(
    rows: &InputRows,
    uses: Option<&[RowUse]>,
) -> Result<Option<Stored<u64>>> {
    let InputRows { targets, initial_scores, .. } = rows;
    let ignores = |uses: &[RowUse]| targets.communicator.any(uses.contains(&RowUse::Ignore));
    let (rows, any_ignored) = (targets.rows(), uses.map_or(Ok(false), ignores)?);
    let uses = uses.filter(|_| any_ignored);
    let numbers = [&targets.offsets, &targets.uppers, initial_scores].into_iter().flatten();
    let words: Vec<&[u64]> = numbers
        .map(|numbers| bytemuck::cast_slice(&numbers[..]))
        .chain(targets.groups.as_deref())
        .collect();
    let hash = |row: usize| {
        let of_row = words.iter().flat_map(|words| {
            let width = words.len() / rows;
            &words[row * width..][..width]
        });
        let is_ignored = uses.is_some_and(|uses| uses[row] == RowUse::Ignore);
        of_row.copied().fold(is_ignored.into(), derive)
    };
    (!words.is_empty() || uses.is_some())
        .then(|| targets.memory.collect((0..rows).into_par_iter().map(hash)))
        .transpose()
}
