//! A tree's features, divided into strips whose histograms fit a core's cache, and each strip's bins
//! copied so that a row's are adjacent.

use std::ops::Range;
use std::sync::Arc;

use super::bundles;
use super::bundles::{BUNDLE_CELLS, Digit, FeatureBundle, row_bytes};
use super::page::SharedPage;
use super::quantise::{BinColumn, Bins};
use crate::backend::rules::split::GrowRules;
use crate::data::cuts::Bin;
use crate::data::feature::FeatureId;
use crate::data::layout::{HistogramLayout, QuantisedFeature, Storage};
use crate::error::{Result, bail};
use crate::memory::{Memory, Stored, Use};

/// The most bundles of a dense strip.
pub(super) const MOST_BUNDLES: usize = 32;

/// Up to this many rows a strip's bins stay in the cache, and so narrower strips are faster: their
/// cells fit the innermost one. Beyond it, what counts is to load few lines for a row.
const CACHED_ROWS: usize = 1 << 17;

/// A listed row is copied this many entries at a time, so as many follow the last.
pub(super) const ENTRY_BLOCK: usize = 16;

/// A listed strip ends once it has this many cells, or a row about this many entries.
const LISTED_CELLS: usize = 1 << 14;
const LISTED_ENTRIES: f32 = 9.0;

/// What adding a row costs, in bundles of a dense strip: for each listed entry, and for a listed strip.
const ENTRY_BUNDLES: f32 = 3.0;
const LISTED_BUNDLES: f32 = 6.0;

/// Each strip of sparse features takes four bytes a row, however few values there are.
const MOST_SPARSE_STRIPS: usize = 16;

/// How a feature's rows fall in its bins.
#[derive(Clone, Copy)]
pub(super) struct BinDistribution {
    /// The commonest bin, and the share of the rows that are in others. They are estimated, which
    /// bears only on speed.
    commonest: Bin,
    others: f32,
    /// No row is in a lower bin.
    lowest: u8,
}

impl BinDistribution {
    pub fn of(feature: FeatureId, bins: usize, pages: &[Arc<SharedPage>]) -> Self {
        const PAGES: usize = 8;
        const ROWS_OF_EACH: usize = 128;
        let mut counts = Vec::new();
        for page in pages.iter().step_by(pages.len().div_ceil(PAGES).max(1)) {
            let Some(column) = page.bins.column(feature) else { break };
            counts.resize(bins + 1, 0_u32);
            let rows = (0..page.rows()).step_by(page.rows().div_ceil(ROWS_OF_EACH));
            rows.for_each(|row| counts[usize::from(column.bin(row))] += 1);
        }
        let all: u32 = counts.iter().sum();
        let is_whole = |page: &Arc<SharedPage>| {
            let column = page.bins.column(feature);
            matches!(column, Some(BinColumn::Byte(bins)) if !bins[..page.rows()].contains(&0))
        };
        let lowest = u8::from(bins <= 128 && pages.iter().all(is_whole));
        let most = counts.iter().enumerate().max_by_key(|(_, count)| **count);
        let (commonest, most) = most.map_or((0, 0), |(bin, &most)| (bin as Bin, most));
        Self { commonest, others: (all - most) as f32 / all.max(1) as f32, lowest }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A byte for each bundle.
    Dense,
    /// The cells of the bins that are not their column's commonest.
    Listed,
    /// The cells of the sparse values that are present.
    Sparse,
}

pub(super) struct Strip {
    kind: Kind,
    /// The strip's features, in ascending order.
    pub members: Vec<Member>,
    /// Empty unless it is dense. Their cells come first.
    pub bundles: Vec<FeatureBundle>,
    /// An even count.
    pub cells: usize,
}

/// A feature of a strip. Its cell `b` is for bin `b`.
pub(super) struct Member {
    pub id: FeatureId,
    pub first_cell: usize,
    pub bins: usize,
    /// The rows do not list this bin: it has what the others leave. Cell 0 is never searched.
    pub unlisted: Bin,
}

pub(super) fn divide(
    layout: &HistogramLayout,
    features: &[QuantisedFeature],
    distributions: &[BinDistribution],
    rows: usize,
) -> Vec<Strip> {
    let mut ids = layout.features.clone();
    ids.sort_unstable();
    let bins = |id: FeatureId| features[id as usize].cuts.bins();
    let digit = |id: FeatureId| {
        let lowest = distributions[id as usize].lowest;
        Digit { id, lowest, base: bins(id) + 1 - usize::from(lowest), first_cell: 0 }
    };
    // The bundles that listing a feature saves, which together must pay for a listed strip.
    let saving = |id: FeatureId| match features[id as usize].storage {
        Storage::Byte => {
            let share = (digit(id).base as f32).log2() / 8.0;
            (share - ENTRY_BUNDLES * distributions[id as usize].others).max(0.0)
        }
        Storage::Wide => f32::INFINITY,
        Storage::Sparse => 0.0,
    };
    let lists = ids.iter().map(|&id| saving(id)).sum::<f32>() > LISTED_BUNDLES;
    let kind = |id: FeatureId| match features[id as usize].storage {
        Storage::Sparse => Kind::Sparse,
        _ if lists && saving(id) > 0.0 => Kind::Listed,
        _ => Kind::Dense,
    };
    let of = |wanted| ids.iter().copied().filter(move |&id| kind(id) == wanted);

    let mut bundles = bundles::share(of(Kind::Dense).map(digit)).into_iter();
    let widest = if rows <= CACHED_ROWS { MOST_BUNDLES / 2 } else { MOST_BUNDLES };
    let width = bundles.len().div_ceil(bundles.len().div_ceil(widest).max(1));
    let mut strips = Vec::new();
    while bundles.len() > 0 {
        strips.push(Strip::dense(bundles.by_ref().take(width).collect(), bins));
    }
    let sparse_cells = LISTED_CELLS.max(layout.cells(&layout.sparse).len() / MOST_SPARSE_STRIPS);
    for kind in [Kind::Listed, Kind::Sparse] {
        let (mut strip, mut entries) = (Strip::new(kind), 0.0);
        for id in of(kind) {
            strip.add(id, bins(id), distributions[id as usize].commonest);
            entries += distributions[id as usize].others;
            let is_full = match kind {
                Kind::Listed => strip.cells >= LISTED_CELLS || entries >= LISTED_ENTRIES,
                _ => strip.cells >= sparse_cells,
            };
            if is_full {
                strips.push(std::mem::replace(&mut strip, Strip::new(kind)));
                entries = 0.0;
            }
        }
        strips.extend((strip.cells > 0).then_some(strip));
    }
    strips
}

impl Strip {
    fn new(kind: Kind) -> Self {
        Self { kind, members: Vec::new(), bundles: Vec::new(), cells: 0 }
    }

    fn dense(mut bundles: Vec<FeatureBundle>, bins: impl Fn(FeatureId) -> usize) -> Self {
        let mut strip = Self { cells: bundles.len() * BUNDLE_CELLS, ..Self::new(Kind::Dense) };
        for (bundle, first_cell) in bundles.iter_mut().zip((0..).step_by(BUNDLE_CELLS)) {
            if let [Digit { id, .. }] = bundle.0[..] {
                strip.members.push(Member { id, first_cell, bins: bins(id), unlisted: 0 });
                continue;
            }
            for digit in &mut bundle.0 {
                digit.first_cell = strip.cells;
                strip.add(digit.id, bins(digit.id), 0);
            }
        }
        strip.members.sort_unstable_by_key(|member| member.id);
        Self { bundles, ..strip }
    }

    /// Only for searching: the features at `positions`, in a slot that starts at the layout's cell `first`.
    pub fn in_slot(
        layout: &HistogramLayout,
        positions: Range<usize>,
        first: usize,
        rules: &GrowRules,
    ) -> Self {
        let member = |position: usize| {
            let (id, first_cell) =
                (layout.features[position], layout.first_cells[position] as usize - first);
            Member { id, first_cell, bins: rules.features[id as usize].bins as usize, unlisted: 0 }
        };
        let mut members: Vec<_> = positions.map(member).collect();
        members.sort_unstable_by_key(|member| member.id);
        Self { members, ..Self::new(Kind::Listed) }
    }

    fn add(&mut self, id: FeatureId, bins: usize, unlisted: Bin) {
        self.members.push(Member { id, first_cell: self.cells, bins, unlisted });
        self.cells += (bins + 1).next_multiple_of(2);
    }
}

/// One page's rows of a strip.
pub(super) enum StripRows {
    /// The rows start at the word `first`, which begins a cache line.
    Dense { bundles: usize, words: Stored<u32>, first: usize },
    /// Row `i` owns the entries `offsets[i]..offsets[i + 1]`, each a cell of the strip.
    Listed { offsets: Stored<u32>, entries: Stored<u32> },
}

impl StripRows {
    pub fn new(
        strip: &Strip,
        layout: &HistogramLayout,
        page: &SharedPage,
        memory: &Memory,
    ) -> Result<Self> {
        let (bins, rows) = (&page.bins, page.rows());
        let columns: Vec<_> = strip.members.iter().flat_map(|it| bins.column(it.id)).collect();
        let (offsets, mut entries) = match strip.kind {
            Kind::Dense => {
                const LINE: usize = 64;
                let (bundles, len) =
                    (strip.bundles.len(), rows * row_bytes(strip.bundles.len()) / 4);
                let mut words = memory.zeroed::<u32>(Use::Pages, len + LINE / 4)?;
                let first = words.as_ptr().addr().wrapping_neg() % LINE / 4;
                bundles::interleave(&strip.bundles, bins, &mut words[first..][..len]);
                return Ok(Self::Dense { bundles, words, first });
            }
            Kind::Listed => list_columns(strip, &columns, rows),
            Kind::Sparse => list_sparse(strip, layout, bins, rows),
        };
        if u32::try_from(entries.len()).is_err() {
            bail!(Data, "{rows} rows have over 2^32 values: use fewer features");
        }
        entries.extend([0; ENTRY_BLOCK]);
        entries.shrink_to_fit();
        let (offsets, entries) =
            (memory.keep(Use::Pages, offsets)?, memory.keep(Use::Pages, entries)?);
        Ok(Self::Listed { offsets, entries })
    }

    /// About the cycles that adding all its rows to a histogram takes.
    pub fn cycles(&self) -> usize {
        match self {
            Self::Dense { words, .. } => 6 * words.len(),
            Self::Listed { offsets, entries } => 6 * offsets.len() + 3 * entries.len(),
        }
    }

    pub fn spilled_bytes(&self) -> usize {
        match self {
            Self::Dense { words, .. } => words.spilled_bytes(),
            Self::Listed { offsets, entries } => offsets.spilled_bytes() + entries.spilled_bytes(),
        }
    }
}

fn list_columns(strip: &Strip, columns: &[BinColumn], rows: usize) -> (Vec<u32>, Vec<u32>) {
    let (mut offsets, mut entries, mut used) = (vec![0; rows + 1], Vec::new(), 0);
    for (row, end) in offsets[1..].iter_mut().enumerate() {
        if entries.len() < used + columns.len() {
            entries.resize(2 * (used + columns.len()), 0);
        }
        for (member, column) in strip.members.iter().zip(columns) {
            let bin = column.bin(row);
            entries[used] = member.first_cell as u32 + u32::from(bin);
            used += usize::from(bin != member.unlisted);
        }
        *end = used as u32;
    }
    entries.truncate(used);
    (offsets, entries)
}

fn list_sparse(
    strip: &Strip,
    layout: &HistogramLayout,
    bins: &Bins,
    rows: usize,
) -> (Vec<u32>, Vec<u32>) {
    // The members are neighbours in the layout too.
    let (first, last) = (strip.members[0].id, strip.members[strip.members.len() - 1].id);
    let first_position = layout.positions[first as usize];
    let (mut offsets, mut entries) = (vec![0; rows + 1], Vec::new());
    for (row, end) in offsets[1..].iter_mut().enumerate() {
        let (features, bins) = bins.sparse_row(row);
        let start = features.partition_point(|&feature| feature < first);
        let present = features[start..].iter().zip(&bins[start..]);
        for (&feature, &bin) in present.take_while(|(feature, _)| **feature <= last) {
            let position = layout.positions[feature as usize];
            if position != HistogramLayout::LEFT_OUT {
                let member = &strip.members[(position - first_position) as usize];
                entries.push(member.first_cell as u32 + u32::from(bin));
            }
        }
        *end = entries.len() as u32;
    }
    (offsets, entries)
}
