// Restores raw values that have crossed the bus without their NULLs (src/cuda/packing.rs).
#include "collective.cuh"

constexpr u32 THREADS = 128, TILE_WORDS = THREADS * WARP, ABSENT = ~0u;

struct PackedTile {
  u32 present[THREADS];         // a bit for each word
  uint4 words[TILE_WORDS / 4];  // those that are present
};

// A block owns a tile, which is in the host's memory, and reads no more of it than is used.
extern "C" __global__ void __launch_bounds__(THREADS) unpack(const PackedTile* tiles, u32* out, u32 count) {
  __shared__ PackedTile tile;
  __shared__ u32 before[THREADS];
  const PackedTile& packed = tiles[blockIdx.x];
  const BlockSum sum = block_sum(__popc(tile.present[threadIdx.x] = packed.present[threadIdx.x]));
  before[threadIdx.x] = sum.before;
#pragma unroll 4
  for (u32 quad = threadIdx.x; 4 * quad < sum.total; quad += THREADS) tile.words[quad] = packed.words[quad];
  __syncthreads();
  const u32 first = blockIdx.x * TILE_WORDS;
  for (u32 at = threadIdx.x; at < min(TILE_WORDS, count - first); at += THREADS) {
    const u32 present = tile.present[at / WARP], place = before[at / WARP] + __popc(present & (1u << lane_id()) - 1);
    out[first + at] = present >> lane_id() & 1 ? ((const u32*)tile.words)[place] : ABSENT;
  }
}
