//! The listwise objectives and metrics of a training.

mod auc;
mod columns;
mod cox;
mod ranking;
mod running_sums;
mod sort;

use std::ops::Range;

use bytemuck::Pod;

use super::page::Page;
use crate::backend::train::ListwiseJob;
use crate::cuda::runtime::{Buffer, Stream};
use crate::error::Result;
use crate::job::Pending;
use crate::labels::host::HostRows;
use crate::metric::listwise::ListwiseMetric;
use crate::objective::listwise::ListwiseLoss;
use auc::Curves;
use columns::{Columns, JoinedPages};
use cox::RiskSets;
use ranking::Groups;

/// What the card keeps of the training or the validation rows, for each kind of work that the job has.
struct RowSet {
    curves: Option<Curves>,
    risks: Option<RiskSets>,
    groups: Option<Groups>,
}

pub(super) struct Listwise {
    sets: Vec<RowSet>,
    joined: Option<JoinedPages>,
    loss: Option<ListwiseLoss>,
    metrics: Vec<ListwiseMetric>,
}

/// Which kinds of work a job has.
struct Needs {
    curves: bool,
    risks: bool,
    groups: bool,
}

impl Needs {
    fn of(job: &ListwiseJob) -> Self {
        let has = |kind: fn(&ListwiseMetric) -> bool| job.metrics.iter().any(kind);
        Self {
            curves: has(|it| matches!(it, ListwiseMetric::AreaUnderCurve(_))),
            risks: has(|it| matches!(it, ListwiseMetric::Cox))
                || matches!(job.loss, Some(ListwiseLoss::Cox)),
            groups: has(|it| matches!(it, ListwiseMetric::Ranking(..)))
                || matches!(job.loss, Some(ListwiseLoss::Ranking(_))),
        }
    }
}

impl Listwise {
    /// `None` if `job` needs more than `room` bytes, or has a group whose pairs the host draws faster.
    pub fn new(
        stream: &Stream,
        job: &ListwiseJob,
        pages: &[Page],
        outputs: usize,
        room: usize,
    ) -> Result<Option<Self>> {
        let needs = Needs::of(job);
        let rows: usize = job.sets.iter().map(|rows| rows.positions.len()).sum();
        let row_bytes = usize::from(needs.curves) * auc::POINT_BYTES * outputs
            + usize::from(needs.risks) * cox::ROW_BYTES
            + usize::from(needs.groups) * ranking::row_bytes(job);
        let all_rows = pages.iter().map(Page::rows).sum();
        let joined_bytes = JoinedPages::row_bytes(pages, outputs).map(|each| each * all_rows);
        let bytes = rows.saturating_mul(row_bytes).saturating_add(joined_bytes.unwrap_or(0));
        let is_too_large = bytes > room || all_rows * outputs >= 1 << 31;
        if is_too_large || needs.groups && !ranking::suits(job) {
            return Ok(None);
        }
        let set = |(number, &rows): (usize, &&HostRows)| {
            let loss = job.loss.filter(|_| number == 0);
            let groups = || Groups::new(stream, rows, loss, &job.metrics);
            Ok(RowSet {
                curves: needs.curves.then(|| Curves::new(stream, rows, outputs)).transpose()?,
                risks: needs.risks.then(|| RiskSets::new(stream, rows)).transpose()?,
                groups: needs.groups.then(groups).transpose()?,
            })
        };
        let sets = job.sets.iter().enumerate().map(set).collect::<Result<_>>()?;
        let joined =
            joined_bytes.map(|_| JoinedPages::new(stream, all_rows, outputs)).transpose()?;
        Ok(Some(Self { sets, joined, loss: job.loss, metrics: job.metrics.clone() }))
    }

    /// Each metric's value on each set of rows, by the margins of `pages`. The values come back on
    /// `results`. If there is a `next_round`, the pages get its gradients.
    pub fn evaluate(
        &self,
        pages: &mut [Page],
        next_round: Option<usize>,
        results: &Stream,
    ) -> Result<Pending<Vec<Vec<f64>>>> {
        const KEPT: &str = "a set of rows keeps what each of the metrics needs";
        let columns = match &self.joined {
            Some(joined) => joined.gather(pages)?,
            None => Columns::of_page(&pages[0]),
        };
        let next_round = next_round.filter(|_| self.loss.is_some());
        let mut values = Vec::from_iter(self.metrics.iter().map(|_| Vec::new()));
        for (number, RowSet { curves, risks, groups }) in self.sets.iter().enumerate() {
            let round = next_round.filter(|_| number == 0);
            let sorted = curves.as_ref().map(|curves| curves.sort(columns)).transpose()?;
            groups.as_ref().map_or(Ok(()), |groups| groups.rank(columns, round))?;
            risks.as_ref().map_or(Ok(()), |risks| risks.sum(columns, round.is_some()))?;
            for (at, (metric, values)) in self.metrics.iter().zip(&mut values).enumerate() {
                values.push(match *metric {
                    ListwiseMetric::AreaUnderCurve(area) => {
                        sorted.as_ref().expect(KEPT).area(area, results)?
                    }
                    ListwiseMetric::Cox => risks.as_ref().expect(KEPT).loss(results)?,
                    ListwiseMetric::Ranking(..) => {
                        groups.as_ref().expect(KEPT).measure(at, results)?
                    }
                });
            }
        }
        next_round.and(self.joined.as_ref()).map_or(Ok(()), |joined| joined.scatter(pages))?;
        let wait = |of_sets: Vec<Pending<f64>>| of_sets.into_iter().map(Pending::wait).collect();
        Ok(Pending::new(move || values.into_iter().map(wait).collect()))
    }
}

/// By row of `rows`, its place among all rows.
fn positions(stream: &Stream, rows: &HostRows) -> Result<Buffer<u32>> {
    upload_each(stream, rows.positions.len(), |row| rows.positions[row] as u32)
}

/// Where each of some adjacent `ranges` starts, and where the last one ends.
fn starts(stream: &Stream, ranges: &[Range<usize>]) -> Result<Buffer<u32>> {
    let ends = ranges.iter().map(|range| range.end as u32);
    stream.upload(&Vec::from_iter([0].into_iter().chain(ends)))
}

fn upload_each<T: Pod>(
    stream: &Stream,
    count: usize,
    value: impl Fn(usize) -> T + Sync,
) -> Result<Buffer<T>> {
    let buffer = stream.alloc(count)?;
    buffer.write_with(0..count, |first, out| {
        (first..).zip(out).for_each(|(at, out)| *out = value(at));
    })?;
    Ok(buffer)
}

#[cfg(test)]
pub(super) fn programs() -> [crate::cuda::runtime::Program; 5] {
    [auc::program(), cox::program(), ranking::program(), running_sums::program(), sort::program()]
}
