// Raw scores become the columns of a prediction, in the caller's matrices: src/objective/link.rs and
// src/api/score/results.rs, operation for operation.
#include "matrix.cuh"
#include "portable.cuh"

namespace links {
enum : u32 { IDENTITY, SIGMOID, EXP, SOFTMAX, SORTED };
}

// Only a classifier has `classes`, and `probabilities` is optional: an absent matrix has no rows.
struct Destinations {
  Matrix responses, raw_scores, classes, probabilities;
};

// Orders as `f64::total_cmp`.
__device__ __forceinline__ i64 total_key(double value) {
  const i64 bits = __double_as_longlong(value);
  return bits ^ (i64)((u64)(bits >> 63) >> 1);
}

__device__ void apply_link(u32 link, const double* raw, u32 outputs, double* responses) {
  using namespace links;
  if (link == SOFTMAX) {
    double top = __longlong_as_double(0xfff0000000000000ull), total = 0.0;
    for (u32 k = 0; k < outputs; k++) top = at_least(raw[k], top);
    for (u32 k = 0; k < outputs; k++) total += responses[k] = portable_exp(raw[k] - top);
    for (u32 k = 0; k < outputs; k++) responses[k] /= total;
  } else if (link == SORTED) {
    for (u32 k = 0; k < outputs; k++) {
      u32 place = k;
      for (; place > 0 && total_key(responses[place - 1]) > total_key(raw[k]); place--) {
        responses[place] = responses[place - 1];
      }
      responses[place] = raw[k];
    }
  } else {
    for (u32 k = 0; k < outputs; k++) {
      responses[k] = link == SIGMOID ? portable_sigmoid(raw[k]) : link == EXP ? portable_exp(raw[k]) : raw[k];
    }
  }
}

// A thread owns a row. `all_raw` is by row and output, and `scratch` as large. `threshold` is NaN if
// there is none.
extern "C" __global__ void write_predictions(const double* all_raw, double* scratch, u32 rows, u32 outputs, u32 link,
                                             double threshold, Destinations to, u32 first_row) {
  const size_t place = thread_position();
  if (place >= rows) return;
  const u32 row = first_row + place;
  const double* raw = all_raw + place * outputs;
  double* responses = scratch + place * outputs;
  apply_link(link, raw, outputs, responses);
  if (to.classes.rows == 0) {
    for (u32 k = 0; k < outputs; k++) {
      to.responses.at<double>(row, k) = responses[k];
      to.raw_scores.at<double>(row, k) = raw[k];
    }
    return;
  }
  u32 likeliest = 0;
  for (u32 k = 1; k < outputs; k++) {
    if (responses[k] > responses[likeliest]) likeliest = k;
  }
  const double positive = responses[outputs - 1];
  to.classes.at<i64>(row, 0) = !isnan(threshold) ? positive >= threshold : outputs == 1 ? positive > 0.5 : likeliest;
  const u32 shown = outputs <= 2 ? outputs - 1 : likeliest;
  to.responses.at<double>(row, 0) = responses[shown];
  to.raw_scores.at<double>(row, 0) = raw[shown];
  if (to.probabilities.rows == 0) return;
  if (outputs == 1) to.probabilities.at<double>(row, 0) = portable_sigmoid(-raw[0]);
  for (u32 k = 0; k < outputs; k++) to.probabilities.at<double>(row, k + (outputs == 1)) = responses[k];
}
