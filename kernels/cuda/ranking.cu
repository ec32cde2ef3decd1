// LambdaMART's gradients and the metrics of ranked groups: src/objective/ranking.rs and
// src/metric/ranking.rs, with every sum in the same order.
//
// Rows are counted in the host's order, in which a group's are adjacent. A block owns a group.
#include "portable.cuh"
#include "rules.cuh"

constexpr u32 THREADS = 128;

// What weighs a pair of rows, or what is measured.
enum Quality : u32 { EQUAL, NDCG, AVERAGE_PRECISION, PRECISION };

struct Groups {
  const u32* starts;     // by group, and then the end of the last
  const u32* positions;  // by row: its place in the page
  const double* labels;  // by row
  const double* discounts;  // by rank
  u64* keys;                // by row: its score, as an ordered key
  u32* ranked;              // by rank within each group: the row
  double* scores;           // likewise: the row's score
};

// A row's rank is the number of rows before it: those with a higher score, and the earlier ones with the same.
extern "C" __global__ void __launch_bounds__(THREADS) rank_rows(Groups groups, const double* margins) {
  const u32 first = groups.starts[blockIdx.x], end = groups.starts[blockIdx.x + 1];
  for (u32 row = first + threadIdx.x; row < end; row += THREADS) groups.keys[row] = ordered_key(margins[groups.positions[row]]);
  __syncthreads();
  for (u32 row = first + threadIdx.x; row < end; row += THREADS) {
    const u64 own = groups.keys[row];
    u32 rank = first;
#pragma unroll 4
    for (u32 other = first; other < end; other++) rank += other < row ? groups.keys[other] >= own : groups.keys[other] > own;
    groups.ranked[rank] = row;
    groups.scores[rank] = margins[groups.positions[row]];
  }
}

// What the gradients keep of each rank.
struct Ranked {
  double label;
  // For NDCG, the relative gain. For average precision, the sums up to here of the labels, and of each over its rank.
  double gain, reciprocal_ranks;
  float g, h, pull, unused;
};

// By how much the group's quality changes when two ranks with different labels are swapped.
__device__ __forceinline__ double swap_effect(u32 quality, const Ranked* ranks, const double* discounts, u32 count, u32 upper,
                                              u32 lower) {
  if (quality == NDCG) return fabs((ranks[upper].gain - ranks[lower].gain) * (discounts[upper] - discounts[lower]));
  if (quality != AVERAGE_PRECISION) return 1.0;
  const double at_upper = (ranks[upper].gain + ranks[lower].label) / (upper + 1), at_lower = ranks[lower].gain / (lower + 1);
  const double between = ranks[lower - 1].reciprocal_ranks - ranks[upper].reciprocal_ranks;
  return fabs(at_upper - at_lower + between) / ranks[count - 1].gain;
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
  for (u32 rank = threadIdx.x; rank < count; rank += THREADS) {
    u32 place = 0;
    for (u32 other = 0; other < count; other++) {
      place += other < rank ? ranks[other].label >= ranks[rank].label : ranks[other].label > ranks[rank].label;
    }
    by_label[place] = rank;
  }
  __syncthreads();
  for (u32 rank = threadIdx.x; rank < count; rank += THREADS) {
    const double label = ranks[rank].label;
    const u32 start = partition_point(0u, count, [&](u32 place) { return ranks[by_label[place]].label > label; });
    const u32 same = partition_point(start, count, [&](u32 place) { return ranks[by_label[place]].label == label; }) - start;
    for (u32 n = 0; n < pairs.count; n++) {
      const u32 drawn = derive(derive(pairs.key, first + rank), n) % max(count - same, 1u);
      partners[rank * pairs.count + n] = same == count ? rank : by_label[drawn < start ? drawn : drawn + same];
    }
  }
}

// A thread sums the pairs of one rank, so it needs no atomics. `gains` are by row, and `weights` by group.
extern "C" __global__ void __launch_bounds__(THREADS)
    rank_gradients(Groups groups, u32 quality, Pairs pairs, const double* gains, const double* weights, Ranked* all, float2* gradients) {
  const u32 first = groups.starts[blockIdx.x], count = groups.starts[blockIdx.x + 1] - first;
  const u32 paired = min(pairs.count, (u64)count);
  u32* const partners = pairs.partners + first * (pairs.count + 1);
  Ranked* const ranks = all + first;
  const double* const scores = groups.scores + first;
  for (u32 rank = threadIdx.x; rank < count; rank += THREADS) {
    const u32 row = groups.ranked[first + rank];
    ranks[rank].label = groups.labels[row];
    if (quality == NDCG) ranks[rank].gain = gains[row];
  }
  __syncthreads();
  if (quality == AVERAGE_PRECISION && threadIdx.x == 0) {
    double hits = 0, reciprocal_ranks = 0;
    for (u32 rank = 0; rank < count; rank++) {
      ranks[rank].gain = hits += ranks[rank].label;
      ranks[rank].reciprocal_ranks = reciprocal_ranks += ranks[rank].label / (rank + 1);
    }
  }
  if (pairs.partners) draw_partners(ranks, first, count, pairs, partners);
  __syncthreads();

  const bool scores_differ = scores[0] != scores[count - 1];
  for (u32 rank = threadIdx.x; rank < count; rank += THREADS) {
    const double label = ranks[rank].label, score = scores[rank];
    float g = 0, h = 0, pulls = 0;
    const auto pair_with = [&](u32 other) {
      if (ranks[other].label == label) return;
      const float sign = label > ranks[other].label ? 1.0f : -1.0f, lead = sign * (float)(score - scores[other]);
      const float effect = swap_effect(quality, ranks, groups.discounts, count, min(rank, other), max(rank, other));
      const float stake = effect / (scores_differ ? fabsf(lead) + 0.01f : 1.0f);
      const float odds = decay(fabsf(lead)), likelier = 1.0f / (1.0f + odds);
      const float pull = (lead > 0.0f ? odds * likelier : likelier) * stake;
      g -= sign * pull;
      h += 2.0f * at_least(odds * likelier * likelier, 1e-16f) * stake;
      if (other > rank) pulls += pull;
    };
    if (pairs.partners) {
      for (u32 drawer = 0, at = 0; drawer < count; drawer++) {
        for (u32 n = 0; n < pairs.count; n++, at++) {
          if (drawer == rank || partners[at] == rank) pair_with(drawer == rank ? partners[at] : drawer);
        }
      }
    } else {
      for (u32 other = 0; other < (rank < paired ? count : paired); other++) pair_with(other);
    }
    ranks[rank].g = g;
    ranks[rank].h = h;
    ranks[rank].pull = pulls;
  }
  __syncthreads();

  double total = 0;
  for (u32 rank = 0; rank < paired; rank++) total += 2.0 * ranks[rank].pull;
  const double damped = total > 0.0 ? portable_log(1.0 + total) * 1.4426950408889634 / total : 1.0;
  const double scale = pairs.partners ? 1.0 / pairs.count : damped, weight = weights[blockIdx.x];
  for (u32 rank = threadIdx.x; rank < count; rank += THREADS) {
    const u32 position = groups.positions[groups.ranked[first + rank]];
    gradients[position] = make_float2(ranks[rank].g * scale * weight, ranks[rank].h * scale * weight);
  }
}

// A thread owns one of `count` groups, and measures its first `top` ranks. `values` are by row: the relative
// gains for NDCG, and otherwise the labels. Rows with equal scores share their ranks.
extern "C" __global__ void __launch_bounds__(THREADS)
    measure_groups(Groups groups, u32 count, u32 quality, u32 top, const double* values, double* out) {
  const size_t group = thread_position();
  if (group >= count) return;
  const u32 first = groups.starts[group], rows = groups.starts[group + 1] - first;
  double total = 0, hits = 0;
  for (u32 start = 0, end; start < (quality == AVERAGE_PRECISION ? rows : min(rows, top)); start = end) {
    double sum = values[groups.ranked[first + start]];
    for (end = start + 1; end < rows && groups.scores[first + end] == groups.scores[first + start]; end++) {
      sum += values[groups.ranked[first + end]];
    }
    hits += sum;
    const double mean = sum / (end - start);
    double of_ties = 0;
    for (u32 rank = start; rank < min(end, top); rank++) {
      of_ties += mean * (quality == NDCG ? groups.discounts[rank] : quality == AVERAGE_PRECISION ? hits / end : 1.0);
    }
    total += of_ties;
  }
  if (quality == AVERAGE_PRECISION) total = hits > 0.0 ? total / fmin(hits, (double)top) : 1.0;
  out[group] = quality == PRECISION ? total / min(top, rows) : total;
}
