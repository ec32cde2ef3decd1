//! The order of an ordered dictionary's categories.

use arrow::array::AsArray;

use super::lookup::map_keys;
use crate::collective::Communicator;
use crate::data::fields::{LeafArray, ValueKind};
use crate::data::names::repeated;
use crate::error::{Result, bail};

/// The values of the dictionary that all shards' `cells` of the column `name` have, the lowest first.
pub(in crate::data) fn of_dictionary(
    name: &str,
    kind: ValueKind,
    cells: &[LeafArray],
    communicator: &Communicator,
) -> Result<Vec<String>> {
    let mut orders = Vec::new();
    for dictionary in cells.iter().filter_map(|cells| cells.array.as_any_dictionary_opt()) {
        let (values, mut order) = (dictionary.values(), Vec::new());
        map_keys(name, &LeafArray::new(values.as_ref()), 0..values.len(), (), |key| {
            order.push(key.to_owned(kind).into_string());
            Ok(())
        })?;
        orders.extend(Some(order).filter(|order| !order.is_empty()));
        orders.dedup();
    }
    let mut orders = communicator.all_gather(orders)?.concat();
    orders.dedup();
    let order = orders.pop().unwrap_or_default();
    if !orders.is_empty() || repeated(order.iter().map(String::as_str)).is_some() {
        bail!(
            Data,
            "column '{name}' has no one order: every batch must list the same categories, each once"
        );
    }
    Ok(order)
}
