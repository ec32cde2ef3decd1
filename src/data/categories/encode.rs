//! Turning categories into their codes.

use super::lookup::{Key, KeyMap, map_keys};
use crate::data::bind::Unseen;
use crate::data::chunk::Chunk;
use crate::data::column::Column;
use crate::data::feature::{Categories, Feature, Sentinel};
use crate::data::fields::{LeafArray, ValueKind};
use crate::data::row_ranges::{RANGE_ROWS, RowRange, pieces};
use crate::error::{Error, Result};
use crate::memory::Memory;
use crate::parallel::try_map;

/// Above every code, and exact as an `f32`.
pub(crate) const UNSEEN_CODE: u32 = 1 << 24;

/// The code of each value of one categorical feature.
#[derive(Debug)]
pub(crate) struct CategoryEncoder {
    name: String,
    kind: ValueKind,
    known: KeyMap,
    /// The code of every value that is not `known`, if there is one.
    other: Option<u32>,
    sentinel: Option<Sentinel>,
    unseen: Unseen,
}

impl CategoryEncoder {
    pub fn new(feature: &Feature, categories: &Categories, unseen: Unseen) -> Self {
        Self::listing(feature, &categories.common, &categories.rare, unseen)
    }

    /// The encoder of the very rows whose values are `categories`. What is not common in them is
    /// rare, so it looks among few values however many there are.
    pub fn of_counted(feature: &Feature, categories: &Categories) -> Self {
        let other = Some(categories.common.len() as u32);
        Self { other, ..Self::listing(feature, &categories.common, &[], Unseen::Missing) }
    }

    /// The encoder that gives [`UNSEEN_CODE`] to what training did not see.
    pub fn marking_unseen(feature: &Feature, categories: &Categories) -> Self {
        let encoder = Self::new(feature, categories, Unseen::Missing);
        Self { other: encoder.other.or(Some(UNSEEN_CODE)), ..encoder }
    }

    fn listing(feature: &Feature, common: &[String], rare: &[String], unseen: Unseen) -> Self {
        let (kind, mut known, mut other) = (feature.source.kind, KeyMap::default(), None);
        for (position, value) in common.iter().chain(rare).enumerate() {
            let code = position.min(common.len()) as u32;
            if kind == ValueKind::Text {
                known.insert(Key::text(value), code);
            } else if let Ok(number) = value.parse::<i128>() {
                known.insert(Key::integer(number), code);
            } else {
                other = Some(code);
            }
        }
        let sentinel = feature.missing.filter(|_| kind != ValueKind::Text);
        Self { name: feature.name.clone(), kind, known, other, sentinel, unseen }
    }

    #[inline(always)]
    fn code(&self, key: Key) -> Result<f32> {
        if let (Some(sentinel), Key::Short(number)) = (self.sentinel, key)
            && sentinel.matches(number as i128 as f64)
        {
            return Ok(f32::NAN);
        }
        match (self.known.get(key).or(self.other), self.unseen) {
            (Some(code), _) => Ok(code as f32),
            (None, Unseen::Missing) => Ok(f32::NAN),
            (None, Unseen::Error) => Err(self.unseen(key)),
        }
    }

    /// The code of one value, or `None` if the feature's categories are not text.
    pub fn of_text(&self, text: &str) -> Option<Result<f32>> {
        (self.kind == ValueKind::Text).then(|| self.code(Key::text(text)))
    }

    /// The code of one value, or `None` if it cannot be one of the feature's categories.
    pub fn of_number(&self, number: f64) -> Option<Result<f32>> {
        (self.kind != ValueKind::Text && number.fract() == 0.0)
            .then(|| self.code(Key::integer(number as i128)))
    }

    #[cold]
    fn unseen(&self, key: Key) -> Error {
        Error::Data(format!(
            "column '{}' has the category '{}', which training did not see; set unseen to \
             'missing' to score it as a missing value",
            self.name,
            key.to_owned(self.kind).into_string()
        ))
    }

    pub(crate) fn column(&self, cells: &[LeafArray], memory: &Memory) -> Result<Column> {
        let lengths = || cells.iter().map(|cells| cells.array.len());
        let large = lengths().sum::<usize>() > 2 * RANGE_ROWS;
        let chunks = try_map(pieces(lengths()), large, |RowRange { batch, rows }| {
            let codes = map_keys(
                &self.name,
                &cells[batch],
                rows,
                f32::NAN,
                #[inline(always)]
                |key| self.code(key),
            )?;
            Ok(Chunk::from_buffer::<f32>(memory.keep_buffer(codes)?))
        })?;
        Ok(Column::from_chunks(chunks))
    }
}
