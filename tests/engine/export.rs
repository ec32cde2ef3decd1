//! Exported models, imported again. The tests also leave each file and our scores in target/tmp/exports,
//! where tests/exchange/check_exports.py holds XGBoost itself to them.

use std::path::Path;
use std::sync::Arc;

use arrow_gbdt::arrow::array::{ArrayRef, AsArray, Float64Array, RecordBatch, StringArray};
use arrow_gbdt::arrow::compute::cast;
use arrow_gbdt::arrow::datatypes::{DataType, TimeUnit};
use arrow_gbdt::{Device, Format, GrowPolicy, ImportOptions, Model, Objective, Params, Trainer};
use serde_json::{Value, json};

use crate::import::{Case, assert_close, assert_refused, scores};

/// Returns the warnings.
fn check(name: &str, model: &Model, rows: &RecordBatch) -> String {
    let exported = model.export(Format::Xgboost).unwrap();
    let warnings = exported.warnings.join("\n");
    let document: Value = serde_json::from_slice(&exported.bytes).unwrap();
    let base_score = document["learner"]["learner_model_param"]["base_score"].as_str().unwrap();
    assert!(base_score.parse::<f32>().is_ok(), "XGBoost before 3.1 ignores {base_score}");
    let mut options = ImportOptions::default();
    options.features = Some(model.feature_names().map(str::to_owned).collect());
    options.offset = model.offset_column().map(str::to_owned);
    let back = Model::import(&exported.bytes, &options).unwrap().model;
    let [leaves, raw, responses] = scores(model, rows, Device::Cpu);
    let leaves = (!warnings.contains("renumbered")).then_some(leaves);

    // XGBoost's file has no types, so dates and times go to it as microseconds.
    let plain = |values: &ArrayRef| {
        let types: &[DataType] = match values.data_type() {
            number if number.is_numeric() => &[DataType::Float64],
            time if time.is_temporal() => {
                &[DataType::Timestamp(TimeUnit::Microsecond, None), DataType::Float64]
            }
            _ => &[],
        };
        types.iter().fold(values.clone(), |values, to| cast(&values, to).unwrap())
    };
    let rows = map_columns(rows, plain);
    let found = scores(&back, &rows, Device::Cpu);
    assert_close(&found[1], &raw, name);
    assert!(leaves.as_ref().is_none_or(|leaves| *leaves == found[0]), "{name}");

    let column = |name: &str| {
        Value::from_iter(cast(&rows[name], &DataType::Utf8).unwrap().as_string::<i32>())
    };
    let columns: Vec<_> = model.feature_names().map(column).collect();
    let offset = model.offset_column().map(column);
    let expected = json!({
        "columns": columns, "offset": offset, "leaves": leaves, "raw": raw, "predictions": responses,
        "is_trained": name.starts_with("trained/"),
    });
    let folder = Path::new("target/tmp/exports").join(name);
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("model.json"), exported.bytes).unwrap();
    std::fs::write(folder.join("expected.json"), expected.to_string()).unwrap();
    warnings
}

fn map_columns(rows: &RecordBatch, change: impl Fn(&ArrayRef) -> ArrayRef) -> RecordBatch {
    let schema = rows.schema();
    let names = schema.fields().iter().map(|field| field.name());
    RecordBatch::try_from_iter(names.zip(rows.columns().iter().map(change))).unwrap()
}

/// The rows whose values are `f32`s: for others, the warning about 32 bits applies.
fn singles(rows: &RecordBatch) -> RecordBatch {
    map_columns(rows, |column| match column.data_type() {
        DataType::Float64 => cast(column, &DataType::Float32).unwrap(),
        _ => column.clone(),
    })
}

#[test]
fn xgboost_models_go_back_as_they_came() {
    let cases = Case::all().into_iter().filter(|case| case.file.starts_with("xgboost"));
    for case in cases.filter(|case| case.error().is_none() && case.options().missing.is_none()) {
        let warnings = check(&case.file, &case.model(), &case.rows());
        assert!(!warnings.contains("32 bits") && !warnings.contains("renumbered"), "{warnings}");
    }
    let sentinel = Case::named("xgboost-3.4.1/sentinel.json").model();
    assert!(sentinel.export(Format::Xgboost).unwrap().warnings[0].contains("replace it by NaN"));
}

#[test]
fn lightgbm_models_become_xgboost_models() {
    for file in ["codes", "pandas", "ordered", "multiclass", "forest", "stump"] {
        let case = Case::named(&format!("lightgbm-4.7.0/{file}.txt"));
        // The last rows are not on a threshold.
        let rows = case.rows();
        check(&case.file, &case.model(), &singles(&rows.slice(rows.num_rows() - 11, 11)));
    }
}

const ROWS: usize = 400;

/// Features of each kind, labels for each objective, and an offset.
pub fn training_rows() -> RecordBatch {
    let mut rng = fastrand::Rng::with_seed(5);
    let mut draw = |levels: u32, nulls: u8| -> Vec<Option<f64>> {
        (0..ROWS).map(|_| (rng.u8(..10) >= nulls).then(|| f64::from(rng.u32(..levels)))).collect()
    };
    let (x, n, town, zip, blank) = (draw(900, 2), draw(40, 0), draw(9, 1), draw(5, 0), draw(3, 5));
    let signal = |row: usize| {
        let odd = |column: &[Option<f64>]| column[row].map_or(0.5, |value| value % 2.0);
        let blank = f64::from(blank[row].is_none());
        x[row].unwrap_or(1000.0) / 500.0 + n[row].unwrap() / 30.0 + odd(&town) + odd(&zip) + blank
    };
    let column = |data_type: DataType, value: &dyn Fn(usize) -> Option<f64>| {
        let values: ArrayRef = Arc::new(Float64Array::from_iter((0..ROWS).map(value)));
        cast(&values, &data_type).unwrap()
    };
    let towns = ["Åre", "Oslo", "Voss", "Ölm", "", "a \"b\"", "Zug", "Alta", "a name that is long"];
    let towns = town.iter().map(|town| town.map(|at| towns[at as usize]));
    RecordBatch::try_from_iter([
        ("single", column(DataType::Float32, &|row| Some(x[row]? * 0.7))),
        ("whole", column(DataType::Int64, &|row| n[row])),
        ("town", Arc::new(StringArray::from_iter(towns))),
        ("zip", column(DataType::Int32, &|row| Some(zip[row]? * 1000.0 - 7.0))),
        ("blank", column(DataType::Int8, &|row| blank[row].map(|_| 1.0))),
        ("query", column(DataType::Int64, &|row| Some((row / 20) as f64))),
        ("amount", column(DataType::Float64, &|row| Some(signal(row) + 0.1))),
        ("flag", column(DataType::Boolean, &|row| Some(f64::from(signal(row) > 3.5)))),
        ("grade", column(DataType::Utf8, &|row| Some((signal(row) / 2.0).floor()))),
        ("exposure", column(DataType::Float64, &|row| Some((row % 5) as f64 / 4.0))),
    ])
    .unwrap()
}

pub fn train(label: &str, change: impl FnOnce(&mut Params)) -> Model {
    let mut params = Params::new(label);
    params.features = Some(["single", "whole", "town", "zip", "blank"].map(str::to_owned).to_vec());
    (params.categorical, params.max_categories) = (vec!["zip".to_owned()], Some(7));
    (params.rounds, params.max_depth) = (Some(4), Some(4));
    change(&mut params);
    Trainer::new(params).device(Device::Cpu).train([training_rows()]).unwrap().model
}

#[test]
fn trained_models_keep_their_leaves_and_scores() {
    let rows = training_rows();
    let check = |name: &str, model: Model| {
        let warnings = check(&format!("trained/{name}"), &model, &rows);
        assert!(!warnings.contains("32 bits") && !warnings.contains("renumbered"), "{warnings}");
        warnings
    };
    let objectives = "reg:squarederror reg:squaredlogerror reg:pseudohubererror reg:absoluteerror \
        count:poisson reg:gamma reg:tweedie survival:cox survival:aft";
    for name in objectives.split(' ') {
        check(
            &name.replace(':', "-"),
            train("amount", |p| p.objective = Some(name.parse().unwrap())),
        );
    }
    let levels = vec![0.1, 0.5, 0.9];
    let quantiles = train("amount", |p| p.objective = Some(Objective::Quantile { levels }));
    assert!(check("quantiles", quantiles).contains("sort each row's quantiles"));
    check("logistic", train("flag", |_| {}));
    check(
        "sure",
        train("flag", |p| (p.base_score, p.min_child_weight) = (Some(1.0 - 1e-9), Some(0.0))),
    );
    check(
        "leafwise",
        train("flag", |p| (p.grow_policy, p.max_leaves) = (Some(GrowPolicy::Lossguide), Some(7))),
    );
    let forest = train("grade", |p| (p.num_parallel_tree, p.subsample) = (Some(2), Some(0.7)));
    assert!(check("forest", forest).contains("classes '0.0', '1.0'"));
    for label in ["amount", "flag"] {
        let offset = train(label, |p| p.offset = Some("exposure".to_owned()));
        assert!(check(&format!("offset-{label}"), offset).contains("'exposure' as base_margin"));
    }
}

#[test]
fn a_ranker_goes_to_every_release() {
    let ranker = train("amount", |p| {
        (p.objective, p.group) = (Some(Objective::RankPairwise), Some("query".to_owned()));
    });
    check("trained/ranker", &ranker, &training_rows());
}

#[test]
fn categories_have_the_codes_that_pandas_gives_them() {
    let exported = train("amount", |_| {}).export(Format::Xgboost).unwrap();
    assert!(exported.warnings.concat().contains("'town': XGBoost 3.1 to 3.3 misread"));
    let document: Value = serde_json::from_slice(&exported.bytes).unwrap();
    let encodings = &document["learner"]["gradient_booster"]["model"]["cats"]["enc"];
    let towns: Vec<i8> = serde_json::from_value(encodings[2]["values"].clone()).unwrap();
    let towns = String::from_utf8(towns.into_iter().map(|byte| byte as u8).collect()).unwrap();
    assert_eq!(towns, "AltaOsloVossZuga \"b\"a name that is longÅreÖlm");
    assert_eq!(encodings[3]["values"], json!([-7, 993, 1993, 2993, 3993]));
}

/// Forty values of a type, from `first` on and `step` apart, and a label that changes with each.
fn ramp(name: &str, data_type: &DataType, first: f64, step: f64) -> RecordBatch {
    let steps = || (0..400).map(|row| f64::from(row % 40));
    let mut values: ArrayRef =
        Arc::new(Float64Array::from_iter_values(steps().map(|at| first + at * step)));
    if data_type.is_temporal() {
        values = cast(&values, &DataType::Int64).unwrap();
    }
    let labels: ArrayRef = Arc::new(Float64Array::from_iter_values(steps()));
    RecordBatch::try_from_iter([(name, cast(&values, data_type).unwrap()), ("y", labels)]).unwrap()
}

fn train_on(rows: &RecordBatch) -> Model {
    let mut params = Params::new("y");
    params.rounds = Some(4);
    Trainer::new(params).device(Device::Cpu).train([rows.clone()]).unwrap().model
}

const SECONDS: DataType = DataType::Timestamp(TimeUnit::Second, None);

#[test]
fn splits_that_float32_can_make_are_exported_without_a_warning() {
    let nanoseconds = DataType::Timestamp(TimeUnit::Nanosecond, None);
    for (name, data_type, first, step) in [
        ("fractions", DataType::Float64, 0.1, 0.7),
        ("prices", DataType::Decimal128(10, 2), 0.99, 0.01),
        ("incomes", DataType::Int64, 20_000_001.0, 1001.0),
        ("months", DataType::Int32, 20_200_131.0, 100.0),
        ("dates", DataType::Date32, 19_000.0, 1.0),
        ("hours", SECONDS, 1.7e9, 3600.0),
        ("pandas-days", nanoseconds, 1.7e18, 86_400e9),
    ] {
        let rows = ramp("x", &data_type, first, step);
        let warnings = check(&format!("trained/{name}"), &train_on(&rows), &rows);
        let expected = "'x': give XGBoost dates, times and durations as microseconds";
        assert_eq!(warnings, if data_type.is_temporal() { expected } else { "" }, "{name}");
    }
}

#[test]
fn splits_that_float32_cannot_make_are_refused_with_a_cast_that_mends_them() {
    for (data_type, first, step) in [
        (DataType::Int32, 20_240_101.0, 1.0),
        (DataType::Int64, -1.7e9, 30.0),
        (DataType::UInt64, 1e17, 1024.0),
        (DataType::Float64, 20_240_101.0, 1.0),
        (DataType::Float64, 1e9 + 0.1, 0.3),
        (DataType::Decimal128(8, 0), 20_240_101.0, 1.0),
        (SECONDS, 1.7e9, 60.0),
        (DataType::Time64(TimeUnit::Microsecond), 8e10, 1000.0),
        (DataType::Duration(TimeUnit::Nanosecond), 1e15, 1e6),
    ] {
        let rows = ramp("day", &data_type, first, step);
        let model = train_on(&rows);
        assert_refused(model.export(Format::Xgboost), "cast 'day' to ");
        assert_refused(model.export(Format::Xgboost), "to REAL");

        let mended = map_columns(&rows, |values| {
            let is_time = values.data_type().is_temporal();
            let values = if is_time { &cast(values, &DataType::Int64).unwrap() } else { values };
            cast(values, &DataType::Float32).unwrap()
        });
        let name = format!("trained/mended-{first}-{}", data_type.is_floating());
        assert_eq!(check(&name, &train_on(&mended), &mended), "");
    }
}

/// These models were trained on `ramp`s, by a release that put thresholds on training values.
#[test]
fn thresholds_on_training_values_are_exported_rightly_or_refused() {
    let load = |name| Model::load(format!("tests/exchange/models/{name}.gbdt")).unwrap();
    for (name, data_type, first, step) in [
        ("counts", DataType::Int64, 16_000_000.0, 1.0),
        ("dates", DataType::Date32, 19_000.0, 1.0),
        ("fractions", DataType::Float64, 0.1, 0.7),
    ] {
        check(&format!("stored/{name}"), &load(name), &ramp("x", &data_type, first, step));
    }
    for name in ["days", "minutes"] {
        assert_refused(load(name).export(Format::Xgboost), "cast 'x' to ");
    }
}

#[test]
fn a_name_that_xgboost_refuses_is_changed() {
    let rows = ramp("day[0]<", &DataType::Int64, 0.0, 1.0);
    let warnings = check("trained/renamed", &train_on(&rows), &rows);
    assert!(warnings.contains("'day[0]<' became 'day(0)_'"), "{warnings}");
}
