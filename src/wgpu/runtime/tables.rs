//! A model's tables, laid end to end. WebGPU promises a kernel only eight buffers, and one is also
//! the quickest to upload.

use std::borrow::Cow;

use bytemuck::{Pod, cast_slice};
use wgpu::BufferUsages;

use super::{ChunkBuffers, ChunkSizes, Gpu};
use crate::error::Result;

/// The widest read of a table.
const TABLE_ALIGNMENT: usize = 16;

/// The size of the largest `Launch`, and the alignment that any adapter takes for one.
const ARGUMENT_BYTES: usize = 64;
const ARGUMENT_ALIGNMENT: usize = 256;

/// The tables of a model and the arguments of its launches, gathered for one upload.
#[derive(Default)]
pub(in crate::wgpu) struct Tables<'a> {
    /// Each table, after the byte at which it starts in the buffer.
    tables: Vec<(usize, Cow<'a, [u8]>)>,
    bytes: usize,
}

impl<'a> Tables<'a> {
    /// Adds a table, and returns the word at which it starts.
    pub fn borrow<T: Pod>(&mut self, table: &'a [T]) -> u32 {
        self.push(Cow::Borrowed(cast_slice(table)), TABLE_ALIGNMENT) / 4
    }

    /// [`Self::borrow`], for a table that is about to be dropped.
    pub fn copy<T: Pod>(&mut self, table: &[T]) -> u32 {
        self.push(Cow::Owned(cast_slice(table).to_vec()), TABLE_ALIGNMENT) / 4
    }

    /// Adds a `Launch`, and returns the byte at which it starts.
    pub(super) fn arguments(&mut self, fields: &[u32]) -> u32 {
        let mut bytes = vec![0; ARGUMENT_BYTES];
        bytes[..size_of_val(fields)].copy_from_slice(cast_slice(fields));
        self.push(Cow::Owned(bytes), ARGUMENT_ALIGNMENT)
    }

    /// Adds a table, and returns the byte at which it starts. A position that overflows is never
    /// used, since the upload then fails.
    fn push(&mut self, table: Cow<'a, [u8]>, alignment: usize) -> u32 {
        let start = self.bytes.next_multiple_of(alignment);
        self.bytes = start + table.len();
        self.tables.push((start, table));
        start as u32
    }

    /// Sends the tables to the device, and returns the first group of bindings of common.wgsl.
    pub fn upload(self, gpu: &Gpu) -> Result<wgpu::BindGroup> {
        let bytes = self.bytes.next_multiple_of(TABLE_ALIGNMENT);
        gpu.check_fits("the model", bytes)?;
        let usage = BufferUsages::STORAGE | BufferUsages::UNIFORM | BufferUsages::COPY_DST;
        let buffer = gpu.buffer(bytes, usage);
        ChunkBuffers::with(gpu, ChunkSizes { input: bytes, codes: 0, results: 0 }, |buffers| {
            buffers.write(gpu, |writer| {
                self.tables.iter().for_each(|(start, table)| writer.put(*start, table));
            })?;
            buffers.send_to(gpu, &buffer)
        })?;
        let whole = || buffer.as_entire_buffer_binding();
        let size = wgpu::BufferSize::new(ARGUMENT_BYTES as u64);
        let arguments = wgpu::BufferBinding { size, ..whole() };
        let bindings = gpu.bind(&gpu.kernels.model, [whole(), whole(), whole(), arguments]);
        gpu.check().map(|()| bindings)
    }
}

impl Gpu {
    pub(super) fn check_fits(&self, what: &str, bytes: usize) -> Result<()> {
        if bytes > self.largest_buffer {
            let (needed, most) = (bytes.div_ceil(1 << 20), self.largest_buffer >> 20);
            return Err(self.refuse(format!(
                "{what} takes {needed} MiB, and this adapter's largest buffer has {most} MiB"
            )));
        }
        Ok(())
    }
}
