//! The prompt. DataFusion's own would keep its history in the working directory.

use std::fs;
use std::path::PathBuf;

use datafusion::common::{Result, plan_datafusion_err};
use datafusion::prelude::SessionContext;
use datafusion_cli::command::{Command, OutputFormat};
use datafusion_cli::helper::CliHelper;
use datafusion_cli::print_options::PrintOptions;
use datafusion_gbdt::{Gbdt, function_names, reference_entry};
use rustyline::completion::{Completer, Pair};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Context, Editor, Helper, Highlighter, Hinter, Validator};

use crate::completion;
use crate::statements::{ShellSession, execute, until_interrupted};

const HISTORY_LENGTH: usize = 1000;

pub async fn run(context: &SessionContext, mut printing: PrintOptions) -> rustyline::Result<()> {
    let config = Config::builder()
        .max_history_size(HISTORY_LENGTH)?
        .auto_add_history(true)
        .completion_type(CompletionType::List);
    let mut editor = Editor::<PromptHelper, FileHistory>::with_config(config.build())?;
    let mut history = history_file();
    if let Some(path) = &history {
        // There is none the first time.
        editor.load_history(path).ok();
    }
    loop {
        let dialect = context.copied_config().options().sql_parser.dialect;
        let stock = CliHelper::new(&dialect, printing.color);
        editor.set_helper(Some(PromptHelper { stock, context: context.clone() }));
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
        let width = editor.dimensions().map(|(columns, _)| columns.into());
        let outcome = match line.strip_prefix('\\').map(|name| name.trim().parse()) {
            None => until_interrupted(execute(context, vec![line], &printing, width)).await,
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
    match &command {
        Command::SearchFunctions(name) if let Some(entry) = reference_entry(name.trim()) => {
            println!("{entry}");
            return Ok(());
        }
        Command::ListFunctions => println!("{}\n", Vec::from_iter(function_names()).join("\n")),
        _ => {}
    }
    let Command::OutputFormat(setting) = command else {
        return command.execute(&ShellSession::printing(context, printing), printing).await;
    };
    let format = setting.unwrap_or_default().parse::<OutputFormat>();
    let usage = |()| plan_datafusion_err!("write \\pset format table, csv, tsv, json or nd-json");
    format.map_err(usage)?.execute(printing)
}

/// DataFusion's helper, which also completes our names.
#[derive(Helper, Highlighter, Hinter, Validator)]
struct PromptHelper {
    #[rustyline(Highlighter)]
    #[rustyline(Hinter)]
    #[rustyline(Validator)]
    stock: CliHelper,
    context: SessionContext,
}

impl Completer for PromptHelper {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        at: usize,
        editing: &Context,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        let models =
            || Gbdt::of_session(&self.context).and_then(|it| it.model_names()).unwrap_or_default();
        let (start, names) = completion::complete(&line[..at], models);
        if names.is_empty() {
            return self.stock.complete(line, at, editing);
        }
        Ok((
            start,
            names
                .into_iter()
                .map(|name| Pair { display: name.clone(), replacement: name })
                .collect(),
        ))
    }
}

fn history_file() -> Option<PathBuf> {
    let folder = dirs::state_dir().or_else(dirs::data_local_dir)?.join("gbdt");
    // A failure shows when the file is written.
    fs::create_dir_all(&folder).ok();
    Some(folder.join("history"))
}
