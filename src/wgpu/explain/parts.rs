//! Trees cut into parts that a thread can walk without a stack, and in a bounded time.
//!
//! SHAP values are linear in the leaves, so a tree is the sum of its parts: each short subtree, and
//! each leaf that is in none, with the edges that lead to it and with zero for every other leaf.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::score::shap::walks::{POINTS, Pass, Walks};
use crate::wgpu::runtime::Group;

/// A workgroup visits about this many forks. Groups round their sums, so they must depend on the
/// model alone.
const GROUP_FORKS: usize = 1024;

/// One pass of the quadrature over one part of a tree.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct TreePart {
    points: [f32; POINTS],
    weights: [f32; POINTS],
    extent: PartExtent,
}

/// The forks of a part of a tree, and the edges that lead to it from the root.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct PartExtent {
    first_fork: u32,
    /// The count of forks. If 0, the part is the second leaf of `first_fork`.
    forks: u32,
    first_edge: u32,
    end_edge: u32,
}

impl TreePart {
    /// The forks and edges that a row visits in this part. An edge is visited on the way down, and
    /// again to be credited.
    fn visits(&self) -> usize {
        (self.extent.forks + 2 * (self.extent.end_edge - self.extent.first_edge)) as usize
    }
}

/// The parts of all explained trees, and their division among workgroups.
#[derive(Default)]
pub(super) struct TreeParts {
    pub parts: Vec<TreePart>,
    /// Twice a fork's position, plus 1 for its second branch.
    pub edges: Vec<u32>,
    pub groups: Vec<Group>,
}

impl TreeParts {
    pub fn new(walks: &Walks, outputs: Range<usize>) -> Self {
        let mut all = Self::default();
        for (output, passes) in walks.passes[outputs].iter().enumerate() {
            let first = all.parts.len();
            for passes in passes.chunk_by(|a, b| a.first_fork == b.first_fork) {
                let extents = all.divide(walks, &passes[0]);
                for &Pass { points, weights, .. } in passes {
                    all.parts.extend(extents.iter().map(|&extent| TreePart {
                        points,
                        weights,
                        extent,
                    }));
                }
            }
            let costs = all.parts[first..].iter().map(TreePart::visits);
            all.groups.extend(Group::cut(output, first, costs, GROUP_FORKS));
        }
        all
    }

    /// The parts of the tree that `pass` walks.
    fn divide(&mut self, walks: &Walks, pass: &Pass) -> Vec<PartExtent> {
        let (mut extents, mut path, mut position) = (Vec::new(), Vec::new(), pass.first_fork);
        let mut add = |first_fork, forks, path: &[u32]| {
            let first_edge = self.edges.len() as u32;
            self.edges.extend(path);
            extents.push(PartExtent {
                first_fork,
                forks,
                first_edge,
                end_edge: self.edges.len() as u32,
            });
        };
        while position < pass.end_fork {
            let fork = &walks.forks[position as usize];
            path.truncate(fork.depth());
            if let Some(edge) = path.last_mut() {
                *edge |= u32::from(position != *edge / 2 + 1);
            }
            if fork.short_forks() > 0 {
                add(position, fork.short_forks(), &path);
                position += fork.short_forks();
                continue;
            }
            if !fork.forks()[1] {
                add(position, 0, &[&path[..], &[2 * position + 1]].concat());
            }
            path.push(2 * position);
            position += 1;
        }
        extents
    }

    /// The forks and edges that a row visits.
    pub fn visits(&self) -> usize {
        self.parts.iter().map(TreePart::visits).sum()
    }
}
