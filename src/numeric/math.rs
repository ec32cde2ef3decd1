//! Exponentials and logarithms that give the same bits on every CPU and GPU. They use only
//! correctly rounded operations, and no branches, so loops over them vectorise.
//! kernels/cuda/portable.cuh holds the same arithmetic, operation for operation.

use std::{f32, f64};

/// ln 2 in two parts. The first ends in zero bits, so its product with an exponent is exact.
const LN_2_HIGH: f64 = 0.693_147_180_369_123_8;
const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;

/// The larger of a value and `floor`, or `floor` for NaN. Unlike `max`, it is one instruction everywhere.
#[inline(always)]
pub(crate) fn at_least<T: PartialOrd>(x: T, floor: T) -> T {
    if x > floor { x } else { floor }
}

/// e^x, to within two units in the last place.
#[inline(always)]
pub(crate) fn exp(x: f64) -> f64 {
    // Adding this rounds to an integer, which is then in the sum's lowest bits.
    const ROUND: f64 = 6_755_399_441_055_744.0;
    let power_of_two = |rounded: f64| f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52);

    let x = x.clamp(-746.0, 710.0);
    let k = (x * f64::consts::LOG2_E + ROUND) - ROUND;
    let r = (x - k * LN_2_HIGH) - k * LN_2_LOW;
    // Taylor's series, in independent parts that a CPU can overlap.
    let (r2, r4) = (r * r, (r * r) * (r * r));
    let cubic = |a: f64, b: f64, c: f64, d: f64| (a + b * r) + (c + d * r) * r2;
    let low = cubic(0.5, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0);
    let middle = cubic(1.0 / 720.0, 1.0 / 5_040.0, 1.0 / 40_320.0, 1.0 / 362_880.0);
    let high =
        cubic(1.0 / 3_628_800.0, 1.0 / 39_916_800.0, 1.0 / 479_001_600.0, 1.0 / 6_227_020_800.0);
    let series = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)));
    // 2^k comes in two halves, so that the result can overflow or be subnormal.
    let half = k * 0.5 + ROUND;
    series * power_of_two(half) * power_of_two((k - (half - ROUND)) + ROUND)
}

/// The natural logarithm of a positive, normal number.
#[inline(always)]
pub(crate) fn log(x: f64) -> f64 {
    // x = 2^k m, with m between 1/sqrt(2) and sqrt(2), and ln m = 2 atanh((m - 1) / (m + 1)).
    let above = x.to_bits().wrapping_sub(f64::consts::FRAC_1_SQRT_2.to_bits());
    let k = f64::from((above >> 32) as i32 >> 20);
    let m = f64::from_bits(x.to_bits().wrapping_sub(above & 0xfff0_0000_0000_0000));
    let s = (m - 1.0) / (m + 1.0);
    let square = s * s;
    let mut series = 2.0 / 19.0;
    series = series * square + 2.0 / 17.0;
    series = series * square + 2.0 / 15.0;
    series = series * square + 2.0 / 13.0;
    series = series * square + 2.0 / 11.0;
    series = series * square + 2.0 / 9.0;
    series = series * square + 2.0 / 7.0;
    series = series * square + 2.0 / 5.0;
    series = series * square + 2.0 / 3.0;
    series = series * square + 2.0;
    k * LN_2_HIGH + (series * s + k * LN_2_LOW)
}

/// ln(1 + x) for x >= 0. The quotient makes up for the rounding of the sum.
#[inline(always)]
pub(crate) fn log1p(x: f64) -> f64 {
    let sum = 1.0 + x;
    if sum > 1.0 { log(sum) * (x / (sum - 1.0)) } else { x }
}

#[inline(always)]
pub(crate) fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + exp(-x))
}

/// e^-x for x >= 0, in the precision of a gradient. It stops falling at x = 80.
#[inline(always)]
pub(crate) fn decay(x: f32) -> f32 {
    const ROUND: f32 = 12_582_912.0;

    let x = at_least(-x, -80.0);
    let rounded = x * f32::consts::LOG2_E + ROUND;
    let k = rounded - ROUND;
    let r = (x - k * (355.0 / 512.0)) + k * 2.121_944_4e-4;
    let r2 = r * r;
    let high = (1.0 / 24.0 + r * (1.0 / 120.0)) + r2 * (1.0 / 720.0 + r * (1.0 / 5_040.0));
    let series = (1.0 + r) + r2 * ((0.5 + r * (1.0 / 6.0)) + r2 * high);
    series * f32::from_bits(rounded.to_bits().wrapping_add(127) << 23)
}

/// ln(1 + x) for x between 0 and 1, in the precision of a gradient.
#[inline(always)]
pub(crate) fn log1p_unit(x: f32) -> f32 {
    let s = x / (2.0 + x);
    // The floor keeps the powers from being subnormal, which is slow on CPUs.
    let floored = at_least(s, 1e-6);
    let s2 = floored * floored;
    let s4 = s2 * s2;
    let high = (2.0 / 9.0 + s2 * (2.0 / 11.0)) + s4 * (2.0 / 13.0);
    s * ((2.0 + s2 * (2.0 / 3.0)) + s4 * ((2.0 / 5.0 + s2 * (2.0 / 7.0)) + s4 * high))
}

/// `value` to three significant digits, for people to read.
pub(crate) fn three_digits(value: f64) -> f64 {
    format!("{value:.2e}").parse().unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_close(found: f64, expected: f64, tolerance: f64, at: f64) {
        let close = (found - expected).abs() <= tolerance * expected.abs();
        assert!(close, "at {at}: {found} is not {expected}");
    }

    #[test]
    fn double_precision_agrees_with_libm() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let x = (random.f64() * 2.0 - 1.0) * [1e-6, 1.0, 700.0][random.usize(..3)];
            let y = libm::exp(x);
            assert_close(exp(x), y, 2.0 * f64::EPSILON, x);
            assert_close(log(y), libm::log(y), 3.0 * f64::EPSILON, y);
            assert_close(log1p(y), libm::log1p(y), 4.0 * f64::EPSILON, y);
        }
    }

    #[test]
    fn single_precision_agrees_with_libm() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..20_000 {
            let x = random.f32() * [1e-3, 1.0, 80.0][random.usize(..3)];
            let y = decay(x);
            assert_close(y.into(), libm::exp(-f64::from(x)), 3e-7, x.into());
            assert_close(log1p_unit(y).into(), libm::log1p(y.into()), 4e-7, y.into());
        }
    }

    #[test]
    fn the_ends_of_the_range_are_right() {
        assert_eq!([exp(0.0), log(1.0), sigmoid(0.0)], [1.0, 0.0, 0.5]);
        assert_eq!([exp(710.0), exp(f64::INFINITY)], [f64::INFINITY; 2]);
        assert_eq!([exp(-746.0), exp(f64::NEG_INFINITY)], [0.0; 2]);
        assert_eq!(exp(-740.0), libm::exp(-740.0));
        assert_eq!([sigmoid(-1e9), sigmoid(1e9)], [0.0, 1.0]);
        assert!(exp(f64::NAN).is_nan());
        assert_eq!([decay(0.0), decay(f32::INFINITY)], [1.0, decay(80.0)]);
    }
}
