// Approximate contributions, and turning any explanation's sums into what the host asked for.
#include "forest.cuh"
#include "sums.cuh"

// A thread owns a row and an explained output (blockIdx.y), and credits each split on the row's
// paths with the change in the mean of the leaves below.
extern "C" __global__ void approximate(Forest forest, const u32* cell_of_slot, u32 first_output,
                                       const u16* all_codes, Sums sums) {
  const u32 row = thread_position(), output = first_output + blockIdx.y;
  if (row >= sums.rows) return;
  const GlobalCodes codes{all_codes + row, sums.rows};
  for (u32 tree = forest.starts[output]; tree < forest.starts[output + 1]; tree++) {
    u32 node = forest.roots[tree].node;
    for (Step step = forest.step(node); step.distance() > 0; step = forest.step(node)) {
      const u32 child = forest.child<true>(node, step, codes[step.slot()]);
      sums.add(blockIdx.y, cell_of_slot[step.slot()], row, forest.values[child] - forest.values[node]);
      node = child;
    }
  }
}

struct Strides {
  size_t place, row, output;
};

// A thread owns a row and a cell. If `places` is null, a cell's place is its number.
extern "C" __global__ void arrange(Sums sums, u32 outputs, const u64* places, Strides strides,
                                   double* values) {
  const size_t cell = thread_position() / sums.rows, row = thread_position() % sums.rows;
  if (cell >= sums.cells) return;
  double* first = values + (places ? places[cell] : cell) * strides.place + row * strides.row;
  for (u32 output = 0; output < outputs; output++) {
    first[output * strides.output] = sums.get(output, cell, row);
  }
}

struct RankedCell {
  double value;
  u64 cell;
};

// A thread owns a row and an explained output (blockIdx.y). Each scan of its cells finds the next
// largest. `sign` is that of the values that count, or 0 for both; `ranked` starts as zeros.
extern "C" __global__ void select_top(Sums sums, u32 count, i32 sign, RankedCell* ranked) {
  const u32 row = thread_position(), output = blockIdx.y;
  if (row >= sums.rows) return;
  double last_size = 0;
  u32 last_cell = 0;
  for (u32 rank = 0; rank < count; rank++) {
    double best_size = 0;
    u32 best_cell = 0;
#pragma unroll 8
    for (u32 cell = 0; cell < sums.cells; cell++) {
      const double value = sums.get(output, cell, row), size = sign ? sign * value : fabs(value);
      const bool later = rank == 0 || size < last_size || (size == last_size && cell > last_cell);
      if (later && size > best_size) {
        best_size = size;
        best_cell = cell;
      }
    }
    if (best_size == 0) return;
    ranked[((size_t)row * gridDim.y + output) * count + rank] = {sums.get(output, best_cell, row), best_cell};
    last_size = best_size;
    last_cell = best_cell;
  }
}

// A block owns a cell, and adds the size of each of its values to `magnitudes`.
extern "C" __global__ void add_magnitudes(Sums sums, u32 outputs, double per_magnitude,
                                          u64* magnitudes) {
  u64 total = 0;
  for (u32 output = 0; output < outputs; output++) {
    for (u32 row = threadIdx.x; row < sums.rows; row += blockDim.x) {
      total += __double2ull_rz(fabs(sums.get(output, blockIdx.x, row)) * per_magnitude);
    }
  }
  atomicAdd(magnitudes + blockIdx.x, total);
}
