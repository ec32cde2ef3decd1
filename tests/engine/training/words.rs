//! Free text and lists of strings, as word features.

use std::sync::Arc;

use arrow_gbdt::arrow::array::{ArrayRef, ListBuilder, RecordBatch, StringBuilder};
use arrow_gbdt::{Device, Model, Params, Unseen, Value};

use super::shards::in_shards;
use super::support::*;

on_every_device!(free_text_is_found_and_learned);

/// Reviews that never repeat. Their label is 3 if they say "good", and -3 if they say "not good".
fn reviews(count: usize, seed: u64) -> RecordBatch {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut review = |row: usize| {
        let (verdict, label) =
            [("Good!", 3), ("not good,", -3), ("good; not new.", 3), ("so so", 0)][row % 4];
        let [a, b] = [(); 2].map(|()| random.u8(..20));
        (format!("w{a} {verdict} w{b} n{seed}x{row}"), label)
    };
    let (all, labels): (Vec<_>, Vec<i32>) = (0..count).map(&mut review).unzip();
    batch([("review", texts(all)), ("y", numbers(labels))])
}

fn lists(rows: &[Option<&[&str]>]) -> ArrayRef {
    let mut lists = ListBuilder::new(StringBuilder::new());
    rows.iter().for_each(|row| lists.append_option(row.map(|row| row.iter().map(Some))));
    Arc::new(lists.finish())
}

fn of_review(params: &mut Params) {
    exact_fit(params);
    params.text_features = Some(vec!["review".into()]);
}

fn free_text_is_found_and_learned(device: Device) {
    let (data, fresh) = (reviews(400, 1), reviews(40, 2));
    let trained = train(device, &data, automatic);
    assert_eq!(trained.report.warnings, [""; 0]);
    let model = Model::from_bytes(&trained.model.to_bytes()).unwrap();
    assert!(names(&model).contains(&"review[not good]"));
    assert_close(&predict(&model, &fresh), &column(&fresh, "y"), 0.2);
    assert_eq!(model.checksum(), train(Device::Cpu, &data, automatic).model.checksum());
}

#[test]
fn categories_and_keys_are_not_free_text() {
    let data = batch([
        ("degree", texts((0..200).map(|row| format!("some college, year {}", row % 4)))),
        ("key", texts((0..200).map(|row| format!("ord-2024-eu-{row}")))),
        ("y", numbers((0..200).map(|row| row % 4))),
    ]);
    assert_eq!(names(&train(Device::Cpu, &data, automatic).model), ["degree"]);
    let without = trainer(Device::Cpu, |p| (p.rounds, p.text_features) = (None, Some(Vec::new())));
    assert_refused(&without, &reviews(200, 1), "left out as an identifier");
}

#[test]
fn the_vocabulary_is_the_commonest_words_however_the_rows_come() {
    let data = reviews(20_000, 1);
    let few = |p: &mut Params| {
        of_review(p);
        p.max_words = Some(4);
    };
    let model = train(Device::Cpu, &data, few).model;
    assert_eq!(names(&model), ["review[good]", "review[good not]", "review[not]", "review[so]"]);
    let reversed = rows(&data, (0..20_000).rev());
    let encoded = typed(reversed["review"].clone(), "Dictionary(Int32, Utf8)".parse().unwrap());
    let reversed = with(&reversed, "review", encoded);
    let parts = [reversed.slice(0, 7), reversed.slice(7, 0), reversed.slice(7, 19_993)];
    let trainer = trainer(Device::Cpu, few);
    assert_eq!(trainer.train(&parts).unwrap().model.checksum(), model.checksum());
    assert_eq!(in_shards(&trainer, &parts, |_, it| it).unwrap().model.checksum(), model.checksum());
}

#[test]
fn a_lists_strings_are_words_as_they_are_beside_a_texts() {
    let tags: [Option<&[&str]>; 4] = [Some(&["New York", "a"]), None, Some(&["a", "a"]), Some(&[])];
    let data = with(&reviews(12, 1), "tags", lists(&tags.repeat(3)));
    let data = with(&data, "y", numbers([5, 1, 9, 0].repeat(3)));
    let model = train(Device::Cpu, &data, of_review).model;
    assert!(names(&model).ends_with(&["tags[New York]", "tags[a]"]));
    assert_eq!(model.input_names(), ["review", "tags"]);
    assert_close(&predict(&model, &data.slice(5, 4)), &[1.0, 9.0, 0.0, 5.0], 1e-3);

    let (mut scorer, all) = (model.row_scorer(Unseen::Missing).unwrap(), cells(&data, "review"));
    for (row, expected) in predict(&model, &data).into_iter().enumerate() {
        let values = [Value::Text(&all[row]), tags[row % 4].map_or(Value::Missing, Value::Texts)];
        assert_eq!(scorer.responses(&values).unwrap(), [expected]);
    }
    let error = scorer.responses(&[Value::Number(1.0), Value::Missing]).unwrap_err().to_string();
    assert!(error.contains("'review' is Number(1.0), but the model needs text"), "{error}");
}

#[test]
fn what_cannot_be_words_is_refused() {
    let (data, refused) = (reviews(20, 1), |edit: Edit| {
        trainer(Device::Cpu, |p| {
            of_review(p);
            edit(p);
        })
    });
    assert_refused(
        &refused(|p| p.categorical = vec!["review".into()]),
        &data,
        "both in categorical",
    );
    assert_refused(&refused(|p| p.max_words = Some(1_000_001)), &data, "max_words must be");
    assert_refused(&refused(|_| {}), &with(&data, "review", numbers(0..20)), "must be text");
    assert_refused(&refused(|_| {}), &data.slice(0, 2), "no text has a word that recurs");
    let model = refused(|_| {}).train([&data]).unwrap().model;
    let error = model.predict(&batch([("review", numbers([1]))])).unwrap_err().to_string();
    assert!(error.contains("column 'review' is Float64, but the model needs text"), "{error}");
}
