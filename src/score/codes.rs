//! Values as 16-bit codes that keep every decision of a model's splits.
//!
//! Code 0 is a missing value. A number's code is 1 plus the count of thresholds at or below it, and
//! a category's is 1 plus its own. So a split is an exact integer test, whatever the column's type.

use std::ops::Range;
use std::sync::OnceLock;

use bytemuck::{Pod, Zeroable};

use super::threshold_search::ThresholdSearch;
use crate::data::feature::{Categories, Feature, FeatureId};
use crate::data::table::SparseRows;
use crate::error::{Result, bail};
use crate::model::tree::{Rule, Split, Tree};

/// The most thresholds in a slot. An interval must leave a code out, to have a complement.
const SLOT_CAPACITY: usize = 65_532;

/// The most categories that splits can tell apart.
const MAX_CATEGORIES: usize = 65_535;

/// One code of a row. A feature with more thresholds than a code can count has several slots.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Slot {
    /// The feature's position among those that the trees use.
    pub cell: u32,
    /// Where the slot's thresholds start, or [`Self::CATEGORICAL`].
    first: u32,
    /// How many thresholds or categories there are. Later categories share the last code.
    len: u32,
}

impl Slot {
    const CATEGORICAL: u32 = u32::MAX;

    pub fn is_categorical(&self) -> bool {
        self.first == Self::CATEGORICAL
    }

    /// How many codes there are, counting that of a missing value.
    pub fn codes(&self) -> usize {
        self.len as usize + 2
    }

    /// The words in a set with a bit for each code.
    pub fn set_words(&self) -> usize {
        self.codes().div_ceil(32)
    }
}

/// The `span` codes from `low` on, wrapping from the largest code to 0.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Interval {
    pub low: u16,
    pub span: u16,
}

impl Interval {
    #[inline(always)]
    pub fn contains(self, code: u16) -> bool {
        code.wrapping_sub(self.low) < self.span
    }

    pub fn complement(self) -> Self {
        Self { low: self.low.wrapping_add(self.span), span: self.span.wrapping_neg() }
    }
}

/// Whether `code` is in the set that starts at `sets[start]`.
#[inline(always)]
pub(crate) fn in_set(sets: &[u32], start: u32, code: u16) -> bool {
    sets[start as usize + usize::from(code / 32)] >> (code % 32) & 1 == 1
}

/// The codes that a split sends left.
pub(crate) enum LeftCodes {
    Interval(Interval),
    Set(Vec<u32>),
}

/// How a model's features are coded.
#[derive(Debug, Default)]
pub(crate) struct Coding {
    /// The slots of a row's codes, in the order of their features.
    pub slots: Vec<Slot>,
    /// The thresholds of all slots, ascending within each.
    pub thresholds: Vec<f64>,
    /// The features that the trees use, ascending: one for each cell.
    pub features: Vec<FeatureId>,
    /// By feature: its slots, the categorical one last.
    slots_of: Vec<Range<usize>>,
    searches: OnceLock<Vec<(ThresholdSearch<f32>, ThresholdSearch<f64>)>>,
}

impl Coding {
    pub fn new(features: &[Feature], trees: &[Tree]) -> Result<Self> {
        let mut tests = vec![(Vec::new(), None); features.len()];
        for split in trees.iter().flat_map(Tree::splits) {
            let (thresholds, categories) = &mut tests[split.feature as usize];
            match &split.rule {
                Rule::Below(threshold) => thresholds.push(*threshold),
                Rule::In(set) => {
                    let unused = set.words().last().map_or(0, |word| word.leading_zeros());
                    *categories = Some(set.words().len() * 32 - unused as usize).max(*categories);
                }
            }
        }
        let mut coding = Self::default();
        for (feature, (mut thresholds, categories)) in tests.into_iter().enumerate() {
            let (start, cell) = (coding.slots.len(), coding.features.len() as u32);
            thresholds.sort_unstable_by(f64::total_cmp);
            thresholds.dedup();
            for part in thresholds.chunks(SLOT_CAPACITY) {
                let first = coding.thresholds.len() as u32;
                coding.slots.push(Slot { cell, first, len: part.len() as u32 });
                coding.thresholds.extend(part);
            }
            if let Some(len) = categories {
                let known = features[feature].categories().map_or(usize::MAX, Categories::codes);
                let len = len.min(known.saturating_sub(1));
                if len >= MAX_CATEGORIES {
                    let (name, count) = (&features[feature].name, len + 1);
                    bail!(
                        Format,
                        "the trees split on {count} categories of '{name}', and at most \
                         {MAX_CATEGORIES} can be scored"
                    );
                }
                coding.slots.push(Slot { cell, first: Slot::CATEGORICAL, len: len as u32 });
            }
            if coding.slots.len() > start {
                coding.features.push(feature as FeatureId);
            }
            coding.slots_of.push(start..coding.slots.len());
        }
        Ok(coding)
    }

    pub fn feature_of(&self, slot: &Slot) -> usize {
        self.features[slot.cell as usize] as usize
    }

    fn thresholds_of(&self, slot: &Slot) -> &[f64] {
        &self.thresholds[slot.first as usize..][..slot.len as usize]
    }

    /// By slot: its thresholds, for values of either width.
    pub(super) fn searches(&self) -> &[(ThresholdSearch<f32>, ThresholdSearch<f64>)] {
        let both = |slot: &Slot| {
            let thresholds = if slot.is_categorical() { &[] } else { self.thresholds_of(slot) };
            (ThresholdSearch::new(thresholds), ThresholdSearch::new(thresholds))
        };
        self.searches.get_or_init(|| self.slots.iter().map(both).collect())
    }

    /// The slot that `split` reads, and the codes that it sends left.
    pub fn test(&self, split: &Split) -> (usize, LeftCodes) {
        let mut slots = self.slots_of[split.feature as usize].clone();
        match &split.rule {
            Rule::Below(threshold) => slots
                .find_map(|slot| {
                    let thresholds = self.thresholds_of(&self.slots[slot]);
                    let rank = thresholds.partition_point(|other| other < threshold);
                    let low = u16::from(!split.missing_left);
                    let left = Interval { low, span: rank as u16 + 2 - low };
                    (rank < thresholds.len()).then_some((slot, LeftCodes::Interval(left)))
                })
                .expect("every threshold is in a slot"),
            Rule::In(set) => {
                let slot = slots.end - 1;
                let mut words = vec![0; self.slots[slot].set_words()];
                let mut carry = u32::from(split.missing_left);
                for (position, word) in words.iter_mut().enumerate() {
                    let categories = set.words().get(position).copied().unwrap_or(0);
                    *word = categories << 1 | carry;
                    carry = categories >> 31;
                }
                (slot, LeftCodes::Set(words))
            }
        }
    }

    #[inline(always)]
    pub fn code(&self, slot: &Slot, value: f64) -> u16 {
        if value.is_nan() {
            0
        } else if slot.is_categorical() {
            1 + (value as u32).min(slot.len) as u16
        } else {
            1 + self.thresholds_of(slot).partition_point(|&threshold| threshold <= value) as u16
        }
    }

    /// Calls `visit(slot, row, code)` for the entries in `rows` of `sparse` that the trees use.
    pub fn code_sparse(
        &self,
        sparse: &SparseRows,
        rows: Range<usize>,
        mut visit: impl FnMut(usize, usize, u16),
    ) {
        for row in rows {
            for entry in sparse.offsets[row]..sparse.offsets[row + 1] {
                for slot in self.slots_of[sparse.features[entry] as usize].clone() {
                    visit(slot, row, self.code(&self.slots[slot], sparse.values[entry]));
                }
            }
        }
    }
}

#[cfg(test)]
crate::shared_with_kernels! { "codes.cu";
    struct Slot { cell, first, len }
    const Slot::CATEGORICAL => "CATEGORICAL";
}
