//! The start of a tree: kernels/cuda/rounding.cu.

use super::gradients::pass_grid;
use super::page::Page;
use super::swap::each_page;
use super::tree::TreeView;
use crate::backend::rules::rounding::Exponents;
use crate::backend::rules::sampling::Magnitudes;
use crate::backend::rules::split::GrowRules;
use crate::backend::train::TreeTask;
use crate::collective::Communicator;
use crate::cuda::runtime::{Buffer, Grid, Kernel, Program, Stream};
use crate::error::Result;

pub(super) fn program() -> Program {
    Program::new("rounding.cu")
}

pub(super) struct Rounding {
    stream: Stream,
    count_exponents: Kernel,
    start_tree: Kernel,
    round_gradients: Kernel,
    count_spread: Kernel,
    measure_tree: Kernel,
    /// Zero between trees.
    exponents: Buffer<Exponents>,
}

impl Rounding {
    pub fn new(stream: &Stream) -> Result<Self> {
        let kernel = |name| stream.gpu().kernel(&program(), name);
        Ok(Self {
            stream: stream.clone(),
            count_exponents: kernel("count_exponents")?,
            start_tree: kernel("start_tree")?,
            round_gradients: kernel("round_gradients")?,
            count_spread: kernel("count_spread")?,
            measure_tree: kernel("measure_tree")?,
            exponents: stream.zeros(1)?,
        })
    }

    /// Chooses the scale on the device, so that the host need not wait for it.
    pub fn start(
        &self,
        pages: &mut [Page],
        tree_stream: usize,
        tree: &TreeView,
        rules: &GrowRules,
        task: &TreeTask,
        communicator: &Communicator,
    ) -> Result<()> {
        let (stream, output, exponents) =
            (&self.stream, task.output as u32, self.exponents.address());
        let bits = rules.gradient_bits as u32;
        each_page(pages, |page| {
            let page = page.tree_view(tree_stream);
            let grid = pass_grid(stream, &page, 4);
            // SAFETY: as the kernel declares.
            unsafe {
                stream.launch(self.count_exponents, grid, &[&page, &output, &task.rows, &exponents])
            }
        })?;
        self.exponents.add_across(0..1, communicator)?;
        // SAFETY: as the kernel declares; the tree has room for its root.
        unsafe {
            stream.launch(
                self.start_tree,
                Grid::new(1, 256),
                &[tree, &rules.split, &exponents, &bits, &task.key],
            )
        }?;
        each_page(pages, |page| {
            let page = page.tree_view(tree_stream);
            let grid = pass_grid(stream, &page, 4);
            // SAFETY: as the kernel declares.
            unsafe {
                stream.launch(self.round_gradients, grid, &[&page, tree, &output, &task.rows])
            }?;
            if rules.needs_spread {
                // SAFETY: as the kernel declares.
                unsafe { stream.launch(self.count_spread, grid, &[&page, tree]) }?;
            }
            Ok(())
        })
    }

    /// Measures the scale of a tree whose root has the sums and the spread of all shards.
    pub fn measure(&self, tree: &TreeView, rules: &GrowRules) -> Result<()> {
        // SAFETY: as the kernel declares.
        unsafe { self.stream.launch(self.measure_tree, Grid::new(1, 1), &[tree, &rules.split]) }
    }
}

pub(super) fn magnitudes(
    stream: &Stream,
    pages: &mut [Page],
    output: usize,
) -> Result<Box<Magnitudes>> {
    let kernel = stream.gpu().kernel(&program(), "count_magnitudes")?;
    let counted = stream.zeros::<Magnitudes>(1)?;
    each_page(pages, |page| {
        let page = page.view();
        // SAFETY: as the kernel declares.
        unsafe {
            stream.launch(
                kernel,
                pass_grid(stream, &page, 4),
                &[&page, &(output as u32), &counted.address()],
            )
        }
    })?;
    Ok(Box::new(counted.to_vec()?[0]))
}

/// Sets the margins of `output` to `intercept`, plus `base` if there is one.
pub(super) fn set_margins(
    stream: &Stream,
    page: &Page,
    output: usize,
    intercept: f64,
    base: Option<&[f64]>,
) -> Result<()> {
    let kernel = stream.gpu().kernel(&program(), "set_margins")?;
    page.margins.write(output * page.pitch, base.unwrap_or_default())?;
    let has_base = u32::from(base.is_some());
    // SAFETY: as the kernel declares; the grid covers the pitch exactly.
    unsafe {
        stream.launch(
            kernel,
            Grid::covering(page.pitch, 256),
            &[&page.view(), &(output as u32), &intercept, &has_base],
        )
    }
}
