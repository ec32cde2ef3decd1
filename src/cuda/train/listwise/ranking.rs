//! Ranking's gradients and metrics: kernels/cuda/ranking.cu.

use std::sync::Arc;

use bytemuck::NoUninit;

use super::columns::Columns;
use super::sort::Sorter;
use crate::backend::train::ListwiseJob;
use crate::cuda::runtime::{Address, Buffer, Grid, Kernel, Program, Stream};
use crate::cuda::train::page::address_of;
use crate::error::Result;
use crate::job::Pending;
use crate::labels::host::HostRows;
use crate::metric::listwise::ListwiseMetric;
use crate::objective::listwise::ListwiseLoss;
use crate::objective::ranking::{LambdaRank, RankMetric, discount, group_weights, row_gains};
use crate::objective::sorted_rows::weighted_mean;

const MOST_THREADS: usize = 128;
const WARP: usize = 32;

/// In a group of up to so many rows, a row finds its rank by looking at all the others.
const COUNTED_ROWS: usize = 512;

/// A row finds its drawn pairs by looking at all that were drawn in its group. Beyond this many, the
/// host is faster.
const MOST_DRAWN_PAIRS: usize = 1 << 14;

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
    ranked: Buffer<u32>,
    scores: Buffer<f64>,
    /// Each group's weight in a metric.
    weights: Arc<[f64]>,
    /// For each of the job's metrics, its measure if it is one of ranking.
    metrics: Vec<Option<Measure>>,
    objective: Option<Objective>,
    /// Only if some group is too large for counting ranks.
    sorter: Option<Sorter>,
    /// The threads of the block that owns a group.
    threads: usize,
    stream: Stream,
    kernels: [Kernel; 5],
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
    drawn_pairs(job.loss).is_none_or(|pairs| largest_group(job.sets[0]) <= MOST_DRAWN_PAIRS / pairs)
}

pub(super) fn row_bytes(job: &ListwiseJob) -> usize {
    let partners = drawn_pairs(job.loss).map_or(0, |pairs| pairs.min(MOST_DRAWN_PAIRS) + 1);
    4 * (2 + partners) + 8 * (5 + job.metrics.len()) + size_of::<Ranked>()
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
                Some(stream.upload(&row_gains(&rows.sample, exponential_gain, top, otherwise)?)?)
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
        let (largest, sorter) = (largest_group(rows), || Sorter::new(stream, &sample.runs));
        let pairs: usize = sample.runs.iter().map(|run| run.len().pow(2)).sum();
        Ok(Self {
            sorter: (largest > COUNTED_ROWS).then(sorter).transpose()?,
            // As many as the mean row's group has rows.
            threads: (pairs / count.max(1)).next_multiple_of(WARP).clamp(WARP, MOST_THREADS),
            starts: super::starts(stream, &sample.runs)?,
            positions: super::positions(stream, rows)?,
            labels: stream.upload(&sample.labels)?,
            discounts: stream.upload(&Vec::from_iter((0..largest).map(discount)))?,
            ranked: stream.alloc(count)?,
            scores: stream.alloc(count)?,
            weights: sample.run_weights().into(),
            metrics: metrics.iter().map(measure).collect::<Result<_>>()?,
            objective,
            stream: stream.clone(),
            kernels: [
                kernel("count_ranks")?,
                kernel("key_rows")?,
                kernel("take_ranks")?,
                kernel("rank_gradients")?,
                kernel("measure_groups")?,
            ],
        })
    }

    fn view(&self) -> GroupsView {
        GroupsView {
            starts: self.starts.address(),
            positions: self.positions.address(),
            labels: self.labels.address(),
            discounts: self.discounts.address(),
            ranked: self.ranked.address(),
            scores: self.scores.address(),
        }
    }

    fn find_ranks(&self, margins: Address) -> Result<()> {
        let ([count_ranks, key, take, ..], stream, view) =
            (self.kernels, &self.stream, self.view());
        let Some(sorter) = &self.sorter else {
            let grid = Grid::new(self.weights.len(), self.threads);
            // SAFETY: as the kernel declares; every position is a row of the margins.
            return unsafe { stream.launch(count_ranks, grid, &[&view, &margins]) };
        };
        let (items, count) = (sorter.input(), self.positions.len() as u32);
        let grid = Grid::covering(self.positions.len(), MOST_THREADS);
        stream.begin_run();
        // SAFETY: as the kernels declare; every position is a row of the margins, and has an item.
        unsafe {
            stream.launch(key, grid, &[&view, &margins, &0_u32, &items, &count])?;
            sorter.sort_keys()?;
            stream.launch(key, grid, &[&view, &margins, &1_u32, &items, &count])?;
            stream.launch(take, grid, &[&view, &margins, &sorter.sort()?, &count])?;
        }
        stream.end_run()
    }

    /// Ranks the rows by the margins. If there is an objective and a `next_round`, `columns` get its
    /// gradients.
    pub fn rank(&self, columns: Columns, next_round: Option<usize>) -> Result<()> {
        self.find_ranks(columns.margins)?;
        let (gradients, stream, view) = (self.kernels[3], &self.stream, self.view());
        let tile_bytes = WARP * (self.threads + 1) * size_of::<[f32; 2]>();
        let grid = Grid::new(self.weights.len(), self.threads).shared(tile_bytes);
        let Some((own, round)) = self.objective.as_ref().zip(next_round) else { return Ok(()) };
        let (partners, key) = (address_of(&own.partners), own.rule.key(round));
        let pairs = Pairs { partners, key, count: own.rule.pairs as u64 };
        let (quality, gains) = (own.measure.quality, own.measure.values(self));
        let [weights, ranks, out] = [own.weights.address(), own.ranks.address(), columns.gradients];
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
        let (grid, Measure { quality, top, .. }) =
            (Grid::covering(weights.len() * WARP, MOST_THREADS), own);
        let (view, values, to) = (self.view(), own.values(self), out.address());
        // SAFETY: as the kernel declares; `out` has a value for each group.
        unsafe {
            stream.launch(self.kernels[4], grid, &[&view, &count, quality, top, &values, &to])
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
    struct GroupsView as Groups { starts, positions, labels, discounts, ranked, scores }
    struct Pairs { partners, key, count }
    enum Quality in "" { Equal, Ndcg, AveragePrecision, Precision }
    const MOST_THREADS => "MOST_THREADS";
    const WARP => "WARP";
    const COUNTED_ROWS => "COUNTED_ROWS";
    const size_of::<Ranked>() => "sizeof(Ranked)";
}
