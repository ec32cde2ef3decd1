//! What was predicted against what was observed, in buckets of the prediction.

use arrow::array::RecordBatch;
use rayon::prelude::*;

use super::segments::Segment;
use super::unsuited;
use crate::collective::Communicator;
use crate::error::{Result, bail};
use crate::labels::ranks::weighted_quantiles;
use crate::memory::Memory;
use crate::model::Ensemble;
use crate::model::tables::Table;
use crate::objective::names::named;
use crate::objective::sorted_rows::weighted_mean;
use crate::objective::{Link, Objective};

const MAX_BUCKETS: usize = 10_000;

/// The buckets of a calibration table.
#[derive(Clone, Copy, Debug)]
pub struct Buckets {
    /// The number of buckets.
    pub count: usize,
    /// Where their bounds lie: by default, uniform for probabilities and quantiles for anything else.
    pub spacing: Option<Spacing>,
}

/// How a calibration table spaces its buckets.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Spacing {
    /// Buckets of equal width: from 0 to 1 for probabilities, or else over the predictions' range.
    Uniform,
    /// Buckets with equal counts of rows, as far as ties allow.
    Quantile,
}

named!(Spacing, "strategy", "uniform" => Uniform, "quantile" => Quantile);

struct Bucket {
    output: usize,
    number: usize,
    bounds: [f64; 2],
    rows: usize,
    predicted: f64,
    observed: f64,
}

impl Buckets {
    /// A row for each output, and each bucket that is not empty.
    pub(super) fn table(self, model: &Ensemble, segment: Option<Segment>) -> Result<RecordBatch> {
        let (objective, count) = (&model.objective, self.count);
        if objective.ranks() || objective.is_survival() {
            return Err(unsuited("calibration", "a classifier or a regression", model));
        }
        if !(1..=MAX_BUCKETS).contains(&count) {
            bail!(Parameter, "buckets must be from 1 to {MAX_BUCKETS}, not {count}");
        }
        let mut buckets = Vec::new();
        if let Some(segment) = &segment {
            for output in 0..segment.outputs {
                buckets.extend(self.fill(objective, segment, output)?);
            }
        }
        let outputs = model.output_names();
        Table::new(buckets)
            .text("output", |bucket| Some(&outputs[bucket.output]))?
            .count("bucket", |bucket| Some(bucket.number))
            .number("lower", |bucket| Some(bucket.bounds[0]))
            .number("upper", |bucket| Some(bucket.bounds[1]))
            .count("rows", |bucket| Some(bucket.rows))
            .number("predicted", |bucket| Some(bucket.predicted))
            .number("observed", |bucket| Some(bucket.observed))
            .finish()
    }

    /// A bucket has its upper bound, and only the first has its lower one.
    fn fill(self, objective: &Objective, segment: &Segment, output: usize) -> Result<Vec<Bucket>> {
        let mut rows: Vec<_> = segment.rows(output).collect();
        rows.par_sort_by(|a, b| a.1.total_cmp(&b.1));
        let is_probability = matches!(objective.link(), Link::Sigmoid | Link::Softmax);
        let edges = self.edges(rows.len(), |row| rows[row].1, is_probability);
        let place = |prediction| edges[1..self.count].partition_point(|&edge| edge < prediction);

        let class = objective.classifies().then(|| segment.class_of(output) as f64);
        let outcome = |label: f64| class.map_or(label, |class| f64::from(label == class));
        let bucket = |rows: &[(f64, f64, f64)]| {
            let outcomes = rows.iter().map(|&(label, _, weight)| (outcome(label), weight));
            let observed = match objective {
                Objective::Quantile { levels } => weighted_quantiles(
                    Vec::from_iter(outcomes).into_par_iter(),
                    &levels[output..=output],
                    Communicator::LOCAL,
                    &Memory::default(),
                )?[0],
                _ => weighted_mean(outcomes),
            };
            let predicted = weighted_mean(rows.iter().map(|&(_, p, weight)| (p, weight)));
            let at = place(rows[0].1);
            let bounds = [edges[at], edges[at + 1]];
            Ok(Bucket { output, number: at + 1, bounds, rows: rows.len(), predicted, observed })
        };
        rows.chunk_by(|a, b| place(a.1) == place(b.1)).map(bucket).collect()
    }

    /// `sorted` gives the predictions of the `rows` in ascending order.
    fn edges(self, rows: usize, sorted: impl Fn(usize) -> f64, is_probability: bool) -> Vec<f64> {
        let count = self.count;
        let between = |low: f64, high: f64, parts: usize| match parts {
            0 => low,
            _ if parts == count => high,
            _ => low + (high - low) * parts as f64 / count as f64,
        };
        let edge = |edge: usize| match self.spacing {
            Some(Spacing::Uniform) | None if is_probability => between(0.0, 1.0, edge),
            Some(Spacing::Uniform) => between(sorted(0), sorted(rows - 1), edge),
            Some(Spacing::Quantile) | None => {
                let place = edge * (rows - 1);
                between(sorted(place / count), sorted(place.div_ceil(count)), place % count)
            }
        };
        (0..=count).map(edge).collect()
    }
}
