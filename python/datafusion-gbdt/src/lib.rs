//! `datafusion_gbdt._native`: the shell's session. `datafusion_gbdt/_native.pyi` describes it.

mod context;
mod errors;
mod fork;
mod runtime;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::context::{Context, Stream};
    #[pymodule_export]
    use crate::runtime::{after_fork_in_parent, before_fork};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn shell(py: Python, command_line: Vec<OsString>) -> bool {
        py.detach(|| gbdt_cli::shell(command_line))
    }

    #[pyfunction]
    fn set_python_packages(folders: Vec<PathBuf>) {
        datafusion_gbdt::arrow_gbdt::internal::set_python_packages(folders);
    }
}
