//! Cox's gradients and loss: kernels/cuda/cox.cu.

use bytemuck::NoUninit;

use super::columns::Columns;
use super::running_sums::RunningSums;
use crate::cuda::runtime::{Address, Buffer, Grid, Kernel, Program, Stream};
use crate::error::Result;
use crate::job::Pending;
use crate::labels::host::HostRows;
use crate::objective::cox::has_event;

const THREADS: usize = 256;

/// A row's position, weight, time and log hazard, and its terms in four series.
pub(super) const ROW_BYTES: usize = 4 + 4 + 8 + 8 + 4 * 8;

pub(super) fn program() -> Program {
    Program::new("cox.cu")
}

/// `Rows` in kernels/cuda/cox.cu.
#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
struct Rows {
    positions: Address,
    weights: Address,
    times: Address,
    log_hazards: Address,
    top: Address,
}

/// The training or the validation rows, by time.
pub(super) struct RiskSets {
    positions: Buffer<u32>,
    weights: Buffer<f32>,
    times: Buffer<[u32; 2]>,
    log_hazards: Buffer<f64>,
    top: Buffer<u64>,
    at_risk: RunningSums,
    events: RunningSums,
    event_weight: f64,
    stream: Stream,
    kernels: [Kernel; 5],
}

impl RiskSets {
    pub fn new(stream: &Stream, rows: &HostRows) -> Result<Self> {
        let (sample, count) = (&rows.sample, rows.positions.len());
        let sign = |row| if has_event(sample, row) { 1.0 } else { -1.0 };
        let kernel = |name| stream.gpu().kernel(&program(), name);
        Ok(Self {
            positions: super::positions(stream, rows)?,
            weights: super::upload_each(stream, count, |row| {
                sign(row) * sample.weights[row] as f32
            })?,
            times: stream.upload(sample.run_ends()?)?,
            log_hazards: stream.alloc(count)?,
            top: stream.alloc(1)?,
            at_risk: RunningSums::new(stream, 1, count)?,
            events: RunningSums::new(stream, 3, count)?,
            event_weight: sample.event_weight(),
            stream: stream.clone(),
            kernels: [
                kernel("gather_margins")?,
                kernel("take_hazards")?,
                kernel("weigh_events")?,
                kernel("take_gradients")?,
                kernel("read_loss")?,
            ],
        })
    }

    /// Takes the sums over the risk sets, by the margins. If it `takes_gradients`, `columns` get them.
    pub fn sum(&self, columns: Columns, takes_gradients: bool) -> Result<()> {
        let ([gather, hazards, weigh, gradients, _], stream) = (self.kernels, &self.stream);
        let rows = Rows {
            positions: self.positions.address(),
            weights: self.weights.address(),
            times: self.times.address(),
            log_hazards: self.log_hazards.address(),
            top: self.top.address(),
        };
        let (count, at_risk, events) = (self.positions.len(), self.at_risk.view, self.events.view);
        let by_row = Grid::covering(count, THREADS);
        let filling =
            Grid::new(count.div_ceil(THREADS).min(8 * stream.gpu().multiprocessors), THREADS);
        self.top.fill_bytes(0..1, 0)?;
        stream.begin_run();
        // SAFETY: as the kernels declare; every position is a row of the columns, and has a term in each series.
        unsafe {
            stream.launch(gather, filling, &[&rows, &(count as u32), &columns.margins])?;
            stream.launch(hazards, by_row, &[&rows, &at_risk])?;
            self.at_risk.accumulate()?;
            stream.launch(weigh, by_row, &[&rows, &at_risk, &events])?;
            self.events.accumulate()?;
            if takes_gradients {
                stream.launch(gradients, by_row, &[&rows, &events, &columns.gradients])?;
            }
        }
        stream.end_run()
    }

    /// The loss by the last sums, which comes back on `results`.
    pub fn loss(&self, results: &Stream) -> Result<Pending<f64>> {
        let (out, weight) = (self.stream.alloc::<f64>(1)?, self.event_weight);
        let (kernel, grid) = (self.kernels[4], Grid::new(1, 1));
        // SAFETY: as the kernel declares.
        unsafe { self.stream.launch(kernel, grid, &[&self.events.view, &out.address()]) }?;
        Ok(out.collect_on(results)?.map(move |total| total[0] / weight))
    }
}

#[cfg(test)]
crate::shared_with_kernels! { "cox.cu";
    struct Rows { positions, weights, times, log_hazards, top }
    const THREADS => "THREADS";
}
