//! Reading and writing whole files in an object store, whether it is a folder or a remote bucket.

mod local;
mod read;
mod write;

use datafusion::common::plan_datafusion_err;
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::object_store::Error;
use url::Url;

pub use local::make_durable;
pub use read::read;
pub use write::{create, overwrite, probe};

/// The most bytes that one request to a remote store carries, since `object_store` gives each
/// request 30 seconds. It is the least that S3 accepts as a part of an upload.
const PART_BYTES: usize = 5 << 20;

/// The URL of a path or URL that a user gives for one file or folder, such as `model [1].json`.
/// DataFusion would take its brackets for a pattern.
pub fn parse_url(text: &str) -> datafusion::common::Result<ListingTableUrl> {
    if !text.contains('[') || text.contains(['*', '?']) || text.contains("://") {
        return ListingTableUrl::parse(text);
    }
    let url = Url::from_file_path(std::path::absolute(text)?);
    ListingTableUrl::parse(url.map_err(|()| plan_datafusion_err!("'{text}' is not a path"))?)
}

fn failed(why: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::Generic { store: "model file", source: Box::new(why) }
}
