//! The background of interventional SHAP, counted leaf by leaf.
//!
//! A row matters to a leaf only through which of the path's features it fails. Take a row that
//! fails the set B, and a background row that fails A. If the sets meet, no mixture of the two rows
//! reaches the leaf. Otherwise, with `c = |A|! |B|! / (|A| + |B|)!`, each feature of A gains
//! `c / |A|` of the leaf's value and each of B loses `c / |B|`. So a leaf keeps only the distinct
//! sets that the background fails, each with its share of the rows.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytemuck::{Pod, Zeroable};

use super::walks::{Fork, Walks};
use crate::error::{Result, bail};
use crate::job::Cancel;
use crate::parallel::try_map;
use crate::score::forest::Forest;
use crate::score::tiles::{TILE_ROWS, Tiles};

/// The most distinct features on a path: a bit each.
pub(crate) const MAX_FEATURES: usize = 64;

/// The most patterns and turns in all.
const MAX_ENTRIES: usize = 1 << 27;

/// Paths of up to this many features count their patterns in a table.
const TABLED_FEATURES: usize = 10;

/// A fork on a leaf's path.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Turn {
    pub fork: u32,
    /// The feature's position among the path's.
    pub bit: u16,
    /// 0 if the path takes the first branch, else 1.
    pub branch: u16,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Pattern {
    /// The path's features that these background rows fail.
    pub failed: u64,
    /// These rows' share of the background.
    pub share: f32,
    /// The share over the number of features failed, or 0 if there is none.
    pub share_each: f32,
}

/// A leaf, with its path and its background. Each range is a start and an end in its tree's arrays.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct CountedLeaf {
    pub value: f32,
    pub turns: [u32; 2],
    /// The cells of the path's features, by bit.
    pub cells: [u32; 2],
    pub patterns: [u32; 2],
}

#[derive(Debug, Default)]
pub(crate) struct CountedTree {
    pub leaves: Vec<CountedLeaf>,
    pub turns: Vec<Turn>,
    pub cells: Vec<u32>,
    pub patterns: Vec<Pattern>,
    /// The background's mean score.
    mean: f64,
}

#[derive(Debug)]
pub(crate) struct Background {
    /// The counted trees of each explained output.
    pub trees: Vec<Vec<CountedTree>>,
    /// The weight `c` of the module's formula, by |A| and then |B|.
    pub weights: Vec<[f32; MAX_FEATURES + 1]>,
}

/// The codes of the background's rows.
struct BackgroundCodes {
    rows: usize,
    tiles: Vec<Vec<[u16; TILE_ROWS]>>,
}

impl Background {
    pub fn new(
        forest: &Forest,
        walks: &Walks,
        outputs: Range<usize>,
        tiles: Tiles,
        cancel: &Cancel,
    ) -> Result<Self> {
        let codes = &BackgroundCodes { rows: tiles.rows(), tiles: tiles.all() };
        let entries = AtomicUsize::new(0);
        let count = |tree: usize| {
            let mut counter = PatternCounter::new(walks, codes, &entries, cancel);
            if walks.trees[tree].is_empty() {
                counter.tree.mean = forest.values[forest.roots[tree].node as usize].into();
            } else {
                counter.count(walks.trees[tree].start)?;
            }
            Ok(counter.tree)
        };
        let trees = outputs.map(|output| try_map(forest.trees_of(output), true, count));
        let weight = |a, b| (1..=b).map(|i| i as f64 / (a + i) as f64).product::<f64>() as f32;
        Ok(Self {
            trees: trees.collect::<Result<_>>()?,
            weights: (0..=MAX_FEATURES).map(|a| std::array::from_fn(|b| weight(a, b))).collect(),
        })
    }

    /// By explained output: the background's mean sum of leaves.
    pub fn means(&self) -> Vec<f64> {
        self.trees.iter().map(|trees| trees.iter().map(|tree| tree.mean).sum()).collect()
    }

    /// How many patterns each row is compared with.
    pub fn patterns(&self) -> usize {
        self.trees.iter().flatten().map(|tree| tree.patterns.len()).sum()
    }
}

/// Takes the background down one tree.
struct PatternCounter<'a> {
    walks: &'a Walks,
    codes: &'a BackgroundCodes,
    entries: &'a AtomicUsize,
    cancel: &'a Cancel,
    turns: Vec<Turn>,
    cells: Vec<u32>,
    /// By background row: the path's features that it fails.
    failed: Vec<u64>,
    tree: CountedTree,
}

impl<'a> PatternCounter<'a> {
    fn new(
        walks: &'a Walks,
        codes: &'a BackgroundCodes,
        entries: &'a AtomicUsize,
        cancel: &'a Cancel,
    ) -> Self {
        let (turns, cells, tree) = Default::default();
        Self { walks, codes, entries, cancel, turns, cells, failed: vec![0; codes.rows], tree }
    }

    /// Counts the leaves below a fork, and returns the fork after them.
    fn count(&mut self, position: usize) -> Result<usize> {
        let (fork, known) = (&self.walks.forks[position], self.cells.len());
        let bit = self.cells.iter().position(|&cell| cell == fork.cell).unwrap_or(known);
        if bit == MAX_FEATURES {
            bail!(
                Parameter,
                "a path tests over {MAX_FEATURES} features, the most that interventional SHAP \
                 takes: use the method 'shap'"
            );
        }
        self.cells.extend((bit == known).then_some(fork.cell));
        let (above, first) = (self.failed.clone(), self.takes_first(fork));
        let mut next = position + 1;
        for branch in 0..2 {
            for ((failed, above), &first) in self.failed.iter_mut().zip(&above).zip(&first) {
                *failed = above | u64::from(first != (branch == 0)) << bit;
            }
            self.turns.push(Turn { fork: position as u32, bit: bit as u16, branch: branch as u16 });
            if fork.forks()[branch] {
                next = self.count(next)?;
            } else {
                self.add_leaf(fork.leaves[branch])?;
            }
            self.turns.pop();
        }
        self.cells.truncate(known);
        Ok(next)
    }

    fn takes_first(&self, fork: &Fork) -> Vec<bool> {
        let tiles = self.codes.tiles.iter().map(|slots| &slots[fork.slot as usize]);
        let first: Vec<[u32; TILE_ROWS]> =
            tiles.map(|codes| fork.takes_first(&self.walks.sets, codes)).collect();
        first.as_flattened().iter().map(|&mask| mask != 0).collect()
    }

    fn add_leaf(&mut self, value: f32) -> Result<()> {
        self.cancel.check()?;
        let counts: Vec<(u64, usize)> = if self.cells.len() <= TABLED_FEATURES {
            let mut table = vec![0; 1 << self.cells.len()];
            self.failed.iter().for_each(|&failed| table[failed as usize] += 1);
            (0..).zip(table).filter(|&(_, count)| count > 0).collect()
        } else {
            self.failed.sort_unstable();
            self.failed.chunk_by(u64::eq).map(|same| (same[0], same.len())).collect()
        };
        let added = counts.len() + self.turns.len();
        if self.entries.fetch_add(added, Ordering::Relaxed) + added > MAX_ENTRIES {
            bail!(
                Parameter,
                "the background of {} rows is too large for these trees: use a sample of it",
                self.failed.len()
            );
        }
        let (tree, rows) = (&mut self.tree, self.failed.len() as f64);
        if let Some((0, arrived)) = counts.first() {
            tree.mean += f64::from(value) * *arrived as f64 / rows;
        }
        let patterns = counts.into_iter().map(|(failed, count)| {
            let share = (count as f64 / rows) as f32;
            let share_each = if failed == 0 { 0.0 } else { share / failed.count_ones() as f32 };
            Pattern { failed, share, share_each }
        });
        tree.leaves.push(CountedLeaf {
            value,
            turns: append(&mut tree.turns, self.turns.iter().copied()),
            cells: append(&mut tree.cells, self.cells.iter().copied()),
            patterns: append(&mut tree.patterns, patterns),
        });
        Ok(())
    }
}

fn append<T>(all: &mut Vec<T>, more: impl Iterator<Item = T>) -> [u32; 2] {
    let start = all.len() as u32;
    all.extend(more);
    [start, all.len() as u32]
}

#[cfg(test)]
crate::shared_with_kernels! { "interventional.cu";
    struct Turn { fork, bit, branch }
    struct Pattern { failed, share, share_each }
    struct CountedLeaf { value, turns, cells, patterns }
    const MAX_FEATURES => "MAX_FEATURES";
}
