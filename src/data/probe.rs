//! The buckets that one pass of a sketch counts a feature's values in.
//! kernels/cuda/sketch.cu finds a value's bucket by the same arithmetic.
//!
//! Buckets are laid out from the least and the greatest value that they divide, so the same rows share a
//! bucket whatever unit the feature is in.

use bytemuck::{Pod, Zeroable};

use super::cuts::ValueGroup;
use super::sketch::{ordered_key, value_of};

/// The buckets of one probe.
pub(crate) const BUCKETS: usize = 2048;

/// The most ranges in one probe.
pub(crate) const RANGES: usize = 256;

/// The fewest buckets that a range is divided into.
const FEWEST_BUCKETS: usize = 4;

/// The [`KeyRange::shift`] of buckets of equal width.
const EQUAL_WIDTHS: u32 = 64;

/// An irrational number, the golden ratio less one. With it in their width, the edges of buckets miss the
/// round numbers that data holds, where rounding would decide the bucket.
const OFF_GRID: f64 = 0.618_033_988_749_894_9;

/// Ascending ranges to count a feature's values in, which share [`BUCKETS`] buckets.
pub(crate) type Probe = Vec<KeyRange>;

/// How a range is divided into buckets.
#[derive(Clone, Copy)]
pub(super) enum Spacing {
    /// Equal widths, which neither scaling a feature nor adding to it changes.
    Linear,
    /// About equal ratios, which only adding to a feature changes. They suit any distribution.
    Logarithmic,
}

/// The values whose ordered keys are from `low` to `high`, and the buckets that they count in.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct KeyRange {
    pub low: u64,
    pub high: u64,
    /// With equal widths, the buckets in one unit. Otherwise, what values are multiplied by.
    pub factor: f64,
    /// A bucket spans 2^`shift` ordered keys of those products, unless it is [`EQUAL_WIDTHS`].
    pub shift: u32,
    pub first_bucket: u32,
}

impl KeyRange {
    /// Divides `group`, which has several values, into at most `buckets`.
    pub(super) fn new(
        group: &ValueGroup,
        spacing: Spacing,
        buckets: usize,
        first_bucket: usize,
    ) -> Self {
        let (least, greatest) = (value_of(group.least), value_of(group.greatest));
        let range = |factor, shift| {
            let first_bucket = first_bucket as u32;
            Self { low: group.least, high: group.greatest, factor, shift, first_bucket }
        };
        let per_unit = (buckets as f64 - OFF_GRID) / (greatest - least);
        if matches!(spacing, Spacing::Linear) && per_unit.is_normal() {
            return range(per_unit, EQUAL_WIDTHS);
        }
        let keys = |factor: f64| ordered_key(greatest * factor) - ordered_key(least * factor);
        let factor = OFF_GRID / least.abs().max(greatest.abs());
        let factor = if factor.is_normal() && keys(factor) > 0 { factor } else { 1.0 };
        range(factor, u64::BITS - (keys(factor) / buckets as u64).leading_zeros())
    }

    /// One range from the first of `ranges` to the last, in at most `buckets`.
    pub fn spanning(ranges: &[Self], buckets: usize) -> Self {
        let (least, greatest) = (ranges[0].low, ranges[ranges.len() - 1].high);
        let is_linear = ranges[0].shift == EQUAL_WIDTHS;
        let spacing = if is_linear { Spacing::Linear } else { Spacing::Logarithmic };
        Self::new(&ValueGroup { least, greatest, weight: 1 }, spacing, buckets, 0)
    }

    #[inline(always)]
    pub fn contains(&self, key: u64) -> bool {
        key.wrapping_sub(self.low) <= self.high - self.low
    }

    /// The bucket of `value`. It is any number if the value is not in the range.
    #[inline(always)]
    pub fn bucket(&self, value: f64) -> u32 {
        /// Adding this rounds a small number to a whole one, which is then the low bits of the sum. Unlike
        /// a cast, that vectorises.
        const ROUNDER: f64 = (1_u64 << 52) as f64;
        let least = value_of(self.low);
        let place = match self.shift {
            EQUAL_WIDTHS => ((value - least) * self.factor + ROUNDER).to_bits(),
            shift => {
                let first_key = ordered_key(least * self.factor);
                ordered_key(value * self.factor).wrapping_sub(first_key) >> shift
            }
        };
        self.first_bucket.wrapping_add(place as u32)
    }

    pub(super) fn buckets(&self) -> std::ops::Range<usize> {
        self.first_bucket as usize..self.bucket(value_of(self.high)) as usize + 1
    }
}

/// Shares a probe's buckets among `groups` by their weight.
pub(super) fn probe(groups: &[ValueGroup], spacing: Spacing) -> Probe {
    let total: u128 = groups.iter().map(|group| u128::from(group.weight)).sum();
    let spare = (BUCKETS - FEWEST_BUCKETS * groups.len()) as u128;
    let mut first_bucket = 0;
    let range = |group: &ValueGroup| {
        let buckets = FEWEST_BUCKETS + (spare * u128::from(group.weight) / total) as usize;
        let range = KeyRange::new(group, spacing, buckets, first_bucket);
        first_bucket = range.buckets().end;
        range
    };
    groups.iter().map(range).collect()
}

#[cfg(test)]
crate::shared_with_kernels! { "sketch.cu";
    struct KeyRange { low, high, factor, shift, first_bucket }
    const BUCKETS => "BUCKETS";
    const RANGES => "RANGES";
    const EQUAL_WIDTHS => "EQUAL_WIDTHS";
}
