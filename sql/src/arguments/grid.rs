//! The argument `grid`: the sets of parameters that a training or a cross-validation tries.

use arrow_gbdt::Params;
use arrow_gbdt::internal::combinations;
use datafusion::common::Result;

use super::Call;
use super::parameters;
use super::value::{ByName, FromValue, Value};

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
    let choices = combinations(grids.into_iter().map(|ByName(lists)| lists));
    let choices = choices.map_err(|why| call.error(why))?;
    let spelled = choices.iter().map(|pick| Value::object(pick).to_string()).collect();
    Ok((call.with_each(choices, parameters::read)?, spelled))
}
