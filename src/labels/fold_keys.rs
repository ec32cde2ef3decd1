//! What decides a row's fold within one training: in the search, and in target statistics.

use arrow::array::RecordBatch;

use super::holdout::{Holdout, keep_groups_whole, unit_times};
use super::roles::Roles;
use super::row_keys::row_keys;
use super::subset::RowUse;
use super::targets::{Targets, take};
use crate::data::table::FeatureTable;
use crate::error::Result;

/// By row, what its folds follow. None of it depends on the order of the rows.
pub(crate) struct FoldKeys {
    /// A key of each row's own.
    pub rows: Vec<u64>,
    /// The hash of `validation_by`, or else of `group`.
    units: Option<Vec<u64>>,
    /// The value of `order_by`; for a unit, that of its last row.
    pub times: Option<Vec<f64>>,
}

impl FoldKeys {
    /// The keys of the rows of `table`: those of `batches`, and then any of a validation relation.
    pub fn read(
        (holdout, roles): (&Holdout, &Roles),
        batches: &[RecordBatch],
        (table, targets): (&FeatureTable, &Targets),
        uses: Option<&[RowUse]>,
    ) -> Result<Self> {
        let mut units = holdout.identities(batches)?;
        if let (Some(by), Some(units)) = (&holdout.by, &units) {
            keep_groups_whole(by, roles, targets, units)?;
        }
        units = units.or_else(|| targets.groups.clone());
        let mut times = holdout.times(batches)?;
        units.iter_mut().for_each(|units| units.resize(table.rows, 0));
        times.iter_mut().for_each(|times| times.resize(table.rows, f64::INFINITY));
        let times = times.map(|times| unit_times(times, units.as_deref()));
        let mark = |row: usize| {
            let words = [&units, &targets.groups].map(|all| Some(all.as_ref()?[row]));
            (uses.map(|uses| uses[row] as u8), words, times.as_ref().map(|all| all[row].to_bits()))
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
    pub fn take(&self, rows: &[usize]) -> Self {
        Self {
            rows: take(&self.rows, rows),
            units: self.units.as_ref().map(|all| take(all, rows)),
            times: self.times.as_ref().map(|all| take(all, rows)),
        }
    }
}
