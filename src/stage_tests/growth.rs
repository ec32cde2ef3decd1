use super::{TestRows, depth};
use crate::Device;
use crate::backend::train::Budget;
use crate::model::tree::{NodeKind, Rule};
use crate::params::tree::{GradientBits, GrowPolicy, SamplingMethod, TreeSettings};
use crate::testing::on_every_device;

on_every_device!(
    each_split_is_the_best_of_an_exhaustive_search,
    routing_equals_a_row_by_row_count,
    ties_go_to_the_lower_feature_and_missing_to_the_heavier_side,
    leaf_wise_growth_takes_the_best_leaf_first,
    trees_do_not_depend_on_how_the_work_is_divided,
    deep_trees_do_not_either,
);

/// The weight and the score of some rows, from the definitions.
fn weigh(sample: &TestRows, rows: &[usize], settings: &TreeSettings) -> (f64, f64) {
    let g: f64 = rows.iter().map(|&row| f64::from(sample.gradients[row].g)).sum();
    let h = rows.len() as f64 + settings.lambda;
    let limit = if settings.max_delta_step > 0.0 { settings.max_delta_step } else { f64::INFINITY };
    let weight = (-g.signum() * (g.abs() - settings.alpha).max(0.0) / h).clamp(-limit, limit);
    (weight, -(2.0 * g * weight + h * weight * weight + 2.0 * settings.alpha * weight.abs()))
}

/// The most gain from any threshold, or any set of categories, with missing values on either side.
fn best_gain(sample: &TestRows, rows: &[usize], settings: &TreeSettings) -> f64 {
    let mut best: f64 = 0.0;
    for (column, feature) in sample.columns.iter().zip(&sample.features) {
        let rules: Vec<_> = match feature.categories() {
            Some(categories) => (0..1 << categories.codes())
                .map(|set| Rule::In((0..32).filter(|code| set >> code & 1_u32 == 1).collect()))
                .collect(),
            None => rows.iter().map(|&row| Rule::Below(column[row])).collect(),
        };
        for (rule, missing_left) in rules.iter().flat_map(|rule| [(rule, false), (rule, true)]) {
            let (left, right): (Vec<_>, Vec<_>) = rows.iter().partition(|&&row| match rule {
                _ if column[row].is_nan() => missing_left,
                Rule::Below(threshold) => column[row] < *threshold,
                Rule::In(set) => set.contains(column[row] as u32),
            });
            if left.len().min(right.len()) as f64 >= settings.min_child_weight.max(1.0) {
                let score = |rows| weigh(sample, rows, settings).1;
                best = best.max(score(&left) + score(&right) - score(rows));
            }
        }
    }
    best
}

fn each_split_is_the_best_of_an_exhaustive_search(device: Device) {
    // Sorting categories finds their best set only without penalties, so the others leave them out.
    let cases = [
        (5, TreeSettings { lambda: 0.0, min_child_weight: 0.0, ..depth(3) }),
        (4, depth(3)),
        (4, TreeSettings { alpha: 3.0, lambda: 5.0, min_child_weight: 20.0, ..depth(3) }),
        (4, TreeSettings { max_delta_step: 0.6, gamma: 4.0, eta: 0.5, ..depth(3) }),
    ];
    for (seed, (features, settings)) in (0..).zip(cases) {
        let sample = TestRows::mixed(200, features, seed);
        let tree = sample.grow(device, &settings, 1).0.remove(0);
        assert!(tree.nodes.len() > 3);
        let mut depths = vec![0; tree.nodes.len()];
        for (id, (node, rows)) in tree.nodes.iter().zip(sample.rows_by_node(&tree)).enumerate() {
            let best = best_gain(&sample, &rows, &settings);
            match &node.kind {
                NodeKind::Split(split) => {
                    assert!(
                        (split.gain - best).abs() < 1e-4 * best,
                        "case {seed}, node {id}: {} and {best}",
                        split.gain
                    );
                    assert!(split.gain >= settings.gamma);
                    let below = depths[id] + 1;
                    depths[split.left as usize..=split.right as usize].fill(below);
                }
                NodeKind::Leaf(value) => {
                    assert!(
                        depths[id] == 3 || best <= settings.gamma.max(1e-6),
                        "case {seed}, leaf {id}: {best}"
                    );
                    assert_eq!(*value, (settings.eta * weigh(&sample, &rows, &settings).0) as f32);
                }
            }
        }
    }
}

fn routing_equals_a_row_by_row_count(device: Device) {
    let plain = TestRows::mixed(5000, 12, 3);
    for sample in [TestRows { max_bin: 2000, first_sparse: 6, ..plain.clone() }, plain] {
        let (trees, margins) = sample.grow(device, &depth(6), 1);
        let splits = || trees[0].splits();
        assert!(
            splits().any(|split| split.missing_left)
                && splits().any(|split| matches!(split.rule, Rule::In(_)))
        );
        for (node, rows) in trees[0].nodes.iter().zip(sample.rows_by_node(&trees[0])) {
            assert_eq!(node.cover, rows.len() as f64);
            if let NodeKind::Leaf(value) = node.kind {
                assert!(rows.iter().all(|&row| margins[row] == f64::from(value)));
            }
        }
    }
}

fn ties_go_to_the_lower_feature_and_missing_to_the_heavier_side(device: Device) {
    for (border, missing_left) in [(3.0, false), (7.0, true)] {
        let values: Vec<_> = (0..10).map(f64::from).collect();
        let mut sample = TestRows::numeric(vec![vec![1.0; 10], values.clone(), values.clone()]);
        for (pair, value) in sample.gradients.iter_mut().zip(values) {
            (pair.g, pair.h) = (if value < border { -1.0 } else { 1.0 }, 1.0);
        }
        let tree = sample.grow(device, &depth(1), 1).0.remove(0);
        let split = tree.nodes[0].split().unwrap();
        assert_eq!(
            (split.feature, &split.rule, split.missing_left),
            (1, &Rule::Below(border - 0.5), missing_left)
        );
    }
}

fn leaf_wise_growth_takes_the_best_leaf_first(device: Device) {
    let sample = TestRows::mixed(1500, 6, 4);
    let whole =
        sample.grow(Device::Cpu, &TreeSettings { max_depth: None, ..depth(0) }, 1).0.remove(0);
    let (mut leaves, mut expected) = (vec![0], Vec::new());
    for _ in 1..25 {
        let gain = |node: u32| whole.nodes[node as usize].split().map_or(0.0, |split| split.gain);
        leaves.sort_by(|&a, &b| gain(a).total_cmp(&gain(b)));
        let split = whole.nodes[leaves.pop().unwrap() as usize].split().unwrap();
        leaves.extend([split.left, split.right]);
        expected.push(split.gain);
    }
    let settings = TreeSettings {
        max_depth: None,
        max_leaves: Some(25),
        grow_policy: GrowPolicy::Lossguide,
        ..depth(0)
    };
    let (trees, margins) = sample.grow(device, &settings, 1);
    let mut gains: Vec<_> = trees[0].splits().map(|split| split.gain).collect();
    gains.sort_by(f64::total_cmp);
    expected.sort_by(f64::total_cmp);
    assert_eq!(gains, expected);
    for (row, margin) in margins.into_iter().enumerate() {
        assert_eq!(
            margin,
            f64::from(trees[0].leaf(|feature| sample.columns[feature as usize][row]).1)
        );
    }
}

fn assert_same_however_divided(
    sample: &TestRows,
    device: Device,
    settings: &TreeSettings,
    trees: usize,
) {
    let expected = sample.grow(Device::Cpu, settings, trees);
    assert!(sample.grow(device, settings, trees) == expected, "{settings:?}");
    let pages = Budget {
        page_rows: Some(sample.rows() / 3 + 1),
        histogram_bytes: Some(100_000),
        ..Budget::default()
    };
    let divided = TestRows { budget: pages, first_sparse: 4, ..sample.shuffled(5) };
    assert!(divided.grow(device, settings, trees).0 == expected.0, "divided, {settings:?}");
}

fn trees_do_not_depend_on_how_the_work_is_divided(device: Device) {
    let sample = TestRows::mixed(2000, 12, 5);
    let sampled = TreeSettings { subsample: 0.4, ..depth(4) };
    for settings in [
        depth(5),
        TreeSettings { gradient_bits: GradientBits::ThirtyTwo, alpha: 0.7, ..depth(4) },
        TreeSettings { monotone: vec![1, -1, 0, 1], max_delta_step: 1.5, ..depth(4) },
        TreeSettings {
            interactions: vec![vec![0, 1, 5], vec![5, 3, 4]],
            max_cat_threshold: 8,
            ..depth(4)
        },
        TreeSettings {
            colsample_bytree: 0.7,
            colsample_bylevel: 0.8,
            colsample_bynode: 0.6,
            ..depth(4)
        },
        TreeSettings { max_leaves: Some(11), ..depth(5) },
        TreeSettings { gamma: 1e9, ..depth(3) },
        TreeSettings { sampling_method: SamplingMethod::GradientBased, ..sampled.clone() },
        sampled,
    ] {
        assert_same_however_divided(&sample, device, &settings, 2);
    }
    let blocks = TestRows {
        budget: Budget { histogram_bytes: Some(12_000), ..Budget::default() },
        ..sample.clone()
    };
    assert!(blocks.grow(device, &depth(3), 1) == sample.grow(Device::Cpu, &depth(3), 1));
}

fn deep_trees_do_not_either(device: Device) {
    let sample = TestRows { max_bin: 32, ..TestRows::mixed(12_000, 5, 6) };
    for max_depth in [Some(12), None] {
        let settings = TreeSettings { max_depth, lambda: 0.0, ..depth(0) };
        assert_same_however_divided(&sample, device, &settings, 1);
    }
}

#[test]
fn every_kind_of_vector_instructions_grows_the_same_trees() {
    let sample = TestRows::mixed(5000, 40, 9);
    for sample in [TestRows { max_bin: 600, first_sparse: 30, ..sample.clone() }, sample] {
        let grown =
            crate::numeric::simd::tests::with_each(|| sample.grow(Device::Cpu, &depth(7), 2));
        assert!(grown[0].0[0].nodes.len() > 100 && grown.iter().all(|each| *each == grown[0]));
    }
}
