//! Progress, cancellation, forests, custom objectives and continued training.

use std::sync::{Arc, Mutex};

use arrow_gbdt::{CallbackError, Cancel, CustomObjective, Device, Error, Flow, Model, Params};

use super::support::*;

on_every_device!(
    every_round_is_reported,
    cancelling_stops_training,
    parallel_trees_are_averaged,
    a_custom_objective_trains_like_a_built_in_one,
    continuing_equals_training_in_one_go,
    continuing_keeps_the_models_categories_and_classes,
);

fn every_round_is_reported(device: Device) {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let trainer = trainer(device, |p| in_world(p, "y"))
        .on_round(move |progress| log.lock().unwrap().push(*progress));
    let trained = trainer.train([world(100, 1)]).unwrap();
    let seen = seen.lock().unwrap();
    assert!(
        seen.iter().map(|progress| (progress.round, progress.rounds)).eq((1..=5).map(|n| (n, 5)))
    );
    let scores: Vec<f64> = seen.iter().map(|progress| progress.score.unwrap().train).collect();
    assert_eq!(scores, curve(&trained.model, "train", "rmse"));
    assert_eq!((trained.report.score, trained.report.device), (seen[4].score, device));
}

#[test]
fn training_runs_in_a_pool_of_the_threads_asked_for() {
    for threads in [1, 5] {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        let trainer = trainer(Device::Cpu, |p| in_world(p, "y"))
            .threads(threads)
            .on_round(move |_| log.lock().unwrap().push(rayon::current_num_threads()));
        trainer.train([world(100, 1)]).unwrap();
        assert_eq!(*seen.lock().unwrap(), [threads; 5]);
    }
}

fn cancelling_stops_training(device: Device) {
    let cancel = Cancel::new();
    let trainer = trainer(device, |p| {
        in_world(p, "y");
        p.rounds = Some(usize::MAX);
    });
    let trainer = trainer.cancel(cancel.clone()).on_round(move |progress| {
        assert!(progress.round <= 2);
        if progress.round == 2 {
            cancel.cancel();
        }
    });
    assert!(matches!(trainer.train([world(100, 1)]), Err(Error::Cancelled)));
}

fn parallel_trees_are_averaged(device: Device) {
    let data = world(200, 2);
    let forest = |trees, subsample| {
        let trained = train(device, &data, |p| {
            for_objective(p, ("multi:softprob", "grade"));
            (p.num_parallel_tree, p.subsample, p.rounds, p.max_depth) =
                (Some(trees), Some(subsample), Some(1), Some(2));
        });
        trained.model
    };
    assert_close(&raw_scores(&forest(4, 1.0), &data), &raw_scores(&forest(1, 1.0), &data), 1e-6);
    let trees = forest(4, 0.5).trees_table().unwrap();
    let roots = column(&trees, "depth").into_iter().zip(column(&trees, "gain"));
    let mut gains: Vec<f64> = roots.filter(|root| root.0 == 0.0).map(|root| root.1).collect();
    gains.dedup();
    assert_eq!(gains.len(), 16, "each tree has its own rows");
}

fn a_custom_objective_trains_like_a_built_in_one(device: Device) {
    let data = world(200, 3);
    let edit = |p: &mut Params| {
        in_world(p, "y");
        (p.weight, p.base_score) = (Some("weight".into()), Some(0.0));
    };
    let expected = raw_scores(&train(device, &data, edit).model, &data);
    let custom =
        |outputs| trainer(device, edit).custom_objective(Mirrored(outputs)).train([&data]).unwrap();
    assert_close(&predict(&custom(1).model, &data), &expected, 1e-4);
    let mirrored: Vec<f64> = expected.iter().flat_map(|&score| [score, -score]).collect();
    assert_close(&raw_scores(&custom(2).model, &data), &mirrored, 1e-4);
    assert_eq!(custom(1).report.score, None);
}

#[test]
fn a_custom_objectives_bad_gradient_is_shown() {
    struct Concave;
    impl CustomObjective for Concave {
        fn gradients(
            &self,
            _: &[f64],
            _: &[f64],
            out: &mut [(f64, f64)],
        ) -> Result<Flow, CallbackError> {
            out.fill((1.0, -2.0));
            Ok(Flow::Continue)
        }
    }
    let trainer = trainer(Device::Cpu, |p| in_world(p, "y")).custom_objective(Concave);
    assert_refused(&trainer, &world(10, 1), "the hessian -2");
}

fn continuing_equals_training_in_one_go(device: Device) {
    let data = world(200, 4);
    for objective in [0, 4, 7, 8, 11].map(|position| OBJECTIVES[position]) {
        let trainer = |rounds| {
            trainer(device, |p| {
                for_objective(p, objective);
                (p.rounds, p.max_depth, p.colsample_bytree) = (Some(rounds), Some(3), Some(0.7));
                p.offset = (objective.0 == "count:poisson").then(|| "offset".into());
            })
        };
        let saved = trainer(2).train([&data]).unwrap().model.to_bytes();
        let first = Model::from_bytes(&saved).unwrap();
        let continued = trainer(1).init_model(first).train([&data]).unwrap().model;
        let whole = trainer(3).train([&data]).unwrap().model;
        assert_eq!(raw_scores(&continued, &data), raw_scores(&whole, &data), "{objective:?}");
        assert_close(&continued.history()[0].values, &whole.history()[0].values, 1e-12);
    }
}

fn continuing_keeps_the_models_categories_and_classes(device: Device) {
    let old = batch([("x", texts(["p", "q", "r"])), ("y", texts(["a", "b", "c"]))]);
    let first = train(device, &old, exact_fit).model;
    let new = batch([
        ("y", texts(["c", "b", "b"])),
        ("more", numbers(0..3)),
        ("x", texts(["q", "r", "s"])),
    ]);
    let more = trainer(device, |p| {
        set_metrics(p, &["merror"]);
        (p.rounds, p.min_child_weight, p.eta) = (Some(10), Some(0.0), Some(1.0));
    });
    let more = more.init_model(first.clone());
    let trained = more.train([&new]).unwrap();
    assert_warned(&trained, "these columns are not used: 'more'");
    assert_eq!(trained.model.features_table().unwrap(), first.features_table().unwrap());
    assert_eq!(&trained.model.predict(&new).unwrap()["prediction"], &new["y"]);
    let reloaded = Model::from_bytes(&trained.model.to_bytes()).unwrap();
    let errors = curve(&reloaded, "train", "merror");
    assert!(errors[0].is_nan() && errors[10] == 0.0);

    assert_refused(&more, &with(&new, "y", texts(["a", "d", "b"])), "has the value 'd'");
    let refusals: [(Edit, &str); 4] = [
        (|p| set_objective(p, "binary:logistic"), "init_model's is 'multi:softprob'"),
        (|p| p.num_parallel_tree = Some(2), "must be init_model's, 1"),
        (|p| p.base_score = Some(0.5), "base_score cannot be changed"),
        (|p| p.offset = Some("more".into()), "without an offset"),
    ];
    for (edit, words) in refusals {
        assert_refused(&trainer(device, edit).init_model(first.clone()), &new, words);
    }
}
