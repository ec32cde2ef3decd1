//! Routing a tile's rows through the top of each tree, by the plan in [`crate::score::sliced`].

use bytemuck::{Pod, Zeroable};

use crate::numeric::simd::vectorised;
use crate::score::forest::Forest;
use crate::score::sliced::{LEVELS, PATHS, SlicedForest};
use crate::score::tiles::{TILE_ROWS, Tile};

/// A set of a tile's rows. Row `r` is bit `r / BYTES` of byte `r % BYTES`, so that transposing the bits
/// of eight sets gives a byte for each row, in order.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct RowSet(pub [u64; BYTES / 8]);

const BYTES: usize = TILE_ROWS / 8;

impl RowSet {
    const ALL: Self = Self([u64::MAX; BYTES / 8]);

    /// The position of a `row` among the bits of a set, counting through its words.
    pub fn bit_of(row: usize) -> usize {
        row % BYTES * 8 + row / BYTES
    }

    /// The rows whose value `is_chosen`.
    #[inline(always)]
    fn of(values: &[u8; TILE_ROWS], is_chosen: impl Fn(u8) -> bool) -> Self {
        let mut bytes = [0_u8; BYTES];
        for byte in 0..BYTES {
            for bit in 0..8 {
                bytes[byte] |= if is_chosen(values[bit * BYTES + byte]) { 1 << bit } else { 0 };
            }
        }
        bytemuck::cast(bytes)
    }

    #[inline(always)]
    pub fn with(mut self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        for word in 0..BYTES / 8 {
            self.0[word] = combine(self.0[word], other.0[word]);
        }
        self
    }

    #[inline(always)]
    pub fn or(self, other: Self) -> Self {
        self.with(other, |a, b| a | b)
    }
}

pub(super) struct Router<'a> {
    pub sliced: &'a SlicedForest,
    pub table: Vec<RowSet>,
    /// By node of the tree at hand: the rows that come there.
    reached: Box<[RowSet; 2 * PATHS]>,
}

impl<'a> Router<'a> {
    /// A router for `forest`, or `None` if following each of a tile's `rows` down the trees is faster.
    pub fn new(forest: &'a Forest, rows: usize) -> Option<Self> {
        // Costs are in rough processor cycles.
        let steps: usize = forest.roots.iter().map(|root| LEVELS.min(root.depth as usize)).sum();
        let (followed, scattered) = (6 * steps * rows, 2 * forest.coding.slots.len() * rows);
        if followed <= scattered + PATHS * forest.roots.len() {
            return None;
        }
        let sliced = forest.sliced();
        let combined =
            2 * sliced.slot_entries() + 5 * sliced.splits.len() + 2 * sliced.members.len();
        (scattered + combined < followed).then(|| Self::of(sliced))
    }

    pub fn of(sliced: &'a SlicedForest) -> Self {
        let table = bytemuck::zeroed_vec(sliced.slot_entries() + PATHS);
        Self { sliced, table, reached: bytemuck::zeroed_box() }
    }
}

/// Up to so many codes, comparing all rows with each is faster than putting each row into its set.
const MOST_COMPARED: usize = 48;

/// The `sets` of a number's few codes: the missing rows, and then the others up to each code.
#[inline(always)]
fn compare(codes: &[u16; TILE_ROWS], sets: &mut [RowSet]) {
    let mut ranks = [0; TILE_ROWS];
    // A missing value gets the greatest.
    ranks.iter_mut().zip(codes).for_each(|(rank, &code)| *rank = (code as u8).wrapping_sub(1));
    sets[0] = RowSet::of(&ranks, |rank| rank == u8::MAX);
    for (code, set) in sets.iter_mut().enumerate().skip(1) {
        *set = RowSet::of(&ranks, |rank| rank < code as u8);
    }
}

vectorised!(
    /// Makes the router's table that of `tile`.
    pub(super) fn load(router: &mut Router, forest: &Forest, tile: Tile) {
        let entries = router.sliced.entries.windows(2);
        for ((slot, codes), entries) in forest.coding.slots.iter().zip(tile.slots).zip(entries) {
            let sets = &mut router.table[entries[0]..entries[1]];
            if !slot.is_categorical() && sets.len() <= MOST_COMPARED {
                compare(codes, sets);
                continue;
            }
            sets.fill(RowSet::default());
            let bytes: &mut [[u8; BYTES]] = bytemuck::cast_slice_mut(sets);
            for (bit, codes) in
                codes.as_chunks::<BYTES>().0.iter().enumerate().take(tile.rows.div_ceil(BYTES))
            {
                for (byte, &code) in codes.iter().enumerate() {
                    bytes[usize::from(code)][byte] |= 1 << bit;
                }
            }
            if !slot.is_categorical() {
                let mut lower = RowSet::default();
                for set in &mut sets[1..] {
                    lower = lower.or(*set);
                    *set = lower;
                }
            }
        }
    }
);

vectorised!(
    /// Each row's path through the top of the forest's tree number `tree`.
    pub(super) fn paths(router: &mut Router, tree: usize) -> [u8; TILE_ROWS] {
        let (sliced, table, reached) = (router.sliced, &mut router.table[..], &mut *router.reached);
        let tree = &sliced.trees[tree];
        for (entry, union) in (sliced.slot_entries()..).zip(&sliced.unions[tree.unions.clone()]) {
            let mut rows = RowSet::default();
            for &member in &sliced.members[union.members.clone()] {
                rows = rows.or(table[member as usize]);
            }
            table[entry] =
                if union.inverted { RowSet::ALL.with(rows, |all, rows| all ^ rows) } else { rows };
        }
        let (mut rights, mut child) = ([RowSet::default(); LEVELS], 1);
        reached[0] = RowSet::ALL;
        for (level, out) in rights.iter_mut().enumerate() {
            let mut all_right = RowSet::default();
            for split in &sliced.splits[tree.levels[level]..tree.levels[level + 1]] {
                let rows = reached[usize::from(split.node) % (2 * PATHS)];
                let left = table[split.left[0] as usize].or(table[split.left[1] as usize]);
                let right = rows.with(left, |rows, left| rows & !left);
                reached[child % (2 * PATHS)] = rows.with(left, |rows, left| rows & left);
                reached[(child + 1) % (2 * PATHS)] = right;
                (all_right, child) = (all_right.or(right), child + 2);
            }
            *out = all_right;
        }
        // Transposes, at each byte position, the eight bits of the eight levels.
        for (distance, mask) in [(1, 0x55), (2, 0x33), (4, 0x0f)] {
            let mask = u64::from_ne_bytes([mask; 8]);
            for pair in 0..LEVELS / 2 {
                let low = pair / distance * 2 * distance + pair % distance;
                let moved =
                    rights[low].with(rights[low + distance], |a, b| (a >> distance ^ b) & mask);
                rights[low] = rights[low].with(moved, |a, moved| a ^ moved << distance);
                rights[low + distance] = rights[low + distance].with(moved, |b, moved| b ^ moved);
            }
        }
        bytemuck::cast(rights)
    }
);
