//! Saving, loading and inspecting a model.

use std::path::{Path, PathBuf};

use arrow_gbdt::arrow::array::{AsArray, RecordBatch};
use arrow_gbdt::arrow::datatypes::Float64Type;
use arrow_gbdt::arrow::util::display::array_value_to_string;
use arrow_gbdt::{Device, DriftOptions, Format, ImportOptions, Model, ScoreOptions};
use serde_json::Value;

use crate::export::{train, training_rows};
use crate::import::{Case, assert_close, assert_refused, batch_of, scores};

fn kept(name: &str) -> PathBuf {
    Path::new("tests/models").join(name)
}

fn row(table: &RecordBatch, row: usize) -> String {
    let cells = table.columns().iter().map(|column| array_value_to_string(column, row).unwrap());
    cells.collect::<Vec<_>>().join("|")
}

/// A file of each format stays in tests/models for good, beside some rows and the raw scores that the
/// release which wrote it gave them.
pub fn open_and_score(format: &str) -> (Model, Value) {
    let bytes = std::fs::read(kept(&format!("format-{format}.gbdt"))).unwrap();
    assert!(format.starts_with(&bytes[8].to_string()));
    let model = Model::from_bytes(&bytes).unwrap();
    let json = std::fs::read(kept(&format!("format-{format}.json"))).unwrap();
    let json: Value = serde_json::from_slice(&json).unwrap();
    let [_, raw, _] = scores(&model, &batch_of(&json["columns"]), Device::Cpu);
    assert_eq!(Value::from(raw), json["raw"]);
    (model, json)
}

#[test]
fn a_file_of_format_1_opens_and_scores() {
    let (model, _) = open_and_score("1");
    assert_eq!(model.output_names(), ["0.0", "1.0", "2.0", "3.0"]);
    assert_eq!((model.rounds(), model.history()[0].values.len()), (4, 4));
}

/// It splits on the weekday of a date in text and on a word, and has an exposure.
#[test]
fn a_file_of_format_2_opens_and_scores() {
    assert_eq!(open_and_score("2").0.rounds(), 6);
}

#[test]
fn a_file_keeps_its_targets_groups_threshold_profile_and_intervals() {
    let (model, _) = open_and_score("2-targets");
    assert_eq!((model.label_columns(), model.threshold()), (vec!["big", "huge"], Some(0.3)));

    let ((model, json), mut options) = (open_and_score("2-groups"), ScoreOptions::default());
    let rows = batch_of(&json["columns"]);
    options.coverage = Some(0.8);
    let scores = model.scorer(rows.schema(), options).unwrap().score(&rows).unwrap();
    let upper = scores["prediction_upper"].as_primitive::<Float64Type>().values();
    assert_eq!(Value::from(upper.to_vec()), json["upper"]);
    assert_eq!(model.drift([rows], DriftOptions::default()).unwrap().num_rows(), 6);
}

#[test]
fn saving_replaces_a_file_whole_and_leaves_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let (path, model) = (folder.path().join("m.gbdt"), train("flag", |_| {}));
    std::fs::write(&path, "older").unwrap();
    let permissions = path.metadata().unwrap().permissions();
    assert_refused(Model::load(&path), "m.gbdt: not a gbdt model");
    model.save(&path).unwrap();
    assert_eq!(path.metadata().unwrap().permissions(), permissions);
    assert_refused(model.save(folder.path().join("absent/m.gbdt")), "absent");
    std::fs::create_dir(folder.path().join("taken")).unwrap();
    assert_refused(model.save(folder.path().join("taken")), "taken");
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);

    let loaded = Model::load(&path).unwrap();
    assert_eq!(loaded.to_bytes(), model.export(Format::Gbdt).unwrap().bytes);
    assert_eq!((loaded.classes(), loaded.history()), (model.classes(), model.history()));
    assert_eq!(loaded.predict(&training_rows()).unwrap(), model.predict(&training_rows()).unwrap());
}

#[test]
fn import_takes_our_own_file_but_no_options_for_it() {
    let (model, mut options) = (train("amount", |_| {}), ImportOptions::default());
    assert_eq!(
        Model::import(&model.to_bytes(), &options).unwrap().model.checksum(),
        model.checksum()
    );
    options.missing = Some(0.0);
    assert_refused(Model::import(&model.to_bytes(), &options), "takes no options");
}

#[test]
fn a_newer_file_asks_for_an_upgrade() {
    let mut bytes = Case::named("lightgbm-4.7.0/stump.txt").model().to_bytes();
    bytes[8] = 3;
    assert_refused(Model::from_bytes(&bytes), "format version 3");
}

#[test]
fn tables_show_the_features_history_and_importance() {
    let model = train("amount", |_| {});
    let features = model.features_table().unwrap();
    assert_eq!(row(&features, 1), "whole|Int64|0.0|39.0|0.0|||");
    assert_eq!(row(&features, 3), "zip|Int32|||0.0|5||");
    let history = model.history_table().unwrap();
    assert_eq!(history.num_rows(), 4);
    assert_eq!(row(&history, 3), format!("4|train|rmse|{}", model.history()[0].values[3]));

    let trees = model.trees_table().unwrap();
    let cells =
        |table: &RecordBatch, at| Vec::from_iter(row(table, at).split('|').map(str::to_owned));
    let splits: Vec<_> =
        (0..trees.num_rows()).map(|at| cells(&trees, at)).filter(|c| c[4] == "town").collect();
    let sum =
        |column: usize| splits.iter().map(|cells| cells[column].parse::<f64>().unwrap()).sum();
    let town = cells(&model.importance_table().unwrap(), 2);
    let totals: Vec<f64> = town[1..3].iter().map(|cell| cell.parse().unwrap()).collect();
    assert_close(&totals, &[sum(10), sum(11)], "gain and cover");
    assert_eq!((town[0].as_str(), town[3].parse()), ("town", Ok(splits.len())));
    assert!(!splits.is_empty());
}
