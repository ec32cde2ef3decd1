//! Ordinary inputs that trip other boosting tools.

use std::sync::Arc;

use arrow_gbdt::Device;
use arrow_gbdt::arrow::array::{ArrayRef, Float64Builder, Int32Builder, Int64Array, MapBuilder};
use arrow_gbdt::arrow::datatypes::DataType;

use super::support::*;

on_every_device!(
    extreme_floats_are_ordinary_values,
    close_values_are_told_apart,
    being_null_is_a_signal,
    blank_columns_are_no_error,
    a_constant_label_or_a_single_row_is_predicted,
    rows_of_weight_zero_do_not_exist,
    rows_without_a_label_are_skipped,
    dictionaries_are_read_by_value,
    an_identifier_trains_with_a_warning,
    sparse_and_dense_numbers_give_the_same_trees,
    a_new_null_follows_the_heavier_child,
    trees_without_splits_are_explained,
    no_regularisation_gives_no_empty_child,
    any_column_name_works,
    a_leaking_feature_is_named,
);

#[track_caller]
fn assert_learns(device: Device, x: ArrayRef, y: &[f64]) {
    let data = batch([("x", x), ("y", numbers(y.to_vec()))]);
    assert_close(&predict(&train(device, &data, exact_fit).model, &data), y, 1e-3);
}

fn extreme_floats_are_ordinary_values(device: Device) {
    let x = [-f64::INFINITY, f64::MIN, -5e-324, 0.0, 5e-324, f64::MAX, f64::INFINITY, f64::NAN];
    assert_learns(device, numbers(x), &[2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0]);
    let zeros = batch([("x", numbers([-0.0, 0.0, 1.0])), ("y", numbers([2.0, 4.0, 9.0]))]);
    assert_close(&predict(&train(device, &zeros, exact_fit).model, &zeros), &[3.0, 3.0, 9.0], 1e-3);
}

fn close_values_are_told_apart(device: Device) {
    let y = [2.0, 7.0, 3.0, 9.0];
    for first in [20_240_131, 1_700_000_000, 1 << 52] {
        assert_learns(device, Arc::new(Int64Array::from_iter_values(first..first + 4)), &y);
    }
    assert_learns(device, numbers((0..4).map(|i| 1.0 + 1e-10 * f64::from(i))), &y);
}

fn being_null_is_a_signal(device: Device) {
    assert_learns(device, numbers([1.0, f64::NAN, 1.0, f64::NAN]), &[2.0, 5.0, 2.0, 5.0]);
    let data = batch([("x", numbers([1.0, f64::NAN, 2.0, 3.0])), ("y", numbers([2, 5, 2, 2]))]);
    let stump = train(device, &data, |p| {
        exact_fit(p);
        p.max_depth = Some(1);
    });
    assert_close(&predict(&stump.model, &data), &[2.0, 5.0, 2.0, 2.0], 1e-3);
}

fn blank_columns_are_no_error(device: Device) {
    let part = |late: Vec<f64>, y: Vec<f64>| {
        let [constant, blank] = [7.0, f64::NAN].map(|value| numbers(vec![value; y.len()]));
        batch([
            ("constant", constant),
            ("blank", blank),
            ("late", numbers(late)),
            ("y", numbers(y)),
        ])
    };
    let early = part(vec![f64::NAN; 100_000], vec![3.0; 100_000]);
    let late = part(vec![1.0, 2.0], vec![2.0, 4.0]);
    let model = trainer(device, exact_fit).train([&early, &late]).unwrap().model;
    assert_close(&predict(&model, &late), &[2.0, 4.0], 1e-3);
    let features = model.features_table().unwrap();
    assert_close(&column(&features, "missing_fraction"), &[0.0, 1.0, 0.99998], 1e-6);
    assert_eq!(column(&features, "max")[2], 2.0);
}

fn a_constant_label_or_a_single_row_is_predicted(device: Device) {
    for (count, label) in [(1, 0.1), (50, 0.1), (50, -1e15 - 1.0), (3, 1.0)] {
        let data = batch([("x", numbers(0..count)), ("y", numbers((0..count).map(|_| label)))]);
        for name in ["reg:squarederror", "reg:absoluteerror", "reg:quantileerror"] {
            let trained = train(device, &data, |p| set_objective(p, name));
            assert_eq!(predict(&trained.model, &data), vec![label; count as usize]);
            assert_warned(&trained, "the label is the same in every row");
        }
    }
}

fn rows_of_weight_zero_do_not_exist(device: Device) {
    let kept = world(200, 1);
    let mut dropped = with(&kept, "weight", numbers([0.0; 200]));
    dropped = with(&dropped, "a", numbers((0..200).map(|row| f64::from(row) / 7.0)));
    dropped = with(&dropped, "c", texts(["a category of its own"; 200]));
    dropped = with(&dropped, "grade", numbers((0..200).map(|row| [9.0, f64::INFINITY][row % 2])));
    let order =
        kept.schema_ref().fields().iter().map(|f| dropped.schema().index_of(f.name()).unwrap());
    let dropped = dropped.project(&order.collect::<Vec<_>>()).unwrap();
    let trainer = trainer(device, |p| {
        for_objective(p, ("multi:softprob", "grade"));
        (p.weight, p.rounds) = (Some("weight".into()), Some(2));
    });
    let expected = trainer.train([&kept]).unwrap().model;
    assert!(trainer.train([&dropped, &kept]).unwrap().model.to_bytes() == expected.to_bytes());
}

fn rows_without_a_label_are_skipped(device: Device) {
    let nan: ArrayRef = Arc::new(arrow_gbdt::arrow::array::Float64Array::from(vec![
        Some(2.0),
        None,
        Some(f64::NAN),
        Some(5.0),
    ]));
    let data = batch([("x", numbers(0..4)), ("y", nan)]);
    let trained = train(device, &data, exact_fit);
    assert_warned(&trained, "2 of 4 training rows were skipped");
    assert_eq!(trained.report.rows, 2);
    assert!(
        trained.model.to_bytes() == train(device, &rows(&data, [0, 3]), exact_fit).model.to_bytes()
    );
}

fn dictionaries_are_read_by_value(device: Device) {
    let encoded = DataType::Dictionary(DataType::Int8.into(), DataType::Utf8.into());
    let part = |x: [&str; 3], y: [&str; 3]| {
        batch([("x", typed(texts(x), encoded.clone())), ("y", typed(texts(y), encoded.clone()))])
    };
    let parts =
        [part(["p", "q", "r"], ["yes", "no", "no"]), part(["r", "q", "p"], ["no", "no", "yes"])];
    let model = trainer(device, exact_fit).train(&parts).unwrap().model;
    assert_eq!(&model.predict(&parts[1]).unwrap()["prediction"], &texts(["no", "no", "yes"]));
}

fn an_identifier_trains_with_a_warning(device: Device) {
    let ids = texts((0..100_000).map(|id| format!("u{id}")));
    let data = batch([("user", ids), ("y", numbers((0..100_000).map(|row| row % 3)))]);
    let nodes = |cat_penalty| {
        let trained = train(device, &data, |p| {
            (p.rounds, p.features, p.cat_penalty) =
                (Some(2), Some(vec!["user".into()]), cat_penalty)
        });
        assert_warned(&trained, "'user' looks like an identifier");
        trained.model.trees_table().unwrap().num_rows()
    };
    assert!(nodes(Some(0.0)) > 20);
    assert_eq!(nodes(None), 2);
}

/// Only a process of its own has a peak that is this training's.
#[cfg(target_os = "linux")]
#[test]
fn an_identifier_trains_in_bounded_memory() {
    if !is_alone("an_identifier_trains_in_bounded_memory") {
        return;
    }
    let peak_kib = || -> usize {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find(|line| line.starts_with("VmHWM:")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    };
    let before = peak_kib();
    an_identifier_trains_with_a_warning(Device::Cpu);
    let grown = peak_kib() - before;
    assert!(grown < 64 << 10, "the peak grew by {grown} KiB");
}

fn sparse_and_dense_numbers_give_the_same_trees(device: Device) {
    let world = world(300, 2);
    let (a, b) = (column(&world, "a"), column(&world, "b"));
    let mut maps = MapBuilder::new(None, Int32Builder::new(), Float64Builder::new());
    for (&a, &b) in a.iter().zip(&b) {
        for (key, value) in [(0, a), (1, b)].into_iter().filter(|(_, value)| !value.is_nan()) {
            maps.keys().append_value(key);
            maps.values().append_value(value);
        }
        maps.append(true).unwrap();
    }
    let sparse = batch([("x", Arc::new(maps.finish())), ("y", world["y"].clone())]);
    let dense = batch([("x[0]", numbers(a)), ("x[1]", numbers(b)), ("y", world["y"].clone())]);
    let [sparse, dense] = [sparse, dense].map(|data| {
        let model = train(device, &data, |p| p.subsample = Some(0.7)).model;
        (model.trees_table().unwrap(), predict(&model, &data))
    });
    assert_eq!(sparse, dense);
}

fn a_new_null_follows_the_heavier_child(device: Device) {
    for (y, heavier) in [([2, 2, 2, 8], 2.0), ([2, 8, 8, 8], 8.0)] {
        let model =
            train(device, &batch([("x", numbers(0..4)), ("y", numbers(y))]), exact_fit).model;
        assert_close(&predict(&model, &batch([("x", numbers([f64::NAN]))])), &[heavier], 1e-3);
    }
}

fn trees_without_splits_are_explained(device: Device) {
    let data = with(&world(100, 3), "weight", numbers([0.01; 100]));
    let light = train(device, &data, |p| {
        in_world(p, "y");
        (p.weight, p.min_child_weight) = (Some("weight".into()), Some(1.0));
    });
    assert_warned(&light, "no tree has a split");
    assert_warned(&light, "hessians sum to 1");
    assert_warned(&light, "lower min_child_weight");
    assert_eq!(train(device, &data, |p| in_world(p, "y")).report.warnings, [""; 0]);

    let sampled = train(device, &data, |p| {
        in_world(p, "y");
        p.subsample = Some(1e-6);
    });
    assert_warned(&sampled, "raise subsample");
    let alone = with(&data, "query", numbers(0..100));
    let ranked = train(device, &alone, |p| for_objective(p, ("rank:ndcg", "grade")));
    assert_warned(&ranked, "no group has two rows with different labels");
}

fn no_regularisation_gives_no_empty_child(device: Device) {
    let data = world(200, 4);
    for label in ["y", "flag"] {
        let trained = train(device, &data, |p| {
            in_world(p, label);
            exact_fit(p);
            (p.rounds, p.max_depth) = (Some(8), Some(10));
        });
        assert!(raw_scores(&trained.model, &data).iter().all(|score| score.is_finite()));
        let covers = column(&trained.model.trees_table().unwrap(), "cover");
        assert!(covers.len() > 100 && covers.iter().all(|&cover| cover > 0.0));
    }
}

fn any_column_name_works(device: Device) {
    let names = ["a b", "a.b", "it's \"so\"", "Größe", "年齢"];
    let mut data = batch([("Цена", numbers([2, 3, 4, 5, 6, 7]))]);
    for (position, name) in names.iter().enumerate() {
        data = with(&data, name, numbers((0..6).map(|row| u8::from(row > position))));
    }
    let trained = train(device, &data, |p| {
        exact_fit(p);
        p.label = "цена".into();
        p.monotone_constraints = vec![("a.b".into(), 1), ("GRÖßE".into(), 1)];
    });
    assert!(trained.model.feature_names().eq(names));
    assert_eq!(trained.model.label_column(), Some("Цена"));
    assert_close(&predict(&trained.model, &data), &column(&data, "Цена"), 1e-3);
}

fn a_leaking_feature_is_named(device: Device) {
    let data = world(500, 5);
    let trained = train(device, &data, |p| {
        (p.label, p.rounds) = ("flag".into(), Some(20));
        p.features = Some(["a", "share", "c"].map(String::from).into());
    });
    assert_warned(&trained, "feature 'share' alone predicts the label");
}
