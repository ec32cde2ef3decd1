//! Device memory.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use cudarc::driver::{result, sys};

use super::{MemoryKind, OrDeviceError, Stream};
use crate::collective::Communicator;
use crate::error::Result;
use crate::job::Pending;
use crate::memory::{Memory, Stored};

/// A pointer into device memory, as a kernel receives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Address(pub(super) u64);

impl Address {
    pub const NULL: Self = Self(0);

    pub fn plus_bytes(self, bytes: usize) -> Self {
        Self(self.0 + bytes as u64)
    }
}

/// An array on the device. It is allocated, copied and freed in the order of its stream, so another
/// stream that uses it must be ordered against that one with events.
pub(crate) struct Buffer<T> {
    address: Address,
    len: usize,
    /// The size of the allocation that the buffer owns: 0 for an alias.
    bytes: usize,
    stream: Stream,
    /// The buffer's bytes as they were when it was last swapped out.
    on_disk: Option<Arc<Stored<u8>>>,
    element: PhantomData<T>,
}

/// Copies larger than this go through the pinned ring, on several threads.
const DIRECT_COPY_BYTES: usize = 1 << 20;

impl Stream {
    /// Enqueues a copy between any two kinds of memory, which the driver tells apart by address.
    ///
    /// # Safety
    /// Both ranges must be live until the copy has ended; ordinary host memory as a source, only
    /// until this returns.
    pub(super) unsafe fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { sys::cuMemcpyAsync(to.0, from.0, bytes, self.bound()?) }.result().or_device_error()
    }

    /// A buffer that holds arbitrary values.
    pub fn alloc<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let bytes = len.saturating_mul(size_of::<T>());
        Ok(Buffer {
            address: self.allocate(bytes)?,
            len,
            bytes,
            stream: self.clone(),
            on_disk: None,
            element: PhantomData,
        })
    }

    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let buffer = self.alloc(len)?;
        buffer.fill_bytes(0..len, 0)?;
        Ok(buffer)
    }

    /// The address of at least `len` elements of scratch space, which is replaced if it is too small.
    pub fn reserve<T: Pod>(&self, scratch: &mut Option<Buffer<T>>, len: usize) -> Result<Address> {
        if let Some(buffer) = scratch.as_ref().filter(|buffer| buffer.len >= len) {
            return Ok(buffer.address);
        }
        *scratch = None;
        Ok(scratch.insert(self.alloc(len)?).address)
    }

    /// Like [`Self::upload`], but through the pinned ring whatever the size, as [`Buffer::fetch`] is.
    pub fn send<T: Pod + Sync>(&self, values: &[T]) -> Result<Buffer<T>> {
        let buffer = self.alloc(values.len())?;
        buffer.write_with(0..values.len(), |first, out| {
            out.copy_from_slice(&values[first..][..out.len()]);
        })?;
        Ok(buffer)
    }

    pub fn upload<T: Pod + Sync>(&self, values: &[T]) -> Result<Buffer<T>> {
        let buffer = self.alloc(values.len())?;
        buffer.write(0, values)?;
        Ok(buffer)
    }
}

impl<T: Pod> Buffer<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn address(&self) -> Address {
        self.address
    }

    /// The same elements, for `stream` to read. If they are swapped out, the alias swaps in a copy.
    ///
    /// # Safety
    /// Nothing may write, swap in or free this buffer until all work that uses the alias has ended.
    pub unsafe fn alias(&self, stream: &Stream) -> Self {
        let (stream, on_disk) = (stream.placed(self.stream.place()), self.on_disk.clone());
        Self { bytes: 0, stream, on_disk, ..*self }
    }

    /// The address of element `index`, which may be the end.
    pub fn at(&self, index: usize) -> Address {
        self.span(&(index..index))
    }

    fn span(&self, range: &Range<usize>) -> Address {
        assert!(
            range.start <= range.end && range.end <= self.len,
            "{range:?} is outside {} elements",
            self.len
        );
        self.address.plus_bytes(range.start * size_of::<T>())
    }

    /// Enqueues setting every byte of these elements.
    pub fn fill_bytes(&self, range: Range<usize>, byte: u8) -> Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        let (address, stream) = (self.span(&range), self.stream.bound()?);
        // SAFETY: the range is inside the buffer.
        unsafe { result::memset_d8_async(address.0, byte, range.len() * size_of::<T>(), stream) }
            .or_device_error()
    }

    /// Forgets the elements from `len` on. Their memory stays allocated.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Enqueues on `stream` copying `range` of `source` to the elements from `start` on.
    pub fn copy_on(
        &self,
        stream: &Stream,
        start: usize,
        source: &Self,
        range: Range<usize>,
    ) -> Result<()> {
        let (to, from) = (self.span(&(start..start + range.len())), source.span(&range));
        // SAFETY: both ranges are inside their buffers.
        unsafe { stream.copy(to, from, range.len() * size_of::<T>()) }
    }

    /// Enqueues copying `values` to the elements from `start` on. They are read before this returns.
    pub fn write(&self, start: usize, values: &[T]) -> Result<()>
    where
        T: Sync,
    {
        let address = self.span(&(start..start + values.len()));
        if size_of_val(values) > DIRECT_COPY_BYTES {
            return self.write_with(start..start + values.len(), |first, out| {
                out.copy_from_slice(&values[first - start..][..out.len()]);
            });
        }
        // SAFETY: the range is inside the buffer, and the driver copies pageable memory before it returns.
        unsafe { self.stream.copy(address, Address(values.as_ptr() as u64), size_of_val(values)) }
    }

    /// Like [`Self::write`], with values that `fill(first element, out)` makes, on several threads.
    pub fn write_with(
        &self,
        range: Range<usize>,
        fill: impl Fn(usize, &mut [T]) + Sync,
    ) -> Result<()> {
        let pieces = super::Piece::split::<T>(self.span(&range), range.len());
        let (start, step) = (range.start, super::Piece::capacity::<T>());
        // SAFETY: the pieces are inside the buffer.
        unsafe {
            self.stream.upload_pieces(&pieces, |piece, out| {
                fill(start + piece * step, bytemuck::cast_slice_mut(out))
            })
        }
    }

    /// Waits for the buffer's stream, and copies the elements from `start` on into `out`.
    pub fn read(&self, start: usize, out: &mut [T]) -> Result<()>
    where
        T: Send,
    {
        self.read_on(&self.stream, start, out)
    }

    /// Like [`Self::read`], in the order of another stream.
    pub fn read_on(&self, stream: &Stream, start: usize, out: &mut [T]) -> Result<()>
    where
        T: Send,
    {
        let address = self.span(&(start..start + out.len()));
        if size_of_val(out) > DIRECT_COPY_BYTES {
            // SAFETY: the range is inside the buffer.
            return unsafe { stream.download(address, out) };
        }
        // SAFETY: the range is inside the buffer, and the copy has ended when this returns.
        unsafe { stream.copy(Address(out.as_mut_ptr() as u64), address, size_of_val(out)) }?;
        stream.synchronize()
    }

    pub fn to_vec(&self) -> Result<Vec<T>>
    where
        T: Send,
    {
        self.to_vec_on(&self.stream, self.len)
    }

    /// The elements once the buffer's stream has done what it holds now. They are read on `results`,
    /// past later work.
    pub fn collect_on(self, results: &Stream) -> Result<Pending<Vec<T>>>
    where
        T: Send,
    {
        let (done, results) = (self.stream.mark()?, results.clone());
        Ok(Pending::new(move || {
            done.wait()?;
            self.to_vec_on(&results, self.len)
        }))
    }

    /// Like [`Self::to_vec`], but through the pinned ring whatever the size. The driver lets one
    /// thread at a time copy ordinary memory, so this is for threads that work side by side.
    pub fn fetch(&self) -> Result<Vec<T>>
    where
        T: Send,
    {
        let mut values = bytemuck::zeroed_vec(self.len);
        self.fetch_into(&mut values)?;
        Ok(values)
    }

    /// Like [`Self::fetch`], for the first elements.
    pub fn fetch_into(&self, out: &mut [T]) -> Result<()>
    where
        T: Send,
    {
        // SAFETY: the range is inside the buffer.
        unsafe { self.stream.download(self.span(&(0..out.len())), out) }
    }

    /// The first `len` elements, in the order of `stream`.
    pub fn to_vec_on(&self, stream: &Stream, len: usize) -> Result<Vec<T>>
    where
        T: Send,
    {
        let mut values = bytemuck::zeroed_vec(len);
        if len > 0 {
            self.read_on(stream, 0, &mut values)?;
        }
        Ok(values)
    }

    /// Adds to these elements, which are 64-bit integers, those of the other shards, if there are any.
    pub fn add_across(&self, range: Range<usize>, communicator: &Communicator) -> Result<()>
    where
        T: Send + Sync,
    {
        if !communicator.is_distributed() {
            return Ok(());
        }
        let mut values = bytemuck::zeroed_vec(range.len());
        self.read(range.start, &mut values)?;
        communicator.all_reduce_sum(&mut values)?;
        self.write(range.start, &values)
    }

    /// Makes the buffer at least `len` long, and keeps its elements. That may move it.
    pub fn grow(&mut self, len: usize) -> Result<()> {
        if len > self.len {
            let larger = self.stream.alloc(len)?;
            larger.copy_on(&self.stream, 0, self, 0..self.len)?;
            *self = larger;
        }
        Ok(())
    }
}

/// Moving a buffer of any type between pinned memory and disk. One on the card stays as it is.
pub(crate) trait Swap {
    /// Waits for the buffer's stream, saves its bytes, and frees its memory. It keeps its length, but
    /// has no address until it is swapped in.
    fn swap_out(&mut self, memory: &Memory) -> Result<()>;

    fn swap_in(&mut self) -> Result<()>;
}

impl<T> Swap for Buffer<T> {
    fn swap_out(&mut self, memory: &Memory) -> Result<()> {
        if self.stream.place() == MemoryKind::Device || self.bytes == 0 {
            return Ok(());
        }
        self.stream.synchronize()?;
        let len = self.len * size_of::<T>();
        // SAFETY: the range is the buffer's, which is host memory that the device has finished with.
        let bytes = unsafe { std::slice::from_raw_parts(self.address.0 as *const u8, len) };
        // Most buffers never change, and the system then has nothing to write.
        if self.on_disk.as_ref().is_none_or(|saved| saved[..len] != *bytes) {
            match self.on_disk.as_mut().and_then(Arc::get_mut) {
                Some(saved) => saved[..len].copy_from_slice(bytes),
                None => self.on_disk = Some(Arc::new(memory.spill(bytes)?)),
            }
        }
        // SAFETY: the allocation is this buffer's alone, which forgets it.
        unsafe { self.stream.free(self.address, self.bytes) };
        (self.address, self.bytes) = (Address::NULL, 0);
        Ok(())
    }

    fn swap_in(&mut self) -> Result<()> {
        let (Some(saved), 0, 1..) = (&self.on_disk, self.bytes, self.len) else { return Ok(()) };
        let saved = &saved[..self.len * size_of::<T>()];
        (self.address, self.bytes) = (self.stream.allocate(saved.len())?, saved.len());
        // SAFETY: only buffers on the host are swapped out, so this is new host memory of that size.
        unsafe {
            (self.address.0 as *mut u8).copy_from_nonoverlapping(saved.as_ptr(), saved.len())
        };
        Ok(())
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        // SAFETY: the allocation is this buffer's alone.
        unsafe { self.stream.free(self.address, self.bytes) }
    }
}
