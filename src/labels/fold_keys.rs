//! What decides a row's fold within one training: in the search, and in target statistics.

use arrow::array::RecordBatch;
use rayon::prelude::*;

use super::holdout::{Holdout, keep_groups_whole, unit_times};
use super::roles::Roles;
use super::row_keys::row_keys;
use super::subset::RowUse;
use super::targets::{Targets, take};
use crate::data::table::FeatureTable;
use crate::error::Result;
use crate::memory::{Memory, Stored};

/// By row, what its folds follow. None of it depends on the order of the rows.
pub(crate) struct FoldKeys {
    /// A key of each row's own.
    pub rows: Stored<u64>,
    /// The hash of `validation_by`, or else of `group`.
    units: Option<Stored<u64>>,
    /// The value of `order_by`; for a unit, that of its last row.
    pub times: Option<Stored<f64>>,
}

impl FoldKeys {
    /// The keys of the rows of `table`: those of `batches`, and then any of a validation relation.
    pub fn read(
        (holdout, roles): (&Holdout, &Roles),
        batches: &[RecordBatch],
        (table, targets): (&FeatureTable, &Targets),
        uses: Option<&[RowUse]>,
    ) -> Result<Self> {
        let Targets { memory, communicator, groups, .. } = targets;
        let by = holdout.identities(batches, memory)?;
        if let (Some(by), Some(units)) = (&holdout.by, &by) {
            keep_groups_whole(by, roles, targets, units)?;
        }
        let units = by.as_ref().or(groups.as_ref()).map(|all| padded(all, table.rows, 0, memory));
        let units = units.transpose()?;
        let times = holdout.times(batches, memory)?.map(|all| {
            let times = padded(&all, table.rows, f64::INFINITY, memory)?;
            unit_times(times, units.as_deref(), communicator)
        });
        let times = times.transpose()?;
        let mark = |row: usize| {
            let [unit, group] = [&units, groups].map(|all| all.as_ref().map_or(0, |all| all[row]));
            let time = times.as_ref().map_or(0, |all| all[row].to_bits());
            [uses.map_or(0, |uses| uses[row] as u64), unit, group, time]
        };
        Ok(Self { rows: row_keys(table, targets, mark)?, units, times })
    }

    /// By row, a key that rows share if they must be in one fold.
    pub fn together(&self) -> &[u64] {
        self.units.as_ref().unwrap_or(&self.rows)
    }

    pub fn has_units(&self) -> bool {
        self.units.is_some()
    }

    /// The keys of `rows`.
    pub fn take(&self, rows: &[usize], memory: &Memory) -> Result<Self> {
        Ok(Self {
            rows: memory.collect(rows.par_iter().map(|&row| self.rows[row]))?,
            units: take(&self.units, rows, memory)?,
            times: take(&self.times, rows, memory)?,
        })
    }
}

/// `values`, and then `filler` up to so many `rows`.
fn padded<T: Copy + Send + Sync>(
    values: &[T],
    rows: usize,
    filler: T,
    memory: &Memory,
) -> Result<Stored<T>> {
    memory.collect((0..rows).into_par_iter().map(|row| values.get(row).copied().unwrap_or(filler)))
}
