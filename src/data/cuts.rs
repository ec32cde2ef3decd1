//! Where a feature's values are cut into bins.

use super::sketch::{ordered_key, value_of};
use super::threshold;

/// A quantised value: 0 is missing, and the bins of values count from 1.
pub(crate) type Bin = u16;

/// The lower bound of each bin, ascending. The first is minus infinity.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Cuts(Vec<f64>);

impl Cuts {
    /// `borders` are the lower bounds of all bins but the first.
    pub fn new(borders: impl IntoIterator<Item = f64>) -> Self {
        Self(std::iter::once(f64::NEG_INFINITY).chain(borders).collect())
    }

    /// At most `bins` bins of about equal weight, for values that each come with a weight above 0.
    pub fn of_weighted(values: impl IntoIterator<Item = (f64, u64)>, bins: usize) -> Self {
        let group = |(value, weight)| ValueGroup {
            least: ordered_key(value),
            greatest: ordered_key(value),
            weight,
        };
        let mut groups: Vec<_> = values.into_iter().map(group).collect();
        groups.sort_unstable_by_key(|group| group.least);
        groups.dedup_by(|next, joined| {
            let is_same = next.least == joined.least;
            joined.weight += if is_same { next.weight } else { 0 };
            is_same
        });
        choose(&groups, bins)
    }

    /// How many bins there are for values that are not missing.
    pub fn bins(&self) -> usize {
        self.0.len()
    }

    pub fn values(&self) -> &[f64] {
        &self.0
    }

    /// The bin of `value`. NaN is above no cut, so it lands in bin 0.
    #[inline]
    pub fn bin(&self, value: f64) -> Bin {
        self.0.partition_point(|&cut| cut <= value) as Bin
    }

    /// The threshold that the values of the bins up to `last` are below, and no others.
    pub fn threshold(&self, last: Bin) -> f64 {
        self.0[usize::from(last)]
    }
}

/// The most bins of values that `max_bin` allows. 256 means 255, so that missing fits in the byte.
pub(crate) fn value_bins(max_bin: usize) -> usize {
    if max_bin == 256 { 255 } else { max_bin.min(Bin::MAX.into()) }
}

/// Neighbouring values, as ordered keys, that no cut will separate.
#[derive(Clone, Copy, Debug)]
pub(super) struct ValueGroup {
    pub least: u64,
    pub greatest: u64,
    pub weight: u64,
}

/// The groups that share bins: those that are not one value of a whole bin's weight.
pub(super) struct SharedBins {
    heavy_from: u64,
    pub weight: u64,
    bins: usize,
}

impl SharedBins {
    pub fn among(groups: &[ValueGroup], bins: usize) -> Self {
        let weight: u64 = groups.iter().map(|group| group.weight).sum();
        let mut shared = Self { heavy_from: weight.div_ceil(bins as u64), weight, bins };
        for group in groups {
            if shared.excludes(group) {
                shared.weight -= group.weight;
                shared.bins -= 1;
            }
        }
        shared
    }

    fn excludes(&self, group: &ValueGroup) -> bool {
        group.least == group.greatest && group.weight >= self.heavy_from
    }
}

/// The cuts of `groups` into at most `bins` bins. A heavy value gets a bin to
/// itself, and the other bins get equal shares of the weight that is left.
pub(super) fn choose(groups: &[ValueGroup], bins: usize) -> Cuts {
    let mut shared = SharedBins::among(groups, bins);
    let mut heavy_left = bins - shared.bins;
    let mut borders = Vec::new();
    // The light weight in the bin being filled; `shared.weight` is that and all that follows.
    let mut filled = 0;
    for (position, pair) in groups.windows(2).enumerate() {
        let (group, next) = (&pair[0], &pair[1]);
        match shared.excludes(group) {
            true => heavy_left -= 1,
            false => filled += group.weight,
        }
        let unopened = bins - borders.len() - 1;
        // A bin is full once half of the next group would take it over its share. Nothing is rounded, so
        // the unit of the weights does not matter.
        let shares = (unopened + 1).saturating_sub(heavy_left) as u128;
        let twice_filled = 2 * u128::from(filled) + u128::from(next.weight);
        let is_full =
            twice_filled * shares > 2 * u128::from(shared.weight) && unopened > heavy_left;
        let each_gets_one = groups.len() - position - 1 <= unopened;
        if unopened > 0
            && (is_full || each_gets_one || shared.excludes(group) || shared.excludes(next))
        {
            borders.push(threshold::between(value_of(group.greatest), value_of(next.least)));
            shared.weight -= std::mem::take(&mut filled);
        }
    }
    Cuts::new(borders)
}
