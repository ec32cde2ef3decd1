//! The areas under the ROC and the precision-recall curves: kernels/cuda/auc.cu.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::NoUninit;
use rayon::prelude::*;

use super::columns::Columns;
use super::running_sums::RunningSums;
use super::sort::Sorter;
use crate::cuda::runtime::{Address, Buffer, Grid, Kernel, Program, Stream};
use crate::cuda::train::page::address_of;
use crate::error::Result;
use crate::job::Pending;
use crate::labels::host::HostRows;
use crate::metric::auc::{self, AreaUnderCurve, CurveSums};

const THREADS: usize = 256;

/// The points whose areas one thread sums.
const OWN_POINTS: usize = 8;

/// A point's two places in the sort, its two sums, and its row's position, label and weight.
pub(super) const POINT_BYTES: usize = 16 + 16 + 4 + 16;

pub(super) fn program() -> Program {
    Program::new("auc.cu")
}

/// `Rows` in kernels/cuda/auc.cu.
#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
struct Rows {
    positions: Address,
    classes: Address,
    weighted_labels: Address,
    per_unit: f64,
    count: u32,
    outputs: u32,
}

/// The curves of the training or the validation rows. They are taken on a stream of their own, while
/// the next trees grow.
pub(super) struct Curves {
    rows: Rows,
    points: Arc<[Range<usize>]>,
    sorter: Sorter,
    sums: RunningSums,
    _positions: Buffer<u32>,
    _classes: Option<Buffer<u8>>,
    _weighted_labels: Option<Buffer<[f64; 2]>>,
    stream: Stream,
    training: Stream,
    kernels: [Kernel; 3],
}

/// Curves whose points are in the order of one round's scores.
pub(super) struct SortedCurves<'a>(&'a Curves, Address);

impl Curves {
    /// `training` is the stream that changes the margins.
    pub fn new(training: &Stream, rows: &HostRows, outputs: usize) -> Result<Self> {
        let (stream, count) = (&training.sibling()?, rows.positions.len());
        let (labels, weights) = (&rows.sample.labels, &rows.sample.weights);
        let is_plain =
            |row: usize| weights[row] == 1.0 && f64::from(labels[row] as u8) == labels[row];
        let (classes, weighted_labels) =
            match (0..count).into_par_iter().with_min_len(1 << 16).all(is_plain) {
                true => (Some(super::upload_each(stream, count, |row| labels[row] as u8)?), None),
                false => (
                    None,
                    Some(super::upload_each(stream, count, |row| [labels[row], weights[row]])?),
                ),
            };
        let (points, positions) =
            (auc::curves(&rows.sample, outputs), super::positions(stream, rows)?);
        let kernel = |name| stream.gpu().kernel(&program(), name);
        Ok(Self {
            rows: Rows {
                positions: positions.address(),
                classes: address_of(&classes),
                weighted_labels: address_of(&weighted_labels),
                per_unit: auc::per_unit(&rows.sample, outputs),
                count: positions.len() as u32,
                outputs: outputs as u32,
            },
            sorter: Sorter::new(stream, &points)?,
            sums: RunningSums::new(stream, 2, positions.len() * outputs)?,
            points: points.into(),
            _positions: positions,
            _classes: classes,
            _weighted_labels: weighted_labels,
            stream: stream.clone(),
            training: training.clone(),
            kernels: [kernel("key_points")?, kernel("weigh_points")?, kernel("sum_areas")?],
        })
    }

    fn point_count(&self) -> usize {
        (self.rows.count * self.rows.outputs) as usize
    }

    /// Sorts the points by the margins, and sums their weights.
    pub fn sort(&self, columns: Columns) -> Result<SortedCurves<'_>> {
        let ([key, weigh, _], Self { stream, training, rows, .. }) = (self.kernels, self);
        let Columns { margins, pitch, .. } = columns;
        let by_row = Grid::covering(rows.count as usize, THREADS);
        let by_point = Grid::covering(self.point_count(), THREADS);
        stream.follow(&training.mark()?)?;
        // SAFETY: as the kernel declares; every position is a row of the margins, whose stream waits.
        unsafe { stream.launch(key, by_row, &[&margins, &pitch, rows, &self.sorter.input()]) }?;
        training.follow(&stream.mark()?)?;
        stream.begin_run();
        let sorted = self.sorter.sort()?;
        // SAFETY: as the kernel declares; the sums have a term for each point.
        unsafe { stream.launch(weigh, by_point, &[rows, &sorted, &self.sums.view]) }?;
        self.sums.accumulate()?;
        stream.end_run().map(|()| SortedCurves(self, sorted))
    }
}

impl SortedCurves<'_> {
    /// The value of `area`, which comes back on `results`.
    pub fn area(&self, area: AreaUnderCurve, results: &Stream) -> Result<Pending<f64>> {
        let Self(curves @ Curves { stream, sorter, sums, .. }, sorted) = self;
        let out = stream.zeros::<CurveSums>(curves.points.len())?;
        let (kernel, segments) = (curves.kernels[2], &sorter.segments);
        let grid = Grid::covering(curves.point_count().div_ceil(OWN_POINTS), THREADS);
        // SAFETY: as the kernel declares; `out` has a place for each curve.
        unsafe {
            stream.launch(kernel, grid, &[sorted, segments, &sums.view, &area, &out.address()])
        }?;
        let (points, outputs) = (curves.points.clone(), curves.rows.outputs as usize);
        Ok(out
            .collect_on(results)?
            .map(move |sums| area.mean(&sums, points.iter().map(|it| it.len()), outputs)))
    }
}

#[cfg(test)]
crate::shared_with_kernels! { "auc.cu";
    struct Rows { positions, classes, weighted_labels, per_unit, count, outputs }
    struct CurveSums { area, all }
    enum AreaUnderCurve in "" { Roc, PrecisionRecall, AveragePrecision }
    const THREADS => "THREADS";
    const OWN_POINTS => "OWN_POINTS";
}
