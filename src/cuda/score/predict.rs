//! Following each row's own path through the trees.

use bytemuck::{Pod, Zeroable};

use super::codes::DeviceCodes;
use crate::backend::floats::Floats;
use crate::backend::score::{RequestedScores, ScoreJob, Scores};
use crate::cuda::runtime::{Address, Buffer, Grid, Kernel, Program, Stream};
use crate::error::Result;
use crate::objective::Link;
use crate::score::forest::{Forest, Root, Step};

const THREADS: usize = 256;

/// A block keeps its rows' codes in shared memory if they take no more than this.
const TILE_BYTES: usize = 32 << 10;

pub(super) fn program(tiled: bool, categories: bool) -> Program {
    Program::new("predict.cu").define("TILED", u8::from(tiled)).define("CATEGORIES", categories)
}

pub(super) struct DeviceForest {
    roots: Buffer<Root>,
    starts: Buffer<u32>,
    steps: Buffer<Step>,
    values: Buffer<f32>,
    set_starts: Buffer<u32>,
    sets: Buffer<u32>,
}

/// The addresses of a forest's arrays on the card: `Forest` in forest.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct ForestArgument([Address; 6]);

impl DeviceForest {
    pub fn new(stream: &Stream, forest: &Forest) -> Result<Self> {
        Ok(Self {
            roots: stream.upload(&forest.roots)?,
            starts: stream.upload(&forest.starts)?,
            steps: stream.upload(&forest.steps)?,
            values: stream.upload(&forest.values)?,
            set_starts: stream.upload(if forest.has_categories() {
                &forest.set_starts
            } else {
                &[]
            })?,
            sets: stream.upload(&forest.sets)?,
        })
    }

    pub fn argument(&self) -> ForestArgument {
        ForestArgument([
            self.roots.address(),
            self.starts.address(),
            self.steps.address(),
            self.values.address(),
            self.set_starts.address(),
            self.sets.address(),
        ])
    }
}

/// The fields of [`Scores`] that routing fills.
pub(super) struct Routed {
    pub raw: Option<Buffer<f64>>,
    linked: bool,
    leaves: Option<Buffer<i32>>,
}

pub(super) struct Predictor {
    forest: DeviceForest,
    intercepts: Buffer<f64>,
    /// Each node's id in its tree. Empty unless leaves are wanted.
    ids: Buffer<i32>,
    kernel: Kernel,
    tile_bytes: usize,
}

impl Predictor {
    pub fn new(stream: &Stream, job: &ScoreJob, leaves: bool) -> Result<Self> {
        let forest = &*job.forest;
        let tile_bytes = forest.coding.slots.len() * THREADS * size_of::<u16>();
        let tiled = tile_bytes <= TILE_BYTES;
        Ok(Self {
            forest: DeviceForest::new(stream, forest)?,
            intercepts: stream.upload(&job.intercepts)?,
            ids: stream.upload(if leaves { &forest.ids } else { &[] })?,
            kernel: stream.gpu().kernel(&program(tiled, forest.has_categories()), "predict")?,
            tile_bytes: if tiled { tile_bytes } else { 0 },
        })
    }

    pub fn predict(
        &self,
        stream: &Stream,
        codes: &DeviceCodes,
        offsets: Option<&[f64]>,
        wanted: &RequestedScores,
        scores: &mut Scores,
    ) -> Result<()> {
        let Routed { raw, linked, leaves } = self.route(stream, codes, offsets, wanted)?;
        scores.linked = linked;
        if let Some(raw) = raw {
            scores.raw = Floats::zeros(raw.len());
            raw.fetch_into(&mut scores.raw)?;
        }
        scores.leaves = leaves.map_or(Ok(Vec::new()), |leaves| leaves.fetch())?;
        Ok(())
    }

    /// Enqueues the work, and leaves its results on the card.
    pub fn route(
        &self,
        stream: &Stream,
        codes: &DeviceCodes,
        offsets: Option<&[f64]>,
        wanted: &RequestedScores,
    ) -> Result<Routed> {
        let (rows, outputs, trees) = (codes.rows, self.intercepts.len(), self.forest.roots.len());
        assert!(
            !wanted.leaves || self.ids.len() == self.forest.steps.len(),
            "the ids are not uploaded"
        );
        let offsets = offsets.map(|offsets| stream.send(&offsets[..rows])).transpose()?;
        let raw = wanted.raw.then(|| stream.alloc::<f64>(rows * outputs)).transpose()?;
        let leaves = wanted.leaves.then(|| stream.alloc::<i32>(rows * trees)).transpose()?;
        let link = wanted.link.filter(|link| matches!(link, Link::Sigmoid | Link::Exp));
        // SAFETY: the codes are those of this forest's slots, and each other buffer is null or has
        // the size that the kernel describes.
        unsafe {
            stream.launch(
                self.kernel,
                Grid::covering(rows, THREADS).y(outputs).shared(self.tile_bytes),
                &[
                    &self.forest.argument(),
                    &self.intercepts.address(),
                    &self.ids.address(),
                    &codes.address(),
                    &(codes.slots as u32),
                    &(rows as u32),
                    &(link.unwrap_or(Link::Identity) as u32),
                    &offsets.as_ref().map_or(Address::NULL, Buffer::address),
                    &raw.as_ref().map_or(Address::NULL, Buffer::address),
                    &leaves.as_ref().map_or(Address::NULL, Buffer::address),
                ],
            )
        }?;
        Ok(Routed { raw, linked: link.is_some(), leaves })
    }
}

#[cfg(test)]
crate::shared_with_kernels! { "predict.cu";
    const size_of::<ForestArgument>() => "sizeof(Forest)";
    const THREADS => "THREADS";
    const Link::Sigmoid => "SIGMOID";
    const Link::Exp => "EXP";
}
