//! Compiles the C files of this folder into shared libraries, for the tests of finding the GPU.

use std::path::Path;
use std::process::Command;

/// Compiles `source`, with these macros, into the shared library `path`.
pub fn build(source: &str, macros: &[(&str, i32)], path: &Path) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut command = Command::new("cc");
    command.args(macros.iter().map(|(name, value)| format!("-D{name}={value}")));
    command.args(["-shared", "-fPIC", "-o"]).arg(path).arg(format!("tests/stand_ins/{source}"));
    assert!(command.status().unwrap().success(), "{command:?}");
}

/// An NVRTC of version `major` at `path`, which compiles for the architectures 75 and `newest`.
pub fn nvrtc(major: i32, newest: i32, path: &Path) {
    build("nvrtc.c", &[("MAJOR", major), ("NEWEST", newest)], path);
}
