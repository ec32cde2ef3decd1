// The arithmetic of the areas under curves: src/metric/auc.rs, operation for operation.
#pragma once
#include "portable.cuh"

enum AreaUnderCurve : u32 { ROC, PRECISION_RECALL, AVERAGE_PRECISION };

// The weights of some rows as positives and as negatives, in whole units.
struct Hits {
  double hits, misses;

  __device__ Hits operator-(Hits other) const { return {hits - other.hits, misses - other.misses}; }
};

__device__ __forceinline__ Hits hits_of_row(double weight, double positive, double per_unit) {
  return {ceil(weight * positive * per_unit), ceil(weight * (1.0 - positive) * per_unit)};
}

__device__ __forceinline__ double precision_integral(Hits before, Hits tied) {
  const double earlier = before.hits + before.misses, added = tied.hits + tied.misses;
  if (tied.hits == 0.0) return 0.0;
  const double rate = tied.hits / added;
  const double lag = earlier > 0.0 ? (before.hits - rate * earlier) * portable_log1p(added / earlier) : 0.0;
  return at_least(rate * (tied.hits + lag), 0.0);
}

// The area under one score's part of a curve whose rows are `all`, as a whole number.
__device__ __forceinline__ u64 step_area(u32 area, Hits before, Hits tied, Hits all) {
  const double whole = area == ROC ? all.hits * all.misses : all.hits;
  if (whole == 0.0 || tied.hits + tied.misses == 0.0) return 0;
  const double through = before.hits + tied.hits;
  const double own = area == ROC                ? tied.misses * (before.hits + tied.hits / 2.0)
                     : area == PRECISION_RECALL ? precision_integral(before, tied)
                                                : tied.hits * through / (through + before.misses + tied.misses);
  const u64 exponent = (u64)__double_as_longlong(whole) >> 52;
  return (u64)(own * __longlong_as_double((i64)((2 * 1023 + 61 - exponent) << 52)));
}
