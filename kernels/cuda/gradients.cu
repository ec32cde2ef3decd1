// One pass over the margins: the gradients of the loss LOSS, and the sum of the term TERM. Either is
// -1 for none. A thread owns a row at a time, and a block at most 2^20 rows.
#include "objective.cuh"
#include "training.cuh"

constexpr u32 THREADS = 256, SUM_BUCKETS = 512;

struct Constants {
  double values[160];
};

// `sums` is two `ExactSum`s (src/numeric/exact_sum.rs): the training rows', and the validation rows'.
// A smoothed loss has its constants in `fitted`, unless that is null.
extern "C" __global__ void __launch_bounds__(THREADS)
    evaluate(Page page, u32 outputs, const __grid_constant__ Constants of_loss, const double* fitted,
             const __grid_constant__ Constants of_term, u64* sums) {
#if TERM >= 0
  // A significand is added as two halves of 12 bits, since 64-bit shared atomics are slow.
  __shared__ u32 halves[2][2 * SUM_BUCKETS];
  for (u32 i = threadIdx.x; i < 2 * SUM_BUCKETS; i += THREADS) halves[0][i] = halves[1][i] = 0;
  __syncthreads();
#endif
  for (u32 row = thread_position(); row < page.rows; row += gridDim.x * THREADS) {
    const u32 use = page.use(row);
    if (use == IGNORE) continue;
    const Margins margins{page.margins + row, page.pitch, outputs};
    const double label = page.label(row), upper = page.uppers ? page.uppers[row] : 0.0;
    const float weight = page.weight(row);
#if TERM >= 0
    const u32 bits = __float_as_uint(row_term<TERM>(of_term.values, label, upper, weight, margins));
    const u32 bucket = (use == VALIDATE) * SUM_BUCKETS + (bits >> 23);
#endif
#if LOSS >= 0
    constexpr bool IS_SMOOTHED = LOSS == row_losses::ABSOLUTE_ERROR || LOSS == row_losses::QUANTILE;
    row_gradients<LOSS>(IS_SMOOTHED && fitted ? fitted : of_loss.values, label, upper, weight, margins, [&](u32 output, float g, float h) {
      page.gradients[(size_t)output * page.pitch + row] = make_float2(g, h);
    });
#endif
#if TERM >= 0
    const u32 significand = (bits & 0x7fffff) | (u32)((bits & 0x7f800000) != 0) << 23;
    atomicAdd(&halves[0][bucket], significand & 0xfff);
    atomicAdd(&halves[1][bucket], significand >> 12);
#endif
  }
#if TERM >= 0
  __syncthreads();
  for (u32 i = threadIdx.x; i < 2 * SUM_BUCKETS; i += THREADS) {
    const u64 sum = ((u64)halves[1][i] << 12) + halves[0][i];
    if (sum != 0) atomicAdd(&sums[i], sum);
  }
#endif
}
