use super::TestRows;
use crate::Device;
use crate::data::cuts::Cuts;
use crate::testing::on_every_device;

on_every_device!(
    cuts_ascend_and_hold_their_values,
    few_values_get_a_bin_each,
    bins_share_the_weight,
    cuts_depend_on_the_values_alone,
    summaries_count_what_is_missing,
);

const ROWS: usize = 6000;

fn awkward_columns() -> TestRows {
    let mut random = fastrand::Rng::with_seed(1);
    let extremes =
        [f64::NEG_INFINITY, f64::MIN, -0.0, 0.0, 5e-324, f64::MAX, f64::INFINITY, f64::NAN];
    let mut value = |kind| match kind {
        0 => random.f64() - 0.5,
        1 => (60.0 * random.f64()).exp(),
        2 => 1.0 + random.f64() * 1e-9,
        3 => f64::from(20_240_101 + random.i32(..).rem_euclid(200)),
        4 if random.f32() < 0.9 => 0.0,
        4 => random.f64() - 0.3,
        5 => extremes[random.usize(..extremes.len())],
        6 => f64::from_bits(random.u64(..)),
        7 => f64::NAN,
        _ => 7.0,
    };
    TestRows::numeric((0..9).map(|kind| (0..ROWS).map(|_| value(kind)).collect()).collect())
}

fn cuts(sample: &TestRows, device: Device) -> Vec<Cuts> {
    sample.backend(device).features().iter().map(|feature| feature.cuts.clone()).collect()
}

fn cuts_ascend_and_hold_their_values(device: Device) {
    for (max_bin, most) in [(2, 2), (256, 255), (1000, 1000)] {
        let sample = TestRows { max_bin, ..awkward_columns() };
        for (cuts, column) in cuts(&sample, device).iter().zip(&sample.columns) {
            let borders = cuts.values();
            assert!(borders.len() <= most && borders.is_sorted_by(|a, b| a < b), "{borders:?}");
            for &value in column {
                let bin = usize::from(cuts.bin(value));
                assert_eq!(bin == 0, value.is_nan());
                assert!(
                    bin == 0
                        || borders[bin - 1] <= value
                            && borders.get(bin).is_none_or(|&next| value < next)
                );
            }
        }
    }
}

fn few_values_get_a_bin_each(device: Device) {
    let cuts = cuts(&awkward_columns(), device);
    let days = Vec::from_iter((0..200).map(|day| f64::from(20_240_101 + day)));
    let extremes = [f64::NEG_INFINITY, f64::MIN, 0.0, 5e-324, f64::MAX, f64::INFINITY];
    for (cuts, values) in [(&cuts[3], &days[..]), (&cuts[5], &extremes)] {
        assert!(values.iter().map(|&value| usize::from(cuts.bin(value))).eq(1..=cuts.bins()));
    }
    assert_eq!([cuts[7].bins(), cuts[8].bins()], [1, 1]);
}

fn bins_share_the_weight(device: Device) {
    let mut sample = TestRows { max_bin: 32, ..awkward_columns() };
    let weights: Vec<_> =
        sample.columns[0].iter().map(|&value| if value > 0.25 { 4.0 } else { 1.0 }).collect();
    sample.weights = Some(weights.clone());
    let cuts = cuts(&sample, device);
    for feature in [0, 1, 2, 4] {
        let mut shares = [0.0; 32];
        for (&value, weight) in sample.columns[feature].iter().zip(&weights) {
            shares[usize::from(cuts[feature].bin(value)) - 1] +=
                weight * f32::from(u8::from(value != 0.0));
        }
        let mean = shares.iter().sum::<f32>() / 32.0;
        assert!(shares.iter().all(|&share| share < 1.6 * mean), "feature {feature}: {shares:?}");
        if feature == 4 {
            assert_eq!(
                shares[usize::from(cuts[4].bin(0.0)) - 1],
                0.0,
                "a heavy value has a bin to itself"
            );
        }
    }
}

fn cuts_depend_on_the_values_alone(device: Device) {
    let weights = Some((0..ROWS).map(|row| 0.1 + (row % 17) as f32).collect());
    for sample in [awkward_columns(), TestRows { weights, max_bin: 700, ..awkward_columns() }] {
        let expected = cuts(&sample, Device::Cpu);
        assert_eq!(cuts(&sample.shuffled(2), device), expected);
        assert_eq!(cuts(&TestRows { first_sparse: 0, ..sample }, device), expected);
    }
}

fn summaries_count_what_is_missing(device: Device) {
    let summary =
        TestRows::numeric(vec![vec![3.0, f64::NAN, -1.5, 8.0]]).backend(device).features()[0]
            .summary;
    assert_eq!((summary.min, summary.max, summary.missing_fraction), (-1.5, 8.0, 0.25));
}
