//! Summarising a feature's values for its cuts, as a function of the values alone.
//!
//! Values are counted on an ordered key, in buckets that also keep their least and greatest key.
//! Counts merge by addition, so neither the order of the rows nor who counted them matters. Buckets
//! that hold several values and too much weight are counted again, more finely, until none is left:
//! two or three passes on ordinary data. The back ends only count; every decision is made here.

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

use super::cuts::{self, Atom, Cuts, Light};
use super::feature::Summary;
use crate::collective::Communicator;
use crate::error::Result;

/// The buckets of one probe.
pub(crate) const BUCKETS: usize = 2048;

/// The most ranges in one probe.
pub(crate) const RANGES: usize = 256;

/// The fewest buckets that a range is divided into.
const FEWEST_BUCKETS: usize = 4;

/// A key that orders as the numbers do. The two zeros share one.
#[inline]
pub(crate) fn ordered_key(value: f64) -> u64 {
    let bits = (value + 0.0).to_bits();
    if bits >> 63 == 0 { bits | 1 << 63 } else { !bits }
}

pub(crate) fn value_of(key: u64) -> f64 {
    f64::from_bits(if key >> 63 == 1 { key & !(1 << 63) } else { !key })
}

/// Keys from `low` to `high` count in bucket `first_bucket + ((key - low) >> shift)`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct KeyRange {
    pub low: u64,
    pub high: u64,
    pub shift: u32,
    pub first_bucket: u32,
}

impl KeyRange {
    fn buckets(&self) -> std::ops::Range<usize> {
        let first = self.first_bucket as usize;
        first..first + ((self.high - self.low) >> self.shift) as usize + 1
    }
}

/// All zeros is the empty bucket, which is why the least key is kept inverted.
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

/// Ascending ranges to count a feature's values in, which share [`BUCKETS`] buckets.
pub(crate) type Probe = Vec<KeyRange>;

/// Row weights as integers, so that their sums are exact.
#[derive(Clone, Copy)]
pub(crate) struct WeightUnits {
    /// A power of two that brings the largest weight just under 2^31.
    pub per_weight: f64,
    /// Of all the rows.
    pub total: u64,
}

impl WeightUnits {
    /// Those of the first `rows` here, and of the other shards'.
    pub fn across(
        communicator: &Communicator,
        weights: Option<&[f32]>,
        rows: usize,
    ) -> Result<Self> {
        let Some(weights) = weights else {
            return Ok(Self { per_weight: 1.0, total: communicator.total(rows)? as u64 });
        };
        let weights = weights[..rows].par_iter().with_min_len(1 << 16);
        let largest = weights.clone().copied().reduce(|| f32::MIN_POSITIVE, f32::max);
        // Positive numbers order as their bits do.
        let mut bits = [largest.to_bits().into()];
        communicator.all_reduce_max(&mut bits)?;
        let per_weight = libm::scalbn(1.0, 30 - libm::ilogbf(f32::from_bits(bits[0] as u32)));
        let units = Self { per_weight, total: 0 };
        let mut total = [weights.map(|&weight| units.of(weight)).sum()];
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
    atoms: Vec<Atom>,
    probes: Vec<Probe>,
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
        let everything = Atom { least: 0, greatest: u64::MAX, weight: 1 };
        Self { target, probes: vec![probe(&[everything])], atoms: vec![everything] }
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
        let mut atoms = Vec::new();
        for atom in &self.atoms {
            match refined.next_if(|(low, _)| *low == atom.least) {
                None => atoms.push(*atom),
                Some((_, buckets)) => {
                    atoms.extend(buckets.iter().filter(|bucket| bucket.weight > 0).map(|bucket| {
                        Atom {
                            least: !bucket.inverted_least,
                            greatest: bucket.greatest,
                            weight: bucket.weight,
                        }
                    }))
                }
            }
        }
        self.atoms = atoms;
        self.probes = self.coarse_atoms().chunks(RANGES).map(probe).collect();
    }

    /// The atoms to count again: all of several values while each value may yet get a bin of its
    /// own, and after that those that weigh more than half a bin.
    fn coarse_atoms(&self) -> Vec<Atom> {
        let SketchTarget::Quantiles(bins) = self.target else { return Vec::new() };
        let limit = match self.atoms.len() <= bins {
            true => 0,
            false => Light::among(&self.atoms, bins).weight / (2 * bins as u64),
        };
        let coarse = |atom: &&Atom| atom.least < atom.greatest && atom.weight > limit;
        self.atoms.iter().filter(coarse).copied().collect()
    }

    pub fn finish(self, units: WeightUnits) -> (Cuts, Summary) {
        let present: u64 = self.atoms.iter().map(|atom| atom.weight).sum();
        let summary = Summary {
            min: self.atoms.first().map_or(f64::NAN, |atom| value_of(atom.least)),
            max: self.atoms.last().map_or(f64::NAN, |atom| value_of(atom.greatest)),
            missing_fraction: (units.total - present) as f64 / units.total.max(1) as f64,
        };
        let cuts = match self.target {
            SketchTarget::Codes(codes) => Cuts::new((1..codes).map(|code| code as f64)),
            SketchTarget::Quantiles(bins) => {
                Cuts::new(cuts::choose(&self.atoms, bins).into_iter().map(value_of))
            }
        };
        (cuts, summary)
    }
}

/// Shares a probe's buckets among `atoms` by their weight.
fn probe(atoms: &[Atom]) -> Probe {
    let total: u128 = atoms.iter().map(|atom| u128::from(atom.weight)).sum();
    let spare = (BUCKETS - FEWEST_BUCKETS * atoms.len()) as u128;
    let mut first_bucket = 0;
    let range = |atom: &Atom| {
        let buckets = FEWEST_BUCKETS as u64 + (spare * u128::from(atom.weight) / total) as u64;
        let shift = u64::BITS - ((atom.greatest - atom.least) / buckets).leading_zeros();
        let range = KeyRange { low: atom.least, high: atom.greatest, shift, first_bucket };
        first_bucket = range.buckets().end as u32;
        range
    };
    atoms.iter().map(range).collect()
}

#[cfg(test)]
crate::shared_with_kernels! { "sketch.cu";
    struct KeyRange { low, high, shift, first_bucket }
    struct Bucket { weight, inverted_least, greatest }
    const BUCKETS => "BUCKETS";
    const RANGES => "RANGES";
}
