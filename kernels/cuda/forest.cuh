// A row's codes, and the trees of src/score/forest.rs.
#pragma once
#include "common.cuh"

__device__ __forceinline__ bool in_set(const u32* sets, u32 start, u32 code) {
  return __ldg(sets + start + code / 32) >> code % 32 & 1;
}

// The codes of one row, where codes.cu left them.
struct GlobalCodes {
  const u16* first;
  u32 rows;

  __device__ __forceinline__ u32 operator[](u32 slot) const {
    return __ldg(first + (size_t)slot * rows);
  }
};

// A thread's copy of its row's codes in shared memory. Two warps share each 32-bit word, so that a
// warp's lanes are in different banks whatever slots they read.
template <u32 THREADS>
struct SharedCodes {
  const u16* first;

  __device__ __forceinline__ SharedCodes(GlobalCodes from, u32 slots, u16* tile) {
    u16* own = tile + warp_id() / 2 * 2 * WARP + lane_id() * 2 + warp_id() % 2;
    for (u32 slot = 0; slot < slots; slot++) own[slot * THREADS] = from[slot];
    first = own;
  }

  __device__ __forceinline__ u32 operator[](u32 slot) const { return first[slot * THREADS]; }
};

struct Root {
  u32 node, nodes, depth, position;
};

struct Step {
  u64 bits;

  __device__ __forceinline__ u32 span() const { return (u32)bits & 0xffff; }
  __device__ __forceinline__ u32 low() const { return (u32)bits >> 16 & 1; }
  __device__ __forceinline__ bool is_categorical() const { return (u32)bits >> 17 & 1; }
  __device__ __forceinline__ u32 slot() const { return (u32)(bits >> 18) & 0x3fffff; }
  __device__ __forceinline__ u32 distance() const { return (u32)(bits >> 40); }
};

struct Forest {
  const Root* roots;
  const u32* starts;
  const u64* steps;
  const float* values;
  const u32* set_starts;
  const u32* sets;

  __device__ __forceinline__ Step step(u32 node) const { return {__ldg(steps + node)}; }

  template <bool SETS>
  __device__ __forceinline__ u32 child(u32 node, Step step, u32 code) const {
    bool left = code - step.low() < step.span();
    if (SETS && step.is_categorical()) left = in_set(sets, __ldg(set_starts + node), code);
    return node + step.distance() - left;
  }
};
