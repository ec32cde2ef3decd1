//! The pairs of features that can interact: those that meet on a path.
//!
//! A pair's effect integrates the expected score's derivative by both features. So what a fork adds
//! to its feature in a walk, it also adds to its pair with each fork above it, times the derivative
//! of the logarithm of that fork's branch probability. A main effect is the SHAP value less half of
//! each of the feature's pairs, for SHAP and Shapley-Taylor interactions alike.

use foldhash::{HashMap, HashMapExt};

use super::walks::Walks;
use crate::data::feature::FeatureId;
use crate::error::{Result, bail};
use crate::score::forest::Forest;

/// The most entries in [`FeaturePairs::links`].
const MAX_LINKS: usize = 1 << 29;

#[derive(Debug)]
pub(crate) struct FeaturePairs {
    /// The pair of features of each cell, ascending, with the earlier feature first.
    pub features: Vec<(FeatureId, FeatureId)>,
    /// For each fork, the cell of its pair with each fork on its path, from the root to itself.
    pub links: Vec<u32>,
    /// By fork: where its links start.
    pub starts: Vec<u32>,
}

impl FeaturePairs {
    pub fn new(forest: &Forest, walks: &Walks) -> Result<Self> {
        let count: usize = walks.forks.iter().map(|fork| fork.depth() + 1).sum();
        if count > MAX_LINKS {
            bail!(
                Parameter,
                "the trees have {count} pairs of splits on a path, and interactions stop at \
                 {MAX_LINKS}: use fewer rounds"
            );
        }
        let (mut links, mut starts) = (Vec::with_capacity(count), Vec::new());
        let (mut path, mut arrivals) = (Vec::new(), HashMap::new());
        for fork in &walks.forks {
            let feature = forest.coding.features[fork.cell as usize];
            path.truncate(fork.depth());
            path.push(feature);
            starts.push(links.len() as u32);
            links.extend(path.iter().map(|&other| {
                let next = arrivals.len() as u32;
                *arrivals.entry((feature.min(other), feature.max(other))).or_insert(next)
            }));
        }
        let mut sorted: Vec<_> = arrivals.into_iter().collect();
        sorted.sort_unstable();
        let mut cells = vec![0; sorted.len()];
        for (cell, (_, arrival)) in sorted.iter().enumerate() {
            cells[*arrival as usize] = cell as u32;
        }
        links.iter_mut().for_each(|link| *link = cells[*link as usize]);
        Ok(Self { features: sorted.into_iter().map(|(pair, _)| pair).collect(), links, starts })
    }
}

/// How many unordered pairs `features` features make, with themselves too.
pub(crate) fn triangle(features: usize) -> usize {
    features * (features + 1) / 2
}

/// The position of a pair in the order (0, 0), (0, 1), ..., (1, 1), (1, 2), ...
pub(crate) fn position((first, second): (FeatureId, FeatureId), features: usize) -> usize {
    triangle(features) - triangle(features - first as usize) + (second - first) as usize
}
