//! Memory for a chunk's results.

use std::ops::{Deref, DerefMut};

use arrow::buffer::{Buffer, ScalarBuffer};
use memmap2::MmapMut;

use crate::parallel::vectors::HUGE_PAGE_BYTES;

/// Numbers that become an Arrow buffer without a copy. A card delivers results faster than small
/// pages can be faulted in, so large arrays ask for huge ones.
#[derive(Debug)]
pub(crate) enum Floats {
    Heap(Vec<f64>),
    Mapped { map: MmapMut, start: usize, len: usize },
}

impl Floats {
    pub fn zeros(len: usize) -> Self {
        let large = len * size_of::<f64>() >= HUGE_PAGE_BYTES / 2;
        large.then(|| Self::mapped(len)).flatten().unwrap_or_else(|| Self::Heap(vec![0.0; len]))
    }

    /// Zeros whose pages are faulted in now, while the card computes what will replace them.
    pub fn faulted_in(len: usize) -> Self {
        const SMALL_PAGE_BYTES: usize = 4096;
        let mut floats = Self::zeros(len);
        let firsts = floats.iter_mut().step_by(SMALL_PAGE_BYTES / size_of::<f64>());
        firsts.for_each(|first| *first = std::hint::black_box(0.0));
        floats
    }

    fn mapped(len: usize) -> Option<Self> {
        let bytes = (len * size_of::<f64>()).next_multiple_of(HUGE_PAGE_BYTES);
        // The spare page lets the numbers start on a boundary, and is never touched.
        let map = MmapMut::map_anon(bytes + HUGE_PAGE_BYTES).ok()?;
        #[cfg(target_os = "linux")]
        map.advise(memmap2::Advice::HugePage).ok()?;
        let address = map.as_ptr().addr();
        let start = (address.next_multiple_of(HUGE_PAGE_BYTES) - address) / size_of::<f64>();
        Some(Self::Mapped { map, start, len })
    }
}

impl Default for Floats {
    fn default() -> Self {
        Self::Heap(Vec::new())
    }
}

impl Deref for Floats {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        match self {
            Self::Heap(values) => values,
            Self::Mapped { map, start, len } => &bytemuck::cast_slice(map)[*start..][..*len],
        }
    }
}

impl DerefMut for Floats {
    fn deref_mut(&mut self) -> &mut [f64] {
        match self {
            Self::Heap(values) => values,
            Self::Mapped { map, start, len } => {
                &mut bytemuck::cast_slice_mut(map)[*start..][..*len]
            }
        }
    }
}

impl From<Floats> for ScalarBuffer<f64> {
    fn from(floats: Floats) -> Self {
        match floats {
            Floats::Heap(values) => values.into(),
            Floats::Mapped { map, start, len } => {
                Self::new(Buffer::from(bytes::Bytes::from_owner(map)), start, len)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_reach_arrow_at_any_size() {
        for len in [1, HUGE_PAGE_BYTES / 8, HUGE_PAGE_BYTES / 8 + 1] {
            let mut floats = Floats::zeros(len);
            floats[len - 1] = 1.5;
            let buffer = ScalarBuffer::from(floats);
            assert_eq!((buffer.len(), buffer[len - 1], buffer.iter().sum()), (len, 1.5, 1.5));
        }
    }
}
