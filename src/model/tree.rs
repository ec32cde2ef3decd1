//! One decision tree.

use crate::data::feature::FeatureId;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Tree {
    /// The output that the leaves add to.
    pub output: u32,
    /// The root is first. A node's position is its id.
    pub nodes: Vec<Node>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Node {
    /// The sum of the hessians of the training rows that came here.
    pub cover: f64,
    pub kind: NodeKind,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum NodeKind {
    Leaf(f32),
    Split(Split),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Split {
    pub feature: FeatureId,
    pub rule: Rule,
    pub missing_left: bool,
    pub left: u32,
    pub right: u32,
    pub gain: f64,
}

/// Which of the values that are present go left.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Rule {
    /// The values below the threshold go left.
    Below(f64),
    /// The categories in the set.
    In(CategorySet),
}

/// Category codes, as bits: code `c` is bit `c % 32` of word `c / 32`. The last word is not zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct CategorySet(Vec<u32>);

impl CategorySet {
    pub fn from_words(words: &[u32]) -> Self {
        let used = words.iter().rposition(|&word| word != 0).map_or(0, |last| last + 1);
        Self(words[..used].to_vec())
    }

    pub fn words(&self) -> &[u32] {
        &self.0
    }

    #[inline]
    pub fn contains(&self, code: u32) -> bool {
        self.0.get(code as usize / 32).is_some_and(|word| word >> (code % 32) & 1 == 1)
    }

    pub fn codes(&self) -> impl Iterator<Item = u32> {
        (0..self.0.len() as u32 * 32).filter(|&code| self.contains(code))
    }
}

impl FromIterator<u32> for CategorySet {
    fn from_iter<I: IntoIterator<Item = u32>>(codes: I) -> Self {
        let mut words = Vec::new();
        for code in codes {
            let word = code as usize / 32;
            words.resize(words.len().max(word + 1), 0);
            words[word] |= 1 << (code % 32);
        }
        Self(words)
    }
}

impl Split {
    /// `value` is a number or a category's code, and NaN if missing.
    #[inline]
    pub fn goes_left(&self, value: f64) -> bool {
        match &self.rule {
            _ if value.is_nan() => self.missing_left,
            Rule::Below(threshold) => value < *threshold,
            Rule::In(set) => set.contains(value as u32),
        }
    }
}

/// The left child's share of the cover below `split`, which is one of `tree`. Without any, it is a half.
pub(crate) fn left_share(tree: &Tree, split: &Split) -> f64 {
    let [left, right] = [split.left, split.right].map(|id| tree.nodes[id as usize].cover.max(0.0));
    Some(left / (left + right)).filter(|share| !share.is_nan()).unwrap_or(0.5)
}

impl Node {
    pub fn split(&self) -> Option<&Split> {
        match &self.kind {
            NodeKind::Leaf(_) => None,
            NodeKind::Split(split) => Some(split),
        }
    }
}

impl Tree {
    pub fn splits(&self) -> impl Iterator<Item = &Split> {
        self.nodes.iter().filter_map(Node::split)
    }

    /// The id and the value of the leaf that a row reaches: what the back ends are tested against.
    #[cfg(test)]
    pub fn leaf(&self, value_of: impl Fn(FeatureId) -> f64) -> (u32, f32) {
        let mut id = 0;
        loop {
            match &self.nodes[id as usize].kind {
                NodeKind::Leaf(value) => return (id, *value),
                NodeKind::Split(split) if split.goes_left(value_of(split.feature)) => {
                    id = split.left
                }
                NodeKind::Split(split) => id = split.right,
            }
        }
    }
}
