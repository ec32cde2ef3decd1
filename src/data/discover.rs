//! Finding the features of a training input.

use std::cmp::Reverse;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema};
use foldhash::HashSet;

use super::calendar::{self, CalendarField};
use super::categories::count::count_values;
use super::categories::lookup::OwnedKey;
use super::categories::order;
use super::feature::{Categories, ColumnPart, Feature, FeatureKind, SourceColumn};
use super::fields::{ColumnShape, LeafColumn, ValueKind, decoded};
use super::identifiers::Identifier;
use super::limits::{MAX_CATEGORY_CODES, MAX_FEATURES};
use super::names::repeated;
use super::reading::{Derivations, Reading};
use super::row_ranges::RANGE_ROWS;
use super::words::vocabulary;
use super::{embedding, field_metadata, warnings};
use crate::collective::Communicator;
use crate::error::{Result, bail};
use crate::parallel::try_map;

/// Which columns become features, and how.
pub(crate) struct FeatureSelection<'a> {
    /// The positions in the schema of the chosen columns.
    pub columns: &'a [usize],
    /// Whether the user named the columns. If not, identifiers among them are left out.
    pub is_explicit: bool,
    /// The columns or features whose integers are category codes.
    pub categorical: &'a [String],
    /// The most codes of a feature, the one that its rare values share included.
    pub max_categories: usize,
    pub derived: Derivations<'a>,
    pub communicator: &'a Communicator,
}

impl FeatureSelection<'_> {
    /// Refuses what the schema alone shows to be unusable.
    pub fn check(&self, schema: &Schema) -> Result<()> {
        let leaves = self.leaves(schema)?;
        let mut undeclared = leaves.iter().filter(|(_, reading)| *reading == Reading::ByType);
        match undeclared.find_map(|(leaf, _)| field_metadata::ambiguity(leaf.field())) {
            Some(message) => bail!(Data, "{message}"),
            None => Ok(()),
        }
    }

    /// The names of the leaves that the rows may show to be dates or free text.
    pub fn unsettled(&self, schema: &Schema) -> Result<Vec<String>> {
        let leaves = self.leaves(schema)?.into_iter();
        let leaves = leaves.filter(|(leaf, declared)| self.depends_on_rows(leaf, *declared));
        Ok(leaves.map(|(leaf, _)| leaf.name).collect())
    }

    /// The features in `batches`, whatever the order of their rows. Adds to `warnings`.
    pub fn discover(
        &self,
        schema: &Schema,
        batches: &[RecordBatch],
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Feature>> {
        let leaves = self.without_identifiers(schema, batches, warnings)?;
        // Shards must combine their counts for one column after another.
        let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        let large = rows > RANGE_ROWS && !self.communicator.is_distributed();
        let found = try_map(&leaves, large, |(leaf, reading)| {
            let mut warnings = Vec::new();
            Ok((self.features(leaf, *reading, batches, &mut warnings)?, warnings))
        })?;
        let mut features = Vec::new();
        for (more, notes) in found {
            features.extend(more);
            warnings.extend(notes);
        }
        if features.iter().any(|feature| matches!(feature.part, ColumnPart::Calendar(..))) {
            // A column that has a calendar feature's name takes its place.
            let taken = HashSet::from_iter(leaves.iter().map(|(leaf, _)| &leaf.name));
            features.retain(|it| {
                !matches!(it.part, ColumnPart::Calendar(..)) || !taken.contains(&it.name)
            });
        }
        if features.is_empty() {
            bail!(
                Data,
                "there are no features to train on: every list and map is empty or NULL, and no \
                 text has a word that recurs"
            );
        }
        check_count(features.len())?;
        check_distinct(features.iter().map(|feature| feature.name.as_str()))?;
        Ok(features)
    }

    /// The leaves with their readings, less the identifiers that are left out, each of which adds to
    /// `warnings`.
    fn without_identifiers(
        &self,
        schema: &Schema,
        batches: &[RecordBatch],
        warnings: &mut Vec<String>,
    ) -> Result<Vec<(LeafColumn, Reading)>> {
        let (mut kept, mut left_out) = (Vec::new(), Vec::new());
        for (leaf, declared) in self.leaves(schema)? {
            let reading = self.reading(&leaf, declared, batches)?;
            let identifier = match reading {
                Reading::ByType | Reading::Categories if !self.is_explicit => {
                    Identifier::of(&leaf, schema, batches, self.communicator)?
                }
                _ => None,
            };
            match identifier {
                Some(identifier) => left_out.push(identifier.left_out(&leaf.name)),
                None => kept.push((leaf, reading)),
            }
        }
        if kept.is_empty() {
            bail!(Data, "there are no features to train on; {}", left_out.join("; "));
        }
        warnings.append(&mut left_out);
        Ok(kept)
    }

    /// The leaves of the chosen columns, each with the reading that it is declared to have.
    fn leaves(&self, schema: &Schema) -> Result<Vec<(LeafColumn, Reading)>> {
        if !(2..=MAX_CATEGORY_CODES).contains(&self.max_categories) {
            let given = self.max_categories;
            bail!(Parameter, "max_categories must be from 2 to {MAX_CATEGORY_CODES}, not {given}");
        }
        let leaves = LeafColumn::all(schema, self.columns.iter().copied());
        if leaves.is_empty() {
            bail!(Data, "there are no features to train on: no column is left for them");
        }
        for leaf in &leaves {
            let (name, data_type) = (&leaf.name, leaf.data_type());
            match (leaf.shape, data_type) {
                (ColumnShape::Unusable, _) => bail!(
                    Data,
                    "column '{name}' is {data_type}, which cannot be a feature: exclude it, or \
                     compute from it a number, text, a list of either, or a map of numbers"
                ),
                (ColumnShape::List, DataType::FixedSizeList(_, width)) => {
                    check_count(*width as usize)?
                }
                _ => {}
            }
        }
        check_count(leaves.len())?;
        check_distinct(leaves.iter().map(|leaf| leaf.name.as_str()))?;
        let declared = self.declared(schema, &leaves)?;
        Ok(leaves.into_iter().zip(declared).collect())
    }

    fn features(
        &self,
        leaf: &LeafColumn,
        reading: Reading,
        batches: &[RecordBatch],
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Feature>> {
        let kind = match (reading, leaf.shape) {
            (Reading::Dates { .. }, _) => ValueKind::Instant,
            (_, ColumnShape::Scalar(kind)) => kind,
            (_, ColumnShape::TextList) => ValueKind::Text,
            _ => ValueKind::Number,
        };
        let declared = reading == Reading::Categories;
        let data_type = Some(leaf.value_type().to_string());
        let source = Arc::new(SourceColumn { column: leaf.name.clone(), kind, data_type });
        let numeric = |part| Feature::new(source.clone(), part, FeatureKind::Numeric);
        Ok(match leaf.shape {
            _ if reading == Reading::Words => {
                self.words(leaf, batches, warnings)?.into_iter().map(numeric).collect()
            }
            _ if reading == Reading::Ranks => {
                let cells = leaf.cells(batches)?;
                let order = order::of_dictionary(&leaf.name, kind, &cells, self.communicator)?;
                vec![numeric(ColumnPart::Rank(order))]
            }
            _ if kind == ValueKind::Instant => {
                let parts = [ColumnPart::Whole].into_iter().chain(self.calendar(leaf, reading)?);
                parts.map(numeric).collect()
            }
            ColumnShape::List => {
                let width = match leaf.data_type() {
                    DataType::FixedSizeList(_, width) => *width as usize,
                    _ => {
                        let widths = self
                            .communicator
                            .all_gather(embedding::width(&leaf.cells(batches)?))?;
                        widths.into_iter().flatten().next().unwrap_or(0)
                    }
                };
                check_count(width)?;
                if width == 0 {
                    // Nothing will read the column, so lists of other lengths are refused here.
                    embedding::columns(&leaf.name, &leaf.cells(batches)?, 0, 0..0)?;
                }
                (0..width as u32).map(ColumnPart::Element).map(numeric).collect()
            }
            ColumnShape::Map(keys) => {
                let part = |(key, _)| match key {
                    OwnedKey::Integer(key) => ColumnPart::IntegerKey(key),
                    OwnedKey::Text(key) => ColumnPart::TextKey(key),
                };
                count_values(leaf, keys, &leaf.cells(batches)?, self.communicator)?
                    .into_iter()
                    .map(part)
                    .map(numeric)
                    .collect()
            }
            ColumnShape::Scalar(_) if declared || kind == ValueKind::Text => {
                let values = count_values(leaf, kind, &leaf.cells(batches)?, self.communicator)?;
                if !declared {
                    warnings.extend(warnings::numbers_as_text(&leaf.name, &values));
                }
                warnings.extend(warnings::many_categories(
                    &leaf.name,
                    &values,
                    self.max_categories,
                ));
                let categories = categories(values, self.max_categories);
                vec![Feature::new(
                    source.clone(),
                    ColumnPart::Whole,
                    FeatureKind::Categorical(categories),
                )]
            }
            _ => {
                if decoded(leaf.data_type()).is_integer() && leaf.stand_in.is_none() {
                    warnings.extend(warnings::numbered_rows(leaf, batches)?);
                }
                vec![numeric(ColumnPart::Whole)]
            }
        })
    }

    fn words(
        &self,
        leaf: &LeafColumn,
        batches: &[RecordBatch],
        warnings: &mut Vec<String>,
    ) -> Result<Vec<ColumnPart>> {
        let (cells, most) = (leaf.cells(batches)?, self.derived.max_words);
        let words = vocabulary::choose(leaf, &cells, most, self.communicator)?;
        if words.is_empty() {
            let (name, times) = (&leaf.name, vocabulary::MIN_OCCURRENCES);
            warnings
                .push(format!("column '{name}' is left out: no word occurs in it {times} times"));
        }
        let part = if leaf.is_string() { ColumnPart::Word } else { ColumnPart::Item };
        Ok(words.into_iter().map(part).collect())
    }

    /// The calendar features of a `leaf` of dates. They would let the score break a constraint on it.
    fn calendar(&self, leaf: &LeafColumn, reading: Reading) -> Result<Vec<ColumnPart>> {
        if !self.derived.calendar || self.derived.is_monotone(leaf) {
            return Ok(Vec::new());
        }
        let zone = calendar::zone_name(leaf.data_type());
        calendar::zone(&leaf.name, zone)?;
        let times = reading == Reading::Dates { times: true }
            || matches!(leaf.value_type(), DataType::Timestamp(..));
        let part = |field| ColumnPart::Calendar(field, zone.map(str::to_owned));
        Ok(CalendarField::all(times).map(part).collect())
    }
}

/// Gives the most frequent of `values`, which ascend, a code each. Ties go to the lower value.
fn categories(values: Vec<(OwnedKey, u64)>, max_codes: usize) -> Categories {
    let mut is_rare = vec![false; values.len()];
    if values.len() > max_codes {
        let mut order: Vec<usize> = (0..values.len()).collect();
        order.select_nth_unstable_by_key(max_codes - 1, |&at| (Reverse(values[at].1), at));
        order[max_codes - 1..].iter().for_each(|&at| is_rare[at] = true);
    }
    let (mut common, mut rare) = (Vec::new(), Vec::new());
    for ((value, _), is_rare) in values.into_iter().zip(is_rare) {
        if is_rare { &mut rare } else { &mut common }.push(value.into_string());
    }
    Categories { common, rare: rare.into() }
}

fn check_count(features: usize) -> Result<()> {
    if features > MAX_FEATURES {
        bail!(Data, "the input has {features} features or more, and the limit is {MAX_FEATURES}");
    }
    Ok(())
}

fn check_distinct<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<()> {
    match repeated(names) {
        Some(name) => bail!(Data, "two features are named '{name}': rename or exclude one"),
        None => Ok(()),
    }
}
