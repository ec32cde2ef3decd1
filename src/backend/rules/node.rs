//! A tree while it grows, in the form that the host and the kernels share (kernels/cuda/rules.cuh).
//!
//! Nodes are numbered as they are made, level by level: the root is 0, and pair `p` of siblings is
//! `2p - 1` and `2p`.

use bytemuck::{Pod, Zeroable};

use super::rounding::{Scale, Sums};
use crate::data::cuts::Bin;
use crate::data::feature::FeatureId;
use crate::params::tree::MAX_INTERACTION_SETS;

pub(crate) type NodeId = u32;

/// A bit for each interaction constraint.
pub(crate) type InteractionSets = [u64; MAX_INTERACTION_SETS / 64];

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct GrowingNode {
    pub sum: Sums,
    /// The left side of the best split.
    pub left_sum: Sums,
    /// The interaction constraints that hold every feature on the way here.
    pub sets: InteractionSets,
    /// The range of the node's weight.
    pub lower: f64,
    pub upper: f64,
    /// The best split's, or 0 if there is none worth making.
    pub gain: f64,
    /// Keys the node's random draws. It depends on the path alone, not on the order of growth.
    pub key: u64,
    /// The best split's [`rank`](super::split::rank) so far, or 0.
    pub rank: u64,
    pub feature: FeatureId,
    /// Of a numeric split, the last bin that goes left.
    pub last_left: u32,
    pub missing_left: u32,
    /// The left child, or 0 for a leaf.
    pub left: NodeId,
    /// The feature that the parent splits on.
    pub via: FeatureId,
    pub depth: u32,
    /// Where the node's histogram is kept.
    pub slot: u32,
    /// 1 if the histogram is built from rows; 0 if it is the parent's less the sibling's.
    pub built: u32,
    /// The node's value as a leaf.
    pub value: f32,
    pub categorical: u32,
}

impl GrowingNode {
    /// `set` is the node's words in [`GrownTree::sets`].
    #[inline]
    pub fn goes_left(&self, bin: Bin, set: &[u32]) -> bool {
        match bin.checked_sub(1).map(usize::from) {
            None => self.missing_left == 1,
            Some(code) if self.categorical == 1 => set[code / 32] >> (code % 32) & 1 == 1,
            Some(_) => u32::from(bin) <= self.last_left,
        }
    }
}

/// The nodes of one level.
pub(crate) struct Frontier {
    /// The number of the first.
    pub first: usize,
    pub nodes: Vec<GrowingNode>,
    /// Their part of [`GrownTree::sets`].
    pub sets: Vec<u32>,
}

/// What a back end hands back.
#[derive(Debug)]
pub(crate) struct GrownTree {
    pub scale: Scale,
    pub nodes: Vec<GrowingNode>,
    /// For each node, [`GrowRules::set_words`](super::split::GrowRules) words: the categories that go left.
    pub sets: Vec<u32>,
}

#[cfg(test)]
crate::shared_with_kernels! { "rules.cuh";
    struct GrowingNode {
        sum, left_sum, sets, lower, upper, gain, key, rank, feature, last_left, missing_left, left,
        via, depth, slot, built, value, categorical,
    }
}
