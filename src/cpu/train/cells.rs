//! The two kinds of histogram cell.

use bytemuck::{Pod, Zeroable};

use crate::backend::rules::rounding::{RoundedPair, Sums};

/// The most rows whose 16-bit pairs a [`Packed`] can sum.
pub(super) const PACKED_ROWS: usize = 1 << 16;

/// Both sums in one integer: one addition, and half the cache. Its arithmetic wraps, so a difference
/// that fits is right even if the terms do not fit.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Packed(u64);

pub(super) trait Cell: Pod + PartialEq + Send + Sync + From<RoundedPair> {
    const IS_PACKED: bool;

    fn from_sums(sums: Sums) -> Self;

    fn sums(self) -> Sums;

    fn plus(self, other: Self) -> Self;

    fn minus(self, other: Self) -> Self;

    /// The gradient and hessian of `self + more`, and of the rest of `total`; and whether both
    /// hessians reach `least_h`, which is at most the total's.
    fn sides(self, more: Self, total: Self, least_h: i64) -> ([(f32, f32); 2], bool);
}

impl Packed {
    #[inline(always)]
    fn halves(self) -> (i32, u32) {
        ((self.0 >> 32) as i32, self.0 as u32)
    }
}

impl From<RoundedPair> for Packed {
    #[inline(always)]
    fn from(pair: RoundedPair) -> Self {
        Self((pair.g as u64) << 32 | u64::from(pair.h))
    }
}

impl Cell for Packed {
    const IS_PACKED: bool = true;

    #[inline(always)]
    fn from_sums(sums: Sums) -> Self {
        Self(((sums.g as u64) << 32).wrapping_add(sums.h as u64))
    }

    #[inline(always)]
    fn sums(self) -> Sums {
        let (g, h) = self.halves();
        Sums { g: g.into(), h: h.into() }
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        Self(self.0.wrapping_add(other.0))
    }

    #[inline(always)]
    fn minus(self, other: Self) -> Self {
        Self(self.0.wrapping_sub(other.0))
    }

    #[inline(always)]
    fn sides(self, more: Self, total: Self, least_h: i64) -> ([(f32, f32); 2], bool) {
        // In 32-bit lanes, of which a vector holds twice as many.
        let (own, more, total) = (self.halves(), more.halves(), total.halves());
        let left = (own.0.wrapping_add(more.0), own.1.wrapping_add(more.1));
        let right = (total.0.wrapping_sub(left.0), total.1.wrapping_sub(left.1));
        let sides = [(left.0 as f32, left.1 as f32), (right.0 as f32, right.1 as f32)];
        (sides, left.1.min(right.1) >= least_h as u32)
    }
}

impl Cell for Sums {
    const IS_PACKED: bool = false;

    #[inline(always)]
    fn from_sums(sums: Sums) -> Self {
        sums
    }

    #[inline(always)]
    fn sums(self) -> Sums {
        self
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self + other
    }

    #[inline(always)]
    fn minus(self, other: Self) -> Self {
        self - other
    }

    #[inline(always)]
    fn sides(self, more: Self, total: Self, least_h: i64) -> ([(f32, f32); 2], bool) {
        let (left, right) = (self + more, total - self - more);
        let sides = [(left.g as f32, left.h as f32), (right.g as f32, right.h as f32)];
        (sides, left.h.min(right.h) >= least_h)
    }
}
