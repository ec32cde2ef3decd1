//! The prompt. DataFusion's own would keep its history in the working directory.

use std::fs;
use std::path::PathBuf;

use datafusion::common::{Result, plan_datafusion_err};
use datafusion::prelude::SessionContext;
use datafusion_cli::command::{Command, OutputFormat};
use datafusion_cli::helper::CliHelper;
use datafusion_cli::print_options::PrintOptions;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{Config, Editor};

use crate::statements::{ShellSession, execute, until_interrupted};

const HISTORY_LENGTH: usize = 1000;

pub async fn run(context: &SessionContext, mut printing: PrintOptions) -> rustyline::Result<()> {
    let config = Config::builder().max_history_size(HISTORY_LENGTH)?.auto_add_history(true);
    let mut editor = Editor::<CliHelper, FileHistory>::with_config(config.build())?;
    let mut history = history_file();
    if let Some(path) = &history {
        // There is none the first time.
        editor.load_history(path).ok();
    }
    loop {
        let dialect = context.copied_config().options().sql_parser.dialect;
        editor.set_helper(Some(CliHelper::new(&dialect, printing.color)));
        let line = match editor.readline("> ") {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error),
        };
        if let Some(path) = &history
            && let Err(why) = editor.append_history(path)
        {
            eprintln!("Warning: the history is not kept, in {}: {why}", path.display());
            history = None;
        }
        let outcome = match line.strip_prefix('\\').map(|name| name.trim().parse()) {
            None => until_interrupted(execute(context, vec![line], &printing)).await,
            Some(Ok(Command::Quit)) => return Ok(()),
            Some(Ok(command)) => until_interrupted(obey(command, context, &mut printing)).await,
            Some(Err(())) => Err(plan_datafusion_err!("no command {line}; \\? lists them")),
        };
        if let Err(error) = outcome {
            eprintln!("{error}");
        }
    }
}

async fn obey(
    command: Command,
    context: &SessionContext,
    printing: &mut PrintOptions,
) -> Result<()> {
    let Command::OutputFormat(setting) = command else {
        return command.execute(&ShellSession::printing(context, printing), printing).await;
    };
    let format = setting.unwrap_or_default().parse::<OutputFormat>();
    let usage = |()| plan_datafusion_err!("write \\pset format table, csv, tsv, json or nd-json");
    format.map_err(usage)?.execute(printing)
}

fn history_file() -> Option<PathBuf> {
    let folder = dirs::state_dir().or_else(dirs::data_local_dir)?.join("gbdt");
    // A failure shows when the file is written.
    fs::create_dir_all(&folder).ok();
    Some(folder.join("history"))
}
