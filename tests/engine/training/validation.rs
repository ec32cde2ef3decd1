//! Validation rows, metrics and early stopping.

use arrow_gbdt::arrow::array::RecordBatch;
use arrow_gbdt::{Device, Format, ImportOptions, Model, Params, ScoreColumn};

use super::support::*;

on_every_device!(
    metrics_equal_their_definitions,
    a_validation_relation_does_not_change_the_trees,
    held_out_rows_are_not_learned,
    early_stopping_keeps_the_best_round,
);

/// The weighted mean of `term(label, predictions)`.
fn mean_of(model: &Model, data: &RecordBatch, term: fn(f64, &[f64]) -> f64) -> f64 {
    let predictions = per_output(model, data, ScoreColumn::Responses);
    let (labels, weights) = (column(data, model.label_column().unwrap()), column(data, "weight"));
    let rows = labels.iter().zip(predictions.chunks(model.outputs())).zip(&weights);
    mean(rows.map(|((&y, p), w)| w * term(y, p))) / mean(weights.clone())
}

fn metrics_equal_their_definitions(device: Device) {
    type Case = (usize, &'static str, fn(f64, &[f64]) -> f64);
    let cases: [Case; 9] = [
        (0, "rmse", |y, p| (y - p[0]).powi(2)),
        (4, "quantile", |y, p| {
            mean(p.iter().zip([0.1, 0.5, 0.9]).map(|(p, a)| (y - p) * (a - f64::from(y < *p))))
        }),
        (5, "logloss", |y, p| -(if y == 1.0 { p[0] } else { 1.0 - p[0] }).ln()),
        (5, "error@0.3", |y, p| f64::from((p[0] > 0.3) != (y == 1.0))),
        (5, "mae", |y, p| (y - p[0]).abs()),
        (7, "mlogloss", |y, p| -p[y as usize].ln()),
        (7, "merror", |y, p| f64::from(p.iter().any(|&other| other > p[y as usize]))),
        (8, "poisson-nloglik", |y, p| {
            p[0] - y * p[0].ln() + (1..=y as u32).map(|k| f64::from(k).ln()).sum::<f64>()
        }),
        (9, "mape", |y, p| (1.0 - p[0] / y).abs()),
    ];
    let (data, unseen) = (world(300, 1), world(200, 2));
    for (objective, metric, term) in cases {
        let trainer = trainer(device, |p| {
            for_objective(p, OBJECTIVES[objective]);
            set_metrics(p, &[metric]);
            (p.weight, p.rounds, p.max_depth) = (Some("weight".into()), Some(2), Some(3));
        });
        let model = trainer.validation([unseen.clone()]).train([&data]).unwrap().model;
        for (dataset, data) in [("train", &data), ("validation", &unseen)] {
            let expected =
                mean_of(&model, data, term).powf(if metric == "rmse" { 0.5 } else { 1.0 });
            assert_close(&curve(&model, dataset, metric)[1..], &[expected], 1e-5);
        }
    }

    let trainer = trainer(device, |p| {
        in_world(p, "flag");
        set_metrics(p, &["auc"]);
    });
    let trained = trainer.validation([unseen.clone()]).train([&data]).unwrap();
    let points: Vec<_> =
        raw_scores(&trained.model, &unseen).into_iter().zip(column(&unseen, "flag")).collect();
    let class =
        |label: f64| points.iter().filter(move |point| point.1 == label).map(|point| point.0);
    let pairs = class(1.0)
        .flat_map(|a| class(0.0).map(move |b| f64::from(a > b) + f64::from(a == b) / 2.0));
    assert_close(&[trained.report.score.unwrap().validation.unwrap()], &[mean(pairs)], 1e-9);
}

fn a_validation_relation_does_not_change_the_trees(device: Device) {
    let data = world(300, 3);
    // Replacing columns also moves them.
    let mut unseen = with(&world(100, 4), "a", numbers((0..100).map(|row| f64::from(row) / 3.0)));
    unseen = with(&unseen, "c", texts((0..100).map(|row| format!("kind {}", row % 9))));
    unseen = with(&unseen, "positive", numbers([-3; 100]));
    let trainer = trainer(device, |p| {
        in_world(p, "positive");
        p.subsample = Some(0.7);
    });
    let watched = trainer.clone().validation([unseen]).train([&data]).unwrap();
    let alone = trainer.train([&data]).unwrap();
    assert_eq!((watched.report.rows, watched.report.validation_rows), (300, 100));
    assert_eq!(raw_scores(&watched.model, &data), raw_scores(&alone.model, &data));
}

fn held_out_rows_are_not_learned(device: Device) {
    // Each row has its own label, which is learned exactly unless the row is held out.
    let data = batch([
        ("x", numbers(0..40)),
        ("y", numbers((0..40).map(|row| 10 + row))),
        ("shop", texts((0..40).map(|row| format!("shop {}", row % 8)))),
        ("day", numbers((0..40).map(|row| (39 - row) / 5))),
    ]);
    let held_out = |edit: Edit| -> Vec<usize> {
        let trained = train(device, &data, |p| {
            exact_fit(p);
            (p.features, p.validation_fraction, p.max_depth) =
                (Some(vec!["x".into()]), Some(0.25), Some(0));
            edit(p);
        });
        assert_eq!((trained.report.rows, trained.report.validation_rows), (30, 10));
        let errors =
            predict(&trained.model, &data).into_iter().zip(10..).map(|(p, y)| p - f64::from(y));
        let errors: Vec<f64> = errors.collect();
        let rmse = (errors.iter().map(|error| error * error).sum::<f64>() / 10.0).sqrt();
        assert_close(&[trained.report.score.unwrap().validation.unwrap()], &[rmse], 1e-4);
        (0..40).filter(|&row| errors[row].abs() > 0.1).collect()
    };
    assert_eq!(held_out(|_| {}).len(), 10);
    assert_ne!(held_out(|_| {}), held_out(|p| p.seed = Some(1)));
    assert_eq!(held_out(|p| p.order_by = Some("day".into())), Vec::from_iter(0..10));
    let by_shop = held_out(|p| p.validation_by = Some("shop".into()));
    assert!(by_shop.len() == 10 && by_shop.iter().all(|row| by_shop.contains(&(row % 8))));
    assert_eq!(held_out(|p| p.group = Some("shop".into())), by_shop);
}

fn early_stopping_keeps_the_best_round(device: Device) {
    let (data, unseen) = (world(150, 5), world(300, 6));
    for (metric, sign) in [("logloss", 1.0), ("auc", -1.0)] {
        let edit = |p: &mut Params| {
            in_world(p, "flag");
            set_metrics(p, &["error", metric]);
            (p.rounds, p.min_child_weight, p.lambda) = (Some(200), Some(0.0), Some(0.1));
        };
        let stopping = trainer(device, |p| {
            edit(p);
            p.early_stopping_rounds = Some(4);
        });
        let stopped = stopping.validation([unseen.clone()]).train([&data]).unwrap();
        let (model, report) = (&stopped.model, &stopped.report);
        let values = curve(model, "validation", metric);
        let best =
            (0..values.len()).min_by(|&a, &b| (sign * values[a]).total_cmp(&(sign * values[b])));
        let best = best.unwrap() + 1;
        assert!(best > 1);
        assert_eq!(
            (report.best_round, model.best_round(), model.rounds()),
            (Some(best), Some(best), best)
        );
        assert_eq!((report.rounds, values.len()), (best + 4, best + 4));
        assert_eq!(report.score.unwrap().validation, Some(values[best - 1]));

        let short = train(device, &data, |p| {
            edit(p);
            p.rounds = Some(best);
        });
        assert_eq!(model.predict(&unseen).unwrap(), short.model.predict(&unseen).unwrap());
        assert_eq!(model.explain(&unseen).unwrap(), short.model.explain(&unseen).unwrap());
        for format in [Format::Gbdt, Format::Xgboost] {
            let file = model.export(format).unwrap().bytes;
            let back = Model::import(&file, &ImportOptions::default()).unwrap().model;
            assert_eq!(back.rounds(), best);
            assert_close(&raw_scores(&back, &unseen), &raw_scores(&short.model, &unseen), 1e-5);
        }
    }
}

#[test]
fn unusable_validation_rows_are_refused() {
    let data = world(60, 7);
    let classifier = |edit: Edit| {
        trainer(Device::Cpu, |p| {
            in_world(p, "flag");
            edit(p);
        })
    };
    let relations = [
        (
            with(&data, "flag", numbers([2; 60])),
            "validation: the label column 'flag' has the value '2'",
        ),
        (with(&data, "flag", texts(["1"; 60])), "is Utf8, and the classes"),
        (with(&data, "flag", numbers([1; 60])), "needs two classes among the validation rows"),
        (data.project(&[0, 1, 7]).unwrap(), "'c'"),
        (data.slice(0, 0), "validation: the input has no rows"),
    ];
    for (relation, words) in relations {
        assert_refused(
            &classifier(|p| set_metrics(p, &["auc"])).validation([relation]),
            &data,
            words,
        );
    }
    let fraction = classifier(|p| p.validation_fraction = Some(0.2));
    assert_refused(&fraction.validation([data.clone()]), &data, "not both");

    let by_day =
        classifier(|p| (p.validation_fraction, p.order_by) = (Some(0.2), Some("day".into())));
    assert_refused(&by_day, &with(&data, "day", numbers([3; 60])), "'day' does not divide them");
    let crossed = classifier(|p| {
        (p.validation_fraction, p.validation_by) = (Some(0.5), Some("day".into()));
        p.group = Some("query".into());
    });
    assert_refused(&crossed, &data, "on both sides");
}
