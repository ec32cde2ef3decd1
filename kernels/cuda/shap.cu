// SHAP values and interactions. A thread owns a row, and a block a group of passes over one output's
// trees. All threads visit the same forks in the same order, so nothing diverges, and the block
// keeps a window of the forks in shared memory.
//
// DEPTH: no tree is deeper. A short subtree is walked in registers, and any forks above it on a stack.
// TILED: a block keeps its rows' codes and sums in shared memory. CATEGORIES: some fork has a set.
// PAIRS: the cells are pairs of features (src/score/shap/pairs.rs), and every fork is on the stack.
#include "sums.cuh"
#include "walks.cuh"

constexpr u32 THREADS = 128;
constexpr u32 WINDOW = 256;
constexpr int SHORT_HEIGHT = DEPTH < 8 ? DEPTH : 8;
// The code for this many of the lowest levels is written out, and the levels above are loops.
constexpr int UNROLLED = 4;
// A branch that is less likely than this adds nothing to any pair, and is not divided by.
constexpr float MIN_CHANCE = 1e-20f;

// A value at each quadrature point.
struct __align__(16) Curve {
  float at[4];
};

#define CURVE(expression)                                  \
  [&] {                                                    \
    Curve curve;                                           \
    _Pragma("unroll") for (int q = 0; q < 4; q++) {        \
      curve.at[q] = expression;                            \
    }                                                      \
    return curve;                                          \
  }()

__device__ __forceinline__ Curve flat(float value) { return {{value, value, value, value}}; }

__device__ __forceinline__ float dot(Curve a, Curve b) {
  return fmaf(a.at[3], b.at[3], fmaf(a.at[2], b.at[2], fmaf(a.at[1], b.at[1], a.at[0] * b.at[0])));
}

struct Pass {
  float points[4], weights[4];
  u32 first_fork, end_fork;
};

struct Group {
  u32 output, first_pass, end_pass;
};

struct Walks {
  const Fork* forks;
  const u32* sets;
  const Pass* passes;
  const Group* groups;
  const u32* links;
  const u32* link_starts;
};

// A fork, with the chance that its feature is known at each of a pass's points.
struct Staged {
  ForkTest test;
  ForkValues values;
  Curve known;

  __device__ __forceinline__ static Staged from(Fork fork, Curve t) {
    const float cover = fork.values.cover;
    return {fork.test, fork.values, CURVE(__fdividef(t.at[q], fmaf(cover, 1 - t.at[q], t.at[q])))};
  }

  // The chance of the first branch.
  __device__ __forceinline__ Curve chance(float lean) const {
    return CURVE(fmaf(lean, known.at[q], values.share));
  }
};

// By depth: whether the row has left the path at the fork there, or above it on the same feature.
struct Strayed {
  static constexpr u32 WORDS = (DEPTH + 31) / 32;
  u32 words[WORDS];

  __device__ __forceinline__ bool at(u32 depth) const {
    return words[WORDS > 1 ? depth / 32 : 0] >> depth % 32 & 1;
  }

  __device__ __forceinline__ Strayed with(u32 depth, bool strayed) const {
    Strayed more = *this;
    more.words[WORDS > 1 ? depth / 32 : 0] |= (u32)strayed << depth % 32;
    return more;
  }

  __device__ __forceinline__ void clear(u32 depth) {
    words[WORDS > 1 ? depth / 32 : 0] &= ~(1u << depth % 32);
  }
};

// What a row does at a fork.
struct Choice {
  float lean;
  Strayed first, second;
};

// What is kept for a fork on the stack.
struct Frame {
  Curve reach, first_score;
#if PAIRS
  // The derivative of the logarithm of the current branch's probability, times the pairs' weight.
  Curve slope;
  // The effects of the pairs that this fork is the upper one of.
  float shared;
#endif
  float lean;
  u32 fork;
  bool in_second, strays_in_second;
};

struct Walker {
#if TILED
  SharedCodes<THREADS> codes;
  float* tile_sums;
#else
  GlobalCodes codes;
#endif
  Walks walks;
  Sums sums;
  u32 output, row;
  bool has_row, taylor;
  Staged* window;
  Curve points;
  u32 window_start, window_end, end_fork;

  __device__ __forceinline__ void add(u32 cell, float factor, float value) {
#if TILED
    tile_sums[cell * THREADS] = fmaf(factor, value, tile_sums[cell * THREADS]);
#else
    if (has_row) sums.add(output, cell, row, factor * value);
#endif
  }

  // Fork `position` in the window, which is moved if it lacks any of that fork's short subtree.
  __device__ __forceinline__ const Staged* stage(u32 position) {
    if (position >= window_end ||
        position + window[position - window_start].test.short_forks() > window_end) {
      window_start = position;
      window_end = min(position + WINDOW, end_fork);
      __syncthreads();
      for (u32 fork = position + threadIdx.x; fork < window_end; fork += THREADS) {
        window[fork - position] = Staged::from(walks.forks[fork], points);
      }
      __syncthreads();
    }
    return window + (position - window_start);
  }

  __device__ __forceinline__ Choice choose(ForkTest test, float share, Strayed strayed) const {
    const bool first = test.takes_first<CATEGORIES>(walks.sets, codes[test.slot]);
    const bool gone = strayed.at(test.previous());
    return {gone ? 0 : (first ? 1.0f : 0.0f) - share, strayed.with(test.depth(), gone || !first),
            strayed.with(test.depth(), gone || first)};
  }

  // Adds a fork's contribution, and returns its expected score.
  __device__ __forceinline__ Curve close(const Staged& fork, float lean, Curve reach, Curve first,
                                         Curve second) {
    const Curve gap = CURVE(first.at[q] - second.at[q]), chance = fork.chance(lean);
    const Curve square = CURVE(fork.known.at[q] * fork.known.at[q]);
    add(fork.test.cell, lean * fork.values.cover, dot(CURVE(reach.at[q] * square.at[q]), gap));
    return CURVE(fmaf(chance.at[q], gap.at[q], second.at[q]));
  }

  // `close`, where both branches are leaves.
  __device__ __forceinline__ Curve close_twig(const Staged& fork, float lean, Curve reach) {
    const float gap = fork.values.first_leaf - fork.values.second_leaf, tilt = lean * gap;
    const float mean = fmaf(fork.values.share, gap, fork.values.second_leaf);
    add(fork.test.cell, tilt * fork.values.cover,
        dot(CURVE(reach.at[q] * fork.known.at[q]), fork.known));
    return CURVE(fmaf(tilt, fork.known.at[q], mean));
  }

  // Walks the subtree at `next`, of at most HEIGHT levels, and leaves `next` after it.
  template <int HEIGHT>
  __device__ __forceinline__ Curve walk_short(const Staged*& next, Curve reach, Strayed strayed) {
    const Staged* const place = next++;
    const Staged fork = *place;
    const Choice choice = choose(fork.test, fork.values.share, strayed);
    if constexpr (HEIGHT > 1) {
      if (fork.test.first_forks()) {
        const Curve chance = fork.chance(choice.lean);
        Curve below = CURVE(reach.at[q] * chance.at[q]), first;
        if constexpr (HEIGHT <= UNROLLED) {
          first = walk_short<HEIGHT - 1>(next, below, choice.first);
          Curve second = flat(fork.values.second_leaf);
          if (fork.test.second_forks()) {
            second = walk_short<HEIGHT - 1>(next, CURVE(reach.at[q] - below.at[q]), choice.second);
          }
          return close(fork, choice.lean, reach, first, second);
        } else {
          // The fork is read again after each branch, to keep it out of the registers meanwhile.
          Curve score;
          strayed = choice.first;
#pragma unroll 1
          for (bool in_second = false;; in_second = true) {
            score = walk_short<HEIGHT - 1>(next, below, strayed);
            if (in_second) break;
            first = score;
            score = flat(place->values.second_leaf);
            if (!place->test.second_forks()) break;
            const Curve again = place->chance(choice.lean);
            below = CURVE(fmaf(-again.at[q], reach.at[q], reach.at[q]));
            strayed = choice.second;
          }
          return close(*place, choice.lean, reach, first, score);
        }
      }
    }
    return close_twig(fork, choice.lean, reach);
  }

  // The reach of a branch of a fork on the stack.
  __device__ __forceinline__ Curve enter(Frame& frame, const Staged& fork, bool second) const {
    const float lean = second ? -frame.lean : frame.lean;
    const float share = second ? 1 - fork.values.share : fork.values.share;
    const Curve chance = CURVE(fmaf(lean, fork.known.at[q], share)), reach = frame.reach;
    frame.in_second = second;
#if PAIRS
    const Curve ratio = CURVE(__fdividef(fork.known.at[q], points.at[q]));
    const Curve rate = CURVE(lean * fork.values.cover * ratio.at[q] * ratio.at[q] *
                             (taylor ? 2 * (1 - points.at[q]) : 1));
    frame.slope = CURVE(chance.at[q] > MIN_CHANCE ? __fdividef(rate.at[q], chance.at[q]) : 0);
#endif
    return CURVE(reach.at[q] * chance.at[q]);
  }

  // `close`, for the fork at `depth` on the stack.
  __device__ __forceinline__ Curve leave(Frame* stack, u32 depth, const Staged& fork, Curve first,
                                         Curve second) {
    const Frame& frame = stack[depth];
    const float lean = frame.lean;
    const Curve reach = frame.reach;
#if PAIRS
    const Curve gap = CURVE(first.at[q] - second.at[q]), chance = fork.chance(lean);
    const Curve terms = CURVE(lean * fork.values.cover * reach.at[q] * gap.at[q] * fork.known.at[q] *
                              fork.known.at[q]);
    const u32* links = walks.links + __ldg(walks.link_starts + frame.fork);
    const u32 own = __ldg(links + depth);
    float shared = frame.shared;
    for (u32 upper = 0; upper < depth; upper++) {
      const u32 cell = __ldg(links + upper);
      if (cell == own) continue;
      const float effect = dot(terms, stack[upper].slope);
      add(cell, 1, effect);
      stack[upper].shared += effect;
      shared += effect;
    }
    add(own, 1, fmaf(-0.5f, shared, dot(terms, flat(1))));
    return CURVE(fmaf(chance.at[q], gap.at[q], second.at[q]));
#else
    return close(fork, lean, reach, first, second);
#endif
  }

  __device__ __forceinline__ void walk_tall(u32 position, Curve reach) {
    Frame stack[DEPTH];
    Strayed strayed{};
    for (;;) {
      const Staged* place = stage(position);
      u32 depth = place->test.depth();
      Curve score;
      if (!PAIRS && place->test.short_forks() > 0) {
        position += place->test.short_forks();
        score = walk_short<SHORT_HEIGHT>(place, reach, strayed);
      } else {
        const Staged fork = *place;
        const Choice choice = choose(fork.test, fork.values.share, strayed);
        Frame& frame = stack[depth];
        frame.reach = reach;
        frame.lean = choice.lean;
        frame.strays_in_second = choice.second.at(depth);
        frame.fork = position++;
#if PAIRS
        frame.shared = 0;
#endif
        if (fork.test.first_forks()) {
          reach = enter(frame, fork, false);
          strayed = choice.first;
          continue;
        }
        score = leave(stack, depth, fork, flat(fork.values.first_leaf), flat(fork.values.second_leaf));
      }
      // Up, as far as a fork whose second branch is still to be walked.
      for (;;) {
        if (depth-- == 0) return;
        Frame& frame = stack[depth];
        strayed.clear(depth);
        const Staged fork = frame.fork >= window_start ? window[frame.fork - window_start]
                                                       : Staged::from(walks.forks[frame.fork], points);
        if (!frame.in_second && fork.test.second_forks()) {
          frame.first_score = score;
          reach = enter(frame, fork, true);
          strayed = strayed.with(depth, frame.strays_in_second);
          break;
        }
        score = leave(stack, depth, fork, frame.in_second ? frame.first_score : score,
                      frame.in_second ? score : flat(fork.values.second_leaf));
      }
    }
  }

  __device__ __forceinline__ void walk(const Pass& pass) {
    const Curve weights = CURVE(pass.weights[q]);
    points = CURVE(pass.points[q]);
    end_fork = pass.end_fork;
    window_start = window_end = 0;
    if constexpr (PAIRS || DEPTH > SHORT_HEIGHT) {
      walk_tall(pass.first_fork, weights);
    } else {
      const Staged* root = stage(pass.first_fork);
      walk_short<SHORT_HEIGHT>(root, weights, Strayed{});
    }
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, 4)
    shap(Walks walks, u32 taylor, const u16* all_codes, u32 slots, Sums sums) {
  __shared__ Staged window[WINDOW];
  // Threads past the last row repeat it, since they must help to fill the window.
  const bool has_row = thread_position() < sums.rows;
  const u32 row = has_row ? thread_position() : sums.rows - 1;
  const GlobalCodes codes{all_codes + row, sums.rows};
  const Group group = walks.groups[blockIdx.y];
#if TILED
  extern __shared__ float tile[];
  float* tile_sums = tile + threadIdx.x;
  for (u32 cell = 0; cell < sums.cells; cell++) tile_sums[cell * THREADS] = 0;
  const SharedCodes<THREADS> tile_codes(codes, slots, (u16*)(tile + sums.cells * THREADS));
  Walker walker{tile_codes, tile_sums, walks, sums, group.output, row, has_row, taylor != 0, window};
#else
  Walker walker{codes, walks, sums, group.output, row, has_row, taylor != 0, window};
#endif
  for (u32 pass = group.first_pass; pass < group.end_pass; pass++) walker.walk(walks.passes[pass]);
#if TILED
  for (u32 cell = 0; has_row && cell < sums.cells; cell++) {
    sums.add(group.output, cell, row, tile_sums[cell * THREADS]);
  }
#endif
}
