//! The argument `grid`: the sets of parameters that a training or a cross-validation tries.

use arrow_gbdt::Params;
use datafusion::common::Result;

use super::Call;
use super::parameters;
use super::value::{ByName, FromValue, Value};

const MAX_CANDIDATES: usize = 10_000;

/// A grid: structs of lists, each of which stands for every way to pick an item of each list.
struct Grid(Vec<ByName<Vec<Value>>>);

impl FromValue for Grid {
    fn expected() -> String {
        "a struct of lists, such as {max_depth: [4, 6], eta: [0.1, 0.3]}, or a list of those".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        Vec::from_value(value).map(Self)
    }
}

/// Reads every argument that is left, and gives the parameters of each candidate, and its part of
/// the grid as JSON.
pub fn read(call: &mut Call) -> Result<(Vec<Params>, Vec<String>)> {
    let Grid(grids) = call.optional(&["grid"])?.unwrap_or(Grid(vec![ByName(Vec::new())]));
    let mut choices = Vec::new();
    for ByName(lists) in grids {
        let mut picks = vec![Vec::new()];
        for (name, values) in lists {
            if values.is_empty() {
                return Err(call.error(format!("the grid has no values for {name}")));
            }
            if choices.len() + picks.len() * values.len() > MAX_CANDIDATES {
                return Err(call.error(format!("the grid has over {MAX_CANDIDATES} candidates")));
            }
            let named: Vec<_> = values.into_iter().map(|v| (name.to_lowercase(), v)).collect();
            let extended = |pick: Vec<_>| {
                named.iter().map(move |next| [&pick[..], std::slice::from_ref(next)].concat())
            };
            picks = picks.into_iter().flat_map(extended).collect();
        }
        choices.extend(picks);
    }
    let spelled = choices.iter().map(|pick| Value::object(pick).to_string()).collect();
    Ok((call.with_each(choices, parameters::read)?, spelled))
}
