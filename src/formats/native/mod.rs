//! Our own model file. docs/models.md describes the layout.

mod groups;
mod metadata;
mod nodes;
#[cfg(test)]
mod tests;
mod values;

use bytemuck::Pod;
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use crate::data::feature::Feature;
use crate::error::{Error, Result, bail};
use crate::model::Ensemble;
use crate::model::partition::Partition;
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

/// Whether a file has the record of how the training's file was written.
#[derive(Clone, Copy, PartialEq)]
enum TextFormats {
    Kept,
    Dropped,
}

pub(crate) fn write(ensemble: &Ensemble) -> Vec<u8> {
    write_with(ensemble, TextFormats::Kept)
}

/// The file of some of a model's groups, which may all have failed.
pub(crate) fn write_groups(partition: &Partition) -> Vec<u8> {
    groups::write(partition, &[], TextFormats::Kept)
}

/// The checksum of the model's file, less the record of how its training file was written.
pub(crate) fn model_checksum(ensemble: &Ensemble) -> u64 {
    checksum(&write_with(ensemble, TextFormats::Dropped))
}

/// The first version that holds all of the model, so that older releases read what they can score.
fn version_for(ensemble: &Ensemble) -> u32 {
    let derives = |it: &Feature| it.part.is_derived() || it.source.is_dates_as_text();
    let is_plain =
        !ensemble.is_exposure && ensemble.targets.is_empty() && ensemble.record.threshold.is_none();
    if is_plain && !ensemble.features.iter().any(derives) { 1 } else { 2 }
}

fn write_with(ensemble: &Ensemble, formats: TextFormats) -> Vec<u8> {
    match &ensemble.partition {
        Some(partition) => groups::write(partition, &ensemble.record.expressions, formats),
        None => write_single(ensemble, formats),
    }
}

fn write_single(ensemble: &Ensemble, formats: TextFormats) -> Vec<u8> {
    let metadata = match formats {
        TextFormats::Kept => Metadata::of(ensemble),
        TextFormats::Dropped => Metadata::of(ensemble).without_text_formats(),
    };
    let mut file = FileWriter::new(version_for(ensemble), &metadata);
    nodes::write(&ensemble.trees, &mut file);
    file.finish()
}

/// The checksum that ends a file.
fn checksum(bytes: &[u8]) -> u64 {
    bytes.last_chunk().copied().map_or(0, u64::from_le_bytes)
}

pub(crate) fn read(bytes: &[u8]) -> Result<Ensemble> {
    let (json, arrays) = FileReader::open(bytes)?;
    if !json.starts_with(groups::START) {
        return read_single(json, arrays);
    }
    let (partition, expressions) = groups::read(json, arrays)?;
    let mut ensemble = Ensemble::of_groups(partition)?;
    ensemble.record.expressions = expressions;
    Ok(ensemble)
}

/// Reads what [`write_groups`] gave.
pub(crate) fn read_groups(bytes: &[u8]) -> Result<Partition> {
    let (json, arrays) = FileReader::open(bytes)?;
    Ok(groups::read(json, arrays)?.0)
}

fn read_single(json: &[u8], mut arrays: FileReader) -> Result<Ensemble> {
    let metadata: Metadata = serde_json::from_slice(json).map_err(damaged)?;
    let trees = nodes::read(&mut arrays)?;
    arrays.end()?;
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
    fn new(version: u32, metadata: &impl Serialize) -> Self {
        let mut file = Self([MAGIC.as_slice(), &version.to_le_bytes(), &[0; 8]].concat());
        file.array(&serde_json::to_vec(metadata).expect("its maps have text keys"));
        file
    }

    fn finish(self) -> Vec<u8> {
        let Self(mut bytes) = self;
        let length = (bytes.len() + CHECKSUM) as u64;
        bytes[HEADER - 8..HEADER].copy_from_slice(&length.to_le_bytes());
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        bytes
    }

    /// Writes the count of `values`, and then the values.
    fn array<T: Pod>(&mut self, values: &[T]) {
        self.0.extend((values.len() as u64).to_le_bytes());
        self.0.extend_from_slice(bytemuck::cast_slice(values));
    }
}

/// The bytes of a model file that have yet to be read.
struct FileReader<'a>(&'a [u8]);

impl<'a> FileReader<'a> {
    /// The JSON of a whole file, and a reader of the arrays after it.
    fn open(bytes: &'a [u8]) -> Result<(&'a [u8], Self)> {
        let mut file = Self(contents(bytes)?);
        Ok((file.bytes()?, file))
    }

    fn end(&self) -> Result<()> {
        self.0
            .is_empty()
            .then_some(())
            .ok_or_else(|| damaged("there are bytes after its last array"))
    }

    /// An array of bytes.
    fn bytes(&mut self) -> Result<&'a [u8]> {
        let count = self.value()?;
        self.take(count)
    }

    fn take(&mut self, bytes: u64) -> Result<&'a [u8]> {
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
