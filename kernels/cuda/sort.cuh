// The items that sort.cu sorts.
#pragma once
#include "common.cuh"

// `position` is where the item was before the sort.
struct __align__(8) Item {
  u32 key, position;
};

// Ranges of positions, which the items do not leave.
struct Segments {
  const u32* starts;  // by segment, and then the end of the last
  u32 count, items;

  __device__ u32 of(u32 position) const {
    return partition_point(1u, count, [&](u32 segment) { return starts[segment] <= position; }) - 1;
  }
};
