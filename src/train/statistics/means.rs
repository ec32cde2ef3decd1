//! The statistics of one feature's categories, and their columns.

use rayon::prelude::*;

use super::terms::{PARTS, Terms};
use crate::data::column::Column;
use crate::data::cuts::Cuts;
use crate::data::feature::Summary;
use crate::error::Result;
use crate::labels::scan;
use crate::memory::Memory;

/// A category's mean is drawn towards that of all rows as if it had this many more, average rows.
const SMOOTHING_ROWS: f64 = 10.0;

/// The rows whose codes are read at once.
const BLOCK: usize = 4096;

/// The places of a cell's sums. The numerator of each ratio follows them.
const WEIGHT: usize = 0;
const ROWS: usize = 1;
const BELOW: usize = 2;
const ABOVE: usize = 3;

/// The sums of the terms in all shards, by category and then by part. A missing value is the last category.
pub(super) struct CategorySums {
    sums: Vec<i64>,
    /// The number of sums in a cell.
    width: usize,
    /// The weight of all the rows that count in the summary.
    total_weight: u64,
}

/// A statistic's level, by category and then by part. After the parts comes the level of the rows in
/// none, which is the category's own.
pub(super) struct Levels(Vec<[u8; PARTS + 1]>);

/// The position of a column's `value` among `count` categories.
#[inline]
fn category(value: f64, count: usize) -> usize {
    if value.is_nan() { count - 1 } else { value as usize }
}

impl CategorySums {
    pub fn new(column: &Column, codes: usize, terms: &Terms) -> Result<Self> {
        let (width, (summarised, units)) = (ABOVE + terms.ratios, terms.summarised);
        let add = |sums: &mut Vec<i64>, start: usize, values: &[f64]| {
            for ((row, &value), term) in (start..summarised).zip(values).zip(&terms.rows[start..]) {
                let cell = category(value, codes + 1) * (PARTS + 1) + usize::from(term.part);
                let cell = &mut sums[cell * width..][..width];
                cell[WEIGHT] += units.of(terms.targets.weight(row) as f32) as i64;
                cell[ROWS] += 1;
                cell[BELOW] += i64::from(term.below);
                cell[ABOVE + usize::from(term.ratio)] += i64::from(term.above);
            }
        };
        let merge = |mut sums: Vec<i64>, more: Vec<i64>| {
            sums.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
            sums
        };
        let mut sums =
            scan::fold(column, || vec![0; (codes + 1) * (PARTS + 1) * width], add, merge);
        terms.targets.communicator.all_reduce_sum(&mut sums)?;
        Ok(Self { sums, width, total_weight: units.total })
    }

    /// By category, each part's sum at `place`, and then that of the rows in no part.
    fn by_part(&self, place: usize) -> impl Iterator<Item = [i64; PARTS + 1]> {
        let categories = self.sums.chunks((PARTS + 1) * self.width);
        categories.map(move |cells| std::array::from_fn(|part| cells[part * self.width + place]))
    }

    /// By category, the sum at `place` of all parts but each one, and then of all parts.
    fn outside_parts(&self, place: usize) -> Vec<[f64; PARTS + 1]> {
        let outside = |mut own: [i64; PARTS + 1]| {
            own[PARTS] = 0;
            let all: i64 = own.iter().sum();
            own.map(|own| (all - own) as f64)
        };
        self.by_part(place).map(outside).collect()
    }

    /// The summary that a sketch of the codes would give.
    pub fn summary(&self) -> Summary {
        let mut weights: Vec<i64> = self.by_part(WEIGHT).map(|parts| parts.iter().sum()).collect();
        let missing = weights.pop().unwrap_or(0);
        let code = |found: Option<usize>| found.map_or(f64::NAN, |code| code as f64);
        Summary {
            min: code(weights.iter().position(|&weight| weight > 0)),
            max: code(weights.iter().rposition(|&weight| weight > 0)),
            missing_fraction: missing as f64 / self.total_weight.max(1) as f64,
        }
    }

    /// Each ratio, and then the number of rows.
    pub fn statistics(&self) -> impl Iterator<Item = Levels> {
        let total = |sums: &[[f64; PARTS + 1]]| sums.iter().map(|it| it[PARTS]).sum::<f64>();
        let counts: Vec<f64> = self.outside_parts(ROWS).iter().map(|it| it[PARTS]).collect();
        let (belows, rows) = (self.outside_parts(BELOW), counts.iter().sum::<f64>());
        let by_count = Levels::new(&counts, |category, _| counts[category]);
        let ratio = move |place| {
            let aboves = self.outside_parts(place);
            let [above, below] = [&aboves, &belows].map(|sums| SMOOTHING_ROWS * total(sums) / rows);
            Levels::new(&counts, |category, part| {
                (aboves[category][part] + above) / (belows[category][part] + below).max(1.0)
            })
        };
        (ABOVE..self.width).map(ratio).chain([by_count])
    }
}

impl Levels {
    /// The levels of `value(category, part)`, for categories with these `counts` of rows.
    ///
    /// They are cut only between the categories' own values. Finer cuts would tell the parts of one
    /// category apart, and a part's value says something of the labels that it leaves out.
    fn new(counts: &[f64], value: impl Fn(usize, usize) -> f64) -> Self {
        let present = counts.iter().enumerate().filter(|(_, count)| **count > 0.0);
        let own = present.map(|(category, &count)| (value(category, PARTS), count as u64));
        let cuts = Cuts::of_weighted(own, u8::MAX.into());
        let levels = |category| std::array::from_fn(|part| cuts.bin(value(category, part)) as u8);
        Self((0..counts.len()).map(levels).collect())
    }

    /// The level of each row of `codes`.
    pub fn column(&self, codes: &Column, terms: &Terms, memory: &Memory) -> Result<Column> {
        let mut levels = vec![0_u8; codes.len()];
        let blocks = levels.par_chunks_mut(BLOCK).zip(terms.rows.par_chunks(BLOCK));
        blocks.enumerate().with_min_len(16).for_each(|(block, (levels, terms))| {
            let values = &mut [0.0; BLOCK][..levels.len()];
            codes.read::<f64>(block * BLOCK, values);
            for ((level, term), &value) in levels.iter_mut().zip(terms).zip(&*values) {
                *level = self.0[category(value, self.0.len())][usize::from(term.part)];
            }
        });
        Ok(Column::from_bytes(memory.keep_buffer(levels)?))
    }

    /// Each category's own level.
    pub fn into_levels(self) -> Vec<u8> {
        self.0.into_iter().map(|levels| levels[PARTS]).collect()
    }
}
