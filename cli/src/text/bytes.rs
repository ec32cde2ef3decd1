//! From a file in an object store to its text, for a parser that blocks.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use datafusion_datasource::boundary_stream::AlignedBoundaryStream;
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use futures::channel::mpsc;
use futures::executor::block_on;
use futures::{AsyncRead, AsyncReadExt, StreamExt, TryStreamExt};

use super::options::TextOptions;

/// The error for text at `place` that is not UTF-8.
pub fn not_utf8(place: impl Display) -> String {
    format!(
        "{place} is not UTF-8 text. Save the file as UTF-8 (in Excel, as \"CSV UTF-8\"), or name \
         its encoding with CREATE EXTERNAL TABLE and, for example, OPTIONS ('format.encoding' \
         'windows-1252')"
    )
}

/// A file, or a range of its lines, as UTF-8.
pub struct Text {
    pub reader: Box<dyn BufRead>,
    /// The last part of the file's path.
    pub name: String,
    /// Whether the text is the file's own bytes, so that ranges of them can be read apart.
    pub is_raw: bool,
}

/// A file's compression: what its name's ending says, or else the option.
pub fn compression(file: &ObjectMeta, options: &TextOptions) -> Result<FileCompressionType> {
    let by_ending = file.location.extension().and_then(|ending| ending.parse().ok());
    by_ending.map_or_else(|| options.compression.parse(), Ok)
}

/// Runs `parse` on a thread of its own. Its text comes to an end if this future is dropped.
pub async fn parse<T: Send + 'static>(
    store: Arc<dyn ObjectStore>,
    file: &PartitionedFile,
    options: &TextOptions,
    parse: impl FnOnce(Text) -> Result<T, String> + Send + 'static,
) -> Result<Result<T, String>> {
    let ObjectMeta { location, size, .. } = &file.object_meta;
    let bytes = match &file.range {
        None => store.get(location).await?.into_stream(),
        Some(range) => {
            let (start, end) = (range.start as u64, range.end as u64);
            AlignedBoundaryStream::new(store, location.clone(), start, end, *size, b'\n')
                .await?
                .boxed()
        }
    };
    let compression = compression(&file.object_meta, options)?;
    let bytes = compression.convert_stream(bytes.err_into().boxed())?;
    let (name, encoding) =
        (location.filename().unwrap_or_default().to_owned(), options.encoding()?);
    let (sender, receiver) = mpsc::channel(16);
    let parser = SpawnedTask::spawn_blocking(move || {
        let refuse = |why| format!("cannot read '{name}': {why}");
        let (mut bytes, mut start) =
            (Blocking(TryStreamExt::into_async_read(receiver)), Vec::new());
        bytes.by_ref().take(2).read_to_end(&mut start).map_err(|why| refuse(why.to_string()))?;
        let is_raw = !compression.is_compressed()
            && encoding.is_none()
            && Encoding::for_bom(&start).is_none();
        let text = DecodeReaderBytesBuilder::new()
            .encoding(encoding)
            .bom_override(true)
            .utf8_passthru(encoding.is_none())
            .strip_bom(true)
            .build(Cursor::new(start).chain(bytes));
        let reader = Box::new(BufReader::with_capacity(1 << 16, text));
        parse(Text { reader, name: name.clone(), is_raw }).map_err(refuse)
    });
    // Feeding fails only if the parser has stopped early, and then its result says why.
    let _ = bytes.map_err(io::Error::other).map(Ok).forward(sender).await;
    parser.join().await.map_err(|why| DataFusionError::ExecutionJoin(Box::new(why)))
}

struct Blocking<R>(R);

impl<R: AsyncRead + Unpin> Read for Blocking<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        block_on(self.0.read(buffer))
    }
}
