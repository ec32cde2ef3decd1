// Sums across the lanes of a warp and the threads of a block. Every thread must take part.
#pragma once
#include "rules.cuh"

template <class T>
__device__ __forceinline__ T warp_inclusive_sum(T value) {
#pragma unroll
  for (int distance = 1; distance < WARP; distance *= 2) {
    const T before = __shfl_up_sync(ALL_LANES, value, distance);
    if (lane_id() >= distance) value += before;
  }
  return value;
}

__device__ __forceinline__ Sums warp_inclusive_sum(Sums value) {
  return {warp_inclusive_sum(value.g), warp_inclusive_sum(value.h)};
}

__device__ __forceinline__ Sums of_last_lane(Sums value) {
  return {__shfl_sync(ALL_LANES, value.g, WARP - 1), __shfl_sync(ALL_LANES, value.h, WARP - 1)};
}

struct BlockSum {
  u32 before, total;
};

// The sum of `value` over the threads before this one, and over all.
__device__ inline BlockSum block_sum(u32 value) {
  __shared__ u32 of_warp[WARP];
  const u32 through = warp_inclusive_sum(value);
  __syncthreads();
  if (lane_id() == WARP - 1) of_warp[warp_id()] = through;
  __syncthreads();
  const u32 own = lane_id() < blockDim.x / WARP ? of_warp[lane_id()] : 0, warps = warp_inclusive_sum(own);
  return {__shfl_sync(ALL_LANES, warps - own, warp_id()) + through - value, __shfl_sync(ALL_LANES, warps, WARP - 1)};
}
