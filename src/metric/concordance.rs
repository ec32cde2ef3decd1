//! Harrell's concordance index, for survival.

use crate::objective::sorted_rows::SortedRows;

/// Harrell's concordance: of the pairs of rows in which one event is known to come first, the share in
/// which that row has the higher risk. Equal risks count a half, and a pair weighs the product of its
/// rows' weights. NaN without such a pair.
pub(crate) fn concordance(sample: &SortedRows, risks: &[f64]) -> f64 {
    let SortedRows { labels: lowers, uppers, weights, .. } = sample;
    let ascending = |key: &dyn Fn(usize) -> (f64, bool)| {
        let mut rows: Vec<usize> = (0..risks.len()).collect();
        rows.sort_by(|&a, &b| key(a).partial_cmp(&key(b)).expect("no time is NaN"));
        rows
    };
    // A row that is censored at the time of an event has outlasted it.
    let start = |row: usize| (lowers[row], uppers[row] > lowers[row]);
    let end = |row: usize| (uppers[row], false);

    let mut sorted = risks.to_vec();
    sorted.sort_by(f64::total_cmp);
    let below = |row: usize| sorted.partition_point(|&risk| risk < risks[row]);
    let mut ended = RunningSums(vec![0.0; risks.len() + 1]);
    let mut by_end = ascending(&end).into_iter().peekable();
    let (mut in_order, mut pairs) = (0.0, 0.0);
    for row in ascending(&start) {
        while let Some(earlier) = by_end.next_if(|&earlier| end(earlier) < start(row)) {
            ended.add(below(earlier), weights[earlier]);
        }
        let place = below(row);
        let [lower, not_higher, all] = [place, place + 1, risks.len()].map(|end| ended.before(end));
        in_order += weights[row] * (all - (lower + not_higher) / 2.0);
        pairs += weights[row] * all;
    }
    in_order / pairs
}

/// Prefix sums that can be added to, as a Fenwick tree.
struct RunningSums(Vec<f64>);

impl RunningSums {
    fn add(&mut self, place: usize, weight: f64) {
        let mut node = place + 1;
        while let Some(sum) = self.0.get_mut(node) {
            *sum += weight;
            node += 1 << node.trailing_zeros();
        }
    }

    fn before(&self, mut end: usize) -> f64 {
        let mut sum = 0.0;
        while end > 0 {
            sum += self.0[end];
            end &= end - 1;
        }
        sum
    }
}
