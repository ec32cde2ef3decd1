// Reading the running sums that running_sums.cu has taken.
#pragma once
#include "common.cuh"

constexpr u32 SUM_TILE = 2048;

// Some series of `count` numbers, one series after another.
struct RunningSums {
  double* values;  // the terms; once accumulated, their running sums within each tile
  double* tiles;   // the running sums of the tiles' totals
  u32 count, tile_count;

  __device__ double& term(u32 series, u32 at) const { return values[(size_t)series * count + at]; }

  // The sum of the terms up to and with the one `at`.
  __device__ double through(u32 series, u32 at) const {
    const u32 tile = at / SUM_TILE;
    return (tile > 0 ? tiles[series * tile_count + tile - 1] : 0.0) + term(series, at);
  }

  __device__ double before(u32 series, u32 at) const { return at > 0 ? through(series, at - 1) : 0.0; }
};
