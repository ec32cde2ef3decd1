//! Free text and lists of strings, as counts of their words.

pub(crate) mod count;
pub(super) mod free_text;
pub(crate) mod split;
pub(super) mod vocabulary;
