// Ordering a feature's categories in one node, which a warp does. A key has a category's bin in its lower half.
#pragma once
#include "collective.cuh"

// Sorts `count` keys with a bitonic network. There is room to pad them to a power of two.
__device__ inline void warp_sort(u64* keys, u32 count) {
  constexpr u32 OWN_PAIRS = 4;
  const u32 padded = 1u << (32 - __clz(count - 1));
  for (u32 i = count + lane_id(); i < padded; i += WARP) keys[i] = ~0ull;
  for (u32 size = 2; size <= padded; size *= 2) {
    for (u32 gap = size / 2; gap > 0; gap /= 2) {
      __syncwarp();
      for (u32 first = lane_id(); first < padded / 2; first += OWN_PAIRS * WARP) {
        u32 at[OWN_PAIRS];
        u64 a[OWN_PAIRS], b[OWN_PAIRS];
#pragma unroll
        for (u32 n = 0, pair = first; n < OWN_PAIRS; n++, pair += WARP) {
          at[n] = 2 * pair - (pair & (gap - 1));
          if (at[n] < padded) a[n] = keys[at[n]], b[n] = keys[at[n] + gap];
        }
#pragma unroll
        for (u32 n = 0; n < OWN_PAIRS; n++) {
          if (at[n] < padded && (a[n] > b[n]) == ((at[n] & size) == 0)) keys[at[n]] = b[n], keys[at[n] + gap] = a[n];
        }
      }
    }
  }
  __syncwarp();
}

// Gathers keys. Once trimmed, it takes only those that may be among the `most` least or the `most` greatest.
struct KeyList {
  u64* keys;
  u32 count = 0;
  u64 low = ~0ull, high = 0;

  __device__ __forceinline__ void offer(u64 key, bool is_key) {
    const bool is_taken = is_key && (key < low || key > high);
    const u32 lanes = __ballot_sync(ALL_LANES, is_taken);
    if (is_taken) keys[count + __popc(lanes & (1u << lane_id()) - 1)] = key;
    count += __popc(lanes);
  }

  // Sorts the keys, of which there are at least twice `most`, and keeps the two ends.
  __device__ __forceinline__ void trim(u32 most) {
    warp_sort(keys, count);
    for (u32 i = lane_id(); i - lane_id() < most; i += WARP) {
      const u64 key = keys[count - most + min(i, most - 1)];
      __syncwarp();
      if (i < most) keys[most + i] = key;
      __syncwarp();
    }
    count = 2 * most;
    low = keys[most - 1];
    high = keys[most];
  }
};

// The categories in their order, or only the two ends of it. One step then stands for the `skipped` between them.
struct CategoryOrder {
  const u64* keys;  // or null, for the order of the bins
  u32 lows, skipped;
  Sums middle;

  __device__ u32 steps(u32 bins) const { return skipped ? bins - skipped + 1 : bins; }

  // The categories in the first `steps`.
  __device__ u32 taken(u32 steps) const { return skipped && steps > lows ? steps + skipped - 1 : steps; }

  __device__ __forceinline__ Sums sum_of(u32 step, const Sums* cells) const {
    const Sums cell = cells[keys ? (u32)keys[step - (skipped && step > lows)] : step + 1];
    return skipped && step == lows ? middle : cell;
  }

  // Fills `set` with the first `taken` of `bins` categories, which end within one of the two ends.
  __device__ __forceinline__ void write_set(u32* set, u32 bins, u32 taken) const {
    const bool is_most = skipped && taken > lows;
    for (u32 word = lane_id(); word * 32 < bins; word += WARP) set[word] = is_most ? ~0u >> (32 - min(bins - word * 32, 32u)) : 0;
    __syncwarp();
    for (u32 i = (is_most ? taken - skipped : 0) + lane_id(); i < (is_most ? bins - skipped : taken); i += WARP) {
      const u32 code = (u32)keys[i] - 1;
      atomicXor(&set[code / 32], 1u << code % 32);
    }
  }
};
