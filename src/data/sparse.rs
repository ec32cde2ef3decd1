//! Maps, read as sparse rows.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::NullBuffer;
use foldhash::HashMap;

use super::categories::lookup::{KeyMap, map_keys};
use super::column::numbers;
use super::feature::{FeatureId, Sentinel};
use super::fields::{ColumnShape, LeafArray, LeafColumn, ValueKind};
use super::row_ranges::{RANGE_ROWS, RowRange, pieces};
use super::table::SparseRows;
use crate::error::{Error, Result};
use crate::parallel::try_map;

/// The feature of a key that the model does not have.
const UNKNOWN: FeatureId = FeatureId::MAX;

/// The entries of some rows of a map.
pub(super) struct MapEntries<'a> {
    offsets: &'a [i32],
    keys: ArrayRef,
    values: ArrayRef,
    /// Which entries count. A NULL row may still have entries behind it.
    hidden: Option<NullBuffer>,
}

impl<'a> MapEntries<'a> {
    pub fn new(cells: &LeafArray<'a>, rows: Range<usize>) -> Self {
        let map = cells.array.as_map();
        let offsets = &map.value_offsets()[rows.start..=rows.end];
        let (first, len) = (offsets[0] as usize, (offsets[rows.len()] - offsets[0]) as usize);
        let hidden = cells.nulls.as_ref().map(|nulls| {
            let mut valid = BooleanBufferBuilder::new(len);
            for (row, span) in rows.zip(offsets.windows(2)) {
                valid.append_n((span[1] - span[0]) as usize, nulls.is_valid(row));
            }
            NullBuffer::new(valid.finish())
        });
        let (keys, values) = (map.keys().slice(first, len), map.values().slice(first, len));
        Self { offsets, keys, values, hidden }
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn keys(&self) -> LeafArray<'_> {
        let nulls = NullBuffer::union(self.keys.nulls(), self.hidden.as_ref());
        LeafArray { array: self.keys.as_ref(), nulls: nulls.filter(|nulls| nulls.null_count() > 0) }
    }

    /// The entries of the `row`th of the rows.
    #[inline]
    fn of(&self, row: usize) -> Range<usize> {
        let at = |row: usize| (self.offsets[row] - self.offsets[0]) as usize;
        at(row)..at(row + 1)
    }
}

/// The map columns that a model reads.
#[derive(Debug, Default)]
pub(super) struct MapColumns {
    /// Each map, and the feature of each of its keys.
    pub leaves: Vec<(LeafColumn, KeyMap)>,
    pub sentinels: HashMap<FeatureId, Sentinel>,
}

/// The part of the result that one piece writes. It has room for all of the piece's entries.
struct OutputRange<'a> {
    piece: &'a RowRange,
    /// Where each row ends, counting from the share's start.
    ends: &'a mut [usize],
    features: &'a mut [FeatureId],
    values: &'a mut [f64],
}

impl MapColumns {
    /// The maps' entries in `batches`. Threads write straight into the result, so that memory stays at
    /// 12 bytes an entry.
    pub fn read(&self, batches: &[RecordBatch]) -> Result<SparseRows> {
        let cells = self.leaves.iter().map(|(leaf, _)| leaf.cells(batches));
        let cells = cells.collect::<Result<Vec<_>>>()?;
        let pieces = pieces(batches.iter().map(RecordBatch::num_rows));
        let room = |RowRange { batch, rows }: &RowRange| {
            let offsets = cells.iter().map(|cells| cells[*batch].array.as_map().value_offsets());
            offsets.map(|offsets| (offsets[rows.end] - offsets[rows.start]) as usize).sum()
        };
        let rooms: Vec<usize> = pieces.iter().map(room).collect();
        let (rows, entries): (usize, usize) =
            (batches.iter().map(RecordBatch::num_rows).sum(), rooms.iter().sum());
        let (mut offsets, mut features, mut values) =
            (vec![0; 1 + rows], vec![0; entries], vec![0.0; entries]);

        let mut rest = (&mut offsets[1..], &mut features[..], &mut values[..]);
        let shares = pieces.iter().zip(&rooms).map(|(piece, &room)| {
            let sized = "the result has room for every piece";
            OutputRange {
                piece,
                ends: rest.0.split_off_mut(..piece.rows.len()).expect(sized),
                features: rest.1.split_off_mut(..room).expect(sized),
                values: rest.2.split_off_mut(..room).expect(sized),
            }
        });
        let large = pieces.len() > 1 && entries > 4 * RANGE_ROWS;
        let used = try_map(shares, large, |share| self.fill(&cells, share))?;

        // Missing values and unknown keys have left gaps between the shares.
        let (mut row, mut from, mut to) = (1, 0, 0);
        for ((piece, room), used) in pieces.iter().zip(rooms).zip(used) {
            if from != to {
                features.copy_within(from..from + used, to);
                values.copy_within(from..from + used, to);
            }
            offsets[row..][..piece.rows.len()].iter_mut().for_each(|end| *end += to);
            (row, from, to) = (row + piece.rows.len(), from + room, to + used);
        }
        features.truncate(to);
        values.truncate(to);
        Ok(SparseRows { offsets, features, values })
    }

    /// Writes one piece's entries, and returns their count.
    fn fill(&self, cells: &[Vec<LeafArray>], share: OutputRange) -> Result<usize> {
        let mut maps = Vec::new();
        for ((leaf, ids), cells) in self.leaves.iter().zip(cells) {
            let entries = MapEntries::new(&cells[share.piece.batch], share.piece.rows.clone());
            let features = map_keys(
                &leaf.name,
                &entries.keys(),
                0..entries.len(),
                UNKNOWN,
                #[inline(always)]
                |key| Ok(ids.get(key).unwrap_or(UNKNOWN)),
            )?;
            let mut values = vec![0.0; entries.len()];
            numbers(&leaf.name, &LeafArray::new(entries.values.as_ref()))?
                .read::<f64>(0, &mut values);
            maps.push((entries, features, values));
        }
        let (mut used, mut present) = (0, Vec::<(FeatureId, f64)>::new());
        for (row, end) in share.ends.iter_mut().enumerate() {
            present.clear();
            for (entries, features, values) in &maps {
                let pairs = features[entries.of(row)].iter().zip(&values[entries.of(row)]);
                present.extend(pairs.map(|(&feature, &value)| (feature, value)));
            }
            if !present.is_sorted_by(|a, b| a.0 < b.0) {
                present.retain(|&(feature, _)| feature != UNKNOWN);
                present.sort_unstable_by_key(|&(feature, _)| feature);
                if let Some(pair) = present.windows(2).find(|pair| pair[0].0 == pair[1].0) {
                    return Err(self.repeated(pair[0].0));
                }
            }
            for &(feature, value) in &present {
                let sentinel = self.sentinels.get(&feature).is_some_and(|s| s.matches(value));
                (share.features[used], share.values[used]) = (feature, value);
                used += usize::from(feature != UNKNOWN && !value.is_nan() && !sentinel);
            }
            *end = used;
        }
        Ok(used)
    }

    fn repeated(&self, feature: FeatureId) -> Error {
        let found = self.leaves.iter().find_map(|(leaf, ids)| {
            let (key, _) = ids.iter().find(|&(_, id)| id == feature)?;
            let kind =
                if let ColumnShape::Map(kind) = leaf.shape { kind } else { ValueKind::Number };
            Some((&leaf.name, key.to_owned(kind).into_string()))
        });
        let (name, key) = found.expect("a key gave the feature");
        Error::Data(format!("a row of column '{name}' has the key '{key}' twice"))
    }
}
