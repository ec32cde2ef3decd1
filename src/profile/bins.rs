//! Choosing a variable's bins from a sample of its values.

use std::cmp::Reverse;

use crate::data::block::FeatureValues;
use crate::data::feature::Feature;
use crate::model::profile::{Bins, MOST_BINS};

/// Three of them make a decile.
const QUANTILES: usize = 30;

/// The bins of `feature`. Its range is that of training if the model knows it.
pub(crate) fn of_feature(feature: &Feature, values: &FeatureValues) -> Bins {
    let values = sorted(values.present().map(|(_, value)| value));
    if let Some(common) = feature.code_names().map(|names| names.len() as u32) {
        let mut runs = Vec::from_iter(values.chunk_by(f64::eq).filter(|it| it[0] < common.into()));
        runs.sort_by_key(|run| Reverse(run.len()));
        // Few categories need no list: all are shown.
        runs.truncate(if common as usize > MOST_BINS { MOST_BINS } else { 0 });
        return Bins::Codes(common, runs.into_iter().map(|run| run[0] as u32).collect());
    }
    let trained = feature.summary.iter().flat_map(|it| [it.min, it.max]).filter(|it| !it.is_nan());
    let ends = sorted(trained.chain(values.first().copied()).chain(values.last().copied()));
    let range = ends.first().zip(ends.last()).map_or([f64::MAX, f64::MIN], |(&a, &b)| [a, b]);
    of_numbers(range, &values)
}

pub(super) fn of_scores(scores: &[f64]) -> Bins {
    of_numbers([f64::MIN, f64::MAX], &sorted(scores.iter().copied()))
}

fn of_numbers(range: [f64; 2], sorted: &[f64]) -> Bins {
    let distinct = Vec::from_iter(sorted.chunk_by(f64::eq).take(MOST_BINS + 1).map(|run| run[0]));
    match distinct.len() <= MOST_BINS {
        true => Bins::Values(range, distinct),
        false => Bins::Quantiles(range, quantiles(sorted, QUANTILES)),
    }
}

/// `values`, ascending and finite.
pub(crate) fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values = Vec::from_iter(values.map(|value| value.clamp(f64::MIN, f64::MAX)));
    values.sort_unstable_by(f64::total_cmp);
    values
}

/// The distinct values that end `count` equal parts of the `sorted` ones.
pub(crate) fn quantiles(sorted: &[f64], count: usize) -> Vec<f64> {
    let end = |part: usize| sorted.get((part * sorted.len()).div_ceil(count).checked_sub(1)?);
    let mut ends = Vec::from_iter((1..=count).filter_map(end).copied());
    ends.dedup();
    ends
}
