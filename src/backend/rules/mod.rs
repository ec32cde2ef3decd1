//! The rules of growing a tree that every back end obeys. kernels/cuda/rules.cuh repeats them.

pub(crate) mod categories;
pub(crate) mod node;
pub(crate) mod rounding;
pub(crate) mod sampling;
pub(crate) mod split;
