//! A short Arrow array in the JSON of a model file: classes, or the keys of groups.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, BooleanArray, StringArray, make_array};
use arrow::buffer::Buffer;
use arrow::compute::{cast, nullif};
use arrow::datatypes::{DataType, TimeUnit};
use serde::{Deserialize, Serialize};

use super::damaged;
use crate::data::fields::parse_scalar_type;
use crate::error::Result;
use crate::model::label::Label;

#[derive(Serialize, Deserialize)]
pub(super) struct StoredValues {
    /// The values' type, as Arrow prints it.
    data_type: String,
    values: Values,
    /// The positions of the NULLs, ascending.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    nulls: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Values {
    Texts(Vec<String>),
    Booleans(Vec<bool>),
    /// Values of a fixed width, little-endian, end to end.
    Bytes(Vec<u8>),
}

impl StoredValues {
    pub fn of(array: &ArrayRef) -> Self {
        let values = if let Some(booleans) = array.as_boolean_opt() {
            Values::Booleans(booleans.values().iter().collect())
        } else if let Some(width) = array.data_type().primitive_width() {
            let data = array.to_data();
            Values::Bytes(data.buffers()[0][data.offset() * width..][..data.len() * width].into())
        } else {
            Values::Texts(Label { name: None, classes: Some(array.clone()) }.class_names())
        };
        let nulls = (0..array.len()).filter(|&at| array.is_null(at)).collect();
        Self { data_type: array.data_type().to_string(), values, nulls }
    }

    pub fn into_array(self) -> Result<ArrayRef> {
        let array = self.values.into_array(&self.data_type);
        let array = array.and_then(|array| {
            let is_null = (0..array.len()).map(|at| Some(self.nulls.binary_search(&at).is_ok()));
            let is_null = BooleanArray::from_iter(is_null);
            if self.nulls.is_empty() { Some(array) } else { nullif(&array, &is_null).ok() }
        });
        array.ok_or_else(|| damaged("its classes or keys do not fit their type"))
    }
}

impl Values {
    fn into_array(self, data_type: &str) -> Option<ArrayRef> {
        use TimeUnit::*;
        let data_type = parse_scalar_type(data_type)?;
        match (self, &data_type) {
            (Values::Booleans(values), DataType::Boolean) => {
                Some(Arc::new(BooleanArray::from(values)))
            }
            (Values::Texts(values), text) if text.is_string() => {
                let fits = values.iter().map(String::len).sum::<usize>() <= i32::MAX as usize;
                cast(&StringArray::from(fits.then_some(values)?), text).ok()
            }
            (_, DataType::Time32(Microsecond | Nanosecond)) => None,
            (_, DataType::Time64(Second | Millisecond)) => None,
            (Values::Bytes(bytes), _) => {
                let len = bytes.len() / data_type.primitive_width()?;
                let data = ArrayData::builder(data_type).len(len).align_buffers(true);
                data.add_buffer(Buffer::from_vec(bytes)).build().ok().map(make_array)
            }
            _ => None,
        }
    }
}
