//! Measuring raw scores on the host, so that those of several trainings can be blended first.

use rayon::prelude::*;

use crate::collective::Communicator;
use crate::error::Result;
use crate::labels::host::HostRows;
use crate::labels::subset::Subset;
use crate::metric::terms::RowTerm;
use crate::numeric::exact_sum::ExactSum;
use crate::objective::rows::RowBlock;
use crate::train::input::TrainInput;
use crate::train::metrics::{BoundMetric, MetricSource, from_mean};

/// The rows whose terms one task sums.
const BLOCK_ROWS: usize = 1 << 13;

/// Some rows, on which it measures any metric. It takes their raw scores as [`HostRows::scores`] has them.
pub(super) struct RowScorer {
    pub rows: HostRows,
    /// The weight of the rows in all shards.
    pub weight: f64,
    weight_unit: f64,
    outputs: usize,
    largest_label: f64,
    communicator: Communicator,
}

impl RowScorer {
    pub fn new(input: &TrainInput, subset: Subset) -> Result<Self> {
        let targets = subset.targets;
        let (keys, task) = (&input.rows.fold_keys().rows, &input.task);
        let rows = match task.metrics.iter().any(|metric| metric.listwise().is_some()) {
            true => HostRows::across(subset, keys, &task.objective, task.outputs)?,
            false => HostRows::new(subset, keys, &task.objective)?,
        };
        Ok(Self {
            rows,
            weight: subset.weight()?,
            weight_unit: targets.weight_unit,
            outputs: input.task.outputs,
            largest_label: targets.labels.span.largest(),
            communicator: targets.communicator.clone(),
        })
    }

    /// The value of a metric.
    pub fn value(&self, bound: &BoundMetric, scores: &[f64]) -> Result<f64> {
        Ok(from_mean(bound.metric, self.mean(bound, scores)?, self.outputs))
    }

    /// The mean of a metric's term, or the value of one that has no term. Those of several folds can
    /// be averaged, and [`from_mean`] makes a value of that.
    pub fn mean(&self, bound: &BoundMetric, scores: &[f64]) -> Result<f64> {
        let term = match &bound.source {
            MetricSource::Term(term) => term.clone().for_values_up_to(self.largest_label),
            MetricSource::Listwise(metric) => {
                let shift = metric.shift_for_weight_unit(self.weight_unit);
                return Ok(metric.of(&self.rows.sample, scores)? + shift);
            }
        };
        let blocks = scores.par_chunks(BLOCK_ROWS * self.outputs).enumerate();
        let sums: Vec<_> =
            blocks.map(|(at, scores)| self.sum(&term, at * BLOCK_ROWS, scores)).collect();
        let mut all = [ExactSum::default()];
        sums.iter().for_each(|sum| all[0].merge(sum));
        self.communicator.all_reduce_sum(&mut all)?;
        Ok(all[0].value() / self.weight / term.factor())
    }

    /// The sum of `term` over the rows from `first` on that have these `scores`.
    fn sum(&self, term: &RowTerm, first: usize, scores: &[f64]) -> ExactSum {
        let rows = first..first + scores.len() / self.outputs;
        let of_output =
            |output: usize| scores[output..].iter().step_by(self.outputs).copied().collect();
        let margins: Vec<Vec<f64>> = (0..self.outputs).map(of_output).collect();
        let (mut values, mut sum) = (vec![0.0; rows.len()], ExactSum::default());
        let block = RowBlock {
            labels: &self.rows.sample.labels[rows.clone()],
            uppers: self.rows.sample.uppers.get(rows.clone()).unwrap_or_default(),
            weights: &Vec::from_iter(self.rows.sample.weights[rows].iter().map(|&it| it as f32)),
            margins: &Vec::from_iter(margins.iter().map(Vec::as_slice)),
        };
        term.values(&block, &mut values);
        values.into_iter().for_each(|value| sum.add(value));
        sum
    }
}

/// A metric's `value` as a loss: the lower the better, and never NaN.
pub(super) fn loss(bound: &BoundMetric, value: f64) -> f64 {
    match value {
        _ if value.is_nan() => f64::INFINITY,
        _ if bound.metric.rises() => -value,
        _ => value,
    }
}
