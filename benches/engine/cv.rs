//! Cross-validation of a small table: 4 candidates on 5 folds, each of 200 rounds on 50,000 x 40.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float32Array, RecordBatch};
use arrow_gbdt::internal::{Budget, with_budget};
use arrow_gbdt::{CrossValidation, Folds, Params, Trainer};
use serde_json::json;

use crate::{Args, Result, rounded, timed};

pub const NAME: &str = "cv";

const ROWS: usize = 50_000;
const FEATURES: usize = 40;

/// Uniform features, and a label that is a noisy function of ten of them.
fn table() -> Result<RecordBatch> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut column = |_| (0..ROWS).map(|_| random.f32()).collect::<Vec<_>>();
    let (noise, features) = (column(0), Vec::from_iter((0..FEATURES).map(column)));
    let label = |row: usize| {
        let terms = features[..10].chunks(2).map(|pair| (6.0 * pair[0][row]).sin() * pair[1][row]);
        f32::from(terms.sum::<f32>() > 2.0 * noise[row] - 1.0)
    };
    let labels = ("y".to_owned(), (0..ROWS).map(label).collect());
    let columns = (0..).zip(features).map(|(id, values)| (format!("f{id}"), values));
    let array =
        |(name, values)| (name, Arc::new(Float32Array::from(values as Vec<f32>)) as ArrayRef);
    Ok(RecordBatch::try_from_iter(columns.chain([labels]).map(array))?)
}

pub fn run(args: &Args) -> Result<()> {
    let candidate = |eta| {
        let mut params = Params::new("y");
        (params.rounds, params.eta) = (Some(args.rounds.unwrap_or(200)), Some(eta));
        params
    };
    let (table, candidates) = (table()?, [0.03, 0.05, 0.1, 0.2].map(candidate));
    let all = CrossValidation::new(candidates.into(), Folds::new(5), &table.schema())?;
    let asked = args.set.iter().find_map(|setting| setting.strip_prefix("side_by_side="));
    let budget = Budget { side_by_side: asked.map(str::parse).transpose()?, ..Budget::default() };
    let trainer = with_budget(Trainer::new(Params::new("y")).device(args.device), budget);
    let fit = || Ok(trainer.cross_validate(&all, [&table], |_| Ok(()))?);
    fit()?;
    let (seconds, _) = timed(args.repeats, fit)?;
    let device = args.device.to_string();
    println!("{}", json!({"workload": NAME, "device": device, "cv_s": rounded(seconds)}));
    Ok(())
}
