//! The features of some rows, as the back ends read them.

use std::sync::Arc;

use rayon::prelude::*;

use super::column::Column;
use super::device::DeviceRows;
use super::feature::FeatureId;
use super::matrix::{MatrixPart, device_parts};
use crate::error::Result;
use crate::memory::Memory;
use crate::parallel::try_map;

/// Cloning is cheap.
#[derive(Clone, Debug)]
pub(crate) struct FeatureTable {
    pub rows: usize,
    /// Each feature's column. `None` for a feature that is in `sparse`, or that was not asked for.
    pub dense: Vec<Option<Column>>,
    pub sparse: Option<Arc<SparseRows>>,
}

/// The values present in map columns, and the counts of words, row by row. No value is NaN, and a row's features ascend.
#[derive(Clone, Debug, Default)]
pub(crate) struct SparseRows {
    /// Row `i` owns the entries `offsets[i]..offsets[i + 1]`.
    pub offsets: Vec<usize>,
    pub features: Vec<FeatureId>,
    pub values: Vec<f64>,
}

impl SparseRows {
    pub(super) fn empty(rows: usize) -> Self {
        Self { offsets: vec![0; rows + 1], ..Self::default() }
    }

    /// These rows, and then `more`.
    pub(super) fn followed_by(mut self, more: Self) -> Self {
        self.offsets.extend(more.offsets[1..].iter().map(|end| end + self.values.len()));
        self.features.extend(more.features);
        self.values.extend(more.values);
        self
    }

    /// These rows, with the entries that they have in `other` too, which are of other features.
    pub(super) fn beside(self, other: Self) -> Self {
        let (mut both, mut entries) = (Self::empty(0), Vec::new());
        for row in 1..self.offsets.len() {
            for Self { offsets, features, values } in [&self, &other] {
                entries
                    .extend((offsets[row - 1]..offsets[row]).map(|at| (features[at], values[at])));
            }
            entries.sort_by_key(|&(feature, _)| feature);
            both.features.extend(entries.iter().map(|entry| entry.0));
            both.values.extend(entries.drain(..).map(|entry| entry.1));
            both.offsets.push(both.values.len());
        }
        both
    }
}

impl FeatureTable {
    /// The parts of the dense features, if they are all on a GPU.
    pub fn device_parts(&self) -> Option<Vec<MatrixPart<DeviceRows>>> {
        self.dense.iter().flatten().next().filter(|first| first.is_on_device())?;
        device_parts(&Vec::from_iter(self.dense.iter().flatten()))
    }

    /// This table, for the GPU of that `ordinal` or else for the host to read. Unless all of its dense
    /// features are on that GPU, none is on any.
    pub fn readable_on(self, ordinal: Option<usize>) -> Result<Self> {
        let is_there = |part: &MatrixPart<DeviceRows>| Some(part.rows.matrix.ordinal()) == ordinal;
        if !self.dense.iter().flatten().any(Column::is_on_device)
            || self.device_parts().is_some_and(|parts| parts.iter().all(is_there))
        {
            return Ok(self);
        }
        let dense = try_map(&self.dense, true, |it| it.as_ref().map(Column::on_host).transpose())?;
        Ok(Self { dense, ..self })
    }

    /// A feature's value in one `row`, or NaN. The table is on the host.
    pub fn value(&self, row: usize, feature: usize) -> f64 {
        let mut value = [f64::NAN];
        if let Some(column) = &self.dense[feature] {
            column.read(row, &mut value);
        } else if let Some(sparse) = &self.sparse {
            let (start, end) = (sparse.offsets[row], sparse.offsets[row + 1]);
            if let Ok(entry) = sparse.features[start..end].binary_search(&(feature as u32)) {
                value[0] = sparse.values[start + entry];
            }
        }
        value[0]
    }

    /// A feature's value in every row, wherever it is.
    pub fn values(&self, feature: usize) -> Result<Vec<f64>> {
        let Some(column) = &self.dense[feature] else {
            return Ok((0..self.rows).map(|row| self.value(row, feature)).collect());
        };
        let mut values = vec![0.0; self.rows];
        column.on_host()?.read(0, &mut values);
        Ok(values)
    }

    /// The rows of `self`, then those of `other`, which is bound to the same features.
    pub fn concat(mut self, mut other: Self) -> Self {
        self.densify_like(&other);
        other.densify_like(&self);
        let join =
            |(a, b): (&Option<Column>, &Option<Column>)| Some(a.as_ref()?.concat(b.as_ref()?));
        let dense = self.dense.iter().zip(&other.dense).map(join).collect();
        let sparse = (self.sparse.is_some() || other.sparse.is_some()).then(|| {
            let all =
                self.sparse.map_or_else(|| SparseRows::empty(self.rows), Arc::unwrap_or_clone);
            let more =
                other.sparse.map_or_else(|| SparseRows::empty(other.rows), Arc::unwrap_or_clone);
            Arc::new(all.followed_by(more))
        });
        Self { rows: self.rows + other.rows, dense, sparse }
    }

    /// A copy of `rows`, which ascend.
    pub fn take(&self, rows: &[usize], memory: &Memory) -> Result<Self> {
        let column =
            |all: &Option<Column>| all.as_ref().map(|it| it.take(rows, memory)).transpose();
        let sparse = self.sparse.as_ref().map(|all| {
            let mut taken = SparseRows::empty(0);
            for entries in rows.iter().map(|&row| all.offsets[row]..all.offsets[row + 1]) {
                taken.features.extend(&all.features[entries.clone()]);
                taken.values.extend(&all.values[entries]);
                taken.offsets.push(taken.values.len());
            }
            Arc::new(taken)
        });
        let dense = self.dense.par_iter().map(column).collect::<Result<_>>()?;
        Ok(Self { rows: rows.len(), dense, sparse })
    }

    /// Gives a column to each feature that has one in `other`, taking its entries out of `sparse`.
    fn densify_like(&mut self, other: &Self) {
        let lacks = |(own, other): (&Option<Column>, &Option<Column>)| {
            (own.is_none() && other.is_some()).then(|| vec![f64::NAN; self.rows])
        };
        let mut columns: Vec<_> = self.dense.iter().zip(&other.dense).map(lacks).collect();
        if columns.iter().all(Option::is_none) {
            return;
        }
        self.sparse = self.sparse.take().map(|sparse| {
            let mut kept = SparseRows::empty(0);
            for (row, span) in sparse.offsets.windows(2).enumerate() {
                for entry in span[0]..span[1] {
                    let (feature, value) = (sparse.features[entry], sparse.values[entry]);
                    if let Some(column) = &mut columns[feature as usize] {
                        column[row] = value;
                    } else {
                        kept.features.push(feature);
                        kept.values.push(value);
                    }
                }
                kept.offsets.push(kept.values.len());
            }
            Arc::new(kept)
        });
        for (slot, values) in self.dense.iter_mut().zip(columns) {
            *slot = values.map(|all: Vec<f64>| Column::from_values(all.into())).or(slot.take());
        }
    }
}
