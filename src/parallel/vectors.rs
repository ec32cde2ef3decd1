//! Large vectors that all threads fill. Faulting in their small pages can take several times as long as
//! filling them, so they ask for huge ones.

use std::mem::MaybeUninit;

use bytemuck::Zeroable;
use rayon::prelude::*;

pub(crate) const HUGE_PAGE_BYTES: usize = 2 << 20;

/// The fewest items that are worth a task.
pub(crate) const TASK_ITEMS: usize = 1 << 11;

/// One thread clears fewer bytes than this before the others have gone to sleep.
const SHARED_BYTES: usize = 1 << 18;

/// Asks that the whole huge pages within `memory` be backed as such. The system may refuse.
fn prefer_huge_pages<T>(memory: &mut [MaybeUninit<T>]) {
    let start = memory.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(HUGE_PAGE_BYTES);
    let bytes = size_of_val(memory).saturating_sub(skipped) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    if bytes > 0 {
        #[cfg(target_os = "linux")]
        // SAFETY: the range is within `memory`, and this advice leaves its contents as they are.
        unsafe {
            libc::madvise(start.add(skipped).cast(), bytes, libc::MADV_HUGEPAGE);
        }
    }
}

/// The allocator would clear them on one thread, unless its memory is fresh.
pub(crate) fn zeros<T: Zeroable + Send>(len: usize) -> Vec<T> {
    match len.saturating_mul(size_of::<T>()) {
        ..SHARED_BYTES => bytemuck::zeroed_vec(len),
        _ => collect((0..len).into_par_iter().map(|_| T::zeroed())),
    }
}

/// An empty vector with room for `len` items.
pub(crate) fn with_capacity<T>(len: usize) -> Vec<T> {
    let mut values = Vec::with_capacity(len);
    prefer_huge_pages(values.spare_capacity_mut());
    values
}

/// The `items`, each of which is quick to make.
pub(crate) fn collect<T: Send>(items: impl IndexedParallelIterator<Item = T>) -> Vec<T> {
    let mut values = with_capacity(items.len());
    items.with_min_len(TASK_ITEMS).collect_into_vec(&mut values);
    values
}

/// The first of `values`, in parts of these `lengths`.
pub(crate) fn split<T>(
    mut values: &mut [T],
    lengths: impl IntoIterator<Item = usize>,
) -> Vec<&mut [T]> {
    let part = |length| values.split_off_mut(..length).expect("the parts are within the values");
    lengths.into_iter().map(part).collect()
}
