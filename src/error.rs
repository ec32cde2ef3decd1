//! The crate's one error type.

use std::path::PathBuf;

use arrow::error::ArrowError;

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The error of a caller's own code: a callback, or a custom objective.
pub type CallbackError = Box<dyn std::error::Error + Send + Sync>;

/// Why a call failed. The message names the column, value or argument at fault.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A parameter or option is out of range, or contradicts another.
    #[error("{0}")]
    Parameter(String),
    /// The input's columns or values cannot be used.
    #[error("{0}")]
    Data(String),
    /// A model file is damaged, too new, or holds something that cannot be represented.
    #[error("{0}")]
    Format(String),
    /// The device is missing, out of memory, or failed.
    #[error("{0}")]
    Device(String),
    /// A file could not be read or written.
    #[error("{}: {source}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the operating system said.
        source: std::io::Error,
    },
    /// The source of the record batches, or an Arrow kernel, failed.
    #[error(transparent)]
    Arrow(#[from] ArrowError),
    /// A callback or a custom objective failed, with this error.
    #[error(transparent)]
    Callback(CallbackError),
    /// The job was stopped through its [`Cancel`](crate::Cancel).
    #[error("cancelled")]
    Cancelled,
}

/// Returns early with a formatted error: `bail!(Data, "no column {name}")`.
macro_rules! bail {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::error::Error::$kind(format!($($message)+)))
    };
}
pub(crate) use bail;
