//! Laying out what a chunk sends to the device.

use bytemuck::{Pod, Zeroable};

use super::runtime::StagingWriter;
use crate::backend::score::ScoreJob;
use crate::data::column::{Column, Float};
use crate::data::table::FeatureTable;

/// A column is converted this many values at a time, in the cache, since staging memory cannot be read.
const PIECE_VALUES: usize = 4096;

/// The fields of `Chunk` in common.wgsl. Positions in the input are counted in words from its end.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct ChunkHeader {
    rows: u32,
    sources: u32,
    sources_at: u32,
    entries: u32,
    entries_at: u32,
    starts_at: u32,
    starts_stride: u32,
    leaves_at: u32,
    sums_at: u32,
}

/// A column, and the slot that it is coded into.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SlotSource {
    slot: u32,
    values_at: u32,
    value_words: u32,
}

/// What one chunk of rows sends to the device: its columns, sparse entries and starting scores.
pub(super) struct ChunkInput<'a> {
    header: ChunkHeader,
    sources: Vec<SlotSource>,
    columns: Vec<&'a Column>,
    /// Sparse entries: a position among the codes, and the code. They are coded on the host, where
    /// the features that no tree uses are dropped.
    entries: Vec<[u32; 2]>,
    /// What the leaves are added to: by output or, with offsets, by row and output.
    starts: Vec<f64>,
    pub bytes: usize,
}

impl<'a> ChunkInput<'a> {
    /// The most bytes that any chunk takes, and that each row adds.
    pub fn most_bytes(job: &ScoreJob) -> [usize; 2] {
        let slots = job.forest.coding.slots.len();
        [
            size_of::<ChunkHeader>() + slots * size_of::<SlotSource>(),
            8 * (slots + job.intercepts.len()),
        ]
    }

    /// Lays out the input of `table`. `results` are the bytes, in the buffer of results, at which
    /// the leaves and the sums start.
    pub fn new(
        job: &ScoreJob,
        table: &'a FeatureTable,
        offsets: Option<&[f64]>,
        results: [usize; 2],
    ) -> Self {
        let (coding, rows) = (&job.forest.coding, table.rows);
        let mut words = 0;
        let mut reserve = |bytes: usize| {
            words += bytes / 4;
            (words - bytes / 4) as u32
        };
        let (mut sources, mut columns, mut entries) = (Vec::new(), Vec::new(), Vec::new());
        for (slot, position) in coding.slots.iter().zip(0..) {
            let Some(column) = &table.dense[coding.feature_of(slot)] else { continue };
            let value_words = if column.is_narrow() { 1 } else { 2 };
            let values_at = reserve(rows * 4 * value_words as usize);
            sources.push(SlotSource { slot: position, values_at, value_words });
            columns.push(column);
        }
        if let Some(sparse) = &table.sparse {
            coding.code_sparse(sparse, 0..table.rows, |slot, row, code| {
                entries.push([(slot * rows + row) as u32, code.into()]);
            });
        }
        let with = |offset| job.intercepts.iter().map(move |intercept| intercept + offset);
        let starts: Vec<f64> = match offsets {
            Some(offsets) => offsets.iter().flat_map(with).collect(),
            None => job.intercepts.clone(),
        };
        let header = ChunkHeader {
            rows: rows as u32,
            sources: sources.len() as u32,
            sources_at: reserve(size_of_val(&sources[..])),
            entries: entries.len() as u32,
            entries_at: reserve(size_of_val(&entries[..])),
            starts_at: reserve(size_of_val(&starts[..])),
            starts_stride: offsets.map_or(0, |_| job.intercepts.len() as u32),
            leaves_at: (results[0] / 4) as u32,
            sums_at: (results[1] / 4) as u32,
        };
        Self {
            header,
            sources,
            columns,
            entries,
            starts,
            bytes: size_of::<ChunkHeader>() + 4 * words,
        }
    }

    /// How many slots have a column.
    pub fn dense_slots(&self) -> usize {
        self.sources.len()
    }

    /// How many codes the values and entries give.
    pub fn codes(&self) -> usize {
        self.sources.len() * self.header.rows as usize + self.entries.len()
    }

    pub fn write(&self, writer: &mut StagingWriter) {
        let byte = |word: u32| size_of::<ChunkHeader>() + 4 * word as usize;
        writer.put(0, &[self.header]);
        writer.put(byte(self.header.sources_at), &self.sources);
        writer.put(byte(self.header.entries_at), &self.entries);
        writer.put(byte(self.header.starts_at), &self.starts);
        let mut piece = [0.0_f64; PIECE_VALUES];
        for (source, column) in self.sources.iter().zip(&self.columns) {
            let start = byte(source.values_at);
            match column.is_narrow() {
                true => write_column::<f32>(writer, start, column, &mut piece),
                false => write_column::<f64>(writer, start, column, &mut piece),
            }
        }
    }
}

fn write_column<T: Float>(
    writer: &mut StagingWriter,
    start: usize,
    column: &Column,
    piece: &mut [f64],
) {
    let piece: &mut [T] = bytemuck::cast_slice_mut(piece);
    for row in (0..column.len()).step_by(PIECE_VALUES) {
        let piece = &mut piece[..PIECE_VALUES.min(column.len() - row)];
        column.read(row, piece);
        writer.put(start + row * size_of::<T>(), piece);
    }
}
