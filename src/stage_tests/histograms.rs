use super::{TestRows, depth};
use crate::Device;
use crate::backend::rules::rounding::Sums;
use crate::backend::train::{Budget, Level, NodeBatch};
use crate::job::Cancel;
use crate::objective::rows::GradientPair;
use crate::params::tree::{GradientBits, TreeSettings};
use crate::testing::on_every_device;
use crate::train::grow::Grower;

on_every_device!(histograms_equal_plain_sums, the_largest_gradients_do_not_overflow);

/// Checks the root's histogram, and its children's: one built from rows and one by subtraction.
fn check(sample: &TestRows, device: Device, gradient_bits: GradientBits) {
    let mut backend = sample.backend(device);
    let backend = &mut *backend;
    let grower =
        Grower::new(backend, &TreeSettings { gradient_bits, ..depth(3) }, &Cancel::new()).unwrap();
    let task = grower.task(backend, 0, 0).unwrap();
    let cells = task.layout.cells(&task.layout.all()).len();
    backend.start_tree(&task).unwrap();
    backend.reserve(7, 2 * cells).unwrap();
    let level = |depth| Level { depth, pairs: 1, first_slot: Some(depth), is_last: false };
    let by_depth = [0, 1].map(|depth| {
        let batch = NodeBatch { level: level(depth), pairs: 0..1, features: task.layout.all() };
        if depth > 0 {
            backend.route_rows(batch.level).unwrap();
        }
        backend.build_histograms(&batch).unwrap();
        backend.search_splits(&batch).unwrap();
        backend.split_nodes(None, Level { pairs: depth + 1, ..level(depth + 1) }).unwrap();
        backend.histograms(2 * cells).unwrap()
    });
    let tree = backend.finish_tree(None).unwrap().wait().unwrap();

    let (round, root) = (tree.scale.rounder(), &tree.nodes[0]);
    let bin = |feature: u32, row: usize| {
        backend.features()[feature as usize].cuts.bin(sample.columns[feature as usize][row])
    };
    let set = &tree.sets[..tree.sets.len() / tree.nodes.len()];
    let child = |row| if root.goes_left(bin(root.feature, row), set) { 1 } else { 2 };
    for (id, node) in tree.nodes[..3].iter().enumerate() {
        let histogram = &by_depth[node.depth as usize][node.slot as usize * cells..][..cells];
        for (&feature, &first) in task.layout.features.iter().zip(&task.layout.first_cells) {
            let mut expected =
                vec![Sums::ZERO; backend.features()[feature as usize].cuts.bins() + 1];
            for row in (0..sample.rows()).filter(|&row| id == 0 || child(row) == id) {
                expected[usize::from(bin(feature, row))] += round(sample.gradients[row]).into();
            }
            assert_eq!(
                histogram[first as usize..][1..expected.len()],
                expected[1..],
                "node {id}, feature {feature}"
            );
            assert_eq!(node.sum, expected.into_iter().sum());
        }
    }
}

fn histograms_equal_plain_sums(device: Device) {
    let mut sample = TestRows::mixed(3000, 40, 1);
    let mut random = fastrand::Rng::with_seed(2);
    sample
        .gradients
        .iter_mut()
        .for_each(|pair| *pair = GradientPair { g: pair.g + random.f32(), h: random.f32() });
    let budget = Budget { page_rows: Some(1100), ..Budget::default() };
    let of_every_storage = TestRows { max_bin: 600, first_sparse: 20, budget, ..sample.clone() };
    for bits in [GradientBits::Sixteen, GradientBits::ThirtyTwo] {
        check(&sample, device, bits);
        check(&of_every_storage, device, bits);
    }
}

fn the_largest_gradients_do_not_overflow(device: Device) {
    let side: Vec<_> = (0..300_000).map(|row| f64::from(row % 2)).collect();
    let mut sample = TestRows::numeric(vec![side.clone()]);
    let largest = 1.0 - f32::EPSILON;
    sample.gradients = side
        .iter()
        .map(|&side| GradientPair { g: largest.copysign(side as f32 - 0.5), h: largest })
        .collect();
    for bits in [GradientBits::Sixteen, GradientBits::ThirtyTwo] {
        check(&sample, device, bits);
    }
}
