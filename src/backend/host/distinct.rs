//! A column's distinct values. If they are few, the sketch's passes count them and not the rows.

use std::ops::Range;

use rayon::prelude::*;

use super::sketch::{TASK_ROWS, each_block, each_present};
use crate::backend::train::TrainingData;
use crate::data::column::Column;
use crate::data::layout::page_ranges;
use crate::data::sketch::WeightUnits;

/// A tally gives up once a quarter of its slots are taken, since collisions then cost more than it saves.
const MOST_SLOTS: usize = 1 << 15;

/// There is a slot for so many rows, and fewer rows than the other are not worth a table.
const ROWS_PER_SLOT: usize = 4;
const LEAST_ROWS: usize = 1 << 12;

/// The values that are present, with their weights. A value may come more than once.
pub(crate) fn distinct(
    data: &TrainingData,
    column: &Column,
    units: WeightUnits,
) -> Option<(Vec<f64>, Vec<u64>)> {
    (data.sketched_rows >= LEAST_ROWS).then_some(())?;
    let tasks = page_ranges(data.sketched_rows, TASK_ROWS).into_par_iter();
    let parts: Option<Vec<_>> = tasks.map(|rows| tally(data, column, units, rows)).collect();
    Some(parts?.into_iter().flatten().map(|[bits, weight]| (f64::from_bits(bits), weight)).unzip())
}

/// Each value's bits, and its weight.
fn tally(
    data: &TrainingData,
    column: &Column,
    units: WeightUnits,
    rows: Range<usize>,
) -> Option<Vec<[u64; 2]>> {
    let size = (rows.len() / ROWS_PER_SLOT).next_power_of_two().clamp(1 << 10, MOST_SLOTS);
    let (mut slots, mut room) = (bytemuck::zeroed_vec::<[u64; 2]>(size), size / 4);
    let shift = u64::BITS - size.ilog2();
    each_block(column, rows, |start, values| {
        let mut is_full = false;
        each_present(values, |row| {
            let weight = data.weights.map_or(1, |weights| units.of(weights[start + row]));
            let bits = values[row].to_bits();
            // A float's low bits are mostly zeros, and a product mixes only upwards.
            let mut place =
                ((bits ^ bits >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> shift) as usize;
            loop {
                let slot = &mut slots[place];
                if slot[1] == 0 {
                    is_full |= room == 0;
                    if is_full {
                        return;
                    }
                    (slot[0], room) = (bits, room - 1);
                }
                if slot[0] == bits {
                    return slot[1] += weight;
                }
                place = (place + 1) & (size - 1);
            }
        });
        (!is_full).then_some(())
    })?;
    slots.retain(|[_, weight]| *weight > 0);
    slots.shrink_to_fit();
    Some(slots)
}
