// The start of a tree: finding the gradients' scale, and rounding them to it.
//
// In the passes over rows, a block takes tiles of a page in turn, and a thread four adjacent rows of each.
#include "collective.cuh"
#include "training.cuh"

constexpr u32 THREADS = 256;

// Adds to `Magnitudes` (src/backend/rules/sampling.rs). A block takes at most 2^20 rows.
extern "C" __global__ void __launch_bounds__(THREADS) count_magnitudes(Page page, u32 output, u64* out) {
  constexpr u32 BUCKETS = 1024, BELOW_BUCKET = 21;
  __shared__ u32 counts[BUCKETS], halves[2][BUCKETS];
  for (u32 i = threadIdx.x; i < BUCKETS; i += THREADS) counts[i] = halves[0][i] = halves[1][i] = 0;
  __syncthreads();
  for (u32 quad = thread_position(); quad < page.pitch / 4; quad += gridDim.x * THREADS) {
    const Quad<float2> pairs = page.drawn_pairs(output, RowDraw{0, 1.0, 0.0}, quad);
#pragma unroll
    for (u32 i = 0; i < 4; i++) {
      const u32 bits = __float_as_uint(magnitude(pairs.at[i])) & 0x7fffffff, bucket = bits >> BELOW_BUCKET;
      if (bits == 0) continue;
      atomicAdd(&counts[bucket], 1u);
      atomicAdd(&halves[0][bucket], bits & 0xfff);
      atomicAdd(&halves[1][bucket], bits % (1 << BELOW_BUCKET) >> 12);
    }
  }
  __syncthreads();
  for (u32 i = threadIdx.x; i < BUCKETS; i += THREADS) {
    if (counts[i] == 0) continue;
    atomicAdd(&out[2 * i], (u64)counts[i]);
    atomicAdd(&out[2 * i + 1], ((u64)halves[1][i] << 12) + halves[0][i]);
  }
}

// Adds to `Exponents` (src/backend/rules/rounding.rs).
extern "C" __global__ void __launch_bounds__(THREADS) count_exponents(Page page, u32 output, RowDraw draw, u32* out) {
  __shared__ u32 counts[2][256];
  counts[0][threadIdx.x] = counts[1][threadIdx.x] = 0;
  __syncthreads();
  for (u32 quad = thread_position(); quad < page.pitch / 4; quad += gridDim.x * THREADS) {
    const Quad<float2> pairs = page.drawn_pairs(output, draw, quad);
#pragma unroll
    for (u32 i = 0; i < 4; i++) {
      atomicAdd(&counts[0][__float_as_uint(pairs.at[i].x) >> 23 & 255], 1u);
      atomicAdd(&counts[1][__float_as_uint(pairs.at[i].y) >> 23 & 255], 1u);
    }
  }
  __syncthreads();
  for (u32 part = 0; part < 2; part++) {
    if (counts[part][threadIdx.x]) atomicAdd(&out[part * 256 + threadIdx.x], counts[part][threadIdx.x]);
  }
}

// One block, a thread an exponent. Chooses the scale, clears the counts, and makes the root.
extern "C" __global__ void __launch_bounds__(THREADS)
    start_tree(Tree tree, SplitRules rules, u32* exponents, u32 wanted_bits, u64 key) {
  __shared__ u32 top[2];
  const u32 exponent = threadIdx.x, counts[2] = {exponents[exponent], exponents[256 + exponent]};
  exponents[exponent] = exponents[256 + exponent] = 0;
  if (exponent < 2) top[exponent] = LEAST_EXPONENT;
  __syncthreads();
  for (u32 part = 0; part < 2; part++) {
    if (counts[part] && exponent < 255) atomicMax(&top[part], exponent);
  }
  const bool diverged = __syncthreads_or(exponent == 255 && (counts[0] || counts[1]));
  bool is_fine = true;
  for (u32 part = 0; part < 2; part++) {
    const u64 large = block_sum(exponent >= top[part] + 4 - (15 + part) ? counts[part] : 0).total;
    const u64 not_zero = block_sum(exponent >= 1 ? counts[part] : 0).total;
    is_fine &= 4 * large >= 3 * not_zero;
  }
  for (u32 page = threadIdx.x; page < tree.pages; page += THREADS) tree.segment(0, page) = {};
  if (threadIdx.x == 0) {
    const Scale scale = choose_scale(top, is_fine, diverged, wanted_bits);
    *tree.state = {scale, rules.penalties(scale), key, {0, 0}, 0, 0, 1, 0};
    tree.nodes[0] = rules.root(key);
  }
}

// Fills `high` and `low`, and adds to the root's sums. If rows are sampled it lists those drawn.
extern "C" __global__ void __launch_bounds__(THREADS) round_gradients(Page page, Tree tree, u32 output, RowDraw draw) {
  __shared__ u32 listed_before;
  __shared__ Sums of_warp[THREADS / WARP];
  const Rounder round(tree.state->scale);
  const bool is_wide = tree.state->scale.bits == 32;
  if (thread_position() == 0) tree.segment(0, page.number).end = page.rows;
  Sums sum{0, 0};
  for (u32 quad = thread_position(); quad < page.pitch / 4; quad += gridDim.x * THREADS) {
    const Quad<float2> pairs = page.drawn_pairs(output, draw, quad);
    Quad<u32> high, low;
    u32 drawn = 0;
#pragma unroll
    for (u32 i = 0; i < 4; i++) {
      const i32 g = round.g(pairs.at[i].x);
      const u32 h = round.h(pairs.at[i].y);
      sum = sum + Sums{g, h};
      low.at[i] = (u32)g << 16 | (h & 0xffff);
      high.at[i] = is_wide ? ((u32)g & 0xffff0000) | h >> 16 : low.at[i];
      drawn |= (u32)(g != 0 || h != 0) << i;
    }
    ((Quad<u32>*)page.high)[quad] = high;
    if (is_wide) ((Quad<u32>*)page.low)[quad] = low;
    if (draw.takes_all() || !page.list) continue;

    const BlockSum listed = block_sum(__popc(drawn));
    if (threadIdx.x == 0) listed_before = atomicAdd(&tree.segment(0, page.number).listed, listed.total) + listed.total;
    __syncthreads();
    u32 place = page.rows - listed_before + listed.before;
#pragma unroll
    for (u32 i = 0; i < 4; i++) {
      if (drawn >> i & 1) page.list[place++] = make_uint2(quad * 4 + i, high.at[i]);
    }
  }
  sum = warp_inclusive_sum(sum);
  if (lane_id() == WARP - 1) of_warp[warp_id()] = sum;
  __syncthreads();
  if (threadIdx.x == 0) {
    Sums all{0, 0};
    for (u32 warp = 0; warp < THREADS / WARP; warp++) all = all + of_warp[warp];
    atomicAdd((u64*)&tree.nodes[0].sum.g, (u64)all.g);
    atomicAdd((u64*)&tree.nodes[0].sum.h, (u64)all.h);
  }
}

// Adds the rounded pairs to the tree's `Spread`.
extern "C" __global__ void __launch_bounds__(THREADS) count_spread(Page page, Tree tree) {
  const u32 bits = tree.state->scale.bits;
  Spread spread{0, 0};
  for (u32 row = thread_position(); row < page.rows; row += gridDim.x * THREADS) {
    const u32 high = page.high[row], low = bits == 32 ? page.low[row] : 0;
    // The lower halves only say whether the row counts.
    spread.count((i32)high >> 16, high | low, 16);
  }
  spread = {warp_inclusive_sum(spread.rows), warp_inclusive_sum(spread.squares)};
  if (lane_id() == WARP - 1 && spread.rows != 0) {
    atomicAdd(&tree.state->spread.rows, spread.rows);
    atomicAdd(&tree.state->spread.squares, spread.squares);
  }
}

// One thread. It follows the counting of all pages and shards.
extern "C" __global__ void measure_tree(Tree tree, SplitRules rules) {
  TreeState& state = *tree.state;
  state.scale = state.scale.measured(tree.nodes[0].sum, state.spread);
  state.penalties = rules.penalties(state.scale);
}

// A thread owns a row.
extern "C" __global__ void set_margins(Page page, u32 output, double intercept, u32 has_base) {
  double& margin = page.margins[(size_t)output * page.pitch + thread_position()];
  margin = has_base ? intercept + margin : intercept;
}
