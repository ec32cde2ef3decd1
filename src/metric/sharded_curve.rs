//! The area under a curve whose rows are in several shards.
//!
//! Each shard takes one range of the scores, gets all points in it, and finds the area under that part.
//! Areas and weights are whole numbers, so the parts add up to what one machine gets.

use bytemuck::{Pod, Zeroable};

use super::auc::{AreaUnderCurve, CurveSums, Hits, Points, range_totals, steps};
use crate::collective::Communicator;
use crate::error::Result;
use crate::memory::Memory;
use crate::sort::Dealt;

/// The keys that each shard draws for each range, to find where it ends.
const DRAWS: usize = 16;

/// A shard's rows that have one score.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Step {
    key: u64,
    weights: Hits,
}

/// The sums of the curve of which this shard has some `points`.
pub(super) fn sums(
    area: AreaUnderCurve,
    points: Points,
    shards: &Communicator,
    memory: &Memory,
) -> Result<CurveSums> {
    let owned = exchange(&distinct(points), shards)?;
    let point = |at: usize| (owned[at].key, owned[at].weights);
    let mut points = Dealt::new(owned.len(), |at| owned[at].key, point, memory)?;
    drop(owned);

    let total = |all: &[Hits]| all.iter().fold(Hits::default(), |sum, &more| sum + more);
    let of_ranges = range_totals(&mut points);
    let of_shards = shards.all_gather_values(&[total(&of_ranges)])?.concat();
    let (before, all) = (total(&of_shards[..shards.rank()]), total(&of_shards));
    let mut area = [area.under(points, of_ranges, before, all)];
    shards.all_reduce_sum(&mut area)?;
    Ok(CurveSums { area: area[0], all })
}

/// The steps of `points`, in order. Many rows with one score then cost no more to send than one.
fn distinct(mut points: Points) -> Vec<Step> {
    let of_range = |_, sorted: &[(u64, Hits)]| {
        Vec::from_iter(steps(sorted).map(|(key, weights)| Step { key, weights }))
    };
    points.map_sorted(|point| point.0, of_range).concat()
}

/// All shards' steps in this one's range. `own` ascend.
fn exchange(own: &[Step], shards: &Communicator) -> Result<Vec<Step>> {
    let count = shards.count();
    let drawn = own.iter().step_by(own.len() / (DRAWS * count) + 1).map(|step| step.key);
    let mut drawn = shards.all_gather_values(&Vec::from_iter(drawn))?.concat();
    drawn.sort_unstable();
    let start = |rank: usize| match drawn.get(rank * drawn.len() / count) {
        Some(&least) => own.partition_point(|step| step.key < least),
        None => own.len(),
    };
    let parts = Vec::from_iter((0..count).map(|rank| &own[start(rank)..start(rank + 1)]));
    Ok(shards.all_to_all(&parts)?.concat())
}
