//! The peak memory of training on a sparse map column, with the input's record batches counted in.
//!
//! The peak is the whole process's, so run this workload by itself.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Builder, Int64Builder, MapBuilder, RecordBatch};
use arrow_gbdt::{Params, Trainer};
use fastrand::Rng;
use serde_json::json;

use crate::workload::{BATCH_ROWS, LABEL};
use crate::{Args, Result, memory, rounded, timed};

pub const NAME: &str = "maps";

const ROWS: usize = 1_000_000;

/// A row has one key from each of 50 ranges, which cover 100,000 keys. These are the ranges' counts
/// and widths. The label depends on the narrow ones, whose keys are common.
const NARROW: (usize, i64) = (5, 20);
const WIDE: (usize, i64) = (45, 2220);

pub fn run(args: &Args) -> Result<()> {
    let rng = &mut Rng::with_seed(0);
    let sizes = (0..ROWS).step_by(BATCH_ROWS).map(|start| BATCH_ROWS.min(ROWS - start));
    let batches = sizes.map(|rows| batch(rng, rows)).collect::<Result<Vec<_>>>()?;
    let mut params = Params::new(LABEL);
    params.rounds = args.rounds.or(Some(100));
    let trainer = Trainer::new(params).device(args.device);
    let (seconds, trained) = timed(1, || Ok(trainer.train(&batches)?))?;

    let (device, model) = (args.device.to_string(), trained.model);
    let line = json!({
        "workload": NAME, "peer": "gbdt", "device": device.split(':').next(), "rows": ROWS,
        "features": model.feature_names().count(), "rounds": model.rounds(),
        "seconds": rounded(seconds), "boost_s": rounded(trained.report.boost_seconds),
        "train_logloss": model.history().first().and_then(|curve| curve.values.last()),
        "input_bytes": batches.iter().map(RecordBatch::get_array_memory_size).sum::<usize>(),
        "peak_resident_bytes": memory::peak_bytes(),
    });
    println!("{line}");
    Ok(())
}

fn batch(rng: &mut Rng, rows: usize) -> Result<RecordBatch> {
    let entries = rows * (NARROW.0 + WIDE.0);
    let (keys, values) =
        (Int64Builder::with_capacity(entries), Float64Builder::with_capacity(entries));
    let (mut map, mut labels) = (MapBuilder::new(None, keys, values), Vec::new());
    for _ in 0..rows {
        let (mut first, mut score) = (0, rng.f64() - 0.5);
        for range in 0..NARROW.0 + WIDE.0 {
            let width = if range < NARROW.0 { NARROW.1 } else { WIDE.1 };
            let (key, value) = (first + rng.i64(0..width), rng.f64());
            if range < NARROW.0 {
                score += if key % 2 == 0 { value } else { -value };
            }
            map.keys().append_value(key);
            map.values().append_value(value);
            first += width;
        }
        map.append(true)?;
        labels.push(score > 0.0);
    }
    let columns: [(_, ArrayRef); 2] =
        [("x", Arc::new(map.finish())), (LABEL, Arc::new(BooleanArray::from(labels)))];
    Ok(RecordBatch::try_from_iter(columns)?)
}
