//! Rounding gradients to integers, once per tree, so that every later sum is exact.
//! kernels/cuda/rules.cuh holds the same rules.

use std::ops::{Add, AddAssign, Sub};

use bytemuck::{Pod, Zeroable};

use crate::objective::rows::GradientPair;
use crate::params::tree::GradientBits;

/// The sums of rounded gradients and hessians, in steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C, align(16))]
pub(crate) struct Sums {
    pub g: i64,
    pub h: i64,
}

impl Sums {
    pub const ZERO: Self = Self { g: 0, h: 0 };
}

impl Add for Sums {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self { g: self.g + other.g, h: self.h + other.h }
    }
}

impl AddAssign for Sums {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Sums {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self { g: self.g - other.g, h: self.h - other.h }
    }
}

impl std::iter::Sum for Sums {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::ZERO, Add::add)
    }
}

/// How many gradients, and how many hessians, have each `f32` exponent. That is all that the choice of
/// a [`Scale`] needs, and it merges by addition: also two counts at a time, as none reaches 2^32.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(8))]
pub(crate) struct Exponents([[u32; 256]; 2]);

impl Exponents {
    #[inline]
    pub fn count(&mut self, pair: GradientPair) {
        self.0[0][usize::from((pair.g.to_bits() >> 23) as u8)] += 1;
        self.0[1][usize::from((pair.h.to_bits() >> 23) as u8)] += 1;
    }

    pub fn merged(mut self, other: Self) -> Self {
        let parts = other.0.as_flattened();
        self.0.as_flattened_mut().iter_mut().zip(parts).for_each(|(count, part)| *count += part);
        self
    }
}

/// What one step of a tree's rounded gradients and hessians is worth.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Scale {
    pub g_step: f64,
    pub h_step: f64,
    /// 16 or 32.
    pub bits: u32,
    /// 1 if some gradient or hessian is infinite or NaN.
    pub diverged: u32,
    /// The mean hessian of the tree's rows, in steps. It is 0 unless the tree was [measured](Self::measured).
    pub row_h: f64,
    /// The variance of a sum of gradients for each step of its hessian, in steps; likewise.
    pub dispersion: f64,
}

/// What a [`Scale`] measures of a tree's rounded gradients, beyond their sums. It merges by addition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Spread {
    /// The rows that have a gradient or a hessian.
    pub rows: u64,
    /// The sum of the squares of the gradients' upper 16 bits.
    pub squares: u64,
}

impl Spread {
    /// Counts a row whose pair was rounded to `bits`.
    #[inline(always)]
    pub fn count(&mut self, pair: RoundedPair, bits: u32) {
        let g = pair.g >> (bits - 16);
        self.rows = self.rows.wrapping_add((pair.g as u32 | pair.h != 0).into());
        self.squares = self.squares.wrapping_add(g.wrapping_mul(g).cast_unsigned().into());
    }

    pub fn merged(self, other: Self) -> Self {
        Self { rows: self.rows + other.rows, squares: self.squares + other.squares }
    }
}

/// Smaller values count as this large, which keeps a step's reciprocal within `f32`.
const LEAST_EXPONENT: usize = 32;

impl Scale {
    /// Each step is the smallest power of two that fits the largest value into the width; a gradient
    /// gives one bit to its sign. `Auto` takes 16 bits only if, of both the gradients and the
    /// hessians that are not zero, three quarters reach 8 steps.
    pub fn choose(exponents: &Exponents, bits: GradientBits) -> Self {
        let [g, h] = &exponents.0;
        let top = |counts: &[u32; 256]| {
            counts[..255].iter().rposition(|&count| count > 0).unwrap_or(0).max(LEAST_EXPONENT)
        };
        let is_fine = |counts: &[u32; 256], width: usize| {
            let from =
                |exponent: usize| counts[exponent..].iter().map(|&n| u64::from(n)).sum::<u64>();
            4 * from(top(counts) + 4 - width) >= 3 * from(1)
        };
        let bits = match bits {
            GradientBits::Sixteen => 16,
            GradientBits::Auto if is_fine(g, 15) && is_fine(h, 16) => 16,
            GradientBits::Auto | GradientBits::ThirtyTwo => 32,
        };
        let step = |counts, width: u32| libm::scalbn(1.0, top(counts) as i32 - 126 - width as i32);
        let diverged = u32::from(g[255] > 0 || h[255] > 0);
        let (g_step, h_step) = (step(g, bits - 1), step(h, bits));
        Self { g_step, h_step, bits, diverged, row_h: 0.0, dispersion: 0.0 }
    }

    /// This scale, for a tree whose rows have this `sum` and `spread`.
    pub fn measured(self, sum: Sums, spread: Spread) -> Self {
        let (h, lower_bits) = (sum.h.max(1) as f64, (1_u64 << (2 * (self.bits - 16))) as f64);
        let dispersion = spread.squares as f64 * lower_bits / h;
        Self { row_h: h / spread.rows.max(1) as f64, dispersion, ..self }
    }

    /// The function that rounds a row's pair to the nearest steps.
    pub fn rounder(&self) -> impl Fn(GradientPair) -> RoundedPair + Copy + use<> {
        let (per_g, per_h) = ((1.0 / self.g_step) as f32, (1.0 / self.h_step) as f32);
        let (most_g, most_h): (f64, f64) = match self.bits {
            16 => (i16::MAX.into(), u16::MAX.into()),
            _ => (i32::MAX.into(), u32::MAX.into()),
        };
        move |pair| RoundedPair {
            g: nearest(pair.g * per_g, -most_g, most_g) as i32,
            h: nearest(pair.h * per_h, 0.0, most_h),
        }
    }
}

/// The low bits of the integer nearest to `x` within the bounds: the even one on a tie, and 0 for NaN.
/// Unlike a cast, it vectorises.
#[inline(always)]
fn nearest(x: f32, least: f64, most: f64) -> u32 {
    const ROUND: f64 = 6_755_399_441_055_744.0;
    let x = f64::from(if x.is_nan() { 0.0 } else { x });
    let x = if x > least { x } else { least };
    let x = if x < most { x } else { most };
    (x + ROUND).to_bits() as u32
}

/// One row's gradient and hessian, in steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct RoundedPair {
    pub g: i32,
    pub h: u32,
}

impl From<RoundedPair> for Sums {
    #[inline]
    fn from(pair: RoundedPair) -> Self {
        Self { g: pair.g.into(), h: pair.h.into() }
    }
}

#[cfg(test)]
crate::shared_with_kernels! { "rules.cuh";
    struct Sums { g, h }
    struct Scale { g_step, h_step, bits, diverged, row_h, dispersion }
    struct Spread { rows, squares }
    const LEAST_EXPONENT => "LEAST_EXPONENT";
    const GradientBits::Auto => "AUTO_BITS";
    const GradientBits::Sixteen => "SIXTEEN_BITS";
    const GradientBits::ThirtyTwo => "THIRTY_TWO_BITS";
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scale(gradients: impl IntoIterator<Item = f32>, bits: GradientBits) -> Scale {
        let mut exponents = Exponents::zeroed();
        gradients.into_iter().for_each(|g| exponents.count(GradientPair { g, h: 1.0 }));
        Scale::choose(&exponents, bits)
    }

    #[test]
    fn the_largest_value_fills_the_width() {
        let round = scale([-3.0, 0.5], GradientBits::Sixteen).rounder();
        assert_eq!(
            round(GradientPair { g: -3.0, h: 1.0 }),
            RoundedPair { g: -3 << 13, h: 1 << 15 }
        );
        assert_eq!(round(GradientPair { g: 3.999_999, h: 0.0 }).g, 32_767);
        let round = scale([-3.0, 0.5], GradientBits::ThirtyTwo).rounder();
        assert_eq!(
            round(GradientPair { g: -3.0, h: 1.0 }),
            RoundedPair { g: -3 << 29, h: 1 << 31 }
        );
    }

    #[test]
    fn auto_widens_when_an_outlier_would_round_the_rest_away() {
        assert_eq!(scale([1.0, 0.5, 0.0, 0.0, 0.01], GradientBits::Auto).bits, 16);
        assert_eq!(scale([1e9, 0.5, 1.0, 2.0], GradientBits::Auto).bits, 32);
    }
}
