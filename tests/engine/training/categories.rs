//! Features of many categories: what noise costs, what is still learned, and target statistics.

use arrow_gbdt::arrow::array::{RecordBatch, StringArray};
use arrow_gbdt::arrow::compute::concat;
use arrow_gbdt::{Device, Model, Params, RowUse, Trainer};

use super::support::*;

on_every_device!(
    columns_of_noise_cost_little,
    informative_categories_lose_nothing,
    many_small_effects_are_learned,
    statistics_are_stored_as_categorical_splits,
    a_rows_own_label_is_not_in_its_statistic,
    a_leaf_has_its_least_rows,
    extra_trees_try_one_place,
);

/// The flag `y` follows `x`, and `town` by `effect`. The columns `n0` to `n2` are noise.
fn table(rows: usize, effect: f64, seed: u64) -> RecordBatch {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut draw = |count: u32| Vec::from_iter((0..rows).map(|_| f64::from(random.u32(..count))));
    let named = |codes: &[f64]| texts(codes.iter().map(|code| format!("k{code}")));
    let (x, town, luck) = (draw(100), draw(150), draw(1000));
    let odds = |row: usize| (x[row] / 25.0 - 2.0 + effect * (town[row] * town[row]).sin()).exp();
    let labels = (0..rows).map(|row| f64::from(luck[row] < 1000.0 * odds(row) / (1.0 + odds(row))));
    batch([
        ("y", numbers(labels)),
        ("x", numbers(x.clone())),
        ("town", named(&town)),
        ("n0", named(&draw(30))),
        ("n1", named(&draw(300))),
        ("n2", named(&draw(1000))),
    ])
}

fn fit(
    device: Device,
    data: &RecordBatch,
    features: &str,
    edit: impl FnOnce(&mut Params),
) -> Model {
    let named = |p: &mut Params| {
        (p.rounds, p.features) = (Some(100), Some(features.split(' ').map(String::from).collect()));
        edit(p);
    };
    train(device, data, named).model
}

fn log_loss(model: &Model, data: &RecordBatch) -> f64 {
    let pairs = raw_scores(model, data).into_iter().zip(column(data, "y"));
    mean(pairs.map(|(score, label)| score.exp().ln_1p() - label * score))
}

fn columns_of_noise_cost_little(device: Device) {
    let (data, test) = (table(6000, 0.0, 1), table(6000, 0.0, 2));
    let clean = log_loss(&fit(device, &data, "x", |_| ()), &test);
    let cost = |edit: Edit| log_loss(&fit(device, &data, "x n0 n1 n2", edit), &test) / clean;
    assert!(cost(|_| ()) < 1.05, "{}", cost(|_| ()));
    assert!(cost(|p| p.cat_penalty = Some(0.0)) > 1.3);
}

#[test]
fn heavy_weights_do_not_make_noise_look_like_evidence() {
    let (data, test) = (table(6000, 0.0, 1), table(6000, 0.0, 2));
    let data = with(&data, "w", numbers([1000; 6000]));
    let loss = |features| {
        log_loss(&fit(Device::Cpu, &data, features, |p| p.weight = Some("w".into())), &test)
    };
    assert!(loss("x n0 n1 n2") < 1.05 * loss("x"));
}

fn informative_categories_lose_nothing(device: Device) {
    let (data, test) = (table(20_000, 1.5, 3), table(6000, 1.5, 4));
    let loss = |features, edit: Edit| log_loss(&fit(device, &data, features, edit), &test);
    let charged = loss("x town", |_| ());
    assert!(charged <= loss("x town", |p| p.cat_penalty = Some(0.0)));
    assert!(charged < 0.92 * loss("x", |_| ()));
}

/// No few of these categories gain enough in a node to pay their charge.
fn many_small_effects_are_learned(device: Device) {
    let table = |rows: usize, seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let codes = Vec::from_iter((0..rows).map(|_| f64::from(random.u32(..2000))));
        let chance = |code: &f64| 0.5 + 0.25 * (code * code).sin();
        let labels = numbers(codes.iter().map(|code| f64::from(random.f64() < chance(code))));
        batch([("y", labels), ("shop", texts(codes.iter().map(|code| format!("k{code}"))))])
    };
    let (data, test) = (table(60_000, 5), table(20_000, 6));
    let loss = |penalty| {
        let edit = |p: &mut Params| (p.cat_penalty, p.rounds) = (penalty, Some(30));
        log_loss(&fit(device, &data, "shop", edit), &test)
    };
    // The waiver ends when what is left looks like noise, which is before all is learned.
    let (usual, free, constant) = (loss(None), loss(Some(0.0)), 2_f64.ln());
    assert!(usual < 0.95 * constant, "{usual}");
    assert!(constant - usual > 0.8 * (constant - free), "{usual} beside {free}");
}

fn statistics_are_stored_as_categorical_splits(device: Device) {
    let (data, test) = (table(6000, 1.5, 5), table(2000, 1.5, 6));
    // A town that training did not see, and none at all.
    let test = with(&test, "town", {
        let towns = data["town"].slice(0, 1998);
        let odd = StringArray::from(vec![Some("new"), None]);
        concat(&[&towns, &odd]).unwrap()
    });
    let edit = |p: &mut Params| {
        (p.rounds, p.target_statistics, p.exclude) = (Some(20), Some(true), vec!["n2".into()])
    };
    let model = trainer(device, edit).validation([test.clone()]).train([&data]).unwrap().model;
    assert_eq!(Vec::from_iter(model.feature_names()), ["x", "town", "n0", "n1"]);
    // Training scored the validation rows by their statistics, and the model scores their categories.
    assert_close(&[model.validation_score().unwrap()], &[log_loss(&model, &test)], 1e-6);
    let plain = fit(device, &data, "x town n0 n1", |p| p.rounds = Some(1));
    assert_eq!(model.features_table().unwrap(), plain.features_table().unwrap());
}

fn a_rows_own_label_is_not_in_its_statistic(device: Device) {
    let data = table(3000, 0.0, 7);
    let edit = |p: &mut Params| {
        (p.rounds, p.max_depth, p.target_statistics) = (Some(5), Some(1), Some(true))
    };
    let model = fit(device, &data, "n2", edit);
    assert!(model.train_score().unwrap() > 0.99 * 2_f64.ln());
}

#[test]
fn a_dataset_with_statistics_cannot_leave_rows_out() {
    let (data, params) = (table(100, 0.0, 8), params(|p| p.target_statistics = Some(true)));
    let dataset = Trainer::new(params.clone()).dataset([&data]).unwrap();
    let whole = dataset.booster(params.clone()).unwrap().finish().unwrap().model;
    assert_eq!(
        whole.checksum(),
        Trainer::new(params.clone()).train([&data]).unwrap().model.checksum()
    );
    let error = dataset.booster_on_rows(params, &[RowUse::Learn; 100]).unwrap_err();
    assert!(error.to_string().contains("target statistics hold the labels"), "{error}");
}

fn a_leaf_has_its_least_rows(device: Device) {
    let least = |rows| {
        let edit = |p: &mut Params| {
            in_world(p, "y");
            (p.min_child_samples, p.subsample) = (rows, Some(0.7));
        };
        let nodes = train(device, &world(900, 9), edit).model.trees_table().unwrap();
        column(&nodes, "cover").into_iter().fold(f64::INFINITY, f64::min)
    };
    assert!(least(None) < 5.0);
    assert!((25.0..30.0).contains(&least(Some(25))), "{}", least(Some(25)));
}

fn extra_trees_try_one_place(device: Device) {
    let x = || (0..200).map(f64::from);
    let data =
        batch([("x", numbers(x())), ("y", numbers(x().map(|x| if x < 100.0 { 2 } else { 5 })))]);
    let thresholds = |extra_trees| {
        let edit = |p: &mut Params| {
            (p.rounds, p.eta, p.max_depth) = (Some(40), Some(0.01), Some(1));
            p.extra_trees = Some(extra_trees);
        };
        let mut all = column(&train(device, &data, edit).model.trees_table().unwrap(), "threshold");
        all.retain(|threshold| !threshold.is_nan());
        all.sort_by(f64::total_cmp);
        all.dedup();
        all
    };
    assert_eq!(thresholds(false), [99.5]);
    let drawn = thresholds(true);
    assert!(drawn.len() > 25 && drawn[0] < 30.0 && drawn[drawn.len() - 1] > 170.0, "{drawn:?}");
}
