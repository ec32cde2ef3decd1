// Fits a smoothed loss to the moments of a round's residuals: `SmoothedLoss::formula` in src/backend/rules/smoothing.rs.
#include "objective.cuh"
#include "smoothing.cuh"

// There is a thread for each exponent of a float.
constexpr u32 THREADS = 256, SUM_BUCKETS = 512;

// `ExactSum::value`, of terms that are not negative. Only the first thread has the result.
__device__ double value_of(const u64* sum) {
  __shared__ double parts[THREADS];
  __syncthreads();
  parts[threadIdx.x] = scalbn((double)(i64)sum[threadIdx.x], (int)max(threadIdx.x, 1u) - 150);
  __syncthreads();
  double total = 0;
  for (u32 exponent = 0; threadIdx.x == 0 && exponent < 255; exponent++) total += parts[exponent];
  return sum[255] > 0 ? __longlong_as_double(0x7ff0000000000000) : total;
}

struct Levels {
  Smoothing at[32];
};

// A block owns one of `count` levels; the absolute error has none, and one block.
// `sums` are those of gradients.cu, for each moment.
extern "C" __global__ void __launch_bounds__(THREADS)
    fit_smoothing(const __grid_constant__ Levels all, u32 count, const u64* sums, double weight, double* constants) {
  const Smoothing* const levels = count > 0 ? all.at : nullptr;
  for (u32 level = 0; level < blockIdx.x; level++) sums += levels[level].moments() * 2 * SUM_BUCKETS;
  double means[MOST_MOMENTS];
  for (u32 moment = 0; moment < (levels ? levels[blockIdx.x].moments() : 1); moment++) {
    means[moment] = value_of(sums + moment * 2 * SUM_BUCKETS) / weight;
  }
  if (threadIdx.x > 0) return;
  if (levels) {
    levels[blockIdx.x].constants(means, constants + blockIdx.x * row_losses::LEVEL_CONSTANTS);
  } else {
    constants[0] = means[0] * means[0];
  }
}
