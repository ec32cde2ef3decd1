//! Categorical values: counting them, looking them up, and encoding them.

pub(crate) mod count;
pub(crate) mod encode;
pub(crate) mod lookup;
pub(super) mod order;
