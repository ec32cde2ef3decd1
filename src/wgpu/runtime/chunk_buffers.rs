//! The buffers that take one chunk to the device and back. Making them costs more than using them, so
//! they are kept for later chunks and jobs.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Mutex;

use wgpu::{BufferUsages, MapMode};

use super::{Dispatch, Gpu, StagingWriter, lock};
use crate::error::Result;

const SMALLEST_BUFFER: usize = 64 << 10;

/// The bytes that idle buffers may keep for each worker, on the host and the device together.
const KEPT_BYTES: usize = 64 << 20;

/// The bytes of a chunk's buffers.
#[derive(Clone, Copy, Debug)]
pub(in crate::wgpu) struct ChunkSizes {
    pub input: usize,
    pub codes: usize,
    pub results: usize,
}

impl ChunkSizes {
    pub fn check(self, gpu: &Gpu, what: &str) -> Result<()> {
        gpu.check_fits(what, self.input.max(self.codes).max(self.results))
    }

    fn holds(self, other: Self) -> bool {
        self.input >= other.input && self.codes >= other.codes && self.results >= other.results
    }

    fn total(self) -> usize {
        2 * self.input + self.codes + 2 * self.results
    }
}

/// The sets of buffers that no chunk is using, the longest unused first.
#[derive(Default)]
pub(super) struct IdleBuffers(Mutex<VecDeque<ChunkBuffers>>);

/// The buffers of one chunk of rows: its input, codes and results on the device, and the two
/// through which the host sends the input and receives the results.
pub(in crate::wgpu) struct ChunkBuffers {
    capacity: ChunkSizes,
    /// The bytes that the current chunk uses, of the `capacity`.
    sizes: ChunkSizes,
    upload: wgpu::Buffer,
    input: wgpu::Buffer,
    codes: wgpu::Buffer,
    results: wgpu::Buffer,
    download: wgpu::Buffer,
    bindings: wgpu::BindGroup,
}

impl ChunkBuffers {
    /// Lends a set of buffers of at least these `sizes` to `work`. If `work` succeeds, the device
    /// must have finished with them.
    pub fn with<T>(
        gpu: &Gpu,
        sizes: ChunkSizes,
        work: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let mut idle = lock(&gpu.idle.0);
        let fitting = idle.iter().rposition(|buffers| buffers.capacity.holds(sizes));
        let buffers = fitting.and_then(|position| idle.remove(position));
        drop(idle);
        let buffers = Self { sizes, ..buffers.map_or_else(|| Self::new(gpu, sizes), Ok)? };
        let result = work(&buffers)?;
        let mut idle = lock(&gpu.idle.0);
        idle.push_back(buffers);
        let most = KEPT_BYTES * gpu.workers();
        while idle.iter().map(|buffers| buffers.capacity.total()).sum::<usize>() > most {
            idle.pop_front();
        }
        Ok(result)
    }

    fn new(gpu: &Gpu, sizes: ChunkSizes) -> Result<Self> {
        sizes.check(gpu, "a chunk of rows")?;
        let round =
            |bytes: usize| bytes.next_power_of_two().clamp(SMALLEST_BUFFER, gpu.largest_buffer);
        let capacity = ChunkSizes {
            input: round(sizes.input),
            codes: round(sizes.codes),
            results: round(sizes.results),
        };
        let storage = BufferUsages::STORAGE | BufferUsages::COPY_DST;
        let input = gpu.buffer(capacity.input, storage);
        let codes = gpu.buffer(capacity.codes, storage);
        let results = gpu.buffer(capacity.results, storage | BufferUsages::COPY_SRC);
        let bound = [&input, &codes, &results].map(wgpu::Buffer::as_entire_buffer_binding);
        let buffers = Self {
            bindings: gpu.bind(&gpu.kernels.chunk, bound),
            upload: gpu.staging_buffer(capacity.input),
            download: gpu.buffer(capacity.results, BufferUsages::MAP_READ | BufferUsages::COPY_DST),
            capacity,
            sizes,
            input,
            codes,
            results,
        };
        gpu.check().map(|()| buffers)
    }

    /// Has `fill` write the input.
    pub fn write(&self, gpu: &Gpu, fill: impl FnOnce(&mut StagingWriter)) -> Result<()> {
        gpu.map(&self.upload, MapMode::Write, None)?;
        let mut view = self.upload.get_mapped_range_mut(..).map_err(|why| gpu.fail(why))?;
        fill(&mut StagingWriter(view.slice(..self.sizes.input)));
        drop(view);
        self.upload.unmap();
        Ok(())
    }

    fn begin(&self, gpu: &Gpu, target: &wgpu::Buffer) -> wgpu::CommandEncoder {
        let mut encoder = gpu.device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(&self.upload, 0, target, 0, self.sizes.input as u64);
        encoder
    }

    /// Copies what was written to `target`, and waits for that.
    pub(super) fn send_to(&self, gpu: &Gpu, target: &wgpu::Buffer) -> Result<()> {
        gpu.poll(Some(gpu.submit(self.begin(gpu, target))?))
    }

    /// Sends what was written, zeroes the codes if asked to and the `sums` among the results, runs
    /// the `dispatches` in order, and gives the results to `read`.
    pub fn run<T>(
        &self,
        gpu: &Gpu,
        model: &wgpu::BindGroup,
        (clear_codes, sums): (bool, Range<usize>),
        dispatches: &[Dispatch],
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        let mut encoder = self.begin(gpu, &self.input);
        if clear_codes {
            encoder.clear_buffer(&self.codes, 0, Some(self.sizes.codes as u64));
        }
        if !sums.is_empty() {
            encoder.clear_buffer(&self.results, sums.start as u64, Some(sums.len() as u64));
        }
        // A watchdog times a whole submission, so a stage's further launches each begin another.
        for (position, together) in dispatches.chunk_by(|_, next| !next.later).enumerate() {
            if position > 0 {
                gpu.submit(encoder)?;
                encoder = gpu.device.create_command_encoder(&Default::default());
            }
            let mut pass = encoder.begin_compute_pass(&Default::default());
            pass.set_bind_group(1, &self.bindings, &[]);
            for &Dispatch { pipeline, arguments, workgroups: [across, groups], .. } in together {
                pass.set_pipeline(pipeline);
                pass.set_bind_group(0, model, &[arguments]);
                pass.dispatch_workgroups(across, groups, 1);
            }
        }
        let bytes = self.sizes.results;
        encoder.copy_buffer_to_buffer(&self.results, 0, &self.download, 0, bytes as u64);
        gpu.map(&self.download, MapMode::Read, Some(gpu.submit(encoder)?))?;
        let view = self.download.get_mapped_range(..).map_err(|why| gpu.fail(why))?;
        let result = read(&view[..bytes]);
        drop(view);
        self.download.unmap();
        // Results that a failure may have spoilt are not returned.
        gpu.check().map(|()| result)
    }
}
