//! Taking one row through the trees, by the plan in [`crate::score::blocked`].

use crate::numeric::simd::{prefetch, vectorised};
use crate::score::blocked::{Block, LEVELS, WAYS};
use crate::score::forest::Forest;

/// How many trees go down a block at a time, so that their loads overlap.
const TREES_TOGETHER: usize = 64;

/// The scratch space that [`add_leaves`] takes. A block may read a bit even if no tree splits.
pub(crate) fn answers(forest: &Forest) -> Vec<u64> {
    vec![0; forest.blocked().words().max(1)]
}

vectorised!(
    /// Adds the leaves of one row, whose `codes` are by slot, to each output's score.
    pub(crate) fn add_leaves(
        forest: &Forest,
        codes: &[u16],
        answers: &mut [u64],
        scores: &mut [f64],
    ) {
        let blocked = forest.blocked();
        blocked.answer(codes, answers);
        let mut ends = [0; TREES_TOGETHER];
        for (output, score) in scores.iter_mut().enumerate() {
            let (trees, mut sum) = (forest.trees_of(output), *score);
            for first in trees.clone().step_by(TREES_TOGETHER) {
                let count = TREES_TOGETHER.min(trees.end - first);
                descend(&blocked.blocks, answers, first, &mut ends, count);
                ends[..count].iter().for_each(|&leaf| sum += f64::from(f32::from_bits(leaf)));
            }
            *score = sum;
        }
    }
);

/// Finds the leaves of `count` trees from `first` on.
#[inline(always)]
fn descend(
    blocks: &[Block],
    answers: &[u64],
    first: usize,
    ends: &mut [u32; TREES_TOGETHER],
    mut count: usize,
) {
    let lines: &[[u32; WAYS]] = bytemuck::cast_slice(blocks);
    let mut open: [u8; TREES_TOGETHER] = std::array::from_fn(|tree| tree as u8);
    *ends = open.map(|tree| first as u32 + u32::from(tree));
    while count > 0 {
        let (mut still_open, mut ways) = (0, [1; TREES_TOGETHER]);
        let at: [&Block; TREES_TOGETHER] = std::array::from_fn(|place| {
            &blocks[ends[usize::from(open[place.min(count - 1)]) % TREES_TOGETHER] as usize]
        });
        for _ in 0..LEVELS {
            for (way, block) in ways.iter_mut().zip(&at).take(count) {
                let test = block.tests[*way % WAYS] as usize;
                *way = 2 * *way + (answers[test / 64] >> (test % 64) & 1) as usize;
            }
        }
        for place in 0..count.min(TREES_TOGETHER) {
            let tree = usize::from(open[place]) % TREES_TOGETHER;
            let (block, way) = (at[place], ways[place] % WAYS + WAYS);
            let (end, goes_on) = (block.ends[way - WAYS], block.tests[0] >> (way - WAYS) & 1);
            let next = (end * goes_on) as usize * 2;
            (next..next + 2).for_each(|line| prefetch(lines, line));
            (ends[tree], open[still_open % TREES_TOGETHER]) = (end, tree as u8);
            still_open += goes_on as usize;
        }
        count = still_open;
    }
}
