//! The calendar features of dates, timestamps, and text that is dates.

use std::sync::Arc;

use arrow_gbdt::arrow::array::{ArrayRef, Date32Array, RecordBatch, TimestampSecondArray};
use arrow_gbdt::arrow::datatypes::DataType;
use arrow_gbdt::{Device, Format, Model, Params, Unseen, Value};

use super::shards::in_shards;
use super::support::*;

on_every_device!(a_weekly_pattern_is_forecast);

/// Monday, 1 January 2024, in days since 1970.
const MONDAY: i32 = 19_723;

const OF_DATES: [&str; 5] = ["t", "t.weekday", "t.day", "t.month", "t.day_of_year"];

/// Dates from `MONDAY` on, whose label is 10 on Sundays and otherwise 0.
fn days(days: std::ops::Range<i32>) -> RecordBatch {
    let dates = Date32Array::from_iter_values(days.clone().map(|day| MONDAY + day));
    batch([("t", Arc::new(dates)), ("y", numbers(days.map(|day| 10 * i32::from(day % 7 == 6))))])
}

fn as_text(data: &RecordBatch) -> RecordBatch {
    with(data, "t", typed(data["t"].clone(), DataType::Utf8))
}

fn exact(params: &mut Params) {
    exact_fit(params);
    params.calendar = Some(true);
}

fn a_weekly_pattern_is_forecast(device: Device) {
    let (past, future) = (days(0..400), days(400..430));
    for (past, future) in [(as_text(&past), as_text(&future)), (past, future)] {
        let trained = train(device, &past, automatic);
        assert_eq!(names(&trained.model), OF_DATES);
        let model = Model::from_bytes(&trained.model.to_bytes()).unwrap();
        assert_close(&predict(&model, &future), &column(&future, "y"), 0.5);
        assert_eq!(predict(&model, &days(400..430)), predict(&model, &future));
    }
}

#[test]
fn with_rounds_there_are_none_unless_asked_for() {
    let features = |edit: Edit| train(Device::Cpu, &days(0..50), edit).model.feature_names().len();
    assert_eq!(features(|_| {}), 1);
    assert_eq!(features(exact), 5);
    assert_eq!(features(|p| (p.rounds, p.calendar) = (None, Some(false))), 1);
}

/// Every hour of the four days around the start of New York's summer time in 2024, with the label 1
/// at 9 o'clock there.
fn hours(zone: Option<&str>) -> RecordBatch {
    const CHANGE: i64 = 1_710_054_000;
    let seconds = (-48..48).map(|hour| CHANGE + 3600 * hour);
    let is_nine = |hour: i32| (hour + 48 + if hour < 0 { 2 } else { 3 }) % 24 == 9;
    let times = TimestampSecondArray::from_iter_values(seconds).with_timezone_opt(zone);
    batch([("t", Arc::new(times)), ("y", numbers((-48..48).map(|it| 2 * i32::from(is_nine(it)))))])
}

#[test]
fn hours_are_those_of_the_training_columns_zone() {
    let data = hours(Some("America/New_York"));
    let trained = train(Device::Cpu, &data, |p| {
        exact(p);
        p.max_depth = Some(2);
    });
    let (model, labels) =
        (Model::from_bytes(&trained.model.to_bytes()).unwrap(), column(&data, "y"));
    assert_close(&predict(&model, &data), &labels, 1e-3);
    assert_eq!(predict(&model, &hours(Some("+09:00"))), predict(&model, &data));

    // Times without a zone are on the model's clocks already.
    let clocks = texts(["2030-07-01T09:30:00", "2030-07-01T13:30:00"]);
    let clocks = typed(clocks, "Timestamp(µs)".parse().unwrap());
    assert_close(&predict(&model, &batch([("t", clocks)])), &[2.0, 0.0], 1e-3);

    let mut scorer = model.row_scorer(Unseen::Missing).unwrap();
    let one = |seconds: &f64| scorer.responses(&[Value::Number(seconds * 1e6)]).unwrap()[0];
    let seconds = column(&batch([("t", typed(data["t"].clone(), DataType::Int64))]), "t");
    assert_eq!(Vec::from_iter(seconds.iter().map(one)), predict(&model, &data));
    assert_eq!(cells(&model.features_table().unwrap(), "min_date")[0], "2024-03-08 02:00:00");
    assert_refused(&trainer(Device::Cpu, exact), &hours(Some("Mars/Base")), "zone 'Mars/Base'");
}

#[test]
fn tables_show_dates_as_dates() {
    let data = with(&days(0..10), "y", numbers((0..10).map(|day| 5 * i32::from(day >= 7))));
    let model = train(Device::Cpu, &data, exact).model;
    let features = model.features_table().unwrap();
    assert_eq!(cells(&features, "min_date"), ["2024-01-01", "", "", "", ""]);
    assert_eq!(cells(&features, "max_date")[0], "2024-01-10");
    assert_eq!(column(&features, "max"), [f64::from(MONDAY + 9) * 86_400e6, 7.0, 10.0, 1.0, 10.0]);
    assert_eq!(cells(&model.trees_table().unwrap(), "threshold_date"), ["2024-01-08", "", ""]);
}

#[test]
fn text_is_dates_only_if_all_of_it_is() {
    let of = |last: &str| -> ArrayRef { texts(["2024-01-01", "2024-01-02", "2024-01-01", last]) };
    let model =
        |t| train(Device::Cpu, &batch([("t", t), ("y", numbers([0, 3, 0, 9]))]), exact).model;
    assert_eq!(names(&model(of("NA"))), OF_DATES);
    assert_eq!(names(&model(of("2024-01-03 08:00:00"))).last(), Some(&"t.hour"));
    assert_eq!(names(&model(of("2024-02-30"))), ["t"]);
    assert_eq!(names(&model(of("20240103"))), ["t"]);
    let error = model(of("")).predict(&batch([("t", of("soon"))])).unwrap_err().to_string();
    assert!(error.contains("column 't' has 'soon', but the model needs a date"), "{error}");
}

#[test]
fn a_column_of_its_name_replaces_a_field_and_a_constraint_leaves_none() {
    let data = with(&days(0..30), "t.day", numbers(0..30));
    let model = train(Device::Cpu, &data, exact).model;
    assert_eq!(names(&model), ["t", "t.weekday", "t.month", "t.day_of_year", "t.day"]);
    assert_eq!(model.input_names(), ["t", "t.day"]);
    let rising = train(Device::Cpu, &as_text(&days(0..30)), |p| {
        exact(p);
        p.monotone_constraints = vec![("t".into(), 1)];
    });
    assert!(predict(&rising.model, &days(0..60)).is_sorted());
}

#[test]
fn shards_agree_on_what_is_dates() {
    let dates = as_text(&days(0..60));
    let odd = with(&days(0..3), "t", texts(["later"; 3]));
    for last in [dates.slice(40, 20), odd] {
        let parts = [dates.slice(0, 40), dates.slice(0, 0), last];
        let trainer = trainer(Device::Cpu, exact);
        let sharded = in_shards(&trainer, &parts, |_, trainer| trainer).unwrap().model;
        assert!(sharded.to_bytes() == trainer.train(&parts).unwrap().model.to_bytes());
    }
}

#[test]
fn an_export_is_refused_by_the_features_name() {
    let model = train(Device::Cpu, &days(0..30), exact).model;
    let error = model.export(Format::Xgboost).unwrap_err().to_string();
    assert!(error.contains("cannot compute the feature 't.weekday'"), "{error}");
}
