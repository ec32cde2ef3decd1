//! The areas under the ROC and the precision-recall curves: kernels/cuda/auc.cu.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::NoUninit;

use super::running_sums::RunningSums;
use super::sort::Sorter;
use crate::cuda::runtime::{Address, Buffer, Grid, Kernel, Program, Stream};
use crate::cuda::train::page::Page;
use crate::error::Result;
use crate::job::Pending;
use crate::labels::host::HostRows;
use crate::metric::auc::{self, AreaUnderCurve, CurveSums};

const THREADS: usize = 256;

/// The points whose areas one thread sums.
const OWN_POINTS: usize = 8;

/// A point's two places in the sort, its two sums, and its row's position.
pub(super) const POINT_BYTES: usize = 16 + 16 + 4;

pub(super) fn program() -> Program {
    Program::new("auc.cu")
}

/// `Rows` in kernels/cuda/auc.cu.
#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
struct Rows {
    positions: Address,
    per_unit: f64,
    count: u32,
    outputs: u32,
}

/// The curves of the training or the validation rows.
pub(super) struct Curves {
    rows: Rows,
    points: Arc<[Range<usize>]>,
    sorter: Sorter,
    sums: RunningSums,
    _positions: Buffer<u32>,
    stream: Stream,
    kernels: [Kernel; 3],
}

/// Curves whose points are in the order of one round's scores.
pub(super) struct SortedCurves<'a>(&'a Curves, Address);

impl Curves {
    pub fn new(stream: &Stream, rows: &HostRows, outputs: usize) -> Result<Self> {
        let (points, positions) =
            (auc::curves(&rows.sample, outputs), super::positions(stream, rows)?);
        let kernel = |name| stream.gpu().kernel(&program(), name);
        Ok(Self {
            rows: Rows {
                positions: positions.address(),
                per_unit: auc::per_unit(&rows.sample, outputs),
                count: positions.len() as u32,
                outputs: outputs as u32,
            },
            sorter: Sorter::new(stream, &points)?,
            sums: RunningSums::new(stream, 2, positions.len() * outputs)?,
            points: points.into(),
            _positions: positions,
            stream: stream.clone(),
            kernels: [kernel("key_points")?, kernel("weigh_points")?, kernel("sum_areas")?],
        })
    }

    fn point_count(&self) -> usize {
        (self.rows.count * self.rows.outputs) as usize
    }

    /// Sorts the points by the margins of `page`, and sums their weights.
    pub fn sort(&self, page: &Page) -> Result<SortedCurves<'_>> {
        let ([key, weigh, _], Self { stream, rows, .. }, page) = (self.kernels, self, page.view());
        let by_row = Grid::covering(rows.count as usize, THREADS);
        let by_point = Grid::covering(self.point_count(), THREADS);
        stream.begin_run();
        // SAFETY: as the kernel declares; every position is a row of the page.
        unsafe { stream.launch(key, by_row, &[&page, rows, &self.sorter.input()]) }?;
        let sorted = self.sorter.sort()?;
        // SAFETY: as the kernel declares; the sums have a term for each point.
        unsafe { stream.launch(weigh, by_point, &[&page, rows, &sorted, &self.sums.view]) }?;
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
        Ok(out.collect_on(results)?.map(move |sums| area.mean(&sums, &points, outputs)))
    }
}

#[cfg(test)]
crate::shared_with_kernels! { "auc.cu";
    struct Rows { positions, per_unit, count, outputs }
    struct CurveSums { area, all }
    enum AreaUnderCurve in "" { Roc, PrecisionRecall, AveragePrecision }
    const THREADS => "THREADS";
    const OWN_POINTS => "OWN_POINTS";
}
