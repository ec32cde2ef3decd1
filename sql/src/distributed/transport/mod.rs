//! The connections between machines: who may call, and what each call carries.

mod access;
pub mod channel;
pub mod ipc;
pub mod json;
pub mod patience;
pub mod peers;
pub mod roster;

pub use access::Access;
