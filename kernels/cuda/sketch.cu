// Counts a feature's values in the buckets of a probe (src/data/probe.rs).
//
// A block owns one probe and a share of the rows. It counts in shared memory, and then adds its
// buckets to the probe's.
#include "common.cuh"

constexpr u32 BUCKETS = 2048, RANGES = 256, THREADS = 512, UNROLL = 8, EQUAL_WIDTHS = 64;

struct KeyRange {
  u64 low, high;
  double factor;
  u32 shift, first_bucket;
};

struct Bucket {
  u64 weight, inverted_least, greatest;
};

struct Probe {
  RawColumn column;
  u32 first_range, ranges;
};

struct Counts {
  u64 weight[BUCKETS], inverted_least[BUCKETS], greatest[BUCKETS];
  u64 low[RANGES], high[RANGES];
  double factor[RANGES];
  u32 shift[RANGES], first_bucket[RANGES];
};

__device__ __forceinline__ u64 ordered_key(double value) {
  const i64 bits = __double_as_longlong(value + 0.0);
  return bits ^ (bits >> 63 | 1ull << 63);
}

__device__ __forceinline__ double value_of(u64 key) {
  return __longlong_as_double((i64)(key >> 63 ? key & ~(1ull << 63) : ~key));
}

// Which of a range's buckets holds `value`: `KeyRange::bucket`, operation for operation.
__device__ __forceinline__ u32 bucket_in_range(double value, u64 low, double factor, u32 shift) {
  const double least = value_of(low);
  if (shift == EQUAL_WIDTHS) return (u32)__double_as_longlong((value - least) * factor + 0x1p52);
  return (u32)((ordered_key(value * factor) - ordered_key(least * factor)) >> shift);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    count_buckets(const Probe* probes, const KeyRange* ranges, u32 rows, const float* weights, double per_weight,
                  Bucket* out) {
  extern __shared__ u64 shared[];
  Counts& counts = *(Counts*)shared;
  const Probe probe = probes[blockIdx.x];
  for (u32 i = threadIdx.x; i < 3 * BUCKETS; i += THREADS) shared[i] = 0;
  if (threadIdx.x < probe.ranges) {
    const KeyRange range = ranges[probe.first_range + threadIdx.x];
    counts.low[threadIdx.x] = range.low;
    counts.high[threadIdx.x] = range.high;
    counts.factor[threadIdx.x] = range.factor;
    counts.shift[threadIdx.x] = range.shift;
    counts.first_bucket[threadIdx.x] = range.first_bucket;
  }
  __syncthreads();

  for (size_t tile = (size_t)blockIdx.y * THREADS * UNROLL; tile < rows; tile += gridDim.y * THREADS * UNROLL) {
    const size_t first = tile + threadIdx.x;
    double values[UNROLL];
    u32 extreme_of[UNROLL];
#pragma unroll
    for (u32 i = 0; i < UNROLL; i++) {
      values[i] = first + i * THREADS < rows ? probe.column[first + i * THREADS] : __longlong_as_double(-1);
    }
#pragma unroll
    for (u32 i = 0; i < UNROLL; i++) {
      extreme_of[i] = BUCKETS;
      if (values[i] != values[i]) continue;
      const u64 key = ordered_key(values[i]);
      const u32 range = partition_point(0u, probe.ranges, [&](u32 at) { return counts.high[at] < key; });
      if (range == probe.ranges || key < counts.low[range]) continue;
      const u32 bucket = counts.first_bucket[range] +
                         bucket_in_range(values[i], counts.low[range], counts.factor[range], counts.shift[range]);
      if (weights) {
        atomicAdd(&counts.weight[bucket], max((u64)(weights[first + i * THREADS] * per_weight), 1ull));
      } else {
        atomicAdd((u32*)&counts.weight[bucket], 1u);
      }
      if (~key > counts.inverted_least[bucket] || key > counts.greatest[bucket]) extreme_of[i] = bucket;
    }
    // 64-bit atomics are slow in shared memory, so they are spent only on new extremes, which soon stop.
    __syncthreads();
#pragma unroll
    for (u32 i = 0; i < UNROLL; i++) {
      if (extreme_of[i] == BUCKETS) continue;
      atomicMax(&counts.inverted_least[extreme_of[i]], ~ordered_key(values[i]));
      atomicMax(&counts.greatest[extreme_of[i]], ordered_key(values[i]));
    }
    __syncthreads();
  }

  for (u32 i = threadIdx.x; i < BUCKETS; i += THREADS) {
    if (counts.weight[i] == 0) continue;
    Bucket& bucket = out[(size_t)blockIdx.x * BUCKETS + i];
    atomicAdd(&bucket.weight, counts.weight[i]);
    atomicMax(&bucket.inverted_least, counts.inverted_least[i]);
    atomicMax(&bucket.greatest, counts.greatest[i]);
  }
}
