//! The program `gbdt`.

use std::process::ExitCode;

fn main() -> ExitCode {
    match gbdt_cli::shell(std::env::args_os().collect()) {
        true => ExitCode::SUCCESS,
        false => ExitCode::FAILURE,
    }
}
