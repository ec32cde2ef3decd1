//! Labels and weights in any unit.

use arrow_gbdt::arrow::array::RecordBatch;
use arrow_gbdt::{Device, EvalOptions, Model, Objective, Params};

use super::support::*;

on_every_device!(
    labels_at_any_scale_get_the_same_fit,
    small_rates_and_probabilities_are_learned,
    weights_that_sum_to_one_are_weights_of_one,
);

const ROWS: usize = 120;

fn wave(x: usize) -> f64 {
    (x as f64 / 12.0).sin()
}

fn table(label: impl Fn(usize) -> f64) -> RecordBatch {
    batch([("x", numbers((0..ROWS).map(|x| x as f64))), ("y", numbers((0..ROWS).map(label)))])
}

fn fit(device: Device, data: &RecordBatch, edit: impl FnOnce(&mut Params)) -> Model {
    let trained = train(device, data, |p| {
        (p.rounds, p.max_depth, p.eta) = (Some(12), Some(3), Some(0.5));
        edit(p);
    });
    Model::from_bytes(&trained.model.to_bytes()).unwrap()
}

/// The mean absolute error, as a share of that of the labels' mean.
fn relative_error(model: &Model, data: &RecordBatch) -> f64 {
    let labels = column(data, "y");
    let centre = mean(labels.iter().copied());
    let errors = predict(model, data).into_iter().zip(&labels).map(|(p, y)| (p - y).abs());
    mean(errors) / mean(labels.iter().map(|y| (y - centre).abs()))
}

fn labels_at_any_scale_get_the_same_fit(device: Device) {
    // Each objective, with its metric, and the power of the scale that the metric follows.
    let cases = [
        ("reg:squarederror", "rmse", 1),
        ("reg:absoluteerror", "mae", 1),
        ("reg:quantileerror", "quantile", 1),
        ("reg:pseudohubererror", "mphe", 2),
        ("reg:gamma", "gamma-deviance", 0),
    ];
    for (objective, metric, power) in cases {
        let at = |scale: f64| {
            let data = table(|x| (2.0 + wave(x)) * scale);
            let model = fit(device, &data, |p| {
                set_objective(p, objective);
                if let Some(Objective::PseudoHuber { slope }) = &mut p.objective {
                    *slope = scale;
                }
            });
            let last = curve(&model, "train", metric).last().unwrap() / scale.powi(power);
            (Vec::from_iter(predict(&model, &data).iter().map(|p| p / scale)), last)
        };
        let (expected, expected_metric) = at(1.0);
        // Powers of two round alike, so no split can fall another way.
        for exponent in [-90, -17, 30, 100] {
            let (found, found_metric) = at(2_f64.powi(exponent));
            assert_close(&found, &expected, 1e-3);
            assert_close(&[found_metric / expected_metric], &[1.0], 1e-2);
        }
    }
}

fn small_rates_and_probabilities_are_learned(device: Device) {
    for objective in ["count:poisson", "reg:tweedie", "reg:logistic", "reg:squaredlogerror"] {
        for scale in [1e-3, 1e-12] {
            let data = table(|x| (2.0 + wave(x)) * scale);
            let model = fit(device, &data, |p| set_objective(p, objective));
            let error = relative_error(&model, &data);
            assert!(error < 0.15, "{objective} at {scale}: {error}");
            let history = &model.history()[0].values;
            assert!(history[11] < history[0], "{objective} at {scale}: {history:?}");
        }
    }
}

#[test]
fn large_labels_do_not_flatten_a_loss() {
    for objective in ["reg:squaredlogerror", "reg:pseudohubererror", "survival:aft"] {
        for scale in [1e5, 1e13] {
            let data = table(|x| (2.0 + wave(x)) * scale);
            let model = fit(Device::Cpu, &data, |p| set_objective(p, objective));
            let (error, history) = (relative_error(&model, &data), &model.history()[0].values);
            assert!(error < 0.2, "{objective} at {scale}: {error}");
            assert!(history[11] < history[0], "{objective} at {scale}: {history:?}");
        }
    }
}

#[test]
fn a_shift_an_offset_or_an_outlier_does_not_hide_small_differences() {
    let error = |data: &RecordBatch, edit: Edit| {
        let model = fit(Device::Cpu, data, |p| {
            (p.rounds, p.eta, p.lambda) = (Some(20), Some(1.0), Some(0.0));
            edit(p);
        });
        let errors = predict(&model, data).into_iter().zip(column(data, "y")).skip(1);
        mean(errors.map(|(p, y)| (p - y).abs())) / 1e-6
    };
    let shifted = table(|x| 1000.0 + 1e-6 * wave(x));
    let outlier = table(|x| if x == 0 { -999.0 } else { 1e-6 * wave(x) });
    let offset = with(&table(|x| x as f64 + 1e-6 * wave(x)), "o", numbers(0..ROWS as u32));
    let errors = [
        error(&shifted, |_| {}),
        error(&outlier, |_| {}),
        error(&offset, |p| p.offset = Some("o".into())),
    ];
    assert!(errors.iter().all(|&error| error < 0.05), "{errors:?}");
}

#[test]
fn labels_too_small_for_a_leaf_are_refused() {
    assert_refused(&trainer(Device::Cpu, |_| {}), &table(|x| 1e-40 * wave(x)), "scale it up");
}

fn weights_that_sum_to_one_are_weights_of_one(device: Device) {
    let data = world(ROWS, 3);
    for objective in [0, 4, 5, 7, 8, 11, 14].map(|position| OBJECTIVES[position]) {
        let trained = |weight: f64| {
            fit(device, &with(&data, "w", numbers([weight; ROWS])), |p| {
                for_objective(p, objective);
                (p.weight, p.rounds, p.subsample) = (Some("w".into()), Some(3), Some(0.8));
            })
        };
        let expected = raw_scores(&trained(1.0), &data);
        for weight in [1.0 / ROWS as f64, 1e-35] {
            assert_eq!(raw_scores(&trained(weight), &data), expected, "{objective:?}");
        }
    }
}

#[test]
fn named_penalties_and_the_trees_sums_are_in_the_weights_own_unit() {
    let trees = |weight: f64| {
        let model = fit(Device::Cpu, &with(&table(wave), "w", numbers([weight; ROWS])), |p| {
            p.weight = Some("w".into());
            [p.lambda, p.alpha, p.gamma, p.min_child_weight] =
                [3.0, 0.5, 0.1, 9.0].map(|value| Some(value * weight));
        });
        let trees = model.trees_table().unwrap();
        let sums = ["cover", "gain"].map(|name| column(&trees, name)).concat();
        Vec::from_iter(sums.into_iter().filter(|sum| !sum.is_nan()).map(|sum| sum / weight))
    };
    assert_close(&trees(1.0 / 1024.0), &trees(1.0), 1e-9);
}

#[test]
fn a_continued_training_scales_only_the_defaults_that_were_never_named() {
    let weighted = |weight: f64| with(&table(wave), "w", numbers([weight; ROWS]));
    let penalties = |before: f64, after: f64| {
        let first = fit(Device::Cpu, &weighted(before), |p| {
            (p.weight, p.lambda) = (Some("w".into()), Some(2.0 * before));
        });
        let trained = trainer(Device::Cpu, |_| {}).init_model(first).train([weighted(after)]);
        let record: serde_json::Value =
            serde_json::from_str(trained.unwrap().model.parameters()).unwrap();
        ["min_child_weight", "lambda"].map(|name| record[name].as_f64().unwrap())
    };
    assert_eq!(penalties(1.0, 0.125), [0.125, 2.0]);
    assert_eq!(penalties(0.5, 0.125), [0.125, 1.0]);
    assert_eq!(penalties(0.125, 4.0), [1.0, 0.25]);
}

#[test]
fn evaluation_measures_errors_of_any_size() {
    // `rmse` and `mae` over the scale, and `r2`.
    let measured = |scale: f64| {
        let data = table(|x| wave(x) * scale);
        let table = fit(Device::Cpu, &data, |_| {}).evaluate([data], EvalOptions::default());
        let values = column(&table.unwrap(), "value");
        [values[0] / scale, values[1] / scale, values[2]]
    };
    let expected = measured(1.0);
    for scale in [1e-25, 1e-5, 1e-3, 1e25] {
        let ratios = Vec::from_iter(measured(scale).iter().zip(expected).map(|(a, b)| a / b));
        assert_close(&ratios, &[1.0; 3], 0.02);
    }
}
