//! What each row adds to the target statistics of its categories.

use std::cmp::Reverse;

use rayon::prelude::*;

use crate::collective::Communicator;
use crate::data::sketch::WeightUnits;
use crate::error::Result;
use crate::labels::subset::{RowUse, Subset};
use crate::labels::targets::Targets;
use crate::memory::Stored;
use crate::numeric::math::exp;
use crate::numeric::random::derive;
use crate::objective::{Link, Objective};
use crate::train::input::TrainInput;

/// The rows that are learned from are in this many parts, and each part gets the statistics of the others.
pub(super) const PARTS: usize = 5;

/// Of more classes, only the commonest have a statistic.
const MOST_CLASSES: usize = 8;

/// Keeps the draw of the parts apart from the others that the seed keys.
const STREAM: u64 = 0x7374_6174;

/// One row's part in a ratio of two sums. They are integers, so the order of the rows does not matter.
#[derive(Clone, Copy)]
pub(super) struct Term {
    pub above: i32,
    pub below: i32,
    /// The row's part, or [`PARTS`] if it is not learned from. Then it adds to no ratio.
    pub part: u8,
    /// The ratio that `above` adds to. `below` adds to all of them.
    pub ratio: u8,
}

/// Every row's term.
pub(super) struct Terms<'a> {
    pub rows: Stored<Term>,
    /// The number of ratios that a category has: one, or one for each of the commonest classes.
    pub ratios: usize,
    pub targets: &'a Targets,
    /// The first rows, which count in a feature's summary, and the units of their weights.
    pub summarised: (usize, WeightUnits),
}

impl<'a> Terms<'a> {
    pub fn new(input: &'a TrainInput, uses: Option<&[RowUse]>) -> Result<Self> {
        let (targets, objective) = (&input.rows.targets, &input.task.objective);
        let (learned, labels) = (
            Subset { targets, uses, with_use: RowUse::Learn },
            targets.labels.values(&targets.memory)?,
        );
        let classes = match objective {
            Objective::Softmax => commonest_classes(learned, input.task.outputs)?,
            _ => Vec::new(),
        };
        let ratio_of = |row: usize| classes.iter().position(|&class| class as f64 == labels[row]);
        let weighted = |row: usize| {
            let (label, offset) = (labels[row], learned.offset(row));
            let pair = match (objective.link(), &targets.uppers) {
                _ if !learned.contains(row) => [0.0; 2],
                // The events for each unit of time.
                (_, Some(uppers)) if uppers[row].is_finite() => [1.0, label.midpoint(uppers[row])],
                (_, Some(_)) => [0.0, label],
                (Link::Softmax, _) => [ratio_of(row).is_some().into(), 1.0],
                (Link::Exp, _) => [label, exp(offset.min(200.0))],
                (Link::Sigmoid, _) => [label, 1.0],
                (Link::Identity | Link::Sorted, _) => {
                    [label - offset - targets.labels.span.min, 1.0]
                }
            };
            pair.map(|term| term * targets.weight(row))
        };
        let all = (0..targets.rows()).into_par_iter().with_min_len(1 << 14);
        let [per_above, per_below] = steps(all.clone().map(weighted), &targets.communicator)?;
        let (keys, stream) =
            (input.rows.fold_keys().together(), derive(STREAM, input.plan.params.seed()));
        let term = |row: usize| {
            let ([above, below], part) = (weighted(row), derive(stream, keys[row]) % PARTS as u64);
            Term {
                above: (above * per_above) as i32,
                below: (below * per_below) as i32,
                part: if learned.contains(row) { part as u8 } else { PARTS as u8 },
                ratio: ratio_of(row).unwrap_or(0) as u8,
            }
        };
        let (weights, first) = (targets.weights.as_deref(), input.rows.input_rows);
        let summarised = (first, WeightUnits::across(&targets.communicator, weights, first)?);
        Ok(Self {
            rows: targets.memory.collect(all.map(term))?,
            ratios: classes.len().max(1),
            targets,
            summarised,
        })
    }
}

fn commonest_classes(rows: Subset, classes: usize) -> Result<Vec<usize>> {
    let weights = rows.sums(classes, |_, class, sums| sums.add(class as usize, 1.0))?;
    let mut order: Vec<_> = (0..classes).collect();
    order.sort_by_key(|&class| Reverse(weights[class].to_bits()));
    order.truncate(MOST_CLASSES);
    Ok(order)
}

/// For each of the two terms, the factor that brings the largest on any shard to 2^30.
fn steps(
    terms: impl ParallelIterator<Item = [f64; 2]>,
    communicator: &Communicator,
) -> Result<[f64; 2]> {
    // Numbers that are not negative order as their bits do.
    let sizes = terms.map(|pair| pair.map(|term| term.abs().to_bits()));
    let mut largest = sizes.reduce(|| [0; 2], |a, b| [a[0].max(b[0]), a[1].max(b[1])]);
    communicator.all_reduce_max(&mut largest)?;
    Ok(largest.map(|bits| f64::from(1 << 30) / f64::from_bits(bits).max(1e-200)))
}
