//! How far the input has moved from the rows that the model was trained on.

use crate::Subject;
use crate::html::{self, Html};
use crate::rows::{TextRow, four_digits};

/// The lines that are shown at least, and at most.
const LINES: [usize; 2] = [8, 40];

const TITLES: [&str; 7] =
    ["feature", "drifted", "PSI", "missing", "unseen", "out of range", "shift in contribution"];

pub fn section(subject: &Subject) -> Html {
    let rows = match &subject.measured.drift {
        Ok(rows) => rows,
        Err(why) => {
            return html::section("Drift", [html::note(&format!("It is not measured: {why}."))]);
        }
    };
    let (is_drifted, psi) = (
        |row: &TextRow| row.text("drifted") == "true",
        |row: &TextRow| row.number("psi").unwrap_or(0.0),
    );
    let mut lines = Vec::from_iter(rows);
    lines.sort_by(|a, b| is_drifted(b).cmp(&is_drifted(a)).then(psi(b).total_cmp(&psi(a))));
    let drifted = lines.iter().take_while(|row| is_drifted(row)).count();
    lines.truncate(drifted.clamp(LINES[0], LINES[1]));

    let earlier = if subject.options.baseline.is_some() { "the baseline" } else { "training" };
    let verdict = match drifted {
        0 => html::note(&format!("Nothing has drifted from {earlier}.")),
        _ => html::warning(&format!(
            "{drifted} of {} features and predictions have drifted from {earlier}.",
            rows.len()
        )),
    };
    let about = html::note(&format!(
        "These have moved most. The shares in brackets are those of {earlier}."
    ));
    let line = |row: &&TextRow| {
        let shares = |name: &str| {
            let [new, old] =
                ["", "training_"].map(|side| row.number(&format!("{side}{name}_share")));
            new.zip(old).map_or(String::new(), |(new, old)| {
                format!("{:.1}% ({:.1}%)", 100.0 * new, 100.0 * old)
            })
        };
        vec![
            row.before("rows").join(": "),
            if is_drifted(row) { "yes" } else { "" }.into(),
            format!("{:.3}", psi(row)),
            shares("missing"),
            shares("unseen"),
            shares("out_of_range"),
            row.number("contribution_shift").map_or(String::new(), four_digits),
        ]
    };
    let table =
        html::table([TITLES.map(String::from).into()].into_iter().chain(lines.iter().map(line)));
    html::section("Drift", [verdict, about, table])
}
