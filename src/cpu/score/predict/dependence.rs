//! The raw scores of rows at every point of a grid of one or two features, from one walk of each tree.
//!
//! A walk carries a set of rows, and a set of points for each axis. A split on an axis divides the points,
//! and any other the rows. A leaf then adds its value at the corners of its boxes of points, and running sums
//! over the grid give each point's score.

use super::sliced::{self, Router, RowSet};
use crate::data::feature::FeatureId;
use crate::data::table::FeatureTable;
use crate::numeric::simd::vectorised;
use crate::score::forest::Forest;
use crate::score::tiles::{TILE_ROWS, Tiles};

/// The features that vary together along an axis, each with its value at each of up to 64 points.
pub(crate) type GridAxis = Vec<(FeatureId, Vec<f64>)>;

/// What a node divides.
enum Test {
    Leaf,
    /// The rows, by the union of two entries of a router's table.
    Rows([u32; 2]),
    /// The rows, by the union of these entries, which goes right if the flag is set.
    Categories(Vec<u32>, bool),
    /// The points of an axis, of which these go left.
    Points(usize, u64),
}

pub(crate) struct GridPlan<'a> {
    forest: &'a Forest,
    tests: Vec<Test>,
    /// The points of each axis. A grid of one feature has one on the second.
    shape: [usize; 2],
}

impl<'a> GridPlan<'a> {
    pub fn new(forest: &'a Forest, axes: &[GridAxis]) -> Self {
        let (sliced, coding) = (forest.sliced(), &forest.coding);
        let test = |node: usize| {
            let step = forest.steps[node];
            if step.is_leaf() {
                return Test::Leaf;
            }
            let slot = &coding.slots[step.slot()];
            let mut varied = axes
                .iter()
                .enumerate()
                .flat_map(|(axis, all)| all.iter().map(move |it| (axis, it)));
            match varied.find(|(_, (id, _))| *id as usize == coding.feature_of(slot)) {
                Some((axis, (_, values))) => {
                    let child = if step.is_categorical() {
                        Forest::child::<true>
                    } else {
                        Forest::child::<false>
                    };
                    let is_left = |&value: &f64| {
                        child(forest, node, step, coding.code(slot, value)) == step.left(node)
                    };
                    Test::Points(
                        axis,
                        values.iter().rev().fold(0, |left, it| left << 1 | u64::from(is_left(it))),
                    )
                }
                None if step.is_categorical() => {
                    let (members, inverted) = sliced.smaller_side(forest, node);
                    Test::Categories(members, inverted)
                }
                None => Test::Rows(sliced.left_entries(step)),
            }
        };
        let shape = [0, 1].map(|axis| axes.get(axis).map_or(1, |it| it[0].1.len()));
        Self { forest, tests: (0..forest.steps.len()).map(test).collect(), shape }
    }

    pub fn points(&self) -> usize {
        self.shape[0] * self.shape[1]
    }

    /// The sum of the leaves for each row of `table`, point and output, in that order. If `is_summed`, the
    /// rows are added up into one. The table has a tile of rows at most.
    pub fn scores(&self, table: &FeatureTable, is_summed: bool) -> Vec<f64> {
        let (forest, points) = (self.forest, self.points());
        let (mut router, mut tiles) =
            (Router::of(forest.sliced()), Tiles::new(&forest.coding, table));
        sliced::load(&mut router, forest, tiles.advance().expect("the table has rows"));
        let mut rows = RowSet::default();
        (0..table.rows).map(RowSet::bit_of).for_each(|bit| rows.0[bit / 64] |= 1 << (bit % 64));
        let (lanes, lines) = if is_summed { (1, 1) } else { (TILE_ROWS, table.rows) };
        let (mut corners, mut scores) =
            (vec![0.0; points * lanes], vec![0.0; lines * points * forest.outputs()]);
        for output in 0..forest.outputs() {
            corners.fill(0.0);
            add_trees(self, &router.table, output, rows, lanes, &mut corners);
            self.accumulate(&mut corners, lanes);
            for (at, score) in scores[output..].iter_mut().step_by(forest.outputs()).enumerate() {
                *score = corners[at % points * lanes + RowSet::bit_of(at / points)];
            }
        }
        scores
    }

    /// Turns the sums at the `corners` into those of the points.
    fn accumulate(&self, corners: &mut [f64], lanes: usize) {
        let line = self.shape[1] * lanes;
        for sums in corners.chunks_mut(line) {
            (lanes..line).for_each(|at| sums[at] += sums[at - lanes]);
        }
        (line..corners.len()).for_each(|at| corners[at] += corners[at - line]);
    }
}

/// Where membership in `points` changes along an axis of `len`: with 1 on the way in, and -1 on the way out.
#[inline(always)]
fn changes(points: u64, len: usize) -> impl Iterator<Item = (usize, f64)> {
    bits((points ^ points << 1) & u64::MAX >> (64 - len))
        .map(move |at| (at, if points >> at & 1 == 1 { 1.0 } else { -1.0 }))
}

#[inline(always)]
fn bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let at = (word != 0).then(|| word.trailing_zeros() as usize)?;
        word &= word - 1;
        Some(at)
    })
}

vectorised!(
    /// Adds the leaves of an output's trees to `corners`, which has so many `lanes` for each point.
    fn add_trees(
        plan: &GridPlan,
        table: &[RowSet],
        output: usize,
        all: RowSet,
        lanes: usize,
        corners: &mut [f64],
    ) {
        let (forest, shape, mut pending) = (plan.forest, plan.shape, Vec::new());
        for root in forest.roots_of(output) {
            pending.push((root.node as usize, all, shape.map(|len| u64::MAX >> (64 - len))));
            while let Some((node, rows, points)) = pending.pop() {
                let mut sides = [(rows, points); 2];
                let divide = |left: RowSet| {
                    [
                        (rows.with(left, |all, it| all & it), points),
                        (rows.with(left, |all, it| all & !it), points),
                    ]
                };
                match &plan.tests[node] {
                    Test::Rows([first, second]) => {
                        sides = divide(table[*first as usize].or(table[*second as usize]))
                    }
                    Test::Categories(members, inverted) => {
                        sides = divide(
                            members
                                .iter()
                                .fold(RowSet::default(), |all, &it| all.or(table[it as usize])),
                        );
                        sides.swap(0, usize::from(*inverted));
                    }
                    Test::Points(axis, left) => {
                        sides[0].1[*axis] &= left;
                        sides[1].1[*axis] &= !left;
                    }
                    Test::Leaf => {
                        for (first, first_sign) in changes(points[0], shape[0]) {
                            for (second, sign) in changes(points[1], shape[1]) {
                                let value = first_sign * sign * f64::from(forest.values[node]);
                                add_to_rows(
                                    rows,
                                    value,
                                    &mut corners[(first * shape[1] + second) * lanes..][..lanes],
                                );
                            }
                        }
                        continue;
                    }
                }
                for (child, (rows, points)) in (forest.steps[node].left(node)..).zip(sides) {
                    if rows.0.iter().fold(0, |any, word| any | word) != 0 && !points.contains(&0) {
                        pending.push((child, rows, points));
                    }
                }
            }
        }
    }
);

/// Adds `value` to the sum of each of `rows`, or for each of them if there is only one sum.
#[inline(always)]
fn add_to_rows(rows: RowSet, value: f64, sums: &mut [f64]) {
    if let [sum] = sums {
        *sum += value * f64::from(rows.0.iter().map(|word| word.count_ones()).sum::<u32>());
        return;
    }
    // Whole vectors of masked additions beat following the bits, whose branches cannot be predicted.
    for (word, sums) in rows.0.into_iter().zip(sums.as_chunks_mut::<64>().0).filter(|it| it.0 != 0)
    {
        for (bit, sum) in sums.iter_mut().enumerate() {
            *sum += if word & 1 << bit != 0 { value } else { 0.0 };
        }
    }
}
