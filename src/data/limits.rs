//! The most that an input or a model may hold. docs/columns.md and docs/models.md state them.

/// The most features in a model, counting each element of a list and each key of a map.
pub(crate) const MAX_FEATURES: usize = 2_000_000;

/// The largest `max_categories`: with the missing value's, the bins fit in two bytes.
pub(crate) const MAX_CATEGORY_CODES: usize = 65_535;

/// The most distinct values in a categorical feature, rare ones included. `f32` holds every code below it.
pub(crate) const MAX_CATEGORIES: usize = 10_000_000;
