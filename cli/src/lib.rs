//! The `gbdt` shell: DataFusion's, with the gbdt functions registered.
//!
//! The library serves the program and the Python package, and is outside the compatibility promise.

mod completion;
mod doctor;
mod files;
mod flatten;
mod layout;
mod options;
mod order;
mod progress;
mod prompt;
mod report;
mod session;
mod spelling;
mod statements;
mod text;
#[cfg(feature = "distributed")]
mod workers;

use std::ffi::OsString;
use std::io::{self, IsTerminal};

use datafusion::common::{DataFusionError, Result, plan_err};

use options::{Action, Options, Script};
pub use session::open as open_session;
pub use statements::query;

/// Runs the shell with a command line, whose first item is the program, and says whether it succeeded.
#[tokio::main]
pub async fn shell(command_line: Vec<OsString>) -> bool {
    let (options, scripts) = Options::from_command_line(command_line);
    run(&options, scripts).await.inspect_err(|error| eprintln!("{error}")).is_ok()
}

async fn run(options: &Options, mut scripts: Vec<Script>) -> Result<()> {
    let report = match &options.action {
        Some(Action::Report(report)) => Some(report),
        Some(_) if !scripts.is_empty() => return plan_err!("this command runs no -c or -f"),
        Some(Action::Doctor) => return doctor::run().await,
        #[cfg(feature = "distributed")]
        Some(Action::Worker(worker)) => return worker.run(&options.cluster).await,
        None => None,
    };
    let gbdt = progress::reporting_functions();
    let context = session::open(gbdt, options.models.as_deref(), options.has_workers()).await?;
    #[cfg(feature = "distributed")]
    options.cluster.register(&context)?;
    if scripts.is_empty() && report.is_none() {
        if io::stdin().is_terminal() {
            let prompt = prompt::run(&context, options.printing(true)).await;
            return prompt.map_err(|error| DataFusionError::External(error.into()));
        }
        scripts.push(Script::StandardInput);
    }
    // A mistyped path should not show only after an hour of training.
    let texts = scripts.iter().map(Script::read).collect::<Result<Vec<_>>>()?;
    statements::until_interrupted(async {
        statements::execute(&context, texts, &options.printing(false), None).await?;
        match report {
            Some(report) => report.write(&context).await,
            None => Ok(()),
        }
    })
    .await
}
