//! What a model keeps of its training rows to compare others with: counts over bins.
//!
//! Its *variables* are the features, and then each output's raw score without any offset.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::data::categories::encode::UNSEEN_CODE;
use crate::data::feature::Feature;

/// The most bins of a variable.
pub(crate) const MOST_BINS: usize = 32;

/// A variable's first counts, which those of its bins follow.
pub(crate) const MISSING: usize = 0;
pub(crate) const BELOW: usize = 1;
pub(crate) const ABOVE: usize = 2;
pub(crate) const UNSEEN: usize = BELOW;
pub(crate) const RARE: usize = ABOVE;
pub(crate) const FIRST_BIN: usize = 3;

/// The key of an output's own raw score, beside the features that contribute to it.
pub(crate) const SCORE: u32 = u32::MAX;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Profile {
    /// By variable.
    pub bins: Vec<Bins>,
    pub counts: Vec<Vec<u64>>,
    /// By output: the mean approximate contribution of each feature that has any, and the mean [`SCORE`].
    pub means: Vec<BTreeMap<u32, f64>>,
}

/// How a variable's values are counted. Its numbers are finite.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Bins {
    /// The range that training saw, and every value of a sample that had few. A bin ends at each.
    Values([f64; 2], Vec<f64>),
    /// The range, and a sample's quantiles.
    Quantiles([f64; 2], Vec<f64>),
    /// The number of codes before that of the rare categories, and the commonest of them. Codes that
    /// differ by [`MOST_BINS`] share a bin.
    Codes(u32, Vec<u32>),
}

impl Bins {
    /// How many counts the variable has.
    pub fn slots(&self) -> usize {
        let bins = match self {
            Self::Values(_, ends) | Self::Quantiles(_, ends) => ends.len(),
            Self::Codes(common, _) => MOST_BINS.min(*common as usize),
        };
        FIRST_BIN + bins.max(1)
    }

    /// The count that a `value` which is present adds to.
    #[inline]
    pub fn slot(&self, value: f64) -> usize {
        match self {
            Self::Values([low, high], ends) | Self::Quantiles([low, high], ends) => {
                match value.clamp(f64::MIN, f64::MAX) {
                    value if value < *low => BELOW,
                    value if value > *high => ABOVE,
                    value => {
                        let inner = &ends[..ends.len().saturating_sub(1)];
                        FIRST_BIN + inner.iter().filter(|&&end| end < value).count()
                    }
                }
            }
            Self::Codes(common, _) => match value as u32 {
                UNSEEN_CODE => UNSEEN,
                code if code >= *common => RARE,
                code => FIRST_BIN + code as usize % MOST_BINS,
            },
        }
    }
}

impl Profile {
    /// The profile of a model of several targets, from each one's.
    pub(super) fn of_targets(members: &[&Self]) -> Option<Self> {
        let fullest = members.iter().rev().max_by_key(|it| it.counts[0].iter().sum::<u64>())?;
        let features = fullest.bins.len() - 1;
        let (bins, counts) = (fullest.bins[..features].iter(), fullest.counts[..features].iter());
        Some(Self {
            bins: bins.chain(members.iter().map(|it| &it.bins[features])).cloned().collect(),
            counts: counts.chain(members.iter().map(|it| &it.counts[features])).cloned().collect(),
            means: members.iter().map(|it| it.means[0].clone()).collect(),
        })
    }

    /// Whether it can be that of a model of these `features`, and so many `outputs`.
    pub(super) fn suits(&self, features: &[Feature], outputs: usize) -> bool {
        let fits = |(id, (bins, counts)): (usize, (&Bins, &Vec<u64>))| {
            let codes = features.get(id).and_then(Feature::code_names).map(<[_]>::len);
            let has_kind = match bins {
                Bins::Codes(common, commonest) => {
                    let are_known = commonest.iter().all(|code| code < common);
                    codes == Some(*common as usize) && are_known && commonest.len() <= MOST_BINS
                }
                Bins::Values(_, ends) | Bins::Quantiles(_, ends) => {
                    codes.is_none() && ends.len() <= MOST_BINS
                }
            };
            has_kind && counts.len() == bins.slots()
        };
        let is_known = |&id: &u32| id == SCORE || (id as usize) < features.len();
        [self.bins.len(), self.counts.len()] == [features.len() + outputs; 2]
            && self.bins.iter().zip(&self.counts).enumerate().all(fits)
            && self.means.len() == outputs
            && self.means.iter().flat_map(BTreeMap::keys).all(is_known)
    }
}
