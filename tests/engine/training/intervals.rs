//! Intervals and sets that cover the label.

use arrow_gbdt::arrow::array::{AsArray, RecordBatch};
use arrow_gbdt::{Device, Model, Objective, Result, ScoreOptions};

use super::support::*;

on_every_device!(intervals_cover_new_rows_and_widen_with_the_errors);

/// The noise of `y` is five times as large where `loud` is over a half.
fn noisy(count: usize, seed: u64) -> RecordBatch {
    let mut random = fastrand::Rng::with_seed(seed);
    let [x, loud, first, second] =
        [(); 4].map(|()| Vec::from_iter((0..count).map(|_| random.f64())));
    let noise = |row: usize| (first[row] - second[row]) * if loud[row] > 0.5 { 5.0 } else { 1.0 };
    let y = numbers((0..count).map(|row| 20.0 + 10.0 * x[row] + noise(row)));
    batch([("x", numbers(x)), ("loud", numbers(loud.clone())), ("y", y)])
}

fn covering(
    model: &Model,
    data: &RecordBatch,
    coverage: f64,
    device: Device,
) -> Result<RecordBatch> {
    let mut options = ScoreOptions::default();
    (options.coverage, options.device) = (Some(coverage), device);
    Model::from_bytes(&model.to_bytes())?.scorer(data.schema(), options)?.score(data)
}

fn intervals_cover_new_rows_and_widen_with_the_errors(device: Device) {
    let (known, new) = (noisy(8000, 1), noisy(20_000, 2));
    let settings: [Edit; 4] = [
        automatic,
        |p| (p.rounds, p.validation_fraction) = (Some(30), Some(0.4)),
        |p| {
            (p.rounds, p.validation_fraction, p.objective) =
                (Some(60), Some(0.4), Some(Objective::Gamma))
        },
        |p| {
            (p.rounds, p.validation_fraction) = (Some(60), Some(0.4));
            p.objective = Some(Objective::Quantile { levels: vec![0.3, 0.5, 0.7] });
        },
    ];
    for (edit, coverage) in settings.into_iter().zip([0.9, 0.5, 0.95, 0.8]) {
        let scores = covering(&train(device, &known, edit).model, &new, coverage, device).unwrap();
        let [lower, upper] =
            ["prediction_lower", "prediction_upper"].map(|name| column(&scores, name));
        let (labels, loud) = (column(&new, "y"), column(&new, "loud"));
        let covered = mean(
            (0..labels.len()).map(|it| f64::from((lower[it]..=upper[it]).contains(&labels[it]))),
        );
        assert!((covered - coverage).abs() < 0.02, "{covered} for {coverage}");
        let width = |is_loud| {
            mean(
                (0..labels.len())
                    .filter(|&it| (loud[it] > 0.5) == is_loud)
                    .map(|it| upper[it] - lower[it]),
            )
        };
        assert!(width(true) > 1.5 * width(false), "{} and {}", width(true), width(false));
    }
}

#[test]
fn a_set_has_the_class_of_that_share_of_new_rows() {
    for step in [25.0, 4.0] {
        let classed = |data: RecordBatch| {
            with(
                &data,
                "y",
                texts(column(&data, "y").iter().map(|y| format!("{}", (y / step).floor()))),
            )
        };
        let (known, new) = (classed(noisy(4000, 1)), classed(noisy(10_000, 2)));
        let model = train(Device::Cpu, &known, |p| {
            automatic(p);
            p.positive_class = (step == 25.0).then(|| "1".into());
        });
        let scores = covering(&model.model, &new, 0.95, Device::Cpu).unwrap();
        let sets = scores["prediction_set"].as_list::<i32>().iter().flatten().zip(cells(&new, "y"));
        let has = |(set, label): (arrow_gbdt::arrow::array::ArrayRef, String)| {
            set.as_string::<i32>().iter().any(|it| it == Some(&label))
        };
        let covered = mean(sets.map(has).map(f64::from));
        assert!((covered - 0.95).abs() < 0.02, "{covered}");
    }
}

#[test]
fn each_target_and_group_has_its_own_interval() {
    let data = noisy(600, 3);
    let data = with(&data, "z", numbers(column(&data, "y").iter().map(|y| 100.0 * y)));
    // The second group holds out too few rows.
    let data = with(&data, "store", numbers((0..600).map(|row| u8::from(row < 20))));
    let model = train(Device::Cpu, &data, |p| {
        (p.label, p.labels, p.partition_by) =
            (String::new(), vec!["y".into(), "z".into()], vec!["store".into()]);
        p.validation_fraction = Some(0.25);
    });
    let scores = covering(&model.model, &data, 0.9, Device::Cpu).unwrap();
    let width = |name, row: usize| {
        column(&scores, &format!("prediction_upper_{name}"))[row]
            - column(&scores, &format!("prediction_lower_{name}"))[row]
    };
    assert_eq!(width("y", 0), f64::INFINITY);
    assert!((30.0..300.0).contains(&(width("z", 50) / width("y", 50))));
}

#[test]
fn a_coverage_that_the_model_cannot_vouch_for_is_refused() {
    let data = world(200, 1);
    let settings: [(Edit, f64, &str); 4] = [
        (|p| p.validation_fraction = None, 0.9, "train it without rounds, or with validation"),
        (|_| {}, 0.99, "calibrated on 40 held-out rows, which vouch for a coverage of 0.9756"),
        (|_| {}, 90.0, "between 0 and 1"),
        (|p| for_objective(p, ("survival:cox", "positive")), 0.9, "a classifier or a regression"),
    ];
    for (edit, coverage, words) in settings {
        let trained = train(Device::Cpu, &data, |p| {
            in_world(p, "y");
            p.validation_fraction = Some(0.2);
            edit(p);
        });
        let error = covering(&trained.model, &data, coverage, Device::Cpu).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}
