// A matrix of any type of number, with any strides.
#pragma once
#include "common.cuh"

namespace value_types {
enum : u32 { F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, BOOL };
}

struct Matrix {
  char* first;
  // In bytes.
  i64 row_stride, column_stride;
  u32 rows, type;

  template <class T> __device__ T& at(u32 row, u32 column) const {
    return *(T*)(first + row * row_stride + column * column_stride);
  }

  // The value as `Chunk::read` gives it: src/data/chunk.rs.
  __device__ double value(u32 row, u32 column) const {
    using namespace value_types;
    switch (type) {
      case F16: {
        float wide;
        asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(at<u16>(row, column)));
        return wide;
      }
      case F32: return at<float>(row, column);
      case F64: return at<double>(row, column);
      case I8: return at<signed char>(row, column);
      case I16: return at<short>(row, column);
      case I32: return at<i32>(row, column);
      case I64: return (double)at<i64>(row, column);
      case U8: return at<u8>(row, column);
      case U16: return at<u16>(row, column);
      case U32: return at<u32>(row, column);
      case U64: return (double)at<u64>(row, column);
      default: return at<u8>(row, column) != 0;
    }
  }
};
