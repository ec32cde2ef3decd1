//! Coding a chunk's values on the device.

use super::runtime::{Gpu, Group, Program, Stage, Tables, source};
use crate::error::Result;
use crate::score::codes::Coding;

const THREADS: usize = 256;

/// The stage that turns values into codes. It takes a thread for each code.
pub(super) fn stage<'a>(gpu: &Gpu, tables: &mut Tables<'a>, coding: &'a Coding) -> Result<Stage> {
    let arguments = [tables.borrow(&coding.slots), tables.borrow(&coding.thresholds)];
    let program = Program::new(THREADS).with(source!("codes"));
    Stage::new(gpu, tables, program, &[vec![Group::default()]], &arguments)
}
