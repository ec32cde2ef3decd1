// The forks of src/score/shap/walks.rs, which also derives the arithmetic of a walk.
#pragma once
#include "forest.cuh"

struct __align__(16) ForkTest {
  u32 slot, cell, test, shape;

  __device__ __forceinline__ u32 previous() const { return shape & 1023; }
  __device__ __forceinline__ u32 depth() const { return shape >> 10 & 1023; }
  // The forks in this subtree if it is short, and otherwise 0.
  __device__ __forceinline__ u32 short_forks() const { return shape >> 20 & 255; }
  __device__ __forceinline__ bool first_forks() const { return (shape & 255 << 20) != 1 << 20; }
  __device__ __forceinline__ bool second_forks() const { return shape & 1 << 28; }

  template <bool SETS>
  __device__ __forceinline__ bool takes_first(const u32* sets, u32 code) const {
    if (SETS && (shape & 1 << 29)) return in_set(sets, test, code);
    // The high halves are the code less the interval's lowest, and its span.
    return (code << 16) + test < test << 16;
  }
};

struct __align__(16) ForkValues {
  float share, cover, first_leaf, second_leaf;
};

struct Fork {
  ForkTest test;
  ForkValues values;
};
