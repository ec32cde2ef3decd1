//! The table of how far some rows have drifted from those of a profile. docs/monitoring.md has the rules.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;

use super::Tally;
use crate::data::feature::Feature;
use crate::error::Result;
use crate::model::Ensemble;
use crate::model::profile::{ABOVE, BELOW, Bins, FIRST_BIN, MISSING, Profile, RARE, SCORE, UNSEEN};
use crate::model::tables::Table;

/// The least PSI that counts as drift, as is usual in credit scoring.
const LEAST_PSI: f64 = 0.1;

/// A difference must be this many standard deviations, which chance gives 3 in a million.
const DEVIATIONS: f64 = 4.5;

/// The share that stands in for 0 in the logarithm.
const LEAST_SHARE: f64 = 1e-4;

/// Quantile bins are joined until they have this share of the values, and so are about deciles.
const JOINED_SHARE: f64 = 0.095;

/// One variable's line.
struct Line<'a> {
    name: String,
    feature: Option<&'a Feature>,
    bins: &'a Bins,
    /// The counts of the profile, and of the new rows.
    counts: [&'a [u64]; 2],
    psi: f64,
    is_drifted: bool,
    shift: f64,
}

/// A row for each feature and output of `model`, unless `tally` has no rows. `is_training` says that
/// `profile` is the model's own.
pub(crate) fn table(
    model: &Ensemble,
    (profile, is_training): (&Profile, bool),
    tally: &Tally,
) -> Result<RecordBatch> {
    let (features, outputs) = (&model.features, model.output_names());
    let shifts = shifts(features.len(), &profile.means, &tally.means());
    let line = |(id, bins): (usize, _)| {
        let (feature, counts) =
            (features.get(id), [&profile.counts[id][..], &tally.counts[id][..]]);
        let name = match feature {
            Some(feature) => feature.name.clone(),
            None if outputs.len() == 1 => "(prediction)".into(),
            None => format!("(prediction_{})", outputs[id - features.len()]),
        };
        let known_rows = total(counts[0]).max(model.record.rows as f64);
        let categories = feature.map_or(0, Feature::category_count) as f64;
        let (psi, is_drifted) = compare(&cells(bins, counts, categories / known_rows));
        Line { name, feature, bins, counts, psi, is_drifted, shift: shifts[id] }
    };
    let variables = profile.bins.iter().enumerate().filter(|_| tally.rows > 0);
    let mut lines = Vec::from_iter(variables.map(line));
    // The scores of training's own rows are sharper than those of new ones, though nothing has changed.
    let any = lines.iter().any(|line| line.feature.is_some() && line.is_drifted);
    lines.iter_mut().for_each(|line| line.is_drifted &= any);

    let is_counted = is_training && model.record.weight.is_none() && model.targets.is_empty();
    let missing = |line: &Line, side| match line.feature?.summary {
        Some(summary) if side == 0 && is_counted => Some(summary.missing_fraction),
        _ => Some(line.share(side, &[MISSING])),
    };
    let unseen = |line: &Line, side| line.is_coded()?.then(|| line.share(side, &[UNSEEN]));
    let outside =
        |line: &Line, side| (!line.is_coded()?).then(|| line.share(side, &[BELOW, ABOVE]));
    Table::new(lines)
        .text("feature", |line| Some(line.name.clone()))?
        .count("rows", |_| Some(tally.rows as usize))
        .number("psi", |line| Some(line.psi))
        .number("missing_share", |line| missing(line, 1))
        .number("training_missing_share", |line| missing(line, 0))
        .number("unseen_share", |line| unseen(line, 1))
        .number("training_unseen_share", |line| unseen(line, 0))
        .number("out_of_range_share", |line| outside(line, 1))
        .number("training_out_of_range_share", |line| outside(line, 0))
        .number("contribution_shift", |line| Some(line.shift))
        .flag("drifted", |line| line.is_drifted)
        .finish()
}

impl Line<'_> {
    /// `None` for an output.
    fn is_coded(&self) -> Option<bool> {
        self.feature.map(|_| matches!(self.bins, Bins::Codes(..)))
    }

    fn share(&self, side: usize, slots: &[usize]) -> f64 {
        let counts = self.counts[side];
        slots.iter().map(|&slot| counts[slot] as f64).sum::<f64>() / total(counts)
    }
}

fn total(counts: &[u64]) -> f64 {
    counts.iter().map(|&count| count as f64).sum()
}

/// By variable, the change in its mean: of several outputs, the largest.
fn shifts(features: usize, old: &[BTreeMap<u32, f64>], new: &[BTreeMap<u32, f64>]) -> Vec<f64> {
    let mut shifts = vec![0.0_f64; features + old.len()];
    for (output, (old, new)) in old.iter().zip(new).enumerate() {
        for id in old.keys().chain(new.keys()) {
            let shift = new.get(id).unwrap_or(&0.0) - old.get(id).unwrap_or(&0.0);
            let largest = &mut shifts[if *id == SCORE { features + output } else { *id as usize }];
            *largest = if shift.abs() > largest.abs() { shift } else { *largest };
        }
    }
    shifts
}

/// The pairs of counts that are compared. By chance, up to the share `novel` of new rows may have unseen
/// categories.
fn cells(bins: &Bins, [old, new]: [&[u64]; 2], novel: f64) -> Vec<[f64; 2]> {
    let mut cells = Vec::from_iter(old.iter().zip(new).map(|(&a, &b)| [a as f64, b as f64]));
    let (binned, rows) = (total(&old[FIRST_BIN..]), [total(old), total(new)]);
    match bins {
        Bins::Values(..) => {}
        Bins::Quantiles(..) => {
            for cell in cells.split_off(FIRST_BIN) {
                match &mut cells[FIRST_BIN..] {
                    [.., last] if last[0] < JOINED_SHARE * binned => {
                        *last = [last[0] + cell[0], last[1] + cell[1]]
                    }
                    _ => cells.push(cell),
                }
            }
        }
        // Rare categories, and as many unseen ones as are to be expected, count as the known ones would.
        Bins::Codes(..) if binned > 0.0 => {
            let expected = novel.max(cells[UNSEEN][0] / rows[0]) * rows[1];
            let allowed = expected + DEVIATIONS * (expected * (1.0 + rows[1] / rows[0])).sqrt();
            let excess = (cells[UNSEEN][1] - allowed).max(0.0);
            let [old, new] = [0, 1].map(|side| cells[UNSEEN][side] + cells[RARE][side]);
            (cells[UNSEEN], cells[RARE]) = ([0.0, excess], [0.0; 2]);
            for cell in &mut cells[FIRST_BIN..] {
                let share = cell[0] / binned;
                *cell = [cell[0] + share * old, cell[1] + share * (new - excess)];
            }
        }
        Bins::Codes(..) => {}
    }
    cells.retain(|cell| cell[0] + cell[1] > 0.0);
    cells
}

/// The PSI, and whether it is both large and, by a likelihood-ratio test, beyond chance.
fn compare(cells: &[[f64; 2]]) -> (f64, bool) {
    let rows = [0, 1].map(|side| cells.iter().map(|cell| cell[side]).sum::<f64>());
    let (mut psi, mut statistic) = (0.0, 0.0);
    for cell in cells {
        let [old, new] = [0, 1].map(|side| (cell[side] / rows[side]).max(LEAST_SHARE));
        psi += (new - old) * libm::log(new / old);
        let pooled = (cell[0] + cell[1]) / (rows[0] + rows[1]);
        for (count, rows) in cell.iter().zip(rows).filter(|(count, _)| **count > 0.0) {
            statistic += 2.0 * count * libm::log(count / (rows * pooled));
        }
    }
    // Wilson and Hilferty's quantile of the chi-squared distribution.
    let freedom = cells.len().max(2) as f64 - 1.0;
    let variance = 2.0 / (9.0 * freedom);
    let chance = freedom * (1.0 - variance + DEVIATIONS * variance.sqrt()).powi(3);
    (psi, psi > LEAST_PSI && statistic > chance)
}
