// Values become the 16-bit codes of src/score/codes.rs. Codes lie slot by slot, `rows` in each.
#include "common.cuh"

constexpr u32 CATEGORICAL = 0xffffffffu;

struct Slot {
  u32 cell, first, len;
};

// A column, and the slot that it is coded into.
struct SlotSource {
  RawColumn column;
  u64 slot;
};

// A thread owns a row of one source.
extern "C" __global__ void code_columns(const SlotSource* sources, const Slot* slots,
                                        const double* thresholds, u32 rows, u16* codes) {
  const u32 blocks = (rows + blockDim.x - 1) / blockDim.x;
  const u32 row = blockIdx.x % blocks * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  const SlotSource source = sources[blockIdx.x / blocks];
  const Slot slot = slots[source.slot];
  const double value = source.column[row];
  u32 rank = 0;
  if (slot.first == CATEGORICAL) {
    rank = min(__double2uint_rz(value), slot.len);
  } else {
    for (u32 open = slot.len + 1; open > 1; open -= open / 2) {
      if (__ldg(thresholds + slot.first + rank + open / 2 - 1) <= value) rank += open / 2;
    }
  }
  codes[source.slot * rows + row] = isnan(value) ? 0 : 1 + rank;
}

// A thread owns an entry of sparse input: a position in `codes`, above 16 bits of code.
extern "C" __global__ void scatter_codes(const u64* entries, size_t count, u16* codes) {
  const size_t entry = thread_position();
  if (entry < count) codes[entries[entry] >> 16] = (u16)entries[entry];
}
