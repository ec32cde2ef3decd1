//! The CPU back end: rayon and SIMD.

pub(crate) mod score;
pub(crate) mod train;
