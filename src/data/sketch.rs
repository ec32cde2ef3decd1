//! Summarising a feature's values for its cuts, as a function of the values alone.
//!
//! Values are counted on an ordered key, in buckets that also keep their least and greatest key.
//! Counts merge by addition, so neither the order of the rows nor who counted them matters. Buckets
//! that hold several values and too much weight are counted again, more finely, until none is left:
//! two or three passes on ordinary data. The back ends only count; every decision is made here.
//!
//! Every decision rests on ratios, of weights and of differences between values. So scaling the weights,
//! or changing a feature's unit, leaves each row in the same bin.

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

use super::cuts::{self, Cuts, SharedBins, ValueGroup};
use super::feature::Summary;
use super::probe::{BUCKETS, Probe, RANGES, Spacing, probe};
use crate::collective::Communicator;
use crate::error::Result;

/// After the pass that finds a feature's span, so many passes have buckets of equal width. Values that
/// are still crowded then lie over many orders of magnitude, where those would take a pass for every three.
const LINEAR_PASSES: usize = 3;

/// A key that orders as the numbers do. The two zeros share one.
#[inline]
pub(crate) fn ordered_key(value: f64) -> u64 {
    let bits = (value + 0.0).to_bits();
    if bits >> 63 == 0 { bits | 1 << 63 } else { !bits }
}

#[inline]
pub(crate) fn value_of(key: u64) -> f64 {
    f64::from_bits(if key >> 63 == 1 { key & !(1 << 63) } else { !key })
}

/// The weight and the extremes of some values. All zeros is the empty bucket, which is why the least key is kept inverted.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Bucket {
    pub weight: u64,
    pub inverted_least: u64,
    pub greatest: u64,
}

impl Bucket {
    #[inline]
    pub fn merge(&mut self, other: Self) {
        self.weight += other.weight;
        self.inverted_least = self.inverted_least.max(other.inverted_least);
        self.greatest = self.greatest.max(other.greatest);
    }

    /// Merges into each of `buckets` the other shards' own.
    pub fn merge_across(communicator: &Communicator, buckets: &mut [Self]) -> Result<()> {
        let mut weights: Vec<_> = buckets.iter().map(|bucket| bucket.weight).collect();
        communicator.all_reduce_sum(&mut weights)?;
        communicator.all_reduce_max(bytemuck::cast_slice_mut(buckets))?;
        buckets.iter_mut().zip(weights).for_each(|(bucket, weight)| bucket.weight = weight);
        Ok(())
    }
}

/// Row weights as integers, so that their sums are exact.
#[derive(Clone, Copy)]
pub(crate) struct WeightUnits {
    /// A power of two that brings the largest weight just under 2^31.
    pub per_weight: f64,
    /// The weight of all the rows, in units.
    pub total: u64,
}

impl WeightUnits {
    /// The units of the weights of the first `rows` here, and of the other shards' rows.
    pub fn across(
        communicator: &Communicator,
        weights: Option<&[f32]>,
        rows: usize,
    ) -> Result<Self> {
        let Some(weights) = weights else {
            return Ok(Self { per_weight: 1.0, total: communicator.total(rows)? as u64 });
        };
        Self::of_weights(communicator, weights[..rows].par_iter().with_min_len(1 << 16).copied())
    }

    /// The units of `weights`, and of the other shards'.
    pub fn of_weights(
        communicator: &Communicator,
        weights: impl ParallelIterator<Item = f32> + Clone,
    ) -> Result<Self> {
        let largest = weights.clone().reduce(|| f32::MIN_POSITIVE, f32::max);
        // Positive numbers order as their bits do.
        let mut bits = [largest.to_bits().into()];
        communicator.all_reduce_max(&mut bits)?;
        let per_weight = libm::scalbn(1.0, 30 - libm::ilogbf(f32::from_bits(bits[0] as u32)));
        let units = Self { per_weight, total: 0 };
        let mut total = [weights.map(|weight| units.of(weight)).sum()];
        communicator.all_reduce_sum(&mut total).map(|()| Self { total: total[0], per_weight })
    }

    #[inline]
    pub fn of(&self, weight: f32) -> u64 {
        ((f64::from(weight) * self.per_weight) as u64).max(1)
    }
}

/// One feature's sketch. Count its [`Self::probes`] and [`Self::absorb`] them until there are none.
pub(crate) struct Sketch {
    target: SketchTarget,
    groups: Vec<ValueGroup>,
    probes: Vec<Probe>,
    /// The passes absorbed so far.
    passes: usize,
}

#[derive(Clone, Copy)]
pub(crate) enum SketchTarget {
    /// At most this many bins of about equal weight.
    Quantiles(usize),
    /// A bin for each of this many category codes. Only the summary comes from the values.
    Codes(usize),
}

impl Sketch {
    pub fn new(target: SketchTarget) -> Self {
        let [least, greatest] = [f64::NEG_INFINITY, f64::INFINITY].map(ordered_key);
        let groups = vec![ValueGroup { least, greatest, weight: 1 }];
        Self { target, probes: vec![probe(&groups, Spacing::Logarithmic)], groups, passes: 0 }
    }

    pub fn probes(&self) -> &[Probe] {
        &self.probes
    }

    /// Takes [`BUCKETS`] buckets for each probe.
    pub fn absorb(&mut self, counted: &[Bucket]) {
        let probes = self.probes.iter().zip(counted.chunks(BUCKETS));
        let mut refined = probes
            .flat_map(|(probe, buckets)| {
                probe.iter().map(|range| (range.low, &buckets[range.buckets()]))
            })
            .peekable();
        let mut groups = Vec::new();
        for group in &self.groups {
            match refined.next_if(|(low, _)| *low == group.least) {
                None => groups.push(*group),
                Some((_, buckets)) => {
                    groups.extend(buckets.iter().filter(|bucket| bucket.weight > 0).map(|bucket| {
                        ValueGroup {
                            least: !bucket.inverted_least,
                            greatest: bucket.greatest,
                            weight: bucket.weight,
                        }
                    }))
                }
            }
        }
        (self.groups, self.passes) = (groups, self.passes + 1);
        if self.passes == 1 {
            self.keep_only_the_span();
        }
        let spacing =
            if self.passes <= LINEAR_PASSES { Spacing::Linear } else { Spacing::Logarithmic };
        self.probes =
            self.coarse_groups().chunks(RANGES).map(|some| probe(some, spacing)).collect();
    }

    /// Joins the finite groups of the first pass, whose buckets depend on the feature's unit, unless they
    /// already give each value a bin.
    fn keep_only_the_span(&mut self) {
        let SketchTarget::Quantiles(bins) = self.target else { return };
        if self.groups.len() <= bins
            && self.groups.iter().all(|group| group.least == group.greatest)
        {
            return;
        }
        self.groups.dedup_by(|next, joined| {
            let is_finite =
                [joined.least, next.greatest].iter().all(|&key| value_of(key).is_finite());
            if is_finite {
                (joined.greatest, joined.weight) = (next.greatest, joined.weight + next.weight);
            }
            is_finite
        });
    }

    /// The groups to count again: all of several values while each value may yet get a bin of its
    /// own, and after that those that weigh more than half a bin.
    fn coarse_groups(&self) -> Vec<ValueGroup> {
        let SketchTarget::Quantiles(bins) = self.target else { return Vec::new() };
        let limit = match self.groups.len() <= bins {
            true => 0,
            false => SharedBins::among(&self.groups, bins).weight / (2 * bins as u64),
        };
        let coarse = |group: &&ValueGroup| group.least < group.greatest && group.weight > limit;
        self.groups.iter().filter(coarse).copied().collect()
    }

    pub fn finish(self, units: WeightUnits) -> (Cuts, Summary) {
        let present: u64 = self.groups.iter().map(|group| group.weight).sum();
        let summary = Summary {
            min: self.groups.first().map_or(f64::NAN, |group| value_of(group.least)),
            max: self.groups.last().map_or(f64::NAN, |group| value_of(group.greatest)),
            missing_fraction: (units.total - present) as f64 / units.total.max(1) as f64,
        };
        let cuts = match self.target {
            SketchTarget::Codes(codes) => Cuts::new((1..codes).map(|code| code as f64)),
            SketchTarget::Quantiles(bins) => cuts::choose(&self.groups, bins),
        };
        (cuts, summary)
    }
}

#[cfg(test)]
crate::shared_with_kernels! { "sketch.cu";
    struct Bucket { weight, inverted_least, greatest }
}
