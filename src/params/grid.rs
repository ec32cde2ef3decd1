//! The combinations of values that a grid stands for.

use crate::error::{Result, bail};

const MAX_CANDIDATES: usize = 10_000;

/// For each of `grids`, which have a list under each name, every way to pick an item of each list.
pub fn combinations<V: Clone>(
    grids: impl IntoIterator<Item = Vec<(String, Vec<V>)>>,
) -> Result<Vec<Vec<(String, V)>>> {
    let mut choices = Vec::new();
    for lists in grids {
        let mut picks = vec![Vec::new()];
        for (name, values) in lists {
            if values.is_empty() {
                bail!(Parameter, "the grid has no values for {name}");
            }
            if choices.len() + picks.len() * values.len() > MAX_CANDIDATES {
                bail!(Parameter, "the grid has over {MAX_CANDIDATES} candidates");
            }
            let named: Vec<_> = values.into_iter().map(|v| (name.to_lowercase(), v)).collect();
            let extended = |pick: Vec<_>| {
                named.iter().map(move |next| [&pick[..], std::slice::from_ref(next)].concat())
            };
            picks = picks.into_iter().flat_map(extended).collect();
        }
        choices.extend(picks);
    }
    Ok(choices)
}
