// Turns raw columns into columns of bins, and packs one-byte columns into groups.
#include "training.cuh"

constexpr u32 THREADS = 256;

struct QuantiseJob {
  RawColumn column;
  u64 first_cut;
  u32 offset, bins;
};

// A block owns one feature and a share of a page's rows; a thread takes four rows at a time.
extern "C" __global__ void __launch_bounds__(THREADS)
    quantise(Page page, u64 first_row, const QuantiseJob* features, const double* all_cuts) {
  __shared__ double padded[256];
  const QuantiseJob feature = features[blockIdx.x];
  const double* cuts = all_cuts + feature.first_cut;
  const double nan = __longlong_as_double(-1);
  padded[threadIdx.x] = threadIdx.x < feature.bins ? cuts[threadIdx.x] : nan;
  __syncthreads();

  u8* const out = page.bins + (size_t)feature.offset * page.pitch;
  for (u32 quad = blockIdx.y * THREADS + threadIdx.x; quad < page.pitch / 4; quad += gridDim.y * THREADS) {
    double values[4];
#pragma unroll
    for (u32 i = 0; i < 4; i++) values[i] = quad * 4 + i < page.rows ? feature.column[first_row + quad * 4 + i] : nan;
    if (feature.bins < 256) {
      Quad<u8> bins;
#pragma unroll
      for (u32 i = 0; i < 4; i++) {
        u32 bin = 0;
#pragma unroll
        for (u32 step = 128; step > 0; step /= 2) bin += padded[bin + step - 1] <= values[i] ? step : 0;
        bins.at[i] = bin;
      }
      ((Quad<u8>*)out)[quad] = bins;
    } else {
      Quad<u16> bins;
#pragma unroll
      for (u32 i = 0; i < 4; i++) {
        bins.at[i] = partition_point(0u, feature.bins, [&](u32 at) { return cuts[at] <= values[i]; });
      }
      ((Quad<u16>*)out)[quad] = bins;
    }
  }
}

// A block owns one group and a share of the rows; a thread transposes four features of four rows.
extern "C" __global__ void __launch_bounds__(THREADS) pack_groups(Page page, const u32* features, u32 count, u32 words) {
  const u32 word = threadIdx.x % words, quads = THREADS / words;
  const Quad<u8>* columns[4];
#pragma unroll
  for (u32 i = 0; i < 4; i++) {
    const u32 position = (blockIdx.x * words + word) * 4 + i;
    columns[i] = position < count ? (const Quad<u8>*)page.column(features[position]) : nullptr;
  }
  const Group group = page.group(blockIdx.x, words, count);
  Quad<u8>* out = (Quad<u8>*)group.first + word;
  for (u32 quad = blockIdx.y * quads + threadIdx.x / words; quad < page.pitch / 4; quad += gridDim.y * quads) {
    Quad<u8> bins[4];
#pragma unroll
    for (u32 i = 0; i < 4; i++) bins[i] = columns[i] ? columns[i][quad] : Quad<u8>{};
#pragma unroll
    for (u32 row = 0; row < 4; row++) {
      out[((size_t)quad * 4 + row) * group.row_words] = {{bins[0].at[row], bins[1].at[row], bins[2].at[row], bins[3].at[row]}};
    }
  }
}
