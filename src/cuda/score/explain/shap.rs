//! SHAP values and interactions.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::{Sums, THREADS};
use crate::cuda::runtime::{Buffer, Grid, Kernel, Program, Stream};
use crate::cuda::score::codes::DeviceCodes;
use crate::error::Result;
use crate::score::forest::Forest;
use crate::score::shap::pairs::FeaturePairs;
use crate::score::shap::walks::{Fork, Pass, SHORT_HEIGHT, Walks};

/// A block keeps its rows' codes and sums in shared memory if they take no more than this.
const TILE_BYTES: usize = 44 << 10;

/// A block walks at least this many forks, and more if there would be over [`MOST_GROUPS`] groups.
/// Groups round their sums, so they must depend on the model alone.
const GROUP_FORKS: usize = 1024;
const MOST_GROUPS: usize = 4096;

/// The macros of shap.cu.
pub(super) struct Variant {
    pub depth: usize,
    pub tiled: bool,
    pub categories: bool,
    pub pairs: bool,
}

impl Variant {
    pub fn program(&self) -> Program {
        let depth = match self.depth {
            ..=SHORT_HEIGHT => self.depth.next_multiple_of(2).max(6),
            _ => self.depth.next_power_of_two(),
        };
        Program::new("shap.cu")
            .define("DEPTH", depth)
            .define("TILED", u8::from(self.tiled))
            .define("CATEGORIES", self.categories)
            .define("PAIRS", u8::from(self.pairs))
    }
}

/// The passes that one block makes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Group {
    /// The passes' output, as a position among the explained ones.
    output: u32,
    first_pass: u32,
    end_pass: u32,
}

pub(super) struct Shap {
    forks: Buffer<Fork>,
    sets: Buffer<u32>,
    passes: Buffer<Pass>,
    groups: Buffer<Group>,
    links: Buffer<u32>,
    link_starts: Buffer<u32>,
    taylor: bool,
    kernel: Kernel,
    tile_bytes: usize,
}

impl Shap {
    /// Uploads the walks of the explained outputs. For interactions, `pairs` also says whether they are
    /// Shapley-Taylor's.
    pub fn new(
        stream: &Stream,
        forest: &Forest,
        walks: &Walks,
        pairs: Option<(&FeaturePairs, bool)>,
        outputs: Range<usize>,
    ) -> Result<Self> {
        let coding = &forest.coding;
        let tile_bytes = THREADS * (2 * coding.slots.len() + 4 * coding.features.len());
        let variant = Variant {
            depth: forest.depth(),
            tiled: pairs.is_none() && tile_bytes <= TILE_BYTES,
            categories: forest.has_categories(),
            pairs: pairs.is_some(),
        };
        let (passes, groups) = group(walks, outputs);
        Ok(Self {
            forks: stream.upload(&walks.forks)?,
            sets: stream.upload(&walks.sets)?,
            passes: stream.upload(&passes)?,
            groups: stream.upload(&groups)?,
            links: stream.upload(pairs.map_or(&[][..], |(pairs, _)| &pairs.links))?,
            link_starts: stream.upload(pairs.map_or(&[][..], |(pairs, _)| &pairs.starts))?,
            taylor: pairs.is_some_and(|(_, taylor)| taylor),
            kernel: stream.gpu().kernel(&variant.program(), "shap")?,
            tile_bytes: if variant.tiled { tile_bytes } else { 0 },
        })
    }

    pub fn add_up(&self, stream: &Stream, codes: &DeviceCodes, sums: Sums) -> Result<()> {
        let walks = [
            self.forks.address(),
            self.sets.address(),
            self.passes.address(),
            self.groups.address(),
            self.links.address(),
            self.link_starts.address(),
        ];
        // SAFETY: `codes` and `sums` have these walks' slots, cells and outputs, for the same rows.
        unsafe {
            stream.launch(
                self.kernel,
                Grid::covering(codes.rows, THREADS).y(self.groups.len()).shared(self.tile_bytes),
                &[&walks, &u32::from(self.taylor), &codes.address(), &(codes.slots as u32), &sums],
            )
        }
    }
}

fn group(walks: &Walks, outputs: Range<usize>) -> (Vec<Pass>, Vec<Group>) {
    let enough = GROUP_FORKS.max(walks.visits(0..walks.passes.len()) / MOST_GROUPS);
    let (mut all, mut groups) = (Vec::new(), Vec::<Group>::new());
    for (passes, output) in walks.passes[outputs].iter().zip(0..) {
        let mut forks = enough;
        for pass in passes {
            let position = all.len() as u32;
            match groups.last_mut().filter(|_| forks < enough) {
                Some(group) => group.end_pass += 1,
                None => {
                    groups.push(Group { output, first_pass: position, end_pass: position + 1 });
                    forks = 0;
                }
            }
            forks += pass.forks();
            all.push(*pass);
        }
    }
    (all, groups)
}

#[cfg(test)]
crate::shared_with_kernels! { "shap.cu";
    struct Group { output, first_pass, end_pass }
}
