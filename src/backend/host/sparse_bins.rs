//! Turning the values of sparse features into bins.

use std::ops::Range;

use rayon::prelude::*;

use crate::data::cuts::Bin;
use crate::data::feature::FeatureId;
use crate::data::layout::QuantisedFeature;
use crate::data::table::FeatureTable;

/// The bins of the sparse values in some rows. A row's features ascend.
#[derive(Default)]
pub(crate) struct SparseBins {
    /// Row `i` owns the entries `offsets[i]..offsets[i + 1]`. Empty if no feature is sparse.
    pub offsets: Vec<u64>,
    pub features: Vec<FeatureId>,
    pub bins: Vec<Bin>,
}

impl SparseBins {
    pub fn new(table: &FeatureTable, quantised: &[QuantisedFeature], rows: &Range<usize>) -> Self {
        let Some(sparse) = &table.sparse else {
            let is_needed = table.dense.iter().any(Option::is_none);
            return Self {
                offsets: vec![0; if is_needed { rows.len() + 1 } else { 0 }],
                ..Self::default()
            };
        };
        let entries = sparse.offsets[rows.start]..sparse.offsets[rows.end];
        let offsets = sparse.offsets[rows.start..=rows.end]
            .iter()
            .map(|offset| (offset - entries.start) as u64);
        let features = sparse.features[entries.clone()].to_vec();
        let bins = (features.par_iter().zip(&sparse.values[entries.clone()]).with_min_len(1 << 14))
            .map(|(&feature, &value)| quantised[feature as usize].cuts.bin(value))
            .collect();
        Self { offsets: offsets.collect(), features, bins }
    }
}
