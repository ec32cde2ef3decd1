// The areas under the curves of some rows: one curve for each group, or for each class against the rest.
//
// A point is a row of a curve. With several outputs, the points are all rows for one class after another.
#include "auc.cuh"
#include "objective.cuh"
#include "running_sums.cuh"
#include "sort.cuh"

constexpr u32 THREADS = 256, OWN_POINTS = 8;

struct Rows {
  const u32* positions;  // by row: its place among all rows
  // By row, one of the two. Rows are read at random, so they take a byte if that holds them and each weighs 1.
  const u8* classes;
  const double2* weighted_labels;
  double per_unit;
  u32 count, outputs;
};

struct CurveSums {
  u64 area;
  Hits all;
};

// A thread owns a row, and gives its points keys that ascend as their scores fall.
extern "C" __global__ void __launch_bounds__(THREADS) key_points(const double* all, size_t pitch, Rows rows, Item* points) {
  const size_t row = thread_position();
  if (row >= rows.count) return;
  const Margins margins{all + rows.positions[row], pitch, rows.outputs};
  double top = 0, log_total = 0;
  if (rows.outputs > 1) {
    double total = 0;
    top = row_losses::top_margin(margins);
    for (u32 k = 0; k < rows.outputs; k++) total += portable_exp(margins[k] - top);
    log_total = portable_log(total);
  }
  for (u32 k = 0; k < rows.outputs; k++) {
    const u32 bits = __float_as_uint((float)(margins[k] - top - log_total) + 0.0f), point = k * rows.count + row;
    points[point] = {bits >> 31 ? bits : bits ^ 0x7fffffff, point};
  }
}

// A thread owns one of the sorted `points`. The two series of `sums` are the hits and the misses.
extern "C" __global__ void __launch_bounds__(THREADS) weigh_points(Rows rows, const Item* points, RunningSums sums) {
  const size_t at = thread_position();
  if (at >= sums.count) return;
  const u32 point = points[at].position, row = point % rows.count;
  const auto [label, weight] = rows.classes ? make_double2(rows.classes[row], 1) : rows.weighted_labels[row];
  const Hits own = hits_of_row(weight, rows.outputs > 1 ? label == point / rows.count : label, rows.per_unit);
  sums.term(0, at) = own.hits;
  sums.term(1, at) = own.misses;
}

// The last point of each score adds the area of all that have it. `out` starts as zeros.
extern "C" __global__ void __launch_bounds__(THREADS)
    sum_areas(const Item* points, Segments curves, RunningSums sums, u32 area, CurveSums* out) {
  const auto before = [&](u32 at) { return Hits{sums.before(0, at), sums.before(1, at)}; };
  u32 curve = 0, first = 0, end = 0;
  Hits start = {}, all = {};
  u64 total = 0;
  for (u32 n = 0, at = blockIdx.x * THREADS * OWN_POINTS + threadIdx.x; n < OWN_POINTS && at < sums.count; n++, at += THREADS) {
    if (at >= end) {
      if (total > 0) atomicAdd(&out[curve].area, total);
      total = 0;
      curve = curves.of(at);
      first = curves.starts[curve];
      end = curves.starts[curve + 1];
      start = before(first);
      all = before(end) - start;
    }
    const u32 key = points[at].key;
    if (at + 1 < end && points[at + 1].key == key) continue;
    if (at + 1 == end) out[curve].all = all;
    // Most scores are those of few points, so the search for the first starts near.
    u32 reach = 1;
    while (reach <= at - first && points[at - reach].key == key) reach *= 2;
    const u32 tie = partition_point(at - min(reach - 1, at - first), at, [&](u32 other) { return points[other].key != key; });
    const Hits earlier = before(tie);
    total += step_area(area, earlier - start, before(at + 1) - earlier, all);
  }
  // A warp that has ended in one curve adds to it once.
  const bool is_shared = __all_sync(ALL_LANES, curve == __shfl_sync(ALL_LANES, curve, 0));
  for (u32 distance = WARP / 2; is_shared && distance > 0; distance /= 2) total += __shfl_down_sync(ALL_LANES, total, distance);
  if (total > 0 && (!is_shared || lane_id() == 0)) atomicAdd(&out[curve].area, total);
}
