// Contributions in the making, by explained output, cell and row. They are whole multiples of a
// unit, so the order in which blocks add to them does not matter.
#pragma once
#include "common.cuh"

struct Sums {
  i64* values;
  u32 cells, rows;
  float unit, per_unit;

  __device__ __forceinline__ i64* at(u32 output, u32 cell, u32 row) const {
    return values + ((size_t)output * cells + cell) * rows + row;
  }

  __device__ __forceinline__ void add(u32 output, u32 cell, u32 row, float value) const {
    if (value != 0) atomicAdd((u64*)at(output, cell, row), (u64)__float2ll_rn(value * per_unit));
  }

  __device__ __forceinline__ double get(u32 output, u32 cell, u32 row) const {
    return (double)*at(output, cell, row) * unit;
  }
};
