//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, io};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use datafusion::common::{Result, exec_datafusion_err};
use datafusion_cli::object_storage::instrumented::InstrumentedObjectStoreRegistry;
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::{MaxRows, PrintOptions};

use crate::report::ReportCommand;

const ROWS_AT_PROMPT: usize = 40;

/// Trains, predicts and explains gradient-boosted trees in SQL.
///
/// Runs each -c and -f in the order given, and stops at the first statement that fails. With
/// neither, it runs standard input, or opens a prompt on a terminal.
#[derive(Parser)]
#[command(name = "gbdt", version)]
pub struct Options {
    /// Runs these statements; may be repeated
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    command: Vec<String>,

    /// Runs the statements of this file; may be repeated
    #[arg(short, long, value_name = "PATH")]
    file: Vec<PathBuf>,

    /// Keeps models in this folder, where later runs find them, and not in memory
    #[arg(long, value_name = "DIR", global = true)]
    pub models: Option<String>,

    /// How results are printed
    #[arg(long, value_enum, default_value_t = PrintFormat::Table)]
    format: PrintFormat,

    /// The most rows that a table shows, or 'inf' [default: 40 at the prompt, otherwise all]
    #[arg(long, value_name = "ROWS")]
    maxrows: Option<MaxRows>,

    /// Prints each statement's row count and time, as the prompt always does
    #[arg(long)]
    timing: bool,

    #[cfg(feature = "distributed")]
    #[command(flatten)]
    pub cluster: crate::workers::ClusterOptions,

    #[command(subcommand)]
    pub action: Option<Action>,
}

#[derive(Subcommand)]
pub enum Action {
    /// Says which device is used, or why the GPU is not and what to install
    Doctor,
    Report(ReportCommand),
    #[cfg(feature = "distributed")]
    Worker(crate::workers::WorkerCommand),
}

/// A source of statements.
pub enum Script {
    Text(String),
    File(PathBuf),
    StandardInput,
}

impl Options {
    /// The options, and the scripts in the order in which they were given.
    pub fn from_command_line(words: Vec<OsString>) -> (Self, Vec<Script>) {
        let matches = Self::command().get_matches_from(words);
        let options = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        let positions = |id| matches.indices_of(id).into_iter().flatten();
        let texts = positions("command").zip(options.command.iter().cloned().map(Script::Text));
        let files = positions("file").zip(options.file.iter().cloned().map(Script::File));
        let mut scripts: Vec<_> = texts.chain(files).collect();
        scripts.sort_by_key(|(position, _)| *position);
        (options, scripts.into_iter().map(|(_, script)| script).collect())
    }

    pub fn has_workers(&self) -> bool {
        #[cfg(feature = "distributed")]
        return !self.cluster.workers.is_empty();
        #[cfg(not(feature = "distributed"))]
        false
    }

    pub fn printing(&self, at_prompt: bool) -> PrintOptions {
        // Only a table says that it was cut short, so no other format may be.
        let maxrows = match (self.format, self.maxrows) {
            (PrintFormat::Table, Some(maxrows)) => maxrows,
            (PrintFormat::Table, None) if at_prompt => MaxRows::Limited(ROWS_AT_PROMPT),
            _ => MaxRows::Unlimited,
        };
        PrintOptions {
            format: self.format,
            quiet: !(at_prompt || self.timing),
            maxrows,
            color: at_prompt,
            instrumented_registry: Arc::new(InstrumentedObjectStoreRegistry::new()),
        }
    }
}

impl Script {
    pub fn read(&self) -> Result<String> {
        let text = match self {
            Self::Text(text) => text.clone(),
            Self::File(path) => fs::read_to_string(path)
                .map_err(|why| exec_datafusion_err!("cannot read {}: {why}", path.display()))?,
            Self::StandardInput => io::read_to_string(io::stdin())?,
        };
        Ok(text.trim_start_matches('\u{feff}').to_owned())
    }
}
