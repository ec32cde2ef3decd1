//! The rules of a split: which are allowed, how they rank, and what children they make.
//! kernels/cuda/rules.cuh holds the same arithmetic, operation for operation.

use std::f64::consts::LN_2;

use bytemuck::{Pod, Zeroable};

use super::categories::{MOST_FREE, SortedCategories, evidence};
use super::node::{GrowingNode, InteractionSets};
use super::rounding::{Scale, Sums};
use super::sampling::FeatureDraw;
use crate::data::feature::FeatureId;
use crate::data::layout::QuantisedFeature;
use crate::numeric::random::{derive, uniform};
use crate::params::tree::{GradientBits, TreeSettings};

/// Everything that a back end needs to know to grow trees.
#[derive(Debug)]
pub(crate) struct GrowRules {
    pub split: SplitRules,
    pub features: Vec<FeatureRules>,
    pub gradient_bits: GradientBits,
    /// The words in the largest set of categories.
    pub set_words: usize,
    /// Whether the rules need each tree's scale to be [measured](Scale::measured).
    pub needs_spread: bool,
    /// No row is ever routed to a node beyond this.
    pub last_routed_node: usize,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct SplitRules {
    eta: f64,
    min_child_weight: f64,
    min_child_samples: f64,
    cat_penalty: f64,
    lambda: f64,
    alpha: f64,
    /// The least gain of a split, which is above 0.
    gamma: f64,
    /// Infinite for no limit.
    max_delta_step: f64,
    pub draw: FeatureDraw,
    pub max_cat_to_onehot: u32,
    pub max_cat_threshold: u32,
    /// 1 if weights may be clipped.
    bounded: u32,
    has_interaction_sets: u32,
    /// 1 if a numeric feature is split only around its [drawn hessian](drawn_hessian).
    pub extra_trees: u64,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct FeatureRules {
    sets: InteractionSets,
    pub bins: u32,
    pub categorical: u32,
    monotone: i32,
    /// A [`Storage`](crate::data::layout::Storage).
    storage: u32,
}

/// A feature's best way to split a node.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Candidate {
    pub left_sum: Sums,
    /// How far along the feature's bins, or its sorted categories, the left side reaches.
    pub last_left: u32,
    pub missing_left: u32,
    /// 1 if the node has rows without a value.
    pub has_missing: u32,
    /// The two sides' scores, as an ordered key.
    pub score: u32,
}

/// A key that orders as the numbers do. The two zeros share one.
#[inline]
pub(crate) fn ordered(value: f32) -> u32 {
    let bits = (value + 0.0).to_bits();
    if bits >> 31 == 0 { bits | 1 << 31 } else { !bits }
}

/// The number whose key this is; NaN for 0, which is below every score.
pub(crate) fn unordered(key: u32) -> f32 {
    f32::from_bits(if key >> 31 == 1 { key & !(1 << 31) } else { !key })
}

/// Orders the features' candidates: by score, and then the lower feature first.
pub(crate) fn rank(candidate: &Candidate, feature: FeatureId) -> u64 {
    u64::from(candidate.score) << 32 | u64::from(!feature)
}

/// With `extra_trees`, a node splits a numeric feature only at the two ends of the bin in which the
/// hessians, which add up to `present`, pass this.
pub(crate) fn drawn_hessian(node_key: u64, feature: FeatureId, present: i64) -> i64 {
    (uniform(derive(!node_key, feature.into())) * present as f64) as i64
}

impl GrowRules {
    pub fn new(
        settings: &TreeSettings,
        features: &[QuantisedFeature],
        last_routed_node: usize,
    ) -> Self {
        let mut rules: Vec<_> = (features.iter().enumerate())
            .map(|(id, feature)| FeatureRules {
                sets: InteractionSets::default(),
                bins: feature.cuts.bins() as u32,
                categorical: feature.categorical.into(),
                monotone: settings
                    .monotone
                    .get(id)
                    .filter(|_| !feature.categorical)
                    .map_or(0, |&way| way.into()),
                storage: feature.storage as u32,
            })
            .collect();
        for (bit, set) in settings.interactions.iter().filter(|set| set.len() > 1).enumerate() {
            set.iter()
                .for_each(|&feature| rules[feature as usize].sets[bit / 64] |= 1 << (bit % 64));
        }
        let limited = settings.max_delta_step > 0.0;
        let count = |count: usize| u32::try_from(count).unwrap_or(u32::MAX);
        let split = SplitRules {
            eta: settings.eta,
            min_child_weight: settings.min_child_weight,
            min_child_samples: settings.min_child_samples as f64,
            cat_penalty: settings.cat_penalty,
            lambda: settings.lambda,
            alpha: settings.alpha,
            gamma: settings.gamma.max(settings.least_gain.next_up()),
            max_delta_step: if limited { settings.max_delta_step } else { f64::INFINITY },
            draw: FeatureDraw::new(features.len(), settings),
            max_cat_to_onehot: count(settings.max_cat_to_onehot),
            max_cat_threshold: count(settings.max_cat_threshold),
            bounded: (limited || rules.iter().any(|feature| feature.monotone != 0)).into(),
            has_interaction_sets: (!settings.interactions.is_empty()).into(),
            extra_trees: settings.extra_trees.into(),
        };
        let is_charged = split.cat_penalty > 0.0
            && rules.iter().any(|it| split.sorts(it) && it.bins > MOST_FREE);
        let set_words = rules.iter().map(FeatureRules::set_words).max().unwrap_or(0);
        Self {
            split,
            features: rules,
            gradient_bits: settings.gradient_bits,
            set_words,
            needs_spread: is_charged || settings.min_child_samples > 0,
            last_routed_node,
        }
    }
}

impl FeatureRules {
    pub fn set_words(&self) -> usize {
        (self.categorical * self.bins.div_ceil(32)) as usize
    }

    /// "Missing or not" keeps all values together, so no order among them can constrain it.
    #[inline]
    pub fn monotone_at(&self, last_left: u32) -> i32 {
        if last_left == 0 { 0 } else { self.monotone }
    }
}

/// `weight` and `score` for one float type. Splits are ranked in `f32`, and made in `f64`.
macro_rules! leaf_formulas {
    ($name:ident, $float:ty) => {
        #[derive(Clone, Copy)]
        struct $name {
            lambda: $float,
            alpha: $float,
            lower: $float,
            upper: $float,
        }

        impl $name {
            /// The gradient, shrunk towards zero by `alpha`.
            #[inline]
            fn shrunk(&self, g: $float) -> $float {
                let size = g.abs() - self.alpha;
                if size > 0.0 { size.copysign(g) } else { 0.0 }
            }

            #[inline]
            fn weight(&self, g: $float, h: $float) -> $float {
                let weight = if h > 0.0 { -self.shrunk(g) / (h + self.lambda) } else { 0.0 };
                let weight = if weight < self.lower { self.lower } else { weight };
                if weight > self.upper { self.upper } else { weight }
            }

            #[inline]
            fn score(&self, g: $float, h: $float, weight: $float) -> $float {
                -(2.0 * (g * weight + self.alpha * weight.abs())
                    + (h + self.lambda) * weight * weight)
            }
        }
    };
}
leaf_formulas!(Rough, f32);
leaf_formulas!(Exact, f64);

/// Scores the ways to split one node. It works in steps, so no gradient is too large or too small.
#[derive(Clone, Copy)]
pub(crate) struct Ranking {
    leaf: Rough,
    total: Sums,
    least_h: i64,
    /// What a split of sorted categories is charged for each bit of its freedom.
    per_bit: f32,
    bounded: bool,
}

impl Ranking {
    /// The ordered score of the split with `left` on its left, if that is allowed.
    #[inline]
    pub fn score(&self, left: Sums, monotone: i32) -> Option<u32> {
        let right = self.total - left;
        if left.h < self.least_h || right.h < self.least_h {
            return None;
        }
        let sides = [left, right].map(|side| (side.g as f32, side.h as f32));
        self.score_sides(sides, self.bounded, monotone)
    }

    /// The rest of [`score`](Self::score), from each side's gradient and hessian. A loop over it
    /// vectorises if `bounded`, which must be [`is_bounded`](Self::is_bounded), is a constant.
    #[inline(always)]
    pub fn score_sides(&self, sides: [(f32, f32); 2], bounded: bool, monotone: i32) -> Option<u32> {
        let ([(left_g, left_h), (right_g, right_h)], leaf) = (sides, &self.leaf);
        if bounded {
            let (left, right) = (leaf.weight(left_g, left_h), leaf.weight(right_g, right_h));
            let score = leaf.score(left_g, left_h, left) + leaf.score(right_g, right_h, right);
            let is_reversed = (monotone > 0) & (left > right) | (monotone < 0) & (left < right);
            (!is_reversed).then_some(ordered(score))
        } else {
            let (left, right) = (leaf.shrunk(left_g), leaf.shrunk(right_g));
            let (left_h, right_h) = (left_h + leaf.lambda, right_h + leaf.lambda);
            Some(ordered(left * (left / left_h) + right * (right / right_h)))
        }
    }

    /// True only if [`score_sides`](Self::score_sides) is below `score`. It needs no division. Penalties
    /// and bounds only lower a score, and the margin covers the rounding of both formulas.
    #[inline(always)]
    pub fn is_surely_below(&self, sides: [(f32, f32); 2], score: f32) -> bool {
        const MARGIN: f32 = 1.0 - 1.0 / (1 << 18) as f32;
        let [(left_g, left_h), (right_g, right_h)] = sides;
        let (left_h, right_h) = (left_h + self.leaf.lambda, right_h + self.leaf.lambda);
        left_g * left_g * right_h + right_g * right_g * left_h < score * MARGIN * left_h * right_h
    }

    pub fn is_bounded(&self) -> bool {
        self.bounded
    }

    /// The least hessian of a side.
    pub fn least_h(&self) -> i64 {
        self.least_h
    }

    /// `score`, less the charge for a split after the first `taken` of `categories`. It is 0 if the
    /// charge takes all of the split's gain.
    #[inline]
    pub fn charged(&self, score: u32, categories: &SortedCategories, taken: u32) -> u32 {
        let (charge, leaf) = (self.per_bit * categories.freedom(taken), &self.leaf);
        if charge == 0.0 {
            return score;
        }
        let (g, h, left) = (self.total.g as f32, self.total.h as f32, unordered(score) - charge);
        if left > leaf.score(g, h, leaf.weight(g, h)).max(0.0) { ordered(left) } else { 0 }
    }

    /// The [`evidence`] that a category with this `sum` differs from the rest of the node.
    pub fn evidence(&self, sum: Sums) -> i32 {
        if sum.h == 0 || self.per_bit == 0.0 {
            return 0;
        }
        let (h, mean) = (sum.h as f32, self.total.g as f32 / self.total.h as f32);
        let excess = sum.g as f32 - h * mean;
        evidence(excess * (excess / (h + self.leaf.lambda)) / self.per_bit)
    }

    /// What categories are sorted by; ties go to the lower code.
    pub fn category_order(&self, sum: Sums) -> u32 {
        let h = sum.h as f32 + self.leaf.lambda;
        ordered(if h > 0.0 { sum.g as f32 / h } else { 0.0 })
    }
}

impl SplitRules {
    pub fn is_bounded(&self) -> bool {
        self.bounded == 1
    }

    /// Whether the categories of `feature` are sorted, and the list is cut in two.
    pub fn sorts(&self, feature: &FeatureRules) -> bool {
        feature.categorical == 1 && feature.bins >= self.max_cat_to_onehot
    }

    fn exact(&self, node: &GrowingNode) -> Exact {
        Exact { lambda: self.lambda, alpha: self.alpha, lower: node.lower, upper: node.upper }
    }

    /// The weight and the score of `sum`, within the bounds of `node`.
    fn weigh(&self, node: &GrowingNode, sum: Sums, scale: &Scale) -> (f64, f64) {
        let (g, h, leaf) =
            (sum.g as f64 * scale.g_step, sum.h as f64 * scale.h_step, self.exact(node));
        let weight = leaf.weight(g, h);
        (weight, leaf.score(g, h, weight))
    }

    pub fn root(&self, sum: Sums, tree_key: u64, scale: &Scale) -> GrowingNode {
        let mut root = GrowingNode {
            sum,
            sets: [u64::MAX; _],
            lower: -self.max_delta_step,
            upper: self.max_delta_step,
            key: derive(tree_key, 0),
            built: 1,
            ..Zeroable::zeroed()
        };
        root.value = self.leaf_value(&root, scale);
        root
    }

    fn leaf_value(&self, node: &GrowingNode, scale: &Scale) -> f32 {
        (self.eta * self.weigh(node, node.sum, scale).0) as f32 + 0.0
    }

    /// Whether `node` may split on a feature that has this [place](FeatureDraw::place_in_level).
    #[inline]
    pub fn allows(
        &self,
        node: &GrowingNode,
        id: FeatureId,
        feature: &FeatureRules,
        place: u32,
    ) -> bool {
        let may_interact = self.has_interaction_sets == 0
            || node.depth == 0
            || node.via == id
            || node.sets.iter().zip(feature.sets).any(|(path, own)| path & own != 0);
        may_interact && self.draw.in_node(place, node.key)
    }

    pub fn ranking(&self, node: &GrowingNode, scale: &Scale) -> Ranking {
        // Beyond this a penalty swamps any sum, and an infinite one would make NaN.
        let in_steps = |penalty: f64, step: f64| (penalty / step).min(1e30) as f32;
        let per_weight = scale.h_step / scale.g_step;
        let leaf = Rough {
            lambda: in_steps(self.lambda, scale.h_step),
            alpha: in_steps(self.alpha, scale.g_step),
            lower: (node.lower * per_weight) as f32,
            upper: (node.upper * per_weight) as f32,
        };
        let least_h =
            (self.min_child_weight / scale.h_step).max(self.min_child_samples * scale.row_h);
        let least_h = (least_h.min(9e18).ceil() as i64).max(1);
        // The best of 2^b chance splits scores about 2 ln(2) b times the dispersion.
        let per_bit = (2.0 * LN_2 * self.cat_penalty * scale.dispersion).min(1e30) as f32;
        Ranking { leaf, total: node.sum, least_h, per_bit, bounded: self.is_bounded() }
    }

    /// Makes `candidate` the node's best split.
    pub fn adopt(
        &self,
        node: &mut GrowingNode,
        id: FeatureId,
        feature: &FeatureRules,
        candidate: &Candidate,
        scale: &Scale,
    ) {
        let (left, right) = (candidate.left_sum, node.sum - candidate.left_sum);
        let score = |sum| self.weigh(node, sum, scale).1;
        let gain = score(left) + score(right) - score(node.sum);
        node.gain = if gain >= self.gamma { gain } else { 0.0 };
        node.rank = rank(candidate, id);
        node.feature = id;
        node.categorical = feature.categorical;
        node.left_sum = left;
        node.last_left = candidate.last_left;
        node.missing_left = match candidate.has_missing {
            1 => candidate.missing_left,
            _ => (left.h > right.h).into(),
        };
    }

    /// The children of the best split. The lighter one's histogram is built in `slot`; the other's
    /// takes the parent's place.
    pub fn children(
        &self,
        parent: &GrowingNode,
        feature: &FeatureRules,
        slot: u32,
        scale: &Scale,
    ) -> [GrowingNode; 2] {
        let sums = [parent.left_sum, parent.sum - parent.left_sum];
        let middle =
            0.5 * (self.weigh(parent, sums[0], scale).0 + self.weigh(parent, sums[1], scale).0);
        let monotone = feature.monotone_at(parent.last_left);
        let lighter = usize::from(sums[1].h < sums[0].h);
        [0, 1].map(|side| {
            let is_above = if side == 1 { monotone } else { -monotone };
            let mut child = GrowingNode {
                sum: sums[side],
                sets: std::array::from_fn(|word| parent.sets[word] & feature.sets[word]),
                lower: if is_above > 0 { middle } else { parent.lower },
                upper: if is_above < 0 { middle } else { parent.upper },
                key: derive(parent.key, side as u64),
                via: parent.feature,
                depth: parent.depth + 1,
                slot: if side == lighter { slot } else { parent.slot },
                built: (side == lighter).into(),
                ..Zeroable::zeroed()
            };
            child.value = self.leaf_value(&child, scale);
            child
        })
    }
}

#[cfg(test)]
crate::shared_with_kernels! { "rules.cuh";
    struct SplitRules {
        eta, min_child_weight, min_child_samples, cat_penalty, lambda, alpha, gamma, max_delta_step,
        draw, max_cat_to_onehot, max_cat_threshold, bounded, has_interaction_sets, extra_trees,
    }
    struct FeatureRules { sets, bins, categorical, monotone, storage }
    struct Candidate { left_sum, last_left, missing_left, has_missing, score }
}
