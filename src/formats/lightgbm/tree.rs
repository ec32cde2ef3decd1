//! LightGBM's trees, and its three kinds of missing value.

use std::collections::{BTreeMap, BTreeSet};

use super::damaged;
use super::section::Section;
use crate::data::feature::Sentinel;
use crate::error::{Result, bail};
use crate::formats::foreign::{ForeignTree, LeftCodes};
use crate::model::tree::{CategorySet, Node, NodeKind, Rule, Split, Tree};

/// LightGBM takes anything this close to zero for zero.
const ZERO: Sentinel = Sentinel { low: -(1e-35f32 as f64), high: 1e-35f32 as f64 };

/// The bits of `decision_type`. With neither kind of missing value, NaN counts as zero.
const CATEGORICAL: u8 = 1;
const DEFAULT_LEFT: u8 = 2;
const ZERO_IS_MISSING: u8 = 4;
const NAN_IS_MISSING: u8 = 8;

/// Reads a file's trees, and notes how they treat zero.
pub(super) struct TreeReader {
    /// What each leaf is multiplied by.
    scale: f64,
    /// The features with a split that takes zero for missing.
    zero_missing: BTreeSet<usize>,
    /// The features with a split that sends zero one way and NaN the other.
    zero_present: BTreeSet<usize>,
}

impl TreeReader {
    pub fn new(scale: f64) -> Self {
        Self { scale, zero_missing: BTreeSet::new(), zero_present: BTreeSet::new() }
    }

    /// Reads one tree. Its splits come first, under their own numbers, and then its leaves.
    pub fn read(&mut self, tree: &Section, output: u32) -> Result<ForeignTree> {
        if tree.text("is_linear").is_ok_and(|linear| linear != "0") {
            bail!(Format, "LightGBM's linear_tree cannot be imported");
        }
        let values: Vec<f64> = tree.list("leaf_value", tree.value("num_leaves")?)?;
        let (mut nodes, codes) = match values.len() {
            0 | 1 => Default::default(),
            leaves => self.splits(tree, leaves - 1)?,
        };
        let counts = match tree.list("leaf_count", values.len()) {
            // Older releases leave it empty for a tree that is one leaf.
            Err(_) if values.len() == 1 => vec![0.0],
            counts => counts?,
        };
        let leaf =
            |(value, cover)| Node { cover, kind: NodeKind::Leaf((self.scale * value) as f32) };
        nodes.extend(values.into_iter().zip(counts).map(leaf));
        Ok(ForeignTree { tree: Tree { output, nodes }, codes })
    }

    fn splits(&mut self, tree: &Section, count: usize) -> Result<(Vec<Node>, LeftCodes)> {
        let features: Vec<u32> = tree.list("split_feature", count)?;
        let decisions: Vec<u8> = tree.list("decision_type", count)?;
        let numbers = |name| tree.list::<f64>(name, count);
        let (thresholds, gains) = (numbers("threshold")?, numbers("split_gain")?);
        let covers = numbers("internal_count")?;
        let children = |name| -> Result<Vec<u32>> {
            let id = |child: i32| match u32::try_from(child) {
                Ok(split) if split as usize >= count => u32::MAX,
                Ok(split) => split,
                Err(_) => (count as u32).saturating_add(!child as u32),
            };
            Ok(tree.list(name, count)?.into_iter().map(id).collect())
        };
        let (lefts, rights) = (children("left_child")?, children("right_child")?);
        let mut sets = sets(tree)?;

        let (mut nodes, mut codes) = (Vec::new(), BTreeMap::new());
        for at in 0..count {
            let mut split = Split {
                feature: features[at],
                rule: Rule::In(CategorySet::default()),
                missing_left: false,
                left: lefts[at],
                right: rights[at],
                gain: gains[at],
            };
            if decisions[at] & CATEGORICAL == 0 {
                self.make_numeric(&mut split, thresholds[at], decisions[at]);
            } else {
                let set = sets.get_mut(thresholds[at] as usize).and_then(Option::take);
                codes.insert(at, set.ok_or_else(|| damaged("a split has no set of categories"))?);
            }
            nodes.push(Node { cover: covers[at], kind: NodeKind::Split(split) });
        }
        Ok((nodes, codes))
    }

    /// Gives `split` the rule that decides as LightGBM's `x <= threshold` does.
    fn make_numeric(&mut self, split: &mut Split, threshold: f64, decision: u8) {
        let zero_left = 0.0 <= threshold;
        let has_missing = decision & (ZERO_IS_MISSING | NAN_IS_MISSING) != 0;
        split.missing_left = if has_missing { decision & DEFAULT_LEFT != 0 } else { zero_left };
        if decision & ZERO_IS_MISSING != 0 {
            self.zero_missing.insert(split.feature as usize);
        } else if split.missing_left != zero_left {
            self.zero_present.insert(split.feature as usize);
        }
        split.rule = Rule::Below(match threshold {
            // No threshold is above infinity, so the split is mirrored.
            f64::INFINITY => {
                (split.left, split.right) = (split.right, split.left);
                split.missing_left = !split.missing_left;
                f64::NEG_INFINITY
            }
            _ if ZERO.matches(threshold) && zero_left => ZERO.high.next_up(),
            _ if ZERO.matches(threshold) => ZERO.low,
            _ => threshold.next_up(),
        });
    }

    /// The features that take zero for missing. In our models that belongs to a feature, not to a
    /// split.
    pub fn sentinels(&self, names: &[String]) -> Result<BTreeMap<usize, Sentinel>> {
        let mut mixed = self.zero_missing.intersection(&self.zero_present);
        if let Some(name) = mixed.find_map(|&feature| names.get(feature)) {
            bail!(
                Format,
                "a model with zero_as_missing in only some of its trees cannot be imported: they \
                 disagree on '{name}'"
            );
        }
        Ok(self.zero_missing.iter().map(|&feature| (feature, ZERO)).collect())
    }
}

/// The codes in each of a tree's bit sets, for one split each to take.
fn sets(tree: &Section) -> Result<Vec<Option<Vec<u32>>>> {
    let count = tree.value::<u32>("num_cat")? as usize;
    if count == 0 {
        return Ok(Vec::new());
    }
    let bounds: Vec<usize> = tree.list("cat_boundaries", count + 1)?;
    let words: Vec<u32> = tree.list("cat_threshold", bounds[count])?;
    if !bounds.is_sorted() || words.len() > (u32::MAX / 32) as usize {
        return Err(damaged("its cat_boundaries do not ascend"));
    }
    let codes =
        |span: &[usize]| Some(CategorySet::from_words(&words[span[0]..span[1]]).codes().collect());
    Ok(bounds.windows(2).map(codes).collect())
}
