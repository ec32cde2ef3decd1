//! What the ending of a file's name says of its format and compression.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::parsers::CompressionTypeVariant;
use datafusion::common::{GetExt, Result};
use datafusion::datasource::file_format::{FileFormat, FileFormatFactory};
use datafusion::execution::SessionState;

/// Each ending, and the name under which the session has its reader.
pub const ENDINGS: [(&str, &str); 13] = [
    ("parquet", "parquet"),
    ("pq", "parquet"),
    ("parq", "parquet"),
    ("csv", "csv"),
    ("tsv", "tsv"),
    ("txt", "txt"),
    ("json", "json"),
    ("jsonl", "json"),
    ("ndjson", "json"),
    ("arrow", "arrow"),
    ("feather", "arrow"),
    ("ipc", "arrow"),
    ("avro", "avro"),
];

/// The formats that compress their own contents, whatever a name such as `a.parquet.gzip` says.
const SELF_COMPRESSING: [&str; 3] = ["parquet", "arrow", "avro"];

/// The format that `ending` stands for, in any case.
pub fn format_named(ending: &str) -> Option<&'static str> {
    ENDINGS.iter().find(|(known, _)| known.eq_ignore_ascii_case(ending)).map(|(_, format)| *format)
}

/// The format of a file, by its name's last ending other than a compression's.
pub fn format_of(name: &str) -> Option<&'static str> {
    format_named(split_compression(name).0.rsplit_once('.')?.1)
}

/// The compression that must be undone before a file of `format` is read.
pub fn compression_of(name: &str, format: &str) -> Option<CompressionTypeVariant> {
    split_compression(name).1.filter(|_| !SELF_COMPRESSING.contains(&format))
}

fn split_compression(name: &str) -> (&str, Option<CompressionTypeVariant>) {
    let split = name.rsplit_once('.').and_then(|(rest, ending)| {
        Some((rest, Some(ending.parse().ok().filter(CompressionTypeVariant::is_compressed)?)))
    });
    split.unwrap_or((name, None))
}

/// Lets `COPY` write a format under each of its endings.
pub fn register_aliases(state: &mut SessionState) -> Result<()> {
    for (ending, format) in ENDINGS.into_iter().filter(|(ending, format)| ending != format) {
        if let Some(format) = state.get_file_format_factory(format) {
            state.register_file_format(Arc::new(FormatAlias { ending, format }), true)?;
        }
    }
    Ok(())
}

/// A file format under another ending.
#[derive(Debug)]
struct FormatAlias {
    ending: &'static str,
    format: Arc<dyn FileFormatFactory>,
}

impl GetExt for FormatAlias {
    fn get_ext(&self) -> String {
        self.ending.into()
    }
}

impl FileFormatFactory for FormatAlias {
    fn create(
        &self,
        session: &dyn Session,
        options: &HashMap<String, String>,
    ) -> Result<Arc<dyn FileFormat>> {
        self.format.create(session, options)
    }

    fn default(&self) -> Arc<dyn FileFormat> {
        self.format.default()
    }
}
