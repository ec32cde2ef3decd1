//! Counting rows over a model's bins, and comparing two such counts.

pub(crate) mod bins;
pub(crate) mod drift;
pub(crate) mod paths;

use std::collections::BTreeMap;

use crate::data::block::{FeatureValues, ValueBlock};
use crate::data::categories::encode::UNSEEN_CODE;
use crate::model::Ensemble;
use crate::model::profile::{Bins, MISSING, Profile, SCORE};
use crate::parallel;
use paths::{Followed, Paths};

/// About what sorting or counting one value costs.
const VALUE_CYCLES: usize = 30;

/// The counts of the rows so far.
pub(crate) struct Tally {
    pub rows: u64,
    /// As those of a [`Profile`], but with sums in place of its means.
    pub counts: Vec<Vec<u64>>,
    sums: Vec<BTreeMap<u32, f64>>,
}

impl Tally {
    pub fn new(bins: &[Bins]) -> Self {
        let counts = bins.iter().map(|bins| vec![0; bins.slots()]).collect();
        Self { rows: 0, counts, sums: Vec::new() }
    }

    /// Adds the rows of `block`, in which categories may be marked as unseen.
    pub fn add(&mut self, bins: &[Bins], paths: &Paths, mut block: ValueBlock) {
        self.add_features(bins, &block);
        forget_unseen(bins, &mut block);
        for output in 0..bins.len() - block.features.len() {
            self.add_output(bins, block.features.len(), output, paths.follow(output, &block));
        }
    }

    fn add_features(&mut self, bins: &[Bins], block: &ValueBlock) {
        let features = self.counts.iter_mut().zip(bins).zip(&block.features);
        parallel::map(features, VALUE_CYCLES * block.size(), |((counts, bins), values)| {
            count(bins, values, block.rows, counts)
        });
        self.rows += block.rows as u64;
    }

    fn add_output(&mut self, bins: &[Bins], features: usize, output: usize, followed: Followed) {
        let (Followed { scores, contributions }, variable) = (followed, features + output);
        self.sums.resize(bins.len() - features, BTreeMap::new());
        for (id, sum) in contributions.into_iter().chain([(SCORE, scores.iter().sum())]) {
            *self.sums[output].entry(id).or_default() += sum;
        }
        let rows = scores.len();
        count(&bins[variable], &FeatureValues::Dense(scores), rows, &mut self.counts[variable]);
    }

    /// What a [`Profile`] has as its means.
    pub fn means(&self) -> Vec<BTreeMap<u32, f64>> {
        let mean =
            |(&id, sum): (&u32, &f64)| (id, (sum / self.rows as f64).clamp(f64::MIN, f64::MAX));
        self.sums.iter().map(|sums| sums.iter().map(mean).collect()).collect()
    }

    pub fn into_profile(self, bins: Vec<Bins>) -> Profile {
        Profile { bins, means: self.means(), counts: self.counts }
    }
}

fn count(bins: &Bins, values: &FeatureValues, rows: usize, counts: &mut [u64]) {
    let present = values.present().inspect(|&(_, value)| counts[bins.slot(value)] += 1).count();
    counts[MISSING] += (rows - present) as u64;
}

/// Makes the unseen categories missing, as scoring takes them.
fn forget_unseen(bins: &[Bins], block: &mut ValueBlock) {
    for (bins, values) in bins.iter().zip(&mut block.features) {
        if let (Bins::Codes(..), FeatureValues::Dense(codes)) = (bins, values) {
            let unseen = codes.iter_mut().filter(|code| **code == f64::from(UNSEEN_CODE));
            unseen.for_each(|code| *code = f64::NAN);
        }
    }
}

/// The rows that a sample of so many `features` has.
pub(crate) fn sample_rows(features: usize) -> usize {
    ((1 << 20) / features.max(1)).clamp(1024, 4096)
}

/// The profile of a `sample` of rows, with bins that suit it. No category in it is marked as unseen.
pub(crate) fn of_sample(model: &Ensemble, paths: &Paths, sample: &ValueBlock) -> Profile {
    let features = model.features.iter().zip(&sample.features);
    let cycles = VALUE_CYCLES * sample.size();
    let mut bins = parallel::map(features, cycles, |(it, values)| bins::of_feature(it, values));
    let followed = Vec::from_iter((0..model.outputs()).map(|output| paths.follow(output, sample)));
    bins.extend(followed.iter().map(|it| bins::of_scores(&it.scores)));
    let mut tally = Tally::new(&bins);
    tally.add_features(&bins, sample);
    for (output, followed) in followed.into_iter().enumerate() {
        tally.add_output(&bins, model.features.len(), output, followed);
    }
    tally.into_profile(bins)
}
