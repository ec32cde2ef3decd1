//! What a store on a local file system needs beyond `object_store`'s own calls.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;

use bytes::Bytes;
use datafusion::object_store::path::Path;
use datafusion::object_store::{
    Error, GetOptions, GetResultPayload, ObjectStore, ObjectStoreExt, PutMode, Result,
};
use uuid::Uuid;

use super::failed;

/// Writes a file unless there is one at `path`, and returns whether it did.
pub async fn create(store: &dyn ObjectStore, path: &Path, bytes: Bytes) -> Result<bool> {
    match store.put_opts(path, bytes.clone().into(), PutMode::Create.into()).await {
        Ok(_) => Ok(true),
        Err(Error::AlreadyExists { .. }) => Ok(false),
        // `object_store` creates by a hard link, which exFAT and most bucket mounts lack.
        Err(error @ Error::Generic { store: "LocalFileSystem", .. }) => {
            let folder = path.parent().unwrap_or_default();
            let staged = folder.join(format!(".staged-{}", Uuid::new_v4().simple()));
            store.put(&staged, bytes.into()).await?;
            let created = match on_disk(store, &staged).await.zip(path.filename()) {
                Some(((file, staged), name)) => {
                    drop(file);
                    rename_unless_taken(&staged, &staged.with_file_name(name))
                }
                None => Err(error),
            };
            store.delete(&staged).await.ok();
            created
        }
        Err(error) => Err(error),
    }
}

/// Takes the name `to` with an empty file, which only one writer can do, and renames over that.
fn rename_unless_taken(from: &std::path::Path, to: &std::path::Path) -> Result<bool> {
    match File::create_new(to) {
        Ok(empty) => drop(empty),
        Err(why) if why.kind() == ErrorKind::AlreadyExists => return Ok(false),
        Err(why) => return Err(failed(why)),
    }
    fs::rename(from, to).map(|()| true).map_err(|why| {
        fs::remove_file(to).ok();
        failed(why)
    })
}

/// Forces a file that has been written to disk, which a local store does not do itself. Blocks.
pub async fn make_durable(store: &dyn ObjectStore, path: &Path) -> Result<()> {
    // Only Unix can do it to a file that is open for reading.
    if cfg!(unix)
        && let Some((file, path)) = on_disk(store, path).await
    {
        file.sync_all().map_err(failed)?;
        // Its folders may be new too. Some file systems cannot force a folder.
        for folder in path.ancestors().skip(1) {
            File::open(folder).and_then(|folder| folder.sync_all()).ok();
        }
    }
    Ok(())
}

/// An object's file and its place in the file system, if the store is local and can open it.
async fn on_disk(store: &dyn ObjectStore, path: &Path) -> Option<(File, PathBuf)> {
    match store.get_opts(path, GetOptions::new().with_head(true)).await.ok()?.payload {
        GetResultPayload::File(file, path) => Some((file, path)),
        GetResultPayload::Stream(_) => None,
    }
}
