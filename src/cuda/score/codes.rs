//! Uploading a chunk's values, and coding them on the card.

use bytemuck::{Pod, Zeroable};

use crate::cuda::matrix::{RawColumn, UploadedMatrix};
use crate::cuda::raw::RawColumns;
use crate::cuda::runtime::{Address, Buffer, Grid, Kernel, Program, Stream};
use crate::data::table::{FeatureTable, SparseRows};
use crate::error::Result;
use crate::score::codes::{Coding, Slot};

const THREADS: usize = 256;

pub(super) fn program() -> Program {
    Program::new("codes.cu")
}

/// The codes of a chunk, slot by slot.
pub(super) struct DeviceCodes {
    pub rows: usize,
    pub slots: usize,
    codes: Buffer<u16>,
}

impl DeviceCodes {
    pub fn address(&self) -> Address {
        self.codes.address()
    }
}

/// Where one slot's values and thresholds are: `SlotSource` in codes.cu.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SlotSource {
    column: RawColumn,
    slot: u64,
}

pub(super) struct Coder {
    slots: Buffer<Slot>,
    thresholds: Buffer<f64>,
    code_columns: Kernel,
    scatter_codes: Kernel,
}

impl Coder {
    pub fn new(stream: &Stream, coding: &Coding) -> Result<Self> {
        let kernel = |name| stream.gpu().kernel(&program(), name);
        Ok(Self {
            slots: stream.upload(&coding.slots)?,
            thresholds: stream.upload(&coding.thresholds)?,
            code_columns: kernel("code_columns")?,
            scatter_codes: kernel("scatter_codes")?,
        })
    }

    pub fn code(
        &self,
        stream: &Stream,
        coding: &Coding,
        table: &FeatureTable,
    ) -> Result<DeviceCodes> {
        let (rows, slots) = (table.rows, coding.slots.len());
        let dense = coding.slots.iter().zip(0..).filter_map(|(slot, position)| {
            Some((table.dense[coding.feature_of(slot)].as_ref()?, position))
        });
        let (columns, targets): (Vec<_>, Vec<u64>) = dense.unzip();
        let len = slots * rows;
        let codes = if columns.len() == slots { stream.alloc(len) } else { stream.zeros(len) }?;
        let codes = DeviceCodes { rows, slots, codes };
        let matrix = UploadedMatrix::new(stream, &columns, usize::MAX)?;
        let columns = matrix.as_ref().map_or(columns, |matrix| matrix.columns.iter().collect());
        let raw = RawColumns::upload(stream, &columns, 0..rows)?;
        let source = |(position, slot)| SlotSource { column: raw.column(position), slot };
        let sources =
            stream.send(&targets.into_iter().enumerate().map(source).collect::<Vec<_>>())?;
        // SAFETY: each source has `rows` values, and one of the slots of `codes`.
        unsafe {
            stream.launch(
                self.code_columns,
                Grid::new(rows.div_ceil(THREADS) * sources.len(), THREADS),
                &[
                    &sources.address(),
                    &self.slots.address(),
                    &self.thresholds.address(),
                    &(rows as u32),
                    &codes.address(),
                ],
            )
        }?;
        if let Some(sparse) = &table.sparse {
            self.scatter(stream, coding, sparse, &codes)?;
        }
        Ok(codes)
    }

    /// Writes the codes of the sparse entries. They are coded on the host, where the features that no
    /// tree uses are dropped.
    fn scatter(
        &self,
        stream: &Stream,
        coding: &Coding,
        sparse: &SparseRows,
        codes: &DeviceCodes,
    ) -> Result<()> {
        let mut entries = Vec::new();
        coding.code_sparse(sparse, 0..sparse.offsets.len() - 1, |slot, row, code| {
            entries.push(((slot * codes.rows + row) as u64) << 16 | u64::from(code));
        });
        let entries = stream.send(&entries)?;
        // SAFETY: every entry's position is inside `codes`.
        unsafe {
            stream.launch(
                self.scatter_codes,
                Grid::covering(entries.len(), THREADS),
                &[&entries.address(), &entries.len(), &codes.address()],
            )
        }
    }
}

#[cfg(test)]
crate::shared_with_kernels! { "codes.cu";
    struct SlotSource { column, slot }
}
