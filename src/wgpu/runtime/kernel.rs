//! Compiling the WGSL kernels, and planning their launches.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Mutex;

use bytemuck::{Pod, Zeroable};

use super::{Gpu, Tables, lock};
use crate::error::Result;

/// The most groups in a launch, so that one over few rows is short whatever the model's size.
const MOST_GROUPS: usize = 2048;

/// The text of a file in `kernels/wgsl/`.
macro_rules! source {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/wgsl/", $name, ".wgsl"))
    };
}
pub(in crate::wgpu) use source;

/// A kernel's text.
#[derive(PartialEq, Eq, Hash)]
pub(in crate::wgpu) struct Program {
    text: String,
    threads: usize,
}

impl Program {
    /// A kernel with this many threads in a workgroup.
    pub fn new(threads: usize) -> Self {
        Self { text: String::new(), threads }
            .number("THREADS", threads)
            .with(source!("common"))
            .with(source!("doubles"))
    }

    pub fn with(mut self, text: &str) -> Self {
        self.text.push_str(text);
        self
    }

    pub fn number(self, name: &str, value: usize) -> Self {
        self.constant(name, format_args!("{value}u"))
    }

    pub fn constant(mut self, name: &str, value: impl std::fmt::Display) -> Self {
        writeln!(self.text, "const {name} = {value};").expect("a string takes any text");
        self
    }
}

/// The bindings of common.wgsl, which all kernels share, and the kernels compiled so far.
pub(super) struct Kernels {
    pub model: wgpu::BindGroupLayout,
    pub chunk: wgpu::BindGroupLayout,
    layout: wgpu::PipelineLayout,
    compiled: Mutex<HashMap<Program, wgpu::ComputePipeline>>,
}

impl Kernels {
    pub fn new(device: &wgpu::Device) -> Self {
        use wgpu::BufferBindingType::{Storage, Uniform};
        let (read, write) = (Storage { read_only: true }, Storage { read_only: false });
        let group = |types: &[wgpu::BufferBindingType]| {
            let entry = |(&ty, binding)| wgpu::BindGroupLayoutEntry {
                binding,
                visibility: wgpu::ShaderStages::COMPUTE,
                ty: wgpu::BindingType::Buffer {
                    ty,
                    has_dynamic_offset: ty == Uniform,
                    min_binding_size: None,
                },
                count: None,
            };
            let entries: Vec<_> = types.iter().zip(0..).map(entry).collect();
            let descriptor = wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries };
            device.create_bind_group_layout(&descriptor)
        };
        let (model, chunk) = (group(&[read, read, read, Uniform]), group(&[read, write, write]));
        let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            label: None,
            bind_group_layouts: &[Some(&model), Some(&chunk)],
            immediate_size: 0,
        });
        Self { model, chunk, layout, compiled: Mutex::default() }
    }
}

impl Gpu {
    fn compile(&self, program: Program) -> Result<wgpu::ComputePipeline> {
        let compile = |program: &Program| {
            let source = wgpu::ShaderSource::Wgsl(program.text.as_str().into());
            // SAFETY: the kernels index only by the tables of a validated model and by the sizes that
            // their buffers were made for, their loops end, and they divide by no zero.
            let module = unsafe {
                self.device.create_shader_module_trusted(
                    wgpu::ShaderModuleDescriptor { label: None, source },
                    wgpu::ShaderRuntimeChecks::unchecked(),
                )
            };
            self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: None,
                layout: Some(&self.kernels.layout),
                module: &module,
                entry_point: None,
                compilation_options: wgpu::PipelineCompilationOptions {
                    constants: &[],
                    zero_initialize_workgroup_memory: false,
                },
                cache: None,
            })
        };
        let pipeline =
            lock(&self.kernels.compiled).entry(program).or_insert_with_key(compile).clone();
        self.check().map(|()| pipeline)
    }

    pub(super) fn bind<const N: usize>(
        &self,
        layout: &wgpu::BindGroupLayout,
        buffers: [wgpu::BufferBinding; N],
    ) -> wgpu::BindGroup {
        let entry = |(buffer, binding)| wgpu::BindGroupEntry {
            binding,
            resource: wgpu::BindingResource::Buffer(buffer),
        };
        let entries: Vec<_> = buffers.into_iter().zip(0..).map(entry).collect();
        self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout,
            entries: &entries,
        })
    }
}

/// A run of one output's trees, or parts of trees, that a workgroup takes its rows through: `Group`
/// in common.wgsl. Mesa's software driver silently ends a thread's loops after 65,535 iterations in
/// all, so a group must stay well below that.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(in crate::wgpu) struct Group {
    pub output: u32,
    pub first: u32,
    pub end: u32,
    pub continues: u32,
}

impl Group {
    /// Cuts the items of an output, numbered from `first`, into runs that end as soon as their
    /// `costs` add up to `enough`. There is always one, if only an empty one.
    pub fn cut(
        output: usize,
        first: usize,
        costs: impl Iterator<Item = usize>,
        enough: usize,
    ) -> Vec<Self> {
        let (output, first) = (output as u32, first as u32);
        let (mut groups, mut spent) = (Vec::new(), 0);
        let mut open = Self { output, first, end: first, continues: 0 };
        for cost in costs {
            if spent >= enough {
                groups.push(open);
                (open, spent) = (Self { first: open.end, continues: 1, ..open }, 0);
            }
            open.end += 1;
            spent += cost;
        }
        groups.push(open);
        groups
    }
}

/// A kernel, and the launches that take a chunk through all of its groups.
pub(in crate::wgpu) struct Stage {
    pipeline: wgpu::ComputePipeline,
    threads: usize,
    /// Where each launch's arguments are, and how many groups it has.
    launches: Vec<(u32, u32)>,
}

/// One launch of a kernel, for one chunk.
pub(in crate::wgpu) struct Dispatch<'a> {
    pub(super) pipeline: &'a wgpu::ComputePipeline,
    pub(super) arguments: u32,
    pub(super) workgroups: [u32; 2],
    /// Whether this launch follows another of the same stage.
    pub(super) later: bool,
}

impl Stage {
    /// The groups of a wave run in any order, after those of the wave before. `arguments` are the
    /// fields of the kernel's `Launch`, from the second on.
    pub fn new(
        gpu: &Gpu,
        tables: &mut Tables,
        program: Program,
        waves: &[Vec<Group>],
        arguments: &[u32],
    ) -> Result<Self> {
        let launch = |groups: &[Group]| {
            let groups_at = tables.copy(groups);
            (tables.arguments(&[&[groups_at], arguments].concat()), groups.len() as u32)
        };
        let launches = waves.iter().flat_map(|wave| wave.chunks(MOST_GROUPS)).map(launch).collect();
        Ok(Self { threads: program.threads, pipeline: gpu.compile(program)?, launches })
    }

    /// The launches for this many threads in each group.
    pub fn dispatches(&self, threads: usize) -> impl Iterator<Item = Dispatch<'_>> {
        let across = threads.div_ceil(self.threads) as u32;
        self.launches.iter().enumerate().map(move |(position, &(arguments, groups))| Dispatch {
            pipeline: &self.pipeline,
            arguments,
            workgroups: [across, groups],
            later: position > 0,
        })
    }
}
