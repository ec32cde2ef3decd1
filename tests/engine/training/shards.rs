//! Shards train the model that one machine does.

use std::sync::Arc;

use arrow_gbdt::arrow::array::{
    AsArray, Float64Builder, Int32Builder, ListArray, MapBuilder, RecordBatch,
};
use arrow_gbdt::arrow::compute::concat_batches;
use arrow_gbdt::arrow::datatypes::{DataType, Float64Type};
use arrow_gbdt::internal::{Budget, Checkpoint, coordinate, coordinate_folds, with_budget};
use arrow_gbdt::{
    CrossValidation, Device, Effort, Fold, Folds, GradientBits, GrowPolicy, PairMethod, Params,
    Result, SamplingMethod, TimeSpan, Trained, Trainer,
};

use super::support::*;
use super::threads_as_shards::{ToShards, with_shards};

on_every_device!(
    every_objective,
    every_listwise_metric,
    every_way_to_grow,
    every_way_to_validate,
    identical_rows_in_different_shards,
    shards_that_differ_in_what_they_hold,
    a_shard_with_little_memory,
    every_way_to_cross_validate,
    other_shards_go_on_from_a_checkpoint,
);

/// Trains on a shard for each of `parts`, whose trainer `equip` completes, given its number.
pub fn in_shards(
    trainer: &Trainer,
    parts: &[RecordBatch],
    equip: impl Fn(usize, Trainer) -> Trainer + Sync,
) -> Result<Trained> {
    let train = |shards: &mut ToShards| coordinate(trainer, shards, &mut Checkpoint::default());
    with_shards(parts, equip, None, train).map(|(trained, _)| trained)
}

/// Three unequal shards and an empty one. Each value of `a` is in one.
fn divided(data: &RecordBatch) -> Vec<RecordBatch> {
    divided_by(data, column(data, "a"))
}

/// Likewise by `values`, from 0 to 11.
fn divided_by(data: &RecordBatch, values: Vec<f64>) -> Vec<RecordBatch> {
    let part = |range: std::ops::Range<f64>| {
        rows(data, (0..values.len()).filter(|&row| range.contains(&values[row])))
    };
    [0.0..1.0, 1.0..1.0, 1.0..9.0, 9.0..f64::INFINITY].map(part).into()
}

/// The shards that `params` need: any, as long as the rows of a group are in one.
fn divided_for(data: &RecordBatch, params: &Params) -> Vec<RecordBatch> {
    let Some(key) = params.partition_by.first().or(params.group.as_ref()) else {
        return divided(data);
    };
    let texts = typed(data[key.as_str()].clone(), DataType::Utf8);
    let hash = |text: Option<&str>| {
        text.unwrap().bytes().fold(0, |sum, it| (sum * 7 + u32::from(it)) % 12)
    };
    divided_by(data, texts.as_string::<i32>().iter().map(hash).map(f64::from).collect())
}

/// The last shard is always on the CPU, so that devices mix.
fn placed(device: Device) -> impl Fn(usize, Trainer) -> Trainer + Sync {
    move |shard, trainer| trainer.device(if shard == 3 { Device::Cpu } else { device })
}

#[track_caller]
fn assert_same(found: Result<Trained>, expected: Result<Trained>) {
    let (found, expected) = (found.unwrap(), expected.unwrap());
    let (model, parameters) = (&expected.model, expected.model.parameters());
    assert!(model.trees_table().unwrap().num_rows() > 2 * model.rounds() * model.outputs());
    assert!(found.model.to_bytes() == model.to_bytes(), "the bytes differ with {parameters}");
    let told = |it: &Trained| {
        let report = it.report.clone();
        (report.rows, report.validation_rows, report.rounds, report.score, report.warnings)
    };
    assert_eq!(told(&found), told(&expected));
}

fn small(edit: impl FnOnce(&mut Params)) -> Trainer {
    Trainer::new(few_rounds(edit)).device(Device::Cpu)
}

fn few_rounds(edit: impl FnOnce(&mut Params)) -> Params {
    params(|p| {
        in_world(p, "y");
        (p.rounds, p.max_depth, p.min_child_weight) = (Some(3), Some(4), Some(0.1));
        edit(p);
    })
}

#[track_caller]
fn assert_shards_agree(device: Device, data: &RecordBatch, edit: impl FnOnce(&mut Params)) {
    let params = few_rounds(edit);
    let (parts, trainer) = (divided_for(data, &params), Trainer::new(params).device(Device::Cpu));
    assert_same(in_shards(&trainer, &parts, placed(device)), trainer.train([data]));
}

fn every_objective(device: Device) {
    let data = world(500, 1);
    for objective in &OBJECTIVES {
        assert_shards_agree(device, &data, |p| for_objective(p, *objective));
        assert_shards_agree(device, &data, |p| {
            for_objective(p, *objective);
            p.weight = p.group.is_none().then(|| "weight".into());
            p.lambdarank_pair_method = p.group.as_ref().map(|_| PairMethod::Mean);
            p.offset = (objective.0 != "multi:softprob").then(|| "offset".into());
            (p.subsample, p.validation_fraction) = (Some(0.7), Some(0.2));
        });
    }
}

fn every_listwise_metric(device: Device) {
    let data = world(700, 10);
    let by_query = column(&data, "query").into_iter().map(|query| 1.0 + query % 3.0 / 7.0);
    let data = with(&data, "of_query", numbers(by_query));
    let edits: [Edit; _] = [
        |p| (p.label, p.weight) = ("flag".into(), Some("weight".into())),
        |p| (p.label, p.group) = ("flag".into(), Some("query".into())),
        |p| for_objective(p, ("multi:softprob", "grade")),
        |p| {
            (p.label, p.group, p.objective) =
                ("grade".into(), Some("query".into()), "multi:softprob".parse().ok())
        },
        |p| (p.label, p.rounds, p.effort) = ("flag".into(), None, Some(Effort::Low)),
    ];
    for edit in edits {
        assert_shards_agree(device, &data, |p| {
            edit(p);
            p.validation_fraction = p.rounds.and(Some(0.3));
            set_metrics(p, &["aucpr", "auc"]);
        });
    }
    assert_shards_agree(device, &data, |p| {
        for_objective(p, ("rank:ndcg", "flag"));
        (p.weight, p.validation_fraction) = (Some("of_query".into()), Some(0.3));
        set_metrics(p, &["ndcg@3", "map", "pre@2", "auc"]);
    });
    for objective in OBJECTIVES.iter().filter(|it| ["rank:ndcg", "survival:cox"].contains(&it.0)) {
        assert_shards_agree(device, &data, |p| {
            for_objective(p, *objective);
            (p.rounds, p.effort) = (None, Some(Effort::Low));
        });
    }
}

fn identical_rows_in_different_shards(device: Device) {
    let data = world(150, 11);
    let (parts, whole) = (
        [1, 0, 2, 1].map(|copies| rows(&data, (0..150 * copies).map(|row| row % 150))),
        rows(&data, (0..600).map(|row| row % 150)),
    );
    let edits: [Edit; _] = [
        |p| p.subsample = Some(0.5),
        |p| p.validation_fraction = Some(0.3),
        |p| (p.rounds, p.effort) = (None, Some(Effort::Low)),
    ];
    for trainer in edits.map(small) {
        assert_same(in_shards(&trainer, &parts, placed(device)), trainer.train([&whole]));
    }
}

fn every_way_to_grow(device: Device) {
    let edits: [Edit; 8] = [
        |p| {
            (p.grow_policy, p.max_leaves, p.max_depth) =
                (Some(GrowPolicy::Lossguide), Some(9), Some(0))
        },
        |p| (p.subsample, p.sampling_method) = (Some(0.4), Some(SamplingMethod::GradientBased)),
        |p| (p.colsample_bytree, p.colsample_bynode) = (Some(0.7), Some(0.5)),
        |p| (p.gradient_bits, p.num_parallel_tree) = (Some(GradientBits::ThirtyTwo), Some(2)),
        |p| p.monotone_constraints = vec![("b".into(), 1)],
        |p| (p.max_bin, p.features) = (Some(4), Some(vec!["positive".into(), "c".into()])),
        |p| (p.max_bin, p.features) = (Some(600), Some(vec!["fine".into(), "a".into()])),
        |p| (p.categorical, p.max_categories, p.max_depth) = (vec!["a".into()], Some(6), Some(9)),
    ];
    let data = world(900, 2);
    let fine = column(&data, "y").into_iter().zip(0..).map(|(y, row)| y + f64::from(row).sin());
    let data = with(&data, "fine", numbers(fine));
    edits.into_iter().for_each(|edit| assert_shards_agree(device, &data, edit));
}

fn every_way_to_validate(device: Device) {
    let (data, other) = (world(500, 3), world(200, 4));
    let data = with(&data, "fine", numbers((0..500).map(|row| row * 37 % 500)));
    let edits: [Edit; _] = [
        |p| (p.order_by, p.group) = (Some("fine".into()), Some("query".into())),
        |p| (p.order_by, p.validation_by) = (Some("fine".into()), Some("query".into())),
        |p| (p.validation_by, p.group) = (Some("query".into()), Some("query".into())),
        |p| (p.rounds, p.eta, p.early_stopping_rounds) = (Some(40), Some(1.0), Some(2)),
        |p| p.validation_by = Some("query".into()),
        |p| p.group = Some("query".into()),
        |p| p.order_by = Some("day".into()),
    ];
    for edit in edits {
        assert_shards_agree(device, &data, |p| {
            p.validation_fraction = Some(0.3);
            set_metrics(p, &["mae", "rmse"]);
            edit(p);
        });
    }

    // The shard that has no training rows gets validation rows, and the first gets none.
    let mut held = divided(&other);
    held.swap(0, 1);
    let trainer = small(|_| ()).init_model(small(|_| ()).train([&data]).unwrap().model);
    let equip =
        |shard, own| placed(device)(shard, own).validation([RecordBatch::clone(&held[shard])]);
    let found = in_shards(&trainer, &divided(&data), equip);
    assert_same(found, trainer.validation([other]).train([&data]));
}

/// Categories, classes, map keys and lists that only one shard has, and a shard without labels.
fn shards_that_differ_in_what_they_hold(device: Device) {
    let data = world(600, 5);
    let (a, y) = (column(&data, "a"), column(&data, "y"));
    let mut map = MapBuilder::new(None, Int32Builder::new(), Float64Builder::new());
    for (a, y) in a.iter().zip(&y) {
        map.keys().append_value(*a as i32 / 3);
        map.values().append_value(y.round());
        map.append(true).unwrap();
    }
    let lists = a.iter().zip(&y).map(|(a, y)| (*a > 9.0).then_some([Some(*y), Some(*a)]));
    let lists = ListArray::from_iter_primitive::<Float64Type, _, _>(lists);
    let classes = a.iter().zip(&y).map(|(a, y)| if *a > 9.0 { 7.0 } else { f64::from(*y > 0.0) });
    let data = batch([
        ("a", numbers(a.clone())),
        ("text", texts(a.iter().map(|a| format!("only {a}")))),
        ("map", Arc::new(map.finish())),
        ("list", Arc::new(lists)),
        ("y", numbers(y.iter().zip(&a).map(|(y, a)| if *a == 0.0 { f64::NAN } else { *y }))),
        ("number", numbers(classes.clone())),
        ("name", texts(classes.map(|class| format!("class {class}")))),
    ]);
    for label in ["y", "number", "name"] {
        assert_shards_agree(device, &data, |p| {
            (p.label, p.features) =
                (label.into(), Some(["text", "map", "list"].map(String::from).into()));
            p.objective = (label == "number").then(|| "multi:softprob".parse().unwrap());
        });
    }
}

/// The others must then divide their levels as it does: by nodes, and then by features too.
fn a_shard_with_little_memory(device: Device) {
    let (data, trainer) = (world(900, 6), small(|p| p.max_depth = Some(6)));
    for histogram_bytes in [Some(3000), Some(500)] {
        let equip = |shard, own| match placed(device)(shard, own) {
            own if shard == 2 => with_budget(
                own,
                Budget { histogram_bytes, page_rows: Some(200), ..Budget::default() },
            ),
            own => own,
        };
        assert_same(in_shards(&trainer, &divided(&data), equip), trainer.train([&data]));
    }
}

fn every_way_to_cross_validate(device: Device) {
    let data = with(&world(400, 12), "row", numbers((0..400).map(|row| row * 37 % 400)));
    let data = with(&data, "store", numbers((0..400).map(|row| row % 5)));
    let copies = rows(&data, (0..500).map(|row| row % 400));
    type Case = (Edit, fn(&mut Folds));
    let cases: [Case; _] = [
        (|p| (p.label, p.subsample) = ("flag".into(), Some(0.6)), |_| ()),
        (|p| p.early_stopping_rounds = Some(2), |folds| folds.by = Some("query".into())),
        (|p| for_objective(p, ("rank:ndcg", "grade")), |_| ()),
        (
            |p| (p.order_by, p.early_stopping_rounds) = (Some("row".into()), Some(2)),
            |folds| folds.horizon = Some(TimeSpan::Difference(40.0)),
        ),
        (|p| (p.partition_by, p.order_by) = (vec!["store".into()], Some("row".into())), |_| ()),
        (|p| (p.rounds, p.effort) = (None, Some(Effort::Low)), |_| ()),
    ];
    let each = |Fold { model, rows, .. }| {
        let mut rows = column(&concat_batches(&rows[0].schema(), &rows)?, "row");
        rows.sort_by(f64::total_cmp);
        Ok((model.checksum(), rows))
    };
    for (edit, edit_folds) in cases {
        let (first, mut folds) = (few_rounds(edit), Folds::new(3));
        let mut second = first.clone();
        second.max_depth = Some(2);
        edit_folds(&mut folds);
        let (parts, trainer) = (divided_for(&copies, &first), small(edit));
        let all = CrossValidation::new(vec![first, second], folds, &data.schema()).unwrap();
        let fit = |shards: &mut ToShards| {
            coordinate_folds(&trainer, &all, shards, &mut Checkpoint::default(), each)
        };
        let found = with_shards(&parts, placed(device), None, fit).unwrap().0.folds;
        let expected = trainer.cross_validate(&all, [&copies], each).unwrap().folds;
        assert!(found == expected, "{all:?}");
    }
}

fn other_shards_go_on_from_a_checkpoint(device: Device) {
    let data = world(900, 13);
    let edits: [Edit; _] = [
        |p| (p.rounds, p.subsample, p.categorical) = (Some(8), Some(0.7), vec!["a".into()]),
        |p| (p.rounds, p.max_leaves, p.max_depth) = (Some(8), Some(9), Some(0)),
        |p| for_objective(p, ("multi:softprob", "grade")),
        |p| (p.rounds, p.effort) = (None, Some(Effort::Low)),
    ];
    let streaming = Budget { page_rows: Some(200), resident_pages: Some(1), ..Budget::default() };
    let other_rows = with(&data, "b", numbers(column(&data, "b").into_iter().rev()));
    for trainer in edits.map(small) {
        for (shards, rows_now, replayed) in [(2, &data, 5), (1, &data, 5), (2, &other_rows, 0)] {
            let mut checkpoint = Checkpoint::default();
            let train = |shards: &mut ToShards| coordinate(&trainer, shards, &mut checkpoint);
            assert!(with_shards(&divided(&data), placed(device), Some(5), train).is_err());

            let parts =
                Vec::from_iter((0..shards).map(|at| rows(rows_now, (at..900).step_by(shards))));
            let equip = |shard, own: Trainer| {
                with_budget(
                    own.device(device),
                    if shard == 1 { streaming } else { Budget::default() },
                )
            };
            let train = |shards: &mut ToShards| coordinate(&trainer, shards, &mut checkpoint);
            let (found, summary) = with_shards(&parts, equip, None, train).unwrap();
            assert_eq!(summary.replayed_trees, replayed);
            assert_same(Ok(found), trainer.train([rows_now]));
        }
    }
}

#[test]
fn the_coordinator_hears_of_splits_and_of_no_histogram() {
    let (data, trainer) = (
        world(5000, 14),
        small(|p| {
            (p.rounds, p.features) =
                (Some(10), Some(["positive", "a", "b"].map(String::from).into()))
        }),
    );
    let train = |shards: &mut ToShards| coordinate(&trainer, shards, &mut Checkpoint::default());
    let (trained, summary) = with_shards(&divided(&data), |_, own| own, None, train).unwrap();
    let beside_the_model = summary.coordinator_bytes - trained.model.to_bytes().len();
    assert!(20 * beside_the_model < summary.exchanged_bytes, "{summary:?}");
}

#[test]
fn a_group_in_several_shards_is_an_error() {
    let trainer = small(|p| for_objective(p, ("rank:ndcg", "grade")));
    let error = in_shards(&trainer, &divided(&world(100, 7)), |_, own| own).unwrap_err();
    assert!(error.to_string().contains("one group are on several workers"), "{error}");
}

#[test]
fn bad_rows_in_one_shard_give_one_machines_error() {
    let data = world(200, 8);
    let a = column(&data, "a");
    let last = |value: f64| numbers(a.iter().map(|&a| if a == 11.0 { value } else { 1.0 }));
    let trainer = small(|p| p.weight = Some("weight".into()));
    let cases = [
        with(&data, "weight", last(-2.0)),
        with(&data, "weight", last(f64::NAN)),
        with(&data, "y", last(f64::INFINITY)),
        with(&data, "y", numbers(a.iter().map(|_| f64::NAN))),
        data.slice(0, 0),
    ];
    for data in cases {
        let found = in_shards(&trainer, &divided(&data), |_, own| own).unwrap_err();
        assert_eq!(found.to_string(), trainer.train([&data]).unwrap_err().to_string());
    }
}

#[test]
fn shards_take_the_scale_and_the_first_trainings_parameters_from_all_rows() {
    let data = world(300, 9);
    let tiny = |name| numbers(column(&data, name).iter().map(|value| value * 1e-7));
    let data = with(&with(&data, "y", tiny("y")), "weight", tiny("weight"));
    let first = small(|p| {
        (p.weight, p.eta, p.min_child_weight) = (Some("weight".into()), Some(0.05), None);
        p.monotone_constraints = vec![("b".into(), 1)];
    });
    let on_shards = |trainer: &Trainer| in_shards(trainer, &divided(&data), placed(Device::Cpu));
    assert_same(on_shards(&first), first.train([&data]));

    let first = first.train([&data]).unwrap().model;
    let more = trainer(Device::Cpu, |p| p.rounds = Some(3)).init_model(first.clone());
    assert_eq!(on_shards(&more).unwrap().model.parameters(), first.parameters());
    assert_same(on_shards(&more), more.train([&data]));
}
