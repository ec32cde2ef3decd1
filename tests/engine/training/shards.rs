//! Shards that exchange only sums train the model that one machine does.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

use arrow_gbdt::arrow::array::{Float64Builder, Int32Builder, ListArray, MapBuilder, RecordBatch};
use arrow_gbdt::arrow::datatypes::Float64Type;
use arrow_gbdt::internal::{Budget, ShardRequest, Shards, Transport, coordinate, with_budget};
use arrow_gbdt::{
    Device, Error, GradientBits, GrowPolicy, Params, Result, SamplingMethod, Trained, Trainer,
};
use bytes::Bytes;

use super::support::*;

on_every_device!(
    every_objective_that_sums,
    every_way_to_grow,
    every_way_to_validate,
    shards_that_differ_in_what_they_hold,
    a_shard_with_little_memory,
);

type Up = Result<(usize, Bytes)>;

struct ToCoordinator(usize, Sender<Up>, Mutex<Receiver<Bytes>>);

impl Transport for ToCoordinator {
    fn send(&self, message: Vec<u8>) -> Result<()> {
        self.1.send(Ok((self.0, message.into()))).map_err(|_| Error::Cancelled)
    }

    fn receive(&self) -> Result<Bytes> {
        self.2.lock().unwrap().recv().map_err(|_| Error::Cancelled)
    }
}

struct ToShards(Vec<Sender<Bytes>>, Receiver<Up>);

impl Shards for ToShards {
    fn count(&self) -> usize {
        self.0.len()
    }

    fn send(&mut self, shard: usize, message: Bytes) {
        self.0[shard].send(message).ok();
    }

    fn receive(&mut self) -> Up {
        self.1.recv().unwrap()
    }
}

/// A thread for each of `parts`, whose trainer `equip` completes, given its number.
pub fn in_shards(
    trainer: &Trainer,
    parts: &[RecordBatch],
    equip: impl Fn(usize, Trainer) -> Trainer + Sync,
) -> Result<Trained> {
    std::thread::scope(|scope| {
        let (up, heard) = channel();
        let start = |(shard, part): (usize, _)| {
            let ((down, orders), up, equip) = (channel(), up.clone(), &equip);
            scope.spawn(move || {
                let link = Arc::new(ToCoordinator(shard, up.clone(), Mutex::new(orders)));
                let train = |order: ShardRequest| {
                    let trainer = equip(shard, order.trainer());
                    order.train(trainer, [part], |_| ())
                };
                let run =
                    std::panic::AssertUnwindSafe(|| ShardRequest::receive(link).and_then(train));
                if let Err(error) = std::panic::catch_unwind(run).unwrap_or(Err(Error::Cancelled)) {
                    up.send(Err(error)).ok();
                }
            });
            down
        };
        let mut shards = ToShards(parts.iter().enumerate().map(start).collect(), heard);
        coordinate(trainer, &mut shards).map(|(trained, _)| trained)
    })
}

/// Three unequal shards and an empty one. Each value of `a` is in one, and so are identical rows.
fn divided(data: &RecordBatch) -> Vec<RecordBatch> {
    let a = column(data, "a");
    let part = |values: std::ops::Range<f64>| {
        rows(data, (0..a.len()).filter(|&row| values.contains(&a[row])))
    };
    [0.0..1.0, 1.0..1.0, 1.0..9.0, 9.0..f64::INFINITY].map(part).into()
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
    trainer(Device::Cpu, |p| {
        in_world(p, "y");
        (p.rounds, p.max_depth, p.min_child_weight) = (Some(3), Some(4), Some(0.1));
        edit(p);
    })
}

#[track_caller]
fn assert_shards_agree(device: Device, data: &RecordBatch, edit: impl FnOnce(&mut Params)) {
    let trainer = small(edit);
    assert_same(in_shards(&trainer, &divided(data), placed(device)), trainer.train([data]));
}

fn every_objective_that_sums(device: Device) {
    let data = world(500, 1);
    for objective in &OBJECTIVES[..11] {
        assert_shards_agree(device, &data, |p| for_objective(p, *objective));
        assert_shards_agree(device, &data, |p| {
            for_objective(p, *objective);
            p.weight = Some("weight".into());
            p.offset = (objective.0 != "multi:softprob").then(|| "offset".into());
            (p.subsample, p.validation_fraction) = (Some(0.7), Some(0.2));
        });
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
    let edits: [Edit; 4] = [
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

#[test]
fn what_needs_all_rows_is_refused_by_name() {
    let parts = divided(&world(100, 7));
    let refused = |trainer: Trainer, name: &str| {
        let error = in_shards(&trainer, &parts, |_, own| own).unwrap_err().to_string();
        assert!(error.contains(name) && error.contains("on one machine"), "{error}");
    };
    for objective in &OBJECTIVES[11..] {
        refused(small(|p| for_objective(p, *objective)), objective.0);
    }
    refused(small(|p| set_metrics(p, &["rmse", "auc"])), "'auc'");
    let both = |p: &mut Params| (p.order_by, p.group) = (Some("day".into()), Some("query".into()));
    refused(small(both), "group together with order_by");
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
