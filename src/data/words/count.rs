//! Counting a model's words in each row.

use super::split::Splitter;
use crate::data::categories::lookup::{Key, KeyMap};
use crate::data::feature::FeatureId;
use crate::data::fields::LeafArray;
use crate::data::table::SparseRows;
use crate::data::texts::{each_text, map_pieces};
use crate::error::Result;

/// The features that one column's words are.
#[derive(Debug, Default)]
pub(crate) struct WordFeatures {
    features: KeyMap,
    /// Whether the texts are a list's items, each of which is one word.
    pub is_list: bool,
}

impl WordFeatures {
    pub fn new(is_list: bool) -> Self {
        Self { features: KeyMap::default(), is_list }
    }

    pub fn insert(&mut self, word: &str, feature: usize) {
        self.features.insert(Key::text(word), feature as FeatureId);
    }

    /// Calls `visit` with the feature of each word in `text` that has one.
    pub fn each(&self, splitter: &mut Splitter, text: &str, mut visit: impl FnMut(FeatureId)) {
        let mut look_up =
            |word: &str| self.features.get(Key::text(word)).into_iter().for_each(&mut visit);
        if self.is_list { look_up(text) } else { splitter.each_word(text, look_up) }
    }

    /// How often each word occurs in each row of `cells`. One that does not is missing.
    pub(in crate::data) fn read(&self, cells: &[LeafArray]) -> Result<SparseRows> {
        let pieces = map_pieces(cells, |cells, rows| {
            let (mut splitter, mut found) = (Splitter::default(), Vec::new());
            each_text(cells, rows.clone(), |row, text| {
                self.each(&mut splitter, text, |feature| found.push((row as u32, feature)));
                Ok(())
            })?;
            found.chunk_by_mut(|a, b| a.0 == b.0).for_each(<[_]>::sort_unstable);
            let mut counted = SparseRows::empty(rows.len());
            for same in found.chunk_by(|a, b| a == b) {
                counted.offsets[same[0].0 as usize + 1] += 1;
                counted.features.push(same[0].1);
                counted.values.push(same.len() as f64);
            }
            (0..rows.len()).for_each(|row| counted.offsets[row + 1] += counted.offsets[row]);
            Ok(counted)
        })?;
        Ok(pieces.into_iter().fold(SparseRows::empty(0), SparseRows::followed_by))
    }
}
