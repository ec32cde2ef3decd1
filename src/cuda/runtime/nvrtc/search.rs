//! Finding an NVRTC that suits the driver and the card, among all that are installed.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs};

use libloading::Library;

use super::Nvrtc;

/// The oldest major version of CUDA, for the driver and for NVRTC.
const OLDEST_CUDA: i32 = 12;

static PYTHON_PACKAGES: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Names the folders of the packages of the Python that has loaded the engine, whose environment may
/// not be active. Only the first call counts.
pub fn set_python_packages(folders: Vec<PathBuf>) {
    PYTHON_PACKAGES.get_or_init(|| folders);
}

/// How an operating system names NVRTC's files.
struct FileNames {
    /// How the library's name starts.
    prefix: &'static str,
    /// The names to ask the loader for.
    on_loader_path: &'static [&'static str],
    /// The name of the library of built-in functions, from the major and the minor version.
    builtins: fn(i32, i32) -> String,
}

const LINUX: FileNames = FileNames {
    prefix: "libnvrtc.so",
    on_loader_path: &["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2", "libnvrtc.so"],
    builtins: |major, minor| format!("libnvrtc-builtins.so.{major}.{minor}"),
};

const WINDOWS: FileNames = FileNames {
    prefix: "nvrtc64_",
    on_loader_path: &["nvrtc64_130_0.dll", "nvrtc64_120_0.dll", "nvrtc64_112_0.dll"],
    builtins: |major, minor| format!("nvrtc-builtins64_{major}{minor}.dll"),
};

impl Nvrtc {
    /// The first NVRTC that compiles for `architecture`, and whose output a driver for this major
    /// version of CUDA can load. The error says what was found, and what to install.
    pub fn find(driver: i32, architecture: i32) -> Result<Self, String> {
        let names = if cfg!(windows) { &WINDOWS } else { &LINUX };
        let folders = folders(
            |name| env::var_os(name).map(PathBuf::from),
            PYTHON_PACKAGES.get().map_or(&[], Vec::as_slice),
        );
        Self::find_in(&folders, names, driver, architecture)
    }

    fn find_in(
        folders: &[PathBuf],
        names: &FileNames,
        driver: i32,
        architecture: i32,
    ) -> Result<Self, String> {
        if driver < OLDEST_CUDA {
            return Err(format!(
                "the NVIDIA driver supports CUDA {driver}; update it to one for CUDA {OLDEST_CUDA} \
                 or later"
            ));
        }
        let in_folders = folders.iter().flat_map(|folder| entries_named(folder, names.prefix));
        let mut passed_over = Vec::new();
        for path in in_folders.chain(names.on_loader_path.iter().map(PathBuf::from)) {
            let is_in_folder = path.parent().is_some_and(|folder| folder != Path::new(""));
            let why = match Self::load(&path) {
                Ok(mut nvrtc) => match nvrtc.check(driver, architecture) {
                    Ok(()) => {
                        let (major, minor) = nvrtc.version;
                        let builtins = path.with_file_name((names.builtins)(major, minor));
                        // SAFETY: the library is NVIDIA's, from beside its NVRTC.
                        nvrtc._builtins = unsafe { Library::new(builtins) }.ok();
                        return Ok(nvrtc);
                    }
                    Err(why) => why,
                },
                Err(why) if is_in_folder => format!("NVRTC did not load ({why})"),
                Err(_) => continue,
            };
            if !passed_over.contains(&why) {
                passed_over.push(why);
            }
        }
        if passed_over.is_empty() {
            passed_over.push("NVRTC, which compiles the kernels, was not found".to_owned());
        }
        let package = if driver >= 13 { "nvidia-cuda-nvrtc" } else { "nvidia-cuda-nvrtc-cu12" };
        Err(format!(
            "{}: run `pip install {package} --upgrade` in the active Python environment, or set \
             GBDT_NVRTC to the folder that holds a suitable NVRTC",
            passed_over.join("; ")
        ))
    }

    /// Says why this library does not suit the driver or the card.
    fn check(&self, driver: i32, architecture: i32) -> Result<(), String> {
        let (major, minor) = self.version;
        if !(OLDEST_CUDA..=driver).contains(&major) {
            return Err(format!("NVRTC {major} does not suit this CUDA {driver} driver"));
        }
        if !self.architectures()?.contains(&architecture) {
            return Err(format!(
                "NVRTC {major}.{minor} is too old for this card's compute capability {}.{}",
                architecture / 10,
                architecture % 10
            ));
        }
        Ok(())
    }
}

/// Where NVRTC may be, off the loader's path, most specific first. `variable` reads the environment.
fn folders(
    variable: impl Fn(&str) -> Option<PathBuf>,
    python_packages: &[PathBuf],
) -> Vec<PathBuf> {
    const IN_TOOLKIT: [&str; 4] = ["lib64", "lib", "bin/x64", "bin"];
    const IN_WHEELS: [&str; 4] =
        ["cu13/lib", "cuda_nvrtc/lib", "cu13/bin/x86_64", "cuda_nvrtc/bin"];
    const IN_CONDA: [&str; 4] = ["lib", "Library/bin/x64", "Library/bin", "bin"];

    let mut folders = Vec::from_iter(variable("GBDT_NVRTC"));
    let in_wheels = |packages: &Path| IN_WHEELS.map(|folder| packages.join("nvidia").join(folder));
    folders.extend(python_packages.iter().flat_map(|packages| in_wheels(packages)));
    for toolkit in ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(&variable) {
        folders.extend(IN_TOOLKIT.map(|folder| toolkit.join(folder)));
    }
    for prefix in ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(&variable) {
        let pythons = entries_named(&prefix.join("lib"), "python");
        for python in pythons.into_iter().chain([prefix.join("Lib")]) {
            folders.extend(in_wheels(&python.join("site-packages")));
        }
        folders.extend(IN_CONDA.map(|folder| prefix.join(folder)));
    }
    folders
}

/// The entries of `folder` whose names start with `prefix`, the latest version first. NVIDIA's `.alt`
/// builds, which lie beside the usual ones, are left out.
fn entries_named(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let is_wanted = |name: &str| name.starts_with(prefix) && !name.contains(".alt");
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let named = entries.filter(|entry| is_wanted(&entry.file_name().to_string_lossy()));
    let mut paths: Vec<_> = named.map(|entry| entry.path()).collect();
    paths.sort_by(|a, b| b.cmp(a));
    paths
}

#[cfg(all(test, target_os = "linux"))]
#[path = "../../../../tests/stand_ins/mod.rs"]
mod stand_ins;

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    /// The stand-in that compiles for a card of `architecture` under `driver`: its version, and the
    /// newest architecture that it knows.
    fn chosen(root: &Path, names: &FileNames, driver: i32, architecture: i32) -> Vec<u8> {
        let folders = folders(|name| Some(root.join(name)), &[]);
        let nvrtc = Nvrtc::find_in(&folders, names, driver, architecture).unwrap();
        nvrtc.compile("a.cu", "", &[], &[]).unwrap()
    }

    #[test]
    fn the_first_library_that_suits_does_the_compiling() {
        let root = tempfile::tempdir().unwrap();
        let wheels = "VIRTUAL_ENV/lib/python3.12/site-packages/nvidia";
        for (major, newest, path) in [
            (11, 90, "CUDA_HOME/lib64/libnvrtc.so.11.2"),
            (12, 90, "CUDA_PATH/lib64/libnvrtc.so.12"),
            (13, 121, &format!("{wheels}/cu13/lib/libnvrtc.so.13")),
            (12, 121, &format!("{wheels}/cuda_nvrtc/lib/libnvrtc.so.12")),
        ] {
            stand_ins::nvrtc(major, newest, &root.path().join(path));
        }
        fs::write(root.path().join("CUDA_HOME/lib64/libnvrtc.so"), "not a library").unwrap();
        assert_eq!(chosen(root.path(), &LINUX, 12, 90), [12, 90]);
        assert_eq!(chosen(root.path(), &LINUX, 12, 121), [12, 121]);
        assert_eq!(chosen(root.path(), &LINUX, 13, 121), [13, 121]);
    }

    #[test]
    fn windows_names_and_folders_are_searched() {
        let root = tempfile::tempdir().unwrap();
        let wheel = "VIRTUAL_ENV/Lib/site-packages/nvidia/cuda_nvrtc/bin";
        for (major, newest, path) in [
            (13, 121, "CUDA_PATH/bin/x64/nvrtc64_130_0.dll"),
            (12, 90, &format!("{wheel}/nvrtc64_120_0.dll")),
            (12, 89, &format!("{wheel}/nvrtc64_120_0.alt.dll")),
        ] {
            stand_ins::nvrtc(major, newest, &root.path().join(path));
        }
        assert_eq!(chosen(root.path(), &WINDOWS, 13, 75), [13, 121]);
        assert_eq!(chosen(root.path(), &WINDOWS, 12, 75), [12, 90]);
    }
}
