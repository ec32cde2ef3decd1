// What the training kernels are given. Each struct has a twin of the same name under src/cuda/.
#pragma once
#include "rules.cuh"

enum RowUse : u8 { LEARN, VALIDATE, IGNORE };

// Some one-byte features, four to a word, row by row.
struct Group {
  u32* first;
  u32 row_words;
};

// Some rows and all that training keeps about them. Every array has `pitch` elements, a multiple of
// 4,096; the rows beyond `rows` have no gradient and no values.
struct Page {
  u8* bins;            // the dense features' columns, one after another
  const u32* columns;  // by feature: the bytes that a row has before its column
  const u64* sparse_offsets;
  const u32* sparse_features;
  const u16* sparse_bins;
  u32* groups;  // see `group`
  const void* labels;
  const double* uppers;  // or null
  const float* weights;  // or null
  const u8* uses;        // each a `RowUse`; or null, if all are learned from
  u64* keys;             // or null
  double* margins;       // [output][row]
  float2* gradients;     // [output][row]
  // The growing tree's rounded pairs, as g << 16 | h. 32-bit pairs keep their upper halves in `high`,
  // with g's sign, and their lower halves in `low`.
  u32* high;
  u32* low;
  void* nodes;  // the node that each row has reached
  uint2* list;  // (row, high) of the rows whose histograms are built, node by node; or null
  u32 pitch, rows, number, narrow_labels;

  __device__ u8* column(u32 feature) const { return bins + (size_t)columns[feature] * pitch; }

  // Groups lie in pairs, a row of one beside the same row of the other. Memory delivers 64 bytes for a
  // sector of 32, and the two blocks that gather a pair's rows at about the same time share them.
  __device__ Group group(u32 number, u32 words, u32 features) const {
    const bool is_paired = (number | 1) * words * 4 < features;
    return {groups + (size_t)(number & ~1u) * pitch * words + number % 2 * words, is_paired ? 2 * words : words};
  }

  __device__ double label(u32 row) const {
    return narrow_labels ? (double)((const float*)labels)[row] : ((const double*)labels)[row];
  }

  __device__ float weight(u32 row) const { return weights ? weights[row] : 1.0f; }
  __device__ u32 use(u32 row) const { return uses ? uses[row] : LEARN; }

  // What the four rows of `quad` give the tree.
  __device__ __forceinline__ Quad<float2> drawn_pairs(u32 output, const RowDraw& draw, u32 quad) const {
    Quad<float2> pairs = ((const Quad<float2>*)(gradients + (size_t)output * pitch))[quad];
    if (uses) {
      const Quad<u8> used = ((const Quad<u8>*)uses)[quad];
#pragma unroll
      for (u32 i = 0; i < 4; i++) pairs.at[i] = used.at[i] == LEARN ? pairs.at[i] : make_float2(0, 0);
    }
    if (!draw.takes_all()) {
      const Quad<u64> own =  ((const Quad<u64>*)keys)[quad];
#pragma unroll
      for (u32 i = 0; i < 4; i++) pairs.at[i] = draw.apply(pairs.at[i], own.at[i]);
    }
    return pairs;
  }

  __device__ u32 sparse_bin(u32 row, u32 feature) const {
    if (row >= rows) return 0;
    const u64 end = sparse_offsets[row + 1];
    const u64 entry = partition_point(sparse_offsets[row], end, [&](u64 at) { return sparse_features[at] < feature; });
    return entry < end && sparse_features[entry] == feature ? sparse_bins[entry] : 0;
  }
};

struct DenseFeature {
  u32 feature, storage;
};

// Where a node's rows go in a page's list: its parent's part, which a left child fills upwards from
// `start` and a right child, or the root, downwards from `end`.
struct __align__(16) Segment {
  u32 start, end, listed, unused;
};

struct TreeState {
  Scale scale;
  Penalties penalties;
  u64 key;
  Spread spread;
  u32 parents;        // the first node of the level above the frontier
  u32 frontier, end;  // the frontier's first node, and the count of nodes
  u32 unused;
};

struct Tree {
  TreeState* state;
  GrowingNode* nodes;
  u32* sets;          // [node][set_words]
  Segment* segments;  // [node][page]
  const FeatureRules* features;
  u32 set_words, pages;

  __device__ Segment& segment(u32 node, u32 page) const { return segments[(size_t)node * pages + page]; }
};

constexpr u32 NO_NODE = ~0u;

// Some pairs of the frontier, over a block of features. Their nodes are at places 0 to 2 * pairs.
struct NodeBatch {
  Sums* histograms;        // [slot][cell]
  const u32* features;     // by position
  const u32* first_cells;  // by position
  const u32* positions;    // by feature
  Candidate* candidates;   // [place][feature]
  u32* candidate_sets;     // see `candidate_set`
  u32 first_pair, pairs, first_feature, end_feature, first_cell, cells;
  u32 is_kept, is_last;
  u64 stores;  // whether a block that sums all of a node's rows writes its cells, which were not cleared

  __device__ u32 node_at(const Tree& tree, u32 place) const {
    const u32 frontier = tree.state->frontier;
    const u32 node = ((frontier + 1) / 2 + first_pair) * 2 + place - 1;
    return place < 2 * pairs && node >= frontier && node < tree.state->end ? node : NO_NODE;
  }

  __device__ bool holds(u32 position) const { return position >= first_feature && position < end_feature; }
  __device__ u32 cell_of(u32 position) const { return first_cells[position] - first_cell; }
  __device__ Sums* histogram(u32 slot) const { return histograms + (size_t)slot * cells; }

  __device__ Candidate& candidate(u32 place, u32 position) const {
    return candidates[(size_t)place * (end_feature - first_feature) + position - first_feature];
  }

  // A bit for each cell, and a spare word for each feature.
  __device__ u32* candidate_set(u32 place, u32 position) const {
    const size_t words = cells / 32 + end_feature - first_feature;
    return candidate_sets + place * words + cell_of(position) / 32 + position - first_feature;
  }
};
