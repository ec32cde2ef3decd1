//! Searching histograms for the best splits.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use super::cells::Cell;
use super::prefix::{LANES, accumulate, without_empty};
use super::scratch::with_scratch;
use super::strips::{Member, Strip};
use crate::backend::rules::categories::{SortedCategories, is_clear};
use crate::backend::rules::node::GrowingNode;
use crate::backend::rules::rounding::{Scale, Sums};
use crate::backend::rules::split::{
    Candidate, FeatureRules, GrowRules, Ranking, drawn_hessian, rank, unordered,
};
use crate::backend::train::TreeTask;
use crate::data::feature::FeatureId;
use crate::numeric::simd::vectorised;

/// Fewer bins than this are not worth vectors.
const LEAST_SCANNED_BINS: usize = 5;

/// In a node of no more rows than this, most of a feature's many bins are empty, and are left out.
const FEW_ROWS: usize = 96;

/// A strip's best split.
pub(super) struct FoundSplit {
    feature: FeatureId,
    candidate: Candidate,
    /// The categories that go left.
    codes: Vec<usize>,
}

impl FoundSplit {
    pub fn rank(&self) -> u64 {
        rank(&self.candidate, self.feature)
    }

    pub fn adopt(self, node: &mut GrowingNode, set: &mut [u32], rules: &GrowRules, scale: &Scale) {
        let feature = &rules.features[self.feature as usize];
        rules.split.adopt(node, self.feature, feature, &self.candidate, scale);
        self.codes.into_iter().for_each(|code| set[code / 32] |= 1 << (code % 32));
    }
}

/// By feature of `task`, its place in the order of the level at `depth`. It is empty if all places are 0.
pub(super) fn level_places(rules: &GrowRules, task: &TreeTask, depth: usize) -> Vec<u32> {
    let draw = &rules.split.draw;
    if draw.nodes_take_all() {
        return Vec::new();
    }
    let mut places = vec![0; rules.features.len()];
    for &id in &task.layout.features {
        places[id as usize] = draw.place_in_level(id, task.key, depth as u32);
    }
    places
}

/// One node's search. Its hessian is enough for two children.
pub(super) struct Search<'a> {
    pub rules: &'a GrowRules,
    /// What [`level_places`] gives for the node's level.
    pub places: &'a [u32],
    pub node: &'a GrowingNode,
    /// Its rows in this shard. They only decide how the work is done.
    pub rows: usize,
    pub ranking: Ranking,
    /// The best score that any strip has found for the node. It only saves work.
    pub top: &'a AtomicU32,
    /// By feature, whether the tree waives the charge for its categories. The root's search decides.
    pub waived: &'a [AtomicBool],
}

enum Kind {
    Numeric,
    /// One category against the rest.
    OneHot,
    /// The first categories, in the order of their weights, against the rest.
    Sorted,
}

impl Search<'_> {
    pub fn strip<C: Cell>(&self, strip: &Strip, cells: &[C]) -> Option<FoundSplit> {
        let cells_of = |member: &Member| &cells[member.first_cell + 1..][..member.bins];
        let rules_of = |member: &Member| &self.rules.features[member.id as usize];
        let most_bins = strip.members.iter().map(|member| member.bins).max()?;
        let mut best: Option<(&Member, Candidate)> = None;
        let is_thinned = |member: &Member| {
            let is_scanned = rules_of(member).categorical == 0 && self.rules.split.extra_trees == 0;
            is_scanned && self.rows <= FEW_ROWS.min(member.bins / 2)
        };
        with_scratch(2 * most_bins.next_multiple_of(LANES), |room: &mut [C]| {
            let (lefts, filled) = room.split_at_mut(room.len() / 2);
            with_scratch(lefts.len(), |scores| {
                for member in &strip.members {
                    let feature = rules_of(member);
                    if self.node.depth == 0 && self.rules.split.sorts(feature) {
                        let each =
                            cells_of(member).iter().map(|it| self.ranking.evidence(it.sums()));
                        self.waived[member.id as usize]
                            .store(is_clear(each.sum()), Ordering::Relaxed);
                    }
                    // The members ascend, so a tie goes to the earlier.
                    let to_beat = best.map_or(0, |(_, best)| best.score);
                    let to_beat = to_beat.max(self.top.load(Ordering::Relaxed).saturating_sub(1));
                    let is_short = feature.categorical == 0 && member.bins < LEAST_SCANNED_BINS;
                    if is_short && !self.short_may_reach(cells_of(member), to_beat) {
                        continue;
                    }
                    let place = self.places.get(member.id as usize).copied().unwrap_or(0);
                    if !self.rules.split.allows(self.node, member.id, feature, place) {
                        continue;
                    }
                    let cells = match is_thinned(member) {
                        true => without_empty(cells_of(member), filled),
                        false => cells_of(member),
                    };
                    if cells.is_empty() {
                        continue;
                    }
                    let found = self.feature(member.id, cells, to_beat, lefts, scores);
                    best = found.map(|found| (member, found)).or(best);
                }
            })
        });
        let (member, mut candidate) = best?;
        if is_thinned(member) && candidate.last_left > 0 {
            let mut filled = (1..).zip(cells_of(member)).filter(|(_, cell)| **cell != C::zeroed());
            candidate.last_left = filled.nth(candidate.last_left as usize - 1)?.0;
        }
        self.top.fetch_max(candidate.score, Ordering::Relaxed);
        let last = candidate.last_left as usize;
        let codes = match self.kind(rules_of(member)) {
            Kind::Numeric => Vec::new(),
            Kind::OneHot => last.checked_sub(1).into_iter().collect(),
            Kind::Sorted => self.sorted_codes(cells_of(member)).1.take(last).collect(),
        };
        Some(FoundSplit { feature: member.id, candidate, codes })
    }

    /// As [`may_reach`], for a numeric feature of few bins. A word is one, and most are absent from a node.
    fn short_may_reach<C: Cell>(&self, cells: &[C], to_beat: u32) -> bool {
        let (total, least_h) = (self.node.sum, self.ranking.least_h());
        let present = cells.iter().fold(Sums::ZERO, |sum, cell| sum + cell.sums());
        if present.h < least_h {
            return false;
        }
        let reaches = |left: Sums| {
            let sides = [left, total - left];
            let rough = sides.map(|side| (side.g as f32, side.h as f32));
            sides.iter().all(|side| side.h >= least_h)
                && !self.ranking.is_surely_below(rough, unordered(to_beat))
        };
        let (mut left, missing) = (Sums::ZERO, total - present);
        reaches(missing)
            || cells.iter().any(|cell| {
                left += cell.sums();
                reaches(left) || reaches(left + missing)
            })
    }

    fn kind(&self, feature: &FeatureRules) -> Kind {
        match feature.categorical {
            0 => Kind::Numeric,
            _ if self.rules.split.sorts(feature) => Kind::Sorted,
            _ => Kind::OneHot,
        }
    }

    /// The feature's best split, if it scores above `to_beat`. Ties go to the lower bin, and then to
    /// missing on the right.
    fn feature<C: Cell>(
        &self,
        id: FeatureId,
        cells: &[C],
        to_beat: u32,
        lefts: &mut [C],
        scores: &mut [u32],
    ) -> Option<Candidate> {
        let feature = &self.rules.features[id as usize];
        let (kind, total) = (self.kind(feature), self.node.sum);
        let lefts = &mut lefts[..cells.len().next_multiple_of(LANES)];
        let present = accumulate(cells, lefts);
        let missing = total - present.sums();
        let has_missing = u32::from(missing != Sums::ZERO);
        let mut best: Option<Candidate> = None;
        let (sorted, codes) =
            matches!(kind, Kind::Sorted).then(|| self.sorted_codes(cells)).unzip();
        let sorted = sorted.filter(|_| !self.waived[id as usize].load(Ordering::Relaxed));
        let mut consider = |last_left: u32, present: Sums| {
            let charged =
                |score| sorted.map_or(score, |all| self.ranking.charged(score, &all, last_left));
            for missing_left in 0..=has_missing {
                let left_sum = if missing_left == 1 { present + missing } else { present };
                let score = self.ranking.score(left_sum, feature.monotone_at(last_left));
                let is_best = |score: &u32| *score > best.map_or(to_beat, |best| best.score);
                if let Some(score) = score.filter(is_best).map(charged).filter(is_best) {
                    best =
                        Some(Candidate { left_sum, last_left, missing_left, has_missing, score });
                }
            }
        };
        consider(0, Sums::ZERO);
        match kind {
            Kind::Numeric if self.rules.split.extra_trees == 1 => {
                let drawn = drawn_hessian(self.node.key, id, present.sums().h);
                let lefts = &lefts[..cells.len()];
                let bin = lefts.partition_point(|left| left.sums().h <= drawn);
                if let Some(through) = lefts.get(bin).map(|left| left.sums()) {
                    consider(bin as u32, through - cells[bin].sums());
                    consider(bin as u32 + 1, through);
                }
            }
            Kind::Numeric if cells.len() < LEAST_SCANNED_BINS => {
                (1..).zip(&lefts[..cells.len()]).for_each(|(bin, left)| consider(bin, left.sums()))
            }
            Kind::Numeric => {
                let (total, monotone) = (C::from_sums(total), feature.monotone_at(1));
                let mut first_best = |more| {
                    may_reach(&self.ranking, lefts, more, total, unordered(to_beat))
                        .then_some(())?;
                    let top = scan(&self.ranking, monotone, lefts, more, total, scores);
                    (top > to_beat).then(|| scores.iter().position(|&score| score == top))?
                };
                let right = first_best(C::zeroed());
                let left = (has_missing == 1).then(|| first_best(C::from_sums(missing))).flatten();
                for place in [right.min(left), right.max(left)].into_iter().flatten() {
                    consider(place as u32 + 1, lefts[place].sums());
                }
            }
            Kind::OneHot => (1..).zip(cells).for_each(|(bin, cell)| consider(bin, cell.sums())),
            Kind::Sorted => {
                let mut left = Sums::ZERO;
                for (taken, code) in (1..).zip(codes.into_iter().flatten()) {
                    left += cells[code].sums();
                    if taken.min(feature.bins - taken) <= self.rules.split.max_cat_threshold {
                        consider(taken, left);
                    }
                }
            }
        }
        best
    }

    /// The codes in their order, of which only the ends that a split can fall in are exact.
    fn sorted_codes<C: Cell>(
        &self,
        cells: &[C],
    ) -> (SortedCategories, impl Iterator<Item = usize> + use<C>) {
        let key = |(cell, code): (&C, u64)| {
            u64::from(self.ranking.category_order(cell.sums())) << 32 | code
        };
        let mut keys: Vec<u64> = cells.iter().zip(0..).map(key).collect();
        let end = self.rules.split.max_cat_threshold as usize;
        if keys.len() / 4 > end {
            let (lows, _, rest) = keys.select_nth_unstable(end);
            lows.sort_unstable();
            rest.select_nth_unstable(rest.len() - 1 - end).2.sort_unstable();
        } else {
            keys.sort_unstable();
        }
        let all = SortedCategories::of(keys.iter().map(|key| (key >> 32) as u32));
        (all, keys.into_iter().map(|key| key as u32 as usize))
    }
}

vectorised!(
    /// False only if [`scan`] would find nothing as good as `score`, as for most features it would not.
    fn may_reach<C: Cell>(ranking: &Ranking, lefts: &[C], more: C, total: C, score: f32) -> bool {
        let (ranking, mut any) = (*ranking, 0_u32);
        for left in lefts {
            let (sides, is_heavy) = left.sides(more, total, ranking.least_h());
            any |= u32::from(is_heavy & !ranking.is_surely_below(sides, score));
        }
        any != 0
    }
);

vectorised!(
    /// Scores each of `lefts` with `more` added to it, or gives it 0 if it is not allowed. Returns the top.
    fn scan<C: Cell>(
        ranking: &Ranking,
        monotone: i32,
        lefts: &[C],
        more: C,
        total: C,
        scores: &mut [u32],
    ) -> u32 {
        match ranking.is_bounded() {
            true => scan_as::<C, true>(*ranking, monotone, lefts, [more, total], scores),
            false => scan_as::<C, false>(*ranking, monotone, lefts, [more, total], scores),
        }
    }
);

#[inline(always)]
fn scan_as<C: Cell, const BOUNDED: bool>(
    ranking: Ranking,
    monotone: i32,
    lefts: &[C],
    [more, total]: [C; 2],
    scores: &mut [u32],
) -> u32 {
    let mut top = 0;
    for (score, left) in scores.iter_mut().zip(lefts) {
        let (sides, is_heavy) = left.sides(more, total, ranking.least_h());
        let found = ranking.score_sides(sides, BOUNDED, monotone).unwrap_or(0);
        *score = if is_heavy { found } else { 0 };
        top = top.max(*score);
    }
    top
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::super::cells::Packed;
    use super::*;
    use crate::params::tree::TreeSettings;

    fn check<C: Cell>(ranking: &Ranking, monotone: i32, lefts: &[Sums], more: Sums, total: Sums) {
        let expected = lefts.iter().map(|&left| ranking.score(left + more, monotone).unwrap_or(0));
        let expected: Vec<_> = expected.collect();
        let lefts: Vec<_> = lefts.iter().map(|&left| C::from_sums(left)).collect();
        let mut scores = vec![0; lefts.len()];
        let top =
            scan(ranking, monotone, &lefts, C::from_sums(more), C::from_sums(total), &mut scores);
        assert_eq!((Some(&top), &scores), (expected.iter().max(), &expected));
        assert!(top > 0 && scores.contains(&0));
        let (more, total) = (C::from_sums(more), C::from_sums(total));
        for (&left, &score) in lefts.iter().zip(&scores) {
            let may_reach = |score| may_reach(ranking, &[left; LANES], more, total, score);
            assert!(score == 0 || may_reach(unordered(score)));
            assert!(!may_reach(1e30));
        }
    }

    #[test]
    fn vectors_score_as_the_rule_does_up_to_the_largest_packed_sums() {
        let mut random = fastrand::Rng::with_seed(1);
        let scale = Scale { g_step: 1e-4, h_step: 1e-5, ..Zeroable::zeroed() };
        for (alpha, max_delta_step, monotone) in [(0.0, 0.0, 0), (90.0, 0.0, 0), (3.0, 5.0, -1)] {
            let min_child_weight = 3000.0;
            let settings =
                TreeSettings { alpha, max_delta_step, min_child_weight, ..Default::default() };
            let rules = GrowRules::new(&settings, &[], 0).split;
            let (more, total) = (Sums { g: -77, h: 1001 }, Sums { g: 12_345, h: u32::MAX.into() });
            let ranking = rules.ranking(&rules.root(total, 0, &scale), &scale);
            let left =
                |_| Sums { g: random.i64(-2e9 as i64..2e9 as i64), h: random.i64(0..4e9 as i64) };
            let lefts: Vec<_> = (0..500).map(left).collect();
            check::<Packed>(&ranking, monotone, &lefts, more, total);
            check::<Sums>(&ranking, monotone, &lefts, more, total);
        }
    }
}
