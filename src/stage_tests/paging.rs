use super::{TestRows, depth};
use crate::Device;
use crate::backend::train::Budget;
use crate::params::tree::{GradientBits, SamplingMethod, TreeSettings};
use crate::testing::on_every_device;

on_every_device!(
    pages_that_stream_give_the_same_trees,
    a_memory_limit_below_the_data_gives_the_same_trees,
    wide_levels_give_the_same_trees,
    wide_rows_take_their_leaves_where_they_are,
);

fn settings() -> Vec<TreeSettings> {
    let sampled = TreeSettings { subsample: 0.4, ..depth(4) };
    vec![
        depth(4),
        TreeSettings { gradient_bits: GradientBits::ThirtyTwo, colsample_bytree: 0.7, ..depth(3) },
        TreeSettings {
            max_leaves: Some(7),
            sampling_method: SamplingMethod::GradientBased,
            ..sampled.clone()
        },
        // More than the back end was told to expect, so the sample's page overflows.
        TreeSettings { subsample: 0.9, ..depth(3) },
        sampled,
    ]
}

fn pages_that_stream_give_the_same_trees(device: Device) {
    let sample = TestRows { max_bin: 300, ..TestRows::mixed(2500, 7, 1) };
    let streamed = Budget { page_rows: Some(700), resident_pages: Some(1), ..Budget::default() };
    let in_batches = Budget { histogram_bytes: Some(30_000), resident_pages: Some(0), ..streamed };
    for settings in settings() {
        let expected = sample.grow(Device::Cpu, &settings, 2);
        for (budget, first_sparse) in [(streamed, usize::MAX), (in_batches, 5)] {
            let paged = TestRows { budget, first_sparse, ..sample.clone() };
            assert!(paged.grow(device, &settings, 2) == expected, "{budget:?}, {settings:?}");
        }
    }
}

fn a_memory_limit_below_the_data_gives_the_same_trees(device: Device) {
    let sample = TestRows {
        max_bin: 16,
        weights: Some(vec![0.5; 100_000]),
        ..TestRows::mixed(100_000, 4, 2)
    };
    // The margins, gradients, keys and lists alone take twice this.
    let budget = Budget { memory_bytes: Some(2 << 20), ..Budget::default() };
    let settings = TreeSettings { subsample: 0.5, ..depth(3) };
    assert!(
        TestRows { budget, ..sample.clone() }.grow(device, &settings, 1)
            == sample.grow(Device::Cpu, &settings, 1)
    );
}

/// Levels whose histograms are larger than a GPU's cache are written, and not added to.
fn wide_levels_give_the_same_trees(device: Device) {
    let mut sample = TestRows::mixed(3000, 5, 3);
    let mut random = fastrand::Rng::with_seed(4);
    let more =
        TestRows::numeric((0..600).map(|_| (0..3000).map(|_| random.f64()).collect()).collect());
    sample.columns.extend(more.columns);
    sample.features.extend(more.features);
    for gradient_bits in [GradientBits::Sixteen, GradientBits::ThirtyTwo] {
        let settings = TreeSettings { gradient_bits, ..depth(5) };
        assert!(
            sample.grow(device, &settings, 2).0
                == sample.shuffled(5).grow(Device::Cpu, &settings, 2).0
        );
    }
}

fn wide_rows_take_their_leaves_where_they_are(device: Device) {
    let sample = TestRows { max_bin: 8, ..TestRows::mixed(300, 400, 6) };
    let budget = Budget { resident_pages: Some(0), ..Budget::default() };
    for subsample in [1.0, 0.4] {
        let settings = TreeSettings { subsample, ..depth(2) };
        assert!(
            TestRows { budget, ..sample.clone() }.grow(device, &settings, 1)
                == sample.grow(Device::Cpu, &settings, 1)
        );
    }
}
