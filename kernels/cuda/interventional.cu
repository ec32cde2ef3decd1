// Interventional SHAP, by the rule in src/score/shap/background.rs. A thread owns a row, and a block a
// run of one tree's leaves, whose patterns all its threads read together.
//
// FEATURES: no path has more distinct features.
#include "sums.cuh"
#include "walks.cuh"

constexpr u32 THREADS = 128;
constexpr u32 MAX_FEATURES = 64;

#if FEATURES > 32
typedef u64 Mask;
#else
typedef u32 Mask;
#endif

struct Turn {
  u32 fork;
  u16 bit, branch;
};

struct __align__(16) Pattern {
  u64 failed;
  float share, share_each;
};

struct CountedLeaf {
  float value;
  u32 turns[2], cells[2], patterns[2];
};

// Some leaves of a tree, and that tree's arrays.
struct Run {
  const CountedLeaf* leaves;
  const Turn* turns;
  const u32* cells;
  const Pattern* patterns;
  u32 count, output;
};

extern "C" __global__ void __launch_bounds__(THREADS)
    interventional(const Run* runs, const Fork* forks, const u32* sets, const float* all_weights,
                   const u16* all_codes, Sums sums) {
  __shared__ float weights[FEATURES + 1][FEATURES + 1];
  for (u32 entry = threadIdx.x; entry < (FEATURES + 1) * (FEATURES + 1); entry += THREADS) {
    const u32 a = entry / (FEATURES + 1), b = entry % (FEATURES + 1);
    weights[a][b] = all_weights[a * (MAX_FEATURES + 1) + b];
  }
  __syncthreads();
  const u32 blocks = (sums.rows + THREADS - 1) / THREADS;
  const u32 row = blockIdx.x % blocks * THREADS + threadIdx.x;
  if (row >= sums.rows) return;
  const GlobalCodes codes{all_codes + row, sums.rows};
  const Run run = runs[blockIdx.x / blocks];
  for (u32 position = 0; position < run.count; position++) {
    const CountedLeaf leaf = run.leaves[position];
    Mask failed = 0;
    for (u32 index = leaf.turns[0]; index < leaf.turns[1]; index++) {
      const Turn turn = run.turns[index];
      const ForkTest test = forks[turn.fork].test;
      failed |= (Mask)(test.takes_first<true>(sets, codes[test.slot]) == (turn.branch != 0)) << turn.bit;
    }
    const u32 failures = __popcll(failed);
    float gains[FEATURES] = {}, loss = 0;
#pragma unroll 4
    for (u32 index = leaf.patterns[0]; index < leaf.patterns[1]; index++) {
      const Pattern pattern = run.patterns[index];
      const Mask theirs = pattern.failed;
      const float weight = failed & theirs ? 0 : weights[__popcll(theirs)][failures];
      loss = fmaf(weight, pattern.share, loss);
#pragma unroll
      for (u32 bit = 0; bit < FEATURES; bit++) {
        if (theirs >> bit & 1) gains[bit] = fmaf(weight, pattern.share_each, gains[bit]);
      }
    }
    loss /= max(failures, 1u);
#pragma unroll
    for (u32 bit = 0; bit < FEATURES; bit++) {
      if (leaf.cells[0] + bit < leaf.cells[1]) {
        const float share = failed >> bit & 1 ? -loss : gains[bit];
        sums.add(run.output, run.cells[leaf.cells[0] + bit], row, share * leaf.value);
      }
    }
  }
}
