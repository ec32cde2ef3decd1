//! Features whose values lie in a GPU's memory.
//!
//! A batch has a *stand-in* for them: a column of the matrix's row numbers, whose field names the
//! matrix. So batches can be sliced and filtered as ever, and the values stay where they are.

use std::any::Any;
use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use arrow::array::{Array, ArrayRef, AsArray, FixedSizeBinaryArray};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{DataType, Field, Schema};
use serde::{Deserialize, Serialize};

use super::column::Column;
use super::feature::Sentinel;
use super::fields::parse_scalar_type;
use crate::error::{Result, bail};

/// The key of a stand-in's metadata, whose value is its [`Description`] as JSON.
const STANDS_FOR: &str = "gbdt.device_matrix";

/// No role or category can be read from this type, so row numbers are never taken for values.
const ROW_NUMBER: DataType = DataType::FixedSizeBinary(size_of::<u32>() as i32);

/// A matrix of numbers on a GPU.
pub(crate) trait DeviceMatrix: Any + Debug + Send + Sync {
    /// The number of its GPU.
    fn ordinal(&self) -> usize;

    fn width(&self) -> usize;

    fn value_type(&self) -> &DataType;

    /// Copies `rows` of the column at `position` to the host.
    fn fetch(&self, rows: &RowNumbers, position: usize) -> Result<Column>;

    /// For each of `rows`, the sum of its values' hashes, as `labels/row_keys.rs` defines them. `keys`
    /// has that of each of `columns`.
    fn hashes(&self, rows: &RowNumbers, columns: &[MatrixColumn], keys: &[u64])
    -> Result<Vec<u64>>;
}

/// Some of a matrix's rows. One beyond its end is missing.
#[derive(Clone, Debug)]
pub(crate) enum RowNumbers {
    Range(std::ops::Range<usize>),
    List(ScalarBuffer<u32>),
}

impl RowNumbers {
    pub fn len(&self) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::List(list) => list.len(),
        }
    }

    /// The rows at `positions` among these.
    pub(super) fn take(&self, positions: &[usize]) -> Self {
        let number = |&position: &usize| match self {
            Self::Range(range) => (range.start + position) as u32,
            Self::List(list) => list[position],
        };
        Self::List(positions.iter().map(number).collect())
    }

    fn equals(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Range(own), Self::Range(other)) => own == other,
            (Self::List(own), Self::List(other)) => own.ptr_eq(other) || own == other,
            _ => false,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct DeviceRows {
    pub matrix: Arc<dyn DeviceMatrix>,
    pub numbers: RowNumbers,
}

impl DeviceRows {
    pub(super) fn equals(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.matrix, &other.matrix) && self.numbers.equals(&other.numbers)
    }
}

/// Where a feature is in a matrix, and the values of it that stand for missing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MatrixColumn {
    pub position: usize,
    pub sentinel: Option<Sentinel>,
}

/// A matrix that stand-ins can name, for as long as this lives.
#[derive(Debug)]
pub(crate) struct NamedMatrix {
    id: u64,
    matrix: Arc<dyn DeviceMatrix>,
    /// The number of every row, in order.
    numbers: ScalarBuffer<u32>,
}

fn named_matrices() -> MutexGuard<'static, Vec<Weak<NamedMatrix>>> {
    static ALL: Mutex<Vec<Weak<NamedMatrix>>> = Mutex::new(Vec::new());
    ALL.lock().unwrap_or_else(PoisonError::into_inner)
}

impl NamedMatrix {
    /// `numbers` counts the matrix's rows from 0.
    pub fn new(matrix: Arc<dyn DeviceMatrix>, numbers: ScalarBuffer<u32>) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let named = Arc::new(Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), matrix, numbers });
        let mut all = named_matrices();
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&named));
        named
    }

    /// The field of a stand-in for the column at `position`, or else for a list of each row's values.
    pub fn field(&self, name: &str, position: Option<usize>) -> Field {
        let value = serde_json::to_string(&self.describe(position)).expect("it is plain data");
        Field::new(name, ROW_NUMBER, true)
            .with_metadata(HashMap::from([(STANDS_FOR.into(), value)]))
    }

    fn describe(&self, position: Option<usize>) -> Description {
        let (width, value_type) = (self.matrix.width(), self.matrix.value_type().to_string());
        Description { id: self.id, position, width, value_type }
    }

    /// The values of every stand-in.
    pub fn array(&self) -> ArrayRef {
        let bytes = self.numbers.inner().clone();
        Arc::new(FixedSizeBinaryArray::new(size_of::<u32>() as i32, bytes, None))
    }
}

/// All that a schema says of a stand-in. A dataset still checks parameters against it when the
/// matrix is gone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Description {
    id: u64,
    /// `None` for the whole matrix.
    position: Option<usize>,
    width: usize,
    value_type: String,
}

/// What a stand-in stands for.
#[derive(Clone, Debug)]
pub(super) struct StandIn {
    /// The value of [`STANDS_FOR`].
    mark: String,
    description: Description,
    /// The type that a column of the values themselves would have.
    pub data_type: DataType,
    /// `None` if the matrix is gone.
    named: Option<Arc<NamedMatrix>>,
}

impl StandIn {
    pub fn of(field: &Field) -> Option<Self> {
        let value =
            (*field.data_type() == ROW_NUMBER).then(|| field.metadata().get(STANDS_FOR))??;
        let description: Description = serde_json::from_str(value).ok()?;
        let values = parse_scalar_type(&description.value_type)?;
        let data_type = match description.position {
            Some(_) => values,
            None => DataType::new_fixed_size_list(values, description.width.try_into().ok()?, true),
        };
        let is_named = |it: &Arc<NamedMatrix>| it.describe(description.position) == description;
        let named = named_matrices().iter().filter_map(Weak::upgrade).find(is_named);
        Some(Self { mark: value.clone(), description, data_type, named })
    }

    /// The position in the matrix of a list's `element`, or of the one column.
    pub fn position(&self, element: usize) -> usize {
        self.description.position.unwrap_or(element)
    }

    pub fn width(&self) -> usize {
        self.description.width
    }

    /// The rows that `array` numbers, if `field` stands for the same values as this.
    pub fn rows(&self, field: &Field, array: &dyn Array) -> Result<DeviceRows> {
        let (name, is_same) = (field.name(), field.metadata().get(STANDS_FOR) == Some(&self.mark));
        let Some(array) = array.as_fixed_size_binary_opt().filter(|_| is_same) else {
            bail!(Data, "column '{name}' must be the same GPU's matrix in every batch");
        };
        let Some(named) = &self.named else {
            bail!(Data, "column '{name}' stands for a matrix on a GPU that no longer exists");
        };
        let (bytes, all) = (array.value_data(), named.numbers.inner().as_slice());
        let numbers = match bytes.as_ptr().addr().checked_sub(all.as_ptr().addr()) {
            // A slice of all the rows' numbers need not be read, nor sent to the GPU.
            Some(start) if start + bytes.len() <= all.len() => {
                let first = start / size_of::<u32>();
                RowNumbers::Range(first..first + array.len())
            }
            _ => {
                let numbers = bytes.as_chunks().0[..array.len()].iter();
                RowNumbers::List(numbers.map(|&number| u32::from_ne_bytes(number)).collect())
            }
        };
        Ok(DeviceRows { matrix: named.matrix.clone(), numbers })
    }
}

/// The number of the GPU that holds columns of `schema`, if one does.
pub(crate) fn gpu_of(schema: &Schema) -> Option<usize> {
    schema.fields().iter().find_map(|field| Some(StandIn::of(field)?.named?.matrix.ordinal()))
}
