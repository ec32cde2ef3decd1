//! Ranking's gradients and metrics: kernels/cuda/ranking.cu.

use std::sync::Arc;

use bytemuck::NoUninit;
use rayon::prelude::*;

use crate::backend::train::ListwiseJob;
use crate::cuda::runtime::{Address, Buffer, Grid, Kernel, Program, Stream};
use crate::cuda::train::page::{Page, address_of};
use crate::error::Result;
use crate::job::Pending;
use crate::labels::host::HostRows;
use crate::metric::listwise::ListwiseMetric;
use crate::objective::listwise::ListwiseLoss;
use crate::objective::ranking::{LambdaRank, RankMetric, discount, group_weights, row_gains};
use crate::objective::sorted_rows::weighted_mean;

const THREADS: usize = 128;

/// A row finds its rank by looking at all of its group, and its pairs by looking at all that were drawn
/// there. Beyond this many, the host is faster.
const MOST_GROUP_ROWS: usize = 1 << 14;

/// `Ranked` in kernels/cuda/ranking.cu.
type Ranked = [f64; 5];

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

/// `Pairs` in kernels/cuda/ranking.cu.
#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
struct Pairs {
    partners: Address,
    key: u64,
    count: u64,
}

/// The groups of the training or the validation rows.
pub(super) struct Groups {
    starts: Buffer<u32>,
    positions: Buffer<u32>,
    labels: Buffer<f64>,
    discounts: Buffer<f64>,
    keys: Buffer<u64>,
    ranked: Buffer<u32>,
    scores: Buffer<f64>,
    /// Each group's weight in a metric.
    weights: Arc<[f64]>,
    /// For each of the job's metrics, its measure if it is one of ranking.
    metrics: Vec<Option<Measure>>,
    objective: Option<Objective>,
    stream: Stream,
    kernels: [Kernel; 3],
}

/// A metric, or what weighs an objective's pairs.
struct Measure {
    quality: Quality,
    top: u32,
    /// For NDCG, each row's relative gain.
    gains: Option<Buffer<f64>>,
}

struct Objective {
    rule: LambdaRank,
    measure: Measure,
    weights: Buffer<f64>,
    ranks: Buffer<Ranked>,
    /// Room for the pairs, if they are drawn.
    partners: Option<Buffer<u32>>,
}

/// The pairs that `loss` draws for each row, if it draws them.
fn drawn_pairs(loss: Option<ListwiseLoss>) -> Option<usize> {
    match loss? {
        ListwiseLoss::Ranking(rule) if rule.top().is_none() => Some(rule.pairs),
        _ => None,
    }
}

fn largest_group(rows: &HostRows) -> usize {
    rows.sample.runs.iter().map(|run| run.len()).max().unwrap_or(0)
}

/// Whether the card ranks the groups of `job` faster than the host.
pub(super) fn suits(job: &ListwiseJob) -> bool {
    let most = MOST_GROUP_ROWS / drawn_pairs(job.loss).unwrap_or(1);
    job.sets.iter().all(|rows| largest_group(rows) <= most)
}

pub(super) fn row_bytes(job: &ListwiseJob) -> usize {
    let partners = drawn_pairs(job.loss).map_or(0, |pairs| pairs.min(MOST_GROUP_ROWS) + 1);
    4 * (2 + partners) + 8 * (4 + job.metrics.len()) + size_of::<Ranked>()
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
    pub fn new(
        stream: &Stream,
        rows: &HostRows,
        loss: Option<ListwiseLoss>,
        metrics: &[ListwiseMetric],
    ) -> Result<Self> {
        let (sample, count) = (&rows.sample, rows.positions.len());
        let measure = |metric: &_| match *metric {
            ListwiseMetric::Ranking(metric, top) => {
                Measure::new(stream, rows, (Some(metric), top), f64::NAN).map(Some)
            }
            _ => Ok(None),
        };
        let objective = match loss {
            Some(ListwiseLoss::Ranking(rule)) => Some(Objective {
                rule,
                measure: Measure::new(stream, rows, (rule.quality, rule.top()), 0.0)?,
                weights: stream.upload(&group_weights(sample))?,
                ranks: stream.alloc(count)?,
                partners: drawn_pairs(loss).map(|it| stream.alloc(count * (it + 1))).transpose()?,
            }),
            _ => None,
        };
        let kernel = |name| stream.gpu().kernel(&program(), name);
        Ok(Self {
            starts: super::starts(stream, &sample.runs)?,
            positions: super::positions(stream, rows)?,
            labels: stream.upload(&sample.labels)?,
            discounts: stream.upload(&Vec::from_iter((0..largest_group(rows)).map(discount)))?,
            keys: stream.alloc(count)?,
            ranked: stream.alloc(count)?,
            scores: stream.alloc(count)?,
            weights: sample.runs.par_iter().map(|run| sample.run_weight(run)).collect(),
            metrics: metrics.iter().map(measure).collect::<Result<_>>()?,
            objective,
            stream: stream.clone(),
            kernels: [kernel("rank_rows")?, kernel("rank_gradients")?, kernel("measure_groups")?],
        })
    }

    fn view(&self) -> GroupsView {
        GroupsView {
            starts: self.starts.address(),
            positions: self.positions.address(),
            labels: self.labels.address(),
            discounts: self.discounts.address(),
            keys: self.keys.address(),
            ranked: self.ranked.address(),
            scores: self.scores.address(),
        }
    }

    /// Ranks the rows by the margins of `page`. If there is an objective and a `next_round`, the page
    /// gets its gradients.
    pub fn rank(&self, page: &Page, next_round: Option<usize>) -> Result<()> {
        let ([rank, gradients, _], stream) = (self.kernels, &self.stream);
        let (view, grid) = (self.view(), Grid::new(self.weights.len(), THREADS));
        // SAFETY: as the kernel declares; every position is a row of the page.
        unsafe { stream.launch(rank, grid, &[&view, &page.margins.address()]) }?;
        let Some((own, round)) = self.objective.as_ref().zip(next_round) else { return Ok(()) };
        let (partners, key) = (address_of(&own.partners), own.rule.key(round));
        let pairs = Pairs { partners, key, count: own.rule.pairs as u64 };
        let (quality, gains) = (own.measure.quality, own.measure.values(self));
        let [weights, ranks, out] =
            [own.weights.address(), own.ranks.address(), page.gradients.address()];
        // SAFETY: as the kernel declares.
        unsafe {
            stream.launch(
                gradients,
                grid,
                &[&view, &quality, &pairs, &gains, &weights, &ranks, &out],
            )
        }
    }

    /// The value of the job's metric at this position, by the last ranks. It comes back on `results`.
    pub fn measure(&self, metric: usize, results: &Stream) -> Result<Pending<f64>> {
        let own = self.metrics[metric].as_ref().expect("the metric is one of ranking");
        let (stream, weights) = (&self.stream, self.weights.clone());
        let (out, count) = (stream.alloc::<f64>(weights.len())?, weights.len() as u32);
        let (grid, Measure { quality, top, .. }) = (Grid::covering(weights.len(), THREADS), own);
        let (view, values, to) = (self.view(), own.values(self), out.address());
        // SAFETY: as the kernel declares; `out` has a value for each group.
        unsafe {
            stream.launch(self.kernels[2], grid, &[&view, &count, quality, top, &values, &to])
        }?;
        Ok(out.collect_on(results)?.map(move |by_group| {
            // A group with no relevant row cannot be ordered badly.
            let values = by_group.iter().map(|&value| if value.is_nan() { 1.0 } else { value });
            weighted_mean(values.zip(weights.iter().copied()))
        }))
    }
}

#[cfg(test)]
crate::shared_with_kernels! { "ranking.cu";
    struct GroupsView as Groups { starts, positions, labels, discounts, keys, ranked, scores }
    struct Pairs { partners, key, count }
    enum Quality in "" { Equal, Ndcg, AveragePrecision, Precision }
    const THREADS => "THREADS";
    const size_of::<Ranked>() => "sizeof(Ranked)";
}
