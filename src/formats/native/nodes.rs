//! The trees of a model file: an array for each attribute, running through all trees.

use super::{FileReader, FileWriter, damaged};
use crate::error::Result;
use crate::model::tree::{CategorySet, Node, NodeKind, Rule, Split, Tree};
use crate::model::validate::{MAX_NODES, check_limit};

/// The bits of a node's kind. A leaf has none.
const NUMERIC: u8 = 1;
const CATEGORICAL: u8 = 2;
const MISSING_LEFT: u8 = 4;

/// Declares the arrays once, in the order of the file.
macro_rules! arrays {
    ($($(#[$doc:meta])* $name:ident: $type:ty,)+) => {
        #[derive(Default)]
        struct NodeArrays { $($(#[$doc])* $name: Vec<$type>,)+ }

        /// The values that no node has yet taken.
        struct UnreadArrays { $($name: std::vec::IntoIter<$type>,)+ }

        impl NodeArrays {
            fn write(&self, file: &mut FileWriter) {
                $(file.array(&self.$name);)+
            }
        }

        impl UnreadArrays {
            fn read(file: &mut FileReader) -> Result<Self> {
                Ok(Self { $($name: file.array()?.into_iter(),)+ })
            }

            fn is_empty(&self) -> bool {
                $(self.$name.len() == 0)&&+
            }
        }
    };
}

arrays! {
    /// By tree: its output, and its count of nodes.
    trees: [u32; 2],
    /// By node: the bits of its kind.
    kinds: u8,
    /// By node: its cover.
    covers: f64,
    /// By leaf: its value.
    leaves: f32,
    /// By split: its feature, left child and right child.
    splits: [u32; 3],
    gains: f64,
    /// By numeric split: its threshold.
    thresholds: f64,
    /// By categorical split: how many of `words` its set has.
    set_lengths: u32,
    words: u32,
}

pub(super) fn write(trees: &[Tree], file: &mut FileWriter) {
    let mut arrays = NodeArrays::default();
    for tree in trees {
        arrays.trees.push([tree.output, tree.nodes.len() as u32]);
        tree.nodes.iter().for_each(|node| arrays.push(node));
    }
    arrays.write(file);
}

pub(super) fn read(file: &mut FileReader) -> Result<Vec<Tree>> {
    let mut unread = UnreadArrays::read(file)?;
    check_limit(unread.kinds.len(), MAX_NODES, "nodes")?;
    let trees: Option<Vec<_>> = (0..unread.trees.len()).map(|_| unread.tree()).collect();
    trees.filter(|_| unread.is_empty()).ok_or_else(|| damaged("its arrays of nodes do not agree"))
}

impl NodeArrays {
    fn push(&mut self, node: &Node) {
        self.covers.push(node.cover);
        let split = match &node.kind {
            NodeKind::Split(split) => split,
            NodeKind::Leaf(value) => {
                self.leaves.push(*value);
                return self.kinds.push(0);
            }
        };
        self.splits.push([split.feature, split.left, split.right]);
        self.gains.push(split.gain);
        let kind = match &split.rule {
            Rule::Below(threshold) => {
                self.thresholds.push(*threshold);
                NUMERIC
            }
            Rule::In(set) => {
                self.set_lengths.push(set.words().len() as u32);
                self.words.extend(set.words());
                CATEGORICAL
            }
        };
        self.kinds.push(if split.missing_left { kind | MISSING_LEFT } else { kind });
    }
}

impl UnreadArrays {
    fn tree(&mut self) -> Option<Tree> {
        let [output, nodes] = self.trees.next()?;
        Some(Tree { output, nodes: (0..nodes).map(|_| self.node()).collect::<Option<_>>()? })
    }

    fn node(&mut self) -> Option<Node> {
        let (kind, cover) = (self.kinds.next()?, self.covers.next()?);
        if kind == 0 {
            return Some(Node { cover, kind: NodeKind::Leaf(self.leaves.next()?) });
        }
        let rule = match kind & !MISSING_LEFT {
            NUMERIC => Rule::Below(self.thresholds.next()?),
            CATEGORICAL => {
                let words = (0..self.set_lengths.next()?).map(|_| self.words.next());
                Rule::In(CategorySet::from_words(&words.collect::<Option<Vec<_>>>()?))
            }
            _ => return None,
        };
        let ([feature, left, right], gain) = (self.splits.next()?, self.gains.next()?);
        let missing_left = kind & MISSING_LEFT != 0;
        let split = Split { feature, rule, missing_left, left, right, gain };
        Some(Node { cover, kind: NodeKind::Split(split) })
    }
}
