// The constants of a smoothed loss: `Smoothing::constants` in src/objective/quantile.rs, operation for operation.
#pragma once
#include "common.cuh"

constexpr u32 MOST_MOMENTS = 4;

struct Smoothing {
  double level, extremity, width, gain;

  __device__ u32 moments() const { return extremity > 0.0 ? MOST_MOMENTS : 1; }

  __device__ void constants(const double* means, double* out) const {
    constexpr double MOST_EXPLAINED = 0.9;
    double base = means[0], slope = 0;
    if (moments() > 1 && means[2] > 0.0) {
      const double residual = means[0], product = means[1], score = means[2], square = means[3];
      const double variance = square - (1.0 - 1e-4) * score * score;
      slope = extremity * fmin(fmax((product - residual * score) / variance, 0.0), MOST_EXPLAINED * residual / score);
      base = residual - slope * score;
    }
    const double root = sqrt(gain);
    out[0] = level;
    out[1] = root * base;
    out[2] = root * slope;
    out[3] = width / gain;
    out[4] = gain * gain * gain * 0.5 / width;
  }
};
