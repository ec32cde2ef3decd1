// Taking what a tree needs from pages that may be in host memory.
//
// In the passes over rows, a block takes tiles of a page in turn, and a thread four adjacent rows of each.
#include "collective.cuh"
#include "training.cuh"

constexpr u32 THREADS = 256;

// Only the card knows whether there are lower halves to copy.
extern "C" __global__ void __launch_bounds__(THREADS) fetch_rounded(Page from, Tree tree, Page to) {
  const bool is_wide = tree.state->scale.bits == 32;
  for (u32 quad = thread_position(); quad < from.pitch / 4; quad += gridDim.x * THREADS) {
    ((Quad<u32>*)to.high)[quad] = ((const Quad<u32>*)from.high)[quad];
    if (is_wide) ((Quad<u32>*)to.low)[quad] = ((const Quad<u32>*)from.low)[quad];
  }
}

// `counts` has the rows drawn from each page, which follow one another in the sample.
__device__ inline u32 drawn_before(const Page& page, const u32* counts) {
  u32 before = 0;
  for (u32 number = 0; number < page.number; number++) before += counts[number];
  return before;
}

// Gives each drawn row a place in the sample, with its gradients. The sample's list says which row it is.
extern "C" __global__ void __launch_bounds__(THREADS)
    draw_rows(Page page, u32 output, RowDraw draw, Page sample, u32* counts) {
  __shared__ u32 first;
  const u32 before = drawn_before(page, counts);
  for (u32 quad = thread_position(); quad < page.pitch / 4; quad += gridDim.x * THREADS) {
    const Quad<float2> pairs = page.drawn_pairs(output, draw, quad);
    u32 drawn = 0;
#pragma unroll
    for (u32 i = 0; i < 4; i++) drawn |= (u32)(pairs.at[i].x != 0 || pairs.at[i].y != 0) << i;
    const BlockSum places = block_sum(__popc(drawn));
    if (threadIdx.x == 0) first = before + atomicAdd(&counts[page.number], places.total);
    __syncthreads();
    u32 place = first + places.before;
#pragma unroll
    for (u32 i = 0; i < 4; i++) {
      if (!(drawn >> i & 1) || place >= sample.rows) continue;
      sample.gradients[place] = pairs.at[i];
      sample.list[place++] = make_uint2(quad * 4 + i, 0);
    }
  }
}

// A block owns a few columns and a share of the page's drawn rows; a thread takes a row at a time.
extern "C" __global__ void __launch_bounds__(THREADS)
    gather_rows(Page page, const DenseFeature* dense, u32 count, Page sample, const u32* counts) {
  constexpr u32 COLUMNS = 8;
  const u8* from[COLUMNS];
  u8* to[COLUMNS];
  bool is_wide[COLUMNS];
#pragma unroll
  for (u32 i = 0; i < COLUMNS; i++) {
    const DenseFeature column = dense[min(blockIdx.x * COLUMNS + i, count - 1)];
    from[i] = page.column(column.feature);
    to[i] = sample.column(column.feature);
    is_wide[i] = column.storage == WIDE_COLUMN;
  }
  const u32 first = drawn_before(page, counts), end = min(first + counts[page.number], sample.rows);
  for (u32 place = first + blockIdx.y * THREADS + threadIdx.x; place < end; place += gridDim.y * THREADS) {
    const u32 row = sample.list[place].x;
    u32 bins[COLUMNS];
#pragma unroll
    for (u32 i = 0; i < COLUMNS; i++) bins[i] = is_wide[i] ? __ldg((const u16*)from[i] + row) : __ldg(from[i] + row);
#pragma unroll
    for (u32 i = 0; i < COLUMNS; i++) {
      if (is_wide[i]) {
        ((u16*)to[i])[place] = bins[i];
      } else {
        to[i][place] = bins[i];
      }
    }
  }
}
