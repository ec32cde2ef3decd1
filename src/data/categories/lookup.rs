//! Looking up texts and whole numbers: the categories of a column, and the keys of a map.

use std::ops::Range;

use arrow::array::AsArray;
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, Int32Type, Int64Type, UInt64Type};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::data::chunk::Chunk;
use crate::data::column::numbers;
use crate::data::encoding::{NULL_POSITION, decode};
use crate::data::fields::{LeafArray, ValueKind};
use crate::data::uuids::{self, UUID};
use crate::error::{Result, bail};

/// The longest text that a string view holds in itself.
const INLINE: usize = 12;

/// Whole numbers below this index a table instead of being hashed.
const TABLE: u128 = 1 << 20;

/// A text or a whole number, in the form that is quickest to look up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Key<'a> {
    /// A whole number, or a short text as a string view holds it: its length, then its bytes.
    Short(u128),
    Long(&'a [u8]),
}

/// A key that owns its text. Keys of one kind sort by value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum OwnedKey {
    Integer(i128),
    Text(String),
}

impl OwnedKey {
    pub fn into_string(self) -> String {
        match self {
            Self::Integer(value) => value.to_string(),
            Self::Text(text) => text,
        }
    }
}

impl<'a> Key<'a> {
    #[inline]
    pub fn integer(value: impl Into<i128>) -> Self {
        Self::Short(value.into() as u128)
    }

    pub fn text(text: &'a str) -> Self {
        Self::within(text.as_bytes(), 0, text.len())
    }

    /// The key of the text at `start..end` of `bytes`. A short one is cut from a load of fixed size,
    /// where there is room.
    #[inline(always)]
    fn within(bytes: &'a [u8], start: usize, end: usize) -> Self {
        let len = end - start;
        if len > INLINE {
            return Self::Long(&bytes[start..end]);
        }
        let word = match bytes[start..].first_chunk() {
            Some(word) => u128::from_le_bytes(*word),
            None => bytes[start..end].iter().rfold(0, |word, &byte| word << 8 | u128::from(byte)),
        };
        Self::Short((word & ((1 << (8 * len)) - 1)) << 32 | len as u128)
    }

    pub fn to_owned(self, kind: ValueKind) -> OwnedKey {
        let text = |bytes: &[u8]| OwnedKey::Text(String::from_utf8_lossy(bytes).into_owned());
        match self {
            Self::Long(bytes) => text(bytes),
            Self::Short(view) if kind == ValueKind::Text => {
                text(&view.to_le_bytes()[4..][..view as u32 as usize])
            }
            Self::Short(value) => OwnedKey::Integer(value as i128),
        }
    }
}

/// A map from keys of one kind to numbers below `u32::MAX`.
#[derive(Debug, Default)]
pub(crate) struct KeyMap {
    table: Vec<u32>,
    short: HashMap<u128, u32>,
    long: HashMap<Box<[u8]>, u32>,
}

impl KeyMap {
    #[inline(always)]
    pub fn get(&self, key: Key) -> Option<u32> {
        match key {
            Key::Short(key) if key < TABLE => {
                self.table.get(key as usize).copied().filter(|&value| value != u32::MAX)
            }
            Key::Short(key) => self.short.get(&key).copied(),
            Key::Long(key) => self.get_long(key),
        }
    }

    #[inline(never)]
    fn get_long(&self, key: &[u8]) -> Option<u32> {
        self.long.get(key).copied()
    }

    pub fn insert(&mut self, key: Key, value: u32) {
        match key {
            Key::Short(key) if key < TABLE => {
                self.table.resize(self.table.len().max(key as usize + 1), u32::MAX);
                self.table[key as usize] = value;
            }
            Key::Short(key) => drop(self.short.insert(key, value)),
            Key::Long(key) => drop(self.long.insert(key.into(), value)),
        }
    }

    /// Each key with its number, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (Key<'_>, u32)> {
        let table = (0..).zip(self.table.iter().copied()).filter(|&(_, value)| value != u32::MAX);
        let short = table.chain(self.short.iter().map(|(&key, &value)| (key, value)));
        let long = self.long.iter().map(|(key, &value)| (Key::Long(key), value));
        short.map(|(key, value)| (Key::Short(key), value)).chain(long)
    }
}

/// The buffers of an array that is not encoded.
enum KeyReader<'a> {
    Utf8(&'a [i32], &'a [u8]),
    LargeUtf8(&'a [i64], &'a [u8]),
    Views(&'a [u128], &'a [Buffer]),
    Int32(&'a [i32]),
    Int64(&'a [i64]),
    UInt64(&'a [u64]),
    Numbers(Chunk),
}

impl<'a> KeyReader<'a> {
    fn new(name: &str, cells: &LeafArray<'a>) -> Result<Self> {
        let array = cells.array;
        Ok(match array.data_type() {
            DataType::Utf8 => {
                let array = array.as_string::<i32>();
                Self::Utf8(array.value_offsets(), array.value_data())
            }
            DataType::LargeUtf8 => {
                let array = array.as_string::<i64>();
                Self::LargeUtf8(array.value_offsets(), array.value_data())
            }
            DataType::Utf8View => {
                let array = array.as_string_view();
                Self::Views(array.views(), array.data_buffers())
            }
            DataType::Int32 => Self::Int32(array.as_primitive::<Int32Type>().values()),
            DataType::Int64 => Self::Int64(array.as_primitive::<Int64Type>().values()),
            DataType::UInt64 => Self::UInt64(array.as_primitive::<UInt64Type>().values()),
            _ => Self::Numbers(numbers(name, cells)?),
        })
    }

    /// The key in `row` of the column `name`, or `None` for a NaN.
    #[inline(always)]
    fn key(&self, name: &str, row: usize) -> Result<Option<Key<'a>>> {
        Ok(Some(match self {
            Self::Utf8(ends, bytes) => Key::within(bytes, ends[row] as _, ends[row + 1] as _),
            Self::LargeUtf8(ends, bytes) => Key::within(bytes, ends[row] as _, ends[row + 1] as _),
            Self::Views(views, buffers) => {
                let word = |index: u32| (views[row] >> (32 * index)) as u32 as usize;
                match word(0) {
                    0..=INLINE => Key::Short(views[row]),
                    len => Key::Long(&buffers[word(2)][word(3)..][..len]),
                }
            }
            Self::Int32(values) => Key::integer(values[row]),
            Self::Int64(values) => Key::integer(values[row]),
            Self::UInt64(values) => Key::integer(values[row]),
            Self::Numbers(chunk) => return Ok(whole_number(name, chunk, row)?.map(Key::integer)),
        }))
    }
}

fn whole_number(name: &str, chunk: &Chunk, row: usize) -> Result<Option<i64>> {
    let mut value = [0.0];
    chunk.read::<f64>(row, &mut value);
    match value {
        [value] if value.is_nan() => Ok(None),
        [value] if value.abs() < (1u64 << 53) as f64 && value as i64 as f64 == value => {
            Ok(Some(value as i64))
        }
        [value] => bail!(
            Data,
            "column '{name}' is categorical, but {value} is not an exact whole number: cast the \
             column to an integer or to text"
        ),
    }
}

/// `f` of the key in each of `rows`, or `missing` where there is none. Rows that share an entry of a
/// dictionary may share one call, and an entry that no row uses gets none.
pub(crate) fn map_keys<T: Copy>(
    name: &str,
    cells: &LeafArray,
    rows: Range<usize>,
    missing: T,
    f: impl FnMut(Key) -> Result<T>,
) -> Result<Vec<T>> {
    let Some((plain, positions)) = decode(cells, rows.clone()) else {
        return look_up(name, cells, rows, missing, f);
    };
    let size = plain.array.len();
    // A dictionary may be far larger than the batch, and then rows seldom share an entry.
    if size > 4 * rows.len() {
        return look_up(name, &plain, positions.into_iter(), missing, f);
    }
    let mut used = vec![NULL_POSITION; size];
    for &position in positions.iter().filter(|&&position| position != NULL_POSITION) {
        used[position] = position;
    }
    let values = look_up(name, &plain, used.into_iter(), missing, f)?;
    Ok(positions.iter().map(|&position| values.get(position).copied().unwrap_or(missing)).collect())
}

/// `f` of the key at each of `positions` in an array that is not encoded.
fn look_up<T: Copy>(
    name: &str,
    plain: &LeafArray,
    positions: impl ExactSizeIterator<Item = usize>,
    missing: T,
    mut f: impl FnMut(Key) -> Result<T>,
) -> Result<Vec<T>> {
    if *plain.array.data_type() == UUID {
        let value = |position| match position != NULL_POSITION && !plain.is_null(position) {
            true => uuids::with_text(plain.array, position, |text| f(Key::text(text))),
            false => Ok(missing),
        };
        return positions.map(value).collect();
    }
    let reader = KeyReader::new(name, plain)?;
    let mut out = vec![missing; positions.len()];
    for (out, position) in out.iter_mut().zip(positions) {
        if position != NULL_POSITION
            && !plain.is_null(position)
            && let Some(key) = reader.key(name, position)?
        {
            *out = f(key)?;
        }
    }
    Ok(out)
}
