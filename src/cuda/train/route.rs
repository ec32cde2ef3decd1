//! Moving rows down the tree, and adding its leaves to their margins: kernels/cuda/route.cu.

use bytemuck::NoUninit;

use super::page::{PageView, TILE_ROWS, address_of};
use super::tree::TreeView;
use crate::backend::rules::node::NodeId;
use crate::backend::rules::split::GrowRules;
use crate::backend::train::Level;
use crate::cuda::runtime::{Address, Buffer, Gpu, Grid, Kernel, Program, Stream};
use crate::data::layout::{QuantisedFeature, Storage};
use crate::error::Result;

const THREADS: usize = 512;

/// The most nodes whose rules a block keeps in shared memory.
const CACHED_NODES: usize = 4095;

pub(super) fn program(node_bytes: usize, is_plain: bool) -> Program {
    Program::new("route.cu")
        .define("NODE", format!("u{}", 8 * node_bytes))
        .define("PLAIN", is_plain)
}

/// The narrowest type for the node numbers of `rules`, in bytes.
pub(super) fn node_bytes(rules: &GrowRules) -> usize {
    [1, 2].into_iter().find(|bytes| rules.last_routed_node < 1 << (8 * bytes)).unwrap_or(4)
}

pub(super) fn program_for(rules: &GrowRules, features: &[QuantisedFeature]) -> Program {
    program(node_bytes(rules), features.iter().all(|feature| feature.storage == Storage::Byte))
}

/// `LastSteps` in kernels/cuda/route.cu.
#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
pub(super) struct LastSteps {
    leaf_redirects: Address,
    output: u32,
    from_root: u32,
}

impl LastSteps {
    /// `from_root` is the tree's depth, if the rows have not been routed.
    pub fn new(
        output: usize,
        from_root: Option<usize>,
        leaf_redirects: &Option<Buffer<NodeId>>,
    ) -> Self {
        Self {
            leaf_redirects: address_of(leaf_redirects),
            output: output as u32,
            from_root: from_root.unwrap_or(0) as u32,
        }
    }
}

pub(super) struct Router {
    /// Without and with the rules in shared memory.
    route: [Kernel; 2],
    leaves: [Kernel; 2],
}

impl Router {
    pub fn new(gpu: &Gpu, program: &Program) -> Result<Self> {
        let kernel = |name| gpu.kernel(program, name);
        Ok(Self {
            route: [kernel("route_uncached")?, kernel("route_cached")?],
            leaves: [kernel("leaves_uncached")?, kernel("leaves_cached")?],
        })
    }

    /// Routes the rows of the level above `level`, which has at most `parents` nodes.
    pub fn route(
        &self,
        stream: &Stream,
        page: &PageView,
        tree: &TreeView,
        parents: usize,
        level: Level,
    ) -> Result<()> {
        let (kernel, grid) = plan(stream.gpu(), &self.route, page, parents, 16)?;
        let lists_both = u32::from(level.first_slot.is_none());
        // SAFETY: as the kernel declares; the shared memory holds the parents and their children.
        unsafe { stream.launch(kernel, grid, &[page, tree, &lists_both]) }
    }

    /// There are at most `nodes` nodes above the frontier.
    pub fn add_leaves(
        &self,
        stream: &Stream,
        page: &PageView,
        tree: &TreeView,
        nodes: usize,
        steps: &LastSteps,
    ) -> Result<()> {
        let (kernel, grid) = plan(stream.gpu(), &self.leaves, page, nodes, 8)?;
        // SAFETY: as the kernel declares; the shared memory holds the nodes.
        unsafe { stream.launch(kernel, grid, &[page, tree, steps]) }
    }
}

/// The kernel for the rules of `nodes` nodes, and its grid. A cached node takes 16 bytes and
/// `extra_bytes` more.
fn plan(
    gpu: &Gpu,
    kernels: &[Kernel; 2],
    page: &PageView,
    nodes: usize,
    extra_bytes: usize,
) -> Result<(Kernel, Grid)> {
    let shared = (nodes + 1) * (16 + extra_bytes);
    let is_cached = nodes <= CACHED_NODES && shared <= gpu.shared_memory;
    let (kernel, shared) = (kernels[usize::from(is_cached)], if is_cached { shared } else { 0 });
    let blocks = gpu.resident_blocks(kernel, THREADS, shared)?.min(page.pitch() / TILE_ROWS);
    Ok((kernel, Grid::new(blocks, THREADS).shared(shared)))
}

#[cfg(test)]
crate::shared_with_kernels! { "route.cu";
    struct LastSteps { leaf_redirects, output, from_root }
    const THREADS => "THREADS";
    const TILE_ROWS => "4 * QUADS * THREADS";
}
