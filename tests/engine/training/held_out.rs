//! The rows that a continued training holds out.

use arrow_gbdt::arrow::array::RecordBatch;
use arrow_gbdt::{Device, Model, Trainer};

use super::support::*;

on_every_device!(
    a_continued_training_holds_out_the_rows_that_the_first_did,
    identical_rows_are_drawn_one_by_one,
);

/// Each row has a label of its own, which a model learns exactly unless the row is held out.
fn table(count: u32) -> RecordBatch {
    batch([
        ("x", numbers(0..count)),
        ("y", numbers((0..count).map(|row| 10 + row))),
        ("shop", numbers((0..count).map(|row| row % 40))),
    ])
}

fn memorising(device: Device, edit: Edit) -> Trainer {
    trainer(device, |p| {
        exact_fit(p);
        (p.features, p.max_depth, p.max_bin) = (Some(vec!["x".into()]), Some(0), Some(1000));
        edit(p);
    })
}

/// The first 200 rows that `model` has not learned.
fn unlearned(model: &Model) -> Vec<usize> {
    let predictions = predict(model, &table(200));
    (0..200).filter(|&row| (predictions[row] - 10.0 - row as f64).abs() > 0.01).collect()
}

fn a_continued_training_holds_out_the_rows_that_the_first_did(device: Device) {
    let edits: [Edit; 2] = [
        |p| p.validation_fraction = Some(0.2),
        |p| (p.validation_fraction, p.validation_by) = (Some(0.2), Some("shop".into())),
    ];
    for edit in edits {
        let first = memorising(device, edit).train([table(200)]).unwrap();
        let (held, model) = (unlearned(&first.model), Model::from_bytes(&first.model.to_bytes()));
        let again = |edit| memorising(device, edit).init_model(model.as_ref().unwrap().clone());
        assert_eq!(held.len(), 40);
        // With the fraction named or inherited, and with rows added that change every bin.
        for (edit, rows) in [(edit, 200), (|_| {}, 200), (edit, 290), (edit, 330)] as [(Edit, _); 4]
        {
            let continued = again(edit).train([table(rows)]).unwrap();
            assert_eq!(unlearned(&continued.model), held, "{rows} rows");
        }
        let fewer = again(|p| p.validation_fraction = Some(0.1)).train([table(200)]).unwrap();
        assert_eq!(fewer.report.validation_rows, 20);
        assert_eq!(unlearned(&fewer.model).iter().filter(|row| held.contains(row)).count(), 20);
    }
}

fn identical_rows_are_drawn_one_by_one(device: Device) {
    let data = batch([("x", numbers([1, 2].repeat(100))), ("y", numbers([3, 4].repeat(100)))]);
    let trained = train(device, &data, |p| p.validation_fraction = Some(0.25));
    assert_eq!((trained.report.rows, trained.report.validation_rows), (150, 50));
}

#[test]
fn a_fraction_of_the_rows_that_a_model_has_learned_is_refused() {
    let cases: [(Edit, Edit); 4] = [
        (|_| {}, |p| p.validation_fraction = Some(0.2)),
        (|p| p.validation_fraction = Some(0.2), |p| p.validation_fraction = Some(0.4)),
        (|p| p.validation_fraction = Some(0.2), |p| p.seed = Some(1)),
        (|p| p.validation_fraction = Some(0.2), |p| p.validation_by = Some("shop".into())),
    ];
    for (first, second) in cases {
        let model = memorising(Device::Cpu, first).train([table(200)]).unwrap().model;
        let trainer = memorising(Device::Cpu, second).init_model(model);
        assert_refused(&trainer, &table(200), "init_model was trained on these rows");
        let new_rows = trainer.train([table(400).slice(200, 200)]).unwrap();
        assert!(new_rows.report.validation_rows >= 40);
    }
}
