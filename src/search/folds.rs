//! The rows that a search tries its candidates on: a sample of a large input, and its folds.
//!
//! Shards exchange only counts, so that each row has the fold that it would have on one machine.

use rayon::prelude::*;

use super::schedule::Schedule;
use super::scorer::RowScorer;
use crate::data::sketch::ordered_key;
use crate::error::Result;
use crate::labels::ranks::Ranks;
use crate::labels::subset::{RowUse, Subset};
use crate::numeric::random::{derive, uniform};
use crate::train::input::{InputRows, TrainInput};
use crate::train::intercept;

/// Keep these draws apart from the others that the keys are used for.
const SAMPLE_STREAM: u64 = 0x7361_6d70_6c65;
const FOLD_STREAM: u64 = 0x7365_6172_6368;

/// Rows are dealt to the folds in about this many cells.
const CELLS: usize = 1 << 16;

/// The most folds in time order, and the share of the rows that each is scored on.
const ROLLING_FOLDS: usize = 5;
const ROLLING_SHARE: f64 = 0.12;

/// One division of the rows.
pub(super) struct Fold {
    pub uses: Vec<RowUse>,
    /// The number of rows that are learned from, in all shards.
    pub learned: usize,
    pub held: RowScorer,
    /// The [mean](RowScorer::mean) of the best constant.
    pub constant: f64,
    /// The held rows that calibrate intervals: each one's place among the held, and its last in their sample.
    pub sampled: Vec<(usize, usize)>,
}

/// About `most` of the rows that are learned from, and no more of the validation rows.
pub(super) fn sample(rows: &InputRows, most: usize) -> Result<Vec<usize>> {
    let (targets, uses, keys) = (&rows.targets, rows.uses.as_deref(), rows.fold_keys());
    let subset = |with_use| Subset { targets, uses, with_use };
    let (learned, held) = (subset(RowUse::Learn).rows()?, subset(RowUse::Validate).rows()?);
    // A group is kept whole. The values of `validation_by` may be few, so each is thinned instead.
    let keys = targets.groups.as_ref().unwrap_or(&keys.rows);
    let is_drawn = |&row: &usize| {
        let all = if subset(RowUse::Learn).contains(row) { learned } else { held };
        uniform(derive(SAMPLE_STREAM, keys[row])) * (all as f64) < most as f64
    };
    Ok((0..targets.rows()).into_par_iter().filter(is_drawn).collect())
}

/// The folds on which the metric can be measured. Validation rows that the user gave are the only one.
pub(super) fn divide(input: &TrainInput, schedule: &Schedule) -> Result<Vec<Fold>> {
    let usable = |divisions: &mut dyn Iterator<Item = Vec<RowUse>>| {
        divisions
            .filter_map(|uses| Fold::new(input, uses).transpose())
            .take(schedule.folds)
            .collect()
    };
    match (&input.rows.uses, &input.rows.fold_keys().times) {
        (Some(uses), _) => usable(&mut [uses.clone()].into_iter()),
        (None, Some(times)) => usable(&mut rolling(input, times)?),
        (None, None) => usable(&mut shuffled(input, schedule.parts)?),
    }
}

impl Fold {
    fn new(input: &TrainInput, uses: Vec<RowUse>) -> Result<Option<Self>> {
        let (TrainInput { plan, task, .. }, targets) = (input, &input.rows.targets);
        let subset = |with_use| Subset { targets, uses: Some(&uses), with_use };
        let learned = subset(RowUse::Learn).rows()?;
        if learned == 0 || subset(RowUse::Validate).rows()? == 0 {
            return Ok(None);
        }
        let (rows, held) =
            (subset(RowUse::Learn), RowScorer::new(input, subset(RowUse::Validate))?);
        let intercepts = intercept::fit(&plan.params, &task.objective, task.outputs, rows)?;
        let (positions, outputs) = (&held.rows.positions, task.outputs);
        let score = |at: usize| intercepts[at % outputs] + rows.offset(positions[at / outputs]);
        let scores = (0..positions.len() * outputs).into_par_iter().map(score);
        let scores = targets.memory.collect(scores)?;
        let constant = held.mean(task.watched(), &scores)?;
        Ok(constant.is_finite().then_some(Self {
            uses,
            learned,
            held,
            constant,
            sampled: Vec::new(),
        }))
    }
}

/// The latest rows first. Each fold learns from all the rows before its own.
fn rolling(input: &TrainInput, times: &[f64]) -> Result<impl Iterator<Item = Vec<RowUse>>> {
    let targets = &input.rows.targets;
    let points = targets.memory.collect(times.par_iter().map(|&time| (ordered_key(time), 1)))?;
    let ranks = Ranks::new(points, &targets.communicator);
    let shares =
        Vec::from_iter((0..=ROLLING_FOLDS).map(|later| 1.0 - later as f64 * ROLLING_SHARE));
    let mut ends = ranks.quantiles(&shares)?;
    // The latest time may have more than a fold's share of the rows.
    let latest = ends[0];
    ends[1..].iter_mut().for_each(|end| *end = latest.saturating_sub(1).min(*end));
    ends.dedup();
    let count = ends.len() - 1;
    let fold = move |later: usize| {
        let of_time = |&time: &f64| match ordered_key(time) {
            key if key > ends[later] => RowUse::Ignore,
            key => RowUse::of_held(key > ends[later + 1]),
        };
        times.iter().map(of_time).collect()
    };
    Ok((0..count).map(fold))
}

/// Rows are hashed into cells, class by class, and each cell goes to the emptiest part. So the parts
/// have nearly equal numbers of each class.
fn shuffled(input: &TrainInput, parts: usize) -> Result<impl Iterator<Item = Vec<RowUse>>> {
    let (keys, targets) = (input.rows.fold_keys(), &input.rows.targets);
    let (mut cells, count) = match keys.has_units() {
        true => (targets.memory.zeros(targets.rows())?, 1),
        false => input.strata()?,
    };
    let (stream, width) = (derive(FOLD_STREAM, input.plan.params.seed()), CELLS.div_ceil(count));
    // Each row's stratum becomes its cell.
    cells.par_iter_mut().zip(keys.together()).with_min_len(1 << 16).for_each(|(cell, &key)| {
        *cell = *cell * width as u32 + (derive(stream, key) % width as u64) as u32;
    });
    let mut sizes = vec![0_u64; count * width];
    cells.iter().for_each(|&cell| sizes[cell as usize] += 1);
    targets.communicator.all_reduce_sum(&mut sizes)?;

    let mut loads = vec![0; parts];
    let deal = |size: u64| {
        let part = if size == 0 { 0 } else { (0..parts).min_by_key(|&at| loads[at]).unwrap_or(0) };
        loads[part] += size;
        part
    };
    let dealt: Vec<usize> = sizes.into_iter().map(deal).collect();
    let fold = move |part| {
        cells
            .par_iter()
            .with_min_len(1 << 16)
            .map(|&cell| RowUse::of_held(dealt[cell as usize] == part))
            .collect()
    };
    Ok((0..parts).map(fold))
}
