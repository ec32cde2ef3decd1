//! Trees laid out for exact SHAP, in which every row visits every split in the same order.
//!
//! Let each feature be known with probability `t`. A row then takes a split's first branch with
//! probability `p = share + lean * known`, where:
//! - `share` is that branch's share of the cover;
//! - `lean` is `1 - share` if the row's value takes that branch and `-share` if not, or 0 if the
//!   row has already left the path at a split on the same feature;
//! - `known = t / (cover * (1 - t) + t)` is the chance that the feature is known, given that the
//!   path was followed, and `cover` the product of the shares of the feature's earlier branches.
//!
//! A feature's SHAP value is the integral over `t` of the expected score's derivative by the
//! feature's own `t`. Going down, a walk carries the chance `reach` of coming to a split; coming
//! up, the expected score of each branch. The split adds to its feature
//! `reach * (first score - second score) * lean * cover * (known / t)^2`.
//!
//! With `d` distinct features on a path this is a polynomial of degree below `d`, so `d / 2`
//! Gauss-Legendre points are exact. A pass over a tree takes four of them.

use std::collections::HashMap;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::quadrature::gauss_legendre;
use crate::error::{Result, bail};
use crate::score::codes::{Interval, in_set};
use crate::score::forest::{Forest, Root};

/// The quadrature points in a pass.
pub(crate) const POINTS: usize = 4;

/// The deepest tree that can be explained exactly.
const MAX_DEPTH: usize = 1 << 10;

/// A subtree of at most this many levels is short.
pub(crate) const SHORT_HEIGHT: usize = 8;

/// A split as a walk visits it, called a fork. Its first branch is the taller one, so that is a leaf
/// only if both are.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Fork {
    pub slot: u32,
    pub cell: u32,
    /// The codes that take the first branch: where their set starts, or an interval's span and, in
    /// the high half, its lowest code negated.
    test: u32,
    /// From the lowest bit: [`Self::previous`] (10 bits), [`Self::depth`] (10), the forks in this
    /// subtree if it is short and otherwise 0 (8), and two flags.
    shape: u32,
    pub share: f32,
    pub cover: f32,
    /// The branches' values, where they are leaves.
    pub leaves: [f32; 2],
}

impl Fork {
    const SECOND_FORKS: u32 = 1 << 28;
    const CATEGORICAL: u32 = 1 << 29;

    /// The depth of the nearest fork above on the same feature, or this one's own if there is none.
    #[inline(always)]
    pub fn previous(&self) -> usize {
        self.shape as usize % MAX_DEPTH
    }

    #[inline(always)]
    pub fn depth(&self) -> usize {
        (self.shape >> 10) as usize % MAX_DEPTH
    }

    /// The forks in this subtree if it is short, and otherwise 0.
    #[inline(always)]
    pub fn short_forks(&self) -> u32 {
        self.shape >> 20 & 0xff
    }

    /// Whether each branch leads to another fork.
    #[inline(always)]
    pub fn forks(&self) -> [bool; 2] {
        [self.short_forks() != 1, self.shape & Self::SECOND_FORKS != 0]
    }

    /// For each of `codes`: all ones if it takes the first branch, else zero.
    #[inline(always)]
    pub fn takes_first<const N: usize>(&self, sets: &[u32], codes: &[u16; N]) -> [u32; N] {
        let mut first = [0; N];
        if self.shape & Self::CATEGORICAL != 0 {
            for lane in 0..N {
                first[lane] = u32::from(in_set(sets, self.test, codes[lane])).wrapping_neg();
            }
        } else {
            let low = ((self.test >> 16) as u16).wrapping_neg();
            let interval = Interval { low, span: self.test as u16 };
            for lane in 0..N {
                first[lane] = u32::from(interval.contains(codes[lane])).wrapping_neg();
            }
        }
        first
    }
}

/// One walk over a tree.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Pass {
    pub points: [f32; POINTS],
    /// The quadrature's weights, over the squares of the points.
    pub weights: [f32; POINTS],
    pub first_fork: u32,
    pub end_fork: u32,
}

#[derive(Debug, Default)]
pub(crate) struct Walks {
    /// The forks, tree by tree; in a tree, a fork, its first branch, then its second.
    pub forks: Vec<Fork>,
    /// The codes that take the first branch of categorical forks.
    pub sets: Vec<u32>,
    /// By the forest's root: the tree's forks.
    pub trees: Vec<Range<usize>>,
    /// Each output's passes.
    pub passes: Vec<Vec<Pass>>,
}

/// A fork's place in its tree.
struct ForkPosition {
    node: usize,
    depth: usize,
    /// The share of the branch that leads here.
    share: f64,
}

/// A fork on the path to the one at hand.
struct Ancestor {
    cell: u32,
    cover: f64,
    /// The share of the branch that the path takes.
    share: f64,
    distinct_features: usize,
}

impl Walks {
    pub fn new(forest: &Forest) -> Result<Self> {
        if forest.depth() > MAX_DEPTH {
            bail!(
                Parameter,
                "a tree has depth {}, and exact explanations stop at {MAX_DEPTH}: use the method \
                 'approximate'",
                forest.depth()
            );
        }
        let (mut walks, mut rules) = (Self::default(), HashMap::new());
        for output in 0..forest.outputs() {
            let mut passes = Vec::new();
            for root in forest.roots_of(output) {
                let first_fork = walks.forks.len();
                let points = walks.lay_out(forest, root).div_ceil(2).next_multiple_of(POINTS);
                let rule = rules.entry(points).or_insert_with(|| gauss_legendre(points));
                passes.extend(rule.as_chunks::<POINTS>().0.iter().map(|part| Pass {
                    points: part.map(|(point, _)| point as f32),
                    weights: part.map(|(point, weight)| (weight / (point * point)) as f32),
                    first_fork: first_fork as u32,
                    end_fork: walks.forks.len() as u32,
                }));
                walks.trees.push(first_fork..walks.forks.len());
            }
            walks.passes.push(passes);
        }
        Ok(walks)
    }

    /// Appends a tree's forks, and returns the most distinct features on a path.
    fn lay_out(&mut self, forest: &Forest, root: &Root) -> usize {
        let first_node = root.node as usize;
        let subtrees = measure(forest, root);
        let (mut path, mut most) = (Vec::<Ancestor>::new(), 0);
        let mut waiting = vec![ForkPosition { node: first_node, depth: 0, share: 1.0 }];
        while let Some(ForkPosition { node, depth, share }) = waiting.pop() {
            let step = forest.steps[node];
            if step.is_leaf() {
                continue;
            }
            path.truncate(depth);
            if let Some(parent) = path.last_mut() {
                parent.share = share;
            }
            let cell = forest.cell(node);
            let previous = path.iter().rposition(|above| above.cell == cell);
            let cover = previous.map_or(1.0, |depth| path[depth].cover * path[depth].share);
            let distinct_features = path.last().map_or(0, |parent| parent.distinct_features)
                + usize::from(previous.is_none());
            path.push(Ancestor { cell, cover, share: 1.0, distinct_features });
            most = most.max(distinct_features);

            let (left, left_share) = (step.left(node), forest.shares[node]);
            let mut branches = [(left, left_share), (left + 1, 1.0 - left_share)];
            let swapped = subtrees[left + 1 - first_node].0 > subtrees[left - first_node].0;
            branches.rotate_left(usize::from(swapped));
            let (height, forks) = subtrees[node - first_node];
            let short_forks = if height <= SHORT_HEIGHT { forks } else { 0 };
            let shape = (previous.unwrap_or(depth) | depth << 10 | short_forks << 20) as u32
                | (Fork::SECOND_FORKS * u32::from(!forest.steps[branches[1].0].is_leaf()))
                | (Fork::CATEGORICAL * u32::from(step.is_categorical()));
            let test = self.test(forest, node, swapped);
            self.forks.push(Fork {
                slot: step.slot() as u32,
                cell,
                test,
                shape,
                share: branches[0].1 as f32,
                cover: cover as f32,
                leaves: branches.map(|(child, _)| forest.values[child]),
            });
            let places =
                branches.map(|(node, share)| ForkPosition { node, depth: depth + 1, share });
            waiting.extend(places.into_iter().rev());
        }
        most
    }

    fn test(&mut self, forest: &Forest, node: usize, swapped: bool) -> u32 {
        let step = forest.steps[node];
        if step.is_categorical() {
            let (start, words) = (self.sets.len(), forest.coding.slots[step.slot()].set_words());
            let left = &forest.sets[forest.set_starts[node] as usize..][..words];
            self.sets.extend(left.iter().map(|&word| if swapped { !word } else { word }));
            return start as u32;
        }
        let first = if swapped { step.left_codes().complement() } else { step.left_codes() };
        u32::from(first.low.wrapping_neg()) << 16 | u32::from(first.span)
    }

    /// The forks that explaining these outputs visits, for each row.
    pub fn visits(&self, outputs: Range<usize>) -> usize {
        self.passes[outputs].iter().flatten().map(Pass::forks).sum()
    }
}

impl Pass {
    pub fn forks(&self) -> usize {
        (self.end_fork - self.first_fork) as usize
    }
}

/// By a tree's node: the levels of splits in its subtree, and their number.
fn measure(forest: &Forest, root: &Root) -> Vec<(usize, usize)> {
    let steps = &forest.steps[root.node as usize..][..root.nodes as usize];
    let mut subtrees = vec![(0, 0); steps.len()];
    for (node, step) in steps.iter().enumerate().rev().filter(|(_, step)| !step.is_leaf()) {
        let (left, right) = (subtrees[step.left(node)], subtrees[step.left(node) + 1]);
        subtrees[node] = (1 + left.0.max(right.0), 1 + left.1 + right.1);
    }
    subtrees
}

#[cfg(test)]
crate::shared_with_kernels! { "shap.cu";
    struct Fork {
        slot as "test.slot", cell as "test.cell", test as "test.test", shape as "test.shape",
        share as "values.share", cover as "values.cover", leaves as "values.first_leaf",
    }
    struct Pass { points, weights, first_fork, end_fork }
    const POINTS => "sizeof(Curve) / sizeof(float)";
}
