// Raw scores and leaf ids. A thread owns a row and an output (blockIdx.y), and follows the row down
// a few trees at a time, so that their loads overlap.
//
// TILED: a block first copies its rows' codes into shared memory. CATEGORIES: some split has a set.
#include "forest.cuh"
#include "portable.cuh"

constexpr u32 THREADS = 256;
constexpr u32 TOGETHER = 4;

// `Link` in src/objective/link.rs.
constexpr u32 SIGMOID = 1, EXP = 2;

// `offsets`, `raw` (by row and output) and `leaves` (by row and tree) may each be null.
// `link` is applied to what goes into `raw`.
extern "C" __global__ void __launch_bounds__(THREADS)
    predict(Forest forest, const double* intercepts, const i32* ids, const u16* all_codes, u32 slots,
            u32 rows, u32 link, const double* offsets, double* raw, i32* leaves) {
  const u32 row = thread_position(), output = blockIdx.y;
  if (row >= rows) return;
#if TILED
  extern __shared__ u16 tile[];
  const SharedCodes<THREADS> codes({all_codes + row, rows}, slots, tile);
#else
  const GlobalCodes codes{all_codes + row, rows};
#endif
  double sum = offsets ? intercepts[output] + offsets[row] : intercepts[output];
  const u32 end = forest.starts[output + 1], trees = forest.starts[gridDim.y];
  for (u32 first = forest.starts[output]; first < end; first += TOGETHER) {
    u32 nodes[TOGETHER], depth = 0;
#pragma unroll
    for (u32 k = 0; k < TOGETHER; k++) {
      const Root* root = forest.roots + min(first + k, end - 1);
      nodes[k] = __ldg(&root->node);
      depth = max(depth, __ldg(&root->depth));
    }
#pragma unroll 1
    for (u64 seen = 1ull << 40; depth > 0 && Step{seen}.distance() > 0; depth--) {
      Step steps[TOGETHER];
      seen = 0;
#pragma unroll
      for (u32 k = 0; k < TOGETHER; k++) steps[k] = forest.step(nodes[k]);
#pragma unroll
      for (u32 k = 0; k < TOGETHER; k++) {
        nodes[k] = forest.child<CATEGORIES>(nodes[k], steps[k], codes[steps[k].slot()]);
        seen |= steps[k].bits;
      }
    }
    float values[TOGETHER];
#pragma unroll
    for (u32 k = 0; k < TOGETHER; k++) values[k] = __ldg(forest.values + nodes[k]);
#pragma unroll
    for (u32 k = 0; k < TOGETHER; k++) {
      if (first + k >= end) break;
      sum += values[k];
      if (leaves) leaves[(size_t)row * trees + forest.roots[first + k].position] = ids[nodes[k]];
    }
  }
  if (link == SIGMOID) sum = portable_sigmoid(sum);
  if (link == EXP) sum = portable_exp(sum);
  if (raw) raw[(size_t)row * gridDim.y + output] = sum;
}
