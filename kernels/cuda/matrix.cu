// Reading features from a matrix. A thread owns a row, so that of a row-major matrix, the lines that
// its first column loads serve the next ones.
#include "matrix.cuh"
#include "rules.cuh"

// The columns that one thread gathers.
constexpr u32 THREAD_COLUMNS = 32;

// Some of a matrix's rows: those of `numbers` or, if that is null, those from `first` on.
struct MatrixRows {
  Matrix matrix;
  const u32* numbers;
  u32 first, count;
};

// A column of the matrix, whose values from `low` to `high` stand for missing.
struct Source {
  double low, high;
  u64 position;
};

__device__ __forceinline__ double read(const MatrixRows& rows, u32 place, const Source& source) {
  const u32 row = rows.numbers ? rows.numbers[place] : rows.first + place;
  const double nan = __longlong_as_double(-1);
  const double value = row < rows.matrix.rows ? rows.matrix.value(row, source.position) : nan;
  return source.low <= value && value <= source.high ? nan : value;
}

// Copies each of `sources` to its target, from row `start` of that on.
extern "C" __global__ void gather_columns(MatrixRows rows, const Source* sources, const RawColumn* targets,
                                          u32 columns, u64 start) {
  const size_t place = thread_position();
  if (place >= rows.count) return;
  const u32 first = blockIdx.y * THREAD_COLUMNS, end = min(first + THREAD_COLUMNS, columns);
  for (u32 column = first; column < end; column++) {
    const double value = read(rows, place, sources[column]);
    const RawColumn target = targets[column];
    if (target.is_narrow) {
      ((float*)target.values)[start + place] = value;
    } else {
      ((double*)target.values)[start + place] = value;
    }
  }
}

// The sum of `value_hash` in src/labels/row_keys.rs.
extern "C" __global__ void hash_rows(MatrixRows rows, const Source* sources, const u64* keys, u32 columns,
                                     u64* hashes) {
  const size_t place = thread_position();
  if (place >= rows.count) return;
  u64 hash = 0;
  for (u32 column = 0; column < columns; column++) {
    const double value = read(rows, place, sources[column]);
    if (!isnan(value)) hash += mix(__double_as_longlong(value + 0.0) ^ keys[column]);
  }
  hashes[place] = hash;
}
