//! What a file reader can tell training through the metadata of fields.

use std::sync::Arc;

use arrow_gbdt::arrow::array::RecordBatch;
use arrow_gbdt::arrow::datatypes::{DataType, Schema};
use arrow_gbdt::field_metadata::{AMBIGUOUS, ROW_INDEX, TEXT_FORMAT};
use arrow_gbdt::{Device, Model};

use super::support::*;

const CPU: Device = Device::Cpu;
const MESSAGE: &str = "column 'd' may have the day or the month first";

fn marked(data: &RecordBatch, name: &str, key: &str, value: &str) -> RecordBatch {
    let fields = data.schema_ref().fields().iter().map(|field| {
        let field = field.as_ref().clone();
        if field.name() == name {
            field.with_metadata([(key.into(), value.into())].into())
        } else {
            field
        }
    });
    RecordBatch::try_new(Arc::new(Schema::new(Vec::from_iter(fields))), data.columns().into())
        .unwrap()
}

fn table() -> RecordBatch {
    batch([
        ("x", numbers((0..60).map(|row| row % 7))),
        ("d", texts((0..60).map(|row| format!("0{}/02/2021", 1 + row % 3)))),
        ("w", numbers((0..60).map(|row| 1 + row % 2))),
        ("y", numbers((0..60).map(|row| row % 7 + row % 3))),
    ])
}

#[test]
fn ambiguous_text_is_refused_from_the_schema_alone() {
    let data = marked(&table(), "d", AMBIGUOUS, MESSAGE);
    let uses: [Edit; 5] = [
        |_| {},
        |p| p.features = Some(vec!["d".into()]),
        |p| p.label = "d".into(),
        |p| p.weight = Some("d".into()),
        |p| {
            (p.validation_fraction, p.order_by) = (Some(0.2), Some("d".into()));
            p.exclude = vec!["d".into()];
        },
    ];
    for edit in uses {
        let error = trainer(CPU, edit).check(&data.schema(), None).unwrap_err();
        assert_eq!(error.to_string(), MESSAGE);
    }
    let numeric = with(&table(), "d", numbers((0..60).map(|row| row % 3)));
    let error = train(CPU, &numeric, |_| {}).model.predict(&data).unwrap_err();
    assert_eq!(error.to_string(), MESSAGE);
}

#[test]
fn ambiguous_text_can_be_excluded_cast_or_taken_as_categories() {
    let ways_out: [Edit; 3] = [
        |p| p.exclude = vec!["d".into()],
        |p| p.categorical = vec!["d".into()],
        |p| (p.label, p.objective) = ("d".into(), "multi:softprob".parse().ok()),
    ];
    let checksum = |data: &RecordBatch, edit: Edit| train(CPU, data, edit).model.checksum();
    for edit in ways_out {
        assert_eq!(
            checksum(&marked(&table(), "d", AMBIGUOUS, MESSAGE), edit),
            checksum(&table(), edit)
        );
    }
    assert_eq!(
        checksum(&marked(&table(), "x", AMBIGUOUS, MESSAGE), |_| {}),
        checksum(&table(), |_| {})
    );
}

#[test]
fn a_model_keeps_the_text_formats_of_the_columns_that_it_read() {
    let edit: Edit = |p| p.exclude = vec!["w".into()];
    let formats = [("x", "comma"), ("y", "percent"), ("w", "unread")];
    let data =
        formats.iter().fold(table(), |data, (name, to)| marked(&data, name, TEXT_FORMAT, to));
    let (plain, model) = (train(CPU, &table(), edit).model, train(CPU, &data, edit).model);
    assert_eq!(model.checksum(), plain.checksum());
    assert!(!String::from_utf8_lossy(&plain.to_bytes()).contains("text_formats"));

    let continued = trainer(CPU, edit).init_model(model.clone()).train([table()]).unwrap().model;
    for model in [Model::from_bytes(&model.to_bytes()).unwrap(), continued] {
        let fields = model.input_fields();
        let found = fields.iter().map(|field| {
            let format = field.metadata().get(TEXT_FORMAT).map(String::as_str);
            (field.name().as_str(), field.data_type().clone(), format)
        });
        let expected = [
            ("x", DataType::Float64, Some("comma")),
            ("d", DataType::Utf8, None),
            ("y", DataType::Float64, Some("percent")),
        ];
        assert_eq!(Vec::from_iter(found), expected);
    }
}

#[test]
fn integers_marked_as_a_row_index_are_left_out() {
    let features = |data_type| {
        let data = with(&table(), "n", typed(numbers(0..60), data_type));
        train(CPU, &marked(&data, "n", ROW_INDEX, "true"), |_| {}).model.feature_names().len()
    };
    assert_eq!([DataType::Int64, DataType::Float64].map(features), [3, 4]);
}
