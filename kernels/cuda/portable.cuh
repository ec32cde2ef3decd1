// Exponentials and logarithms that give the same bits as the CPU's: src/numeric/math.rs,
// operation for operation. They rely on --fmad=false.
#pragma once
#include "common.cuh"

constexpr double LN_2_HIGH = 0.6931471803691238;
constexpr double LN_2_LOW = 1.9082149292705877e-10;

// The larger value, or `floor` for NaN.
template <class T> __device__ __forceinline__ T at_least(T x, T floor) {
  return x > floor ? x : floor;
}

// A whole number that ascends with `x`.
__device__ __forceinline__ u64 ordered_key(double x) {
  const i64 bits = __double_as_longlong(x + 0.0);
  return bits ^ (bits >> 63 | 1ull << 63);
}

__device__ __forceinline__ double of_ordered_key(u64 key) { return __longlong_as_double(key >> 63 ? key ^ 1ull << 63 : ~key); }

// 2^k, where `rounded` holds k in its lowest bits.
__device__ __forceinline__ double power_of_rounded(double rounded) {
  return __longlong_as_double((i64)(((u64)__double_as_longlong(rounded) + 1023) << 52));
}

__device__ __forceinline__ double portable_exp(double x) {
  constexpr double ROUND = 6755399441055744.0;
  x = x < -746.0 ? -746.0 : x > 710.0 ? 710.0 : x;
  const double k = (x * 1.4426950408889634 + ROUND) - ROUND;
  const double r = (x - k * LN_2_HIGH) - k * LN_2_LOW;
  const double r2 = r * r, r4 = r2 * r2;
  const auto cubic = [&](double a, double b, double c, double d) {
    return (a + b * r) + (c + d * r) * r2;
  };
  const double low = cubic(0.5, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0);
  const double middle = cubic(1.0 / 720.0, 1.0 / 5040.0, 1.0 / 40320.0, 1.0 / 362880.0);
  const double high =
      cubic(1.0 / 3628800.0, 1.0 / 39916800.0, 1.0 / 479001600.0, 1.0 / 6227020800.0);
  const double series = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)));
  const double half = k * 0.5 + ROUND;
  return series * power_of_rounded(half) * power_of_rounded((k - (half - ROUND)) + ROUND);
}

// The natural logarithm of a positive, normal number.
__device__ __forceinline__ double portable_log(double x) {
  const u64 bits = (u64)__double_as_longlong(x);
  const u64 above = bits - 0x3fe6a09e667f3bcdull;  // 1 / sqrt(2)
  const double k = (double)((i32)(above >> 32) >> 20);
  const double m = __longlong_as_double((i64)(bits - (above & 0xfff0000000000000ull)));
  const double s = (m - 1.0) / (m + 1.0);
  const double square = s * s;
  double series = 2.0 / 19.0;
  series = series * square + 2.0 / 17.0;
  series = series * square + 2.0 / 15.0;
  series = series * square + 2.0 / 13.0;
  series = series * square + 2.0 / 11.0;
  series = series * square + 2.0 / 9.0;
  series = series * square + 2.0 / 7.0;
  series = series * square + 2.0 / 5.0;
  series = series * square + 2.0 / 3.0;
  series = series * square + 2.0;
  return k * LN_2_HIGH + (series * s + k * LN_2_LOW);
}

// ln(1 + x) for x >= 0.
__device__ __forceinline__ double portable_log1p(double x) {
  const double sum = 1.0 + x;
  return sum > 1.0 ? portable_log(sum) * (x / (sum - 1.0)) : x;
}

__device__ __forceinline__ double portable_sigmoid(double x) {
  return 1.0 / (1.0 + portable_exp(-x));
}

// e^-x for x >= 0, in the precision of a gradient. It stops falling at x = 80.
__device__ __forceinline__ float decay(float x) {
  constexpr float ROUND = 12582912.0f;
  x = at_least(-x, -80.0f);
  const float rounded = x * 1.44269504f + ROUND;
  const float k = rounded - ROUND;
  const float r = (x - k * (355.0f / 512.0f)) + k * 2.1219444e-4f;
  const float r2 = r * r;
  const float high =
      (1.0f / 24.0f + r * (1.0f / 120.0f)) + r2 * (1.0f / 720.0f + r * (1.0f / 5040.0f));
  const float series = (1.0f + r) + r2 * ((0.5f + r * (1.0f / 6.0f)) + r2 * high);
  return series * __uint_as_float((__float_as_uint(rounded) + 127) << 23);
}

// ln(1 + x) for x between 0 and 1, in the precision of a gradient.
__device__ __forceinline__ float log1p_unit(float x) {
  const float s = x / (2.0f + x);
  const float floored = at_least(s, 1e-6f);
  const float s2 = floored * floored, s4 = s2 * s2;
  const float high = (2.0f / 9.0f + s2 * (2.0f / 11.0f)) + s4 * (2.0f / 13.0f);
  const float middle = (2.0f / 5.0f + s2 * (2.0f / 7.0f)) + s4 * high;
  return s * ((2.0f + s2 * (2.0f / 3.0f)) + s4 * middle);
}
