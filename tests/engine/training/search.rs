//! Training without `rounds`: what the search chooses, and what it keeps to.

use std::sync::{Arc, Mutex};

use arrow_gbdt::arrow::array::{AsArray, RecordBatch};
use arrow_gbdt::internal::{Budget, with_budget};
use arrow_gbdt::{
    CrossValidation, Device, Effort, Error, Flow, Fold, Folds, Model, Objective, ParamValue,
    Params, Progress, ScoreColumn, ScoreOptions, Trainer,
};
use serde_json::Value as Json;

use super::shards::in_shards;
use super::support::*;

on_every_device!(
    every_objective_beats_a_constant_in_any_order_of_rows,
    the_model_does_not_depend_on_the_resources,
    shards_search_as_one_machine_does,
    a_large_input_is_sampled_first,
);

/// Parameters without `rounds`, for the label `y`, with little effort.
fn automatic(edit: impl FnOnce(&mut Params)) -> Params {
    params(|p| {
        (p.rounds, p.effort) = (None, Some(Effort::Low));
        edit(p);
    })
}

fn search(data: &RecordBatch, edit: impl FnOnce(&mut Params)) -> Model {
    Trainer::new(automatic(edit)).device(Device::Cpu).train([data]).unwrap().model
}

fn recorded(model: &Model) -> Json {
    serde_json::from_str(model.parameters()).unwrap()
}

fn trials(model: &Model, name: &str) -> Vec<f64> {
    column(&model.trials_table().unwrap(), name)
}

fn error(model: &Model, data: &RecordBatch) -> f64 {
    let pairs = predict(model, data).into_iter().zip(column(data, "y"));
    mean(pairs.map(|(predicted, label)| (predicted - label).powi(2))).sqrt()
}

/// A label that follows `x`, `z` and the 40 values of `town`, with noise of this size.
fn smooth(rows: usize, noise: f64, seed: u64) -> RecordBatch {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut draw = || Vec::from_iter((0..rows).map(|_| random.f64()));
    let (x, z, town, luck) = (draw(), draw(), draw(), draw());
    let town = Vec::from_iter(town.iter().map(|town| (40.0 * town).floor()));
    let signal = |row: usize| 2.0 * x[row] + (5.0 * x[row] * z[row]).sin() + town[row].sin() / 2.0;
    batch([
        ("y", numbers((0..rows).map(|row| signal(row) + noise * (luck[row] - 0.5)))),
        ("town", texts(town.iter().map(|town| format!("town {town}")))),
        ("x", numbers(x.clone())),
        ("z", numbers(z.clone())),
    ])
}

/// [`world`], in which `c` has enough categories for statistics.
fn wider_world(count: usize, seed: u64) -> RecordBatch {
    let data = world(count, seed);
    let kinds = data["c"].as_string::<i32>().iter().flatten().zip(column(&data, "query"));
    with(&data, "c", texts(kinds.map(|(kind, query)| format!("{kind} {}", query % 3.0))))
}

fn reversed(data: &RecordBatch) -> RecordBatch {
    rows(data, (0..data.num_rows()).rev())
}

#[test]
fn the_search_beats_the_defaults_and_its_score_is_honest() {
    let (data, test) = (smooth(1500, 3.0, 1), smooth(6000, 3.0, 2));
    let trained = Trainer::new(Params::new("y")).train([&data]).unwrap();
    let (model, named) =
        (&trained.model, train(Device::Cpu, &data, |p| p.rounds = Some(100)).model);
    // The noise alone gives this error.
    let excess = |model| error(model, &test) - 3.0 / 12_f64.sqrt();
    assert!(excess(model) < 0.5 * excess(&named), "{} and {}", excess(model), excess(&named));
    assert_close(&[model.validation_score().unwrap()], &[error(model, &test)], 0.04);
    assert_eq!(trained.report.score.unwrap().validation, model.validation_score());
    let labels = column(&data, "y");
    let centre = mean(labels.clone());
    let spread = mean(labels.iter().map(|label| (label - centre).powi(2))).sqrt();
    assert_close(&[model.constant_score().unwrap()], &[spread], 0.01);
    assert_eq!((model.training_rows(), trained.report.rounds), (Some(1500), model.rounds()));
    assert!(model.rounds() <= 3000 && trained.report.warnings.is_empty());
    assert_close(&[trials(model, "weight").iter().sum()], &[1.0], 1e-12);
    assert!(
        trials(model, "validation_score").iter().any(|score| score.is_nan()),
        "none was dropped"
    );
    assert_eq!((trials(&named, "weight").len(), named.constant_score()), (0, None));
}

fn every_objective_beats_a_constant_in_any_order_of_rows(device: Device) {
    let data = wider_world(400, 3);
    for objective in OBJECTIVES {
        let edit = |p: &mut Params| {
            for_objective(p, objective);
            p.weight = Some(if p.group.is_some() { "query_weight" } else { "weight" }.into());
            p.offset = (objective.0 != "multi:softprob").then(|| "offset".into());
        };
        let model = Trainer::new(automatic(edit)).device(device).train([&data]).unwrap().model;
        let [own, constant] =
            [model.validation_score(), model.constant_score()].map(Option::unwrap);
        assert_eq!(
            own > constant,
            objective.0.starts_with("rank"),
            "{objective:?}: {own}, {constant}"
        );
        assert_eq!(model.checksum(), search(&reversed(&data), edit).checksum(), "{objective:?}");
    }
}

fn the_model_does_not_depend_on_the_resources(device: Device) {
    let data = smooth(3000, 2.0, 4);
    let (expected, plain) = (search(&data, |_| ()), Trainer::new(automatic(|_| ())).device(device));
    let paged = Budget { page_rows: Some(700), resident_pages: Some(1), ..Budget::default() };
    let limit = if device == Device::Cpu { 200_000 } else { 64 << 20 };
    let all =
        [plain.clone().threads(1), plain.clone().memory_limit(limit), with_budget(plain, paged)];
    for trainer in all {
        let model = trainer.train([data.slice(0, 999), data.slice(999, 2001)]).unwrap().model;
        assert_eq!(model.checksum(), expected.checksum());
    }
}

fn shards_search_as_one_machine_does(device: Device) {
    let data = smooth(500, 2.0, 5);
    let parts = [data.slice(0, 1), data.slice(1, 300), data.slice(301, 199)];
    let few = |edit: Edit| {
        automatic(|p| {
            p.eta = Some(0.5);
            edit(p);
        })
    };
    let trainers = [
        Trainer::new(few(|_| ())),
        Trainer::new(few(|p| p.validation_fraction = Some(0.2))),
        Trainer::new(few(|p| p.validation_by = Some("town".into()))),
        Trainer::new(few(|p| p.order_by = Some("z".into()))),
        Trainer::new(params(|_| ())).grid([few(|p| p.max_depth = Some(1)), few(|_| ())]),
    ];
    for trainer in trainers {
        let sharded = in_shards(&trainer.clone().device(device), &parts, |_, own| own).unwrap();
        assert_eq!(sharded.model.checksum(), trainer.train([&data]).unwrap().model.checksum());
    }
}

fn a_large_input_is_sampled_first(device: Device) {
    let data = smooth(100_000, 60.0, 6);
    let model = Trainer::new(automatic(|_| ())).device(device).train([&data]).unwrap().model;
    assert_eq!(trials(&model, "rows"), [65_536.0, 65_536.0, 65_536.0, 100_000.0, 100_000.0]);
    assert_eq!(model.training_rows(), Some(100_000));
    assert!(model.validation_score() < model.constant_score());
    assert_eq!(model.checksum(), search(&reversed(&data), |_| ()).checksum());
}

#[test]
fn what_is_named_is_kept_in_every_trial() {
    let data = smooth(600, 1.0, 7);
    let model = search(&data, |p| {
        (p.max_depth, p.eta, p.subsample) = (Some(2), Some(0.25), Some(0.9));
        p.monotone_constraints = vec![("z".into(), 1)];
    });
    let table = model.trials_table().unwrap();
    let all = table["parameters"].as_string::<i32>().iter().flatten().chain([model.parameters()]);
    for tried in all.map(|text| serde_json::from_str::<Json>(text).unwrap()) {
        assert_eq!(
            ["max_depth", "eta", "subsample"].map(|it| tried[it].as_f64().unwrap()),
            [2.0, 0.25, 0.9]
        );
    }
    assert!(column(&model.trees_table().unwrap(), "depth").iter().all(|&depth| depth <= 2.0));
    let at = |z: f64| predict(&model, &with(&data, "z", numbers([z; 600])));
    assert!(at(0.3).into_iter().zip(at(0.9)).all(|(low, high)| low <= high));
}

#[test]
fn a_blend_is_one_ordinary_model() {
    let (data, held) = (smooth(800, 2.0, 8), smooth(500, 2.0, 9));
    let trainer = Trainer::new(Params::new("y")).validation([held.clone()]);
    let model = trainer.train([&data]).unwrap().model;
    assert!(trials(&model, "weight").iter().filter(|&&weight| weight > 0.0).count() > 1);
    assert_eq!(
        Model::from_bytes(&model.to_bytes()).unwrap().trials_table().unwrap(),
        model.trials_table().unwrap()
    );
    let explained = model.explain(&held).unwrap();
    let (parts, mut sums) =
        (explained["contributions"].as_struct().into(), column(&explained, "baseline"));
    for name in ["town", "x", "z"] {
        sums.iter_mut().zip(column(&parts, name)).for_each(|(sum, part)| *sum += part);
    }
    assert_close(&sums, &predict(&model, &held), 1e-4);

    // Each point of its history is the score of its first rounds.
    let history = curve(&model, "validation", "rmse");
    assert_eq!(history.len(), model.rounds());
    for (at, &score) in history.iter().enumerate().filter(|(_, score)| !score.is_nan()) {
        let mut options = ScoreOptions::new([ScoreColumn::RawScore]);
        options.rounds = Some(at + 1);
        let scores = model.scorer(held.schema(), options).unwrap().score(&held).unwrap();
        let pairs = column(&scores, "raw_score").into_iter().zip(column(&held, "y"));
        assert_close(&[mean(pairs.map(|(score, y)| (score - y).powi(2))).sqrt()], &[score], 1e-6);
    }
    assert_eq!(model.history_table().unwrap().num_rows(), 2 * 20);

    let continued =
        Trainer::new(Params::new("y")).init_model(model.clone()).train([&data]).unwrap().model;
    assert_eq!((continued.rounds(), trials(&continued, "weight").len()), (model.rounds() + 100, 0));
    let [mut first, second] = [&model, &continued].map(recorded);
    first["rounds"] = 100.into();
    assert_eq!(first, second);
}

#[test]
fn a_lone_winner_is_the_training_that_its_parameters_name() {
    let data = smooth(600, 2.0, 10);
    let model =
        Trainer::new(params(|_| ())).grid([automatic(|_| ())]).train([&data]).unwrap().model;
    let mut named = Params::new("y");
    for (name, value) in recorded(&model).as_object().unwrap() {
        let value: ParamValue = match value {
            Json::String(text) => text.as_str().into(),
            Json::Bool(flag) => (*flag).into(),
            number => number.as_f64().unwrap().into(),
        };
        named.set(name, value).unwrap();
    }
    let again = Trainer::new(named).train([&data]).unwrap().model;
    assert_eq!(again.trees_table().unwrap(), model.trees_table().unwrap());
}

#[test]
fn validation_rows_choose_and_are_never_learned() {
    let (data, held) = (smooth(600, 1.0, 11), smooth(300, 1.0, 12));
    let with_rows = |held: &RecordBatch| {
        Trainer::new(automatic(|_| ())).validation([held.clone()]).train([&data]).unwrap().model
    };
    let model = with_rows(&held);
    assert_close(&[model.validation_score().unwrap()], &[error(&model, &held)], 1e-6);
    assert_eq!((model.training_rows(), trials(&model, "folds")[0]), (Some(600), 1.0));
    // On labels that the features predict backwards, every round only does harm.
    let backwards = with(&held, "y", numbers(column(&held, "y").iter().map(|y| 3.0 - y)));
    assert!(with_rows(&backwards).rounds() < 10 && model.rounds() > 100);
    assert_eq!(search(&data, |p| p.validation_fraction = Some(0.25)).training_rows(), Some(450));
}

#[test]
fn folds_keep_units_together_and_follow_time() {
    // Each unit has its own label, which `x` names. Only a fold that divides units can learn it.
    let units = || (0..900).map(|row| f64::from(row / 10));
    let data = batch([("x", numbers(units())), ("y", numbers(units().map(|it| (it * it).sin())))]);
    let data = with(&data, "unit", numbers(units()));
    let share = |edit: Edit| {
        let model = search(&data, |p| {
            p.features = Some(vec!["x".into()]);
            edit(p);
        });
        assert_eq!(model.training_rows(), Some(900));
        model.validation_score().unwrap() / model.constant_score().unwrap()
    };
    assert!(share(|_| ()) < 0.3);
    assert!(share(|p| p.validation_by = Some("unit".into())) > 0.9);
    assert!(share(|p| p.group = Some("unit".into())) > 0.9);
    assert!(share(|p| p.order_by = Some("unit".into())) > 0.9);
}

#[test]
fn the_unit_of_the_weights_does_not_change_the_choice() {
    let data = smooth(600, 2.0, 13);
    let weighted = |weight: f64| {
        let data = with(&data, "w", numbers([weight; 600]));
        search(&data, |p| p.weight = Some("w".into())).validation_score()
    };
    let scores = [1e-6, 1000.0].map(|weight| weighted(weight).unwrap());
    assert_close(&scores, &[weighted(1.0).unwrap(); 2], 0.02);
}

#[test]
fn a_grid_supplies_the_candidates_and_one_wins() {
    let data = smooth(800, 0.5, 14);
    let candidate = |depth| params(|p| (p.rounds, p.max_depth) = (Some(30), Some(depth)));
    let on_grid = |all: &[Params]| Trainer::new(params(|_| ())).grid(all.to_vec());
    let model = on_grid(&[1, 4].map(candidate)).train([&data]).unwrap().model;
    assert_eq!(
        (trials(&model, "weight"), trials(&model, "rounds")),
        (vec![0.0, 1.0], vec![30.0; 2])
    );
    assert_eq!(model.validation_score(), Some(trials(&model, "validation_score")[1]));
    let named = Trainer::new(candidate(4)).train([&data]).unwrap().model;
    assert_eq!(model.trees_table().unwrap(), named.trees_table().unwrap());

    let refusals: [(Edit, &str); 4] = [
        (|p| p.exclude = vec!["x".into()], "cannot vary exclude"),
        (|p| p.validation_fraction = Some(0.5), "cannot vary validation"),
        (|p| p.eta = Some(-1.0), "eta must be"),
        (|p| p.objective = Some(Objective::AbsoluteError), "objective"),
    ];
    for (edit, words) in refusals {
        assert_refused(&on_grid(&[candidate(1), params(edit)]), &data, words);
    }
    assert_refused(&on_grid(&[]), &data, "the grid is empty");
    assert_refused(
        &on_grid(&[candidate(1)]).init_model(named.clone()),
        &data,
        "grid or init_model",
    );
    assert_refused(
        &trainer(Device::Cpu, |p| p.effort = Some(Effort::High)),
        &data,
        "effort is for",
    );
    assert_refused(&Trainer::new(automatic(|_| ())).init_model(named), &data, "effort is for");
}

#[test]
fn the_smallest_inputs_get_a_model() {
    let on_x = |labels| {
        let data = batch([("y", labels)]);
        with(&data, "x", numbers((0..data.num_rows()).map(|row| row as f64 / 3.0)))
    };
    let fit = |data: &RecordBatch| Trainer::new(Params::new("y")).train([data]).unwrap();
    let ten = on_x(numbers((0..10).map(|row| 3 * row)));
    assert!(error(&fit(&ten).model, &ten) < 3.0);
    let constant = on_x(numbers([7.5; 40]));
    assert_eq!(predict(&fit(&constant).model, &constant), [7.5; 40]);
    for other in ["maybe", "no"] {
        let rare =
            on_x(texts((0..40).map(|row| if row == 9 { "yes" } else { ["no", other][row / 20] })));
        assert!(fit(&rare).model.validation_score().unwrap().is_finite());
    }
    let one = fit(&on_x(numbers([2.5])));
    assert_warned(&one, "were not chosen by validation");
    assert_eq!(one.model.validation_score(), None);
    fit(&on_x(numbers([2.5, 4.0])));
}

#[test]
fn a_custom_objective_is_searched_if_it_has_a_metric() {
    let (data, custom) = (smooth(400, 1.0, 15), |p| Trainer::new(p).custom_objective(Mirrored(1)));
    let model = custom(automatic(|p| set_metrics(p, &["mae"]))).train([&data]).unwrap().model;
    assert!(model.validation_score().unwrap() < 0.5 * model.constant_score().unwrap());
    assert_eq!(custom(Params::new("y")).train([&data]).unwrap().model.rounds(), 100);
}

#[test]
fn progress_covers_the_whole_search() {
    let (data, seen) = (smooth(300, 2.0, 16), Arc::new(Mutex::new(Vec::new())));
    let kept = seen.clone();
    let record = move |it: &Progress| kept.lock().unwrap().push((it.round, it.rounds));
    let model = Trainer::new(automatic(|_| ())).on_round(record).train([&data]).unwrap().model;
    let seen = seen.lock().unwrap();
    let (last, all) = seen[seen.len() - 1];
    assert!(seen.is_sorted_by(|a, b| a.0 < b.0 && a.1 == b.1) && seen.len() > model.rounds());
    assert_eq!((seen[0].0, last), (1, all));
    let stopped = Trainer::new(automatic(|_| ())).on_round(|_| Flow::Stop).train([&data]);
    assert!(matches!(stopped, Err(Error::Cancelled)));
}

#[test]
fn cross_validation_measures_what_training_would_give() {
    let data = smooth(450, 2.0, 17);
    let with_statistics = params(|p| p.target_statistics = Some(true));
    for candidates in [vec![automatic(|_| ()), params(|_| ())], vec![with_statistics]] {
        let all = CrossValidation::new(candidates.clone(), Folds::new(2), &data.schema()).unwrap();
        let folds: Vec<Fold> =
            Trainer::new(params(|_| ())).cross_validate(&all, [&data], Ok).unwrap().folds;
        let numbers = Vec::from_iter(folds.iter().map(|fold| 2 * fold.candidate + fold.number));
        assert_eq!(numbers, Vec::from_iter(0..2 * candidates.len()));
        let alone = Trainer::new(candidates[0].clone()).train(&folds[1].rows).unwrap().model;
        assert_eq!(folds[0].model.checksum(), alone.checksum());
    }
}

#[test]
fn a_fold_without_a_class_still_has_its_output() {
    let labels = (0..40).map(|row| if row == 9 { "c" } else { ["a", "b"][row / 20] });
    let data =
        batch([("y", texts(labels)), ("x", numbers((0..40).map(|row| f64::from(row) / 3.0)))]);
    let all = CrossValidation::new(vec![automatic(|_| ())], Folds::new(2), &data.schema()).unwrap();
    let outputs =
        Trainer::new(params(|_| ())).cross_validate(&all, [&data], |it| Ok(it.model.outputs()));
    assert_eq!(outputs.unwrap().folds, [3, 3]);
}
