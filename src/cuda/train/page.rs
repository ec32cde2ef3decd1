//! A page: some rows, and all that training keeps about them, on the card, in pinned host memory
//! or on disk.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use crate::backend::host::sparse_bins::SparseBins;
use crate::backend::train::TrainingData;
use crate::cuda::raw::RawColumns;
use crate::cuda::runtime::{Address, Buffer, MemoryKind, Stream, Swap};
use crate::error::Result;
use crate::labels::subset::RowUse;
use crate::memory::Memory;
use crate::objective::rows::GradientPair;

/// Arrays are padded to a multiple of this many rows, so that the kernels' tiles are whole.
pub(super) const TILE_ROWS: usize = 4096;

/// The columns of all pages.
pub(super) struct Columns {
    /// By feature, for the dense ones: the bytes that a row has in the columns before its own.
    pub offsets: Buffer<u32>,
}

/// Some rows. A page of the quantised data has only their bins, labels and weights.
pub(super) struct Page {
    /// A stream that allocates where the page lies.
    pub stream: Stream,
    /// The rows' positions in the input.
    pub range: Range<usize>,
    number: usize,
    /// The rows with their padding.
    pub pitch: usize,
    columns: Arc<Columns>,
    pub bins: Buffer<u8>,
    /// The offsets, features and bins of the sparse values, as bytes.
    pub sparse: Option<[Buffer<u8>; 3]>,
    /// The growing tree's one-byte bins, row by row. Only a resident page keeps them.
    pub groups: Option<Buffer<u32>>,
    labels: Option<RawColumns>,
    uppers: Option<Buffer<f64>>,
    weights: Option<Buffer<f32>>,
    uses: Option<Buffer<u8>>,
    pub keys: Option<Buffer<u64>>,
    pub margins: Buffer<f64>,
    pub gradients: Buffer<GradientPair>,
    /// The working space of each tree that grows at once.
    scratch: Vec<Scratch>,
    /// The account whose files hold the page, if it is on disk outside [`Self::with_memory`].
    pub swap: Option<Memory>,
}

struct Scratch {
    rounded: Buffer<u32>,
    nodes: Buffer<u8>,
    /// The rows to be summed. A page that streams has a list only if a level takes several visits.
    list: Option<Buffer<[u32; 2]>>,
}

/// `Page` in kernels/cuda/training.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct PageView {
    pub bins: Address,
    columns: Address,
    pub sparse: [Address; 3],
    pub groups: Address,
    labels: Address,
    uppers: Address,
    weights: Address,
    uses: Address,
    keys: Address,
    margins: Address,
    gradients: Address,
    pub high: Address,
    pub low: Address,
    nodes: Address,
    pub list: Address,
    pitch: u32,
    rows: u32,
    number: u32,
    narrow_labels: u32,
}

impl PageView {
    pub fn rows(&self) -> usize {
        self.rows as usize
    }

    pub fn pitch(&self) -> usize {
        self.pitch as usize
    }
}

impl Page {
    /// Rows with room for `bin_bytes` of bins, and nothing else.
    pub fn bare(
        stream: &Stream,
        columns: &Arc<Columns>,
        range: Range<usize>,
        bin_bytes: usize,
    ) -> Result<Self> {
        let pitch = range.len().next_multiple_of(TILE_ROWS);
        Ok(Self {
            stream: stream.clone(),
            range,
            number: 0,
            pitch,
            columns: columns.clone(),
            // Rows that stay at their node read the first column, so there always is one.
            bins: stream.alloc(pitch * bin_bytes.max(1))?,
            sparse: None,
            groups: None,
            labels: None,
            uppers: None,
            weights: None,
            uses: None,
            keys: None,
            margins: stream.alloc(0)?,
            gradients: stream.alloc(0)?,
            scratch: Vec::new(),
            swap: None,
        })
    }

    /// Makes this page `number` of `data`, with its labels and weights.
    pub fn with_rows(mut self, data: &TrainingData, number: usize) -> Result<Self> {
        let (stream, range) = (&self.stream, &self.range);
        self.number = number;
        self.labels = Some(RawColumns::upload(stream, &[data.labels], range.clone())?);
        self.uppers =
            data.uppers.map(|uppers| stream.upload(&uppers[range.clone()])).transpose()?;
        self.weights =
            data.weights.map(|weights| stream.upload(&weights[range.clone()])).transpose()?;
        Ok(self)
    }

    /// A page of the training on `stream`. It reads this page's bins, labels and weights, and has
    /// margins and gradients of its own.
    ///
    /// # Safety
    /// This page must stay as it is until all of that training's work has ended.
    pub unsafe fn for_training(
        &self,
        stream: &Stream,
        outputs: usize,
        gradients: MemoryKind,
    ) -> Result<Self> {
        let stream = stream.placed(self.stream.place());
        // SAFETY: the caller's promise.
        let (bins, sparse, labels, uppers, weights) = unsafe {
            (
                self.bins.alias(&stream),
                self.sparse.as_ref().map(|all| all.each_ref().map(|part| part.alias(&stream))),
                self.labels.as_ref().map(|labels| labels.alias(&stream)),
                self.uppers.as_ref().map(|uppers| uppers.alias(&stream)),
                self.weights.as_ref().map(|weights| weights.alias(&stream)),
            )
        };
        Ok(Self {
            range: self.range.clone(),
            number: self.number,
            pitch: self.pitch,
            columns: self.columns.clone(),
            bins,
            sparse,
            groups: None,
            labels,
            uppers,
            weights,
            uses: None,
            keys: None,
            margins: stream.zeros(self.pitch * outputs)?,
            gradients: stream.placed(gradients).zeros(self.pitch * outputs)?,
            scratch: Vec::new(),
            swap: None,
            stream,
        })
    }

    pub fn rows(&self) -> usize {
        self.range.len()
    }

    pub fn is_resident(&self) -> bool {
        self.stream.place() == MemoryKind::Device
    }

    /// The page's buffers.
    pub fn buffers(&mut self) -> impl Iterator<Item = &mut dyn Swap> {
        fn held<T>(buffer: &mut Option<Buffer<T>>) -> Option<&mut dyn Swap> {
            buffer.as_mut().map(|buffer| buffer as _)
        }
        let mut all: Vec<&mut dyn Swap> =
            vec![&mut self.bins, &mut self.margins, &mut self.gradients];
        all.extend(self.sparse.iter_mut().flatten().map(|part| part as &mut dyn Swap));
        all.extend(self.labels.as_mut().map(|labels| &mut labels.buffer as &mut dyn Swap));
        all.extend(held(&mut self.uppers));
        all.extend(held(&mut self.groups).into_iter().chain(held(&mut self.weights)));
        all.extend(held(&mut self.uses).into_iter().chain(held(&mut self.keys)));
        for Scratch { rounded, nodes, list } in &mut self.scratch {
            all.extend([rounded as &mut dyn Swap, nodes].into_iter().chain(held(list)));
        }
        all.into_iter()
    }

    pub fn set_sparse(&mut self, bins: &SparseBins) -> Result<()> {
        use bytemuck::cast_slice;
        if !bins.offsets.is_empty() {
            let upload = |bytes| self.stream.upload::<u8>(bytes);
            self.sparse = Some([
                upload(cast_slice(&bins.offsets))?,
                upload(cast_slice(&bins.features))?,
                upload(cast_slice(&bins.bins))?,
            ]);
        }
        Ok(())
    }

    /// Takes the page's part of `uses`, which covers the rows of all pages.
    pub fn set_row_uses(&mut self, uses: &[RowUse]) -> Result<()> {
        let own = bytemuck::cast_slice(&uses[self.range.clone()]);
        self.uses.insert(self.stream.zeros(self.pitch)?).write(0, own)
    }

    /// Takes the page's part of `keys`, which covers the rows of all pages.
    pub fn set_keys(&mut self, keys: &[u64]) -> Result<()> {
        self.keys.insert(self.stream.zeros(self.pitch)?).write(0, &keys[self.range.clone()])
    }

    pub fn make_scratch(&mut self, tree_streams: usize, node_bytes: usize) -> Result<()> {
        let (stream, pitch) = (&self.stream, self.pitch);
        let scratch = |_| {
            let list = self.is_resident().then(|| stream.alloc(pitch)).transpose()?;
            Ok(Scratch {
                rounded: stream.alloc(2 * pitch)?,
                nodes: stream.alloc(pitch * node_bytes)?,
                list,
            })
        };
        self.scratch = (0..tree_streams).map(scratch).collect::<Result<_>>()?;
        Ok(())
    }

    /// The page's own list, for the first tree stream, which is the only one when pages stream.
    pub fn lasting_list(&mut self) -> Result<Address> {
        self.stream.reserve(&mut self.scratch[0].list, self.pitch)
    }

    /// The page as the kernels see it, for the stages that need no scratch space.
    pub fn view(&self) -> PageView {
        let labels = self.labels.as_ref().map_or(Zeroable::zeroed(), |labels| labels.column(0));
        PageView {
            bins: self.bins.address(),
            columns: self.columns.offsets.address(),
            sparse: self
                .sparse
                .as_ref()
                .map_or([Address::NULL; 3], |parts| parts.each_ref().map(Buffer::address)),
            groups: address_of(&self.groups),
            labels: labels.values,
            uppers: address_of(&self.uppers),
            weights: address_of(&self.weights),
            uses: address_of(&self.uses),
            keys: address_of(&self.keys),
            margins: self.margins.address(),
            gradients: self.gradients.address(),
            pitch: self.pitch as u32,
            rows: self.rows() as u32,
            number: self.number as u32,
            narrow_labels: labels.is_narrow as u32,
            ..Zeroable::zeroed()
        }
    }

    /// The page as the kernels see it, for the tree that grows on `tree_stream`. A page that streams has no list in it.
    pub fn tree_view(&self, tree_stream: usize) -> PageView {
        let Scratch { rounded, nodes, list } = &self.scratch[tree_stream];
        let list = if self.is_resident() { address_of(list) } else { Address::NULL };
        PageView {
            high: rounded.address(),
            low: rounded.at(self.pitch),
            nodes: nodes.address(),
            list,
            ..self.view()
        }
    }
}

pub(super) fn address_of<T: Pod>(buffer: &Option<Buffer<T>>) -> Address {
    buffer.as_ref().map_or(Address::NULL, Buffer::address)
}

#[cfg(test)]
crate::shared_with_kernels! { "training.cuh";
    struct PageView as Page {
        bins, columns, sparse as "sparse_offsets", groups, labels, uppers, weights, uses, keys,
        margins, gradients, high, low, nodes, list, pitch, rows, number, narrow_labels,
    }
}
