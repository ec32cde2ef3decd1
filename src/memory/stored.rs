//! A slice that lies in memory or in a temporary file, and is used alike in both.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::panic::AssertUnwindSafe;
use std::ptr::NonNull;
use std::sync::Arc;

use arrow::buffer::Buffer;
use bytemuck::Pod;

use super::Lease;
use super::disk::Region;

/// A slice of a fixed length, in memory or on disk.
pub(crate) struct Stored<T> {
    /// What `owner` holds. Loops that index it need not ask where that is.
    values: NonNull<[T]>,
    owner: Owner<T>,
}

enum Owner<T> {
    Memory { _values: Vec<T>, _lease: Lease },
    Disk(Region),
}

// SAFETY: it owns its values, as a `Vec` does.
unsafe impl<T: Send> Send for Stored<T> {}
// SAFETY: likewise.
unsafe impl<T: Sync> Sync for Stored<T> {}

impl<T> Stored<T> {
    pub(super) fn resident(mut values: Vec<T>, lease: Lease) -> Self {
        let start = NonNull::new(values.as_mut_ptr()).expect("a vector's pointer is never null");
        Self {
            values: NonNull::slice_from_raw_parts(start, values.len()),
            owner: Owner::Memory { _values: values, _lease: lease },
        }
    }

    /// The `len` values at the start of `region`. They are never dropped.
    ///
    /// # Safety
    ///
    /// The region must hold so many valid values.
    pub(super) unsafe fn spilled(region: Region, len: usize) -> Self {
        assert!(region.start().cast::<T>().is_aligned() && len * size_of::<T>() <= region.len());
        let values = NonNull::slice_from_raw_parts(region.start().cast(), len);
        Self { values, owner: Owner::Disk(region) }
    }

    pub fn spilled_bytes(&self) -> usize {
        match &self.owner {
            Owner::Memory { .. } => 0,
            Owner::Disk(region) => region.len(),
        }
    }
}

impl<T: Pod + Send + Sync> Stored<T> {
    pub fn into_buffer(self) -> Buffer {
        let (start, len) = (self.values.cast(), size_of_val(&self[..]));
        // SAFETY: the buffer keeps the owner alive, and nothing else can reach it to change it.
        unsafe { Buffer::from_custom_allocation(start, len, Arc::new(AssertUnwindSafe(self))) }
    }
}

/// Values that count against no limit.
impl<T> From<Vec<T>> for Stored<T> {
    fn from(values: Vec<T>) -> Self {
        Self::resident(values, Lease::default())
    }
}

impl<T> Default for Stored<T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<T> Deref for Stored<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the owner keeps the values alive and in their place, and nothing else reaches them.
        unsafe { self.values.as_ref() }
    }
}

impl<T> DerefMut for Stored<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`; they are borrowed exclusively.
        unsafe { self.values.as_mut() }
    }
}

impl<T: fmt::Debug> fmt::Debug for Stored<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self[..].fmt(f)
    }
}
