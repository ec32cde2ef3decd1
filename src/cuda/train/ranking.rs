//! Ranking's gradients and metrics: kernels/cuda/ranking.cu.

use bytemuck::NoUninit;

use super::page::Page;
use crate::backend::train::RankingJob;
use crate::cuda::runtime::{Address, Buffer, Grid, Kernel, Program, Stream};
use crate::error::Result;
use crate::job::Pending;
use crate::labels::host::HostRows;
use crate::objective::ranking::{LambdaRank, RankMetric, discount, group_weights, row_gains};
use crate::objective::sorted_rows::weighted_mean;

const THREADS: usize = 128;

/// A row finds its rank by looking at all of its group. Beyond this many, the host's sort is faster.
const MOST_GROUP_ROWS: usize = 1 << 14;

/// `Ranked` in kernels/cuda/ranking.cu.
type Ranked = [f64; 6];

pub(super) fn program() -> Program {
    Program::new("ranking.cu")
}

/// `Quality` in kernels/cuda/ranking.cu.
#[derive(Clone, Copy, NoUninit)]
#[repr(u32)]
enum Quality {
    Equal,
    Ndcg,
    AveragePrecision,
    Precision,
}

impl From<RankMetric> for Quality {
    fn from(metric: RankMetric) -> Self {
        match metric {
            RankMetric::Ndcg { .. } => Self::Ndcg,
            RankMetric::AveragePrecision => Self::AveragePrecision,
            RankMetric::Precision => Self::Precision,
        }
    }
}

/// `Groups` in kernels/cuda/ranking.cu.
#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
struct GroupsView {
    starts: Address,
    positions: Address,
    labels: Address,
    discounts: Address,
    keys: Address,
    ranked: Address,
    scores: Address,
}

/// The groups of the training or the validation rows.
struct Groups {
    starts: Buffer<u32>,
    positions: Buffer<u32>,
    labels: Buffer<f64>,
    keys: Buffer<u64>,
    ranked: Buffer<u32>,
    scores: Buffer<f64>,
    /// Each group's weight in a metric.
    weights: Vec<f64>,
    metrics: Vec<Measure>,
}

/// A metric, or what weighs an objective's pairs.
struct Measure {
    quality: Quality,
    top: u32,
    /// For NDCG, each row's relative gain.
    gains: Option<Buffer<f64>>,
}

/// A ranking objective on the training rows.
struct Objective {
    measure: Measure,
    weights: Buffer<f64>,
    ranks: Buffer<Ranked>,
}

/// One training's groups, which lie in one page.
pub(super) struct Ranker {
    stream: Stream,
    kernels: [Kernel; 3],
    discounts: Buffer<f64>,
    sets: Vec<Groups>,
    objective: Option<Objective>,
}

impl Measure {
    /// `otherwise` is the gain of the rows of a group in which none is relevant.
    fn new(
        stream: &Stream,
        rows: &HostRows,
        (metric, top): (Option<RankMetric>, Option<usize>),
        otherwise: f64,
    ) -> Result<Self> {
        let top = top.unwrap_or(usize::MAX);
        let gains = match metric {
            Some(RankMetric::Ndcg { exponential_gain }) => {
                Some(stream.upload(&row_gains(&rows.sample, exponential_gain, top, otherwise))?)
            }
            _ => None,
        };
        let quality = metric.map_or(Quality::Equal, Quality::from);
        Ok(Self { quality, top: top.try_into().unwrap_or(u32::MAX), gains })
    }

    /// By row of `groups`, what the kernels weigh its rank by.
    fn values(&self, groups: &Groups) -> Address {
        self.gains.as_ref().unwrap_or(&groups.labels).address()
    }
}

impl Groups {
    fn new(stream: &Stream, rows: &HostRows, job: &RankingJob) -> Result<Self> {
        let (sample, count) = (&rows.sample, rows.positions.len());
        let starts = sample.runs.iter().map(|run| run.start as u32).chain([count as u32]);
        let metric = |&(metric, top): &_| Measure::new(stream, rows, (Some(metric), top), f64::NAN);
        Ok(Self {
            starts: stream.upload(&Vec::from_iter(starts))?,
            positions: stream
                .upload(&Vec::from_iter(rows.positions.iter().map(|&it| it as u32)))?,
            labels: stream.upload(&sample.labels)?,
            keys: stream.alloc(count)?,
            ranked: stream.alloc(count)?,
            scores: stream.alloc(count)?,
            weights: sample.runs.iter().map(|run| sample.run_weight(run)).collect(),
            metrics: job.metrics.iter().map(metric).collect::<Result<_>>()?,
        })
    }

    fn view(&self, discounts: &Buffer<f64>) -> GroupsView {
        GroupsView {
            starts: self.starts.address(),
            positions: self.positions.address(),
            labels: self.labels.address(),
            discounts: discounts.address(),
            keys: self.keys.address(),
            ranked: self.ranked.address(),
            scores: self.scores.address(),
        }
    }
}

impl Ranker {
    /// The ranker of `job`, unless it draws its pairs, has a very large group, or needs more than `room` bytes.
    pub fn new(stream: &Stream, job: &RankingJob, room: usize) -> Result<Option<Self>> {
        let runs = job.sets.iter().flat_map(|rows| &rows.sample.runs);
        let (rows, largest) =
            runs.fold((0, 0), |(rows, most), run| (rows + run.len(), run.len().max(most)));
        let row_bytes = 4 + 4 + 8 * (4 + job.metrics.len()) + size_of::<Ranked>();
        let draws_pairs = job.objective.is_some_and(|objective| objective.top().is_none());
        if draws_pairs || largest > MOST_GROUP_ROWS || rows * row_bytes > room {
            return Ok(None);
        }
        let objective = |objective: LambdaRank| -> Result<_> {
            let rows = job.sets[0];
            Ok(Objective {
                measure: Measure::new(stream, rows, (objective.quality, objective.top()), 0.0)?,
                weights: stream.upload(&group_weights(&rows.sample))?,
                ranks: stream.alloc(rows.positions.len())?,
            })
        };
        let kernel = |name| stream.gpu().kernel(&program(), name);
        Ok(Some(Self {
            stream: stream.clone(),
            kernels: [kernel("rank_rows")?, kernel("rank_gradients")?, kernel("measure_groups")?],
            discounts: stream.upload(&Vec::from_iter((0..largest).map(discount)))?,
            sets: job
                .sets
                .iter()
                .map(|rows| Groups::new(stream, rows, job))
                .collect::<Result<_>>()?,
            objective: job.objective.map(objective).transpose()?,
        }))
    }

    /// Ranks the rows by the margins of `page` and, if it `takes_gradients`, gives the page the
    /// objective's. The result, which comes back on `results`, is each metric's value on each set of rows.
    pub fn rank(
        &self,
        page: &Page,
        takes_gradients: bool,
        results: &Stream,
    ) -> Result<Pending<Vec<Vec<f64>>>> {
        let ([rank, gradients, measure], stream) = (self.kernels, &self.stream);
        let mut measured = Vec::new();
        for (number, groups) in self.sets.iter().enumerate() {
            let (view, count) = (groups.view(&self.discounts), groups.weights.len());
            let by_group = Grid::new(count, THREADS);
            // SAFETY: as the kernel declares; every position is a row of the page.
            unsafe { stream.launch(rank, by_group, &[&view, &page.margins.address()]) }?;
            if let Some(own) = self.objective.as_ref().filter(|_| takes_gradients && number == 0) {
                let (Measure { quality, top, .. }, gains) =
                    (&own.measure, own.measure.values(groups));
                let [weights, ranks, out] =
                    [own.weights.address(), own.ranks.address(), page.gradients.address()];
                // SAFETY: as the kernel declares.
                unsafe {
                    stream.launch(
                        gradients,
                        by_group,
                        &[&view, quality, top, &gains, &weights, &ranks, &out],
                    )
                }?;
            }
            let out = stream.alloc::<f64>(groups.metrics.len() * count)?;
            for (at, own) in groups.metrics.iter().enumerate() {
                let (grid, values) = (Grid::covering(count, THREADS), own.values(groups));
                // SAFETY: as the kernel declares; `out` has a value for each metric and group.
                unsafe {
                    stream.launch(
                        measure,
                        grid,
                        &[
                            &view,
                            &(count as u32),
                            &own.quality,
                            &own.top,
                            &values,
                            &out.at(at * count),
                        ],
                    )
                }?;
            }
            measured.push((out, groups.weights.clone()));
        }
        let (done, results, metrics) =
            (stream.mark()?, results.clone(), self.sets[0].metrics.len());
        Ok(Pending::new(move || {
            done.wait()?;
            let mut values = vec![Vec::new(); metrics];
            for (out, weights) in measured {
                let by_group = out.to_vec_on(&results, out.len())?;
                for (values, own) in values.iter_mut().zip(by_group.chunks(weights.len())) {
                    // A group with no relevant row cannot be ordered badly.
                    let own = own.iter().map(|&value| if value.is_nan() { 1.0 } else { value });
                    values.push(weighted_mean(own.zip(weights.iter().copied())));
                }
            }
            Ok(values)
        }))
    }
}

#[cfg(test)]
crate::shared_with_kernels! { "ranking.cu";
    struct GroupsView as Groups { starts, positions, labels, discounts, keys, ranked, scores }
    enum Quality in "" { Equal, Ndcg, AveragePrecision, Precision }
    const THREADS => "THREADS";
    const size_of::<Ranked>() => "sizeof(Ranked)";
}
