//! Columns that identify rows are left out, unless `features` names them.

use arrow_gbdt::arrow::array::{ArrayRef, RecordBatch};
use arrow_gbdt::arrow::datatypes::DataType;
use arrow_gbdt::{CrossValidation, Device, Folds, Trained};

use super::shards::in_shards;
use super::support::*;

const CPU: Device = Device::Cpu;
const ROWS: i32 = 300;

/// Sorted by its label, so that a row's number gives the label away. Many rows are alike.
fn sorted() -> RecordBatch {
    let mut random = fastrand::Rng::with_seed(1);
    batch([
        ("a", numbers((0..ROWS).map(|row| random.i32(0..6) + 2 * row / ROWS))),
        ("b", texts((0..ROWS).map(|_| ["p", "q", "r"][random.usize(..3)]))),
        ("y", numbers((0..ROWS).map(|row| 2 * row / ROWS))),
    ])
}

fn integers(values: impl IntoIterator<Item = i32>) -> ArrayRef {
    typed(numbers(values), DataType::Int64)
}

/// [`sorted`], after a first column.
fn led_by(name: &str, values: ArrayRef) -> RecordBatch {
    with(&sorted(), name, values).project(&[3, 0, 1, 2]).unwrap()
}

fn uses(trained: &Trained, name: &str) -> bool {
    trained.model.feature_names().any(|feature| feature == name)
}

#[test]
fn the_model_is_that_of_the_table_without_its_identifier() {
    #[rustfmt::skip]
    let names = [
        "__index_level_0__", "Unnamed: 0", "Unnamed: 0.1", "", "...1", "X", "V1", "_c0", "column0", "index",
        "level_0", "row_nr", "rownames", "id", "order_id", "PassengerId", "Order ID", "orderid",
        "SK_ID_CURR", "invoice_no", "Row",
    ];
    let others = [
        ("email", texts((0..ROWS).map(|row| format!("person{row}@example.com")))),
        ("__index_level_0__", integers((0..ROWS).map(|row| row % 200))),
        ("order_id", numbers((0..ROWS).map(|row| if row < 2 { f64::NAN } else { row.into() }))),
    ];
    let filtered = |name| (name, integers((0..ROWS).map(|row| 37 * row)));
    let expected = train(CPU, &sorted(), |_| {}).model;
    for (name, values) in names.map(filtered).into_iter().chain(others) {
        let data = led_by(name, values);
        let trained = train(CPU, &data, |_| {});
        assert_eq!(trained.model.to_bytes(), expected.to_bytes(), "{name}");
        assert_eq!(trained.report.warnings.len(), 1, "{:?}", trained.report.warnings);
        assert_warned(&trained, &format!("column '{name}' is left out"));
        assert!(uses(&train(CPU, &data, |p| p.features = Some(vec![name.into()])), name));
    }
}

#[test]
fn columns_that_describe_rows_stay() {
    let names = ["t", "year", "x", "week_no", "amount_paid", "grid", "price_index"];
    let others = [
        ("store_id", integers((0..ROWS).map(|row| row % 299))),
        ("town", texts((0..ROWS).map(|row| format!("town {}", row % 299)))),
        ("index", numbers((0..ROWS).map(|row| f64::from(row) / 3.0))),
        ("__index_level_0__", typed(typed(integers(0..ROWS), DataType::Int32), DataType::Date32)),
    ];
    for (name, values) in names.map(|name| (name, integers(0..ROWS))).into_iter().chain(others) {
        assert!(uses(&train(CPU, &led_by(name, values), |_| {}), name), "{name}");
    }
    let headerless = with(&led_by("V1", integers(0..ROWS)), "V2", numbers(0..ROWS));
    assert!(uses(&train(CPU, &headerless, |_| {}), "V1"));
}

#[test]
fn a_few_rows_may_differ_by_chance() {
    let data = led_by("town", texts((0..ROWS).map(|row| format!("town {row}"))));
    let data = with(&with(&data, "store_id", integers(0..ROWS)), "Unnamed: 0", integers(0..ROWS));
    let kept = |count| {
        let trained = train(CPU, &data.slice(145, count), |_| {});
        ["town", "store_id", "Unnamed: 0"].map(|name| uses(&trained, name))
    };
    assert_eq!([9, 19, 20].map(kept), [[true, true, false], [true, false, false], [false; 3]]);
}

#[test]
fn an_input_of_only_identifiers_is_refused() {
    let data = led_by("order_id", integers(0..ROWS)).project(&[0, 3]).unwrap();
    assert_refused(
        &trainer(CPU, |_| {}),
        &data,
        "no features to train on; column 'order_id' is left",
    );
}

#[test]
fn validation_rows_need_no_identifier() {
    let trained = |data| trainer(CPU, |_| {}).validation([sorted()]).train([data]).unwrap().model;
    assert_eq!(trained(led_by("id", integers(0..ROWS))).checksum(), trained(sorted()).checksum());
}

#[test]
fn shards_look_for_repeats_together() {
    for (period, is_kept) in [(ROWS, false), (ROWS - 1, true)] {
        let data = led_by("order_id", integers((0..ROWS).map(|row| row % period)));
        let data = with(&data, "token", texts((0..ROWS).map(|row| format!("t{}", row % period))));
        let parts = [data.slice(0, 5), data.slice(5, 200), data.slice(205, 95)];
        let trained = in_shards(&trainer(CPU, |_| {}), &parts, |_, trainer| trainer).unwrap();
        assert_eq!(trained.model.checksum(), train(CPU, &data, |_| {}).model.checksum());
        assert_eq!(["order_id", "token"].map(|name| uses(&trained, name)), [is_kept; 2]);
    }
}

/// By fold: its model's checksum, and the sorted values of the first column in the rows that it scores.
fn folds(data: &RecordBatch) -> (Vec<String>, Vec<Vec<f64>>) {
    let candidates = vec![params(|p| p.subsample = Some(0.8))];
    let all = CrossValidation::new(candidates, Folds::new(3), &data.schema()).unwrap();
    let first = data.schema_ref().field(0).name();
    let found = trainer(CPU, |_| {}).cross_validate(&all, [data], |fold| {
        let mut scored: Vec<_> = fold.rows.iter().flat_map(|rows| column(rows, first)).collect();
        scored.sort_by(f64::total_cmp);
        Ok((fold.model.checksum(), scored))
    });
    found.unwrap().folds.into_iter().unzip()
}

#[test]
fn an_identifier_does_not_change_the_folds() {
    let data = led_by("Unnamed: 0", integers(0..ROWS));
    assert_eq!(folds(&data).0, folds(&sorted()).0);
    assert_eq!(folds(&data), folds(&rows(&data, (0..ROWS as usize).rev())));
}
