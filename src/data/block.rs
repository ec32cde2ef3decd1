//! The values of some thousands of rows, copied out feature by feature.

use std::borrow::Cow;

use super::column::Column;
use super::table::FeatureTable;
use crate::parallel;

pub(crate) struct ValueBlock {
    pub rows: usize,
    pub features: Vec<FeatureValues>,
}

/// One feature's numbers, or its categories' codes.
pub(crate) enum FeatureValues {
    /// Each row's, with NaN for missing.
    Dense(Vec<f64>),
    /// The rows that have one, ascending, each with its value.
    Sparse(Vec<(u32, f64)>),
}

impl ValueBlock {
    /// All the rows of `table`, which is on the host.
    pub fn read(table: &FeatureTable) -> Self {
        let read = |column: &Option<Column>| match column {
            Some(column) => {
                let mut values = vec![0.0; table.rows];
                column.read(0, &mut values);
                FeatureValues::Dense(values)
            }
            None => FeatureValues::Sparse(Vec::new()),
        };
        let cycles = table.rows * table.dense.iter().flatten().count();
        let mut features = parallel::map(&table.dense, cycles, read);
        if let Some(sparse) = &table.sparse {
            for (row, ends) in (0..).zip(sparse.offsets.windows(2)) {
                for entry in ends[0]..ends[1] {
                    let feature = &mut features[sparse.features[entry] as usize];
                    if let FeatureValues::Sparse(entries) = feature {
                        entries.push((row, sparse.values[entry]));
                    }
                }
            }
        }
        Self { rows: table.rows, features }
    }

    /// How many values there is room for.
    pub fn size(&self) -> usize {
        self.features.iter().map(|it| it.parts().0.len() + it.parts().1.len()).sum()
    }
}

impl FeatureValues {
    /// The dense values and the sparse ones, of which one is empty.
    fn parts(&self) -> (&[f64], &[(u32, f64)]) {
        match self {
            Self::Dense(values) => (values, &[]),
            Self::Sparse(entries) => (&[], entries),
        }
    }

    /// The rows that have a value, each with it.
    pub fn present(&self) -> impl Iterator<Item = (u32, f64)> {
        let (dense, sparse) = self.parts();
        (0..).zip(dense.iter().copied()).filter(|it| !it.1.is_nan()).chain(sparse.iter().copied())
    }

    /// The value of each of so many `rows`.
    pub fn dense(&self, rows: usize) -> Cow<'_, [f64]> {
        match self {
            Self::Dense(values) => values.into(),
            Self::Sparse(entries) => {
                let mut values = vec![f64::NAN; rows];
                entries.iter().for_each(|&(row, value)| values[row as usize] = value);
                values.into()
            }
        }
    }
}
