//! Sketching the features of all shards together.
//!
//! Shards must count the same probes at the same time, so each counts on its CPU, whatever its device.

use rayon::prelude::*;

use super::sketch::{SparseColumns, count_column};
use crate::backend::train::TrainingData;
use crate::data::layout::QuantisedFeature;
use crate::data::probe::BUCKETS;
use crate::data::sketch::{Bucket, Sketch, WeightUnits};
use crate::error::Result;

/// So many features go through their passes together. Their buckets take about 12 MB.
const FEATURES: usize = 256;

pub(crate) fn agree_on_cuts(
    data: &TrainingData,
    units: WeightUnits,
) -> Result<Vec<QuantisedFeature>> {
    let sparse = SparseColumns::new(data, units);
    let count = |(feature, sketch): &(usize, &mut Sketch)| {
        let probes = sketch.probes().iter().map(|probe| match &data.table.dense[*feature] {
            Some(column) => count_column(data, column, units, probe),
            None => sparse.count(*feature, probe),
        });
        probes.collect::<Vec<_>>().concat()
    };
    let mut features = Vec::new();
    for first in (0..data.features.len()).step_by(FEATURES) {
        let ids = first..data.features.len().min(first + FEATURES);
        let mut sketches: Vec<_> = ids.clone().map(|feature| data.new_sketch(feature)).collect();
        loop {
            data.cancel.check()?;
            let open = ids.clone().zip(&mut sketches);
            let open: Vec<_> = open.filter(|(_, sketch)| !sketch.probes().is_empty()).collect();
            if open.is_empty() {
                break;
            }
            let mut counted = open.par_iter().map(count).collect::<Vec<_>>().concat();
            Bucket::merge_across(data.communicator, &mut counted)?;
            let mut rest = &counted[..];
            for (_, sketch) in open {
                let own;
                (own, rest) = rest.split_at(sketch.probes().len() * BUCKETS);
                sketch.absorb(own);
            }
        }
        features.extend(ids.zip(sketches).map(|(id, sketch)| data.quantised(id, sketch, units)));
    }
    Ok(features)
}
