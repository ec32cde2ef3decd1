// Running sums, with every addition in the order of src/numeric/running_sums.rs.
#include "running_sums.cuh"

// A thread adds up a stretch. In shared memory, a gap after each spreads them over the banks.
constexpr u32 THREADS = 256, STRETCH = SUM_TILE / THREADS;

// A block replaces `span` of a series' `count` values by their running sums, and writes their total to any `totals`.
extern "C" __global__ void __launch_bounds__(THREADS) accumulate(double* values, u32 count, u32 span, double* totals) {
  __shared__ double tile[THREADS * (STRETCH + 1)], of_stretch[THREADS], before[THREADS];
  values += (size_t)blockIdx.y * count;
  double* const own = tile + threadIdx.x * (STRETCH + 1);
  const u32 end = min(count, (blockIdx.x + 1) * span);
  double total = 0;
  for (u32 first = blockIdx.x * span; first < end; first += SUM_TILE) {
#pragma unroll
    for (u32 at = threadIdx.x, n = 0; n < STRETCH; n++, at += THREADS) {
      tile[at + at / STRETCH] = first + at < end ? values[first + at] : 0.0;
    }
    __syncthreads();
    double running = 0;
#pragma unroll
    for (u32 n = 0; n < STRETCH; n++) own[n] = running += own[n];
    of_stretch[threadIdx.x] = running;
    __syncthreads();
    if (threadIdx.x == 0) {
#pragma unroll 16
      for (u32 stretch = 0; stretch < THREADS; stretch++) {
        before[stretch] = total;
        total += of_stretch[stretch];
      }
    }
    __syncthreads();
#pragma unroll
    for (u32 at = threadIdx.x, n = 0; n < STRETCH; n++, at += THREADS) {
      if (first + at < end) values[first + at] = before[at / STRETCH] + tile[at + at / STRETCH];
    }
    __syncthreads();
  }
  if (threadIdx.x == 0 && totals) totals[blockIdx.y * gridDim.x + blockIdx.x] = total;
}
