// The rule headers of kernels/cuda/ as functions on the host, which src/cuda/checks/rules.rs calls.
// LOSSES and TERMS are the numbers of variants of `LossKind` and `TermKind`.
#include "host.h"

#include "auc.cuh"
#include "objective.cuh"
#include "rules.cuh"
#include "smoothing.cuh"

template <int KIND = 0>
void gradients_of(int kind, const double* constants, double label, double upper, float weight, Margins margins, float2* out) {
  if constexpr (KIND < LOSSES) {
    if (kind != KIND) return gradients_of<KIND + 1>(kind, constants, label, upper, weight, margins, out);
    row_gradients<KIND>(constants, label, upper, weight, margins, [&](u32 output, float g, float h) { out[output] = {g, h}; });
  }
}

template <int KIND = 0>
float term_of(int kind, const double* constants, double label, double upper, float weight, Margins margins) {
  if constexpr (KIND + 1 < TERMS) {
    if (kind != KIND) return term_of<KIND + 1>(kind, constants, label, upper, weight, margins);
  }
  return row_term<KIND>(constants, label, upper, weight, margins);
}

extern "C" {

double host_exp(double x) { return portable_exp(x); }
double host_log(double x) { return portable_log(x); }
double host_sigmoid(double x) { return portable_sigmoid(x); }
float host_decay(float x) { return decay(x); }
float host_log1p_unit(float x) { return log1p_unit(x); }

void host_gradients(int kind, const double* constants, double label, double upper, float weight, const double* margins, u32 outputs,
                    float2* out) {
  gradients_of(kind, constants, label, upper, weight, {margins, 1, outputs}, out);
}

float host_term(int kind, const double* constants, double label, double upper, float weight, const double* margins, u32 outputs) {
  return term_of(kind, constants, label, upper, weight, {margins, 1, outputs});
}

void host_smoothing(const Smoothing& smoothing, const double* means, double* out) { smoothing.constants(means, out); }

void host_hits(double weight, double positive, double per_unit, Hits& out) { out = hits_of_row(weight, positive, per_unit); }

u64 host_step_area(u32 area, const Hits* hits) { return step_area(area, hits[0], hits[1], hits[2]); }

u32 host_shuffled(u32 index, u32 count, u64 key) { return shuffled(index, count, key); }

u64 host_row_hash(u32 feature, u32 bin, double label, float weight, bool held_out, u64 extra) {
  return row_hash(bin_hash(feature, bin), label, weight, held_out, extra);
}

void host_draw(const RowDraw& draw, float2& pair, u64 row_key) { pair = draw.apply(pair, row_key); }

void host_round(const Scale& scale, const float2& pair, Sums& rounded) {
  const Rounder rounder(scale);
  rounded = {rounder.g(pair.x), rounder.h(pair.y)};
}

void host_measure(Scale& scale, const Sums* pairs, u32 count) {
  Sums sum{0, 0};
  Spread spread{0, 0};
  for (u32 row = 0; row < count; row++) {
    sum = sum + pairs[row];
    spread.count(pairs[row].g, pairs[row].h, scale.bits);
  }
  scale = scale.measured(sum, spread);
}

i64 host_drawn_hessian(u64 key, u32 feature, i64 present) { return drawn_hessian(key, feature, present); }

u32 host_charged(const SplitRules& rules, const Scale& scale, const GrowingNode& node, u32 score,
                 const SortedCategories& sorted, u32 taken) {
  return rules.penalties(scale).ranking(node).charged(score, sorted, taken);
}

i32 host_evidence(const SplitRules& rules, const Scale& scale, const GrowingNode& node, const Sums& sum) {
  return rules.penalties(scale).ranking(node).evidence(sum);
}

bool host_is_clear(i32 evidence) { return is_clear(evidence); }

// As `start_tree` and then `adopt_candidates` make it.
void host_root(const SplitRules& rules, const Scale& scale, const Sums& sum, u64 key, GrowingNode& root) {
  root = rules.root(key);
  root.sum = sum;
  root.value = rules.leaf_value(root, scale);
}

bool host_allows(const SplitRules& rules, const GrowingNode& node, u32 id, const FeatureRules& feature, u64 key) {
  return rules.allows(node, id, feature, key);
}

u32 host_score(const SplitRules& rules, const Scale& scale, const GrowingNode& node, const Sums& left, i32 monotone) {
  const Ranking ranking = rules.penalties(scale).ranking(node);
  return rules.bounded ? ranking.score<true>(left, monotone) : ranking.score<false>(left, monotone);
}

u32 host_category_order(const SplitRules& rules, const Scale& scale, const GrowingNode& node, const Sums& sum) {
  return rules.penalties(scale).ranking(node).category_order(sum);
}

// Adopts the candidate for nodes[0], and makes its children in nodes[1] and nodes[2].
void host_split(const SplitRules& rules, const Scale& scale, u32 id, const FeatureRules& feature,
                const Candidate& candidate, u32 slot, GrowingNode* nodes) {
  nodes[0].rank = rank(candidate.score, id);
  rules.adopt(nodes[0], id, feature, candidate, scale);
  for (u32 side = 0; side < 2; side++) nodes[1 + side] = rules.child(nodes[0], feature, side, slot, scale);
}
}
