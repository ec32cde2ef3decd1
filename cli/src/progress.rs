//! What the shell shows on standard error while a statement runs: progress bars and warnings.

use std::io::{IsTerminal, stderr};
use std::sync::LazyLock;

use datafusion_gbdt::Gbdt;
use datafusion_gbdt::arrow_gbdt::Progress;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

/// The bars that are on the screen.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// The functions, with their warnings shown and, in a terminal, their progress.
pub fn reporting_functions() -> Gbdt {
    let gbdt = Gbdt::new().on_warning(warn);
    if stderr().is_terminal() { gbdt.watch_training(bar) } else { gbdt }
}

/// Prints a warning on a line of its own, above any progress bar.
fn warn(warning: &str) {
    BARS.suspend(|| eprintln!("Warning: {warning}"));
}

/// A training's bar, which is drawn from the first round on, and clears its line when dropped.
fn bar(model: &str) -> impl Fn(&Progress) + use<> {
    let style =
        ProgressStyle::with_template("{prefix} {bar:30} round {pos}/{len}  {msg}  {eta} left");
    let bar = BARS
        .add(ProgressBar::no_length())
        .with_style(style.expect("the template is valid"))
        .with_prefix(model.to_owned());
    move |progress| {
        bar.update(|state| {
            state.set_len(progress.rounds as u64);
            state.set_pos(progress.round as u64);
        });
        if let Some(score) = progress.score {
            let (dataset, value) =
                score.validation.map_or(("train", score.train), |v| ("validation", v));
            bar.set_message(format!("{dataset} {} {value:.5}", score.metric));
        }
    }
}
