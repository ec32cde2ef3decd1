//! Loading and launching kernels.

use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::sync::Mutex;

use bytemuck::NoUninit;
use cudarc::driver::result;
use cudarc::driver::sys::{CUfunction, CUfunction_attribute as Attribute, CUmodule};

use rayon::prelude::*;

use super::{Gpu, OrDeviceError, Program, Stream, lock};
use crate::error::Result;

/// The programs that are loaded. They stay for the life of the process, as the context does.
#[derive(Default)]
pub(super) struct Modules(Mutex<HashMap<Program, Module>>);

#[derive(Clone, Copy)]
struct Module(CUmodule);

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Module {}

/// A function of a loaded program, ready to launch.
#[derive(Clone, Copy)]
pub(crate) struct Kernel(CUfunction);

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Kernel {}
// SAFETY: as above.
unsafe impl Sync for Kernel {}

/// The shape of a launch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grid {
    blocks: [usize; 3],
    threads: usize,
    shared_bytes: usize,
}

impl Grid {
    pub fn new(blocks: usize, threads: usize) -> Self {
        Self { blocks: [blocks, 1, 1], threads, shared_bytes: 0 }
    }

    /// Enough blocks of `threads` for a thread an item.
    pub fn covering(items: usize, threads: usize) -> Self {
        Self::new(items.div_ceil(threads), threads)
    }

    /// Sets the blocks in the second dimension: at most 65,535.
    pub fn y(mut self, blocks: usize) -> Self {
        self.blocks[1] = blocks;
        self
    }

    /// Sets the blocks in the third dimension: at most 65,535.
    pub fn z(mut self, blocks: usize) -> Self {
        self.blocks[2] = blocks;
        self
    }

    /// Gives each block this many bytes of dynamic shared memory.
    pub fn shared(mut self, bytes: usize) -> Self {
        self.shared_bytes = bytes;
        self
    }
}

/// A kernel's parameter: a number, an [`Address`](super::Address), or a `repr(C)` struct of them.
pub(crate) trait Argument {
    fn pointer(&self) -> *mut c_void;
}

impl<T: NoUninit> Argument for T {
    fn pointer(&self) -> *mut c_void {
        std::ptr::from_ref(self).cast_mut().cast()
    }
}

impl Gpu {
    /// Compiles and loads those of `programs` that are new, side by side: with a cold cache, that is
    /// most of a small job.
    pub fn load(&self, programs: &[Program]) -> Result<()> {
        programs.par_iter().try_for_each(|program| self.module(program).map(drop))
    }

    fn module(&self, program: &Program) -> Result<Module> {
        self.context.bind_to_thread().or_device_error()?;
        if let Some(module) = lock(&self.modules.0).get(program) {
            return Ok(*module);
        }
        let cubin = program.cubin(&self.nvrtc, self.architecture)?;
        let mut modules = lock(&self.modules.0);
        if let Some(module) = modules.get(program) {
            return Ok(*module);
        }
        // SAFETY: the image is a whole CUBIN from NVRTC.
        let module =
            Module(unsafe { result::module::load_data(cubin.as_ptr().cast()) }.or_device_error()?);
        modules.insert(program.clone(), module);
        Ok(module)
    }

    /// How many blocks of this shape the card runs at once.
    pub fn resident_blocks(
        &self,
        kernel: Kernel,
        threads: usize,
        shared_bytes: usize,
    ) -> Result<usize> {
        self.context.bind_to_thread().or_device_error()?;
        // SAFETY: the function is never unloaded.
        let each = unsafe {
            result::occupancy::max_active_block_per_multiprocessor(
                kernel.0,
                threads as i32,
                shared_bytes,
            )
        };
        Ok(each.or_device_error()?.max(1) as usize * self.multiprocessors)
    }

    /// The kernel `name`, allowed all the shared memory that the card has.
    pub fn kernel(&self, program: &Program, name: &str) -> Result<Kernel> {
        let module = self.module(program)?;
        let name = CString::new(name).expect("a kernel's name holds no NUL");
        // SAFETY: the module is never unloaded, so neither is its function.
        unsafe {
            let function = result::module::get_function(module.0, name).or_device_error()?;
            let fixed = result::function::get_function_attribute(
                function,
                Attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
            )
            .or_device_error()?;
            let dynamic = Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            result::function::set_function_attribute(
                function,
                dynamic,
                self.shared_memory as i32 - fixed,
            )
            .or_device_error()?;
            Ok(Kernel(function))
        }
    }
}

impl Stream {
    /// Enqueues `kernel`. A grid without blocks does nothing.
    ///
    /// # Safety
    /// `arguments` must match the kernel's parameters, and the memory that they point to must be as
    /// large as the kernel takes it to be, and be freed only after it in this stream's order.
    pub unsafe fn launch(
        &self,
        kernel: Kernel,
        grid: Grid,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        if grid.blocks.contains(&0) {
            return Ok(());
        }
        let [x, y, z] = grid.blocks.map(|blocks| blocks as u32);
        let mut pointers: Vec<_> = arguments.iter().map(|argument| argument.pointer()).collect();
        let (block, stream) = ((grid.threads as u32, 1, 1), self.bound()?);
        // SAFETY: the caller's promise.
        unsafe {
            result::launch_kernel(
                kernel.0,
                (x, y, z),
                block,
                grid.shared_bytes as u32,
                stream,
                &mut pointers,
            )
        }
        .or_device_error()
    }
}
