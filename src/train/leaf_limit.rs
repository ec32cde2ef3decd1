//! Growing to `max_leaves`.
//!
//! Splitting one leaf at a time would take a pass over the rows for each. So the back end grows a
//! level at a time, splitting every node that could still be among those taken, and the order of
//! taking is replayed here. Deeper nodes only ever push others back, so none is missed; the splits
//! that fall out of the final order are undone.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::backend::rules::node::NodeId;
use crate::params::tree::GrowPolicy;

pub(super) struct LeafLimit {
    policy: GrowPolicy,
    splits: usize,
    /// By node, for those that have been searched: the gain, and the left child if it was made.
    nodes: Vec<(f64, Option<usize>)>,
    /// The nodes made, the frontier included.
    made: usize,
}

impl LeafLimit {
    pub fn new(policy: GrowPolicy, max_leaves: usize) -> Self {
        Self { policy, splits: max_leaves.saturating_sub(1), nodes: Vec::new(), made: 1 }
    }

    /// Which of the frontier's nodes, whose best splits have these gains, to split.
    pub fn choose(&mut self, gains: &[f64]) -> Vec<bool> {
        let first = self.nodes.len();
        self.nodes.extend(gains.iter().map(|&gain| (gain, None)));
        let chosen = self.taken()[first..].to_vec();
        for ((_, left), _) in
            self.nodes[first..].iter_mut().zip(&chosen).filter(|(_, chosen)| **chosen)
        {
            *left = Some(self.made);
            self.made += 2;
        }
        chosen
    }

    /// By searched node: whether the policy splits it, if no node but these could be.
    fn taken(&self) -> Vec<bool> {
        let mut taken = vec![false; self.nodes.len()];
        let entry = |node: usize| {
            let &(gain, _) = self.nodes.get(node).filter(|(gain, _)| *gain > 0.0)?;
            // Positive numbers order as their bits do.
            let priority = if self.policy == GrowPolicy::Lossguide { gain.to_bits() } else { 0 };
            Some((priority, Reverse(node)))
        };
        let mut leaves: BinaryHeap<_> = entry(0).into_iter().collect();
        for _ in 0..self.splits {
            let Some((_, Reverse(node))) = leaves.pop() else { break };
            taken[node] = true;
            if let Some(left) = self.nodes[node].1 {
                leaves.extend([left, left + 1].into_iter().filter_map(entry));
            }
        }
        taken
    }

    /// By node: itself, or the ancestor that is a leaf of the final tree.
    pub fn leaf_redirects(&self) -> Vec<NodeId> {
        let taken = self.taken();
        let mut leaf_redirects: Vec<_> = (0..self.made as NodeId).collect();
        for (node, &(_, left)) in self.nodes.iter().enumerate() {
            if let Some(left) = left.filter(|_| !taken[node]) {
                let leaf = leaf_redirects[node];
                leaf_redirects[left..left + 2].fill(leaf);
            }
        }
        leaf_redirects
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deeper_split_with_more_gain_undoes_a_shallow_one() {
        let mut limit = LeafLimit::new(GrowPolicy::Lossguide, 4);
        assert_eq!(limit.choose(&[9.0]), [true]);
        assert_eq!(limit.choose(&[1.0, 5.0]), [true, true]);
        assert_eq!(limit.choose(&[8.0, 0.0, 2.0, 3.0]), [false, false, false, true]);
        assert_eq!(limit.choose(&[7.0, 7.0]), [false, false]);
        assert_eq!(limit.leaf_redirects(), [0, 1, 2, 1, 1, 5, 6, 7, 8]);
    }

    #[test]
    fn depthwise_takes_the_nodes_in_order() {
        let mut limit = LeafLimit::new(GrowPolicy::Depthwise, 3);
        assert_eq!(limit.choose(&[9.0]), [true]);
        assert_eq!(limit.choose(&[1.0, 5.0]), [true, false]);
    }
}
