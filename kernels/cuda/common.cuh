// Types and small helpers that every kernel uses. NVRTC comes without the standard headers.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef int i32;
typedef long long i64;

constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffffu;

__device__ __forceinline__ u32 lane_id() { return threadIdx.x % WARP; }
__device__ __forceinline__ u32 warp_id() { return threadIdx.x / WARP; }

// A thread's position among those of the grid's first dimension.
__device__ __forceinline__ size_t thread_position() {
  return (size_t)blockIdx.x * blockDim.x + threadIdx.x;
}

// The first index in [first, end) for which `is_before` does not hold.
template <class Index, class Predicate>
__device__ __forceinline__ Index partition_point(Index first, Index end, Predicate is_before) {
  while (first < end) {
    const Index middle = first + (end - first) / 2;
    if (is_before(middle)) {
      first = middle + 1;
    } else {
      end = middle;
    }
  }
  return first;
}

// Four consecutive elements, read or written at once.
template <class T>
struct __align__(sizeof(T) * 4 < 16 ? sizeof(T) * 4 : 16) Quad {
  T at[4];
};

// A column of raw values on the device, with NaN for missing.
struct RawColumn {
  const void* values;
  u64 is_narrow;

  __device__ double operator[](size_t row) const {
    return is_narrow ? (double)((const float*)values)[row] : ((const double*)values)[row];
  }
};
