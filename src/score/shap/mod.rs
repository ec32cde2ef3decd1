//! Preparing trees for SHAP.
//!
//! [`walks`] visit every split, [`pairs`] number the interactions, and a [`background`] is counted
//! leaf by leaf.

pub(crate) mod background;
pub(crate) mod method;
pub(crate) mod pairs;
mod quadrature;
pub(crate) mod top_k;
pub(crate) mod walks;
