//! Counting values for the sketches: kernels/cuda/sketch.cu.

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

use crate::backend::train::TrainingData;
use crate::cuda::matrix::RawColumn;
use crate::cuda::raw::RawColumns;
use crate::cuda::runtime::{Address, Buffer, Grid, Kernel, Program, Stream};
use crate::data::layout::QuantisedFeature;
use crate::data::probe::{BUCKETS, KeyRange, RANGES};
use crate::data::sketch::{Bucket, Sketch, WeightUnits};
use crate::error::Result;

const THREADS: usize = 512;

/// A block counts at least this many rows, to pay for adding up its buckets.
const BLOCK_ROWS: usize = 1 << 15;

/// The most probes in one launch.
const PROBES: usize = 1024;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Probe {
    column: RawColumn,
    first_range: u32,
    ranges: u32,
}

pub(super) fn program() -> Program {
    Program::new("sketch.cu")
}

pub(super) struct Sketcher<'a> {
    stream: &'a Stream,
    data: &'a TrainingData<'a>,
    units: WeightUnits,
    kernel: Kernel,
    weights: Address,
    most_probes: usize,
    /// Kept between passes, since fresh memory is slow to touch.
    counted: Vec<Bucket>,
}

impl<'a> Sketcher<'a> {
    /// The buckets may take `room` bytes.
    pub fn new(
        stream: &'a Stream,
        data: &'a TrainingData,
        units: WeightUnits,
        weights: Option<&Buffer<f32>>,
        room: usize,
    ) -> Result<Self> {
        let kernel = stream.gpu().kernel(&program(), "count_buckets")?;
        let weights = weights.map_or(Address::NULL, Buffer::address);
        let most_probes = (room / size_of::<[Bucket; BUCKETS]>()).clamp(1, PROBES);
        Ok(Self { stream, data, units, kernel, weights, most_probes, counted: Vec::new() })
    }

    /// Sketches `features`, whose values are `raw`.
    pub fn sketch(
        &mut self,
        features: &[usize],
        raw: &RawColumns,
    ) -> Result<Vec<QuantisedFeature>> {
        let (data, units) = (self.data, self.units);
        let mut sketches: Vec<_> =
            features.iter().map(|&feature| data.new_sketch(feature)).collect();
        loop {
            data.cancel.check()?;
            let mut room = self.most_probes as isize;
            let open =
                sketches.iter_mut().enumerate().filter(|(_, sketch)| !sketch.probes().is_empty());
            let open: Vec<_> = open
                .take_while(|(_, sketch)| {
                    room -= sketch.probes().len() as isize;
                    room + sketch.probes().len() as isize > 0
                })
                .collect();
            if open.is_empty() {
                break;
            }
            self.refine(open, raw)?;
        }
        let finish = |(sketch, &feature)| data.quantised(feature, sketch, units);
        Ok(sketches.into_par_iter().zip(features).with_min_len(8).map(finish).collect())
    }

    /// One pass for each of `sketches`, which come with the positions of their columns.
    fn refine(&mut self, sketches: Vec<(usize, &mut Sketch)>, raw: &RawColumns) -> Result<()> {
        let (mut probes, mut ranges, mut firsts) = (Vec::new(), Vec::new(), Vec::new());
        for (column, sketch) in &sketches {
            firsts.push(probes.len() * BUCKETS);
            for probe in sketch.probes() {
                probes.push(Probe {
                    column: raw.column(*column),
                    first_range: ranges.len() as u32,
                    ranges: probe.len() as u32,
                });
                ranges.extend_from_slice(probe);
            }
        }
        let (stream, rows) = (self.stream, self.data.sketched_rows);
        let (probes, ranges) = (stream.upload(&probes)?, stream.upload(&ranges)?);
        let buckets = stream.zeros::<Bucket>(probes.len() * BUCKETS)?;
        let shares = (16 * stream.gpu().multiprocessors)
            .div_ceil(probes.len())
            .min(rows.div_ceil(BLOCK_ROWS));
        let shared = size_of::<[Bucket; BUCKETS]>() + size_of::<[KeyRange; RANGES]>();
        let grid = Grid::new(probes.len(), THREADS).y(shares).shared(shared);

        // SAFETY: as the kernel declares; every column and the weights have at least `rows` values.
        unsafe {
            stream.launch(
                self.kernel,
                grid,
                &[
                    &probes.address(),
                    &ranges.address(),
                    &(rows as u32),
                    &self.weights,
                    &self.units.per_weight,
                    &buckets.address(),
                ],
            )
        }?;
        if self.counted.len() < buckets.len() {
            self.counted = bytemuck::zeroed_vec(buckets.len());
        }
        buckets.read(0, &mut self.counted[..buckets.len()])?;
        let sketches = sketches.into_par_iter().zip(firsts).with_min_len(8);
        sketches.for_each(|((_, sketch), first)| sketch.absorb(&self.counted[first..]));
        Ok(())
    }
}

#[cfg(test)]
crate::shared_with_kernels! { "sketch.cu";
    struct Probe { column, first_range, ranges }
    const THREADS => "THREADS";
}
