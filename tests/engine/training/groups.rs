//! A model for each group of rows.

use arrow_gbdt::arrow::array::{Array, AsArray, RecordBatch};
use arrow_gbdt::arrow::datatypes::{DataType, Float64Type};
use arrow_gbdt::{
    Device, EvalOptions, EvalRequest, Format, Importance, Model, Params, ScoreColumn, ScoreOptions,
    Unseen,
};

use super::shards::in_shards;
use super::support::*;

on_every_device!(each_group_has_the_model_of_its_rows_alone);

const ROWS: usize = 900;

/// [`world`] with a `store` of 0, 1, 2 or NULL.
fn stores() -> RecordBatch {
    let store = numbers((0..ROWS).map(|row| [2.0, f64::NAN, 0.0, 1.0][row % 4]));
    with(&world(ROWS, 3), "store", typed(store, DataType::Int32))
}

/// The positions of the rows of the group that is this far down a model's table.
fn rows_of(group: usize) -> impl Iterator<Item = usize> + Clone {
    ([2, 3, 0, 1][group]..ROWS).step_by(4)
}

fn by_store(params: &mut Params, label: &str) {
    in_world(params, label);
    params.partition_by = vec!["store".into()];
}

fn score(model: &Model, data: &RecordBatch, columns: &[ScoreColumn]) -> RecordBatch {
    let options = ScoreOptions::new(columns.iter().copied());
    model.scorer(data.schema(), options).unwrap().score(data).unwrap()
}

fn each_group_has_the_model_of_its_rows_alone(device: Device) {
    let data = stores();
    let settings: [Edit; 6] = [
        |_| {},
        |p| (p.subsample, p.validation_fraction) = (Some(0.7), Some(0.2)),
        |p| for_objective(p, ("rank:ndcg", "grade")),
        |p| for_objective(p, ("multi:softprob", "grade")),
        |p| (p.label, p.labels) = (String::new(), vec!["y".into(), "count".into()]),
        automatic,
    ];
    for edit in settings {
        let whole = trainer(device, |p| {
            by_store(p, "y");
            edit(p);
        });
        let trained = whole.train([data.slice(0, 333), data.slice(333, ROWS - 333)]).unwrap().model;
        let backwards = whole.threads(1).train([rows(&data, (0..ROWS).rev())]).unwrap().model;
        assert!(trained.to_bytes() == backwards.to_bytes());
        let model = Model::from_bytes(&trained.to_bytes()).unwrap();
        assert_eq!(cells(&model.groups_table().unwrap(), "store"), ["0", "1", "2", ""]);

        let mut options = ScoreOptions::new([ScoreColumn::Prediction, ScoreColumn::Contributions]);
        options.device = device;
        let results = model.scorer(data.schema(), options.clone()).unwrap().score(&data).unwrap();
        for group in 0..4 {
            let own = rows(&data, rows_of(group));
            let alone = train(device, &own, |p| {
                in_world(p, "y");
                edit(p);
            });
            assert!(model.group(group).unwrap().to_bytes() == alone.model.to_bytes());
            let expected = alone.model.scorer(own.schema(), options.clone()).unwrap().score(&own);
            assert_eq!(rows(&results, rows_of(group)).columns(), expected.unwrap().columns());
        }
    }
}

#[test]
fn a_group_that_fails_is_reported_and_has_no_results() {
    let flags = column(&stores(), "flag").into_iter().enumerate();
    let data = with(
        &stores(),
        "flag",
        numbers(flags.map(|(row, it)| if row % 4 == 3 { 0.0 } else { it })),
    );
    let trained = train(Device::Cpu, &data, |p| by_store(p, "flag"));
    assert_warned(&trained, "1 of 4 groups could not be trained, such as store = '1': the label");
    let model = Model::from_bytes(&trained.model.to_bytes()).unwrap();
    let groups = model.groups_table().unwrap();
    assert_eq!(cells(&groups, "rows"), ["225", "", "225", "225"]);
    assert!(cells(&groups, "error")[1].contains("only one class"));

    // The key may have another width, and a value that training did not see.
    let new = with(&data.slice(0, 4), "store", typed(numbers([2, 7, 0, 1]), DataType::Int64));
    use ScoreColumn::*;
    let results =
        score(&model, &new, &[Prediction, Probabilities, Leaves, Baseline, Contributions]);
    for column in results.columns() {
        assert_eq!(
            Vec::from_iter((0..4).map(|row| column.is_null(row))),
            [false, true, false, true]
        );
    }
    assert_eq!(score(&model, &new.slice(1, 1), &[RawScore]).column(0).null_count(), 1);
    let mut options = ScoreOptions::default();
    options.unseen = Unseen::Error;
    let error = model.scorer(new.schema(), options).unwrap().score(&new).unwrap_err();
    assert_eq!(error.to_string(), "there is no model for the group store = '7'");
    let error = model.predict(&with(&new, "store", texts(["2"; 4]))).unwrap_err();
    assert!(error.to_string().contains("is Utf8, and was Int32 in training"), "{error}");

    let mut options = EvalOptions::default();
    options.request = EvalRequest::Metrics(vec!["logloss".parse().unwrap()]);
    options.by = vec!["store".into()];
    let metrics = model.evaluate([&data], options).unwrap();
    assert_eq!(cells(&metrics, "store"), ["0", "2", ""]);
    let expected = column(&groups, "train_score").into_iter().filter(|it| !it.is_nan());
    assert_close(&column(&metrics, "value"), &Vec::from_iter(expected), 1e-6);

    let constant = with(&data, "flag", numbers((0..ROWS).map(|row| row as u32 % 2)));
    assert_refused(&trainer(Device::Cpu, |p| by_store(p, "flag")), &constant, "4 of 4 groups");
}

#[test]
fn groups_with_other_classes_features_and_rounds_share_their_columns() {
    // Store 2 has no grade 0, and only the others have the tag.
    let grades = column(&stores(), "grade").into_iter().enumerate();
    let grades =
        grades.map(|(row, it)| format!("g{}", if row % 4 == 0 { it.max(1.0) } else { it }));
    let words =
        (0..ROWS).map(|row| if row % 4 == 0 { "plain" } else { ["tag", "plain"][row / 4 % 2] });
    let data = with(&with(&stores(), "grade", texts(grades)), "note", texts(words));
    let model = train(Device::Cpu, &data, |p| {
        by_store(p, "grade");
        (p.features, p.text_features) =
            (Some(vec!["note".into(), "a".into()]), Some(vec!["note".into()]));
    });
    let (model, own) = (model.model, rows(&data, rows_of(2)));
    let group = model.group(2).unwrap();
    assert_eq!((model.outputs(), group.outputs()), (4, 3));
    assert!(names(group).len() < names(&model).len());
    let expected = per_output(group, &own, ScoreColumn::Responses);
    let expected = expected.chunks(3).flat_map(|row| [&[0.0], row].concat());
    assert_close(
        &per_output(&model, &own, ScoreColumn::Responses),
        &Vec::from_iter(expected),
        1e-15,
    );

    let results = score(&model, &data, &[ScoreColumn::Leaves, ScoreColumn::Contributions]);
    assert_eq!(results["leaves"].as_fixed_size_list().value(0).null_count(), 5);
    let contributions = results["contributions"].as_fixed_size_list().values().as_struct().clone();
    let size = |it: &dyn Array| {
        it.as_primitive::<Float64Type>().values().iter().map(|it| it.abs()).sum::<f64>()
    };
    let expected = Vec::from_iter(contributions.columns().iter().map(|it| size(it) / ROWS as f64));
    let (scorer, mut importance) = (
        model.scorer(data.schema(), ScoreOptions::new([ScoreColumn::Contributions])).unwrap(),
        Importance::default(),
    );
    for part in [data.slice(0, 100), data.slice(100, ROWS - 100)] {
        scorer.add_importance(&[part], &mut importance).unwrap();
    }
    assert_close(&importance.means().unwrap(), &expected, 1e-6);
}

#[test]
fn keys_may_be_several_columns_and_validation_rows_follow_them() {
    let (data, held) = (stores(), with(&world(ROWS, 4), "store", stores()["store"].clone()));
    let of = |keys: &[&str]| {
        let trainer = trainer(Device::Cpu, |p| {
            (p.features, p.partition_by) =
                (Some(vec!["a".into()]), keys.iter().map(|&it| it.into()).collect());
        });
        trainer.validation([held.clone()]).train([&data]).unwrap().model
    };
    let groups = of(&["c", "store"]).groups_table().unwrap();
    assert_eq!(
        (groups.num_rows(), &cells(&groups, "c")[3..5]),
        (20, &["kind 0".to_owned(), "kind 1".to_owned()][..])
    );
    let alone = trainer(Device::Cpu, |p| p.features = Some(vec!["a".into()]))
        .validation([rows(&held, rows_of(1))]);
    let alone = alone.train([rows(&data, rows_of(1))]).unwrap().model;
    assert!(of(&["store"]).group(1).unwrap().to_bytes() == alone.to_bytes());
}

#[test]
fn shards_that_hold_whole_groups_give_one_machines_model() {
    let (data, trainer) = (stores(), trainer(Device::Cpu, |p| by_store(p, "flag")));
    let parts =
        [rows(&data, rows_of(3).chain(rows_of(0))), rows(&data, rows_of(2).chain(rows_of(1)))];
    let sharded = in_shards(&trainer, &parts, |_, it| it).unwrap();
    assert!(sharded.model.to_bytes() == trainer.train([&data]).unwrap().model.to_bytes());
}

#[test]
fn what_takes_one_model_refuses_groups() {
    let (data, by_store) = (stores(), trainer(Device::Cpu, |p| by_store(p, "y")));
    let model = by_store.train([&data]).unwrap().model;
    let refusals = [
        (model.export(Format::Xgboost).err(), "one for each value of 'store'"),
        (model.row_scorer(Unseen::Missing).err(), "a model for each value of 'store'"),
        (by_store.dataset([&data]).err(), "a dataset takes no partition_by"),
        (
            trainer(Device::Cpu, |p| in_world(p, "y")).init_model(model).train([&data]).err(),
            "cannot be continued",
        ),
    ];
    for (error, words) in refusals {
        assert!(error.as_ref().is_some_and(|it| it.to_string().contains(words)), "{error:?}");
    }
    let many = batch([
        ("store", numbers(0..100_001)),
        ("a", numbers(0..100_001)),
        ("y", numbers(0..100_001)),
    ]);
    assert_refused(
        &trainer(Device::Cpu, |p| p.partition_by = vec!["store".into()]),
        &many,
        "over 100000 values",
    );
}
