//! NVRTC, NVIDIA's run-time compiler. Every function is taken from the one library that was chosen:
//! asking the loader by name could give that of another version.

mod search;

pub use search::set_python_packages;

use std::ffi::{CString, c_char, c_int, c_void};
use std::path::Path;
use std::ptr;

use libloading::{Library, Symbol};

use crate::error::{Error, Result};

/// NVRTC's handle of a program that is being compiled.
type Handle = *mut c_void;

/// What an NVRTC function returns: 0 for success.
type Status = c_int;

/// An NVRTC library, loaded.
pub(crate) struct Nvrtc {
    library: Library,
    /// The library of built-in functions, which NVRTC asks the loader for when it compiles. The loader
    /// finds it off its own path only if it is loaded already.
    _builtins: Option<Library>,
    /// The major and the minor version.
    pub version: (i32, i32),
}

impl Nvrtc {
    /// Loads the library at `path`, or that of this name on the loader's path.
    fn load(path: &Path) -> Result<Self, String> {
        // SAFETY: the library is NVIDIA's, from where the user's environment says that it is.
        let library = unsafe { Library::new(path) }.map_err(describe)?;
        let mut nvrtc = Self { library, _builtins: None, version: (0, 0) };
        type Version = unsafe extern "C" fn(*mut c_int, *mut c_int) -> Status;
        let (mut major, mut minor) = (0, 0);
        // SAFETY: the type is as in nvrtc.h, and the pointers are to live integers.
        unsafe { nvrtc.call("nvrtcVersion", |version: Version| version(&mut major, &mut minor)) }?;
        nvrtc.version = (major, minor);
        Ok(nvrtc)
    }

    /// Looks up the function `name`, has `call` call it, and checks the status that it returns.
    ///
    /// # Safety
    /// `F` must be the function's type.
    unsafe fn call<F: Copy>(
        &self,
        name: &str,
        call: impl FnOnce(F) -> Status,
    ) -> Result<(), String> {
        // SAFETY: the caller's promise.
        let function: Symbol<F> = unsafe { self.library.get(name) }.map_err(describe)?;
        match call(*function) {
            0 => Ok(()),
            status => Err(format!("{name} failed with the status {status}")),
        }
    }

    /// The architectures that this version compiles for, as in `sm_90`.
    fn architectures(&self) -> Result<Vec<i32>, String> {
        type Get = unsafe extern "C" fn(*mut c_int) -> Status;
        let mut count = 0;
        // SAFETY: the types are as in nvrtc.h, and the list has the length that NVRTC asked for.
        unsafe {
            self.call("nvrtcGetNumSupportedArchs", |get: Get| get(&mut count))?;
            let mut all = vec![0; count as usize];
            self.call("nvrtcGetSupportedArchs", |get: Get| get(all.as_mut_ptr()))?;
            Ok(all)
        }
    }

    /// Compiles `source`, which may include `headers` (name, text), to a CUBIN.
    pub fn compile(
        &self,
        name: &str,
        source: &str,
        headers: &[(&str, &str)],
        options: &[String],
    ) -> Result<Vec<u8>> {
        type Text = *const c_char;
        type Create = unsafe extern "C" fn(
            *mut Handle,
            Text,
            Text,
            c_int,
            *const Text,
            *const Text,
        ) -> Status;
        type Compile = unsafe extern "C" fn(Handle, c_int, *const Text) -> Status;
        type Destroy = unsafe extern "C" fn(*mut Handle) -> Status;

        let failed = |why: String| Error::Device(format!("NVRTC could not compile {name}: {why}"));
        let c = |text: &str| CString::new(text).expect("kernel sources hold no NUL");
        let (file, source) = (c(name), c(source));
        let strings: [Vec<CString>; 3] = [
            headers.iter().map(|(name, _)| c(name)).collect(),
            headers.iter().map(|(_, text)| c(text)).collect(),
            options.iter().map(|option| c(option)).collect(),
        ];
        let [names, texts, options]: [Vec<Text>; 3] =
            strings.each_ref().map(|all| all.iter().map(|text| text.as_ptr()).collect());
        let mut program = ptr::null_mut();
        // SAFETY: the types are as in nvrtc.h. Every string outlives the program, which is destroyed
        // here and used only before that.
        unsafe {
            let (source, file, count) = (source.as_ptr(), file.as_ptr(), names.len() as c_int);
            self.call("nvrtcCreateProgram", |create: Create| {
                create(&mut program, source, file, count, texts.as_ptr(), names.as_ptr())
            })
            .map_err(failed)?;
            let compiled = self.call("nvrtcCompileProgram", |compile: Compile| {
                compile(program, options.len() as c_int, options.as_ptr())
            });
            let cubin = compiled.and_then(|()| self.output(program, "CUBIN")).map_err(|why| {
                let log = self.output(program, "ProgramLog").unwrap_or_default();
                failed(format!("{why}\n{}", String::from_utf8_lossy(&log).trim_end_matches('\0')))
            });
            let _ = self.call("nvrtcDestroyProgram", |destroy: Destroy| destroy(&mut program));
            cubin
        }
    }

    /// The bytes of a program's `CUBIN` or `ProgramLog`.
    ///
    /// # Safety
    /// `program` must be a live handle from this library.
    unsafe fn output(&self, program: Handle, kind: &str) -> Result<Vec<u8>, String> {
        type Size = unsafe extern "C" fn(Handle, *mut usize) -> Status;
        type Get = unsafe extern "C" fn(Handle, *mut u8) -> Status;
        let mut size = 0;
        // SAFETY: the types are as in nvrtc.h, and the buffer has the size that NVRTC asked for.
        unsafe {
            self.call(&format!("nvrtcGet{kind}Size"), |get: Size| get(program, &mut size))?;
            let mut bytes = vec![0; size];
            self.call(&format!("nvrtcGet{kind}"), |get: Get| get(program, bytes.as_mut_ptr()))?;
            Ok(bytes)
        }
    }
}

/// The loader's own words, which are the error's source.
fn describe(error: libloading::Error) -> String {
    std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string)
}
