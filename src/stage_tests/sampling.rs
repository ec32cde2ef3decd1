use std::collections::BTreeSet;

use super::{TestRows, depth};
use crate::Device;
use crate::job::Cancel;
use crate::model::tree::{NodeKind, Tree};
use crate::objective::rows::GradientPair;
use crate::params::tree::{SamplingMethod, TreeSettings};
use crate::testing::on_every_device;
use crate::train::grow::Grower;

on_every_device!(
    uniform_sampling_keeps_the_expected_count_even_of_identical_rows,
    gradient_sampling_keeps_the_expected_count_and_no_row_without_a_gradient,
    gradient_sampling_is_unbiased,
    features_are_drawn_by_tree_level_and_node,
);

const ROWS: usize = 4000;

fn by_gradient(subsample: f64) -> TreeSettings {
    TreeSettings {
        subsample,
        sampling_method: SamplingMethod::GradientBased,
        eta: 1.0,
        lambda: 0.0,
        ..depth(1)
    }
}

/// Rows that no split can tell apart, with a heavy tail of gradients. Every tenth has none.
fn skewed() -> TestRows {
    let mut random = fastrand::Rng::with_seed(1);
    let mut sample = TestRows::numeric(vec![vec![0.0; ROWS]]);
    for (_, pair) in sample.gradients.iter_mut().enumerate().filter(|(row, _)| row % 10 != 0) {
        *pair = GradientPair { g: (5.0 * random.f32()).exp() - 10.0, h: 0.5 + random.f32() };
    }
    sample
}

fn assert_near(mean: f64, expected: f64, share: f64) {
    assert!((mean - expected).abs() < share * expected.abs(), "{mean} for {expected}");
}

fn uniform_sampling_keeps_the_expected_count_even_of_identical_rows(device: Device) {
    let sample = TestRows { gradients: vec![GradientPair { g: 1.0, h: 1.0 }; ROWS], ..skewed() };
    let (trees, _) = sample.grow(device, &TreeSettings { subsample: 0.25, ..depth(1) }, 20);
    let counts: Vec<_> = trees.iter().map(|tree| tree.nodes[0].cover).collect();
    counts.iter().for_each(|&count| assert_near(count, 1000.0, 0.12));
    assert_near(counts.iter().sum::<f64>() / 20.0, 1000.0, 0.025);
    assert!(counts.iter().any(|&count| count != counts[0]), "each tree draws afresh");
}

fn gradient_sampling_keeps_the_expected_count_and_no_row_without_a_gradient(device: Device) {
    let sample = skewed();
    let mut backend = sample.backend(device);
    let keys = backend.keys().unwrap();
    for (subsample, expected) in [(0.1, 400.0), (0.6, 2400.0), (0.95, 3600.0)] {
        let grower = Grower::new(&mut *backend, &by_gradient(subsample), &Cancel::new()).unwrap();
        let mut drawn = Vec::new();
        for index in 0..30 {
            let draw = grower.task(&mut *backend, 0, index).unwrap().rows;
            drawn.extend((0..ROWS).filter(|&row| {
                draw.apply(sample.gradients[row], keys[row]) != GradientPair::default()
            }));
        }
        assert_near(drawn.len() as f64 / 30.0, expected, 0.03);
        assert!(drawn.iter().all(|row| row % 10 != 0));
    }
}

fn gradient_sampling_is_unbiased(device: Device) {
    let sample = skewed();
    let (trees, _) = sample.grow(device, &by_gradient(0.3), 40);
    let mean = |of: fn(&Tree) -> f64| trees.iter().map(of).sum::<f64>() / 40.0;
    let g_of = |tree: &Tree| match tree.nodes[0].kind {
        NodeKind::Leaf(value) => -f64::from(value) * tree.nodes[0].cover,
        NodeKind::Split(_) => panic!("a constant feature was split"),
    };
    assert_near(mean(g_of), sample.gradients.iter().map(|pair| f64::from(pair.g)).sum(), 0.015);
    assert_near(
        mean(|tree| tree.nodes[0].cover),
        sample.gradients.iter().map(|pair| f64::from(pair.h)).sum(),
        0.04,
    );
}

fn features_are_drawn_by_tree_level_and_node(device: Device) {
    let sample = TestRows::mixed(1000, 12, 2);
    let used = |nodes: &[crate::model::tree::Node]| {
        nodes.iter().filter_map(|node| Some(node.split()?.feature)).collect::<BTreeSet<_>>()
    };
    let (trees, _) = sample.grow(device, &TreeSettings { colsample_bytree: 0.25, ..depth(4) }, 6);
    assert!(trees.iter().all(|tree| used(&tree.nodes).len() <= 3));
    assert!(trees.iter().flat_map(|tree| used(&tree.nodes)).collect::<BTreeSet<_>>().len() > 6);

    let (trees, _) = sample.grow(device, &TreeSettings { colsample_bylevel: 0.01, ..depth(2) }, 6);
    assert!(trees.iter().all(|tree| used(&tree.nodes[1..]).len() <= 1));
    assert!(trees.iter().any(|tree| used(&tree.nodes).len() == 2));

    let (trees, _) = sample.grow(device, &TreeSettings { colsample_bynode: 0.01, ..depth(2) }, 6);
    assert!(trees.iter().any(|tree| used(&tree.nodes[1..]).len() == 2));
}
