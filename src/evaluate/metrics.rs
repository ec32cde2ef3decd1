//! The table of metrics.

use arrow::array::RecordBatch;
use rayon::prelude::*;

use super::classes::Tally;
use super::defined;
use super::eval_metric::{Measure, Meter};
use super::segments::{Judged, Segment, Segments};
use crate::error::Result;
use crate::job::Cancel;
use crate::metric::Metric;
use crate::metric::auc::class_points;
use crate::metric::concordance::concordance;
use crate::metric::terms::{RowTerm, TermKind};
use crate::model::Ensemble;
use crate::model::tables::Table;
use crate::numeric::exact_sum::ExactSum;
use crate::objective::Objective;
use crate::objective::rows::Rows;
use crate::objective::sorted_rows::{Sample, weighted_mean};
use crate::train::metrics::{HostMetric, Source, from_mean};

/// A metric's value for one output, or for all of several. NaN where it is not defined.
type Reading = (Option<usize>, f64);

struct Line {
    segment: usize,
    rows: usize,
    measure: Measure,
    reading: Reading,
}

/// The segments' columns, and then `output`, `rows`, `metric` and `value`.
pub(super) fn table(
    model: &Ensemble,
    meters: &[Meter],
    judged: Option<&Judged>,
    segments: Segments,
    cancel: &Cancel,
) -> Result<RecordBatch> {
    let lines_of = |(segment, rows): (usize, &Vec<usize>)| {
        let Some(judged) = judged else { return Ok(Vec::new()) };
        let (scored, mut lines) = (judged.segment(rows.par_iter().copied()), Vec::new());
        for meter @ &Meter { measure, .. } in meters {
            cancel.check()?;
            let readings = readings(meter, &model.objective, &scored).into_iter();
            lines.extend(readings.map(|reading| Line {
                segment,
                rows: rows.len(),
                measure,
                reading,
            }));
        }
        Ok(lines)
    };
    let lines: Result<Vec<_>> = segments.rows.par_iter().enumerate().map(lines_of).collect();
    let (mut table, outputs) = (Table::new(lines?.into_iter().flatten()), model.output_names());
    for (name, values) in &segments.values {
        table = table.picked(name, values, |line| line.segment)?;
    }
    table
        .text("output", |line| line.reading.0.map(|output| &outputs[output]))?
        .count("rows", |line| Some(line.rows))
        .text("metric", |line| Some(line.measure.to_string()))?
        .number("value", |line| defined(line.reading.1))
        .finish()
}

fn readings(meter: &Meter, objective: &Objective, segment: &Segment) -> Vec<Reading> {
    let each = of_each_output(meter, objective, segment);
    if segment.outputs == 1 {
        let value = each.first().copied().or_else(|| overall(meter, objective, segment, &each));
        return Vec::from_iter(value.map(|value| (Some(0), value)));
    }
    let all = overall(meter, objective, segment, &each).map(|value| (None, value));
    all.into_iter().chain(each.iter().enumerate().map(|(k, &value)| (Some(k), value))).collect()
}

/// Empty for a metric that has only one value.
fn of_each_output(meter: &Meter, objective: &Objective, segment: &Segment) -> Vec<f64> {
    let (sample, outputs) = (&segment.sample, 0..segment.outputs);
    let of_classes = |rate: fn(&Tally) -> f64| {
        let tallies = Tally::by_class(segment);
        outputs.clone().map(|output| rate(&tallies[segment.class_of(output)])).collect()
    };
    match (meter.measure, &meter.source, objective) {
        (Measure::Precision, ..) => of_classes(Tally::precision),
        (Measure::Recall, ..) => of_classes(Tally::recall),
        (Measure::F1, ..) => of_classes(Tally::f1),
        (Measure::Coverage, ..) => {
            outputs.map(|output| mean(segment, output, |y, p| f64::from(y <= p))).collect()
        }
        (Measure::Watched(Metric::Quantile), _, Objective::Quantile { levels }) => {
            let pinball = |(output, &level)| {
                let term = RowTerm { kind: TermKind::Pinball, constants: vec![level] };
                term_mean(&term, sample, &[segment.rows(output).map(|row| row.1).collect()])
            };
            levels.iter().enumerate().map(pinball).collect()
        }
        (_, Some(Source::Host(HostMetric::Area(area))), _) if segment.outputs > 1 => {
            let points = |class| class_points(sample, &segment.responses, class, class);
            outputs.map(|class| area.under(points(class)).map_or(f64::NAN, |area| area.0)).collect()
        }
        _ => Vec::new(),
    }
}

/// `each` is the metric's value for each output.
fn overall(meter: &Meter, objective: &Objective, segment: &Segment, each: &[f64]) -> Option<f64> {
    let Segment { sample, scores, outputs, .. } = segment;
    let share_predicted = |rightly: bool| {
        let rows = sample.labels.iter().zip(&segment.predicted);
        let matches = rows.map(|(&label, &class)| f64::from((label == class as f64) == rightly));
        weighted_mean(matches.zip(sample.weights.iter().copied()))
    };
    Some(match (meter.measure, &meter.source) {
        // These follow the threshold of the predictions.
        (Measure::Accuracy, _) => share_predicted(true),
        (Measure::Watched(Metric::Error(0.5) | Metric::MultiError), _)
            if objective.classifies() =>
        {
            share_predicted(false)
        }
        (_, Some(Source::Host(metric))) => metric.of(sample, scores),
        (Measure::Watched(metric), Some(Source::Term(term))) => {
            let of_output = |output| scores[output..].iter().step_by(*outputs).copied().collect();
            let margins: Vec<_> = (0..*outputs).map(of_output).collect();
            from_mean(metric, term_mean(term, sample, &margins), *outputs)
        }
        (Measure::Precision | Measure::Recall | Measure::F1, _) => {
            weighted_mean(each.iter().filter_map(|&value| Some((defined(value)?, 1.0))))
        }
        (Measure::Brier, _) => {
            let of_output = |output| {
                let class = segment.class_of(output) as f64;
                mean(segment, output, |y, p| (p - f64::from(y == class)).powi(2))
            };
            (0..*outputs).map(of_output).sum::<f64>() / if *outputs == 2 { 2.0 } else { 1.0 }
        }
        (Measure::R2, _) if sample.labels.iter().all(|&label| label == sample.labels[0]) => {
            f64::NAN
        }
        (Measure::R2, _) => {
            let centre = mean(segment, 0, |y, _| y);
            let variance = mean(segment, 0, |y, _| (y - centre).powi(2));
            1.0 - mean(segment, 0, |y, p| (y - p).powi(2)) / variance
        }
        (Measure::Bias, _) => mean(segment, 0, |y, p| p - y),
        (Measure::PoissonDeviance, _) => mean(segment, 0, |y, p| deviance(y, p, 1.0)),
        (Measure::TweedieDeviance, _) => {
            let &Objective::Tweedie { variance_power } = objective else { return None };
            mean(segment, 0, |y, p| deviance(y, p, variance_power))
        }
        (Measure::Concordance, _) => {
            // Cox predicts a hazard, and the others a time.
            let sign = if *objective == Objective::Cox { 1.0 } else { -1.0 };
            concordance(sample, &Vec::from_iter(scores.iter().map(|score| sign * score)))
        }
        _ => return None,
    })
}

/// The weighted mean of `term(label, response)`.
fn mean(segment: &Segment, output: usize, term: impl Fn(f64, f64) -> f64) -> f64 {
    weighted_mean(segment.rows(output).map(|(y, p, weight)| (term(y, p), weight)))
}

/// Summed as a back end sums it. `margins` is by output.
fn term_mean(term: &RowTerm, sample: &Sample, margins: &[Vec<f64>]) -> f64 {
    let weights: Vec<f32> = sample.weights.iter().map(|&weight| weight as f32).collect();
    let margins: Vec<&[f64]> = margins.iter().map(Vec::as_slice).collect();
    let mut values = vec![0.0; weights.len()];
    term.values(
        &Rows { labels: &sample.labels, weights: &weights, margins: &margins },
        &mut values,
    );
    let total = |values: &[f32]| {
        let mut sum = ExactSum::default();
        values.iter().for_each(|&value| sum.add(value));
        sum.value()
    };
    total(&values) / total(&weights)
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
