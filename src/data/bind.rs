//! Binding a model's features to an input's columns, by name.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use serde::{Deserialize, Serialize};

use super::calendar::{self, DateReader};
use super::categories::encode::CategoryEncoder;
use super::categories::lookup::{Key, KeyMap};
use super::chunk::Chunk;
use super::column::Column;
use super::feature::{Categories, ColumnPart, Feature, FeatureId, Sentinel, map_by_categories};
use super::fields::{ColumnShape, LeafArray, LeafColumn, ValueKind};
use super::names::Names;
use super::row_ranges::RANGE_ROWS;
use super::sparse::MapColumns;
use super::table::{FeatureTable, SparseRows};
use super::words::count::WordFeatures;
use super::{embedding, field_metadata};
use crate::error::{Error, Result, bail};
use crate::memory::Memory;
use crate::parallel::try_map;

/// What a category that training did not see does when it is scored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Unseen {
    /// An unseen category is a missing value.
    #[default]
    Missing,
    /// An unseen category is an error that shows the value.
    Error,
}

impl FromStr for Unseen {
    type Err = Error;

    /// `missing` or `error`.
    fn from_str(text: &str) -> Result<Self> {
        match text.to_lowercase().as_str() {
            "missing" => Ok(Self::Missing),
            "error" => Ok(Self::Error),
            _ => bail!(Parameter, "unseen must be 'missing' or 'error', not '{text}'"),
        }
    }
}

/// A feature, and the values of it that stand for missing.
type BoundFeature = (usize, Option<Sentinel>);

/// How a leaf becomes the columns of dense features.
#[derive(Debug)]
enum LeafReader {
    Numbers(BoundFeature),
    Categories(usize, Box<CategoryEncoder>),
    /// Each feature's position in the list.
    Elements(Vec<(usize, BoundFeature)>),
    Dates(DateReader),
}

/// Where each feature is in the batches of one schema.
#[derive(Debug, Default)]
pub(crate) struct Binding {
    /// By feature: whether the input must have it.
    required: Vec<bool>,
    readers: Vec<(LeafColumn, LeafReader)>,
    /// The map columns that are read, if any feature is sparse.
    maps: Option<MapColumns>,
    /// The columns whose words are sparse features.
    words: Vec<(LeafColumn, WordFeatures)>,
    /// The dense features that are bound to a column without values.
    blank: Vec<usize>,
    columns: Vec<usize>,
}

impl Binding {
    /// Finds `features` in `schema`. One that is `required` must be there; the others are read if they are.
    pub fn new(
        features: &[Feature],
        required: &[bool],
        schema: &Schema,
        unseen: Unseen,
    ) -> Result<Self> {
        Self::with(features, required, schema, |it, all| CategoryEncoder::new(it, all, unseen))
    }

    /// The binding for the very rows in which `features` were discovered.
    pub fn of_discovered(features: &[Feature], schema: &Schema) -> Result<Self> {
        Self::with(features, &vec![true; features.len()], schema, CategoryEncoder::of_counted)
    }

    /// A binding that [tells](CategoryEncoder::marking_unseen) unseen categories from missing values.
    pub fn marking_unseen(
        features: &[Feature],
        required: &[bool],
        schema: &Schema,
    ) -> Result<Self> {
        Self::with(features, required, schema, CategoryEncoder::marking_unseen)
    }

    fn with(
        features: &[Feature],
        required: &[bool],
        schema: &Schema,
        encoder: impl Fn(&Feature, &Categories) -> CategoryEncoder + Sync,
    ) -> Result<Self> {
        let mut encoders = map_by_categories(features, |feature| {
            Ok(feature.coded_values().map(|all| Box::new(encoder(feature, &all))))
        })?;
        let leaves = LeafColumn::all(schema, 0..schema.fields().len());
        let mut binding = Self { required: required.to_vec(), ..Self::default() };
        for (leaf, bound) in match_names(features, required, &leaves)? {
            binding.add(&leaves[leaf], &bound, &mut encoders)?;
            binding.columns.push(leaves[leaf].column());
        }
        binding.columns.dedup();
        Ok(binding)
    }

    /// `encoders` is by feature.
    fn add(
        &mut self,
        leaf: &LeafColumn,
        bound: &[LeafFeature],
        encoders: &mut [Option<Box<CategoryEncoder>>],
    ) -> Result<()> {
        let (mut elements, mut keys) = (Vec::new(), None::<KeyMap>);
        let (mut dates, mut words) = (None::<DateReader>, None::<WordFeatures>);
        for &LeafFeature { id, feature, part } in bound {
            let position = match *part {
                ColumnPart::Element(index) => Some(i128::from(index)),
                ColumnPart::IntegerKey(key) => Some(key),
                _ => None,
            };
            let key = match (leaf.shape, part) {
                (ColumnShape::Map(ValueKind::Text), ColumnPart::TextKey(key)) => {
                    Some(Key::text(key))
                }
                (ColumnShape::Map(ValueKind::Number), _) => position.map(Key::integer),
                _ => None,
            };
            if let Some(key) = key {
                keys.get_or_insert_default().insert(key, id as FeatureId);
                let sentinel = feature.missing.map(|sentinel| (id as FeatureId, sentinel));
                self.maps.get_or_insert_default().sentinels.extend(sentinel);
                continue;
            }
            let has_dates = leaf.shape == ColumnShape::Scalar(ValueKind::Instant)
                || leaf.is_string() && feature.source.is_dates_as_text();
            match (leaf.shape, part) {
                (ColumnShape::Scalar(kind), ColumnPart::Whole | ColumnPart::Rank(_))
                    if kind == feature.source.kind =>
                {
                    let reader = match encoders[id].take() {
                        None => LeafReader::Numbers((id, feature.missing)),
                        Some(encoder) => LeafReader::Categories(id, encoder),
                    };
                    self.readers.push((leaf.clone(), reader));
                }
                (ColumnShape::List, &ColumnPart::Element(index)) => {
                    elements.push((index as usize, (id, feature.missing)));
                }
                (_, ColumnPart::Whole) if has_dates && leaf.is_string() => {
                    dates.get_or_insert_default().whole = Some(id);
                }
                (_, ColumnPart::Calendar(field, zone)) if has_dates => {
                    let dates = dates.get_or_insert_default();
                    dates.fields.push((id, *field));
                    let zone = calendar::zone_name(leaf.data_type()).and(zone.as_deref());
                    dates.zone = calendar::zone(&leaf.name, zone)?;
                }
                (_, ColumnPart::Word(word)) if leaf.is_string() => {
                    words.get_or_insert_with(|| WordFeatures::new(false)).insert(word, id);
                }
                (ColumnShape::TextList, ColumnPart::Item(item)) => {
                    words.get_or_insert_with(|| WordFeatures::new(true)).insert(item, id);
                }
                (ColumnShape::Null, _) if part.is_sparse() => {
                    self.maps.get_or_insert_default();
                }
                (shape, _) if shape == ColumnShape::Null || had_no_values(feature) => {
                    self.blank.push(id)
                }
                _ => return Err(mismatch(leaf, feature, part)),
            }
        }
        if !elements.is_empty() {
            self.readers.push((leaf.clone(), LeafReader::Elements(elements)));
        }
        self.readers.extend(dates.map(|dates| (leaf.clone(), LeafReader::Dates(dates))));
        self.words.extend(words.map(|words| (leaf.clone(), words)));
        if let Some(keys) = keys {
            self.maps.get_or_insert_default().leaves.push((leaf.clone(), keys));
        }
        Ok(())
    }

    /// The positions of the columns that are read, ascending.
    pub fn columns(&self) -> Vec<usize> {
        self.columns.clone()
    }

    /// By feature: its values as `batch` has them, if they are a column or a struct's field.
    pub fn originals<'a>(&self, batch: &'a RecordBatch) -> Result<Vec<Option<LeafArray<'a>>>> {
        let mut originals: Vec<_> = (0..self.required.len()).map(|_| None).collect();
        for (leaf, reader) in self.readers.iter().filter(|(leaf, _)| leaf.stand_in.is_none()) {
            if let LeafReader::Numbers((id, _))
            | LeafReader::Categories(id, _)
            | LeafReader::Dates(DateReader { whole: Some(id), .. }) = reader
            {
                originals[*id] = leaf.cells(std::slice::from_ref(batch))?.pop();
            }
        }
        Ok(originals)
    }

    /// The features' values in `batches`, which have the columns of the schema that was bound. Any that
    /// are on a GPU are copied to the host.
    pub fn read(&self, batches: &[RecordBatch]) -> Result<FeatureTable> {
        self.read_within(batches, &Memory::default())?.readable_on(None)
    }

    /// [`read_within`](Self::read_within), without the columns of numbers that are not required.
    pub fn read_required(&self, batches: &[RecordBatch]) -> Result<FeatureTable> {
        let readers = self.readers.iter().filter(|(_, reader)| match reader {
            LeafReader::Numbers((id, _)) => self.required[*id],
            LeafReader::Dates(dates) => dates.features().any(|id| self.required[id]),
            _ => true,
        });
        self.read_with(&readers.collect::<Vec<_>>(), batches, &Memory::default())
    }

    /// [`read`](Self::read), with the codes of categories in `memory`. Values on a GPU stay there.
    pub fn read_within(&self, batches: &[RecordBatch], memory: &Memory) -> Result<FeatureTable> {
        self.read_with(&self.readers.iter().collect::<Vec<_>>(), batches, memory)
    }

    fn read_with(
        &self,
        readers: &[&(LeafColumn, LeafReader)],
        batches: &[RecordBatch],
        memory: &Memory,
    ) -> Result<FeatureTable> {
        let rows = batches.iter().map(RecordBatch::num_rows).sum();
        // Numbers are not copied, so their cost goes by the count of arrays; the others' by rows.
        let looked_up = readers.iter().filter(|(leaf, reader)| {
            leaf.stand_in.is_none() && !matches!(reader, LeafReader::Numbers(_))
        });
        let large = batches.len() > 1 && readers.len() * batches.len() > 2048
            || looked_up.count() * rows > 4 * RANGE_ROWS;
        let columns = try_map(readers, large, |(leaf, reader)| reader.read(leaf, batches, memory))?;

        let mut dense = vec![None; self.required.len()];
        for (id, column) in columns.into_iter().flatten() {
            dense[id] = Some(column);
        }
        for &id in &self.blank {
            dense[id] = Some(Column::missing(rows));
        }
        let maps = self.maps.iter().map(|maps| match maps.leaves.is_empty() {
            true => Ok(SparseRows::empty(rows)),
            false => maps.read(batches),
        });
        let words = self.words.iter().map(|(leaf, words)| words.read(&leaf.cells(batches)?));
        let parts = maps.chain(words).collect::<Result<Vec<_>>>()?;
        let sparse = parts.into_iter().reduce(SparseRows::beside);
        Ok(FeatureTable { rows, dense, sparse: sparse.map(Arc::new) })
    }
}

impl LeafReader {
    fn read(
        &self,
        leaf: &LeafColumn,
        batches: &[RecordBatch],
        memory: &Memory,
    ) -> Result<Vec<(usize, Column)>> {
        let place =
            |column: Column, (id, sentinel): BoundFeature| (id, column.with_sentinel(sentinel));
        if let Some(stand_in) = &leaf.stand_in {
            let (rows, width) = (leaf.device_rows(stand_in, batches)?, stand_in.width());
            let column = |&(element, target): &(usize, BoundFeature)| {
                let position = stand_in.position(element);
                if position >= width {
                    let name = &leaf.name;
                    bail!(Data, "column '{name}' has {width} elements, and the model needs more");
                }
                let chunks = rows.iter().map(|rows| Chunk::of_device(rows.clone(), position));
                Ok(place(Column::from_chunks(chunks), target))
            };
            match self {
                Self::Numbers(target) => return Ok(vec![column(&(0, *target))?]),
                Self::Elements(elements) => return elements.iter().map(column).collect(),
                Self::Categories(..) | Self::Dates(_) => {}
            }
        }
        let cells = leaf.cells(batches)?;
        Ok(match self {
            Self::Numbers(target) => vec![place(Column::from_cells(&leaf.name, &cells)?, *target)],
            Self::Categories(id, codes) => vec![(*id, codes.column(&cells, memory)?)],
            Self::Dates(dates) => dates.read(leaf, &cells, memory)?,
            Self::Elements(elements) => {
                let indices = || elements.iter().map(|&(index, _)| index);
                let width = indices().max().map_or(0, |last| last + 1);
                let columns = embedding::columns(&leaf.name, &cells, width, indices())?;
                columns.into_iter().zip(elements).map(|(c, &(_, to))| place(c, to)).collect()
            }
        })
    }
}

/// A feature, and the part of a leaf that it reads.
struct LeafFeature<'a> {
    id: usize,
    feature: &'a Feature,
    part: &'a ColumnPart,
}

/// The features that each leaf holds. A list's element or a map's key may also come as a column of
/// its own, under the feature's name.
fn match_names<'a>(
    features: &'a [Feature],
    required: &[bool],
    leaves: &[LeafColumn],
) -> Result<BTreeMap<usize, Vec<LeafFeature<'a>>>> {
    let names = Names::new(leaves.iter().map(|leaf| leaf.name.as_str()));
    let mut bound = BTreeMap::<usize, Vec<LeafFeature>>::new();
    for (id, feature) in features.iter().enumerate() {
        let (column, role) = (&feature.source.column, "a feature of the model");
        let (leaf, part) = match names.find(column, role)? {
            Some(leaf) => (leaf, &feature.part),
            None => match names.find(feature.input_name(), role)? {
                Some(leaf) => (leaf, &ColumnPart::Whole),
                None => match null_struct(&names, leaves, column) {
                    Some(leaf) => (leaf, &feature.part),
                    None if !required[id] => continue,
                    None => {
                        let expected = expectation(feature, &feature.part);
                        return Err(names.absent(column, &format!("the model needs {expected}")));
                    }
                },
            },
        };
        bound.entry(leaf).or_default().push(LeafFeature { id, feature, part });
    }
    // Where features differ only in case, a column is that of the one which it spells exactly.
    for (&leaf, bound) in
        bound.iter_mut().filter(|(leaf, _)| leaves[**leaf].shape != ColumnShape::Null)
    {
        let (name, first) = (&leaves[leaf].name, bound[0].column());
        let owner = if bound.iter().any(|b| b.column() == name) { name } else { first };
        if let Some(other) = bound.iter().find(|b| b.column() != owner && required[b.id]) {
            let other = other.column();
            bail!(
                Data,
                "the model has both '{owner}' and '{other}' as features, but the input has only \
                 the column '{name}'"
            );
        }
        bound.retain(|b| b.column() == owner);
    }
    Ok(bound)
}

/// A leaf of type Null that stands in for a struct around `column`.
fn null_struct(names: &Names, leaves: &[LeafColumn], column: &str) -> Option<usize> {
    let mut outer =
        column.match_indices('.').filter_map(|(dot, _)| names.find(&column[..dot], "").ok()?);
    outer.find(|&leaf| leaves[leaf].shape == ColumnShape::Null)
}

impl<'a> LeafFeature<'a> {
    /// The name that the feature's column was looked up by.
    fn column(&self) -> &'a String {
        if *self.part == ColumnPart::Whole {
            &self.feature.name
        } else {
            &self.feature.source.column
        }
    }
}

/// Whether the column was empty in training, so that its type there was only a reader's guess.
fn had_no_values(feature: &Feature) -> bool {
    feature.source.data_type.as_deref() == Some("Null")
        || feature.categories().is_some_and(|categories| categories.codes() == 0)
}

fn expectation(feature: &Feature, part: &ColumnPart) -> String {
    let what = match part {
        ColumnPart::Whole
        | ColumnPart::Calendar(..)
        | ColumnPart::Word(_)
        | ColumnPart::Rank(_) => feature.source.kind.description(),
        ColumnPart::Item(_) => "a list of text",
        ColumnPart::Element(_) => "a list of numbers",
        ColumnPart::IntegerKey(_) => "a map from integers to numbers",
        ColumnPart::TextKey(_) => "a map from text to numbers",
    };
    match &feature.source.data_type {
        Some(data_type) => format!("{what} ({data_type} in training)"),
        None => what.to_owned(),
    }
}

fn mismatch(leaf: &LeafColumn, feature: &Feature, part: &ColumnPart) -> Error {
    if let Some(message) = field_metadata::ambiguity(leaf.field()) {
        return Error::Data(message.into());
    }
    let advice = match (leaf.shape, feature.source.kind) {
        (ColumnShape::Scalar(ValueKind::Number), ValueKind::Text) => {
            "read it as text, so that a code keeps its leading zeros".into()
        }
        (ColumnShape::Scalar(ValueKind::Text), ValueKind::Number)
            if feature.categories().is_some() && feature.source.data_type.is_none() =>
        {
            "give the codes, or name them with `categories` when importing".into()
        }
        (_, kind) if matches!(part, ColumnPart::Whole | ColumnPart::Calendar(..)) => {
            kind.conversion_from(leaf.data_type())
        }
        _ => "build one from it".into(),
    };
    let (name, found, expected) = (&leaf.name, leaf.data_type(), expectation(feature, part));
    Error::Data(format!("column '{name}' is {found}, but the model needs {expected}: {advice}"))
}
