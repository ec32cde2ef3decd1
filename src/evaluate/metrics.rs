//! The table of metrics.

use arrow::array::RecordBatch;
use rayon::prelude::*;

use super::classes::{self, ClassWeights};
use super::defined;
use super::eval_metric::{BoundEvalMetric, EvalMetric};
use super::segments::Segment;
use crate::error::Result;
use crate::job::Cancel;
use crate::metric::Metric;
use crate::metric::concordance::concordance;
use crate::metric::listwise::ListwiseMetric;
use crate::metric::terms::{RowTerm, TermKind};
use crate::model::Ensemble;
use crate::model::tables::Table;
use crate::numeric::exact_sum::ExactSum;
use crate::objective::Objective;
use crate::objective::rows::RowBlock;
use crate::objective::sorted_rows::{SortedRows, weighted_mean};
use crate::train::metrics::{MetricSource, from_mean};

/// A metric's value for one output, or for all of several. NaN where it is not defined.
type OutputValue = (Option<usize>, f64);

/// A row for each metric and output.
pub(super) fn table(
    model: &Ensemble,
    bound_metrics: &[BoundEvalMetric],
    segment: Option<Segment>,
    cancel: &Cancel,
) -> Result<RecordBatch> {
    let (mut lines, outputs) = (Vec::new(), model.output_names());
    for (segment, bound) in
        segment.iter().flat_map(|it| bound_metrics.iter().map(move |bound| (it, bound)))
    {
        cancel.check()?;
        lines.extend(
            readings(bound, &model.objective, segment)?.into_iter().map(|it| (bound.measure, it)),
        );
    }
    Table::new(lines)
        .text("output", |(_, (output, _))| output.map(|output| &outputs[output]))?
        .count("rows", |_| Some(segment.as_ref()?.sample.labels.len()))
        .text("metric", |(measure, _)| Some(measure.to_string()))?
        .number("value", |(_, (_, value))| defined(*value))
        .finish()
}

fn readings(
    bound: &BoundEvalMetric,
    objective: &Objective,
    segment: &Segment,
) -> Result<Vec<OutputValue>> {
    let each = of_each_output(bound, objective, segment)?;
    if segment.outputs == 1 {
        let value = match each.first() {
            Some(&value) => Some(value),
            None => overall(bound, objective, segment, &each)?,
        };
        return Ok(Vec::from_iter(value.map(|value| (Some(0), value))));
    }
    let all = overall(bound, objective, segment, &each)?.map(|value| (None, value));
    Ok(all.into_iter().chain(each.iter().enumerate().map(|(k, &value)| (Some(k), value))).collect())
}

/// Empty for a metric that has only one value.
fn of_each_output(
    bound: &BoundEvalMetric,
    objective: &Objective,
    segment: &Segment,
) -> Result<Vec<f64>> {
    let (sample, outputs) = (&segment.sample, 0..segment.outputs);
    let of_classes = |rate: fn(&ClassWeights) -> f64| {
        let tallies = ClassWeights::by_class(segment);
        outputs.clone().map(|output| rate(&tallies[segment.class_of(output)])).collect()
    };
    Ok(match (bound.measure, &bound.source, objective) {
        (EvalMetric::Precision, ..) => of_classes(ClassWeights::precision),
        (EvalMetric::Recall, ..) => of_classes(ClassWeights::recall),
        (EvalMetric::F1, ..) => of_classes(ClassWeights::f1),
        (EvalMetric::Fpr, ..) => of_classes(ClassWeights::false_positive_rate),
        (EvalMetric::SelectionRate, ..) => of_classes(ClassWeights::selection_rate),
        (EvalMetric::Ks, ..) => outputs.map(|output| classes::ks(segment, output)).collect(),
        (EvalMetric::Gini, ..) => outputs.map(|output| gini(objective, segment, output)).collect(),
        (EvalMetric::Coverage, ..) => {
            outputs.map(|output| mean(segment, output, |y, p| f64::from(y <= p))).collect()
        }
        (EvalMetric::Watched(Metric::Quantile), _, Objective::Quantile { levels }) => {
            let pinball = |(output, &level)| {
                let term = RowTerm { kind: TermKind::Pinball, constants: vec![level] };
                term_mean(&term, sample, &[segment.rows(output).map(|row| row.1).collect()])
            };
            levels.iter().enumerate().map(pinball).collect()
        }
        (_, Some(MetricSource::Listwise(ListwiseMetric::AreaUnderCurve(area))), _)
            if segment.outputs > 1 =>
        {
            area.of_classes(sample, &segment.scores)?
        }
        _ => Vec::new(),
    })
}

/// `each` is the metric's value for each output.
fn overall(
    bound: &BoundEvalMetric,
    objective: &Objective,
    segment: &Segment,
    each: &[f64],
) -> Result<Option<f64>> {
    let Segment { sample, scores, outputs, .. } = segment;
    let share_predicted = |rightly: bool| {
        let rows = sample.labels.iter().zip(&segment.predicted);
        let matches = rows.map(|(&label, &class)| f64::from((label == class as f64) == rightly));
        weighted_mean(matches.zip(sample.weights.iter().copied()))
    };
    Ok(Some(match (bound.measure, &bound.source) {
        // These follow the threshold of the predictions.
        (EvalMetric::Accuracy, _) => share_predicted(true),
        (EvalMetric::Watched(Metric::Error(0.5) | Metric::MultiError), _)
            if objective.classifies() =>
        {
            share_predicted(false)
        }
        (_, Some(MetricSource::Listwise(ListwiseMetric::AreaUnderCurve(area)))) => {
            area.of(sample, scores, |score| score)?
        }
        (_, Some(MetricSource::Listwise(metric))) => metric.of(sample, scores)?,
        (EvalMetric::Watched(metric), Some(MetricSource::Term(term))) => {
            let of_output = |output| scores[output..].iter().step_by(*outputs).copied().collect();
            let margins: Vec<_> = (0..*outputs).map(of_output).collect();
            let sizes = sample.labels.iter().chain(&segment.responses).map(|value| value.abs());
            let term = term.clone().for_values_up_to(sizes.fold(0.0, f64::max));
            from_mean(metric, term_mean(&term, sample, &margins), *outputs)
        }
        (
            EvalMetric::Precision
            | EvalMetric::Recall
            | EvalMetric::F1
            | EvalMetric::Fpr
            | EvalMetric::Ks
            | EvalMetric::Gini,
            _,
        ) => weighted_mean(each.iter().filter_map(|&value| Some((defined(value)?, 1.0)))),
        (EvalMetric::Brier, _) => {
            let of_output = |output| {
                let class = segment.class_of(output) as f64;
                mean(segment, output, |y, p| (p - f64::from(y == class)).powi(2))
            };
            (0..*outputs).map(of_output).sum::<f64>() / if *outputs == 2 { 2.0 } else { 1.0 }
        }
        (EvalMetric::R2, _) if sample.labels.iter().all(|&label| label == sample.labels[0]) => {
            f64::NAN
        }
        (EvalMetric::R2, _) => {
            let centre = mean(segment, 0, |y, _| y);
            let variance = mean(segment, 0, |y, _| (y - centre).powi(2));
            1.0 - mean(segment, 0, |y, p| (y - p).powi(2)) / variance
        }
        (EvalMetric::Bias, _) => mean(segment, 0, |y, p| p - y),
        (EvalMetric::Wape, _) => {
            let size = Some(mean(segment, 0, |y, _| y.abs())).filter(|&size| size > 0.0);
            size.map_or(f64::NAN, |size| mean(segment, 0, |y, p| (y - p).abs()) / size)
        }
        (EvalMetric::Smape, _) => {
            mean(
                segment,
                0,
                |y, p| if y == p { 0.0 } else { 2.0 * (y - p).abs() / (y.abs() + p.abs()) },
            )
        }
        (EvalMetric::PoissonDeviance, _) => mean(segment, 0, |y, p| deviance(y, p, 1.0)),
        (EvalMetric::TweedieDeviance, _) => {
            let &Objective::Tweedie { variance_power } = objective else { return Ok(None) };
            mean(segment, 0, |y, p| deviance(y, p, variance_power))
        }
        (EvalMetric::Concordance, _) => {
            // Cox predicts a hazard, and the others a time.
            let sign = if *objective == Objective::Cox { 1.0 } else { -1.0 };
            concordance(sample, &Vec::from_iter(scores.iter().map(|score| sign * score)))
        }
        _ => return Ok(None),
    }))
}

/// The area between the diagonal and the labels' Lorenz curve in the order of the predictions, over that in
/// their own order. For a class, it is twice the AUC less 1.
fn gini(objective: &Objective, segment: &Segment, output: usize) -> f64 {
    let class = objective.classifies().then(|| segment.class_of(output) as f64);
    let outcome = |(y, p, weight)| (class.map_or(y, |class| f64::from(y == class)), p, weight);
    let mut rows = Vec::from_iter(segment.rows(output).map(outcome));
    if rows.iter().all(|row| row.0 == rows[0].0) {
        return f64::NAN;
    }
    let total: f64 = rows.iter().map(|row| row.2).sum();
    let mut area = |order: fn(&(f64, f64, f64)) -> f64| {
        rows.par_sort_by(|a, b| order(a).total_cmp(&order(b)));
        let (mut area, mut below) = (0.0, 0.0);
        for tied in rows.chunk_by(|a, b| order(a) == order(b)) {
            let weight: f64 = tied.iter().map(|row| row.2).sum();
            area +=
                tied.iter().map(|row| row.0 * row.2).sum::<f64>() * (2.0 * below + weight - total);
            below += weight;
        }
        area
    };
    area(|row| row.1) / area(|row| row.0)
}

/// The weighted mean of `term(label, response)`.
fn mean(segment: &Segment, output: usize, term: impl Fn(f64, f64) -> f64) -> f64 {
    weighted_mean(segment.rows(output).map(|(y, p, weight)| (term(y, p), weight)))
}

/// Summed as a back end sums it. `margins` is by output.
fn term_mean(term: &RowTerm, sample: &SortedRows, margins: &[Vec<f64>]) -> f64 {
    let weights: Vec<f32> = sample.weights.iter().map(|&weight| weight as f32).collect();
    let margins: Vec<&[f64]> = margins.iter().map(Vec::as_slice).collect();
    let mut values = vec![0.0; weights.len()];
    term.values(
        &RowBlock {
            labels: &sample.labels,
            uppers: &sample.uppers,
            weights: &weights,
            margins: &margins,
        },
        &mut values,
    );
    let total = |values: &[f32]| {
        let mut sum = ExactSum::default();
        values.iter().for_each(|&value| sum.add(value));
        sum.value()
    };
    total(&values) / total(&weights) / term.factor()
}

/// The Tweedie deviance, for a power from 1 (Poisson) to under 2. NaN unless `mean` is positive.
fn deviance(label: f64, mean: f64, power: f64) -> f64 {
    if mean <= 0.0 {
        return f64::NAN;
    }
    let rise = |exponent: f64| match exponent {
        0.0 => libm::log(label / mean),
        _ => (libm::pow(label, exponent) - libm::pow(mean, exponent)) / exponent,
    };
    2.0 * (if label > 0.0 { label * rise(1.0 - power) } else { 0.0 } - rise(2.0 - power))
}
