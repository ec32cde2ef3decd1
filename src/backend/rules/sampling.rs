//! Which rows and features a tree sees. kernels/cuda/rules.cuh holds the same rules.

use bytemuck::{Pod, Zeroable};

use crate::data::feature::FeatureId;
use crate::numeric::random::{derive, shuffled, uniform};
use crate::objective::rows::GradientPair;
use crate::params::tree::TreeSettings;

/// The draw of one tree's rows.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct RowDraw {
    pub key: u64,
    /// Every row's chance, unless `certain_from` is set.
    pub chance: f64,
    /// If positive, a row's chance is its [`magnitude`] over this.
    pub certain_from: f64,
}

impl RowDraw {
    pub const ALL: Self = Self { key: 0, chance: 1.0, certain_from: 0.0 };

    pub fn takes_all(&self) -> bool {
        self.chance >= 1.0 && self.certain_from == 0.0
    }

    /// What the row with this key gives the tree: nothing if it is not drawn.
    #[inline(always)]
    pub fn apply(&self, pair: GradientPair, row_key: u64) -> GradientPair {
        let by_gradient = self.certain_from > 0.0;
        let chance =
            if by_gradient { f64::from(magnitude(pair)) / self.certain_from } else { self.chance };
        let weighted = |value: f32| match by_gradient && chance < 1.0 {
            true => (f64::from(value) / chance) as f32,
            false => value,
        };
        // A branch on the draw could not be predicted.
        let mask = u32::from(uniform(derive(self.key, row_key)) >= chance).wrapping_sub(1);
        let [g, h] = [pair.g, pair.h].map(|value| f32::from_bits(weighted(value).to_bits() & mask));
        GradientPair { g, h }
    }
}

/// How much a row matters to gradient-based sampling (Ibragimov and Gusev, 2019).
#[inline]
pub(crate) fn magnitude(pair: GradientPair) -> f32 {
    let (g, h) = (f64::from(pair.g), f64::from(pair.h));
    (g * g + 0.1 * (h * h)).sqrt() as f32
}

/// The rows' magnitudes in four buckets an octave: each bucket's count, and the sum of the bits below
/// those that choose the bucket.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Magnitudes([[u64; 2]; 1024]);

const BELOW_BUCKET: u32 = 21;

impl Magnitudes {
    #[inline]
    pub fn count(&mut self, pair: GradientPair) {
        let bits = magnitude(pair).to_bits() & !(1 << 31);
        if bits != 0 {
            let [count, sum] = &mut self.0[(bits >> BELOW_BUCKET) as usize];
            *count += 1;
            *sum += u64::from(bits % (1 << BELOW_BUCKET));
        }
    }

    pub fn merge(&mut self, other: &Self) {
        let parts = other.0.as_flattened();
        self.0.as_flattened_mut().iter_mut().zip(parts).for_each(|(sum, part)| *sum += part);
    }

    /// The magnitude from which rows are certain, such that `expected` rows are drawn. It treats the
    /// one bucket that it falls in as equal values; the sums stay unbiased whatever it is.
    pub fn certain_from(&self, expected: f64) -> f64 {
        let floor = |bucket: u32| f64::from(f32::from_bits(bucket << BELOW_BUCKET));
        let mut buckets = Vec::new();
        let mut below = 0.0;
        for (bucket, &[count, sum]) in (0..1019).zip(&self.0).filter(|(_, [count, _])| *count > 0) {
            let within = sum as f64 / count as f64 / f64::from(1 << BELOW_BUCKET);
            let mean = floor(bucket) + within * (floor(bucket + 1) - floor(bucket));
            below += mean * count as f64;
            buckets.push((mean, count as f64, below));
        }
        let mut uncertain = expected;
        for &(mean, count, up_to) in buckets.iter().rev() {
            if mean * uncertain <= up_to {
                return up_to / uncertain;
            }
            uncertain -= count;
        }
        f64::MIN_POSITIVE
    }
}

/// How many features a tree, a level and a node may use. Each takes its own from those of the last.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct FeatureDraw {
    all: u32,
    tree: u32,
    level: u32,
    node: u32,
}

impl FeatureDraw {
    pub fn new(features: usize, settings: &TreeSettings) -> Self {
        // The margin keeps 0.29 of 100 from being 28.
        let share = |of: u32, share: f64| ((f64::from(of) * share + 1e-9) as u32).max(1);
        let tree = share(features as u32, settings.colsample_bytree);
        let level = share(tree, settings.colsample_bylevel);
        Self { all: features as u32, tree, level, node: share(level, settings.colsample_bynode) }
    }

    pub fn trees_take_all(&self) -> bool {
        self.tree == self.all
    }

    pub fn in_tree(&self, feature: FeatureId, tree_key: u64) -> bool {
        shuffled(feature, self.all, tree_key) < self.tree
    }

    pub fn nodes_take_all(&self) -> bool {
        self.node == self.tree
    }

    /// Where a feature of the tree is in the random order of one level, whose own features come first.
    pub fn place_in_level(&self, feature: FeatureId, tree_key: u64, depth: u32) -> u32 {
        if self.nodes_take_all() {
            return 0;
        }
        let in_tree =
            if self.trees_take_all() { feature } else { shuffled(feature, self.all, tree_key) };
        shuffled(in_tree, self.tree, derive(!tree_key, depth.into()))
    }

    /// Whether a node has the feature at this [place](Self::place_in_level). It takes a run of its
    /// level's features, which starts anywhere and wraps around.
    #[inline]
    pub fn in_node(&self, place: u32, node_key: u64) -> bool {
        let moved = place + (((node_key >> 32) * u64::from(self.level)) >> 32) as u32;
        place < self.level && moved.checked_sub(self.level).unwrap_or(moved) < self.node
    }
}

#[cfg(test)]
crate::shared_with_kernels! { "rules.cuh";
    struct RowDraw { key, chance, certain_from }
    struct FeatureDraw { all, tree, level, node }
}
