//! Dividing a plan into stages, and sending them to the workers.

pub mod codec;
pub mod panics;
pub mod planner;
mod retry;
mod scoring;
pub mod tasks;
