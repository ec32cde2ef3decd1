//! The engine's errors as Python's exceptions.

use std::io;

use arrow_gbdt::Error;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::{PyErr, PyResult};

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T, E: Into<Error>> OrRaise<T> for Result<T, E> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| match error.into() {
            Error::Callback(raised) => match raised.downcast::<PyErr>() {
                Ok(raised) => *raised,
                Err(other) => PyRuntimeError::new_err(other.to_string()),
            },
            Error::Io { path, source } => {
                io::Error::new(source.kind(), format!("{}: {source}", path.display())).into()
            }
            Error::Device(message) => PyRuntimeError::new_err(message),
            Error::Cancelled => PyRuntimeError::new_err(
                "a callback stopped a search or a cross-validation, which has no result before its end",
            ),
            other => PyValueError::new_err(other.to_string()),
        })
    }
}

/// Carries an exception through the engine, to be raised again.
pub fn carried(raised: PyErr) -> Error {
    Error::Callback(raised.into())
}
