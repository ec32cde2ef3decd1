//! How much a search does, by its effort and the size of its input.

use crate::params::effort::Effort;

/// From this many rows on, a table takes larger steps, so that its rounds do not grow with it.
const SMALL_ROWS: f64 = 10_000.0;
const ETA_POWER: f64 = 0.15;

/// The limits of the trials on one set of rows, and of the model that follows them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Schedule {
    /// The number of rows that may be learned from, in all shards.
    pub rows: usize,
    /// The rows are divided into so many parts, and each of `folds` is scored on one of them.
    pub parts: usize,
    pub folds: usize,
    pub candidates: usize,
    /// Every candidate is tried on the first folds, and the finalists on the others too.
    pub first_folds: usize,
    pub finalists: usize,
    /// The learning rate of a typical candidate, and the most rounds that one is tried for.
    pub eta: f64,
    pub rounds: usize,
    /// The levels that are added to each recipe's depth.
    pub more_depth: usize,
    /// No recipe has fewer bins. Coarse ones may suit a sample, and hold back the model of all its rows.
    pub least_bins: usize,
    /// The most times that a blend picks a candidate.
    pub picks: usize,
    /// The members' learning rates are up to this many times lower than when they were tried.
    pub refinement: f64,
    /// The most trees of an output in the model.
    pub trees: usize,
}

/// The one of `values` that is for `effort`.
fn by_effort<T: Copy>(effort: Effort, values: [T; 3]) -> T {
    values[effort as usize]
}

impl Schedule {
    fn new(effort: Effort, rows: usize) -> Self {
        // Each fold of a larger table says more.
        let folds = (by_effort(effort, [3_000, 30_000, 200_000]) / rows).clamp(1, 5);
        let growth = libm::pow((rows as f64 / SMALL_ROWS).max(1.0), ETA_POWER);
        Self {
            rows,
            parts: if folds == 1 && rows >= 100_000 { 10 } else { 5 },
            folds,
            candidates: by_effort(effort, [3, 8, 24]),
            first_folds: by_effort(effort, [1, folds.div_ceil(3), folds.div_ceil(2)]),
            finalists: by_effort(effort, [2, 5, 16]),
            eta: by_effort(effort, [0.15, 0.1, 0.07]) * growth,
            rounds: by_effort(effort, [400, 1000, 3000]),
            more_depth: usize::from(rows >= 80_000) + usize::from(rows >= 200_000),
            least_bins: if rows >= 60_000 { 256 } else { 0 },
            picks: by_effort(effort, [3, 8, 20]),
            refinement: by_effort(effort, [2.0, 3.0, 3.0]),
            trees: by_effort(effort, [800, 3000, 20_000]),
        }
    }

    /// The schedule for all the `rows` of a table and, if it is large, for a sample before that.
    pub fn with_sample(effort: Effort, rows: usize, features: usize) -> (Self, Option<Self>) {
        // A wide table's sample has fewer rows.
        let sample = by_effort(effort, [1 << 16, 1 << 18, 1 << 20]) / features.div_ceil(64).min(8);
        if rows < sample / 2 * 3 {
            return (Self::new(effort, rows), None);
        }
        let (all, sample) = (Self::new(effort, rows), Self::new(effort, sample));
        let all = Self { candidates: 2, folds: 1, first_folds: 1, picks: 1, ..all };
        (all, Some(Self { picks: 1, least_bins: all.least_bins, ..sample }))
    }

    /// The schedule for the user's own `candidates`, which are all tried on every fold. One of them wins.
    pub fn of_grid(effort: Effort, rows: usize, candidates: usize) -> Self {
        let all = Self::new(effort, rows);
        Self { candidates, first_folds: all.folds, picks: 1, ..all }
    }

    /// The most fits that try the candidates.
    pub fn fits(&self) -> usize {
        let later_folds = self.folds - self.first_folds;
        self.candidates * self.first_folds + self.candidates.min(self.finalists) * later_folds
    }
}
