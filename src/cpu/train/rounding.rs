//! The start of a tree: drawing its rows, and rounding their gradients to integers.

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use rayon::prelude::*;

use super::gradients::{BLOCK_ROWS, ROW_CYCLES, TALLIES};
use super::page::{self, Page, Row, Segment};
use crate::backend::rules::rounding::{Exponents, RoundedPair, Scale, Spread, Sums};
use crate::backend::rules::sampling::{Magnitudes, RowDraw};
use crate::backend::rules::split::GrowRules;
use crate::backend::train::TreeTask;
use crate::collective::Communicator;
use crate::error::Result;
use crate::labels::subset::RowUse;
use crate::numeric::simd::vectorised;
use crate::objective::rows::GradientPair;
use crate::parallel;

/// `gradients`, with none for the rows that are not learned from.
#[inline(always)]
fn training_gradients<'a>(
    gradients: &'a [GradientPair],
    uses: &'a [u8],
) -> impl Iterator<Item = GradientPair> {
    let pairs = gradients.iter().zip(uses);
    pairs.map(|(&pair, &used)| {
        let mask = u64::from(used != RowUse::Learn as u8).wrapping_sub(1);
        bytemuck::cast(bytemuck::cast::<_, u64>(pair) & mask)
    })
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
    rules: &GrowRules,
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
        draw_rows(gradients, &page.uses, task.rows, &page.keys, drawn);
        exponents(drawn)
    };
    let parts = parallel::map(&mut *pages, cycles, draw).into_iter();
    let mut counted = [parts.fold(Exponents::zeroed(), Exponents::merged)];
    communicator.all_reduce_sum(&mut counted)?;
    let scale = Scale::choose(&counted[0], rules.gradient_bits);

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
    let mut sum = [parallel::map(&mut *pages, cycles, round_page).into_iter().sum()];
    communicator.all_reduce_sum(&mut sum)?;
    if !rules.needs_spread {
        return Ok((scale, sum[0]));
    }
    let of_page = |page: &mut Page| spread(&page.rounded, scale.bits);
    let parts = parallel::map(pages, cycles / 4, of_page).into_iter();
    let mut all = [parts.fold(Spread::default(), Spread::merged)];
    communicator.all_reduce_sum(&mut all).map(|()| (scale.measured(sum[0], all[0]), sum[0]))
}

vectorised!(
    /// The spread of pairs that were rounded to `bits`.
    fn spread(rounded: &[RoundedPair], bits: u32) -> Spread {
        let mut spread = Spread::default();
        for &pair in rounded {
            spread.count(pair, bits);
        }
        spread
    }
);

vectorised!(
    /// Fills `drawn` with what each row gives the tree.
    fn draw_rows(
        gradients: &[GradientPair],
        uses: &[u8],
        draw: RowDraw,
        keys: &[u64],
        drawn: &mut [GradientPair],
    ) {
        for (drawn, pair) in drawn.iter_mut().zip(training_gradients(gradients, uses)) {
            *drawn = pair;
        }
        if draw.certain_from > 0.0 {
            drawn.iter_mut().zip(keys).for_each(|(pair, &key)| *pair = draw.apply(*pair, key));
        } else if !draw.takes_all() {
            let uniform = RowDraw { certain_from: 0.0, ..draw };
            for (pair, &key) in drawn.iter_mut().zip(keys) {
                *pair = uniform.apply(*pair, key);
            }
        }
    }
);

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
