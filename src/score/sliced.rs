//! The top levels of trees, laid out to route many rows at once with a bit for each row.
//!
//! A table holds, for each slot and code, the set of rows that a split there sends left. It is filled
//! once and serves every tree, so a split costs a few logical operations for all the rows. The sets
//! that go right at each level are the bits of each row's path.

use std::ops::Range;

use super::codes::in_set;
use super::forest::{Forest, Root, Step};

/// The levels that are sliced, so that a path is a byte.
pub(crate) const LEVELS: usize = 8;
pub(crate) const PATHS: usize = 1 << LEVELS;

/// The table's entry for the empty set of rows.
const EMPTY: u32 = 0;

/// A split in the sliced levels. Its children are the next two nodes of its tree that no earlier split has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SlicedSplit {
    /// The split's node, counted from the tree's root.
    pub node: u16,
    /// The two entries of the table whose rows go left.
    pub left: [u32; 2],
}

/// An entry of the table that is made for one categorical split, from those of single categories.
#[derive(Debug)]
pub(crate) struct CategoryUnion {
    /// The entries that are joined, as a range of [`SlicedForest::members`].
    pub members: Range<usize>,
    /// Whether the members go right.
    pub inverted: bool,
}

#[derive(Debug)]
pub(crate) struct SlicedTree {
    /// Where each level's splits start: level `k` owns `splits[levels[k]..levels[k + 1]]`.
    pub levels: [usize; LEVELS + 1],
    /// The tree's unions, which take the table's entries after those of the slots.
    pub unions: Range<usize>,
    /// Where the tree's paths start in [`SlicedForest::nodes`] and [`SlicedForest::values`].
    pub paths: usize,
}

#[derive(Debug, Default)]
pub(crate) struct SlicedForest {
    /// Slot `k` owns the table's entries `entries[k]..entries[k + 1]`, one for each code. An entry has
    /// the rows with that code; a number's also has those with lower codes, unless they are missing.
    pub entries: Vec<usize>,
    /// The trees, in the order of the forest's roots.
    pub trees: Vec<SlicedTree>,
    pub splits: Vec<SlicedSplit>,
    pub unions: Vec<CategoryUnion>,
    pub members: Vec<u32>,
    /// By path, whose bit `k` is set for right at level `k`: where it ends, from the tree's root.
    pub nodes: Vec<u16>,
    /// By path: the value of the node where it ends.
    pub values: Vec<f32>,
}

impl SlicedForest {
    pub fn new(forest: &Forest) -> Self {
        let mut sliced = Self { entries: vec![EMPTY as usize + 1], ..Self::default() };
        for (position, slot) in forest.coding.slots.iter().enumerate() {
            sliced.entries.push(sliced.entries[position] + slot.codes());
        }
        forest.roots.iter().for_each(|root| sliced.add_tree(forest, root));
        // So that any byte may index any tree's paths.
        sliced.nodes.extend([0; PATHS]);
        sliced.values.extend([0.0; PATHS]);
        sliced
    }

    /// How many of the table's entries are not unions.
    pub fn slot_entries(&self) -> usize {
        self.entries[self.entries.len() - 1]
    }

    fn add_tree(&mut self, forest: &Forest, root: &Root) {
        let (first, first_union, paths) = (root.node as usize, self.unions.len(), self.nodes.len());
        self.nodes.resize(paths + (1 << LEVELS.min(root.depth as usize)), 0);
        let (mut levels, mut level) = ([self.splits.len(); LEVELS + 1], vec![(0, 0)]);
        for depth in 0..LEVELS {
            for (node, path) in std::mem::take(&mut level) {
                let step = forest.steps[first + node];
                if step.is_leaf() {
                    continue;
                }
                let left = if step.is_categorical() {
                    self.add_union(forest, first + node);
                    [(self.slot_entries() + self.unions.len() - 1 - first_union) as u32, EMPTY]
                } else {
                    self.left_entries(step)
                };
                self.splits.push(SlicedSplit { node: node as u16, left });
                for (child, path) in
                    [(step.left(node), path), (step.left(node) + 1, path | 1 << depth)]
                {
                    self.nodes[paths + path] = child as u16;
                    level.push((child, path));
                }
            }
            levels[depth + 1] = self.splits.len();
        }
        let values =
            self.nodes[paths..].iter().map(|&node| forest.values[first + usize::from(node)]);
        self.values.extend(values);
        self.trees.push(SlicedTree { levels, unions: first_union..self.unions.len(), paths });
    }

    /// The two entries of the table whose rows a numeric split sends left.
    #[inline(always)]
    pub fn left_entries(&self, step: Step) -> [u32; 2] {
        let (missing, codes) = (self.entries[step.slot()] as u32, step.left_codes());
        let highest = missing + u32::from(codes.low + codes.span - 1);
        [highest, if codes.contains(0) { missing } else { EMPTY }]
    }

    fn add_union(&mut self, forest: &Forest, node: usize) {
        let (start, (members, inverted)) = (self.members.len(), self.smaller_side(forest, node));
        self.members.extend(members);
        self.unions.push(CategoryUnion { members: start..self.members.len(), inverted });
    }

    /// The entries of the side of the categorical split `node` that has fewer, and whether that is the right.
    pub fn smaller_side(&self, forest: &Forest, node: usize) -> (Vec<u32>, bool) {
        let slot = forest.steps[node].slot();
        let (first, codes) = (self.entries[slot], 0..forest.coding.slots[slot].codes());
        let left = |code: &usize| in_set(&forest.sets, forest.set_starts[node], *code as u16);
        let inverted = codes.clone().filter(left).count() > codes.len() / 2;
        let members = codes.filter(|code| left(code) != inverted).map(|code| (first + code) as u32);
        (members.collect(), inverted)
    }
}
