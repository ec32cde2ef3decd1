//! Trains on Arrow record batches, saves and loads the model, then predicts and explains.
//!
//! Run it with `cargo run -p arrow-gbdt --example pipeline`.

use std::error::Error;
use std::fs::File;

use arrow_gbdt::arrow::array::{AsArray, RecordBatch};
use arrow_gbdt::arrow::datatypes::{Float64Type, UInt32Type};
use arrow_gbdt::{Model, Params, ScoreColumn, ScoreOptions, Trainer};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

const FLIGHTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/flights.parquet");

fn main() -> Result<(), Box<dyn Error>> {
    let reader = ParquetRecordBatchReader::try_new(File::open(FLIGHTS)?, 5000)?;
    let batches = reader.collect::<Result<Vec<RecordBatch>, _>>()?;
    let (held_out, training) = batches.split_first().ok_or("the file has no rows")?;

    let mut params = Params::new("is_late");
    params.exclude = vec!["flight_id".into()];
    params.rounds = Some(20);
    let trained = Trainer::new(params).train(training)?;

    let folder = tempfile::tempdir()?;
    let path = folder.path().join("late.gbdt");
    trained.model.save(&path)?;
    let model = Model::load(&path)?;

    // Features are found by name, and other columns are ignored.
    let predicted = model.predict(held_out)?;
    let labels = predicted["prediction"].as_boolean().iter().zip(held_out["is_late"].as_boolean());
    let right = labels.filter(|(predicted, actual)| predicted == actual).count();
    println!("{right} of {} held-out flights are predicted right", held_out.num_rows());

    // A flight's contributions and baseline add up to its raw score.
    let explained = model.explain(&held_out.slice(0, 1))?;
    let parts =
        explained["contributions"].as_struct().columns().iter().chain([&explained["baseline"]]);
    let sum: f64 = parts.map(|part| part.as_primitive::<Float64Type>().value(0)).sum();
    assert!((sum - predicted["raw_score"].as_primitive::<Float64Type>().value(0)).abs() < 1e-5);

    // A scorer computes only the columns that it is asked for, and takes a stream of any length.
    let mut options = ScoreOptions::new([ScoreColumn::Probability, ScoreColumn::Reasons]);
    options.top_k = Some(3);
    let scorer = model.scorer(held_out.schema(), options)?;
    let names: Vec<_> = model.feature_names().collect();
    for scored in scorer.score_stream([held_out.slice(0, 5)]) {
        let (_flights, results) = scored?;
        for (row, probability) in
            results["probability"].as_primitive::<Float64Type>().values().iter().enumerate()
        {
            print!("late with probability {probability:.2}:");
            let reasons = results["reasons"].as_list::<i32>().value(row);
            let features = reasons.as_struct()["feature"].as_primitive::<UInt32Type>().values();
            let contributions =
                reasons.as_struct()["contribution"].as_primitive::<Float64Type>().values();
            for (&feature, contribution) in features.iter().zip(contributions) {
                print!(" {} {contribution:+.2}", names[feature as usize]);
            }
            println!();
        }
    }
    Ok(())
}

#[test]
fn the_example_runs() {
    main().unwrap();
}
