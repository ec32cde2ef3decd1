// LambdaMART's gradients and the metrics of ranked groups: src/objective/ranking.rs and
// src/metric/ranking.rs, with every sum in the same order.
//
// Rows are counted in the host's order, in which a group's are adjacent. A block owns a group.
#include "portable.cuh"
#include "rules.cuh"
#include "sort.cuh"

constexpr u32 MOST_THREADS = 128, COUNTED_ROWS = 512;

// What weighs a pair of rows, or what is measured.
enum Quality : u32 { EQUAL, NDCG, AVERAGE_PRECISION, PRECISION };

struct Groups {
  const u32* starts;     // by group, and then the end of the last
  const u32* positions;  // by row: its place among all rows
  const double* labels;  // by row
  const double* discounts;  // by rank
  u32* ranked;              // by rank within each group: the row
  double* scores;           // likewise: the row's score
};

// A row's rank is the number of rows before it: those with a higher score, and the earlier ones with the same.
// No group has over COUNTED_ROWS rows.
extern "C" __global__ void __launch_bounds__(MOST_THREADS) count_ranks(Groups groups, const double* margins) {
  __shared__ u64 keys[COUNTED_ROWS];
  const u32 first = groups.starts[blockIdx.x], count = groups.starts[blockIdx.x + 1] - first;
  for (u32 row = threadIdx.x; row < count; row += blockDim.x) keys[row] = ordered_key(margins[groups.positions[first + row]]);
  __syncthreads();
  for (u32 row = threadIdx.x; row < count; row += blockDim.x) {
    const u64 own = keys[row];
    u32 rank = first;
#pragma unroll 8
    for (u32 other = 0; other < count; other++) rank += (keys[other] > own) | (keys[other] == own) & (other < row);
    groups.ranked[rank] = first + row;
    groups.scores[rank] = of_ordered_key(own);
  }
}

// Larger groups are sorted, by the lower half of their scores' keys and then by the upper. A thread owns one of the
// `count` items, which for the upper half are in the order of the lower.
extern "C" __global__ void __launch_bounds__(MOST_THREADS)
    key_rows(Groups groups, const double* margins, u32 is_upper, Item* items, u32 count) {
  const size_t at = thread_position();
  if (at >= count) return;
  const u32 row = is_upper ? items[at].position : at;
  items[at] = {(u32)(~ordered_key(margins[groups.positions[row]]) >> 32 * is_upper), row};
}

extern "C" __global__ void __launch_bounds__(MOST_THREADS)
    take_ranks(Groups groups, const double* margins, const Item* sorted, u32 count) {
  const size_t rank = thread_position();
  if (rank >= count) return;
  const u32 row = groups.ranked[rank] = sorted[rank].position;
  groups.scores[rank] = margins[groups.positions[row]];
}

// What the gradients keep of each rank.
struct Ranked {
  double label;
  // For NDCG, the relative gain. For average precision, the sums up to here of the labels, and of each over its rank.
  double gain, reciprocal_ranks;
  float g, h, pull, unused;
};

// A rank as the upper or the lower of a pair. `worth` is NDCG's discount, or the precision if the relevant row is here.
struct PairEnd {
  double label, score, gain, worth, reciprocal_ranks;
};

// One group, by rank.
struct RankedGroup {
  Ranked* ranks;
  const double *scores, *discounts;
  u32 count, quality;
  double hits;
  bool scores_differ;

  // The labels of average precision are 0 and 1, and those of a pair differ.
  __device__ __forceinline__ PairEnd end(u32 rank, bool is_upper) const {
    const double label = ranks[rank].label, gain = ranks[rank].gain;
    if (quality != AVERAGE_PRECISION) return {label, scores[rank], gain, discounts[rank], 0};
    const double precision = (is_upper ? gain + (1.0 - label) : gain) / (rank + 1);
    return {label, scores[rank], gain, precision, ranks[rank - (!is_upper && rank > 0)].reciprocal_ranks};
  }

  // By how much the group's quality changes when two ranks with different labels are swapped.
  __device__ __forceinline__ double swap_effect(const PairEnd& upper, const PairEnd& lower) const {
    if (quality == NDCG) return fabs((upper.gain - lower.gain) * (upper.worth - lower.worth));
    if (quality != AVERAGE_PRECISION) return 1.0;
    return fabs(upper.worth - lower.worth + (lower.reciprocal_ranks - upper.reciprocal_ranks)) / hits;
  }

  // The gradient of a pair's lower rank, and the hessian of both.
  __device__ __forceinline__ float2 derivatives(const PairEnd& upper, const PairEnd& lower) const {
    if (upper.label == lower.label) return make_float2(0, 0);
    const float sign = upper.label > lower.label ? 1.0f : -1.0f, lead = sign * (float)(upper.score - lower.score);
    const float stake = (float)swap_effect(upper, lower) / (scores_differ ? fabsf(lead) + 0.01f : 1.0f);
    const float odds = decay(fabsf(lead)), likelier = 1.0f / (1.0f + odds);
    const float pull = (lead > 0.0f ? odds * likelier : likelier) * stake;
    return make_float2(sign * pull, 2.0f * at_least(odds * likelier * likelier, 1e-16f) * stake);
  }
};

// A warp gives each rank the `gain` and the `reciprocal_ranks` of average precision.
__device__ __forceinline__ void sum_hits(Ranked* ranks, u32 count) {
  double hits = 0, reciprocal_ranks = 0;
  for (u32 rank = lane_id(); rank - lane_id() < count; rank += WARP) {
    const double label = rank < count ? ranks[rank].label : 0.0, reciprocal = label / (rank + 1);
    const u32 relevant = __ballot_sync(ALL_LANES, label != 0.0);
    double own = reciprocal_ranks;
    for (u32 left = relevant; left != 0; left &= left - 1) {
      reciprocal_ranks += __shfl_sync(ALL_LANES, reciprocal, __ffs(left) - 1);
      if (__ffs(left) - 1 <= lane_id()) own = reciprocal_ranks;
    }
    if (rank < count) ranks[rank].gain = hits + __popc(relevant << (WARP - 1 - lane_id())), ranks[rank].reciprocal_ranks = own;
    hits += __popc(relevant);
  }
}

// Pairs each of the first `paired` ranks with every rank below it, a tile of WARP upper ranks and a lower one for each
// thread at a time. The threads leave the pairs' derivatives in shared memory, for the first warp to add up by upper rank.
__device__ __forceinline__ void sum_top_pairs(const RankedGroup& group, u32 paired) {
  extern __shared__ float2 tile[];  // [upper][blockDim.x + 1]
  __shared__ PairEnd uppers[WARP];
  for (u32 top = 0; top < paired; top += WARP) {
    const u32 height = min(paired - top, (u32)WARP), pitch = blockDim.x + 1;
    const bool is_upper = threadIdx.x < height;
    if (is_upper) uppers[threadIdx.x] = group.end(top + threadIdx.x, true);
    __syncthreads();
    float g = 0, h = 0, pull = 0;
    for (u32 first = top; first < group.count; first += blockDim.x) {
      const u32 rank = first + threadIdx.x;
      if (rank < group.count) {
        const PairEnd lower = group.end(rank, false);
        float lower_g = group.ranks[rank].g, lower_h = group.ranks[rank].h;
#pragma unroll 2
        for (u32 upper = 0; upper < height; upper++) {
          const float2 pair = top + upper < rank ? group.derivatives(uppers[upper], lower) : make_float2(0, 0);
          tile[upper * pitch + threadIdx.x] = pair;
          lower_g += pair.x, lower_h += pair.y;
        }
        group.ranks[rank].g = lower_g, group.ranks[rank].h = lower_h;
        if (first == top) g = lower_g, h = lower_h;
      }
      __syncthreads();
      const u32 width = is_upper ? min(blockDim.x, group.count - first) : 0;
#pragma unroll 8
      for (u32 lower = 0; lower < width; lower++) {
        const float2 pair = tile[threadIdx.x * pitch + lower];
        g -= pair.x, h += pair.y, pull += fabsf(pair.x);
      }
      __syncthreads();
    }
    if (is_upper) {
      Ranked& own = group.ranks[top + threadIdx.x];
      own.g = g, own.h = h, own.pull = pull;
    }
  }
}

// Which ranks are paired: each of the first `count` with every rank below it or, if there is room for `partners`,
// each rank with `count` that are drawn.
struct Pairs {
  u32* partners;  // `count + 1` for each row
  u64 key;
  u64 count;
};

// Gives each rank its partners among those with other labels. One that has none is its own.
__device__ void draw_partners(const Ranked* ranks, u32 first, u32 count, Pairs pairs, u32* partners) {
  u32* const by_label = partners + count * pairs.count;
  for (u32 rank = threadIdx.x; rank < count; rank += blockDim.x) {
    u32 place = 0;
    for (u32 other = 0; other < count; other++) {
      place += other < rank ? ranks[other].label >= ranks[rank].label : ranks[other].label > ranks[rank].label;
    }
    by_label[place] = rank;
  }
  __syncthreads();
  for (u32 rank = threadIdx.x; rank < count; rank += blockDim.x) {
    const double label = ranks[rank].label;
    const u32 start = partition_point(0u, count, [&](u32 place) { return ranks[by_label[place]].label > label; });
    const u32 same = partition_point(start, count, [&](u32 place) { return ranks[by_label[place]].label == label; }) - start;
    for (u32 n = 0; n < pairs.count; n++) {
      const u32 drawn = derive(derive(pairs.key, first + rank), n) % max(count - same, 1u);
      partners[rank * pairs.count + n] = same == count ? rank : by_label[drawn < start ? drawn : drawn + same];
    }
  }
}

// A thread sums the pairs that one rank has drawn, or has been drawn for, so it needs no atomics.
__device__ __forceinline__ void sum_drawn_pairs(const RankedGroup& group, u32 each, const u32* partners) {
  for (u32 rank = threadIdx.x; rank < group.count; rank += blockDim.x) {
    float g = 0, h = 0;
    for (u32 drawer = 0, at = 0; drawer < group.count; drawer++) {
      for (u32 n = 0; n < each; n++, at++) {
        if (drawer != rank && partners[at] != rank) continue;
        const u32 upper = min(drawer, partners[at]), lower = max(drawer, partners[at]);
        const float2 pair = group.derivatives(group.end(upper, true), group.end(lower, false));
        g += rank == lower ? pair.x : -pair.x, h += pair.y;
      }
    }
    group.ranks[rank].g = g, group.ranks[rank].h = h;
  }
}

// `gains` are by row, and `weights` by group.
extern "C" __global__ void __launch_bounds__(MOST_THREADS)
    rank_gradients(Groups groups, u32 quality, Pairs pairs, const double* gains, const double* weights, Ranked* all, float2* gradients) {
  const u32 first = groups.starts[blockIdx.x], count = groups.starts[blockIdx.x + 1] - first;
  const u32 paired = pairs.partners ? 0 : min(pairs.count, (u64)count);
  Ranked* const ranks = all + first;
  const double* const scores = groups.scores + first;
  for (u32 rank = threadIdx.x; rank < count; rank += blockDim.x) {
    const u32 row = groups.ranked[first + rank];
    ranks[rank] = {groups.labels[row], gains[row]};
  }
  __syncthreads();
  if (quality == AVERAGE_PRECISION && warp_id() == 0) sum_hits(ranks, count);
  __syncthreads();
  const RankedGroup group{ranks, scores, groups.discounts, count, quality, ranks[count - 1].gain, scores[0] != scores[count - 1]};
  if (pairs.partners) {
    u32* const partners = pairs.partners + first * (pairs.count + 1);
    draw_partners(ranks, first, count, pairs, partners);
    __syncthreads();
    sum_drawn_pairs(group, pairs.count, partners);
  } else {
    sum_top_pairs(group, paired);
  }
  __syncthreads();

  double total = 0;
  for (u32 rank = 0; rank < paired; rank++) total += 2.0 * ranks[rank].pull;
  const double damped = total > 0.0 ? portable_log(1.0 + total) * 1.4426950408889634 / total : 1.0;
  const double scale = pairs.partners ? 1.0 / pairs.count : damped, weight = weights[blockIdx.x];
  for (u32 rank = threadIdx.x; rank < count; rank += blockDim.x) {
    const u32 position = groups.positions[groups.ranked[first + rank]];
    gradients[position] = make_float2(ranks[rank].g * scale * weight, ranks[rank].h * scale * weight);
  }
}

// A warp owns one of `count` groups, and measures its first `top` ranks; its lanes read a rank each, and all do the same
// sums. `values` are by row: the relative gains for NDCG, and otherwise the labels. Rows with equal scores share their ranks.
extern "C" __global__ void __launch_bounds__(MOST_THREADS)
    measure_groups(Groups groups, u32 count, u32 quality, u32 top, const double* values, double* out) {
  const size_t group = thread_position() / WARP;
  if (group >= count) return;
  const u32 first = groups.starts[group], rows = groups.starts[group + 1] - first;
  const u32 needed = quality == AVERAGE_PRECISION ? rows : min(rows, top);
  double total = 0, hits = 0, sum = 0;
  for (u32 start = 0, end = 0; start < needed;) {
    const u32 at = first + min(end + lane_id(), rows - 1);
    const double own = values[groups.ranked[at]];
    const u32 ends_ties = __ballot_sync(ALL_LANES, at + 1 == first + rows || groups.scores[at + 1] != groups.scores[at]);
    for (u32 lane = 0; lane < WARP && start < needed; lane++) {
      sum += __shfl_sync(ALL_LANES, own, lane), end++;
      if (!(ends_ties >> lane & 1)) continue;
      hits += sum;
      if (start < top && sum != 0.0) {
        const double mean = end - start == 1 ? sum : sum / (end - start);
        const double precision = quality == AVERAGE_PRECISION ? hits / end : 1.0;
        double of_ties = 0;
        for (u32 rank = start; rank < min(end, top); rank++) of_ties += mean * (quality == NDCG ? groups.discounts[rank] : precision);
        total += of_ties;
      }
      start = end, sum = 0;
    }
  }
  if (quality == AVERAGE_PRECISION) total = hits > 0.0 ? total / fmin(hits, (double)top) : 1.0;
  if (lane_id() == 0) out[group] = quality == PRECISION ? total / min(top, rows) : total;
}
