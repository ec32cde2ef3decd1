//! Saving and loading models, and exchanging them with other libraries.

use std::io::{self, Write};
use std::path::Path;

use super::model::Model;
use crate::error::{Error, Result};
use crate::formats::import::{ImportOptions, import};
use crate::formats::{check_size, native, onnx, xgboost};
use crate::objective::names::named;

/// A format that a model can be exported in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Our own, which keeps everything.
    #[default]
    Gbdt,
    /// XGBoost's JSON.
    Xgboost,
    /// An ONNX graph, with an input for each column.
    Onnx,
}

named!(Format, "format", "gbdt" => Gbdt, "xgboost" => Xgboost, "onnx" => Onnx);

/// The result of [`Model::import`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Imported {
    /// The model.
    pub model: Model,
    /// Where it may not behave as the user expects.
    pub warnings: Vec<String>,
}

/// The result of [`Model::export`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Exported {
    /// The contents of the file.
    pub bytes: Vec<u8>,
    /// What the format could not keep.
    pub warnings: Vec<String>,
}

impl Model {
    /// The contents of the model's file. Equal models give equal bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        native::write(self.ensemble())
    }

    /// Reads what [`Model::to_bytes`] gave, in this release or an earlier one. A file that is
    /// damaged, truncated or newer is an error.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        native::read(bytes).map(Self::new)
    }

    /// Writes the model's file under a temporary name, and then renames it: `path` holds either what
    /// it held before or the whole model.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_file(path.as_ref(), &self.to_bytes())
    }

    /// Reads what [`Model::save`] wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let failed = |source| Error::Io { path: path.into(), source };
        check_size(path.metadata().map_err(failed)?.len())?;
        Self::from_bytes(&std::fs::read(path).map_err(failed)?).map_err(|error| match error {
            Error::Format(reason) => Error::Format(format!("{}: {reason}", path.display())),
            other => other,
        })
    }

    /// Reads an XGBoost model (JSON or UBJSON), a LightGBM model (text), or one of our own. The
    /// contents tell which.
    pub fn import(bytes: &[u8], options: &ImportOptions) -> Result<Imported> {
        let (ensemble, warnings) = import(bytes, options)?;
        Ok(Imported { model: Self::new(ensemble), warnings })
    }

    /// The model as a file in `format`.
    pub fn export(&self, format: Format) -> Result<Exported> {
        let (bytes, warnings) = match format {
            Format::Gbdt => (self.to_bytes(), Vec::new()),
            Format::Xgboost => xgboost::write(self.ensemble())?,
            Format::Onnx => onnx::write(self.ensemble())?,
        };
        Ok(Exported { bytes, warnings })
    }
}

/// Writes `bytes` as [`Model::save`] does.
pub fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_file(path, bytes).map_err(|source| Error::Io { path: path.into(), source })
}

fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    // Made like any other file, not with a temporary file's private permissions.
    let create = |path: &Path| std::fs::File::create_new(path);
    let mut file = tempfile::Builder::new().make_in(folder.unwrap_or(Path::new(".")), create)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
