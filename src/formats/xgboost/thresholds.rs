//! Thresholds for XGBoost, which rounds every value to `f32` before it compares it, and the refusal of
//! splits that such a comparison cannot make.
//!
//! A model does not record the two training values that a threshold separates. So a split is known to
//! survive if rounding separates the nearest values that the feature's type has on either side. Training
//! puts a threshold where that holds, whenever `f32` tells the two training values apart.

use std::collections::BTreeMap;

use arrow::datatypes::{DataType, TimeUnit};

use crate::data::feature::Feature;
use crate::data::fields::ValueKind;
use crate::data::names::list;
use crate::error::{Result, bail};
use crate::model::Ensemble;
use crate::model::tree::{Rule, Tree};

/// An `f32` holds every whole number up to this.
const EXACT_INTEGERS: f64 = (1 << f32::MANTISSA_DIGITS) as f64;

/// How far apart the values of a feature's type are.
#[derive(Clone, Copy)]
pub(super) enum Spacing {
    /// Every value is an `f32`.
    Float32,
    /// Every value is a multiple of this: integers, and dates and times in microseconds.
    Multiples(f64),
    /// A value can be any `f64`.
    Float64,
}

impl Spacing {
    pub fn of(feature: &Feature) -> Self {
        use DataType::*;
        // The parser recurses on nested types, which no feature has.
        let name = feature.source.data_type.as_deref().filter(|name| name.len() < 128);
        match name.and_then(|name| name.parse().ok()) {
            Some(Float16 | Float32 | Boolean | Int8 | Int16 | UInt8 | UInt16) => Self::Float32,
            Some(Int32 | Int64 | UInt32 | UInt64) => Self::Multiples(1.0),
            Some(Date32) => Self::Multiples(86_400e6),
            Some(Date64) => Self::Multiples(1e3),
            Some(Time32(unit) | Time64(unit) | Timestamp(unit, _) | Duration(unit)) => match unit {
                TimeUnit::Second => Self::Multiples(1e6),
                TimeUnit::Millisecond => Self::Multiples(1e3),
                TimeUnit::Microsecond => Self::Multiples(1.0),
                TimeUnit::Nanosecond => Self::Float64,
            },
            _ => Self::Float64,
        }
    }

    /// The greatest value below `threshold`, and the least that is not below it, as XGBoost sees them.
    fn neighbours(self, threshold: f64) -> [f32; 2] {
        let (below, nearest) = (threshold.next_down(), threshold as f32);
        match self {
            Self::Float32 if f64::from(nearest) < threshold => [nearest, nearest.next_up()],
            Self::Float32 => [nearest.next_down(), nearest],
            Self::Multiples(unit) => {
                let above = (threshold / unit).ceil() * unit;
                [(above - unit).min(below) as f32, above.max(threshold) as f32]
            }
            Self::Float64 => [below as f32, nearest],
        }
    }

    /// Whether XGBoost can send each value to the side that `threshold` does. A threshold such as 2.5
    /// needs no rounding, and is taken to be well clear of the training values below it.
    fn survives(self, threshold: f64) -> bool {
        let [below, above] = self.neighbours(threshold);
        let is_exact = f64::from(threshold as f32) == threshold && threshold.abs() < EXACT_INTEGERS;
        below < above || is_exact || threshold.is_infinite()
    }

    /// The threshold to give XGBoost. It takes no infinite input, so the largest floats serve for
    /// infinite thresholds.
    pub fn narrow(self, threshold: f64) -> f32 {
        let [below, above] = self.neighbours(threshold);
        (threshold as f32).max(below.next_up()).min(above).clamp(f32::MIN, f32::MAX)
    }
}

/// Refuses a model that XGBoost would score differently. Returns a warning about the features, if any,
/// for which that can happen only to fractions that agree with a threshold to seven digits.
pub(super) fn check(ensemble: &Ensemble) -> Result<Option<String>> {
    let spacings: Vec<_> = ensemble.features.iter().map(Spacing::of).collect();
    let mut rounded: BTreeMap<usize, Vec<f64>> = BTreeMap::new();
    for split in ensemble.trees.iter().flat_map(Tree::splits) {
        let id = split.feature as usize;
        if let Rule::Below(threshold) = split.rule
            && !spacings[id].survives(threshold)
        {
            rounded.entry(id).or_default().push(threshold);
        }
    }
    let (mut refused, mut doubtful) = (Vec::new(), Vec::new());
    for (id, thresholds) in rounded {
        let feature = &ensemble.features[id];
        match lost_split(feature, thresholds) {
            Some(threshold) => refused.push((feature, threshold)),
            None => doubtful.push(feature.name.as_str()),
        }
    }
    if let [(feature, threshold), others @ ..] = &refused[..] {
        return refuse(feature, *threshold, others.iter().map(|(other, _)| other.name.as_str()));
    }
    Ok((!doubtful.is_empty()).then(|| {
        format!(
            "{}: XGBoost compares in 32 bits, so a value that agrees with a threshold to 7 digits may \
             take the other branch there. Training on the feature cast to REAL avoids that",
            list(doubtful.into_iter())
        )
    }))
}

/// Of a feature's thresholds that do not survive, one that would send many rows the wrong way.
///
/// Whole numbers and times repeat, so that is any of theirs, also where a column of floats holds the
/// whole numbers. Among fractions it is one that rounding merges with another threshold or with the
/// least value, and so with all the values between.
fn lost_split(feature: &Feature, mut thresholds: Vec<f64>) -> Option<f64> {
    thresholds.sort_by(f64::total_cmp);
    if feature.source.kind != ValueKind::Number
        || matches!(Spacing::of(feature), Spacing::Multiples(_))
    {
        return thresholds.first().copied();
    }
    let is_whole =
        feature.summary.is_some_and(|seen| seen.min % 1.0 == 0.0 && seen.max % 1.0 == 0.0);
    let mut previous = feature.summary.map_or(f64::NAN, |seen| seen.min);
    thresholds.into_iter().find(|&threshold| {
        let lower = std::mem::replace(&mut previous, threshold);
        (lower < threshold && lower as f32 == threshold as f32)
            || (is_whole && !Spacing::Multiples(1.0).survives(threshold))
    })
}

fn refuse<'a, T>(
    feature: &Feature,
    threshold: f64,
    others: impl ExactSizeIterator<Item = &'a str>,
) -> Result<T> {
    let name = &feature.name;
    let (unit, remedy) = match feature.source.kind {
        ValueKind::Number => ("", "to REAL (or subtract a constant that brings it near zero)"),
        ValueKind::Instant => (" microseconds", "to DATE, or to BIGINT and then to REAL,"),
        _ => (" microseconds", "to BIGINT and then to REAL,"),
    };
    let others = match others.len() {
        0 => String::new(),
        _ => format!(". The same goes for {}", list(others)),
    };
    bail!(
        Format,
        "XGBoost would predict differently: it reads values as Float32, which is too coarse for the \
         split of '{name}' at {threshold}{unit}. To export the model, cast '{name}' {remedy} and train \
         again{others}"
    )
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::data::feature::{SourceColumn, Summary};
    use crate::numeric::float32::least_rounding_to;

    fn feature(data_type: &str) -> Feature {
        let source = SourceColumn {
            column: "x".into(),
            kind: ValueKind::Number,
            data_type: Some(data_type.into()),
        };
        Feature { source: Arc::new(source), ..Feature::numeric("x") }
    }

    #[test]
    fn a_surviving_threshold_keeps_each_value_of_the_type_on_its_side() {
        let mut random = fastrand::Rng::with_seed(1);
        for (name, unit) in [("Int64", 1.0), ("Date32", 86_400e6), ("Timestamp(s, \"UTC\")", 1e6)] {
            let (feature, mut survivors) = (feature(name), 0);
            for _ in 0..2000 {
                let above = (random.i64(..) >> random.u8(36..60)) as f64 * unit;
                let threshold = above - [0.0, 0.5 * unit][random.usize(..2)];
                let sides = [above - unit, above].map(|value| value as f32);
                let survives = Spacing::of(&feature).survives(threshold);
                assert_eq!(survives, sides[0] != sides[1], "{name} at {threshold}");
                if survives {
                    let narrowed = Spacing::of(&feature).narrow(threshold);
                    assert!(sides[0] < narrowed && narrowed <= sides[1], "{name} at {threshold}");
                    survivors += 1;
                }
            }
            assert!((1000..2000).contains(&survivors), "{name}: {survivors}");
        }
    }

    #[test]
    fn a_boundary_of_rounding_survives_in_every_type() {
        for name in ["Float32", "Float64", "Int64", "Date32", "Timestamp(ns)"] {
            let feature = feature(name);
            for single in [0.7, -3e-20, 20_240_132.0, 1.7e15, f32::MAX] {
                assert!(
                    Spacing::of(&feature).survives(least_rounding_to(single)),
                    "{name} at {single}"
                );
                assert_eq!(
                    Spacing::of(&feature).narrow(least_rounding_to(single)),
                    single,
                    "{name}"
                );
            }
            assert_eq!(Spacing::of(&feature).narrow(f64::NEG_INFINITY), f32::MIN);
            assert_eq!(Spacing::of(&feature).narrow(f64::INFINITY), f32::MAX);
        }
    }

    #[test]
    fn a_threshold_on_a_training_value_keeps_that_value_on_the_right() {
        assert_eq!(Spacing::Float32.narrow(0.7), 0.7f32.next_up());
        assert_eq!(Spacing::Float64.narrow(0.7), 0.7);
    }

    #[test]
    fn floats_are_refused_only_if_many_rows_would_move() {
        let lost = |min, max, thresholds: &[f64]| {
            let summary = Some(Summary { min, max, missing_fraction: 0.0 });
            lost_split(&Feature { summary, ..feature("Float64") }, thresholds.into())
        };
        assert_eq!(lost(0.0, 1.0, &[0.7, 0.1, 0.7]), None);
        assert_eq!(lost(0.5, 9e7, &[20_240_132.0]), None);
        assert_eq!(lost(0.0, 9e7, &[20_240_132.0]), Some(20_240_132.0));
        assert_eq!(lost(0.0, 1.0, &[0.1 + 0.2, 0.3]), Some(0.1 + 0.2));
        assert_eq!(lost(1e9 + 0.1, 1e9 + 0.9, &[1e9 + 0.5]), Some(1e9 + 0.5));
    }
}
