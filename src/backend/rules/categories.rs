//! How free a split of sorted categories is to fit noise. kernels/cuda/rules.cuh holds the same rule.
//!
//! Sorting finds the best of all the ways to choose some categories, so by chance alone it gains far
//! more than a threshold on a number does. Its freedom is the bits that name the chosen set.
//!
//! A charge for those bits keeps out a column of noise, but would also keep out many small, true effects.
//! So a tree waives it for a feature whose categories, taken together, clearly differ at the root.

use bytemuck::{Pod, Zeroable};

use super::split::ordered;

/// A feature of so few categories has no more ways to split than a numeric one, and is never charged.
pub(crate) const MOST_FREE: u32 = 9;

/// About the bits of freedom that a numeric feature's threshold has too.
const FREE_BITS: f32 = 4.0;

/// Evidence that categories differ is in whole steps, so many to the charge for a bit.
const STEPS: f32 = 256.0;

/// The most evidence of one category, so that a few cannot speak for all.
const MOST_BITS: f32 = 8.0;

/// What a category's evidence is held against. With the default penalty, it is a quarter more than chance gives.
const CHANCE_BITS: f32 = 0.45;

/// The evidence of all categories beyond which a feature is not charged.
const CLEAR_BITS: f32 = 12.0;

/// The evidence of a category that would gain so many `bits` as a leaf of its own. It may be negative.
#[inline]
pub(crate) fn evidence(bits: f32) -> i32 {
    ((bits.min(MOST_BITS) - CHANCE_BITS) * STEPS) as i32
}

/// Whether a feature whose categories have this much [`evidence`] in all is free of the charge.
pub(crate) fn is_clear(evidence: i32) -> bool {
    evidence > (CLEAR_BITS * STEPS) as i32
}

/// A feature's categories in one node, in their order. Those without rows lie between the two signs.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct SortedCategories {
    pub all: u32,
    pub negative: u32,
    pub positive: u32,
}

impl SortedCategories {
    /// The categories that have these [keys](super::split::Ranking::category_order).
    pub fn of(keys: impl Iterator<Item = u32>) -> Self {
        keys.fold(Self::zeroed(), |counted, key| Self {
            all: counted.all + 1,
            negative: counted.negative + u32::from(key < ordered(0.0)),
            positive: counted.positive + u32::from(key > ordered(0.0)),
        })
    }

    /// The freedom of the split after the first `taken`, beyond that of a threshold.
    #[inline]
    pub fn freedom(&self, taken: u32) -> f32 {
        if self.all <= MOST_FREE {
            return 0.0;
        }
        let present = self.negative + self.positive;
        let left = taken.min(self.negative) + taken.saturating_sub(self.all - self.positive);
        let fewer = left.min(present - left) as f32;
        (fewer * (rough_log2(present as f32) - rough_log2(fewer) + 1.0) - FREE_BITS).max(0.0)
    }
}

/// 127 more than the logarithm, to within 0.09, and with the same bits on every device.
#[inline]
fn rough_log2(value: f32) -> f32 {
    value.to_bits() as f32 / (1 << 23) as f32
}

#[cfg(test)]
crate::shared_with_kernels! { "rules.cuh";
    struct SortedCategories { all, negative, positive }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn freedom_counts_only_the_categories_that_have_rows() {
        let full = SortedCategories { all: 64, negative: 32, positive: 32 };
        assert_eq!([0, 1, 32, 63, 64].map(|taken| full.freedom(taken)), [0.0, 3.0, 60.0, 3.0, 0.0]);
        let sparse = SortedCategories { all: 1000, ..full };
        assert_eq!([1, 32, 500, 999].map(|taken| sparse.freedom(taken)), [3.0, 60.0, 60.0, 3.0]);
        let few = SortedCategories { all: 1000, negative: 2, positive: 2 };
        assert_eq!(few.freedom(2), 0.0);
        assert_eq!(SortedCategories { all: 9, negative: 4, positive: 5 }.freedom(4), 0.0);
    }
}
