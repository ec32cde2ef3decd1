//! `arrow_gbdt._native`: the engine, on PyArrow's tables. `arrow_gbdt/_native.pyi` describes it.

mod arguments;
mod arrays;
mod callbacks;
mod errors;
mod job;
mod judging;
mod model;
mod row;
mod scoring;
mod tables;
mod training;

#[pyo3::pymodule]
mod _native {
    use std::path::PathBuf;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::arguments::combinations;
    #[pymodule_export]
    use crate::arrays::GpuMatrix;
    #[pymodule_export]
    use crate::model::Model;
    #[pymodule_export]
    use crate::row::RowScorer;
    #[pymodule_export]
    use crate::scoring::Scorer;
    #[pymodule_export]
    use crate::training::{Dataset, cross_validate, train};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn set_python_packages(folders: Vec<PathBuf>) {
        arrow_gbdt::internal::set_python_packages(folders);
    }
}
