//! Where doubles round to one `f32` or to the next.

/// The least double that rounds to `single`. So `x < least_rounding_to(single)` says, for every double,
/// what `(x as f32) < single` does.
pub(crate) fn least_rounding_to(single: f32) -> f64 {
    if single == f32::NEG_INFINITY {
        return f64::NEG_INFINITY;
    }
    // Rounding treats infinity as the next power of two.
    let exact = |value: f32| f64::from(value).clamp(-(2f64.powi(128)), 2f64.powi(128));
    let middle = (exact(single.next_down()) + exact(single)) / 2.0;
    if (middle as f32) < single { middle.next_up() } else { middle }
}

/// The greatest double that rounds to `single`.
pub(crate) fn greatest_rounding_to(single: f32) -> f64 {
    -least_rounding_to(-single)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_doubles_just_beyond_each_end_round_to_other_singles() {
        let mut rng = fastrand::Rng::with_seed(1);
        let edges = [0.0, -0.0, 1e-45, -1e-45, 1.0, f32::MAX, f32::MIN, f32::INFINITY];
        let random = std::iter::repeat_with(|| f32::from_bits(rng.u32(..))).take(5000);
        for single in random.filter(|value| !value.is_nan()).chain(edges) {
            let (low, high) = (least_rounding_to(single), greatest_rounding_to(single));
            assert!(low as f32 == single && high as f32 == single, "{single}");
            assert!((low.next_down() as f32) < single, "{single}");
            assert!(high.next_up() as f32 > single || single == f32::INFINITY, "{single}");
        }
    }
}
