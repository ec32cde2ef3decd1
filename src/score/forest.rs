//! Trees laid out for following a row's own path.

use std::ops::Range;
use std::sync::OnceLock;

use bytemuck::{Pod, Zeroable};

use super::blocked::BlockedForest;
use super::codes::{Coding, Interval, LeftCodes, in_set};
use super::sliced::SlicedForest;
use crate::error::{Result, bail};
use crate::model::Ensemble;
use crate::model::tree::{NodeKind, Tree, left_share};

const MAX_SLOTS: usize = 1 << 22;
const MAX_DISTANCE: usize = 1 << 24;

/// A node's test and children. From the lowest bit: the span of the codes that go left (16 bits),
/// the lowest of them (1), whether a set decides instead (1), the slot (22), and the distance to the
/// right child (24), which follows the left one. A leaf is all zeros, so it sends every row to itself.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Step(u64);

impl Step {
    const LEAF: Self = Self(0);
    const CATEGORICAL: u64 = 1 << 17;

    #[inline(always)]
    pub fn left_codes(self) -> Interval {
        Interval { low: (self.0 >> 16) as u16 & 1, span: self.0 as u16 }
    }

    #[inline(always)]
    pub fn is_categorical(self) -> bool {
        self.0 & Self::CATEGORICAL != 0
    }

    #[inline(always)]
    pub fn slot(self) -> usize {
        (self.0 >> 18) as usize % MAX_SLOTS
    }

    #[inline(always)]
    pub fn distance(self) -> usize {
        (self.0 >> 40) as usize
    }

    /// The left child of the split `node`.
    #[inline(always)]
    pub fn left(self, node: usize) -> usize {
        node + self.distance() - 1
    }

    #[inline(always)]
    pub fn is_leaf(self) -> bool {
        self.distance() == 0
    }
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Root {
    pub node: u32,
    pub nodes: u32,
    /// How many splits the tree's longest path has.
    pub depth: u32,
    /// The tree's position in the model.
    pub position: u32,
}

/// The trees of each output in turn, in the model's order; a tree's nodes level by level.
#[derive(Debug, Default)]
pub(crate) struct Forest {
    pub coding: Coding,
    pub roots: Vec<Root>,
    /// Where each output's trees start: output `k` owns `roots[starts[k]..starts[k + 1]]`.
    pub starts: Vec<u32>,
    /// By node: its test and children.
    pub steps: Vec<Step>,
    /// By node: a leaf's value, or the cover-weighted mean of the leaves below a split.
    pub values: Vec<f32>,
    /// By node: its id in its tree.
    pub ids: Vec<i32>,
    /// By node: the left child's share of a split's cover.
    pub shares: Vec<f64>,
    /// By node: where a categorical split's set starts in `sets`.
    pub set_starts: Vec<u32>,
    /// The codes that categorical splits send left.
    pub sets: Vec<u32>,
    /// By output: the sum of the trees' cover-weighted means.
    pub means: Vec<f64>,
    /// The most that any output's trees add to a raw score, or take more from it.
    pub reach: f64,
    sliced: OnceLock<SlicedForest>,
    blocked: OnceLock<BlockedForest>,
}

impl Forest {
    pub fn new(ensemble: &Ensemble, trees: &[Tree]) -> Result<Self> {
        let coding = Coding::new(&ensemble.features, trees)?;
        let nodes: usize = trees.iter().map(|tree| tree.nodes.len()).sum();
        let largest = trees.iter().map(|tree| tree.nodes.len()).max().unwrap_or(0);
        if coding.slots.len() > MAX_SLOTS || largest > MAX_DISTANCE || nodes > i32::MAX as usize {
            bail!(
                Format,
                "the model is too large to score: the limits are {MAX_SLOTS} features in use, \
                 {MAX_DISTANCE} nodes in a tree and {} in all",
                i32::MAX
            );
        }
        let mut by_output = vec![Vec::new(); ensemble.outputs()];
        for (position, tree) in trees.iter().enumerate() {
            by_output[tree.output as usize].push(position);
        }
        let mut forest = Self { coding, starts: vec![0], ..Self::default() };
        for positions in by_output {
            let (mut mean, mut reach) = (0.0, 0.0);
            for position in positions {
                let first = forest.steps.len();
                forest.lay_out(&trees[position], position);
                mean += forest.average(first);
                let sizes = forest.values[first..].iter().map(|value| value.abs());
                reach += f64::from(sizes.fold(0.0, f32::max));
            }
            forest.starts.push(forest.roots.len() as u32);
            forest.means.push(mean);
            forest.reach = forest.reach.max(reach);
        }
        Ok(forest)
    }

    fn lay_out(&mut self, tree: &Tree, position: usize) {
        let (first, mut depth, mut level_end) = (self.steps.len(), 0, self.steps.len() + 1);
        self.ids.push(0);
        while let Some(&id) = self.ids.get(self.steps.len()) {
            let node = self.steps.len();
            if node == level_end {
                (depth, level_end) = (depth + 1, self.ids.len());
            }
            let (mut step, mut value, mut share, mut set_start) = (Step::LEAF, 0.0, 0.0, 0);
            match &tree.nodes[id as usize].kind {
                NodeKind::Leaf(leaf) => value = *leaf,
                NodeKind::Split(split) => {
                    let (slot, left_codes) = self.coding.test(split);
                    let test = match left_codes {
                        LeftCodes::Interval(left) => {
                            u64::from(left.span) | u64::from(left.low) << 16
                        }
                        LeftCodes::Set(words) => {
                            set_start = self.sets.len() as u32;
                            self.sets.extend(words);
                            Step::CATEGORICAL
                        }
                    };
                    step = Step(
                        test | (slot as u64) << 18 | ((self.ids.len() + 1 - node) as u64) << 40,
                    );
                    share = left_share(tree, split);
                    self.ids.extend([split.left, split.right].map(|id| id as i32));
                }
            }
            self.steps.push(step);
            self.values.push(value);
            self.shares.push(share);
            self.set_starts.push(set_start);
        }
        let nodes = (self.steps.len() - first) as u32;
        self.roots.push(Root { node: first as u32, nodes, depth, position: position as u32 });
    }

    /// Gives the last tree's splits their values, and returns the root's.
    fn average(&mut self, first: usize) -> f64 {
        let mut means: Vec<f64> = self.values[first..].iter().map(|&value| value.into()).collect();
        for node in (0..means.len()).rev().filter(|node| !self.steps[first + node].is_leaf()) {
            let (left, share) = (self.steps[first + node].left(node), self.shares[first + node]);
            means[node] = share * means[left] + (1.0 - share) * means[left + 1];
            self.values[first + node] = means[node] as f32;
        }
        means[0]
    }

    pub fn outputs(&self) -> usize {
        self.means.len()
    }

    /// The positions in `roots` of an output's trees.
    pub fn trees_of(&self, output: usize) -> Range<usize> {
        self.starts[output] as usize..self.starts[output + 1] as usize
    }

    pub fn roots_of(&self, output: usize) -> &[Root] {
        &self.roots[self.trees_of(output)]
    }

    pub fn sliced(&self) -> &SlicedForest {
        self.sliced.get_or_init(|| SlicedForest::new(self))
    }

    pub fn blocked(&self) -> &BlockedForest {
        self.blocked.get_or_init(|| BlockedForest::new(self))
    }

    pub fn depth(&self) -> usize {
        self.roots.iter().map(|root| root.depth as usize).max().unwrap_or(0)
    }

    pub fn has_categories(&self) -> bool {
        !self.sets.is_empty()
    }

    /// The cell of the feature that the split `node` tests.
    #[inline(always)]
    pub fn cell(&self, node: usize) -> u32 {
        self.coding.slots[self.steps[node].slot()].cell
    }

    /// Where a row goes from `node`, whose step is `step`, if it has `code` in that step's slot.
    /// `CATEGORIES` must be true if the forest has any.
    #[inline(always)]
    pub fn child<const CATEGORIES: bool>(&self, node: usize, step: Step, code: u16) -> usize {
        let mut left = step.left_codes().contains(code);
        if CATEGORIES {
            // Without a branch, which rows would take at random.
            let member =
                in_set(&self.sets, self.set_starts[node], code * u16::from(step.is_categorical()));
            left |= member & step.is_categorical();
        }
        node + step.distance() - usize::from(left)
    }
}

#[cfg(test)]
crate::shared_with_kernels! { "forest.cuh";
    struct Root { node, nodes, depth, position }
    const size_of::<Step>() => "sizeof(Step)";
}
