//! Tests that hold the kernels to the Rust code on a machine without a GPU.

pub(crate) mod layout;
#[cfg(unix)]
mod rules;
