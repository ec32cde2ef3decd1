//! Trees laid out for one row at a time, which mostly waits for memory.
//!
//! Every distinct test of the model has a bit, which is set if the row goes right. The row's codes give
//! all those bits at once, so a split is just a bit's position, and four levels fit one cache line.

use bytemuck::{Pod, Zeroable};

use super::codes::in_set;
use super::forest::Forest;

pub(crate) const LEVELS: usize = 4;
pub(crate) const WAYS: usize = 1 << LEVELS;

/// [`LEVELS`] levels of a tree. A leaf that comes sooner fills every end below it.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C, align(128))]
pub(crate) struct Block {
    /// The bit that each split tests, from 1, with the children of `i` at `2i` and `2i + 1`. Entry 0
    /// has a bit for each end that is a block.
    pub tests: [u32; WAYS],
    /// Where each path through the block ends: the next block, or the bits of a leaf's value.
    pub ends: [u32; WAYS],
}

/// One slot's tests. A numeric slot has two for each threshold: with missing to the right, and to the left.
#[derive(Debug, Default)]
struct SlotTests {
    first_word: usize,
    words: usize,
    /// For a categorical slot: the words of each code in turn.
    by_code: Vec<u64>,
}

#[derive(Debug)]
pub(crate) struct BlockedForest {
    /// The trees' blocks. Those at the tops of the trees come first, in the order of the forest's roots.
    pub blocks: Vec<Block>,
    /// Each slot's tests.
    tests: Vec<SlotTests>,
}

impl BlockedForest {
    pub fn new(forest: &Forest) -> Self {
        let slots = &forest.coding.slots;
        let mut categorical = vec![0_usize; slots.len()];
        let splits = forest.steps.iter().filter(|step| step.is_categorical());
        splits.for_each(|step| categorical[step.slot()] += 1);
        let mut blocked = Self { blocks: Vec::new(), tests: Vec::new() };
        for (slot, splits) in slots.iter().zip(categorical) {
            let words = if slot.is_categorical() { splits } else { 2 * slot.codes() }.div_ceil(64);
            let by_code = vec![0; words * slot.codes() * usize::from(slot.is_categorical())];
            blocked.tests.push(SlotTests { first_word: blocked.words(), words, by_code });
        }

        let mut used = vec![0; slots.len()];
        let mut tops: Vec<_> = forest.roots.iter().map(|root| root.node as usize).collect();
        while let Some(&top) = tops.get(blocked.blocks.len()) {
            let (mut block, mut nodes) = (Block::default(), [top; 2 * WAYS]);
            for place in 1..WAYS {
                let (node, step) = (nodes[place], forest.steps[nodes[place]]);
                nodes[2 * place..][..2].fill(node);
                if !step.is_leaf() {
                    block.tests[place] = blocked.add_test(forest, node, &mut used[step.slot()]);
                    nodes[2 * place] = step.left(node);
                    nodes[2 * place + 1] = step.left(node) + 1;
                }
            }
            for (way, &node) in nodes[WAYS..].iter().enumerate() {
                block.ends[way] = forest.values[node].to_bits();
                if !forest.steps[node].is_leaf() {
                    block.tests[0] |= 1 << way;
                    block.ends[way] = tops.len() as u32;
                    tops.push(node);
                }
            }
            blocked.blocks.push(block);
        }
        blocked
    }

    /// The bit of the split `node`. `used` counts its slot's categorical splits.
    fn add_test(&mut self, forest: &Forest, node: usize, used: &mut usize) -> u32 {
        let step = forest.steps[node];
        let (tests, left) = (&mut self.tests[step.slot()], step.left_codes());
        if !step.is_categorical() {
            let threshold = usize::from(left.low + left.span) - 2;
            return (64 * tests.first_word + 2 * threshold + usize::from(left.contains(0))) as u32;
        }
        for (code, words) in tests.by_code.chunks_mut(tests.words).enumerate() {
            let goes_right = !in_set(&forest.sets, forest.set_starts[node], code as u16);
            words[*used / 64] |= u64::from(goes_right) << (*used % 64);
        }
        *used += 1;
        (64 * tests.first_word + *used - 1) as u32
    }

    /// How many words hold a row's bits.
    pub fn words(&self) -> usize {
        self.tests.last().map_or(0, |tests| tests.first_word + tests.words)
    }

    /// Sets the bits of a row whose `codes` are by slot.
    #[inline(always)]
    pub fn answer(&self, codes: &[u16], answers: &mut [u64]) {
        const MISSING: u64 = 0x5555_5555_5555_5555;
        for (tests, &code) in self.tests.iter().zip(codes) {
            let words = &mut answers[tests.first_word..][..tests.words];
            if !tests.by_code.is_empty() {
                words.copy_from_slice(
                    &tests.by_code[usize::from(code) * tests.words..][..tests.words],
                );
                continue;
            }
            let reached = 2 * u32::from(code.saturating_sub(1));
            let missing = if code == 0 { MISSING } else { 0 };
            for (position, word) in words.iter_mut().enumerate() {
                let ones = reached.saturating_sub(64 * position as u32);
                *word = !u64::MAX.unbounded_shl(ones) | missing;
            }
        }
    }
}
