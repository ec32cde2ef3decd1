//! Gradient-boosted trees in DataFusion SQL: `gbdt_train`, `gbdt_predict`, `gbdt_explain` and more.
//!
//! [`Gbdt::register`] adds them to a session.

mod arguments;
mod bridge;
mod calls;
mod catalog;
#[cfg(feature = "distributed")]
pub mod distributed;
mod error;
mod expr;
mod files;
mod functions;
mod memory;
mod plan;
mod reference;
mod register;
mod relations;
mod scalar;
mod scoring;
mod settings;

pub use arrow_gbdt;
pub use datafusion;

#[doc(hidden)]
pub use reference::reference;
pub use register::Gbdt;

#[cfg(doctest)]
#[doc = include_str!("../../docs/embedding.md")]
struct EmbeddingGuide;

#[cfg(all(doctest, feature = "distributed"))]
#[doc = include_str!("../../docs/workers.md")]
struct WorkersGuide;
