//! A model's contents as record batches.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray, UInt64Array,
};
use arrow::compute::take;
use arrow::datatypes::DataType;
use foldhash::HashMap;

use super::Ensemble;
use super::tree::{CategorySet, Node, NodeKind, Rule, Split, Tree};
use crate::data::calendar;
use crate::data::feature::{Categories, ColumnPart, Feature, Summary};
use crate::data::fields::{ValueKind, parse_scalar_type};
use crate::error::{Result, bail};

/// Builds a batch a column at a time, each a function of the same rows.
pub(crate) struct Table<R> {
    rows: Vec<R>,
    columns: Vec<(String, ArrayRef)>,
}

impl<R> Table<R> {
    pub fn new(rows: impl IntoIterator<Item = R>) -> Self {
        Self { rows: rows.into_iter().collect(), columns: Vec::new() }
    }

    /// A column of `values`, of which `position` picks each row's.
    pub fn picked(
        mut self,
        name: &str,
        values: &ArrayRef,
        position: impl Fn(&R) -> usize,
    ) -> Result<Self> {
        let positions =
            UInt64Array::from_iter_values(self.rows.iter().map(|row| position(row) as u64));
        self.columns.push((name.into(), take(values, &positions, None)?));
        Ok(self)
    }

    pub fn count(mut self, name: &str, value: impl Fn(&R) -> Option<usize>) -> Self {
        let values = self.rows.iter().map(|row| value(row).map(|count| count as i64));
        self.columns.push((name.into(), Arc::new(Int64Array::from_iter(values))));
        self
    }

    pub fn number(mut self, name: &str, value: impl Fn(&R) -> Option<f64>) -> Self {
        self.columns
            .push((name.into(), Arc::new(Float64Array::from_iter(self.rows.iter().map(value)))));
        self
    }

    pub fn flag(mut self, name: &str, value: impl Fn(&R) -> bool) -> Self {
        let values = BooleanArray::from(Vec::from_iter(self.rows.iter().map(value)));
        self.columns.push((name.into(), Arc::new(values)));
        self
    }

    pub fn text<T: AsRef<str>>(
        mut self,
        name: &str,
        value: impl Fn(&R) -> Option<T>,
    ) -> Result<Self> {
        let (mut values, mut bytes) = (Vec::new(), 0);
        for text in self.rows.iter().map(value) {
            bytes += text.as_ref().map_or(0, |text| text.as_ref().len());
            if bytes > i32::MAX as usize {
                bail!(Data, "the model is too large to list: column '{name}' would pass 2 GiB");
            }
            values.push(text);
        }
        self.columns.push((name.into(), Arc::new(StringArray::from_iter(values))));
        Ok(self)
    }

    /// Adds the columns of `other`, which has as many rows.
    pub fn beside(mut self, other: &RecordBatch) -> Self {
        let names = other.schema_ref().fields().iter().map(|field| field.name().clone());
        self.columns.extend(names.zip(other.columns().iter().cloned()));
        self
    }

    /// Every column is nullable, so that the schema is the same for every model.
    pub fn finish(self) -> Result<RecordBatch> {
        let columns = self.columns.into_iter().map(|(name, array)| (name, array, true));
        Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
    }
}

/// A node, and where it is.
struct NodeInTree<'a> {
    tree: usize,
    id: usize,
    depth: usize,
    node: &'a Node,
}

fn places((index, tree): (usize, &Tree)) -> Vec<NodeInTree<'_>> {
    let place = |(id, node)| NodeInTree { tree: index, id, depth: 0, node };
    let mut places: Vec<_> = tree.nodes.iter().enumerate().map(place).collect();
    let mut pending = vec![(0, 0)];
    while let Some((id, depth)) = pending.pop() {
        places[id].depth = depth;
        if let Some(split) = tree.nodes[id].split() {
            pending.extend([split.left, split.right].map(|child| (child as usize, depth + 1)));
        }
    }
    places
}

/// The categories in `set`, as a JSON array. The rare ones are one entry.
fn category_list(set: &CategorySet, categories: &Categories) -> String {
    let name = |code: u32| categories.common.get(code as usize).map_or("(other)", String::as_str);
    serde_json::Value::from_iter(set.codes().map(name)).to_string()
}

/// The Arrow type of a feature's values in training, or the likeliest for an imported model.
pub(super) fn type_name(feature: &Feature) -> &str {
    feature.source.data_type.as_deref().unwrap_or(match feature.source.kind {
        ValueKind::Text => "Utf8",
        _ if feature.categories().is_some() => "Int64",
        _ => "Float64",
    })
}

/// So many `microseconds` as text, if `feature` is dates or timestamps. Between two dates, it is the later.
pub(crate) fn date_text(feature: &Feature, microseconds: f64) -> Option<String> {
    const DAY: f64 = 86_400e6;
    if feature.source.kind != ValueKind::Instant || feature.part != ColumnPart::Whole {
        return None;
    }
    let data_type = parse_scalar_type(type_name(feature))?;
    let zone = calendar::zone(&feature.name, calendar::zone_name(&data_type)).ok()?;
    let is_date = matches!(data_type, DataType::Date32 | DataType::Date64);
    let shown = if is_date { (microseconds / DAY).ceil() * DAY } else { microseconds };
    let time = calendar::local_time(shown, zone)?;
    let is_day = is_date || data_type.is_string() && shown % DAY == 0.0;
    Some(if is_day { time.date().to_string() } else { time.to_string() })
}

impl Ensemble {
    pub fn features_table(&self) -> Result<RecordBatch> {
        let bound = |feature: &Feature, end: fn(Summary) -> f64| {
            feature.summary.map(end).filter(|end| !end.is_nan() && feature.categories().is_none())
        };
        Table::new(&self.features)
            .text("feature", |&feature| Some(&feature.name))?
            .text("type", |&feature| Some(type_name(feature)))?
            .number("min", |feature| bound(feature, |summary| summary.min))
            .number("max", |feature| bound(feature, |summary| summary.max))
            .number("missing_fraction", |feature| Some(feature.summary?.missing_fraction))
            .count("categories", |feature| {
                feature.categories().map(|_| feature.category_values().count())
            })
            .text("min_date", |feature| date_text(feature, bound(feature, |it| it.min)?))?
            .text("max_date", |feature| date_text(feature, bound(feature, |it| it.max)?))?
            .finish()
    }

    pub fn history_table(&self) -> Result<RecordBatch> {
        let curves = self.record.history.iter();
        let mut points: Vec<_> =
            curves.flat_map(|curve| (0..curve.values.len()).map(move |at| (at, curve))).collect();
        // A blend is scored only after some of its rounds.
        points.retain(|(at, curve)| self.record.search.is_none() || !curve.values[*at].is_nan());
        points.sort_by_key(|&(at, _)| at);
        Table::new(points)
            .count("round", |(at, _)| Some(at + 1))
            .text("dataset", |&(_, curve)| Some(&curve.dataset))?
            .text("metric", |&(_, curve)| Some(&curve.metric))?
            .number("value", |(at, curve)| Some(curve.values[*at]))
            .finish()
    }

    pub fn trees_table(&self) -> Result<RecordBatch> {
        let outputs = self.output_names();
        let feature = |split: &Split| &self.features[split.feature as usize];
        let child = |place: &NodeInTree, left: fn(&Split) -> bool| {
            let split = place.node.split()?;
            Some(if left(split) { split.left } else { split.right } as usize)
        };
        Table::new(self.trees.iter().enumerate().flat_map(places))
            .count("tree", |place| Some(place.tree))
            .text("output", |place| Some(&outputs[self.trees[place.tree].output as usize]))?
            .count("node", |place| Some(place.id))
            .count("depth", |place| Some(place.depth))
            .text("feature", |place| Some(&feature(place.node.split()?).name))?
            .number("threshold", |place| match place.node.split()?.rule {
                Rule::Below(threshold) => Some(threshold),
                Rule::In(_) => None,
            })
            .text("categories", |place| match place.node.split()? {
                split @ Split { rule: Rule::In(set), .. } => {
                    Some(category_list(set, feature(split).categories()?))
                }
                _ => None,
            })?
            .count("left_node", |place| child(place, |_| true))
            .count("right_node", |place| child(place, |_| false))
            .count("missing_node", |place| child(place, |split| split.missing_left))
            .number("gain", |place| Some(place.node.split()?.gain))
            .number("cover", |place| Some(place.node.cover))
            .number("leaf_value", |place| match place.node.kind {
                NodeKind::Leaf(value) => Some(value.into()),
                NodeKind::Split(_) => None,
            })
            .text("threshold_date", |place| match place.node.split()? {
                split @ Split { rule: Rule::Below(threshold), .. } => {
                    date_text(feature(split), *threshold)
                }
                _ => None,
            })?
            .finish()
    }

    pub fn importance_table(&self) -> Result<RecordBatch> {
        let mut totals = vec![(0.0, 0.0, 0); self.features.len()];
        let ids: HashMap<_, _> = self.features.iter().map(|it| &it.name).zip(0_usize..).collect();
        for model in self.group_models().map(|model| &**model).chain([self]) {
            let ids = Vec::from_iter(model.features.iter().map(|feature| ids[&feature.name]));
            for node in model.trees.iter().flat_map(|tree| &tree.nodes) {
                let Some(split) = node.split() else { continue };
                let (gain, cover, splits) = &mut totals[ids[split.feature as usize]];
                (*gain, *cover, *splits) = (*gain + split.gain, *cover + node.cover, *splits + 1);
            }
        }
        Table::new(self.features.iter().zip(totals))
            .text("feature", |&(feature, _)| Some(&feature.name))?
            .number("total_gain", |(_, totals)| Some(totals.0))
            .number("total_cover", |(_, totals)| Some(totals.1))
            .count("splits", |(_, totals)| Some(totals.2))
            .finish()
    }
}
