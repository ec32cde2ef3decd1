//! The kernels' sources, and the disk cache of what they compile to.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::nvrtc::Nvrtc;
use crate::error::Result;

/// Embeds files of kernels/cuda/ as (name, text).
macro_rules! sources {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../../kernels/cuda/", $name)))),*]
    };
}

const SOURCES: &[(&str, &str)] = sources![
    "aft.cuh",
    "auc.cu",
    "auc.cuh",
    "category_order.cuh",
    "codes.cu",
    "collective.cuh",
    "common.cuh",
    "contributions.cu",
    "cox.cu",
    "forest.cuh",
    "gradients.cu",
    "histograms.cu",
    "interventional.cu",
    "keys.cu",
    "matrix.cu",
    "matrix.cuh",
    "objective.cuh",
    "portable.cuh",
    "predict.cu",
    "predictions.cu",
    "quantise.cu",
    "ranking.cu",
    "rounding.cu",
    "route.cu",
    "rules.cuh",
    "running_sums.cu",
    "running_sums.cuh",
    "shap.cu",
    "sketch.cu",
    "smoothing.cu",
    "smoothing.cuh",
    "sort.cu",
    "sort.cuh",
    "splits.cu",
    "streaming.cu",
    "sums.cuh",
    "training.cuh",
    "unpack.cu",
    "walks.cuh",
];

/// A file of kernels/cuda/, with the macros that specialise it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Program {
    file: &'static str,
    defines: Vec<String>,
}

impl Program {
    pub fn new(file: &'static str) -> Self {
        Self { file, defines: Vec::new() }
    }

    pub fn define(mut self, name: &str, value: impl std::fmt::Display) -> Self {
        self.defines.push(format!("-D{name}={value}"));
        self
    }

    fn options(&self, architecture: i32) -> Vec<String> {
        // Contracting a multiplication and an addition would round differently from the CPU.
        let fixed =
            ["-std=c++17".into(), "--fmad=false".into(), format!("-arch=sm_{architecture}")];
        fixed.into_iter().chain(self.defines.iter().cloned()).collect()
    }

    fn source(&self) -> &'static str {
        SOURCES.iter().find(|(name, _)| *name == self.file).expect("the file is in SOURCES").1
    }

    fn compile(&self, nvrtc: &Nvrtc, architecture: i32) -> Result<Vec<u8>> {
        nvrtc.compile(self.file, self.source(), &headers(), &self.options(architecture))
    }

    /// The CUBIN, from the cache if it is there and whole.
    pub(super) fn cubin(&self, nvrtc: &Nvrtc, architecture: i32) -> Result<Vec<u8>> {
        let mut key = Xxh3::new();
        SOURCES.iter().for_each(|(_, text)| key.update(text.as_bytes()));
        key.update(
            format!("{:?}", (self.file, self.options(architecture), nvrtc.version)).as_bytes(),
        );
        let path =
            cache_folder().map(|folder| folder.join(format!("{:032x}.cubin", key.digest128())));
        if let Some(cubin) = path.as_deref().and_then(read_cached) {
            return Ok(cubin);
        }
        let cubin = self.compile(nvrtc, architecture)?;
        if let Some(Err(error)) = path.as_deref().map(|path| write_cached(path, &cubin)) {
            tracing::warn!(%error, ?path, "a compiled kernel was not cached");
        }
        Ok(cubin)
    }
}

#[cfg(test)]
impl Program {
    pub fn file(&self) -> &'static str {
        self.file
    }

    /// Has NVRTC read the file with `assertions` at its end, and make no machine code of it.
    pub fn check_with(&self, assertions: &str) -> Result<()> {
        let architecture = super::OLDEST_ARCHITECTURE;
        let nvrtc = Nvrtc::find(i32::MAX, architecture).map_err(crate::error::Error::Device)?;
        let mut options = self.options(architecture);
        options.push("--fdevice-syntax-only".to_owned());
        let source = format!("{}\n{assertions}", self.source());
        nvrtc.compile("assertions.cu", &source, &headers(), &options).map(drop)
    }
}

/// The files that a program may include, as (name, text).
fn headers() -> Vec<(&'static str, &'static str)> {
    SOURCES.iter().copied().filter(|(name, _)| name.ends_with(".cuh")).collect()
}

fn cache_folder() -> Option<PathBuf> {
    env::var_os("GBDT_KERNEL_CACHE")
        .map(PathBuf::from)
        .or_else(|| Some(dirs::cache_dir()?.join("gbdt/kernels")))
}

/// The CUBIN in the cache file at `path`, if its checksum, which follows it, is right. The driver
/// trusts the sizes inside a CUBIN.
fn read_cached(path: &Path) -> Option<Vec<u8>> {
    let file = fs::read(path).ok()?;
    let (cubin, checksum) = file.split_last_chunk()?;
    (xxh3_128(cubin) == u128::from_le_bytes(*checksum)).then(|| cubin.to_vec())
}

fn write_cached(path: &Path, cubin: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(cubin)?;
    file.write_all(&xxh3_128(cubin).to_le_bytes())?;
    file.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use rayon::prelude::*;

    use super::super::OLDEST_ARCHITECTURE;
    use super::*;

    #[test]
    #[ignore = "needs NVRTC"]
    fn nvrtc_compiles_every_kernel() {
        let programs = crate::cuda::programs();
        for (name, _) in SOURCES.iter().filter(|(name, _)| name.ends_with(".cu")) {
            assert!(
                programs.iter().any(|program| program.file == *name),
                "{name} is not among the programs"
            );
        }
        for architecture in [OLDEST_ARCHITECTURE, 86, 89, 90, 120] {
            let nvrtc = Nvrtc::find(i32::MAX, architecture).unwrap();
            programs.par_iter().for_each(|program| {
                if let Err(error) = program.compile(&nvrtc, architecture) {
                    panic!("{program:?} for sm_{architecture}: {error}");
                }
            });
        }
    }

    #[test]
    fn a_damaged_cache_file_is_not_used() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("kernels/a.cubin");
        write_cached(&path, b"machine code").unwrap();
        assert_eq!(read_cached(&path).unwrap(), b"machine code");
        let whole = fs::read(&path).unwrap();
        fs::write(&path, &whole[1..]).unwrap();
        assert_eq!(read_cached(&path), None);
    }
}
