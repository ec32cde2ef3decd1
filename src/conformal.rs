//! Split conformal calibration: from the errors of held-out rows to what a model keeps of them.
//!
//! An amount's error is first divided by its *spread*, so that intervals are wider where errors are
//! larger. That is boosted from a few stumps, each of which must gain far more than it could by chance.
//! So they barely fit the rows' noise, and the same rows can calibrate.

use std::borrow::Cow;

use crate::data::block::ValueBlock;
use crate::data::feature::FeatureId;
use crate::model::Ensemble;
use crate::model::conformal::{Conformal, SpreadRule};
use crate::model::tree::Tree;
use crate::numeric::math::{exp, log};
use crate::parallel;
use crate::profile::bins::{quantiles, sorted};

/// The nonconformities that are kept. Coverage is rounded up to a step of theirs.
const QUANTILES: usize = 500;

/// The spread is sought among this many of the features with the most gain, each in this many bins.
const FEATURES: usize = 32;
const BINS: usize = 16;

const MOST_RULES: usize = 24;
const LEARNING_RATE: f64 = 0.5;
const LEAST_SIDE_ROWS: f64 = 25.0;

/// The chi-squared of one degree that a stump must pass. Chance does so once in 10,000.
const LEAST_GAIN: f64 = 15.0;

/// An error counts as at most this many times the mean, so that no outlier makes a rule.
const MOST_ERROR: f64 = 5.0;

/// The rows that calibrate a model of so many `outputs`, if that many were held out.
pub(crate) fn sample_rows(outputs: usize) -> usize {
    ((1 << 22) / outputs).clamp(512, 4096)
}

/// A held-out row's prediction and nonconformity, from its `label` and its `raw_scores`.
pub(crate) fn observe(model: &Ensemble, label: f64, mut raw_scores: Vec<f64>) -> [f64; 2] {
    model.objective.link().apply(&mut raw_scores);
    [raw_scores[0], model.objective.nonconformity(label, &raw_scores)]
}

/// The calibration of `model` by what was `observed` of the held-out `rows`.
pub(crate) fn fit(model: &Ensemble, rows: &ValueBlock, observed: &[[f64; 2]]) -> Option<Conformal> {
    let [predictions, errors] = [0, 1].map(|at| Vec::from_iter(observed.iter().map(|it| it[at])));
    if errors.is_empty() || !errors.iter().all(|error| error.is_finite()) {
        return None;
    }
    let (mut spreads, mut rules) = (vec![1.0; rows.rows], Vec::new());
    if model.outputs() == 1 && !model.classifies() {
        let feature = |id: FeatureId| (Some(id), rows.features[id as usize].dense(rows.rows));
        let all = [(None, predictions.into())].into_iter().chain(strongest(model).map(feature));
        let variables = parallel::map(all, 50 * FEATURES * rows.rows, Variable::new);
        while rules.len() < MOST_RULES
            && let Some((variable, rule)) = next_rule(&variables, &errors, &spreads)
        {
            rule.apply(&variable.values, &mut spreads);
            rules.push(rule);
        }
    }
    let scores = sorted(errors.iter().zip(spreads).map(|(error, spread)| error / spread));
    let count = QUANTILES.min(scores.len());
    let quantiles = (1..=count).map(|step| scores[(step * scores.len()).div_ceil(count) - 1]);
    Some(Conformal { rows: scores.len(), quantiles: quantiles.collect(), spread: rules })
}

/// The features with the most gain. Scoring has their values, as the trees need them too.
fn strongest(model: &Ensemble) -> impl Iterator<Item = FeatureId> {
    let mut gains = vec![0.0; model.features.len()];
    model.trees.iter().flat_map(Tree::splits).for_each(|it| gains[it.feature as usize] += it.gain);
    let mut used = Vec::from_iter((0..).zip(gains).filter(|&(_, gain)| gain > 0.0));
    used.sort_by(|a, b| b.1.total_cmp(&a.1));
    used.into_iter().take(FEATURES).map(|(id, _)| id)
}

/// A feature, or the prediction, in the held-out rows.
struct Variable<'a> {
    feature: Option<FeatureId>,
    values: Cow<'a, [f64]>,
    /// Where each bin but the last ends.
    ends: Vec<f64>,
    /// Each row's bin, or [`BINS`] if it has no value.
    bins: Vec<u8>,
}

impl<'a> Variable<'a> {
    fn new((feature, values): (Option<FeatureId>, Cow<'a, [f64]>)) -> Self {
        let mut ends = quantiles(&sorted(values.iter().copied().filter(|it| !it.is_nan())), BINS);
        ends.pop();
        let bin = |value: &f64| match value.is_nan() {
            true => BINS as u8,
            false => ends.iter().filter(|&end| end < value).count() as u8,
        };
        Self { feature, bins: values.iter().map(bin).collect(), values, ends }
    }

    /// Its best stump for `errors`, whose mean is 1, and twice the gain in their exponential likelihood.
    fn best(&self, errors: &[f64]) -> Option<(f64, SpreadRule)> {
        let mut cells = [[0.0; 2]; BINS + 1];
        for (&bin, error) in self.bins.iter().zip(errors) {
            let [rows, sum] = &mut cells[usize::from(bin)];
            (*rows, *sum) = (*rows + 1.0, *sum + error);
        }
        let (all, last) = (errors.len() as f64, self.ends.len());
        let stump = |(from, to): (usize, usize)| {
            let [rows, sum] =
                [0, 1].map(|at| cells[from..=to].iter().map(|it| it[at]).sum::<f64>());
            (rows.min(all - rows) >= LEAST_SIDE_ROWS).then_some(())?;
            // A side without any error would have no width at all.
            let means = [sum / rows, (all - sum) / (all - rows)].map(|mean| log(mean.max(0.1)));
            let gain = -2.0 * (rows * means[0] + (all - rows) * means[1]);
            let bounds = [from.checked_sub(1).map(|at| self.ends[at]), self.ends.get(to).copied()];
            let factor = exp(LEARNING_RATE * (means[0] - means[1]));
            Some((gain, SpreadRule { feature: self.feature, bounds, factor }))
        };
        let ranges = (0..=last).flat_map(|bin| [(0, bin), (bin, last), (bin, bin)]);
        ranges.filter_map(stump).max_by(|a, b| a.0.total_cmp(&b.0))
    }
}

/// The rule that best explains what `spreads` leave of the `errors`, if it is beyond chance.
fn next_rule<'a, 'b>(
    variables: &'a [Variable<'b>],
    errors: &[f64],
    spreads: &[f64],
) -> Option<(&'a Variable<'b>, SpreadRule)> {
    let rows = errors.len() as f64;
    let mut left = Vec::from_iter(errors.iter().zip(spreads).map(|(error, spread)| error / spread));
    for most in [MOST_ERROR, f64::INFINITY] {
        let mean = Some(left.iter().sum::<f64>() / rows).filter(|mean| mean.is_normal())?;
        left.iter_mut().for_each(|error| *error = (*error / mean).min(most));
    }
    let variance = left.iter().map(|error| (error - 1.0) * (error - 1.0)).sum::<f64>() / rows;
    let stumps = parallel::map(variables, 3 * variables.len() * left.len(), |it| it.best(&left));
    let stumps = variables.iter().zip(stumps).filter_map(|(it, stump)| Some((it, stump?)));
    let (variable, (gain, rule)) = stumps.max_by(|a, b| a.1.0.total_cmp(&b.1.0))?;
    (gain > LEAST_GAIN * variance.max(0.1)).then_some((variable, rule))
}
