//! Moving bulk data over the bus. Ordinary memory crosses it at a seventh of the speed of pinned
//! memory, and pinning is slow, so threads pass the data through a small ring of pinned slots.

use std::collections::VecDeque;
use std::sync::Mutex;

use bytemuck::Pod;
use cudarc::driver::result;
use cudarc::driver::sys::CU_MEMHOSTALLOC_DEVICEMAP;

use super::{Address, Event, OrDeviceError, Stream, lock};
use crate::error::Result;
use crate::parallel::try_map;

const SLOT_BYTES: usize = 2 << 20;

/// The number of idle slots up to which the ring grows.
const IDLE_SLOTS: usize = 16;

/// A range of device memory that fits in one slot.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Piece {
    pub address: Address,
    pub bytes: usize,
}

impl Piece {
    /// The most elements in a piece.
    pub const fn capacity<T>() -> usize {
        SLOT_BYTES / size_of::<T>()
    }

    /// `len` elements at `address`, as full pieces and a last one.
    pub fn split<T>(address: Address, len: usize) -> Vec<Self> {
        let (total, step) = (len * size_of::<T>(), Self::capacity::<T>() * size_of::<T>());
        let piece =
            |start| Self { address: address.plus_bytes(start), bytes: step.min(total - start) };
        (0..total).step_by(step).map(piece).collect()
    }
}

/// Slots that no thread holds, the longest idle first. They stay for the life of the process.
#[derive(Default)]
pub(super) struct Ring(Mutex<VecDeque<Slot>>);

struct Slot {
    memory: &'static mut [u8],
    /// The end of the last copy to or from the slot.
    busy_until: Option<Event>,
}

impl Stream {
    fn new_slot(&self) -> Result<Slot> {
        self.bound()?;
        // SAFETY: the allocation has this size, is zeroed before use, and is never freed.
        let memory = unsafe {
            let memory = result::malloc_host(SLOT_BYTES, CU_MEMHOSTALLOC_DEVICEMAP)
                .or_device_error()?
                .cast::<u8>();
            memory.write_bytes(0, SLOT_BYTES);
            std::slice::from_raw_parts_mut(memory, SLOT_BYTES)
        };
        Ok(Slot { memory, busy_until: None })
    }

    /// Pins the ring's first slots ahead of their use.
    pub fn pin_slots(&self) -> Result<()> {
        let ring = &self.gpu().ring.0;
        let lacking = IDLE_SLOTS.saturating_sub(lock(ring).len());
        (0..lacking).try_for_each(|_| self.new_slot().map(|slot| lock(ring).push_front(slot)))
    }

    /// Runs `copy` with a slot that the device has finished with.
    fn with_slot(&self, copy: impl FnOnce(&mut Slot) -> Result<()>) -> Result<()> {
        let ring = &self.gpu().ring.0;
        let idle = {
            let mut ring = lock(ring);
            let ready = ring
                .front()
                .is_some_and(|slot| slot.busy_until.as_ref().is_none_or(Event::has_passed));
            if ready || ring.len() >= IDLE_SLOTS { ring.pop_front() } else { None }
        };
        let mut slot = idle.map_or_else(|| self.new_slot(), Ok)?;
        let done = slot
            .busy_until
            .take()
            .map_or(Ok(()), |event| event.wait())
            .and_then(|()| copy(&mut slot));
        lock(ring).push_back(slot);
        done
    }

    /// Enqueues copies to `pieces`, whose bytes `fill(piece's position, out)` makes, on several threads.
    ///
    /// # Safety
    /// Each piece must lie in a buffer that is freed only after the copy, in this stream's order.
    pub unsafe fn upload_pieces(
        &self,
        pieces: &[Piece],
        fill: impl Fn(usize, &mut [u8]) + Sync,
    ) -> Result<()> {
        self.through_slots(pieces.len(), |position, slot, address| {
            let Piece { address: to, bytes } = pieces[position];
            fill(position, &mut slot[..bytes]);
            // SAFETY: the caller's promise, and the slot stays as it is until the copy has ended.
            unsafe { self.copy(to, address, bytes) }
        })
    }

    /// Calls `send(position, a slot, its address)` so many times, on several threads. It fills the slot,
    /// which is not written again before the work that it has enqueued here has ended.
    pub fn through_slots(
        &self,
        count: usize,
        send: impl Fn(usize, &mut [u8], Address) -> Result<()> + Sync,
    ) -> Result<()> {
        let send = |position| {
            self.with_slot(|slot| {
                let address = Address(slot.memory.as_ptr() as u64);
                send(position, slot.memory, address)?;
                slot.busy_until = Some(self.mark()?);
                Ok(())
            })
        };
        try_map(0..count, count > 1, send).map(drop)
    }

    /// Waits for the stream, and fills `out` from `address`, on several threads.
    ///
    /// # Safety
    /// `out.len()` elements at `address` must lie in a live buffer.
    pub(super) unsafe fn download<T: Pod + Send>(
        &self,
        address: Address,
        out: &mut [T],
    ) -> Result<()> {
        self.synchronize()?;
        let pieces = Piece::split::<T>(address, out.len());
        let is_large = pieces.len() > 1;
        let download = |(out, piece): (&mut [T], Piece)| {
            self.with_slot(|slot| {
                let bytes = &mut slot.memory[..piece.bytes];
                // SAFETY: the caller's promise; the slot is read only after the copy has ended.
                unsafe {
                    self.copy(Address(bytes.as_mut_ptr() as u64), piece.address, piece.bytes)
                }?;
                self.mark()?.wait()?;
                bytemuck::cast_slice_mut(out).copy_from_slice(bytes);
                Ok(())
            })
        };
        try_map(out.chunks_mut(Piece::capacity::<T>()).zip(pieces), is_large, download).map(drop)
    }
}
