//! Which values share a bin, and which side of a threshold they take, whatever their unit or type.

use arrow_gbdt::Device;
use arrow_gbdt::arrow::array::RecordBatch;
use arrow_gbdt::arrow::datatypes::DataType;

use super::support::*;

on_every_device!(
    training_values_score_the_same_in_any_numeric_type,
    a_feature_in_another_unit_gives_the_same_predictions,
    the_unit_of_the_weights_does_not_change_the_bins,
);

const ROWS: usize = 3000;

/// Features with more values than bins: uniform about zero, skewed, whole, and mostly zero.
fn table() -> RecordBatch {
    let mut random = fastrand::Rng::with_seed(5);
    let mut draw = |f: fn(f64) -> f64| Vec::from_iter((0..ROWS).map(|_| f(random.f64())));
    let (a, b) = (draw(|u| 2.0 * u - 1.0), draw(|u| (6.0 * u).exp()));
    let (c, d) = (draw(|u| (u * u * 9000.0).floor()), draw(|u| (u - 0.7).max(0.0)));
    let y = (0..ROWS).map(|i| (9.0 * a[i]).sin() + b[i].ln() + (c[i] / 500.0).cos() + 9.0 * d[i]);
    let y = numbers(y);
    batch([("a", numbers(a)), ("b", numbers(b)), ("c", numbers(c)), ("d", numbers(d)), ("y", y)])
}

fn mapped(data: &RecordBatch, f: impl Fn(f64) -> f64) -> RecordBatch {
    let map = |name| (name, numbers(column(data, name).into_iter().map(&f)));
    batch([map("a"), map("b"), map("c"), map("d"), ("y", data["y"].clone())])
}

fn training_values_score_the_same_in_any_numeric_type(device: Device) {
    use DataType::*;
    let cases = [
        (Vec::from_iter((1..60).map(|n| f64::from(n) / 10.0)), vec![Float16, Decimal128(9, 2)]),
        (vec![0.5, 0.7, 1.000_000_1, 1.000_000_2, 1.000_000_4], vec![Decimal64(12, 8)]),
        (vec![-3.0, 0.0, 20_240_128.0, 20_240_131.0, 20_240_134.0], vec![Int32, Decimal256(20, 0)]),
    ];
    for (values, mut types) in cases {
        types.extend([Float32, Float64]);
        let y = numbers((0..values.len() as i32).map(|row| 100 * row));
        let table = |to| batch([("x", typed(numbers(values.clone()), to)), ("y", y.clone())]);
        let tables = Vec::from_iter(types.into_iter().map(table));
        for trained_on in &tables {
            let model = train(device, trained_on, exact_fit).model;
            for scored in &tables {
                assert_close(&predict(&model, scored), &column(scored, "y"), 0.1);
                assert_eq!(predict(&model, scored), predict(&model, trained_on));
            }
        }
    }
}

fn a_feature_in_another_unit_gives_the_same_predictions(device: Device) {
    let data = table();
    let predictions = |data: RecordBatch| predict(&train(device, &data, |_| {}).model, &data);
    let expected = predictions(data.clone());
    for (factor, shift) in [(2.0, 0.0), (3.0, 0.0), (1e-3, 0.0), (1e60, 0.0), (1.8, 32.0)] {
        let found = predictions(mapped(&data, |x| x * factor + shift));
        assert!(found == expected, "times {factor}, plus {shift}");
    }
}

fn the_unit_of_the_weights_does_not_change_the_bins(device: Device) {
    let data = table();
    let unpenalised: Edit = |p| (p.lambda, p.min_child_weight) = (Some(0.0), Some(0.0));
    let weighted = |weights: Vec<f64>| {
        let trained = train(device, &with(&data, "w", numbers(weights)), |p| {
            unpenalised(p);
            (p.weight, p.max_depth) = (Some("w".into()), Some(3));
            p.gradient_bits = Some(arrow_gbdt::GradientBits::ThirtyTwo);
        });
        predict(&trained.model, &data)
    };
    let plain = |rows: &RecordBatch| {
        let trained = train(device, rows, |p| {
            unpenalised(p);
            (p.max_depth, p.gradient_bits) = (Some(3), Some(arrow_gbdt::GradientBits::ThirtyTwo));
        });
        predict(&trained.model, &data)
    };
    assert!(weighted(vec![1.0; ROWS]) == plain(&data));
    assert_close(&weighted(vec![7.3; ROWS]), &plain(&data), 1e-5);
    let counts = || (0..ROWS).map(|row| 1 + row % 3);
    let repeated = rows(&data, counts().enumerate().flat_map(|(row, count)| vec![row; count]));
    assert_close(&weighted(counts().map(|count| count as f64).collect()), &plain(&repeated), 1e-5);
}
