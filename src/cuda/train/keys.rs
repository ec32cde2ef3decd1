//! The keys of the rows' random draws: kernels/cuda/keys.cu.

use super::page::{Page, address_of};
use super::swap::each_page;
use crate::cuda::runtime::{Address, Buffer, Grid, Program, Stream};
use crate::error::Result;

/// A hash and its count.
const PLACE_BYTES: usize = 12;

pub(super) fn program() -> Program {
    Program::new("keys.cu")
}

/// If a table of all rows' hashes would take more than `room` bytes, the hashes are taken in parts. Without
/// a `room`, rows are not numbered, and get their bare hashes.
pub(super) fn assign(
    stream: &Stream,
    pages: &mut [Page],
    dense: &Buffer<[u32; 2]>,
    extra: Option<&[u64]>,
    room: Option<usize>,
) -> Result<()> {
    let kernel = stream.gpu().kernel(&program(), "assign_keys")?;
    let places = pages.iter().map(Page::rows).sum::<usize>() * 3 / 2;
    let parts = room.map_or(1, |room| (places * PLACE_BYTES).div_ceil(room.max(1 << 16)));
    // A part's hashes are a sum of independent draws, and never fill this margin.
    let capacity = room.map_or(0, |_| places.div_ceil(parts) + 1024);
    let upload_extra =
        |page: &Page| extra.map(|extra| page.stream.upload(&extra[page.range.clone()])).transpose();
    // A swapped page has its extra hashes only while it is in memory.
    let mut extras = Vec::new();
    each_page(pages, |page| {
        page.keys = Some(page.stream.zeros(page.pitch)?);
        extras.push(if page.is_swapped() { None } else { upload_extra(page)? });
        Ok(())
    })?;
    for part in 0..parts as u32 {
        let (hashes, occurrences) =
            (stream.zeros::<u64>(capacity.max(1))?, stream.zeros::<u32>(capacity.max(1))?);
        for (page, extra) in pages.iter_mut().zip(&extras) {
            let (grid, count) = (Grid::covering(page.rows(), 256), dense.len() as u32);
            let table = Table {
                hashes: hashes.address(),
                occurrences: occurrences.address(),
                capacity: capacity as u64,
                part,
                parts: parts as u32,
            };
            page.with_memory(|page| {
                let passing = if page.is_swapped() { upload_extra(page)? } else { None };
                let extra = address_of(if page.is_swapped() { &passing } else { extra });
                // SAFETY: as the kernel declares; the table has more places than the part has hashes.
                unsafe {
                    stream.launch(
                        kernel,
                        grid,
                        &[&page.view(), &dense.address(), &count, &extra, &table],
                    )
                }
            })?;
        }
    }
    Ok(())
}

#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
struct Table {
    hashes: Address,
    occurrences: Address,
    capacity: u64,
    part: u32,
    parts: u32,
}

#[cfg(test)]
crate::shared_with_kernels! { "keys.cu";
    struct Table { hashes, occurrences, capacity, part, parts }
}
