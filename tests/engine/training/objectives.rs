//! What each objective learns, with weights, offsets and intercepts.

use arrow_gbdt::arrow::array::RecordBatch;
use arrow_gbdt::{Device, Objective, Params, ScoreColumn};

use super::support::*;

on_every_device!(
    every_objective_improves_on_unseen_rows,
    a_leaf_follows_the_learning_rules,
    intercepts_are_the_best_constants_given_the_offsets,
    an_offset_is_an_exposure,
    a_weight_counts_as_copies,
    scale_pos_weight_is_a_weight,
    quantiles_cover_their_share_and_never_cross,
    survival_learns_from_censored_times,
    groups_are_told_apart_by_exact_values,
);

/// A model that is its intercept: the trees' leaves are too small to count.
fn intercept_only(params: &mut Params) {
    (params.rounds, params.eta) = (Some(1), Some(1e-30));
}

fn every_objective_improves_on_unseen_rows(device: Device) {
    let (data, unseen) = (world(600, 1), world(300, 2));
    for objective in OBJECTIVES {
        let score = |edit: Edit| {
            let trainer = trainer(device, |p| {
                for_objective(p, objective);
                (p.rounds, p.max_depth, p.min_child_weight) = (Some(12), Some(3), Some(0.1));
                edit(p);
            });
            trainer.validation([unseen.clone()]).train([&data]).unwrap().report.score.unwrap()
        };
        let (before, after) =
            (score(|p| (p.rounds, p.gamma) = (Some(1), Some(1e30))), score(|_| {}));
        let gain =
            (before.validation.unwrap() - after.validation.unwrap()) / before.validation.unwrap();
        assert!(
            if after.metric.rises() { gain < -0.2 } else { gain > 0.1 },
            "{before:?} {after:?}"
        );
    }
}

fn a_leaf_follows_the_learning_rules(device: Device) {
    // From a base score of 0, the two sides have G = -8 and 24, and H = 2.
    let data = batch([("x", numbers([0, 0, 1, 1])), ("y", numbers([4, 4, -12, -12]))]);
    let cases: [(Edit, [f64; 2]); 7] = [
        (|_| {}, [4.0, -12.0]),
        (|p| (p.eta, p.lambda) = (Some(0.5), Some(2.0)), [1.0, -3.0]),
        (|p| p.alpha = Some(10.0), [0.0, -7.0]),
        (|p| p.max_delta_step = Some(5.0), [4.0, -5.0]),
        (|p| p.gamma = Some(256.0), [4.0, -12.0]),
        (|p| p.gamma = Some(257.0), [-4.0, -4.0]),
        (|p| p.min_child_weight = Some(2.5), [-4.0, -4.0]),
    ];
    for (edit, expected) in cases {
        let trained = train(device, &data, |p| {
            exact_fit(p);
            p.base_score = Some(0.0);
            edit(p);
        });
        assert_close(&predict(&trained.model, &rows(&data, [0, 2])), &expected, 1e-6);
    }
}

fn intercepts_are_the_best_constants_given_the_offsets(device: Device) {
    let data = world(300, 3);
    let data =
        with(&data, "offset", numbers(column(&data, "offset").iter().map(|o| 10.0 * o - 5.0)));
    // The derivative of each loss, by the label and the prediction.
    type Gradient = fn(f64, f64) -> f64;
    let gradients: [(&str, &str, Gradient); 5] = [
        ("reg:squarederror", "y", |y, p| p - y),
        ("binary:logistic", "flag", |y, p| p - y),
        ("count:poisson", "count", |y, p| p - y),
        ("reg:gamma", "positive", |y, p| 1.0 - y / p),
        ("reg:tweedie", "count", |y, p| (p - y) / p.sqrt()),
    ];
    for (name, label, gradient) in gradients {
        for offset in [None, Some("offset".to_owned())] {
            let trained = train(device, &data, |p| {
                for_objective(p, (name, label));
                intercept_only(p);
                (p.weight, p.offset) = (Some("weight".into()), offset);
            });
            let means = per_output(&trained.model, &data, ScoreColumn::Responses);
            let rows = column(&data, label).into_iter().zip(means).zip(column(&data, "weight"));
            assert_close(&[mean(rows.map(|((y, p), w)| w * gradient(y, p)))], &[0.0], 1e-5);
        }
    }

    let classes = batch([("x", numbers(0..8)), ("y", texts("aaaaabbc".chars().map(String::from)))]);
    let model = train(device, &classes, intercept_only).model;
    let shares = per_output(&model, &classes, ScoreColumn::Responses);
    assert_close(&shares[..3], &[0.625, 0.25, 0.125], 1e-5);
    assert_close(&[raw_scores(&model, &classes)[..3].iter().sum()], &[0.0], 1e-9);

    for (name, label) in [("binary:logistic", "flag"), ("count:poisson", "count")] {
        let given = train(device, &data, |p| {
            for_objective(p, (name, label));
            intercept_only(p);
            p.base_score = Some(0.2);
        });
        assert_close(&per_output(&given.model, &data, ScoreColumn::Responses)[..1], &[0.2], 1e-9);
    }
}

fn an_offset_is_an_exposure(device: Device) {
    let exposure = [1.0_f64, 10.0, 2.0, 5.0];
    let data = batch([
        ("x", numbers([0, 0, 1, 1])),
        ("log_exposure", numbers(exposure.map(f64::ln))),
        ("y", numbers([3, 30, 14, 35])),
    ]);
    let trained = train(device, &data, |p| {
        exact_fit(p);
        set_objective(p, "count:poisson");
        (p.offset, p.rounds) = (Some("log_exposure".into()), Some(20));
    });
    assert!(trained.model.feature_names().eq(["x"]));
    assert_close(&predict(&trained.model, &data), &column(&data, "y"), 1e-3);
}

fn a_weight_counts_as_copies(device: Device) {
    let data = with(&world(200, 4), "weight", numbers((0..200).map(|row| 1 + row % 2)));
    let copies = rows(&data, (0..200).chain((1..200).step_by(2)));
    for objective in OBJECTIVES.into_iter().filter(|(name, _)| !name.starts_with("rank")) {
        let first_leaves = |data: &RecordBatch, weight: Option<&str>| {
            let trained = train(device, data, |p| {
                for_objective(p, objective);
                (p.weight, p.rounds, p.max_depth) = (weight.map(String::from), Some(1), Some(1));
            });
            (raw_scores(&trained.model, &copies), trained.report.score.unwrap().train)
        };
        let (weighted, copied) = (first_leaves(&data, Some("weight")), first_leaves(&copies, None));
        // Cox's hessian is a diagonal, so it leaves out the terms between copies.
        let tolerance = if objective.0 == "survival:cox" { 2e-2 } else { 1e-3 };
        assert_close(&weighted.0, &copied.0, tolerance);
        assert_close(&[weighted.1], &[copied.1], tolerance);
    }
}

fn scale_pos_weight_is_a_weight(device: Device) {
    let data = world(200, 5);
    let data = with(&data, "weight", numbers(column(&data, "flag").iter().map(|y| 1.0 + 3.0 * y)));
    let edits: [Edit; 2] =
        [|p| p.scale_pos_weight = Some(4.0), |p| p.weight = Some("weight".into())];
    let [scaled, weighted] = edits.map(|edit| {
        let trained = train(device, &data, |p| {
            in_world(p, "flag");
            edit(p);
        });
        raw_scores(&trained.model, &data)
    });
    assert_close(&scaled, &weighted, 1e-5);
}

fn quantiles_cover_their_share_and_never_cross(device: Device) {
    let mut random = fastrand::Rng::with_seed(6);
    let x: Vec<f64> = (0..1500).map(|_| random.u8(1..6).into()).collect();
    let y: Vec<f64> = x.iter().map(|x| x * (1.0 + random.f64())).collect();
    let data = batch([("x", numbers(x)), ("y", numbers(y.clone()))]);
    let levels = [0.1, 0.49, 0.5, 0.9];
    let trained = train(device, &data, |p| {
        p.objective = Some(Objective::Quantile { levels: levels.into() });
        (p.rounds, p.eta, p.max_depth) = (Some(30), Some(0.8), Some(3));
    });
    let predictions = per_output(&trained.model, &data, ScoreColumn::Responses);
    assert!(predictions.chunks(4).all(<[f64]>::is_sorted));
    let covered = [0, 1, 2, 3]
        .map(|k| mean(predictions.chunks(4).zip(&y).map(|(p, &y)| f64::from(y < p[k]))));
    assert_close(&covered, &levels, 0.02);
}

fn survival_learns_from_censored_times(device: Device) {
    // Exponential times with means of 1 and 3, watched until a random time.
    let mut random = fastrand::Rng::with_seed(7);
    let x: Vec<f64> = (0..2000).map(|row| f64::from(row % 2)).collect();
    let times: Vec<f64> = x.iter().map(|x| -(1.0 + 2.0 * x) * random.f64().ln()).collect();
    let ends: Vec<f64> = times.iter().map(|_| 4.0 * random.f64()).collect();
    let each =
        |f: fn(f64, f64) -> f64| numbers(times.iter().zip(&ends).map(|(&t, &end)| f(t, end)));
    let data = batch([
        ("x", numbers(x)),
        ("y", each(f64::min)),
        ("event", each(|time, end| f64::from(time < end))),
        ("after", each(|time, end| if time < end { f64::NAN } else { end })),
        ("before", each(|time, end| if time < end { end } else { f64::NAN })),
    ]);
    let predictions = |edit: &dyn Fn(&mut Params)| {
        let trained = train(device, &data, |p| {
            (p.features, p.rounds, p.max_depth) = (Some(vec!["x".into()]), Some(20), Some(1));
            edit(p);
        });
        assert_eq!(trained.report.rows, 2000);
        predict(&trained.model, &data.slice(0, 2))
    };
    let hazards =
        predictions(&|p| (p.objective, p.event) = (Some(Objective::Cox), Some("event".into())));
    assert_close(&[hazards[0] / hazards[1]], &[3.0], 0.15);

    let weibull = Objective::Aft { distribution: "extreme".parse().unwrap(), scale: 1.0 };
    let by_event =
        predictions(&|p| (p.objective, p.event) = (Some(weibull.clone()), Some("event".into())));
    assert_close(&by_event, &[1.0, 3.0], 0.15);
    let by_bounds = predictions(&|p| {
        (p.objective, p.label, p.label_upper) =
            (Some(weibull.clone()), "after".into(), Some("before".into()));
    });
    assert_close(&by_bounds, &[1.0, 3.0], 0.15);
}

fn groups_are_told_apart_by_exact_values(device: Device) {
    use arrow_gbdt::arrow::array::{ArrayRef, Int64Array};
    // Within each group the label rises with x; were the groups one, it would mostly fall.
    let ids = [0, 1, 2, 0, 1, 2];
    let large: ArrayRef =
        std::sync::Arc::new(Int64Array::from(ids.map(|id| (1 << 60) + id).to_vec()));
    for query in [large, texts(ids.map(|id| format!("query {id}")))] {
        let data = batch([
            ("x", numbers([0, 2, 4, 1, 3, 5])),
            ("y", numbers([4, 2, 0, 5, 3, 1])),
            ("query", query),
        ]);
        let trained = train(device, &data, |p| {
            exact_fit(p);
            set_objective(p, "rank:pairwise");
            (p.group, p.monotone_constraints) = (Some("query".into()), vec![("x".into(), 1)]);
            p.rounds = Some(10);
        });
        let scores = predict(&trained.model, &data);
        assert!((0..3).all(|row| scores[row] < scores[row + 3]), "{scores:?}");
    }
}
