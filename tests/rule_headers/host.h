// What CUDA gives the rule headers, for a compiler that builds for the host.
#pragma once
#include <math.h>
#include <stddef.h>
#include <string.h>

#define __device__
#define __forceinline__ inline
#define __align__(bytes) alignas(bytes)

// The headers mention a thread's position, which no rule reads.
constexpr struct { unsigned x; } threadIdx{}, blockIdx{}, blockDim{};

struct float2 {
  float x, y;
};

inline float2 make_float2(float x, float y) { return {x, y}; }

template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return a < b ? b : a; }

template <class To, class From> To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

inline unsigned __float_as_uint(float x) { return same_bits<unsigned>(x); }
inline float __uint_as_float(unsigned x) { return same_bits<float>(x); }
inline long long __double_as_longlong(double x) { return same_bits<long long>(x); }
inline double __longlong_as_double(long long x) { return same_bits<double>(x); }
inline int __clz(unsigned x) { return x == 0 ? 32 : __builtin_clz(x); }

// CUDA's conversions round to even, saturate, and take NaN for 0.
inline double saturated(double x, double least, double most) {
  return x != x ? 0 : min(max(rint(x), least), most);
}

inline int __float2int_rn(float x) { return saturated(x, -0x1p31, 0x1p31 - 1); }
inline unsigned __float2uint_rn(float x) { return saturated(x, 0, 0x1p32 - 1); }
