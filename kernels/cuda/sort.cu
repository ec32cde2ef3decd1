// One pass of a radix sort, which orders the items by one digit and otherwise keeps their order. The first four digits
// are the bytes of an item's key, and the rest are those of its segment's number. A block owns a tile of items.
#include "collective.cuh"
#include "sort.cuh"

// There is a thread for each value of a digit.
constexpr u32 THREADS = 256, WARPS = THREADS / WARP, OWN_ITEMS = 16, TILE = THREADS * OWN_ITEMS;

__device__ __forceinline__ u32 digit_of(Item item, const Segments& segments, u32 pass) {
  return (pass < 4 ? item.key : segments.of(item.position)) >> pass % 4 * 8 & 255;
}

// `counts` is by digit, and then by tile.
extern "C" __global__ void __launch_bounds__(THREADS) count_digits(const Item* items, Segments segments, u32 pass, u32* counts) {
  __shared__ u32 own[THREADS];
  own[threadIdx.x] = 0;
  __syncthreads();
#pragma unroll
  for (u32 n = 0, at = blockIdx.x * TILE + threadIdx.x; n < OWN_ITEMS; n++, at += THREADS) {
    if (at < segments.items) atomicAdd(&own[digit_of(items[at], segments, pass)], 1u);
  }
  __syncthreads();
  counts[(size_t)threadIdx.x * gridDim.x + blockIdx.x] = own[threadIdx.x];
}

// A block owns a digit. It replaces each tile's count by that of the tiles before it.
extern "C" __global__ void __launch_bounds__(THREADS) sum_counts(u32* counts, u32 tiles, u32* totals) {
  counts += (size_t)blockIdx.x * tiles;
  u32 total = 0;
  for (u32 first = 0; first < tiles; first += THREADS) {
    const u32 tile = first + threadIdx.x;
    const BlockSum sum = block_sum(tile < tiles ? counts[tile] : 0);
    if (tile < tiles) counts[tile] = total + sum.before;
    total += sum.total;
  }
  if (threadIdx.x == 0) totals[blockIdx.x] = total;
}

// The lanes whose digit is this one's.
__device__ __forceinline__ u32 lanes_with(u32 digit) {
  u32 lanes = ALL_LANES;
#pragma unroll
  for (u32 bit = 0; bit < 8; bit++) {
    const bool is_set = digit >> bit & 1;
    const u32 set = __ballot_sync(ALL_LANES, is_set);
    lanes &= is_set ? set : ~set;
  }
  return lanes;
}

// The tile is ordered in shared memory first, so that the items of one digit are written together.
extern "C" __global__ void __launch_bounds__(THREADS)
    move_items(const Item* items, Segments segments, u32 pass, const u32* counts, const u32* totals, Item* out) {
  __shared__ u32 of_warp[WARPS][THREADS], shifts[THREADS];
  __shared__ Item ordered[TILE];
  for (u32 warp = 0; warp < WARPS; warp++) of_warp[warp][threadIdx.x] = 0;
  __syncthreads();

  // A warp takes adjacent items. Those past the end take the last digit, and so come last.
  const u32 first = blockIdx.x * TILE + warp_id() * WARP * OWN_ITEMS + lane_id();
  Item own[OWN_ITEMS];
  u32 places[OWN_ITEMS];  // the digit, and above it the rank among the warp's items of that digit
#pragma unroll
  for (u32 n = 0; n < OWN_ITEMS; n++) own[n] = first + n * WARP < segments.items ? items[first + n * WARP] : Item{};
#pragma unroll
  for (u32 n = 0; n < OWN_ITEMS; n++) {
    const u32 digit = first + n * WARP < segments.items ? digit_of(own[n], segments, pass) : 255;
    const u32 lanes = lanes_with(digit), earlier = __popc(lanes & (1u << lane_id()) - 1);
    u32& count = of_warp[warp_id()][digit];
    places[n] = (count + earlier) << 8 | digit;
    __syncwarp();
    if (earlier == 0) count += __popc(lanes);
    __syncwarp();
  }
  __syncthreads();

  u32 count = 0;
  for (u32 warp = 0; warp < WARPS; warp++) count += of_warp[warp][threadIdx.x];
  u32 start = block_sum(count).before;
  const u32 start_of_all = block_sum(totals[threadIdx.x]).before;
  shifts[threadIdx.x] = start_of_all + counts[(size_t)threadIdx.x * gridDim.x + blockIdx.x] - start;
  for (u32 warp = 0; warp < WARPS; warp++) {
    const u32 of_this = of_warp[warp][threadIdx.x];
    of_warp[warp][threadIdx.x] = start;
    start += of_this;
  }
  __syncthreads();
#pragma unroll
  for (u32 n = 0; n < OWN_ITEMS; n++) ordered[of_warp[warp_id()][places[n] & 255] + (places[n] >> 8)] = own[n];
  __syncthreads();
  for (u32 at = threadIdx.x; at < min(TILE, segments.items - blockIdx.x * TILE); at += THREADS) {
    out[shifts[digit_of(ordered[at], segments, pass)] + at] = ordered[at];
  }
}
