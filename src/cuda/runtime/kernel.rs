//! Loading and launching kernels.

use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::sync::Mutex;

use bytemuck::NoUninit;
use cudarc::driver::result;
use cudarc::driver::sys::{
    CUDA_KERNEL_NODE_PARAMS, CUfunction, CUfunction_attribute as Attribute, CUmodule, CUstream,
};

use rayon::prelude::*;

use super::{Gpu, OrDeviceError, Program, Stream, lock};
use crate::error::Result;

/// The programs that are loaded. They stay for the life of the process, as the context does.
#[derive(Default)]
pub(super) struct Modules {
    programs: Mutex<HashMap<Program, Module>>,
    /// By the address of its module and its name, each kernel that has been asked for.
    kernels: Mutex<HashMap<(usize, CString), Kernel>>,
}

#[derive(Clone, Copy)]
struct Module(CUmodule);

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Module {}

/// A function of a loaded program, ready to launch.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Kernel(CUfunction);

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Kernel {}
// SAFETY: as above.
unsafe impl Sync for Kernel {}

/// The shape of a launch.
#[derive(Clone, Copy, Debug, PartialEq)]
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
    fn bytes(&self) -> &[u8];
}

impl<T: NoUninit> Argument for T {
    fn bytes(&self) -> &[u8] {
        bytemuck::bytes_of(self)
    }
}

/// A kernel, with its grid and a copy of its arguments.
#[derive(PartialEq)]
pub(super) struct Launch {
    kernel: Kernel,
    grid: Grid,
    /// The arguments' bytes, and where each one starts.
    bytes: Vec<u8>,
    starts: Vec<usize>,
}

impl Launch {
    /// A pointer to each argument, which the driver only reads.
    pub fn pointers(&self) -> Vec<*mut c_void> {
        self.starts.iter().map(|&start| self.bytes[start..].as_ptr().cast_mut().cast()).collect()
    }

    /// # Safety
    /// As for [`Stream::launch`], and the stream's context is current.
    pub unsafe fn enqueue(&self, stream: CUstream) -> Result<()> {
        let Grid { blocks, threads, shared_bytes } = self.grid;
        let (blocks, block) = (blocks.map(|it| it as u32).into(), (threads as u32, 1, 1));
        let (shared, pointers) = (shared_bytes as u32, &mut self.pointers());
        // SAFETY: the caller's promise.
        unsafe { result::launch_kernel(self.kernel.0, blocks, block, shared, stream, pointers) }
            .or_device_error()
    }

    /// The launch as a node of a graph, given its [`pointers`](Self::pointers).
    pub fn as_node(&self, pointers: &mut [*mut c_void]) -> CUDA_KERNEL_NODE_PARAMS {
        let [x, y, z] = self.grid.blocks.map(|blocks| blocks as u32);
        CUDA_KERNEL_NODE_PARAMS {
            func: self.kernel.0,
            gridDimX: x,
            gridDimY: y,
            gridDimZ: z,
            blockDimX: self.grid.threads as u32,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: self.grid.shared_bytes as u32,
            kernelParams: pointers.as_mut_ptr(),
            extra: std::ptr::null_mut(),
            kern: std::ptr::null_mut(),
            ctx: std::ptr::null_mut(),
        }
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
        if let Some(module) = lock(&self.modules.programs).get(program) {
            return Ok(*module);
        }
        let cubin = program.cubin(&self.nvrtc, self.architecture)?;
        let mut modules = lock(&self.modules.programs);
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
        let key = (module.0.addr(), name.clone());
        if let Some(&known) = lock(&self.modules.kernels).get(&key) {
            return Ok(known);
        }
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
            lock(&self.modules.kernels).insert(key, Kernel(function));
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
        let mut launch = Launch { kernel, grid, bytes: Vec::new(), starts: Vec::new() };
        for argument in arguments {
            launch.starts.push(launch.bytes.len());
            launch.bytes.extend(argument.bytes());
        }
        // SAFETY: the caller's promise.
        unsafe { self.deferred().add(launch, self.unflushed()?) }
    }
}
