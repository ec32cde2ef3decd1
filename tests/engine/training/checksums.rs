//! The checksums of trained models, which show any change to what training learns.

use std::path::Path;
use std::sync::Arc;
use std::{env, fs};

use arrow_gbdt::arrow::array::{Float64Builder, Int32Builder, MapBuilder, RecordBatch};
use arrow_gbdt::arrow::datatypes::DataType;
use arrow_gbdt::{
    CrossValidation, Device, Fold, Folds, GradientBits, GrowPolicy, Objective, Params,
    SamplingMethod, Trainer,
};

use super::support::*;

on_every_device!(models_have_their_stored_checksums);

const ROWS: usize = 1500;

/// Each adds to a regression of `y` on the features of [`table`].
const CASES: &[(&str, Edit)] = &[
    ("weights", |p| p.weight = Some("weight".into())),
    ("offset", |p| p.offset = Some("offset".into())),
    ("uniform sampling", |p| (p.subsample, p.seed) = (Some(0.6), Some(7))),
    ("gradient sampling", |p| {
        (p.subsample, p.sampling_method) = (Some(0.3), Some(SamplingMethod::GradientBased))
    }),
    ("column sampling", |p| {
        (p.colsample_bytree, p.colsample_bylevel, p.colsample_bynode) =
            (Some(0.8), Some(0.8), Some(0.7))
    }),
    ("forest", |p| (p.num_parallel_tree, p.subsample) = (Some(3), Some(0.7))),
    ("best first", |p| {
        (p.max_depth, p.max_leaves, p.grow_policy) =
            (Some(0), Some(11), Some(GrowPolicy::Lossguide))
    }),
    ("penalties", |p| {
        (p.lambda, p.alpha, p.gamma, p.max_delta_step) =
            (Some(5.0), Some(0.5), Some(0.2), Some(0.4))
    }),
    ("few bins", |p| (p.max_bin, p.max_categories) = (Some(8), Some(10))),
    ("wide bins", |p| (p.max_bin, p.gradient_bits) = (Some(1000), Some(GradientBits::ThirtyTwo))),
    ("integer categories", |p| (p.categorical, p.max_cat_threshold) = (vec!["a".into()], Some(3))),
    ("one-hot categories", |p| p.max_cat_to_onehot = Some(100)),
    ("uncharged categories", |p| p.cat_penalty = Some(0.0)),
    ("target statistics", |p| {
        (p.target_statistics, p.weight) = (Some(true), Some("weight".into()))
    }),
    ("extra trees", |p| (p.extra_trees, p.min_child_samples) = (Some(true), Some(30))),
    ("search", |p| p.rounds = None),
    ("map", |p| p.features = Some(vec!["map".into(), "c".into()])),
    ("monotone", |p| p.monotone_constraints = vec![("a".into(), 1), ("fine".into(), -1)]),
    ("interactions", |p| p.interaction_constraints = vec![vec!["a".into(), "c".into()]]),
    ("early stopping", |p| {
        (p.rounds, p.validation_fraction, p.early_stopping_rounds) = (Some(40), Some(0.2), Some(2))
    }),
    ("latest rows", |p| (p.validation_fraction, p.order_by) = (Some(0.2), Some("day".into()))),
    ("extreme quantiles", |p| {
        p.objective = Some(Objective::Quantile { levels: vec![0.01, 0.5, 0.99] })
    }),
];

/// [`world`], with a feature of many values, one of many categories, and a map.
fn table() -> RecordBatch {
    let (data, mut random) = (world(ROWS, 11), fastrand::Rng::with_seed(12));
    let labels = column(&data, "y");
    let mut maps = MapBuilder::new(None, Int32Builder::new(), Float64Builder::new());
    for label in &labels {
        for key in (random.i32(0..8)..20).step_by(7) {
            maps.keys().append_value(key);
            maps.values().append_value(label * f64::from(key % 3) + random.f64());
        }
        maps.append(true).unwrap();
    }
    let fine = numbers(labels.iter().map(|label| 6.0 * random.f64() - label));
    let towns = labels.iter().map(|label| format!("town {}", *label as i32 + random.i32(0..300)));
    let data = with(&with(&data, "fine", typed(fine, DataType::Float32)), "town", texts(towns));
    with(&data, "map", Arc::new(maps.finish()))
}

fn on_table(edit: impl FnOnce(&mut Params)) -> Params {
    params(|p| {
        in_world(p, "y");
        edit(p);
        if p.features.as_ref().is_some_and(|names| names[0] == "a") {
            p.features = Some(["a", "b", "c", "fine", "town"].map(String::from).into());
        }
    })
}

fn checksums(device: Device) -> String {
    let (data, mut lines) = (table(), String::new());
    let trainer = |params| Trainer::new(params).device(device);
    let mut add = |name: &str, trainer: Trainer| {
        let model = trainer.train([&data]).unwrap().model;
        lines += &format!("{} {name}\n", model.checksum());
        model
    };
    for objective in OBJECTIVES {
        add(objective.0, trainer(on_table(|p| for_objective(p, objective))));
    }
    for &(name, edit) in CASES {
        add(name, trainer(on_table(edit)));
    }
    let plain = || trainer(on_table(|_| {}));
    add("custom objective", plain().custom_objective(Mirrored(2)));
    let first = add("validation rows", plain().validation([data.slice(0, 300)]));
    add("continued", plain().init_model(first));

    let candidates = [CASES[2].1, CASES[19].1].map(on_table).into();
    let all = CrossValidation::new(candidates, Folds::new(2), &data.schema()).unwrap();
    let line = |Fold { candidate, number, model, .. }| {
        Ok(format!("{} candidate {candidate}, fold {number}\n", model.checksum()))
    };
    lines.extend(plain().cross_validate(&all, [&data], line).unwrap().folds);
    lines
}

fn models_have_their_stored_checksums(device: Device) {
    let path = Path::new("tests/models/checksums.txt");
    let found = checksums(device);
    if env::var_os("GBDT_BLESS").is_some() && device == Device::Cpu {
        fs::write(path, &found).unwrap();
    }
    let stored = fs::read_to_string(path).unwrap();
    let changed: Vec<_> = found.lines().filter(|line| !stored.contains(line)).collect();
    assert!(
        found.lines().eq(stored.lines()),
        "these models have changed: {changed:#?}\nIf that is meant, say so in CHANGELOG.md and run\n\
         GBDT_BLESS=1 cargo test -p arrow-gbdt --test engine stored_checksums"
    );
}
