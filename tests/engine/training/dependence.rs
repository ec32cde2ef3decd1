//! Partial dependence, beside its definition.

use arrow_gbdt::arrow::array::RecordBatch;
use arrow_gbdt::arrow::datatypes::DataType;
use arrow_gbdt::{DependenceOptions, Device, Model, ScoreColumn};

use super::support::*;

/// The responses of `data` by point, row and output, where a point is a row of `curve` for its first output.
fn by_brute_force(model: &Model, data: &RecordBatch, curve: &RecordBatch) -> Vec<Vec<f64>> {
    let at_point = |point: usize| {
        let stems = ["feature", "other_feature"]
            .into_iter()
            .filter(|it| curve.column_by_name(it).is_some());
        let varied = stems.fold(data.clone(), |data, stem| {
            let [name, value] =
                [stem, &format!("{stem}_value")].map(|it| cells(curve, it).remove(point));
            with(
                &data,
                &name,
                typed(texts(vec![value; data.num_rows()]), data[&name].data_type().clone()),
            )
        });
        per_output(model, &varied, ScoreColumn::Responses)
    };
    (0..curve.num_rows()).step_by(model.outputs()).map(at_point).collect()
}

#[test]
fn curves_are_those_of_scoring_every_row_at_every_point() {
    let data = world(700, 1);
    let data = with(
        &data,
        "a",
        numbers(column(&data, "a").iter().zip(column(&data, "weight")).map(|(a, w)| a + w / 3.0)),
    );
    for objective in [0, 4, 5, 7, 8].map(|at| OBJECTIVES[at]) {
        let trained = train(Device::Cpu, &data, |p| {
            for_objective(p, objective);
            p.features.as_mut().unwrap().push("day".into());
            (p.calendar, p.max_depth, p.min_child_weight) = (Some(true), Some(10), Some(0.1));
            p.offset = (objective.1 != "grade").then(|| "offset".into());
        });
        let (model, outputs) = (&trained.model, trained.model.outputs());
        for features in [&["a"][..], &["c"], &["day"], &["c", "b"]] {
            let mut options = DependenceOptions::new(features.iter().copied());
            let curve =
                model.dependence([data.slice(0, 100), data.slice(100, 600)], &options).unwrap();
            let scores = by_brute_force(model, &data, &curve);
            assert!(scores.len() >= 5);
            let means = scores.iter().flat_map(|all| {
                (0..outputs).map(|at| mean(all[at..].iter().copied().step_by(outputs)))
            });
            assert_close(&column(&curve, "prediction"), &Vec::from_iter(means), 1e-9);

            options.each_row = true;
            let each =
                model.dependence([data.slice(0, 100), data.slice(100, 600)], &options).unwrap();
            let expected = (0..700).flat_map(|row| {
                scores.iter().flat_map(move |all| &all[row * outputs..][..outputs])
            });
            assert_close(&column(&each, "prediction"), &Vec::from_iter(expected.copied()), 1e-9);
            assert_eq!(column(&each, "input_row")[699 * curve.num_rows()], 699.0);
        }
    }
}

#[test]
fn the_grid_is_of_training_and_each_group_has_its_own() {
    let data =
        with(&world(600, 2), "store", typed(numbers((0..600).map(|row| row % 2)), DataType::Int8));
    let data = with(&data, "b", numbers((0..600).map(|row| row % 2 * 10 + row % 3)));
    let model = train(Device::Cpu, &data, |p| {
        in_world(p, "y");
        p.partition_by = vec!["store".into()];
    });
    let curve = model.model.dependence([data.slice(0, 2)], &DependenceOptions::new(["B"])).unwrap();
    assert_eq!(cells(&curve, "store"), ["0", "0", "0", "1", "1", "1"]);
    assert_eq!(column(&curve, "feature_number"), [0.0, 1.0, 2.0, 10.0, 11.0, 12.0]);

    for (features, words) in [
        (&["bb"][..], "no feature 'bb'"),
        (&["a", "a"], "cannot vary apart"),
        (&[], "one feature or two"),
    ] {
        let error =
            model.model.dependence([&data], &DependenceOptions::new(features.iter().copied()));
        assert!(error.unwrap_err().to_string().contains(words), "{words}");
    }
}
