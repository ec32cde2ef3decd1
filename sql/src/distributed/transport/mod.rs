//! The connections between machines: who may call, and what each call carries.

mod access;
pub mod channel;
pub mod json;

pub use access::Access;
