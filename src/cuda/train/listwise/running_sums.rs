//! Running sums of floats: kernels/cuda/running_sums.cu.

use bytemuck::NoUninit;

use crate::cuda::runtime::{Address, Buffer, Grid, Kernel, Program, Stream};
use crate::error::Result;
use crate::numeric::running_sums::{STRETCH, TILE};

const THREADS: usize = TILE / STRETCH;

pub(super) fn program() -> Program {
    Program::new("running_sums.cu")
}

/// `RunningSums` in kernels/cuda/running_sums.cuh.
#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
pub(super) struct SumsView {
    values: Address,
    tiles: Address,
    count: u32,
    tile_count: u32,
}

/// Some series of one length. A kernel writes their terms, and another reads their sums.
pub(super) struct RunningSums {
    pub view: SumsView,
    series: usize,
    stream: Stream,
    kernel: Kernel,
    _buffers: [Buffer<f64>; 2],
}

impl RunningSums {
    pub fn new(stream: &Stream, series: usize, count: usize) -> Result<Self> {
        let tile_count = count.div_ceil(TILE);
        let _buffers = [stream.alloc(series * count)?, stream.alloc(series * tile_count)?];
        let [values, tiles] = _buffers.each_ref().map(Buffer::address);
        Ok(Self {
            view: SumsView { values, tiles, count: count as u32, tile_count: tile_count as u32 },
            series,
            stream: stream.clone(),
            kernel: stream.gpu().kernel(&program(), "accumulate")?,
            _buffers,
        })
    }

    /// Turns the terms into their sums.
    pub fn accumulate(&self) -> Result<()> {
        let SumsView { values, tiles, count, tile_count } = self.view;
        let passes =
            [(values, count, TILE as u32, tiles), (tiles, tile_count, tile_count, Address::NULL)];
        passes.iter().try_for_each(|(values, count, span, totals)| {
            let grid = Grid::new(count.div_ceil(*span) as usize, THREADS).y(self.series);
            // SAFETY: as the kernel declares; there is a total for each block, or none.
            unsafe { self.stream.launch(self.kernel, grid, &[values, count, span, totals]) }
        })
    }
}

#[cfg(test)]
crate::shared_with_kernels! { "running_sums.cu";
    struct SumsView as RunningSums { values, tiles, count, tile_count }
    const THREADS => "THREADS";
    const TILE => "SUM_TILE";
}
