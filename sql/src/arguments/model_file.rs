//! A model's file, at a local path or in an object store that the session has registered.

use std::sync::Arc;

use datafusion::common::{Result, exec_datafusion_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::execution::TaskContext;
use datafusion::object_store::{Error, ObjectStore, PutMode};
use tokio::runtime::Handle;

use super::Call;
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
        let url = ListingTableUrl::parse(&path)?;
        if url.get_glob().is_some() || url.is_collection() {
            return Err(call.error(format!("'{path}' is a folder or a pattern; name one file")));
        }
        Ok(Self { path, url })
    }

    /// Reads the whole file, and blocks until it has.
    pub fn read(&self, context: &TaskContext) -> Result<Vec<u8>> {
        let store = self.store(context)?;
        Handle::current().block_on(files::read(&store, self.url.prefix())).map_err(|error| {
            match error {
                Error::NotFound { .. } => exec_datafusion_err!("there is no file '{}'", self.path),
                error => exec_datafusion_err!("cannot read '{}': {error}", self.path),
            }
        })
    }

    /// Writes the file, and blocks until it is durable. An object store never shows a file half
    /// written.
    pub fn write(&self, context: &TaskContext, bytes: Vec<u8>, replace: bool) -> Result<()> {
        let store = self.store(context)?;
        let mode = if replace { PutMode::Overwrite } else { PutMode::Create };
        let written = async {
            store.put_opts(self.url.prefix(), bytes.into(), mode.into()).await?;
            files::make_durable(&store, self.url.prefix()).await
        };
        Handle::current().block_on(written).map_err(|error| match error {
            Error::AlreadyExists { .. } => {
                exec_datafusion_err!("'{}' exists; say replace => true to overwrite it", self.path)
            }
            error => exec_datafusion_err!("cannot write '{}': {error}", self.path),
        })
    }

    fn store(&self, context: &TaskContext) -> Result<Arc<dyn ObjectStore>> {
        context.runtime_env().object_store(&self.url)
    }
}
