//! What the type of a column makes of it, and where its values are in a batch.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::compute::can_cast_types;
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use serde::{Deserialize, Serialize};

use super::device::{DeviceRows, StandIn};
use super::uuids::UUID;
use crate::error::{Error, Result, bail};

/// What values measure. One kind never stands in for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ValueKind {
    Number,
    /// Dates and timestamps.
    Instant,
    TimeOfDay,
    Duration,
    /// Strings and UUIDs.
    Text,
}

impl ValueKind {
    pub fn of(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        Some(match decoded(data_type) {
            Null | Boolean | Float16 | Float32 | Float64 => Self::Number,
            Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 | UInt64 => Self::Number,
            Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => Self::Number,
            Date32 | Date64 | Timestamp(..) => Self::Instant,
            Time32(_) | Time64(_) => Self::TimeOfDay,
            Duration(_) => Self::Duration,
            Utf8 | LargeUtf8 | Utf8View | FixedSizeBinary(16) => Self::Text,
            _ => return None,
        })
    }

    /// How to get values of this kind from a column of `data_type`, for an error message.
    pub fn conversion_from(self, data_type: &DataType) -> String {
        use DataType::*;
        use arrow::datatypes::TimeUnit::Microsecond;
        let target = match self {
            Self::Number => Int64,
            Self::Instant => Timestamp(Microsecond, None),
            Self::TimeOfDay => Time64(Microsecond),
            Self::Duration => Duration(Microsecond),
            Self::Text => Utf8,
        };
        // Arrow casts bytes to text only if they happen to be UTF-8.
        let (data_type, wanted) = (decoded(data_type), self.description());
        match can_cast_types(data_type, &target) && !data_type.is_binary() {
            true => format!("cast it to {wanted}"),
            false => format!("compute {wanted} from it"),
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Number => "a number",
            Self::Instant => "a date or timestamp",
            Self::TimeOfDay => "a time of day",
            Self::Duration => "a duration",
            Self::Text => "text",
        }
    }
}

/// The type of the values behind any dictionary or run-end encoding.
pub(crate) fn decoded(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => decoded(values),
        DataType::RunEndEncoded(_, values) => decoded(values.data_type()),
        plain => plain,
    }
}

/// The type that Arrow prints as `name`, in a model file that may be damaged.
pub(crate) fn parse_scalar_type(name: &str) -> Option<DataType> {
    // The parser recurses on nested types, whose names can be of any length.
    (name.len() < 128).then(|| name.parse().ok())?
}

/// How a column holds features.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ColumnShape {
    /// The type Null, which stands in for any other.
    Null,
    Scalar(ValueKind),
    /// Lists of numbers.
    List,
    /// Lists of strings.
    TextList,
    /// Maps to numbers, from keys of this kind.
    Map(ValueKind),
    Unusable,
}

impl ColumnShape {
    pub fn of(data_type: &DataType) -> Self {
        if matches!(decoded(data_type), DataType::Null) {
            return Self::Null;
        }
        if let Some(kind) = ValueKind::of(data_type) {
            return Self::Scalar(kind);
        }
        match entry_types(data_type) {
            Some((None, items)) if decoded(items).is_string() => Self::TextList,
            Some((_, values)) if ValueKind::of(values) != Some(ValueKind::Number) => Self::Unusable,
            Some((None, _)) => Self::List,
            Some((Some(DataType::Null), _)) => Self::Null,
            Some((Some(keys), _)) if keys.is_integer() => Self::Map(ValueKind::Number),
            Some((Some(keys), _)) if keys.is_string() => Self::Map(ValueKind::Text),
            _ => Self::Unusable,
        }
    }
}

/// The types of a map's keys and values, or of a list's elements.
fn entry_types(data_type: &DataType) -> Option<(Option<&DataType>, &DataType)> {
    use DataType::*;
    match data_type {
        Map(entries, _) => match entries.data_type() {
            Struct(pair) if pair.len() == 2 => {
                Some((Some(decoded(pair[0].data_type())), pair[1].data_type()))
            }
            _ => None,
        },
        _ => Some((None, list_item(data_type)?.data_type())),
    }
}

pub(super) fn list_item(data_type: &DataType) -> Option<&FieldRef> {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => Some(item),
        FixedSizeList(item, _) => Some(item),
        _ => None,
    }
}

/// A column, or a field of a struct, that is not itself a struct.
#[derive(Clone, Debug)]
pub(super) struct LeafColumn {
    /// The names from the column down, joined by dots.
    pub name: String,
    pub shape: ColumnShape,
    /// Each field from the column down, with its position among its siblings.
    path: Vec<(usize, FieldRef)>,
    /// Set if the values are on a GPU. The field in `path` then has their type.
    pub stand_in: Option<StandIn>,
}

/// One batch's values of a leaf.
pub(crate) struct LeafArray<'a> {
    pub array: &'a dyn Array,
    /// The rows that are NULL in `array` or in a struct around it.
    pub nulls: Option<NullBuffer>,
}

impl<'a> LeafArray<'a> {
    pub fn new(array: &'a dyn Array) -> Self {
        Self { array, nulls: array.nulls().filter(|nulls| nulls.null_count() > 0).cloned() }
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }
}

impl LeafColumn {
    /// The leaves of the given columns, in order.
    pub fn all(schema: &Schema, columns: impl IntoIterator<Item = usize>) -> Vec<Self> {
        let mut leaves = Vec::new();
        for column in columns {
            let field = &schema.fields()[column];
            if let Some(stand_in) = StandIn::of(field) {
                let (name, data_type) = (field.name().clone(), stand_in.data_type.clone());
                let shape = ColumnShape::of(&data_type);
                let path = vec![(column, Field::new(&name, data_type, true).into())];
                leaves.push(Self { name, shape, path, stand_in: Some(stand_in) });
                continue;
            }
            Self::collect(field.name().clone(), vec![(column, field.clone())], &mut leaves);
        }
        leaves
    }

    fn collect(name: String, path: Vec<(usize, FieldRef)>, leaves: &mut Vec<Self>) {
        match path[path.len() - 1].1.data_type() {
            DataType::Struct(fields) => {
                for (position, field) in fields.iter().enumerate() {
                    let path = [path.as_slice(), &[(position, field.clone())]].concat();
                    Self::collect(format!("{name}.{}", field.name()), path, leaves);
                }
            }
            other => {
                leaves.push(Self { name, shape: ColumnShape::of(other), path, stand_in: None })
            }
        }
    }

    /// The position in the schema of the column that holds this leaf.
    pub fn column(&self) -> usize {
        self.path[0].0
    }

    pub fn field(&self) -> &Field {
        &self.path[self.path.len() - 1].1
    }

    pub fn data_type(&self) -> &DataType {
        self.field().data_type()
    }

    /// Whether the values are text, and not UUIDs.
    pub fn is_string(&self) -> bool {
        decoded(self.data_type()).is_string()
    }

    /// The type of one feature's values, whatever their encoding.
    pub fn value_type(&self) -> &DataType {
        let data_type = self.data_type();
        match decoded(entry_types(data_type).map_or(data_type, |(_, values)| values)) {
            text if text.is_string() || *text == UUID => &DataType::Utf8,
            other => other,
        }
    }

    /// The leaf's values in each of `batches`, which must hold it where the schema did.
    pub fn cells<'a>(&self, batches: &'a [RecordBatch]) -> Result<Vec<LeafArray<'a>>> {
        if self.stand_in.is_some() {
            let name = &self.name;
            bail!(
                Data,
                "column '{name}' is on a GPU, where a feature must be numeric: copy it to the host"
            );
        }
        batches.iter().map(|batch| self.locate(batch)).collect()
    }

    /// The rows that this leaf, which is `stand_in`, has in each of `batches`.
    pub fn device_rows(
        &self,
        stand_in: &StandIn,
        batches: &[RecordBatch],
    ) -> Result<Vec<DeviceRows>> {
        let rows = |batch: &RecordBatch| match batch.schema_ref().fields().get(self.column()) {
            Some(field) => stand_in.rows(field, batch.column(self.column())),
            None => Err(self.absent()),
        };
        batches.iter().map(rows).collect()
    }

    fn locate<'a>(&self, batch: &'a RecordBatch) -> Result<LeafArray<'a>> {
        let (mut fields, mut arrays) = (batch.schema_ref().fields(), batch.columns());
        let mut outer_nulls = None;
        for (depth, (position, field)) in self.path.iter().enumerate() {
            if fields.get(*position).is_none_or(|found| found.name() != field.name()) {
                break;
            }
            let mut cells = LeafArray::new(arrays[*position].as_ref());
            if outer_nulls.is_some() {
                cells.nulls = NullBuffer::union(outer_nulls.as_ref(), cells.nulls.as_ref());
            }
            if depth + 1 == self.path.len() {
                let found = cells.array.data_type();
                if ColumnShape::of(found) != self.shape {
                    let (name, first) = (&self.name, self.data_type());
                    bail!(Data, "column '{name}' is {first} in one batch and {found} in another");
                }
                return Ok(cells);
            }
            let Some(inner) = cells.array.as_struct_opt() else { break };
            (fields, arrays, outer_nulls) = (inner.fields(), inner.columns(), cells.nulls);
        }
        Err(self.absent())
    }

    fn absent(&self) -> Error {
        Error::Data(format!(
            "column '{}' is absent from a batch, or has moved: all batches must have one schema",
            self.name
        ))
    }
}
