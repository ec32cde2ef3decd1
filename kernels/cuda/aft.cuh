// The accelerated failure time model: src/objective/aft.rs, operation for operation, but for two shortcuts to the upper bound.
#pragma once
#include "portable.cuh"

namespace aft {

enum { NORMAL, LOGISTIC, EXTREME };

constexpr double MAX_DERIVATIVE = 15.0, MIN_HESSIAN = 1e-16, MIN_LIKELIHOOD = 1e-12, FAR_TAIL = 1e-200, MAX_NOISE = 1e6;
constexpr double NORMAL_PEAK = 0.3989422804014327, LEAST_NORMAL = 0x1p-1022, LARGEST = 0x1.fffffffffffffp1023;

__device__ __forceinline__ double within(double value, double least, double most) {
  value = at_least(value, least);
  return value < most ? value : most;
}

struct Noise {
  double z, below, above, density, slope, curvature;

  __device__ static Noise at(int distribution, double time, double score, double scale) {
    double z = within((portable_log(time) - score) / scale, -MAX_NOISE, MAX_NOISE);
    z = time < LEAST_NORMAL ? -MAX_NOISE : time > LARGEST ? MAX_NOISE : z;
    double tail, density;
    if (distribution == NORMAL) {
      constexpr double NORMAL_TAIL[] = {
          2.2931909793214155e-07, -2.2178632721339896e-07, -2.454260546733966e-06, 3.808400908904073e-06,
          1.6406638514169653e-05, -4.961338833214426e-05, -5.923567921959723e-05, 0.0005448229284267748,
          -0.0007979105223540719, -0.0029933544202943607, 0.02079507326591653, -0.0691186422163126,
          0.16502036571002915, -0.3135331564223807, 0.495305615979678, -0.6653825028952288,
          0.7691930497500612,
      };
      const double bell = portable_exp(-0.5 * z * z), inverse = 1.0 / (fabs(z) + 5.0), t = (fabs(z) - 5.0) * inverse;
      double series = 0.0;
#pragma unroll
      for (const double coefficient : NORMAL_TAIL) series = series * t + coefficient;
      tail = bell * series * inverse;
      density = bell * NORMAL_PEAK;
    } else if (distribution == LOGISTIC) {
      const double odds = portable_exp(-fabs(z)), rest = 1.0 / (1.0 + odds);
      tail = odds * rest;
      density = odds * rest * rest;
    } else {
      const double hazard = portable_exp(z), above = portable_exp(-hazard);
      const double below = hazard < 1e-4 ? hazard * (1.0 - hazard * (0.5 - hazard * (1.0 / 6.0))) : 1.0 - above;
      return {z, below, above, above > 0.0 ? hazard * above : 0.0, 1.0 - hazard, hazard};
    }
    const double below = z < 0.0 ? tail : 1.0 - tail, above = z < 0.0 ? 1.0 - tail : tail;
    if (distribution == NORMAL) return {z, below, above, density, -z, 1.0};
    return {z, below, above, density, above - below, 2.0 * density};
  }

  // What `at` gives an infinite time.
  __device__ static Noise at_infinity(int distribution) {
    const double infinity = __longlong_as_double(0x7ffll << 52);
    if (distribution == EXTREME) return {MAX_NOISE, 1.0, 0.0, 0.0, -infinity, infinity};
    return {MAX_NOISE, 1.0, 0.0, 0.0, distribution == NORMAL ? -MAX_NOISE : -1.0, distribution == NORMAL ? 1.0 : 0.0};
  }

  __device__ double until(const Noise& high) const { return z > 0.0 ? above - high.above : high.below - below; }
  __device__ double rise() const { return density > 0.0 ? density * slope : 0.0; }
};

struct Interval {
  double lower, scale;
  bool is_exact;
  Noise low, high;

  __device__ Interval(const double* constants, double lower, double upper, double score)
      : lower(lower),
        scale(constants[1]),
        is_exact(lower == upper),
        low(Noise::at(constants[0], lower, score, scale)),
        high(is_exact ? low : upper > LARGEST ? Noise::at_infinity(constants[0]) : Noise::at(constants[0], upper, score, scale)) {}

  __device__ double loss() const {
    const double likelihood = is_exact ? low.density / (scale * lower) : low.until(high);
    return -portable_log(within(likelihood, MIN_LIKELIHOOD / (is_exact ? at_least(lower, 1.0) : 1.0), LARGEST));
  }

  __device__ float2 derivatives() const {
    const double mass = low.until(high);
    const Noise& end = low.z > 0.0 ? low : high;
    double g = end.slope, h = end.curvature;
    if (mass > FAR_TAIL) {
      g = (high.density - low.density) / mass;
      h = g * g - (high.rise() - low.rise()) / mass;
    }
    return make_float2(within(g / scale, -MAX_DERIVATIVE, MAX_DERIVATIVE), within(h / (scale * scale), MIN_HESSIAN, MAX_DERIVATIVE));
  }
};

}  // namespace aft
