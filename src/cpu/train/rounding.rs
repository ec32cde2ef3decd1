//! The start of a tree: drawing its rows, and rounding their gradients to integers.

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use rayon::prelude::*;

use super::gradients::{BLOCK_ROWS, ROW_CYCLES, TALLIES};
use super::page::{self, Page, Row, Segment};
use crate::backend::rules::rounding::{Exponents, RoundedPair, Scale, Sums};
use crate::backend::rules::sampling::Magnitudes;
use crate::backend::train::TreeTask;
use crate::collective::Communicator;
use crate::error::Result;
use crate::labels::subset::RowUse;
use crate::numeric::simd::vectorised;
use crate::objective::rows::GradientPair;
use crate::parallel;
use crate::params::tree::GradientBits;

/// `gradients`, with none for the rows that are not learned from.
fn training_gradients<'a>(
    gradients: &'a [GradientPair],
    uses: &'a [u8],
) -> impl Iterator<Item = GradientPair> {
    let pairs = gradients.iter().zip(uses);
    pairs.map(
        |(&pair, &used)| if used == RowUse::Learn as u8 { pair } else { GradientPair::default() },
    )
}

pub(super) fn magnitudes(pages: &[Page], output: usize) -> Box<Magnitudes> {
    let count = |mut all: Box<Magnitudes>, page: &Page| {
        let gradients = &page.gradients[page.output(output)];
        training_gradients(gradients, &page.uses).for_each(|pair| all.count(pair));
        all
    };
    pages.par_iter().fold(bytemuck::zeroed_box, count).reduce(
        bytemuck::zeroed_box,
        |mut all, part| {
            all.merge(&part);
            all
        },
    )
}

/// Rounds the gradients of the tree's rows and puts every row in the root. Gives the root's sums.
pub(super) fn round(
    pages: &mut [Page],
    task: &TreeTask,
    bits: GradientBits,
    communicator: &Communicator,
) -> Result<(Scale, Sums)> {
    let cycles = ROW_CYCLES * page::rows(pages);
    // If some rows drop out, the gradients as drawn wait in `rounded`.
    let takes_all = |page: &Page| task.rows.takes_all() && page.learns_all;
    let draw = |page: &mut Page| {
        let gradients = &page.gradients[page.output(task.output)];
        if takes_all(page) {
            return exponents(gradients);
        }
        let drawn: &mut [GradientPair] = cast_slice_mut(&mut page.rounded);
        let pairs = drawn.iter_mut().zip(training_gradients(gradients, &page.uses));
        match task.rows.takes_all() {
            true => pairs.for_each(|(drawn, pair)| *drawn = pair),
            false => (pairs.zip(&*page.keys))
                .for_each(|((drawn, pair), &key)| *drawn = task.rows.apply(pair, key)),
        }
        exponents(drawn)
    };
    let parts = parallel::map(&mut *pages, cycles, draw).into_iter();
    let mut counted = [parts.fold(Exponents::zeroed(), Exponents::merged)];
    communicator.all_reduce_sum(&mut counted)?;
    let scale = Scale::choose(&counted[0], bits);

    let round_page = |page: &mut Page| {
        let (output, takes_all) = (page.output(task.output), takes_all(page));
        let (mut sum, mut active) = (Sums::ZERO, 0);
        let mut drawn = [GradientPair::default(); BLOCK_ROWS];
        let blocks = page.gradients[output].chunks(BLOCK_ROWS);
        for (mut pairs, rounded) in blocks.zip(page.rounded.chunks_mut(BLOCK_ROWS)) {
            if !takes_all {
                drawn[..rounded.len()].copy_from_slice(cast_slice(rounded));
                pairs = &drawn[..rounded.len()];
            }
            let block = round_block(pairs, &scale, rounded);
            (sum, active) = (sum + block.0, active + block.1);
        }
        order_rows(&page.rounded, active, &mut page.order);
        page.segments.clear();
        page.segments.push(Segment { start: 0, active: active as u32, end: page.rows() as u32 });
        sum
    };
    let mut sum = [parallel::map(pages, cycles, round_page).into_iter().sum()];
    communicator.all_reduce_sum(&mut sum).map(|()| (scale, sum[0]))
}

fn exponents(pairs: &[GradientPair]) -> Exponents {
    let mut tallies = [Exponents::zeroed(); TALLIES];
    let (blocks, rest) = pairs.as_chunks::<TALLIES>();
    for block in blocks {
        tallies.iter_mut().zip(block).for_each(|(tally, &pair)| tally.count(pair));
    }
    rest.iter().for_each(|&pair| tallies[0].count(pair));
    tallies.into_iter().fold(Exponents::zeroed(), Exponents::merged)
}

vectorised!(
    /// Gives the sum of the rounded pairs, and how many are not zero.
    fn round_block(
        pairs: &[GradientPair],
        scale: &Scale,
        rounded: &mut [RoundedPair],
    ) -> (Sums, usize) {
        let round = scale.rounder();
        let (mut g, mut h, mut active) = (0_i64, 0_i64, 0_u32);
        for (rounded, &pair) in rounded.iter_mut().zip(pairs) {
            let pair = round(pair);
            *rounded = pair;
            (g, h) = (g.wrapping_add(pair.g.into()), h.wrapping_add(pair.h.into()));
            active = active.wrapping_add(u32::from(pair.g as u32 | pair.h != 0));
        }
        (Sums { g, h }, active as usize)
    }
);

/// Puts the `active` rows that have a gradient before the others.
fn order_rows(rounded: &[RoundedPair], active: usize, order: &mut [Row]) {
    if active == order.len() {
        return order.iter_mut().enumerate().for_each(|(row, place)| *place = row as Row);
    }
    let mut seen = 0;
    for (row, pair) in rounded.iter().enumerate() {
        let is_active = pair.g as u32 | pair.h != 0;
        order[std::hint::select_unpredictable(is_active, seen, active + row - seen)] = row as Row;
        seen += usize::from(is_active);
    }
}
