//! Columns of raw values on the device.

use std::ops::Range;

use bytemuck::cast_slice_mut;

use super::matrix::{RawColumn, gather};
use super::runtime::{Buffer, MemoryKind, Piece, Stream};
use crate::data::column::Column;
use crate::data::matrix::device_parts;
use crate::error::Result;

/// Columns with over this share of NULLs cross the bus sooner without them.
const PACKED_NULLS: f64 = 0.6;

/// The same rows of several columns, each as `f32` if that holds its values, and else as `f64`.
pub(super) struct RawColumns {
    pub buffer: Buffer<u8>,
    /// Each column's bytes in the buffer, and whether it is narrow.
    columns: Vec<(Range<usize>, bool)>,
}

pub(super) fn value_bytes(column: &Column) -> usize {
    if column.is_narrow() { size_of::<f32>() } else { size_of::<f64>() }
}

impl RawColumns {
    /// Short columns share a piece, so that the bus sees only large copies. Columns that are on this
    /// GPU are copied there, and only whole.
    pub fn upload(stream: &Stream, sources: &[&Column], rows: Range<usize>) -> Result<Self> {
        let mut end = 0_usize;
        let place = |column: &&Column| {
            let start = end.next_multiple_of(16);
            end = start + rows.len() * value_bytes(column);
            (start..end, column.is_narrow())
        };
        let columns: Vec<_> = sources.iter().map(place).collect();
        let buffer = stream.alloc::<u8>(end)?;
        if let Some(parts) = device_parts(sources) {
            let is_here = parts.iter().all(|it| it.rows.matrix.ordinal() == stream.gpu().ordinal());
            assert!(is_here && rows == (0..sources[0].len()), "the columns cannot be read here");
            let raw = Self { buffer, columns };
            let targets = Vec::from_iter((0..sources.len()).map(|position| raw.column(position)));
            // SAFETY: the matrices are on this GPU, and each column has a target with room for its rows.
            return unsafe { gather(stream, &parts, &targets) }.map(|()| raw);
        }
        let fill = |piece: usize, out: &mut [u8]| {
            let first = columns.partition_point(|(bytes, _)| bytes.end <= piece);
            for ((bytes, is_narrow), source) in columns[first..].iter().zip(&sources[first..]) {
                let (from, to) = (bytes.start.max(piece), bytes.end.min(piece + out.len()));
                if from >= to {
                    break;
                }
                let row = rows.start + (from - bytes.start) / value_bytes(source);
                match &mut out[from - piece..to - piece] {
                    out if *is_narrow => source.read::<f32>(row, cast_slice_mut(out)),
                    out => source.read::<f64>(row, cast_slice_mut(out)),
                }
            }
        };
        let nulls: f64 = sources.iter().map(|column| column.null_share(rows.start)).sum();
        if stream.place() == MemoryKind::Device && nulls > PACKED_NULLS * sources.len() as f64 {
            return super::packing::upload(stream, &buffer, fill)
                .map(|()| Self { buffer, columns });
        }
        let fill = |piece, out: &mut [u8]| fill(piece * Piece::capacity::<u8>(), out);
        // SAFETY: the pieces are the buffer, which is freed in this stream's order.
        unsafe { stream.upload_pieces(&Piece::split::<u8>(buffer.address(), end), fill) }?;
        Ok(Self { buffer, columns })
    }

    /// The same columns, for `stream` to read.
    ///
    /// # Safety
    /// As for [`Buffer::alias`].
    pub unsafe fn alias(&self, stream: &Stream) -> Self {
        // SAFETY: the caller's promise.
        Self { buffer: unsafe { self.buffer.alias(stream) }, columns: self.columns.clone() }
    }

    pub fn column(&self, position: usize) -> RawColumn {
        let (bytes, is_narrow) = &self.columns[position];
        RawColumn { values: self.buffer.at(bytes.start), is_narrow: u64::from(*is_narrow) }
    }
}
