//! DataFusion's errors as Python's exceptions.

use std::io;

use datafusion_gbdt::datafusion::common::DataFusionError;
use datafusion_gbdt::datafusion::object_store;
use pyo3::PyErr;
use pyo3::exceptions::{
    PyFileNotFoundError, PyMemoryError, PyOSError, PyRuntimeError, PyValueError,
};

pub fn exception(error: impl Into<DataFusionError>) -> PyErr {
    let error = error.into();
    let message = error.strip_backtrace();
    match error.find_root() {
        DataFusionError::IoError(cause) => io::Error::new(cause.kind(), message).into(),
        DataFusionError::ObjectStore(cause) => match **cause {
            object_store::Error::NotFound { .. } => PyFileNotFoundError::new_err(message),
            _ => PyOSError::new_err(message),
        },
        DataFusionError::ResourcesExhausted(_) => PyMemoryError::new_err(message),
        DataFusionError::Internal(_) | DataFusionError::ExecutionJoin(_) => {
            PyRuntimeError::new_err(message)
        }
        _ => PyValueError::new_err(message),
    }
}
