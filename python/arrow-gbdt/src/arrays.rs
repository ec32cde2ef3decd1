//! Other libraries' arrays, in place: NumPy's array interface, and CUDA's.

use arrow_gbdt::arrow::array::{Array, AsArray};
use arrow_gbdt::arrow::datatypes::DataType;
use arrow_gbdt::internal::MatrixLayout;
use arrow_gbdt::{Error, Result};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::OrRaise;
use crate::tables;

/// What both interfaces say of an array. A vector is a matrix of one column.
struct Interface {
    address: u64,
    is_read_only: bool,
    layout: MatrixLayout,
}

impl Interface {
    fn read(interface: &Bound<PyDict>) -> PyResult<Self> {
        let item = |key| interface.as_any().get_item(key);
        let (address, is_read_only) = item("data")?.extract()?;
        let name: String = item("typestr")?.extract()?;
        let Some(value_type) = value_type(&name) else {
            return Err(PyValueError::new_err(format!("an array of '{name}' is not of numbers")));
        };
        let size = value_type.primitive_width().unwrap_or(1) as isize;
        let strides: Option<Vec<isize>> =
            interface.get_item("strides")?.map_or(Ok(None), |it| it.extract())?;
        let (shape, strides) =
            match (&item("shape")?.extract::<Vec<usize>>()?[..], strides.as_deref()) {
                (&[rows], None) => ([rows, 1], [size; 2]),
                (&[rows], Some(&[stride])) => ([rows, 1], [stride, size]),
                (&[rows, width], None) => ([rows, width], [size * width as isize, size]),
                (&[rows, width], Some(&[row, column])) => ([rows, width], [row, column]),
                _ => return Err(PyValueError::new_err("an array must have one or two dimensions")),
            };
        Ok(Self { address, is_read_only, layout: MatrixLayout { shape, strides, value_type } })
    }
}

/// The type that NumPy calls `name`, if it is in this machine's byte order.
fn value_type(name: &str) -> Option<DataType> {
    let own_order = if cfg!(target_endian = "little") { '<' } else { '>' };
    Some(match name.strip_prefix([own_order, '|', '='])? {
        "f2" => DataType::Float16,
        "f4" => DataType::Float32,
        "f8" => DataType::Float64,
        "i1" => DataType::Int8,
        "i2" => DataType::Int16,
        "i4" => DataType::Int32,
        "i8" => DataType::Int64,
        "u1" => DataType::UInt8,
        "u2" => DataType::UInt16,
        "u4" => DataType::UInt32,
        "u8" => DataType::UInt64,
        "b1" => DataType::Boolean,
        _ => return None,
    })
}

/// An array on a GPU. Its tables stand for it only while this lives.
#[pyclass(frozen)]
pub struct GpuMatrix(pub arrow_gbdt::internal::GpuMatrix);

#[pymethods]
impl GpuMatrix {
    /// Waits for `stream`, on which the array was made.
    #[new]
    fn new(array: Bound<PyAny>, stream: Option<usize>) -> PyResult<Self> {
        let (py, interface) = (array.py(), array.getattr("__cuda_array_interface__")?);
        let (Interface { address, layout, .. }, owner) =
            (Interface::read(interface.cast()?)?, array.unbind());
        // SAFETY: by the interface's contract, the memory and the stream last as long as the array.
        let open =
            || unsafe { arrow_gbdt::internal::GpuMatrix::new(address, layout, stream, owner) };
        py.detach(open).map(Self).or_raise()
    }

    fn as_list<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        tables::of_batch(py, py.detach(|| self.0.as_list(name)).or_raise()?)
    }

    fn as_columns<'py>(&self, py: Python<'py>, names: Vec<String>) -> PyResult<Bound<'py, PyAny>> {
        tables::of_batch(py, py.detach(|| self.0.as_columns(&names)).or_raise()?)
    }
}

/// A NumPy array that threads fill, each its own rows.
pub struct Destination {
    address: usize,
    layout: MatrixLayout,
    _array: Py<PyAny>,
}

impl FromPyObject<'_, '_> for Destination {
    type Error = PyErr;

    fn extract(array: Borrowed<PyAny>) -> PyResult<Self> {
        let Interface { address, is_read_only, layout } =
            Interface::read(array.getattr("__array_interface__")?.cast()?)?;
        if is_read_only {
            return Err(PyValueError::new_err("results cannot go to a read-only array"));
        }
        Ok(Self { address: address as usize, layout, _array: array.to_owned().unbind() })
    }
}

impl Destination {
    /// Copies `column`, of numbers or of lists of them, to the rows from `first_row` on.
    ///
    /// # Safety
    /// No other thread may use those rows meanwhile.
    pub unsafe fn write(&self, first_row: usize, column: &dyn Array) -> Result<()> {
        let (values, width) = match column.as_fixed_size_list_opt() {
            Some(lists) => (lists.values().as_ref(), lists.value_length() as usize),
            None => (column, 1),
        };
        let MatrixLayout { shape, value_type, .. } = &self.layout;
        if first_row + column.len() > shape[0]
            || (width, values.data_type()) != (shape[1], value_type)
        {
            return Err(Error::Parameter("a result does not fit its array".into()));
        }
        let (data, len) = (values.to_data(), values.len());
        // SAFETY: the rows are inside the array, and have this type; and the caller's promise.
        unsafe {
            match value_type.primitive_width() {
                None => {
                    let bytes = Vec::from_iter(values.as_boolean().values().iter().map(u8::from));
                    self.copy(first_row, &bytes)
                }
                Some(1) => self.copy(first_row, &data.buffer::<u8>(0)[..len]),
                Some(2) => self.copy(first_row, &data.buffer::<u16>(0)[..len]),
                Some(4) => self.copy(first_row, &data.buffer::<u32>(0)[..len]),
                Some(_) => self.copy(first_row, &data.buffer::<u64>(0)[..len]),
            }
        }
        Ok(())
    }

    /// # Safety
    /// `values` must be whole rows of the array's size of element, which no other thread uses.
    unsafe fn copy<T: Copy>(&self, first_row: usize, values: &[T]) {
        let (MatrixLayout { shape: [_, width], strides: [row, column], .. }, size) =
            (self.layout.clone(), size_of::<T>());
        let first = (self.address as *mut u8).wrapping_offset(first_row as isize * row);
        // SAFETY: the caller's promise. A field of a structured array need not be aligned.
        unsafe {
            if [row, column] == [(width * size) as isize, size as isize] {
                return first.copy_from_nonoverlapping(values.as_ptr().cast(), size_of_val(values));
            }
            for element in 0..width {
                let first = first.offset(element as isize * column);
                for (place, values) in (0..).zip(values.chunks_exact(width)) {
                    first.offset(place * row).cast::<T>().write_unaligned(values[element]);
                }
            }
        }
    }
}
