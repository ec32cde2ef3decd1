//! Our own model file. docs/models.md describes the layout.

mod metadata;
mod nodes;
#[cfg(test)]
mod tests;

use bytemuck::Pod;
use xxhash_rust::xxh3::xxh3_64;

use crate::data::feature::Feature;
use crate::error::{Error, Result, bail};
use crate::model::Ensemble;
use metadata::Metadata;

/// The first bytes of a file. Like PNG's, they are spoilt by a transfer that changes line ends or
/// drops the high bit.
const MAGIC: &[u8; 8] = b"\x89GBDT\r\n\x1a";
const VERSION: u32 = 2;

/// The bytes of the header: the magic number, the version and the file's length.
const HEADER: usize = 20;
const CHECKSUM: usize = 8;

const _: () = assert!(cfg!(target_endian = "little"), "arrays are written as they lie in memory");

pub(crate) fn is_native(bytes: &[u8]) -> bool {
    bytes.starts_with(&MAGIC[..5])
}

pub(crate) fn write(ensemble: &Ensemble) -> Vec<u8> {
    write_with(&Metadata::of(ensemble), ensemble)
}

/// The checksum of the model's file, less the record of how its training file was written.
pub(crate) fn model_checksum(ensemble: &Ensemble) -> u64 {
    checksum(&write_with(&Metadata::of(ensemble).without_text_formats(), ensemble))
}

/// The first version that holds all of the model, so that older releases read what they can score.
fn version_for(ensemble: &Ensemble) -> u32 {
    let derives = |it: &Feature| it.part.is_derived() || it.source.is_dates_as_text();
    if ensemble.is_exposure || ensemble.features.iter().any(derives) { 2 } else { 1 }
}

fn write_with(metadata: &Metadata, ensemble: &Ensemble) -> Vec<u8> {
    let mut file =
        FileWriter([MAGIC.as_slice(), &version_for(ensemble).to_le_bytes(), &[0; 8]].concat());
    file.array(&serde_json::to_vec(metadata).expect("its maps have text keys"));
    nodes::write(&ensemble.trees, &mut file);
    let FileWriter(mut bytes) = file;
    let length = (bytes.len() + CHECKSUM) as u64;
    bytes[HEADER - 8..HEADER].copy_from_slice(&length.to_le_bytes());
    bytes.extend(xxh3_64(&bytes).to_le_bytes());
    bytes
}

/// The checksum that ends a file.
fn checksum(bytes: &[u8]) -> u64 {
    bytes.last_chunk().copied().map_or(0, u64::from_le_bytes)
}

pub(crate) fn read(bytes: &[u8]) -> Result<Ensemble> {
    let mut file = FileReader(contents(bytes)?);
    let metadata: Metadata = serde_json::from_slice(&file.array::<u8>()?).map_err(damaged)?;
    let trees = nodes::read(&mut file)?;
    if !file.0.is_empty() {
        return Err(damaged("there are bytes after its last array"));
    }
    let ensemble = metadata.into_ensemble(trees)?;
    ensemble.validate()?;
    Ok(ensemble)
}

/// What lies between the header and the checksum, if both are right.
fn contents(bytes: &[u8]) -> Result<&[u8]> {
    let size = bytes.len();
    super::check_size(size as u64)?;
    if !MAGIC.starts_with(&bytes[..size.min(MAGIC.len())]) {
        if is_native(bytes) {
            return Err(damaged("it was copied as text"));
        }
        bail!(Format, "not a gbdt model file; XGBoost's and LightGBM's models are read by import");
    }
    if size < HEADER + CHECKSUM {
        bail!(Format, "the model file is truncated: it has only {size} bytes");
    }
    let mut header = FileReader(&bytes[MAGIC.len()..]);
    let (version, length) = (header.value::<u32>()?, header.value::<u64>()?);
    let body = &bytes[..size - CHECKSUM];
    if version > VERSION {
        bail!(
            Format,
            "the model file has format version {version}, and this release reads up to {VERSION}: \
             upgrade gbdt"
        );
    }
    if (size as u64) < length {
        bail!(Format, "the model file is truncated: it has {size} of its {length} bytes");
    }
    if version == 0 || size as u64 != length || xxh3_64(body) != checksum(bytes) {
        return Err(damaged("its checksum does not match"));
    }
    Ok(&body[HEADER..])
}

fn damaged(reason: impl std::fmt::Display) -> Error {
    Error::Format(format!("the model file is damaged: {reason}"))
}

/// The bytes of a model file that is being written.
struct FileWriter(Vec<u8>);

impl FileWriter {
    /// Writes the count of `values`, and then the values.
    fn array<T: Pod>(&mut self, values: &[T]) {
        self.0.extend((values.len() as u64).to_le_bytes());
        self.0.extend_from_slice(bytemuck::cast_slice(values));
    }
}

/// The bytes of a model file that have yet to be read.
struct FileReader<'a>(&'a [u8]);

impl FileReader<'_> {
    fn take(&mut self, bytes: u64) -> Result<&[u8]> {
        let taken = usize::try_from(bytes).ok().and_then(|bytes| self.0.split_off(..bytes));
        taken.ok_or_else(|| damaged("an array runs past its end"))
    }

    fn value<T: Pod>(&mut self) -> Result<T> {
        self.take(size_of::<T>() as u64).map(bytemuck::pod_read_unaligned)
    }

    fn array<T: Pod>(&mut self) -> Result<Vec<T>> {
        let count = self.value::<u64>()?;
        self.take(count.saturating_mul(size_of::<T>() as u64)).map(bytemuck::pod_collect_to_vec)
    }
}
