//! Limits on a tree's shape, and on what it may learn.

use arrow_gbdt::arrow::array::{AsArray, RecordBatch};
use arrow_gbdt::{Device, GrowPolicy, Model, Params};

use super::support::*;

on_every_device!(
    monotone_constraints_hold_over_a_grid,
    interaction_constraints_hold_on_every_path,
    max_leaves_is_met_by_either_policy,
    more_bins_give_finer_splits,
);

/// A label that rises and falls with each of four features, which interact.
fn wavy() -> RecordBatch {
    let mut random = fastrand::Rng::with_seed(1);
    let points: Vec<[f64; 4]> = (0..600).map(|_| std::array::from_fn(|_| random.f64())).collect();
    let label =
        |&[a, b, c, d]: &[f64; 4]| (9.0 * a * c).sin() + (7.0 * (b + d)).cos() + a - b + a * d;
    let feature = |at: usize| numbers(points.iter().map(|point| point[at]));
    let holes =
        numbers(points.iter().map(|point| if point[3] < 0.1 { f64::NAN } else { point[0] }));
    batch([
        ("a", holes),
        ("b", feature(1)),
        ("c", feature(2)),
        ("d", feature(3)),
        ("y", numbers(points.iter().map(label))),
    ])
}

fn monotone_constraints_hold_over_a_grid(device: Device) {
    const STEPS: usize = 12;
    let digit = |place: u32, steps: usize| {
        let digits = (0..STEPS.pow(2) * 9)
            .map(move |row| row / STEPS.pow(place.min(2)) / (place as usize / 3 * 2 + 1) % steps);
        numbers(digits.map(move |digit| digit as f64 / (steps - 1) as f64))
    };
    let grid = batch([
        ("a", digit(0, STEPS)),
        ("b", digit(1, STEPS)),
        ("c", digit(2, 3)),
        ("d", digit(3, 3)),
    ]);
    // The steps along `a` and along `b` that go the wrong way, and those that go the right way.
    let steps = |edit: &dyn Fn(&mut Params)| {
        let scores = raw_scores(&train(device, &wavy(), edit).model, &grid);
        [(1, 1.0), (STEPS, -1.0)].map(|(stride, sign)| {
            let starts = (0..scores.len()).filter(|row| row / stride % STEPS + 1 < STEPS);
            let changes: Vec<f64> =
                starts.map(|row| sign * (scores[row + stride] - scores[row])).collect();
            [-1.0, 1.0].map(|way| changes.iter().filter(|&change| change * way > 0.0).count())
        })
    };
    assert!(steps(&|_| {}).iter().all(|[wrong, _]| *wrong > 0));
    let edits: [Edit; 4] = [
        |_| {},
        |p| {
            (p.grow_policy, p.max_leaves, p.max_depth) =
                (Some(GrowPolicy::Lossguide), Some(20), Some(0))
        },
        |p| (p.alpha, p.max_delta_step, p.subsample) = (Some(0.5), Some(0.3), Some(0.7)),
        |p| set_objective(p, "reg:absoluteerror"),
    ];
    for edit in edits {
        let found = steps(&|p| {
            p.monotone_constraints = vec![("a".into(), 1), ("b".into(), -1), ("c".into(), 0)];
            edit(p);
        });
        assert!(found.iter().all(|&[wrong, right]| wrong == 0 && right > 0), "{found:?}");
    }
}

/// For each leaf, the features on its path, in alphabetical order.
fn paths(model: &Model) -> Vec<String> {
    let trees = model.trees_table().unwrap();
    let [ids, left, right] = ["node", "left_node", "right_node"].map(|name| column(&trees, name));
    let (mut paths, mut above) = (Vec::new(), vec![Vec::new(); ids.len()]);
    for (row, feature) in trees["feature"].as_string::<i32>().iter().enumerate() {
        let mut path: Vec<&str> = above[row].iter().copied().chain(feature).collect();
        path.sort_unstable();
        path.dedup();
        if feature.is_none() {
            paths.push(path.concat());
            continue;
        }
        for child in [left[row], right[row]] {
            above[row - ids[row] as usize + child as usize] = path.clone();
        }
    }
    paths
}

fn interaction_constraints_hold_on_every_path(device: Device) {
    let constrained = train(device, &wavy(), |p| {
        p.interaction_constraints =
            vec![vec!["a".into(), "c".into()], vec!["c".into(), "b".into()]];
        (p.rounds, p.max_depth, p.colsample_bytree) = (Some(12), Some(4), Some(0.75));
    });
    let mut found = paths(&constrained.model);
    found.retain(|path| path.len() > 1 || path == "d");
    found.sort();
    found.dedup();
    assert_eq!(found, ["ac", "bc", "d"]);
}

fn max_leaves_is_met_by_either_policy(device: Device) {
    let [by_level, by_gain] = [GrowPolicy::Depthwise, GrowPolicy::Lossguide].map(|policy| {
        let trained = train(device, &wavy(), |p| {
            (p.grow_policy, p.max_leaves, p.max_depth, p.rounds) =
                (Some(policy), Some(16), Some(0), Some(1));
        });
        assert_eq!(paths(&trained.model).len(), 16);
        trained.report.score.unwrap().train
    });
    assert!(by_gain < by_level);
}

fn more_bins_give_finer_splits(device: Device) {
    let data = batch([
        ("x", numbers(0..1000)),
        ("y", numbers((0..1000).map(|x| if x < 502 { 2 } else { 3 }))),
    ]);
    let error = |max_bin| {
        let trained = train(device, &data, |p| {
            exact_fit(p);
            p.max_bin = Some(max_bin);
        });
        trained.report.score.unwrap().train
    };
    assert!(error(16) > 0.01 && error(1000) < 1e-3);
}

#[test]
fn a_leaf_limit_without_a_depth_can_be_reached() {
    // Each split of the second label parts one row from the rest.
    let even = (600, 255, (|row| row) as fn(f64) -> f64);
    for (rows, limit, label) in [even, (14, 12, |row| 4_f64.powf(row))] {
        let data =
            batch([("x", numbers(0..rows)), ("y", numbers((0..rows).map(|x| label(x.into()))))]);
        let leaves = |max_depth| {
            let trained = train(Device::Cpu, &data, |p| {
                exact_fit(p);
                (p.max_leaves, p.max_depth, p.max_bin) = (Some(limit), max_depth, Some(1000));
            });
            trained.model.trees_table().unwrap().num_rows().div_ceil(2)
        };
        assert_eq!(leaves(None), limit);
        assert!(leaves(Some(6)) < limit);
    }
}
