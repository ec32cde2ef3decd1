//! Turning values into bins.

use std::ops::Range;
use std::sync::Arc;

use super::grid::Grid;
use crate::backend::host::sparse_bins::SparseBins;
use crate::backend::train::TrainingData;
use crate::data::cuts::Bin;
use crate::data::feature::FeatureId;
use crate::data::layout::{QuantisedFeature, Storage};
use crate::error::Result;
use crate::memory::{Stored, Use};
use crate::parallel;

/// The values that are read at a time.
const READ_ROWS: usize = 1 << 10;

/// The bytes after a column, so that a word can be loaded at any of its rows.
const PADDING: usize = 3;

/// A feature's storage, and its position among the features with that storage.
pub(super) type ColumnPosition = (Storage, usize);

pub(super) fn places(features: &[QuantisedFeature]) -> Arc<[ColumnPosition]> {
    let mut counts = [0; 3];
    let place = |feature: &QuantisedFeature| {
        counts[feature.storage as usize] += 1;
        (feature.storage, counts[feature.storage as usize] - 1)
    };
    features.iter().map(place).collect()
}

/// One page's bins.
pub(super) struct Bins {
    places: Arc<[ColumnPosition]>,
    rows: usize,
    /// Column by column, each [`stride`] long.
    bytes: Stored<u8>,
    wides: Stored<Bin>,
    /// Where each row's entries start, as in [`SparseBins`].
    offsets: Stored<u64>,
    features: Stored<FeatureId>,
    sparse: Stored<Bin>,
}

#[derive(Clone, Copy)]
pub(super) enum BinColumn<'a> {
    /// [`PADDING`] follows the last row.
    Byte(&'a [u8]),
    Wide(&'a [Bin]),
}

impl BinColumn<'_> {
    #[inline]
    pub fn bin(self, row: usize) -> Bin {
        match self {
            Self::Byte(bins) => bins[row].into(),
            Self::Wide(bins) => bins[row],
        }
    }
}

/// An odd count of cache lines, so that the bins of one row do not compete for one place in the cache.
fn stride(rows: usize) -> usize {
    (rows + PADDING).next_multiple_of(64) | 64
}

impl Bins {
    pub fn new(
        data: &TrainingData,
        quantised: &[QuantisedFeature],
        places: &Arc<[ColumnPosition]>,
        rows: &Range<usize>,
    ) -> Result<Self> {
        let of = |storage| (0..places.len()).filter(move |&id| places[id].0 == storage);
        let (memory, stride) = (data.memory, stride(rows.len()));
        let mut bytes = memory.zeroed(Use::Pages, of(Storage::Byte).count() * stride)?;
        let mut wides = memory.zeroed(Use::Pages, of(Storage::Wide).count() * stride)?;
        let quantise = |id: usize, put: &mut dyn FnMut(usize, &[Bin])| {
            let Some(column) = &data.table.dense[id] else { return };
            let grid = Grid::new(&quantised[id].cuts);
            let (mut values, mut bins) = ([0.0; READ_ROWS], [0; READ_ROWS]);
            for start in (0..rows.len()).step_by(READ_ROWS) {
                let values = &mut values[..READ_ROWS.min(rows.len() - start)];
                column.read::<f64>(rows.start + start, values);
                grid.bins(values, &mut bins);
                put(start, &bins[..values.len()]);
            }
        };
        let cycles = 6 * (bytes.len() + wides.len());
        parallel::map(of(Storage::Byte).zip(bytes.chunks_mut(stride)), cycles, |(id, out)| {
            quantise(id, &mut |start, bins| {
                out[start..].iter_mut().zip(bins).for_each(|(out, &bin)| *out = bin as u8)
            })
        });
        parallel::map(of(Storage::Wide).zip(wides.chunks_mut(stride)), cycles, |(id, out)| {
            quantise(id, &mut |start, bins| out[start..][..bins.len()].copy_from_slice(bins))
        });
        let sparse = SparseBins::new(data.table, quantised, rows);
        Ok(Self {
            places: places.clone(),
            rows: rows.len(),
            bytes,
            wides,
            offsets: memory.keep(Use::Pages, sparse.offsets)?,
            features: memory.keep(Use::Pages, sparse.features)?,
            sparse: memory.keep(Use::Pages, sparse.bins)?,
        })
    }

    /// The memory that the bins take.
    pub fn bytes(&self) -> usize {
        let sparse = size_of_val(&*self.offsets) + size_of_val(&*self.features);
        self.bytes.len() + size_of_val(&*self.wides) + size_of_val(&*self.sparse) + sparse
    }

    /// A feature's bins; `None` if it is sparse.
    #[inline]
    pub fn column(&self, feature: FeatureId) -> Option<BinColumn<'_>> {
        let (storage, position) = self.places[feature as usize];
        let start = position * stride(self.rows);
        crate::memory::touched(self.rows);
        match storage {
            Storage::Byte => Some(BinColumn::Byte(&self.bytes[start..][..self.rows + PADDING])),
            Storage::Wide => Some(BinColumn::Wide(&self.wides[start..][..self.rows])),
            Storage::Sparse => None,
        }
    }

    /// A row's sparse features, which ascend, and their bins.
    #[inline]
    pub fn sparse_row(&self, row: usize) -> (&[FeatureId], &[Bin]) {
        let Some(&[start, end]) = self.offsets.get(row..row + 2) else { return (&[], &[]) };
        let entries = start as usize..end as usize;
        (&self.features[entries.clone()], &self.sparse[entries])
    }

    #[inline]
    pub fn sparse_bin(&self, row: usize, feature: FeatureId) -> Bin {
        let (features, bins) = self.sparse_row(row);
        features.binary_search(&feature).map_or(0, |entry| bins[entry])
    }
}
