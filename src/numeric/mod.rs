//! Arithmetic that gives the same bits on every processor, and the choice of vector instructions.

pub(crate) mod exact_sum;
pub(crate) mod float32;
pub(crate) mod math;
pub(crate) mod random;
pub(crate) mod running_sums;
pub(crate) mod simd;
