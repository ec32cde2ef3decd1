//! The prompt, on a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::process::Child;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use nix::pty::{Winsize, openpty};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// The prompt's grey hint, which shows when it is ready for a line.
const READY: &str = "\\q to quit";

struct Terminal {
    shell: Child,
    keyboard: File,
    output: Receiver<Vec<u8>>,
    unseen: String,
}

impl Terminal {
    fn open(folder: &Path, home: &Path) -> Self {
        let size = Winsize { ws_row: 24, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 };
        let pty = openpty(&size, None).unwrap();
        let [stdin, stdout, stderr] = [(); 3].map(|()| pty.slave.try_clone().unwrap());
        let mut command = crate::command(folder);
        command.env("TERM", "xterm").env("HOME", home).env_remove("XDG_STATE_HOME");
        let shell = command.stdin(stdin).stdout(stdout).stderr(stderr).spawn().unwrap();
        let keyboard = File::from(pty.master);
        let mut screen = keyboard.try_clone().unwrap();
        let (sender, output) = mpsc::channel();
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = screen.read(&mut bytes) {
                sender.send(bytes[..count].to_vec()).ok();
            }
        });
        Self { shell, keyboard, output, unseen: String::new() }
    }

    /// Returns what was shown before `text`.
    #[track_caller]
    fn wait_for(&mut self, text: &str) -> String {
        let deadline = std::time::Instant::now() + PATIENCE;
        while !self.unseen.contains(text) {
            let left = deadline.checked_duration_since(std::time::Instant::now());
            let Some(bytes) = left.and_then(|left| self.output.recv_timeout(left).ok()) else {
                panic!("no {text:?} in {:?}", self.unseen)
            };
            self.unseen += &String::from_utf8_lossy(&bytes);
        }
        let (before, after) = self.unseen.split_once(text).unwrap();
        let before = before.to_owned();
        self.unseen = after.to_owned();
        before
    }

    #[track_caller]
    fn enter(&mut self, keys: &str) {
        self.wait_for(READY);
        write!(self.keyboard, "{keys}\r").unwrap();
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.shell.kill().ok();
        self.shell.wait().ok();
    }
}

#[test]
fn the_history_outlives_a_killed_shell_and_is_not_in_the_working_directory() {
    let [folder, home] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let mut first = Terminal::open(folder.path(), home.path());
    first.enter("SELECT 6 * 7 AS answer;");
    first.wait_for("| 42 ");
    drop(first);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);

    let mut second = Terminal::open(folder.path(), home.path());
    second.enter("\\pset format csv");
    second.wait_for("Csv");
    second.enter("\x1b[A\x1b[A");
    second.wait_for("answer\r\n42\r\n");
    second.enter("\\q");
    assert!(second.shell.wait().unwrap().success());
}

#[test]
fn training_shows_its_progress_and_an_interrupt_cancels_only_it() {
    let folder = tempfile::tempdir().unwrap();
    let mut terminal = Terminal::open(folder.path(), folder.path());
    terminal.enter(
        "SELECT * FROM gbdt_train('m', (SELECT value x, sin(value) y FROM range(20000)), \
         label => y, rounds => 500000, validation => 0.1);",
    );
    terminal.wait_for("/500000  validation rmse 0.");
    terminal.wait_for(" left");
    kill(Pid::from_raw(terminal.shell.id().cast_signed()), Signal::SIGINT).unwrap();
    terminal.wait_for("interrupted");
    terminal.enter("SELECT count(*) + 100 AS models FROM gbdt_models();");
    terminal.wait_for("| 100 ");
}

#[test]
fn the_prompt_has_help_completes_names_and_turns_a_wide_row() {
    let folder = tempfile::tempdir().unwrap();
    let mut terminal = Terminal::open(folder.path(), folder.path());
    terminal.enter("\\h gbdt_train");
    terminal.wait_for("Trains a model, and keeps it under a name.");
    terminal.wait_for("early_stopping_rounds: Stops training");
    let long = "a_model_with_a_name_that_makes_its_row_too_wide_for_the_terminal";
    terminal.enter(&format!("SELECT * FROM gbdt_tra\t('{long}', (SELECT value x, value y FROM range(9)), label => y, round\t7);"));
    terminal.wait_for("| rounds           | 7 ");
    terminal.enter("SELECT max(round) AS last, 1 AS one, 2 AS two FROM gbdt_history('a_mo\t');");
    terminal.wait_for("| 7    | 1   | 2   |");
}
