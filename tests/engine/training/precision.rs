//! `gradient_bits` of `auto` must lose nothing where gradients differ widely in size.

use arrow_gbdt::arrow::array::RecordBatch;
use arrow_gbdt::{Device, GradientBits};

use super::support::*;

on_every_device!(one_huge_label, wide_weights, a_wide_gamma_target, pareto_targets, rare_positives);

const ROWS: usize = 3000;

/// Two features and `y = label(signal, uniform noise)`, where the signal is from -1 to 1.
fn sample(seed: u64, label: fn(f64, f64) -> f64) -> RecordBatch {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut draw = || -> Vec<f64> { (0..ROWS).map(|_| random.u8(..16).into()).collect() };
    let (a, b) = (draw(), draw());
    let y = numbers(a.iter().zip(&b).map(|(a, b)| label((a - b) / 15.0, random.f64())));
    batch([("a", numbers(a)), ("b", numbers(b)), ("y", y), ("weight", numbers([1.0; ROWS]))])
}

/// `data`, in which the first rows are far from the rest in `a` and have `value` in the column `name`.
fn with_outliers(data: &RecordBatch, count: usize, name: &str, value: f64) -> RecordBatch {
    let changed = |name, value| {
        let mut values = column(data, name);
        values[..count].fill(value);
        numbers(values)
    };
    with(&with(data, "a", changed("a", 99.0)), name, changed(name, value))
}

/// The loss on `unseen` with 16 bits, over that with 32. That with `auto` must equal the latter.
#[track_caller]
fn cost_of_16_bits(device: Device, data: &RecordBatch, unseen: RecordBatch, edit: Edit) -> f64 {
    let [auto, narrow, wide] = [GradientBits::Auto, GradientBits::Sixteen, GradientBits::ThirtyTwo]
        .map(|bits| {
            let trainer = trainer(device, |p| {
                (p.gradient_bits, p.weight, p.rounds, p.max_depth) =
                    (Some(bits), Some("weight".into()), Some(15), Some(3));
                edit(p);
            });
            let trained = trainer.validation([unseen.clone()]).train([data]);
            trained
                .map_or(f64::INFINITY, |trained| trained.report.score.unwrap().validation.unwrap())
        });
    assert!(wide.is_finite() && auto <= 1.01 * wide, "auto gives {auto}, and 32 bits {wide}");
    narrow / wide
}

fn linear(seed: u64) -> RecordBatch {
    sample(seed, |signal, noise| 5.0 * signal + noise)
}

fn one_huge_label(device: Device) {
    let data = with_outliers(&linear(1), 1, "y", 1e7);
    assert!(cost_of_16_bits(device, &data, linear(2), |p| p.base_score = Some(0.5)) > 1.5);
}

fn wide_weights(device: Device) {
    let data = with_outliers(&linear(3), 10, "weight", 1e6);
    assert!(cost_of_16_bits(device, &data, linear(4), |_| {}) > 1.5);
}

fn a_wide_gamma_target(device: Device) {
    let [data, unseen] =
        [5, 6].map(|seed| sample(seed, |signal, noise| -(9.0 * signal).exp() * noise.ln()));
    cost_of_16_bits(device, &data, unseen, |p| {
        set_objective(p, "reg:gamma");
        (p.max_delta_step, p.rounds) = (Some(2.0), Some(30));
    });
}

fn pareto_targets(device: Device) {
    let [data, unseen] =
        [7, 8].map(|seed| sample(seed, |signal, noise| (2.0 + signal) * noise.powf(-1.2)));
    cost_of_16_bits(device, &data, unseen.clone(), |p| set_metrics(p, &["mae"]));
    cost_of_16_bits(device, &data, unseen, |p| set_objective(p, "reg:quantileerror"));
}

fn rare_positives(device: Device) {
    let [data, unseen] = [9, 10]
        .map(|seed| sample(seed, |signal, noise| f64::from(noise < 0.001 * (3.0 * signal).exp())));
    cost_of_16_bits(device, &data, unseen, |p| p.min_child_weight = Some(0.1));
}
