// The rules of growing a tree. Each struct and function here has a twin of the same name under
// src/backend/rules/, and does the same arithmetic in the same order.
#pragma once
#include "common.cuh"

// ---- random.rs

__device__ __forceinline__ u64 mix(u64 x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ull;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebull;
  return x ^ (x >> 31);
}

__device__ __forceinline__ u64 derive(u64 key, u64 counter) {
  return mix(key ^ mix(counter + 0x9e3779b97f4a7c15ull));
}

__device__ __forceinline__ double uniform(u64 key) { return (double)(key >> 11) * 0x1p-53; }

__device__ inline u32 shuffled(u32 index, u32 count, u64 key) {
  const u32 half = (33 - __clz(count)) / 2, mask = (1u << half) - 1;
  u32 place = index;
  do {
    for (u32 round = 0; round < 4; round++) {
      const u32 high = place >> half, low = place & mask;
      place = low << half | (high ^ ((u32)mix(key ^ (low << 2 | round)) & mask));
    }
  } while (place >= count);
  return (place + (mix(~key) >> 1)) % count;
}

__device__ __forceinline__ u64 bin_hash(u32 feature, u32 bin) {
  return bin == 0 ? 0 : mix((u64)feature << 16 | bin);
}

__device__ inline u64 row_hash(u64 bins, double label, float weight, bool held_out, u64 extra) {
  const u64 role = (u64)__float_as_uint(weight) << 1 | held_out;
  return derive(derive(derive(bins, __double_as_longlong(label + 0.0)), role), extra) | 1;
}

// ---- rounding.rs

struct __align__(16) Sums {
  i64 g, h;
  __device__ Sums operator+(Sums other) const { return {g + other.g, h + other.h}; }
  __device__ Sums operator-(Sums other) const { return {g - other.g, h - other.h}; }
};

enum GradientBits : u32 { AUTO_BITS, SIXTEEN_BITS, THIRTY_TWO_BITS };

struct Spread {
  u64 rows, squares;

  __device__ void count(i32 g, u32 h, u32 bits) {
    const i32 upper = g >> (bits - 16);
    rows += g != 0 || h != 0;
    squares += upper * upper;
  }
};

struct Scale {
  double g_step, h_step;
  u32 bits, diverged;
  double row_h, dispersion;

  __device__ Scale measured(Sums sum, Spread spread) const {
    const double h = max(sum.h, 1ll), lower_bits = 1ull << 2 * (bits - 16);
    return {g_step, h_step, bits, diverged, h / (double)max(spread.rows, 1ull), (double)spread.squares * lower_bits / h};
  }
};

constexpr u32 LEAST_EXPONENT = 32;

// `top` is the largest finite exponent in use, and `is_fine` whether 16 bits would do for `auto`.
__device__ inline Scale choose_scale(const u32 top[2], bool is_fine, bool diverged, u32 wanted) {
  const u32 bits = wanted == SIXTEEN_BITS || (wanted == AUTO_BITS && is_fine) ? 16 : 32;
  auto step = [](u32 exponent, u32 width) {
    return __longlong_as_double((i64)(1023 + exponent - 126 - width) << 52);
  };
  return {step(top[0], bits - 1), step(top[1], bits), bits, diverged, 0, 0};
}

struct Rounder {
  float per_g, per_h;
  i32 most_g;
  u32 most_h;

  __device__ explicit Rounder(const Scale& scale)
      : per_g((float)(1.0 / scale.g_step)),
        per_h((float)(1.0 / scale.h_step)),
        most_g(scale.bits == 16 ? 0x7fff : 0x7fffffff),
        most_h(scale.bits == 16 ? 0xffffu : 0xffffffffu) {}

  __device__ i32 g(float g) const { return max(-most_g, min(__float2int_rn(g * per_g), most_g)); }
  __device__ u32 h(float h) const { return min(__float2uint_rn(h * per_h), most_h); }
};

// ---- sampling.rs

__device__ __forceinline__ float magnitude(float2 pair) {
  const double g = pair.x, h = pair.y;
  return (float)sqrt(g * g + 0.1 * (h * h));
}

struct RowDraw {
  u64 key;
  double chance, certain_from;

  __device__ bool takes_all() const { return chance >= 1.0 && certain_from == 0.0; }

  __device__ float2 apply(float2 pair, u64 row_key) const {
    const bool by_gradient = certain_from > 0.0;
    const double own = by_gradient ? (double)magnitude(pair) / certain_from : chance;
    if (uniform(derive(key, row_key)) >= own) return make_float2(0, 0);
    if (by_gradient && own < 1.0) return make_float2((float)(pair.x / own), (float)(pair.y / own));
    return pair;
  }
};

struct FeatureDraw {
  u32 all, tree, level, node;

  __device__ u32 place_in_level(u32 feature, u64 tree_key, u32 depth) const {
    if (node == tree) return 0;
    return shuffled(tree == all ? feature : shuffled(feature, all, tree_key), tree, derive(~tree_key, depth));
  }

  __device__ bool in_node(u32 place, u64 node_key) const {
    const u32 moved = place + (u32)((node_key >> 32) * level >> 32);
    return place < level && (moved < level ? moved : moved - level) < node;
  }
};

// ---- node.rs

constexpr int SET_WORDS = 4;

struct GrowingNode {
  Sums sum, left_sum;
  u64 sets[SET_WORDS];
  double lower, upper, gain;
  u64 key, rank;
  u32 feature, last_left, missing_left, left, via, depth, slot, built;
  float value;
  u32 categorical;
};

// ---- categories.rs

struct SortedCategories {
  u32 all, negative, positive;

  __device__ float freedom(u32 taken) const {
    constexpr u32 MOST_FREE = 9;
    constexpr float FREE_BITS = 4;
    if (all <= MOST_FREE) return 0;
    auto rough_log2 = [](float value) { return (float)__float_as_uint(value) * 0x1p-23f; };
    const u32 present = negative + positive, left = min(taken, negative) + (taken - min(taken, all - positive));
    const float fewer = min(left, present - left);
    return fmaxf(fewer * (rough_log2(present) - rough_log2(fewer) + 1.0f) - FREE_BITS, 0);
  }
};

constexpr float EVIDENCE_STEPS = 256;

__device__ __forceinline__ i32 evidence_of_bits(float bits) {
  constexpr float MOST_BITS = 8, CHANCE_BITS = 0.45f;
  return (fminf(bits, MOST_BITS) - CHANCE_BITS) * EVIDENCE_STEPS;
}

__device__ __forceinline__ bool is_clear(i32 evidence) {
  constexpr float CLEAR_BITS = 12;
  return evidence > (i32)(CLEAR_BITS * EVIDENCE_STEPS);
}

// ---- split.rs

enum Storage : u32 { BYTE_COLUMN, WIDE_COLUMN, SPARSE_ENTRIES };

struct FeatureRules {
  u64 sets[SET_WORDS];
  u32 bins, categorical;
  i32 monotone;
  u32 storage;

  __device__ i32 monotone_at(u32 last_left) const { return last_left == 0 ? 0 : monotone; }
};

struct Candidate {
  Sums left_sum;
  u32 last_left, missing_left, has_missing, score;
};

__device__ __forceinline__ u32 ordered(float value) {
  const u32 bits = __float_as_uint(value + 0.0f);
  return bits ^ ((u32)((i32)bits >> 31) | 1u << 31);
}

__device__ __forceinline__ float unordered(u32 key) { return __uint_as_float(key >> 31 ? key & 0x7fffffff : ~key); }

__device__ __forceinline__ u64 rank(u32 score, u32 feature) { return (u64)score << 32 | ~feature; }

__device__ __forceinline__ i64 drawn_hessian(u64 node_key, u32 feature, i64 present) {
  return uniform(derive(~node_key, feature)) * (double)present;
}

template <class Float>
struct LeafFormulas {
  Float lambda, alpha, lower, upper;

  __device__ Float shrunk(Float g) const {
    const Float size = fabs(g) - alpha;
    return size > 0 ? copysign(size, g) : (Float)0;
  }

  __device__ Float weight(Float g, Float h) const {
    Float weight = h > 0 ? -shrunk(g) / (h + lambda) : (Float)0;
    weight = weight < lower ? lower : weight;
    return weight > upper ? upper : weight;
  }

  __device__ Float score(Float g, Float h, Float weight) const {
    return -((Float)2 * (g * weight + alpha * fabs(weight)) + (h + lambda) * weight * weight);
  }
};

// Within a few units in the last place, for numbers from 1 to 2^126.
__device__ __forceinline__ float rough_reciprocal(float value) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

struct Ranking {
  LeafFormulas<float> leaf;
  Sums total;
  i64 least_h;
  float per_bit;

  // 0 if the split is not allowed.
  template <bool IS_BOUNDED>
  __device__ __forceinline__ u32 score(Sums left, i32 monotone) const {
    const Sums right = total - left;
    if (left.h < least_h || right.h < least_h) return 0;
    const float left_g = left.g, left_h = left.h, right_g = right.g, right_h = right.h;
    if (IS_BOUNDED) {
      const float first = leaf.weight(left_g, left_h), second = leaf.weight(right_g, right_h);
      if ((monotone > 0 && first > second) || (monotone < 0 && first < second)) return 0;
      return ordered(leaf.score(left_g, left_h, first) + leaf.score(right_g, right_h, second));
    }
    const float first = leaf.shrunk(left_g), second = leaf.shrunk(right_g);
    return ordered(first * (first / (left_h + leaf.lambda)) + second * (second / (right_h + leaf.lambda)));
  }

  // Whether the unbounded score may reach the ordered score `bar`. It divides roughly, which is several
  // times as fast, and errs only towards yes; so it has no twin.
  __device__ __forceinline__ bool may_reach(Sums left, u32 bar) const {
    const Sums right = total - left;
    const float first = fmaxf(fabsf((float)left.g) - leaf.alpha, 0), second = fmaxf(fabsf((float)right.g) - leaf.alpha, 0);
    const float rough = fmaf(first, first * rough_reciprocal((float)left.h + leaf.lambda),
                             second * (second * rough_reciprocal((float)right.h + leaf.lambda)));
    return rough >= fmaf(__uint_as_float(bar & 0x7fffffff), 0.99999f, -1e-30f);
  }

  __device__ u32 charged(u32 score, const SortedCategories& categories, u32 taken) const {
    const float charge = per_bit * categories.freedom(taken);
    if (charge == 0) return score;
    const float g = total.g, h = total.h, left = unordered(score) - charge;
    return left > fmaxf(leaf.score(g, h, leaf.weight(g, h)), 0) ? ordered(left) : 0;
  }

  __device__ i32 evidence(Sums sum) const {
    if (sum.h == 0 || per_bit == 0) return 0;
    const float h = sum.h, mean = (float)total.g / (float)total.h, excess = (float)sum.g - h * mean;
    return evidence_of_bits(excess * (excess / (h + leaf.lambda)) / per_bit);
  }

  __device__ u32 category_order(Sums sum) const {
    const float h = (float)sum.h + leaf.lambda;
    return ordered(h > 0 ? (float)sum.g / h : 0.0f);
  }
};

// The part of a `Ranking` that is the same for all nodes of a tree.
struct Penalties {
  double per_weight;
  i64 least_h;
  float lambda, alpha, per_bit, unused;

  __device__ Ranking ranking(const GrowingNode& node) const {
    const float lower = node.lower * per_weight, upper = node.upper * per_weight;
    return {{lambda, alpha, lower, upper}, node.sum, least_h, per_bit};
  }
};

struct SplitRules {
  double eta, min_child_weight, min_child_samples, cat_penalty, lambda, alpha, gamma, max_delta_step;
  FeatureDraw draw;
  u32 max_cat_to_onehot, max_cat_threshold, bounded, has_interaction_sets;
  u64 extra_trees;

  struct Weighed {
    double weight, score;
  };

  __device__ Weighed weigh(const GrowingNode& node, Sums sum, const Scale& scale) const {
    const double g = (double)sum.g * scale.g_step, h = (double)sum.h * scale.h_step;
    const LeafFormulas<double> leaf{lambda, alpha, node.lower, node.upper};
    const double weight = leaf.weight(g, h);
    return {weight, leaf.score(g, h, weight)};
  }

  // The sums, and so the value, come later.
  __device__ GrowingNode root(u64 tree_key) const {
    GrowingNode root{};
    for (int word = 0; word < SET_WORDS; word++) root.sets[word] = ~0ull;
    root.lower = -max_delta_step;
    root.upper = max_delta_step;
    root.key = derive(tree_key, 0);
    root.built = 1;
    return root;
  }

  __device__ float leaf_value(const GrowingNode& node, const Scale& scale) const {
    return (float)(eta * weigh(node, node.sum, scale).weight) + 0.0f;
  }

  __device__ bool allows(const GrowingNode& node, u32 id, const FeatureRules& feature, u64 tree_key) const {
    if (has_interaction_sets && node.depth != 0 && node.via != id) {
      u64 shared = 0;
      for (int word = 0; word < SET_WORDS; word++) shared |= node.sets[word] & feature.sets[word];
      if (shared == 0) return false;
    }
    return draw.in_node(draw.place_in_level(id, tree_key, node.depth), node.key);
  }

  __device__ Penalties penalties(const Scale& scale) const {
    auto in_steps = [](double penalty, double step) { return (float)fmin(penalty / step, 1e30); };
    const double least = fmax(min_child_weight / scale.h_step, min_child_samples * scale.row_h);
    const i64 least_h = max((i64)ceil(fmin(least, 9e18)), 1ll);
    const float per_bit = fmin(2.0 * 0.6931471805599453 * cat_penalty * scale.dispersion, 1e30);
    return {scale.h_step / scale.g_step, least_h, in_steps(lambda, scale.h_step), in_steps(alpha, scale.g_step), per_bit, 0};
  }

  __device__ void adopt(GrowingNode& node, u32 id, const FeatureRules& feature, const Candidate& candidate,
                        const Scale& scale) const {
    const Sums left = candidate.left_sum, right = node.sum - left;
    const double gain =
        weigh(node, left, scale).score + weigh(node, right, scale).score - weigh(node, node.sum, scale).score;
    node.gain = gain >= gamma ? gain : 0.0;
    node.feature = id;
    node.categorical = feature.categorical;
    node.left_sum = left;
    node.last_left = candidate.last_left;
    node.missing_left = candidate.has_missing ? candidate.missing_left : left.h > right.h;
  }

  __device__ GrowingNode child(const GrowingNode& parent, const FeatureRules& feature, u32 side, u32 slot,
                               const Scale& scale) const {
    const Sums left = parent.left_sum, right = parent.sum - left;
    const i32 monotone = feature.monotone_at(parent.last_left), is_above = side ? monotone : -monotone;
    GrowingNode child{};
    child.sum = side ? right : left;
    for (int word = 0; word < SET_WORDS; word++) child.sets[word] = parent.sets[word] & feature.sets[word];
    child.lower = parent.lower;
    child.upper = parent.upper;
    if (is_above != 0) {
      const double middle = 0.5 * (weigh(parent, left, scale).weight + weigh(parent, right, scale).weight);
      if (is_above > 0) child.lower = middle;
      if (is_above < 0) child.upper = middle;
    }
    child.key = derive(parent.key, side);
    child.via = parent.feature;
    child.depth = parent.depth + 1;
    child.built = side == (right.h < left.h);
    child.slot = child.built ? slot : parent.slot;
    child.value = leaf_value(child, scale);
    return child;
  }
};
