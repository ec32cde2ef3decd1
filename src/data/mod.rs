//! Arrow columns become features, features get cuts, and cuts give the layout of quantised pages.

pub(crate) mod bind;
pub(crate) mod block;
pub(crate) mod calendar;
pub(crate) mod categories;
mod chunk;
pub(crate) mod column;
pub(crate) mod cuts;
pub(crate) mod device;
pub(crate) mod discover;
mod embedding;
mod encoding;
pub(crate) mod feature;
pub mod field_metadata;
pub(crate) mod fields;
pub(crate) mod identifiers;
pub(crate) mod iso_dates;
pub(crate) mod layout;
pub(crate) mod limits;
pub(crate) mod matrix;
pub(crate) mod names;
pub(crate) mod probe;
pub(crate) mod reading;
mod row_ranges;
pub(crate) mod sketch;
mod sparse;
pub(crate) mod table;
#[cfg(test)]
mod tests;
mod texts;
mod threshold;
pub(crate) mod uuids;
pub(crate) mod warnings;
pub(crate) mod words;
