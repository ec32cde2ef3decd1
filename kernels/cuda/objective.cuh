// The gradients and metric terms of one row: src/objective/gradients.rs and src/metric/terms.rs,
// operation for operation. `LossKind` and `TermKind` list each formula's constants.
#pragma once
#include "aft.cuh"
#include "common.cuh"
#include "portable.cuh"

// A row's raw scores, `pitch` apart.
struct Margins {
  const double* first;
  size_t pitch;
  u32 outputs;
  __device__ double operator[](u32 k) const { return first[k * pitch]; }
};

namespace row_losses {

// In the order of `LossKind`.
enum {
  SQUARED_ERROR,
  LOGISTIC,
  SOFTMAX,
  SQUARED_LOG_ERROR,
  PSEUDO_HUBER,
  ABSOLUTE_ERROR,
  QUANTILE,
  POISSON,
  GAMMA,
  TWEEDIE,
  AFT,
};

constexpr float MIN_HESSIAN = 1e-16f;
constexpr double ABOVE_MINUS_ONE = -1.0 + 1e-6;
constexpr u32 LEVEL_CONSTANTS = 5;

struct Derivatives {
  float g, h;
};

__device__ __forceinline__ double top_margin(Margins margins) {
  double top = margins[0];
  for (u32 k = 1; k < margins.outputs; k++) top = at_least(margins[k], top);
  return top;
}

__device__ __forceinline__ float total_odds(Margins margins, double top) {
  float total = 0.0f;
  for (u32 k = 0; k < margins.outputs; k++) total += decay((float)(top - margins[k]));
  return total;
}

__device__ __forceinline__ Derivatives logistic(float label, float margin, float positive_factor) {
  const float odds = decay(fabsf(margin));
  const float likelier = 1.0f / (1.0f + odds);
  const float rarer = odds * likelier;
  const float g = margin > 0.0f ? (1.0f - label) - rarer : rarer - label;
  const float factor = label == 1.0f ? positive_factor : 1.0f;
  return {g * factor, at_least(rarer * likelier, MIN_HESSIAN) * factor};
}

__device__ __forceinline__ double log_ratio(double ratio, double excess) {
  return fabs(excess) < 1e-9 ? excess : portable_log(ratio);
}

__device__ __forceinline__ double damping(double residual, double scale) {
  const double length = sqrt(scale * scale + residual * residual);
  return length > 0.0 ? scale / length : 1.0;
}

__device__ __forceinline__ Derivatives quantile(double label, double margin, const double* constants) {
  const double level = constants[0], base = constants[1], slope = constants[2];
  const double width = constants[3], curvature = constants[4];
  const double root = base + slope * (double)sqrtf((float)fabs(margin));
  const double scale = root * root;
  const float x = scale > 0.0 ? (float)((margin - label) / (width * scale)) : 0.0f;
  const float size = fabsf(x);
  const float odds = decay(2.0f * size);
  const float near_zero = 1.0f - size * size * (1.0f / 3.0f);
  const float step = size < 0.03f ? size * near_zero : (1.0f - odds) / (1.0f + odds);
  const float secant = size < 0.03f ? near_zero : step / size;
  const float g = (float)(0.5 * scale) * ((x < 0.0f ? -step : step) + (float)(1.0 - 2.0 * level));
  return {g, (float)curvature * at_least(secant, 3e-4f)};
}

// The losses that have one output.
template <int KIND>
__device__ __forceinline__ Derivatives single(const double* constants, double label, double margin) {
  if constexpr (KIND == SQUARED_ERROR) {
    return {(float)(margin - label), 1.0f};
  } else if constexpr (KIND == LOGISTIC) {
    return logistic((float)label, (float)margin, (float)constants[0]);
  } else if constexpr (KIND == SQUARED_LOG_ERROR) {
    const double prediction = at_least(margin, ABOVE_MINUS_ONE), inverse = 1.0 / (1.0 + prediction);
    const double shortfall = log_ratio((1.0 + label) * inverse, (label - prediction) * inverse);
    const double exact = at_least((shortfall + 1.0) * inverse * inverse, 1e-6);
    const double h = constants[0] > 0.0 ? (fabs(shortfall) + 1.0) * inverse * inverse : exact;
    return {(float)(-shortfall * inverse), (float)h};
  } else if constexpr (KIND == PSEUDO_HUBER || KIND == ABSOLUTE_ERROR) {
    const double residual = margin - label, damped = damping(residual, constants[0]);
    const double h = KIND == PSEUDO_HUBER ? damped * damped * damped : damped;
    return {(float)(residual * damped), (float)h};
  } else if constexpr (KIND == POISSON) {
    const double mean = portable_exp(margin);
    return {(float)(mean - label), (float)(mean * constants[0])};
  } else if constexpr (KIND == GAMMA) {
    const double ratio = label * portable_exp(-margin);
    return {(float)(1.0 - ratio), (float)ratio};
  } else {
    static_assert(KIND == TWEEDIE, "unknown loss");
    const double power = constants[0];
    const double pull = label * portable_exp((1.0 - power) * margin);
    const double push = portable_exp((2.0 - power) * margin);
    return {(float)(push - pull), (float)((2.0 - power) * push - (1.0 - power) * pull)};
  }
}

}  // namespace row_losses

// Calls `emit(output, g, h)` for each output, in order. KIND is a `LossKind`. Only survival has an `upper` bound.
template <int KIND, class Emit>
__device__ __forceinline__ void row_gradients(const double* constants, double label, double upper, float weight,
                                              Margins margins, Emit emit) {
  if constexpr (KIND == row_losses::SOFTMAX) {
    const double top = row_losses::top_margin(margins);
    const float share = 1.0f / row_losses::total_odds(margins, top);
    for (u32 k = 0; k < margins.outputs; k++) {
      const float p = decay((float)(top - margins[k])) * share;
      const float g = k == (u32)label ? p - 1.0f : p;
      emit(k, g * weight, at_least(2.0f * p * (1.0f - p), row_losses::MIN_HESSIAN) * weight);
    }
  } else if constexpr (KIND == row_losses::QUANTILE) {
    for (u32 k = 0; k < margins.outputs; k++) {
      const auto pair = row_losses::quantile(label, margins[k], constants + row_losses::LEVEL_CONSTANTS * k);
      emit(k, pair.g * weight, pair.h * weight);
    }
  } else if constexpr (KIND == row_losses::AFT) {
    const float2 pair = aft::Interval(constants, label, upper, margins[0]).derivatives();
    emit(0u, pair.x * weight, pair.y * weight);
  } else {
    const auto pair = row_losses::single<KIND>(constants, label, margins[0]);
    emit(0u, pair.g * weight, pair.h * weight);
  }
}

namespace row_terms {

// In the order of `TermKind`.
enum {
  SQUARED_ERROR,
  LOG_LOSS,
  SOFTMAX_LOG_LOSS,
  SQUARED_LOG_ERROR,
  ABSOLUTE_ERROR,
  RELATIVE_ERROR,
  PSEUDO_HUBER,
  PINBALL,
  MISCLASSIFIED,
  SOFTMAX_MISCLASSIFIED,
  POISSON_LOSS,
  GAMMA_LOSS,
  GAMMA_DEVIANCE,
  TWEEDIE_LOSS,
  ROOT_MOMENT,
  AFT_LOSS,
  WITHIN_BOUNDS,
};

// In the order of `Link`.
enum { IDENTITY_LINK, SIGMOID_LINK, EXP_LINK };

__device__ __forceinline__ double log_factorial(double x) {
  constexpr double HALF_LOG_TWO_PI = 0.9189385332046727, EULER = 0.5772156649015329;
  if (x < 1e-5) return -EULER * x;
  const double z = x + 7.0, inverse = 1.0 / z, square = inverse * inverse;
  const double series = inverse * (1.0 / 12.0 - square * (1.0 / 360.0 - square * (1.0 / 1260.0)));
  const double skipped = (x + 1.0) * (x + 2.0) * (x + 3.0) * (x + 4.0) * (x + 5.0) * (x + 6.0);
  return (z - 0.5) * portable_log(z) - z + HALF_LOG_TWO_PI + series - portable_log(skipped);
}

// The sum over the outputs. Predictions are sorted, so a margin's level is that of its rank.
__device__ __forceinline__ float pinball(const double* levels, double label, Margins margins) {
  double total = 0.0;
  for (u32 output = 0; output < margins.outputs; output++) {
    const double margin = margins[output], shortfall = label - margin;
    u32 rank = 0;
    for (u32 k = 0; k < margins.outputs; k++) {
      rank += margins[k] < margin || (margins[k] == margin && k < output);
    }
    total += shortfall * (shortfall < 0.0 ? levels[rank] - 1.0 : levels[rank]);
  }
  return (float)total;
}

// The terms that compare a label with a prediction.
template <int KIND>
__device__ __forceinline__ double predicted(const double* constants, double label, double margin) {
  const int link = (int)constants[0];
  const double prediction = link == SIGMOID_LINK ? portable_sigmoid(margin)
                            : link == EXP_LINK   ? portable_exp(margin)
                                                 : margin;
  // The third constant is the factor of a square, or the floor of a mean.
  const double residual = prediction - label, mean = at_least(prediction, constants[2]);
  if constexpr (KIND == SQUARED_ERROR) {
    return residual * residual * constants[2];
  } else if constexpr (KIND == SQUARED_LOG_ERROR) {
    const double floored = at_least(prediction, row_losses::ABOVE_MINUS_ONE);
    const double error = row_losses::log_ratio((1.0 + floored) / (1.0 + label), (floored - label) / (1.0 + label));
    return error * error * constants[2];
  } else if constexpr (KIND == ABSOLUTE_ERROR) {
    return fabs(residual);
  } else if constexpr (KIND == RELATIVE_ERROR) {
    return fabs(residual / label);
  } else if constexpr (KIND == PSEUDO_HUBER) {
    const double square = residual * residual, slope = constants[1];
    return square / (sqrt(1.0 + square / (slope * slope)) + 1.0) * constants[2];
  } else if constexpr (KIND == POISSON_LOSS) {
    return log_factorial(label) + mean - label * portable_log(mean);
  } else if constexpr (KIND == GAMMA_LOSS) {
    return label / mean + portable_log(mean);
  } else if constexpr (KIND == GAMMA_DEVIANCE) {
    const double ratio = label / mean;
    return 2.0 * (ratio - 1.0 - portable_log(ratio));
  } else {
    static_assert(KIND == TWEEDIE_LOSS, "unknown term");
    const double power = constants[1];
    return portable_exp((1.0 - power) * portable_log(mean)) *
           (mean / (2.0 - power) - label / (1.0 - power));
  }
}

template <int KIND>
__device__ __forceinline__ float unweighted(const double* constants, double label, double upper, Margins margins) {
  if constexpr (KIND == LOG_LOSS) {
    const float margin = (float)margins[0];
    const float wrong = margin > 0.0f ? 1.0f - (float)label : (float)label;
    return log1p_unit(decay(fabsf(margin))) + wrong * fabsf(margin);
  } else if constexpr (KIND == SOFTMAX_LOG_LOSS) {
    const double top = row_losses::top_margin(margins);
    return (float)portable_log(row_losses::total_odds(margins, top)) + (float)(top - margins[(u32)label]);
  } else if constexpr (KIND == PINBALL) {
    return pinball(constants, label, margins);
  } else if constexpr (KIND == MISCLASSIFIED) {
    return (float)(margins[0] > constants[0] ? 1.0 - label : label);
  } else if constexpr (KIND == SOFTMAX_MISCLASSIFIED) {
    u32 best = 0;
    for (u32 k = 1; k < margins.outputs; k++) best = margins[k] > margins[best] ? k : best;
    return best != (u32)label;
  } else if constexpr (KIND == ROOT_MOMENT) {
    const double margin = margins[(u32)constants[0]];
    const float residual = constants[1] > 0.0 ? sqrtf((float)fabs(margin - label)) : 1.0f;
    const float size = (float)fabs(margin);
    return residual * (constants[2] > 1.0 ? size : constants[2] > 0.0 ? sqrtf(size) : 1.0f);
  } else if constexpr (KIND == AFT_LOSS) {
    return (float)aft::Interval(constants, label, upper, margins[0]).loss();
  } else if constexpr (KIND == WITHIN_BOUNDS) {
    const double time = portable_exp(margins[0]);
    return label <= time && time <= upper;
  } else {
    return (float)predicted<KIND>(constants, label, margins[0]);
  }
}

}  // namespace row_terms

// The row's term, times its weight. Never NaN, on whose sign devices disagree.
template <int KIND>
__device__ __forceinline__ float row_term(const double* constants, double label, double upper, float weight,
                                          Margins margins) {
  const float value = row_terms::unweighted<KIND>(constants, label, upper, margins);
  return value != value ? __uint_as_float(0x7f800000u) : value * weight;
}
