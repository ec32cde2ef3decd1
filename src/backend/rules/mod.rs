//! The rules of growing a tree that every back end obeys. The headers of kernels/cuda/ repeat them.

pub(crate) mod categories;
pub(crate) mod node;
pub(crate) mod rounding;
pub(crate) mod sampling;
pub(crate) mod smoothing;
pub(crate) mod split;
