//! Where, between two neighbouring training values, their threshold lies.

use crate::numeric::float32::least_rounding_to;

/// Below this, an `f32` holds every multiple of a half.
const EXACT_HALVES: f64 = (1 << 22) as f64;

/// A threshold above `below` and not above `above`, near the middle.
///
/// If `f32` tells the two apart, a value takes the same side whether or not it has been rounded to `f32`.
/// That is what lets a model be trained on one numeric type and score another, and be exported to XGBoost.
pub(super) fn between(below: f64, above: f64) -> f64 {
    let middle = Some(below.midpoint(above)).filter(|middle| !middle.is_nan()).unwrap_or(0.0);
    let [low, single, high] = [below, middle, above].map(|value| value as f32);
    if low == high {
        // An export would take a threshold that is an `f32` for one that `f32` can apply.
        let middle = if f64::from(single) == middle { middle.next_up() } else { middle };
        return middle.clamp(below.next_up(), above);
    }
    // Whole numbers get thresholds such as 2.5, which read better and lie well clear of both.
    let is_plain =
        middle % 0.5 == 0.0 && middle.abs() < EXACT_HALVES && low < single && single < high;
    if is_plain { middle } else { least_rounding_to(single.clamp(low.next_up(), high)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_threshold_separates_its_neighbours_in_both_precisions() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut values = vec![0.0, 5e-324, 1e-45, 0.7, 1.0, 20_240_131.0, f64::MAX, f64::INFINITY];
        values.extend([f32::MAX, f32::MIN_POSITIVE, 0.7].map(f64::from));
        values.extend((0..60).map(|_| (random.f64() * 100.0 - 50.0).exp()));
        let near = |x: f64| [x, x.next_up(), x * (1.0 + 1e-7), x * (1.0 - 1e-9), x + 2.0, -x];
        let values = Vec::from_iter(values.into_iter().flat_map(near));
        for &below in &values {
            for &above in values.iter().filter(|&&above| below < above) {
                let threshold = between(below, above);
                assert!(below < threshold && threshold <= above, "{below} {above}");
                let [low, high] = [below, above].map(|value| f64::from(value as f32));
                assert!(low == high || low < threshold && threshold <= high, "{below} {above}");
            }
        }
    }

    #[test]
    fn a_value_at_the_middle_goes_right_in_both_precisions() {
        for tenths in 1..1000 {
            let [below, middle, above] = [-1, 0, 1].map(|step| f64::from(tenths + step) / 10.0);
            let threshold = between(below, above);
            assert!(threshold <= middle && threshold <= (middle as f32).into(), "{middle}");
        }
        assert_eq!([between(2.0, 3.0), between(-1.0, 1.0)], [2.5, 0.0]);
    }
}
