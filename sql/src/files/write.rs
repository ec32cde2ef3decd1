//! Writing a whole file, exactly once, and so that no reader sees a part of it.
//!
//! A remote store's answer to a conditional write cannot be taken at its word. A request that timed
//! out may have been carried out; one that was retried after a server error meets its own file; and
//! S3's 409, which `object_store` reports as `AlreadyExists`, means only that another request was
//! under way. So each write carries a token, and after a failure the file says whose it is.

use std::time::Duration;

use bytes::Bytes;
use datafusion::object_store::path::Path;
use datafusion::object_store::{
    Attribute, Attributes, Error, GetOptions, ObjectStore, ObjectStoreExt, PutMode, PutOptions,
    Result,
};
use uuid::Uuid;

use super::{PART_BYTES, local, read};

/// How many times a conditional write is sent before its error stands.
const ATTEMPTS: u32 = 6;

/// The wait before the second attempt. Each later wait is twice the last.
const FIRST_WAIT: Duration = Duration::from_millis(100);

/// The metadata that holds the token of the write that made a file.
const TOKEN: Attribute = Attribute::Metadata(std::borrow::Cow::Borrowed("gbdtwrite"));

/// Writes a file unless there is one at `path`, and returns whether it did.
///
/// An upload in parts cannot be conditional, so a large remote file is first created empty.
pub async fn create(store: &dyn ObjectStore, path: &Path, bytes: Bytes) -> Result<bool> {
    let is_large = bytes.len() > PART_BYTES;
    let first = if is_large { Bytes::new() } else { bytes.clone() };
    match create_with_token(store, path, first).await {
        // A local store keeps no metadata, and needs none: its answers are certain.
        Err(Error::NotImplemented { .. }) => local::create(store, path, bytes).await,
        Ok(true) if is_large => {
            let written = overwrite(store, path, bytes).await;
            if written.is_err() && store.head(path).await.is_ok_and(|file| file.size == 0) {
                store.delete(path).await.ok();
            }
            written.map(|()| true)
        }
        outcome => outcome,
    }
}

/// Writes a file, in place of any that is at `path`.
pub async fn overwrite(store: &dyn ObjectStore, path: &Path, bytes: Bytes) -> Result<()> {
    if bytes.len() > PART_BYTES {
        match upload_in_parts(store, path, &bytes).await {
            // WebDAV has no uploads in parts.
            Err(Error::NotImplemented { .. }) => {}
            Err(_) if holds(store, path, &bytes).await.unwrap_or(false) => return Ok(()),
            outcome => return outcome,
        }
    }
    store.put(path, bytes.into()).await.map(drop)
}

/// Fails if [`create`] cannot make a file in `folder`. It tries, and deletes what it made.
pub async fn probe(store: &dyn ObjectStore, folder: &Path) -> Result<()> {
    let path = folder.clone().join(format!(".probe-{}", Uuid::new_v4().simple()));
    create(store, &path, Bytes::from_static(b"gbdt")).await?;
    // The right to write does not bring the right to delete.
    store.delete(&path).await.ok();
    Ok(())
}

/// Creates a file in one request, which is repeated until it is known whose the file is.
async fn create_with_token(store: &dyn ObjectStore, path: &Path, bytes: Bytes) -> Result<bool> {
    let token = Uuid::new_v4().simple().to_string();
    let attributes = Attributes::from_iter([(TOKEN, token.clone())]);
    let options = PutOptions { mode: PutMode::Create, attributes, ..PutOptions::default() };
    let mut attempt = 1;
    loop {
        let error = match store.put_opts(path, bytes.clone().into(), options.clone()).await {
            Ok(_) => return Ok(true),
            Err(error @ (Error::AlreadyExists { .. } | Error::Generic { .. })) => error,
            Err(refusal) => return Err(refusal),
        };
        match is_written_by(store, path, &token, &bytes).await {
            Ok(is_ours) => return Ok(is_ours),
            Err(_) if attempt == ATTEMPTS => return Err(error),
            Err(_) => tokio::time::sleep(FIRST_WAIT * (1 << (attempt - 1))).await,
        }
        attempt += 1;
    }
}

/// Whether the file at `path` came from the write of `bytes` that carried `token`.
async fn is_written_by(
    store: &dyn ObjectStore,
    path: &Path,
    token: &str,
    bytes: &[u8],
) -> Result<bool> {
    let found = store.get_opts(path, GetOptions::new().with_head(true)).await?;
    match found.attributes.get(&TOKEN) {
        Some(found) => Ok(found.as_ref() == token),
        // The store may have dropped the token. Empty files are all alike, so they prove nothing.
        None => Ok(!bytes.is_empty() && holds(store, path, bytes).await?),
    }
}

async fn holds(store: &dyn ObjectStore, path: &Path, bytes: &[u8]) -> Result<bool> {
    Ok(store.head(path).await?.size == bytes.len() as u64 && read(store, path).await? == bytes)
}

/// Sends one part at a time, so that each has the whole of a slow link.
async fn upload_in_parts(store: &dyn ObjectStore, path: &Path, bytes: &Bytes) -> Result<()> {
    let mut upload = store.put_multipart(path).await?;
    let sent = async {
        for part in bytes.chunks(PART_BYTES) {
            upload.put_part(bytes.slice_ref(part).into()).await?;
        }
        upload.complete().await.map(drop)
    };
    let sent = sent.await;
    if sent.is_err() {
        upload.abort().await.ok();
    }
    sent
}
