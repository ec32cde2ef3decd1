//! A model's file or report, at a local path or in an object store that the session has registered.

use std::sync::Arc;

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::execution::TaskContext;
use datafusion::object_store::{Error, ObjectStore};

use super::Call;
use crate::bridge::block_on;
use crate::files;

/// The file that the argument `path` names.
pub struct ModelFile {
    /// The path as the user wrote it.
    pub path: String,
    url: ListingTableUrl,
}

impl ModelFile {
    pub fn argument(call: &mut Call) -> Result<Self> {
        let path: String = call.required("path")?;
        let url = files::parse_url(&path)?;
        if url.get_glob().is_some() || url.is_collection() {
            return Err(call.error(format!("'{path}' is a folder or a pattern; name one file")));
        }
        Ok(Self { path, url })
    }

    /// Reads the whole file, and blocks until it has.
    pub fn read(&self, context: &TaskContext) -> Result<Vec<u8>> {
        let (store, path) = (self.store(context)?, self.url.prefix().clone());
        let bytes = block_on(async move { Ok(files::read(&store, &path).await) })?;
        bytes.map_err(|error| match error {
            Error::NotFound { .. } => exec_datafusion_err!("there is no file '{}'", self.path),
            error => exec_datafusion_err!("cannot read '{}': {error}", self.path),
        })
    }

    /// Writes the file, and blocks until it is durable. An object store never shows a file half
    /// written.
    pub fn write(&self, context: &TaskContext, bytes: Vec<u8>, replace: bool) -> Result<()> {
        let (store, path) = (self.store(context)?, self.url.prefix().clone());
        let written = async move {
            if replace {
                files::overwrite(&store, &path, bytes.into()).await?;
            } else if !files::create(&store, &path, bytes.into()).await? {
                return Ok(false);
            }
            files::make_durable(&store, &path).await.map(|()| true)
        };
        match block_on(async { Ok(written.await) })? {
            Ok(true) => Ok(()),
            Ok(false) => exec_err!("'{}' exists; say replace => true to overwrite it", self.path),
            Err(error) => exec_err!("cannot write '{}': {error}", self.path),
        }
    }

    fn store(&self, context: &TaskContext) -> Result<Arc<dyn ObjectStore>> {
        context.runtime_env().object_store(&self.url)
    }
}
