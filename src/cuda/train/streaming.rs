//! Bringing the pages that are on the host through the card: kernels/cuda/streaming.cu.
//!
//! Kernels that pass over a page's arrays once read them in place. Bins are gathered at random, so they
//! are copied to one of two staging buffers first, on a stream of their own, while the card works on the other.

use super::gradients::pass_grid;
use super::page::{Page, PageView, TILE_ROWS};
use super::swap::each_page;
use super::tree::TreeView;
use crate::backend::train::TreeTask;
use crate::cuda::runtime::{Buffer, Event, Grid, Program, Stream};
use crate::error::Result;

/// The columns that one block of `gather_rows` copies.
const GATHERED_COLUMNS: usize = 8;

pub(super) fn program() -> Program {
    Program::new("streaming.cu")
}

pub(super) struct Streamer {
    stream: Stream,
    copies: Stream,
    staging: [StagingBuffer; 2],
    /// What a page needs on the card while its histograms are built.
    groups: Option<Buffer<u32>>,
    rounded: Option<Buffer<u32>>,
    list: Option<Buffer<[u32; 2]>>,
}

struct StagingBuffer {
    /// The buffers of the columns, and of the three parts of the sparse values.
    parts: Vec<Buffer<u8>>,
    /// The end of the last work that read it.
    free_from: Event,
}

fn bin_parts(page: &Page) -> impl Iterator<Item = &Buffer<u8>> {
    std::iter::once(&page.bins).chain(page.sparse.iter().flatten())
}

/// What reading one bin across the bus costs, in bytes copied.
const READ_BYTES: usize = 192;

/// Whether copying a page's bins costs less than reading `reads` of each row's where they are.
pub(super) fn is_worth_copying(page: &Page, reads: usize) -> bool {
    page.sparse.is_some() || page.bins.len() <= page.pitch * reads * READ_BYTES
}

impl Streamer {
    /// `pages` have their bins, or will have once `stream` has done what it holds.
    pub fn new(stream: &Stream, pages: &[Page]) -> Result<Self> {
        let largest =
            |part| pages.iter().filter_map(|page| bin_parts(page).nth(part)).map(Buffer::len).max();
        let buffer = || -> Result<StagingBuffer> {
            let parts =
                (0..4).filter_map(largest).map(|len| stream.alloc(len)).collect::<Result<_>>()?;
            Ok(StagingBuffer { parts, free_from: stream.mark()? })
        };
        let (copies, staging) = (stream.sibling()?, [buffer()?, buffer()?]);
        Ok(Self {
            stream: stream.clone(),
            copies,
            staging,
            groups: None,
            rounded: None,
            list: None,
        })
    }

    /// Calls `work` with `view`, of `page`, changed to have its bins on the card.
    pub fn visit(
        &mut self,
        page: &Page,
        mut view: PageView,
        work: impl FnOnce(PageView) -> Result<()>,
    ) -> Result<()> {
        if page.is_resident() {
            return work(view);
        }
        self.staging.swap(0, 1);
        let buffer = &mut self.staging[0];
        self.copies.follow(&buffer.free_from)?;
        let addresses = std::iter::once(&mut view.bins).chain(&mut view.sparse);
        for ((part, room), address) in bin_parts(page).zip(&buffer.parts).zip(addresses) {
            room.copy_on(&self.copies, 0, part, 0..part.len())?;
            *address = room.address();
        }
        self.stream.follow(&self.copies.mark()?)?;
        work(view)?;
        buffer.free_from = self.stream.mark()?;
        Ok(())
    }

    /// `view` with its rounded gradients copied to the card, and room there for `group_words` words of
    /// groups a row and for a list. All last until the next call.
    pub fn stage_scratch(
        &mut self,
        view: PageView,
        tree: &TreeView,
        group_words: usize,
    ) -> Result<PageView> {
        let (stream, pitch) = (&self.stream, view.pitch());
        let mut staged = view;
        staged.groups = stream.reserve(&mut self.groups, group_words * pitch)?;
        staged.list = stream.reserve(&mut self.list, pitch)?;
        staged.high = stream.reserve(&mut self.rounded, 2 * pitch)?;
        staged.low = staged.high.plus_bytes(pitch * size_of::<u32>());
        let kernel = stream.gpu().kernel(&program(), "fetch_rounded")?;
        // SAFETY: as the kernel declares; both views have arrays of the same pitch.
        unsafe { stream.launch(kernel, pass_grid(stream, &view, 4), &[&view, tree, &staged]) }?;
        Ok(staged)
    }

    /// Copies the rows that `task` draws from `pages` into `sample`, with their gradients. Waits to say
    /// whether there was room for all.
    pub fn compact(
        &mut self,
        pages: &mut [Page],
        task: &TreeTask,
        sample: &Page,
        dense: &Buffer<[u32; 2]>,
    ) -> Result<bool> {
        let stream = self.stream.clone();
        let [draw, gather] =
            ["draw_rows", "gather_rows"].map(|name| stream.gpu().kernel(&program(), name));
        let (draw, gather, into) = (draw?, gather?, sample.tree_view(0));
        let counts = stream.zeros::<u32>(pages.len())?;
        sample.gradients.fill_bytes(0..sample.pitch, 0)?;
        each_page(pages, |page| {
            let view = page.view();
            // SAFETY: as the kernel declares; it writes no row beyond the sample's.
            unsafe {
                stream.launch(
                    draw,
                    pass_grid(&stream, &view, 4),
                    &[&view, &(task.output as u32), &task.rows, &into, &counts.address()],
                )
            }?;
            self.visit(page, view, |view| {
                let (count, strips) = (dense.len() as u32, dense.len().div_ceil(GATHERED_COLUMNS));
                let shares = (32 * stream.gpu().multiprocessors)
                    .div_ceil(strips)
                    .min(view.pitch() / TILE_ROWS);
                // SAFETY: as the kernel declares; the sample has the same columns as the page.
                unsafe {
                    stream.launch(
                        gather,
                        Grid::new(strips, 256).y(shares),
                        &[&view, &dense.address(), &count, &into, &counts.address()],
                    )
                }
            })
        })?;
        Ok(counts.to_vec()?.iter().map(|&count| count as usize).sum::<usize>() <= sample.rows())
    }
}
