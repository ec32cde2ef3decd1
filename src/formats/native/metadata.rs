//! All of a model but its trees, as the JSON of a model file.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::damaged;
use super::values::StoredValues;
use crate::data::feature::{
    Categories, ColumnPart, Feature, FeatureKind, Sentinel, SourceColumn, Summary,
};
use crate::data::limits::MAX_FEATURES;
use crate::error::Result;
use crate::model::conformal::Conformal;
use crate::model::label::Label;
use crate::model::profile::Profile;
use crate::model::search::SearchRecord;
use crate::model::targets::Target;
use crate::model::tree::Tree;
use crate::model::validate::check_limit;
use crate::model::{Curve, Ensemble, TrainingRecord};
use crate::objective::Objective;

/// The bytes of all features' names together. Each repeats its column's, which the file holds once.
const MAX_NAME_BYTES: usize = 1 << 29;

#[derive(Serialize, Deserialize)]
pub(super) struct Metadata<'a> {
    objective: Objective,
    label: Option<String>,
    classes: Option<StoredValues>,
    offset: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_exposure: bool,
    intercepts: Vec<JsonFloat>,
    trees_per_round: usize,
    columns: Vec<SourceColumn>,
    features: Vec<StoredFeature<'a>>,
    training: StoredTraining,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    targets: Vec<StoredTarget>,
}

#[derive(Serialize, Deserialize)]
struct StoredTarget {
    label: Option<String>,
    classes: Option<StoredValues>,
    rounds: usize,
    training: StoredTraining,
}

impl StoredTarget {
    fn of(Target { label, record, rounds }: &Target) -> Self {
        let (classes, training) =
            (label.classes.as_ref().map(StoredValues::of), StoredTraining::of(record));
        Self { label: label.name.clone(), classes, rounds: *rounds, training }
    }

    fn into_target(self) -> Result<Target> {
        let classes = self.classes.map(StoredValues::into_array).transpose()?;
        let (label, record) = (Label { name: self.label, classes }, self.training.into_record());
        Ok(Target { label, record, rounds: self.rounds })
    }
}

/// A float that keeps its value where JSON has no number for it.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(untagged)]
enum JsonFloat {
    Finite(f64),
    Other(NotFinite),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum NotFinite {
    #[serde(rename = "inf")]
    Infinity,
    #[serde(rename = "-inf")]
    NegativeInfinity,
    #[serde(rename = "nan")]
    Nan,
}

impl From<f64> for JsonFloat {
    fn from(value: f64) -> Self {
        match value {
            f64::INFINITY => Self::Other(NotFinite::Infinity),
            f64::NEG_INFINITY => Self::Other(NotFinite::NegativeInfinity),
            _ if value.is_nan() => Self::Other(NotFinite::Nan),
            _ => Self::Finite(value),
        }
    }
}

impl From<JsonFloat> for f64 {
    fn from(real: JsonFloat) -> Self {
        match real {
            JsonFloat::Finite(value) => value,
            JsonFloat::Other(NotFinite::Infinity) => f64::INFINITY,
            JsonFloat::Other(NotFinite::NegativeInfinity) => f64::NEG_INFINITY,
            JsonFloat::Other(NotFinite::Nan) => f64::NAN,
        }
    }
}

fn convert<A: Copy, B: From<A>>(values: &[A]) -> Vec<B> {
    values.iter().map(|&value| value.into()).collect()
}

#[derive(Serialize, Deserialize)]
struct StoredFeature<'a> {
    /// The position of the feature's column in [`Metadata::columns`].
    column: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    part: Option<ColumnPart>,
    /// The common categories, and the rare ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    categories: Option<[Cow<'a, [String]>; 2]>,
    /// The lowest and the highest value that stand for missing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    missing: Option<[JsonFloat; 2]>,
    /// The minimum, the maximum and the missing fraction.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    summary: Option<[JsonFloat; 3]>,
}

impl<'a> StoredFeature<'a> {
    fn of(feature: &'a Feature, column: usize) -> Self {
        let lists = |all: &'a Categories| [&all.common, &*all.rare].map(|list| list.into());
        Self {
            column,
            part: Some(feature.part.clone()).filter(|part| *part != ColumnPart::Whole),
            categories: feature.categories().map(lists),
            missing: feature.missing.map(|range| [range.low, range.high].map(JsonFloat::from)),
            summary: feature
                .summary
                .map(|s| [s.min, s.max, s.missing_fraction].map(JsonFloat::from)),
        }
    }

    fn into_feature(self, columns: &[Arc<SourceColumn>]) -> Result<Feature> {
        let source = columns.get(self.column).ok_or_else(|| damaged("a feature has no column"))?;
        let kind = self.categories.map_or(FeatureKind::Numeric, |[common, rare]| {
            FeatureKind::Categorical(Categories {
                common: common.into(),
                rare: Arc::new(rare.into()),
            })
        });
        let missing =
            self.missing.map(|[low, high]| Sentinel { low: low.into(), high: high.into() });
        let summary = self.summary.map(|values| {
            let [min, max, missing_fraction] = values.map(f64::from);
            Summary { min, max, missing_fraction }
        });
        let feature = Feature::new(source.clone(), self.part.unwrap_or_default(), kind);
        Ok(Feature { missing, summary, ..feature })
    }
}

#[derive(Serialize, Deserialize)]
struct StoredTraining {
    rows: u64,
    parameters: String,
    weight: Option<String>,
    group: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    text_formats: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    expressions: Vec<String>,
    best_round: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    validation_cut: Option<u16>,
    /// A dataset, a metric, and its value after each round.
    history: Vec<(String, String, Vec<JsonFloat>)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    constant_score: Option<JsonFloat>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    search: Option<SearchRecord>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    threshold: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    profile: Option<Profile>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    conformal: Option<Conformal>,
}

impl StoredTraining {
    fn of(record: &TrainingRecord) -> Self {
        let TrainingRecord {
            rows,
            parameters,
            weight,
            group,
            text_formats,
            expressions,
            best_round,
            history,
            validation_cut,
            constant_score,
            search,
            threshold,
            profile,
            conformal,
        } = record.clone();
        let curve = |curve: Curve| (curve.dataset, curve.metric, convert(&curve.values));
        let history = history.into_iter().map(curve).collect();
        Self {
            rows,
            parameters,
            weight,
            group,
            text_formats,
            expressions,
            best_round,
            history,
            validation_cut,
            constant_score: constant_score.map(JsonFloat::from),
            search,
            threshold,
            profile: profile.map(Arc::unwrap_or_clone),
            conformal,
        }
    }

    fn into_record(self) -> TrainingRecord {
        let Self {
            rows,
            parameters,
            weight,
            group,
            text_formats,
            expressions,
            best_round,
            history,
            validation_cut,
            constant_score,
            search,
            threshold,
            profile,
            conformal,
        } = self;
        let curve = |(dataset, metric, values): (_, _, Vec<JsonFloat>)| Curve {
            dataset,
            metric,
            values: convert(&values),
        };
        let history = history.into_iter().map(curve).collect();
        TrainingRecord {
            rows,
            parameters,
            weight,
            group,
            text_formats,
            expressions,
            best_round,
            history,
            validation_cut,
            constant_score: constant_score.map(f64::from),
            search,
            threshold,
            profile: profile.map(Arc::new),
            conformal,
        }
    }
}

impl<'a> Metadata<'a> {
    pub fn of(ensemble: &'a Ensemble) -> Self {
        let (mut columns, mut positions) = (Vec::new(), HashMap::default());
        let features = ensemble.features.iter().map(|feature| {
            let column = positions.entry(&feature.source).or_insert_with(|| {
                columns.push(SourceColumn::clone(&feature.source));
                columns.len() - 1
            });
            StoredFeature::of(feature, *column)
        });
        Self {
            features: features.collect(),
            columns,
            objective: ensemble.objective.clone(),
            label: ensemble.label.name.clone(),
            classes: ensemble.label.classes.as_ref().map(StoredValues::of),
            offset: ensemble.offset.clone(),
            is_exposure: ensemble.is_exposure,
            intercepts: convert(&ensemble.intercepts),
            trees_per_round: ensemble.trees_per_round,
            training: StoredTraining::of(&ensemble.record),
            targets: ensemble.targets.iter().map(StoredTarget::of).collect(),
        }
    }

    /// The metadata that the same rows would give in any file format.
    pub fn without_text_formats(mut self) -> Self {
        self.training.text_formats.clear();
        self.targets.iter_mut().for_each(|target| target.training.text_formats.clear());
        self
    }

    pub fn into_ensemble(self, trees: Vec<Tree>) -> Result<Ensemble> {
        check_limit(self.features.len(), MAX_FEATURES, "features")?;
        let columns: Vec<_> = self.columns.into_iter().map(Arc::new).collect();
        let read = self.features.iter().filter_map(|feature| columns.get(feature.column));
        let name_bytes = read.map(|source| source.column.len()).sum();
        check_limit(name_bytes, MAX_NAME_BYTES, "bytes of feature names")?;
        let features = self.features.into_iter().map(|feature| feature.into_feature(&columns));
        let classes = self.classes.map(StoredValues::into_array);
        let targets = self.targets.into_iter().map(StoredTarget::into_target);
        Ok(Ensemble {
            features: features.collect::<Result<_>>()?,
            label: Label { name: self.label, classes: classes.transpose()? },
            objective: self.objective,
            offset: self.offset,
            is_exposure: self.is_exposure,
            intercepts: convert(&self.intercepts),
            trees,
            trees_per_round: self.trees_per_round,
            record: self.training.into_record(),
            targets: targets.collect::<Result<_>>()?,
            partition: None,
        })
    }
}
