//! Reading a whole file.

use arrow_gbdt::internal::check_file_size;
use datafusion::object_store::path::Path;
use datafusion::object_store::{
    Error, GetOptions, GetResultPayload, ObjectMeta, ObjectStore, ObjectStoreExt, Result,
};

use super::{PART_BYTES, failed};

/// The contents of a file. One that is too large for a model is refused unread.
pub async fn read(store: &dyn ObjectStore, path: &Path) -> Result<Vec<u8>> {
    let found = store.get_opts(path, GetOptions::new().with_head(true)).await?;
    check_file_size(found.meta.size).map_err(failed)?;
    if found.meta.size > PART_BYTES as u64 && !matches!(found.payload, GetResultPayload::File(..)) {
        match read_in_parts(store, &found.meta).await {
            // Some web servers do not serve ranges.
            Err(Error::NotSupported { .. }) => {}
            outcome => return outcome,
        }
    }
    Ok(store.get(path).await?.bytes().await?.into())
}

/// Reads a file a part at a time, and fails if it is replaced meanwhile.
async fn read_in_parts(store: &dyn ObjectStore, file: &ObjectMeta) -> Result<Vec<u8>> {
    // A weak tag never satisfies If-Match.
    let tag = file.e_tag.as_deref().filter(|tag| !tag.starts_with("W/"));
    let mut bytes = Vec::with_capacity(file.size as usize);
    for start in (0..file.size).step_by(PART_BYTES) {
        let range = start..file.size.min(start + PART_BYTES as u64);
        let part = GetOptions::new().with_range(Some(range)).with_if_match(tag);
        bytes.extend_from_slice(&store.get_opts(&file.location, part).await?.bytes().await?);
    }
    Ok(bytes)
}
