//! Columns as databases write them: UUIDs, and dates that are infinite.

use std::sync::Arc;

use arrow_gbdt::arrow::array::{
    ArrayRef, Date32Array, FixedSizeBinaryArray, Int64Array, RecordBatch,
};
use arrow_gbdt::arrow::datatypes::DataType;
use arrow_gbdt::internal::feature_values;
use arrow_gbdt::{Device, Model, ScoreColumn, ScoreOptions};

use super::support::*;

const CPU: Device = Device::Cpu;

/// The first feature's value in each row, as it is shown beside its contribution.
fn shown(model: &Model, data: &RecordBatch) -> Vec<String> {
    let scorer = model.scorer(data.schema(), ScoreOptions::new([ScoreColumn::RawScores])).unwrap();
    let rows = Vec::from_iter(0..data.num_rows() as u32);
    let (texts, _) = feature_values(&scorer, data, &rows, &vec![0; rows.len()]).unwrap();
    texts.iter().map(|text| text.unwrap_or("NULL").to_owned()).collect()
}

fn binary(width: usize, bytes: impl Iterator<Item = u8>) -> ArrayRef {
    Arc::new(FixedSizeBinaryArray::try_from_iter(bytes.map(|byte| vec![byte; width])).unwrap())
}

#[test]
fn a_uuid_is_its_text() {
    let digits = || (0..40).map(|row| 10 + row % 4);
    let text = |digit| [8, 4, 4, 4, 12].map(|count| format!("{digit:x}").repeat(count)).join("-");
    let as_text = batch([("shop", texts(digits().map(text))), ("y", numbers(digits()))]);
    let uuids = binary(16, digits().map(|digit| digit * 0x11));
    let encoded = DataType::Dictionary(DataType::Int8.into(), uuids.data_type().clone().into());
    let uses: [Edit; 3] = [
        |_| {},
        |p| (p.validation_fraction, p.validation_by) = (Some(0.25), Some("shop".into())),
        |p| p.label = "shop".into(),
    ];
    for uuids in [uuids.clone(), typed(uuids, encoded)] {
        let data = with(&as_text, "shop", uuids);
        for edit in uses {
            let [found, expected] = [&data, &as_text].map(|data| train(CPU, data, edit).model);
            assert_eq!(found.checksum(), expected.checksum());
        }
        let model = train(CPU, &as_text, exact_fit).model;
        assert_close(&predict(&model, &data), &column(&data, "y"), 1e-3);
        assert_eq!(shown(&model, &data)[0], "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa");
    }
}

#[test]
fn no_cast_is_advised_where_there_is_none() {
    let data = batch([("x", numbers(0..4)), ("y", numbers(0..4))]);
    let hashes = with(&data, "x", binary(20, 0..4));
    assert_refused(&trainer(CPU, |_| {}), &hashes, "exclude it, or compute from it a number");
    let model = train(CPU, &data, exact_fit).model;
    let error = |data: &RecordBatch| model.predict(data).unwrap_err().to_string();
    assert!(error(&with(&data, "x", binary(16, 0..4))).ends_with("compute a number from it"));
    assert!(error(&with(&data, "x", texts(["1"; 4]))).ends_with("cast it to a number"));
}

#[test]
fn infinite_dates_are_the_same_in_every_unit() {
    let dates: ArrayRef = Arc::new(Date32Array::from(vec![-i32::MAX, 0, 1, i32::MAX]));
    let timestamps = |(unit, day): (&str, i64)| {
        let counts = Int64Array::from(vec![-i64::MAX, 0, day, i64::MAX]);
        typed(Arc::new(counts), format!("Timestamp({unit})").parse().unwrap())
    };
    let units = [("s", 86_400), ("ms", 86_400_000), ("ns", 86_400_000_000_000)];
    let columns = units.map(timestamps).into_iter().chain([dates]);
    let tables = Vec::from_iter(columns.map(|ends| batch([("end", ends), ("y", numbers(0..4))])));
    for trained_on in &tables {
        let model = train(CPU, trained_on, exact_fit).model;
        for data in &tables {
            assert_close(&predict(&model, data), &[0.0, 1.0, 2.0, 3.0], 1e-3);
            let shown = shown(&model, data);
            assert_eq!(
                [&shown[0], &shown[1][..10], &shown[3]],
                ["-infinity", "1970-01-01", "infinity"]
            );
        }
        let far = batch([("end", Arc::new(Date32Array::from(vec![1_000_000_000])))]);
        assert_eq!(shown(&model, &far), ["8.64e19"]);
    }
}
