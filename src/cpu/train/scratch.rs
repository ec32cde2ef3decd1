//! Scratch space that a thread reuses.

use std::cell::RefCell;

use bytemuck::Pod;

use crate::backend::rules::rounding::Sums;

/// Lends `len` values of any content. A thread uses the same few buffers, so they stay in its cache.
pub(super) fn with_scratch<T: Pod, R>(len: usize, f: impl FnOnce(&mut [T]) -> R) -> R {
    /// A larger buffer is not kept, since the thread outlives the training.
    const MOST_KEPT_BYTES: usize = 1 << 20;
    thread_local! {
        static BUFFERS: RefCell<Vec<Vec<Sums>>> = const { RefCell::new(Vec::new()) };
    }
    let mut buffer = BUFFERS.with_borrow_mut(Vec::pop).unwrap_or_default();
    let needed = (len * size_of::<T>()).div_ceil(size_of::<Sums>());
    if buffer.len() < needed {
        buffer = bytemuck::zeroed_vec(needed);
    }
    let result = f(&mut bytemuck::cast_slice_mut(&mut buffer)[..len]);
    if size_of_val(&buffer[..]) <= MOST_KEPT_BYTES {
        BUFFERS.with_borrow_mut(|buffers| buffers.push(buffer));
    }
    result
}
