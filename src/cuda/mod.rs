//! The CUDA back end: the same stages as the CPU's, launching the kernels of the same names.

#[cfg(test)]
pub(crate) mod checks;
pub(crate) mod matrix;
mod packing;
mod raw;
pub(crate) mod runtime;
pub(crate) mod score;
pub(crate) mod train;

/// Every specialisation of every kernel file that differs in its code, for the test that compiles them.
#[cfg(test)]
fn programs() -> Vec<runtime::Program> {
    let mut programs = train::programs();
    programs.extend(score::programs());
    programs.push(matrix::program());
    programs
}
