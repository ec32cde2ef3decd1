//! A serde reader of Universal Binary JSON, with the typed arrays that XGBoost writes.

use serde::de::value::Error;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Error as _, Visitor};

/// The deepest nesting that is read. A model nests about ten levels deep.
const MAX_NESTING: usize = 64;

pub(super) fn from_slice<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    let mut reader = UbjsonReader { rest: bytes, marker: None, depth: 0 };
    let value = T::deserialize(&mut reader)?;
    if reader.rest.is_empty() { Ok(value) } else { Err(Error::custom("bytes follow its end")) }
}

/// A serde deserialiser of Universal Binary JSON.
struct UbjsonReader<'a> {
    rest: &'a [u8],
    /// The type of the next value, where its container gave it.
    marker: Option<u8>,
    depth: usize,
}

fn truncated() -> Error {
    Error::custom("it ends too soon")
}

impl<'a> UbjsonReader<'a> {
    fn take<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or_else(truncated)?;
        self.rest = rest;
        Ok(*bytes)
    }

    fn skip(&mut self, marker: u8) -> bool {
        self.rest.strip_prefix(&[marker]).map(|rest| self.rest = rest).is_some()
    }

    fn integer(&mut self, marker: u8) -> Result<i64, Error> {
        Ok(match marker {
            b'i' => i8::from_be_bytes(self.take()?).into(),
            b'U' | b'C' => u8::from_be_bytes(self.take()?).into(),
            b'I' => i16::from_be_bytes(self.take()?).into(),
            b'l' => i32::from_be_bytes(self.take()?).into(),
            b'L' => i64::from_be_bytes(self.take()?),
            _ => return Err(Error::custom(format_args!("unknown type marker {marker:#04x}"))),
        })
    }

    /// A count of things that take a byte or more each.
    fn count(&mut self) -> Result<usize, Error> {
        let [marker] = self.take()?;
        let count = usize::try_from(self.integer(marker)?).ok();
        count.filter(|&count| count <= self.rest.len()).ok_or_else(truncated)
    }

    fn text(&mut self) -> Result<&'a str, Error> {
        let count = self.count()?;
        str::from_utf8(self.rest.split_off(..count).ok_or_else(truncated)?).map_err(Error::custom)
    }

    fn container<V: Visitor<'a>>(&mut self, end: u8, visitor: V) -> Result<V::Value, Error> {
        let marker = if self.skip(b'$') { Some(self.take::<1>()?[0]) } else { None };
        let left = if self.skip(b'#') { Some(self.count()?) } else { None };
        if self.depth == MAX_NESTING {
            return Err(Error::custom("it nests too deeply"));
        }
        if marker.is_some_and(|marker| b"ZTF[{".contains(&marker) || left.is_none()) {
            return Err(Error::custom(
                "it has a typed array of a kind that XGBoost does not write",
            ));
        }
        self.depth += 1;
        let mut items = Items { reader: self, marker, left, end };
        let value = if end == b']' {
            visitor.visit_seq(&mut items)?
        } else {
            visitor.visit_map(&mut items)?
        };
        if items.advance() {
            return Err(Error::custom("an array is too long"));
        }
        self.depth -= 1;
        Ok(value)
    }
}

impl<'a> de::Deserializer<'a> for &mut UbjsonReader<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let [marker] = self.marker.take().map_or_else(|| self.take(), |marker| Ok([marker]))?;
        match marker {
            b'Z' => visitor.visit_unit(),
            b'T' | b'F' => visitor.visit_bool(marker == b'T'),
            b'd' => visitor.visit_f32(f32::from_be_bytes(self.take()?)),
            b'D' => visitor.visit_f64(f64::from_be_bytes(self.take()?)),
            b'S' => visitor.visit_borrowed_str(self.text()?),
            b'[' => self.container(b']', visitor),
            b'{' => self.container(b'}', visitor),
            _ => visitor.visit_i64(self.integer(marker)?),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

/// The values of an array or an object.
struct Items<'r, 'a> {
    reader: &'r mut UbjsonReader<'a>,
    marker: Option<u8>,
    /// How many remain. Without a count, `end` follows the last.
    left: Option<usize>,
    end: u8,
}

impl<'a> Items<'_, 'a> {
    fn advance(&mut self) -> bool {
        if self.left.is_none() && self.reader.skip(self.end) {
            self.left = Some(0);
        }
        let more = self.left != Some(0);
        self.left = self.left.map(|left| left.saturating_sub(1));
        more
    }

    fn value<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.reader.marker = self.marker;
        seed.deserialize(&mut *self.reader)
    }
}

impl<'a> de::SeqAccess<'a> for Items<'_, 'a> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.advance().then(|| self.value(seed)).transpose()
    }
}

impl<'a> de::MapAccess<'a> for Items<'_, 'a> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        if !self.advance() {
            return Ok(None);
        }
        self.reader.marker = Some(b'S');
        seed.deserialize(&mut *self.reader).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.value(seed)
    }
}
