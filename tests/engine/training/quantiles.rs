//! Quantile regression at extreme levels.

use arrow_gbdt::arrow::array::RecordBatch;
use arrow_gbdt::{Device, Objective, ScoreColumn};

use super::support::*;

on_every_device!(an_extreme_quantile_of_skewed_labels_is_as_good_as_lightgbms);

/// y = exp(2a + sin 3b + noise / 2), where all three are standard normal.
fn skewed(rows: usize, seed: u64) -> RecordBatch {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut normal =
        || (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos();
    let [a, b, noise] = [(); 3].map(|()| Vec::from_iter((0..rows).map(|_| normal())));
    let y = numbers((0..rows).map(|i| (2.0 * a[i] + (3.0 * b[i]).sin() + noise[i] / 2.0).exp()));
    batch([("a", numbers(a)), ("b", numbers(b)), ("y", y)])
}

fn an_extreme_quantile_of_skewed_labels_is_as_good_as_lightgbms(device: Device) {
    /// The held-out pinball loss of LightGBM 4.7 with its defaults, on the same rows.
    const LIGHTGBM: f64 = 2.498;
    let (data, held_out) = (skewed(2000, 1), skewed(10_000, 2));
    for (sign, level) in [(1.0, 0.99), (-1.0, 0.01)] {
        let labels = |data| column(data, "y").into_iter().map(|y| sign * y);
        let trained = train(device, &with(&data, "y", numbers(labels(&data))), |p| {
            (p.rounds, p.objective) = (None, Some(Objective::Quantile { levels: vec![level] }));
        });
        let predictions = per_output(&trained.model, &held_out, ScoreColumn::Responses);
        let errors = Vec::from_iter(labels(&held_out).zip(predictions).map(|(y, p)| y - p));
        let loss = mean(errors.iter().map(|error| (level * error).max((level - 1.0) * error)));
        assert!(loss <= LIGHTGBM, "at {level}: {loss}");
        assert_close(&[mean(errors.iter().map(|&error| f64::from(error < 0.0)))], &[level], 0.01);
    }
}
