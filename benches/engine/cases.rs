//! Trainings on one table that a file describes, for sweep.py.

use std::fs;
use std::path::Path;

use arrow::array::AsArray;
use arrow::datatypes::Float64Type;
use arrow_gbdt::{ParamValue, Params, ScoreColumn, ScoreOptions, Trainer};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::workload::{LABEL, read_part};
use crate::{Args, Figures, Result, rounded, timed};

#[derive(Deserialize)]
struct Case {
    parameters: Figures,
    /// Whether the test rows are validation rows.
    watches: bool,
}

fn parameter(value: &Value) -> ParamValue {
    match value {
        Value::Array(values) => ParamValue::List(values.iter().map(parameter).collect()),
        Value::String(text) => text.as_str().into(),
        Value::Bool(flag) => (*flag).into(),
        number => number.as_f64().unwrap_or(f64::NAN).into(),
    }
}

/// Prints the time of each case in `file`, and writes the raw scores of the test rows to NAME.POSITION.f64.
pub fn run(args: &Args, name: &str, file: &Path) -> Result<()> {
    let cases: Vec<Case> = serde_json::from_slice(&fs::read(file)?)?;
    let (train, test) = (read_part(args, name, "train")?, read_part(args, name, "test")?);
    for (position, case) in cases.iter().enumerate() {
        let mut params = Params::new(LABEL);
        case.parameters.iter().try_for_each(|(name, value)| params.set(name, parameter(value)))?;
        let trainer = |params, test: &[_]| {
            let trainer = Trainer::new(params).device(args.device);
            if case.watches { trainer.validation(test.to_vec()) } else { trainer }
        };
        let mut warm_up = params.clone();
        warm_up.rounds = Some(2);
        trainer(warm_up, &test[..1]).train(&train[..1])?;
        let trainer = trainer(params, &test);
        let (seconds, trained) = timed(args.repeats, || Ok(trainer.train(&train)?))?;

        let options = ScoreOptions::new([ScoreColumn::RawScores]);
        let mut bytes = Vec::new();
        for batch in trained.model.scorer(test[0].schema(), options)?.score_batches(&test)? {
            let scores = batch.column(0).as_fixed_size_list().values();
            bytes.extend_from_slice(scores.as_primitive::<Float64Type>().values().inner());
        }
        fs::write(args.data.join(format!("{name}.{position}.f64")), bytes)?;
        let boost = rounded(trained.report.boost_seconds);
        println!("{}", json!({"seconds": rounded(seconds), "boost_s": boost}));
    }
    Ok(())
}
