//! All of a model but its trees, as the JSON of a model file.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, BooleanArray, StringArray, make_array};
use arrow::buffer::Buffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimeUnit};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::damaged;
use crate::data::feature::{
    Categories, ColumnPart, Feature, FeatureKind, Sentinel, SourceColumn, Summary,
};
use crate::data::fields::parse_scalar_type;
use crate::data::limits::MAX_FEATURES;
use crate::error::Result;
use crate::model::label::Label;
use crate::model::search::SearchRecord;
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
    classes: Option<StoredClasses>,
    offset: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_exposure: bool,
    intercepts: Vec<JsonFloat>,
    trees_per_round: usize,
    columns: Vec<SourceColumn>,
    features: Vec<StoredFeature<'a>>,
    training: StoredTraining,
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
struct StoredClasses {
    /// The classes' type, as Arrow prints it.
    data_type: String,
    values: ClassValues,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ClassValues {
    Texts(Vec<String>),
    Booleans(Vec<bool>),
    /// Values of a fixed width, little-endian, end to end.
    Bytes(Vec<u8>),
}

impl StoredClasses {
    fn of(classes: &ArrayRef) -> Self {
        let values = if let Some(booleans) = classes.as_boolean_opt() {
            ClassValues::Booleans(booleans.values().iter().collect())
        } else if let Some(width) = classes.data_type().primitive_width() {
            let data = classes.to_data();
            ClassValues::Bytes(
                data.buffers()[0][data.offset() * width..][..data.len() * width].into(),
            )
        } else {
            ClassValues::Texts(Label { name: None, classes: Some(classes.clone()) }.class_names())
        };
        Self { data_type: classes.data_type().to_string(), values }
    }

    fn into_array(self) -> Option<ArrayRef> {
        use TimeUnit::*;
        let data_type = parse_scalar_type(&self.data_type)?;
        match (self.values, &data_type) {
            (ClassValues::Booleans(values), DataType::Boolean) => {
                Some(Arc::new(BooleanArray::from(values)))
            }
            (ClassValues::Texts(values), text) if text.is_string() => {
                let fits = values.iter().map(String::len).sum::<usize>() <= i32::MAX as usize;
                cast(&StringArray::from(fits.then_some(values)?), text).ok()
            }
            (_, DataType::Time32(Microsecond | Nanosecond)) => None,
            (_, DataType::Time64(Second | Millisecond)) => None,
            (ClassValues::Bytes(bytes), _) => {
                let len = bytes.len() / data_type.primitive_width()?;
                let data = ArrayData::builder(data_type).len(len).align_buffers(true);
                data.add_buffer(Buffer::from_vec(bytes)).build().ok().map(make_array)
            }
            _ => None,
        }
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
            classes: ensemble.label.classes.as_ref().map(StoredClasses::of),
            offset: ensemble.offset.clone(),
            is_exposure: ensemble.is_exposure,
            intercepts: convert(&ensemble.intercepts),
            trees_per_round: ensemble.trees_per_round,
            training: StoredTraining::of(&ensemble.record),
        }
    }

    /// The metadata that the same rows would give in any file format.
    pub fn without_text_formats(mut self) -> Self {
        self.training.text_formats.clear();
        self
    }

    pub fn into_ensemble(self, trees: Vec<Tree>) -> Result<Ensemble> {
        check_limit(self.features.len(), MAX_FEATURES, "features")?;
        let columns: Vec<_> = self.columns.into_iter().map(Arc::new).collect();
        let read = self.features.iter().filter_map(|feature| columns.get(feature.column));
        let name_bytes = read.map(|source| source.column.len()).sum();
        check_limit(name_bytes, MAX_NAME_BYTES, "bytes of feature names")?;
        let features = self.features.into_iter().map(|feature| feature.into_feature(&columns));
        let unreadable = || damaged("its classes do not fit their type");
        let classes = self.classes.map(|classes| classes.into_array().ok_or_else(unreadable));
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
        })
    }
}
