//! CSV and JSON files as people save them.
//!
//! These formats take the place of DataFusion's, for files by name and external tables alike. A
//! first pass over each file makes its profile, from which come the columns' types and the way to
//! scan it. The rules for cells, in [`form`] and [`missing`], serve both formats and both passes.

mod as_trained;
mod bytes;
#[cfg(feature = "distributed")]
mod codec;
mod column;
mod convert;
mod csv;
mod date;
mod form;
mod format;
mod json;
mod missing;
mod number;
mod options;
mod recursion;
mod source;
mod tally;
mod typing;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::prelude::SessionContext;

pub use as_trained::AsTrained;
#[cfg(feature = "distributed")]
pub use codec::Codec;
pub use convert::parse_function;
use format::TextFormat;
pub use options::with_options_passed_on;

/// Each ending of a CSV file's name, and the delimiter that it is written with.
pub const CSV_EXTENSIONS: [(&str, u8); 3] = [("csv", b','), ("tsv", b'\t'), ("txt", b'\t')];

pub fn register(context: &SessionContext) -> Result<()> {
    context.register_udf(parse_function());
    context.add_analyzer_rule(Arc::new(recursion::AlignRecursiveTerms));
    let state = context.state_ref();
    let mut state = state.write();
    for (extension, delimiter) in CSV_EXTENSIONS {
        let format = TextFormat::new(extension, csv::Csv::new(delimiter));
        state.register_file_format(Arc::new(format), true)?;
    }
    state.register_file_format(Arc::new(TextFormat::new("json", json::Json::default())), true)
}
