// Searches the histograms for each node's best split, and makes the splits.
//
// BOUNDED says whether weights may be clipped, and SORTING is a `Sorting`.
#include "category_order.cuh"
#include "training.cuh"

// How categories are ordered: all in shared memory; there, but only the two ends of a feature that has more than fit; or
// all in global memory. Or there are none.
enum Sorting { SHARED, ENDS, GLOBAL, NONE };

// A warp scans this many cells at a time. One spare cell in nine keeps its lanes in different banks.
constexpr u32 TILE = 256, PADDED_TILE = TILE + TILE / 8;

__device__ __forceinline__ u32 padded(u32 cell) { return cell + cell / 8; }

// One feature of one node, as a warp searches it.
struct FeatureSearch {
  Ranking ranking;
  u32 rival;  // the node's best score when the warp began
  u32 bins;
  i32 monotone;
  Sums* tile;
  Candidate best;  // this lane's

  __device__ __forceinline__ void consider(Sums left_sum, u32 last_left, u32 missing_left,
                                           const SortedCategories* sorted = nullptr) {
    if (!BOUNDED && !ranking.may_reach(left_sum, max(rival, best.score))) return;
    u32 score = ranking.score<BOUNDED>(left_sum, last_left == 0 ? 0 : monotone);
    if (sorted && score > best.score) score = ranking.charged(score, *sorted, last_left);
    if (score > best.score) best = {left_sum, last_left, missing_left, best.has_missing, score};
  }

  // Each lane takes `each` consecutive cells of a tile. Gives the sum of those before this lane's.
  __device__ __forceinline__ Sums scan(u32 each, Sums& total) const {
    __syncwarp();
    Sums own{0, 0};
    for (u32 i = 0; i < each; i++) own = own + tile[padded(lane_id() * each + i)];
    const Sums through = total + warp_inclusive_sum(own);
    total = of_last_lane(through);
    return through - own;
  }

  // The usual feature: numeric, and of one tile, which is read once. `cells` are the parent's if there is
  // a `sibling` to subtract, and then become the node's own if it `stores`.
  __device__ __forceinline__ void of_few_numbers(Sums* cells, const Sums* sibling, bool stores) {
    constexpr u32 LOADS = TILE / WARP / 2;
    const u32 each = bins / WARP + 1;
    for (u32 first = lane_id(); first < each * WARP; first += LOADS * WARP) {
      Sums loaded[LOADS];
#pragma unroll
      for (u32 i = 0; i < LOADS; i++) loaded[i] = cells[min(first + i * WARP, bins)];
      if (sibling) {
#pragma unroll
        for (u32 i = 0; i < LOADS; i++) loaded[i] = loaded[i] - sibling[min(first + i * WARP, bins)];
      }
#pragma unroll
      for (u32 i = 0; i < LOADS; i++) {
        const u32 bin = first + i * WARP;
        tile[padded(first) + padded(i * WARP)] = bin - 1 < bins ? loaded[i] : Sums{0, 0};
        if (stores && bin <= bins) cells[bin] = loaded[i];
      }
    }
    Sums present{0, 0}, left = scan(each, present);
    const Sums missing = ranking.total - present;
    best.has_missing = missing.g != 0 || missing.h != 0;
    // Beyond the last bin, the left side repeats, and a tie goes to the first.
    for (u32 bin = lane_id() * each; bin < (lane_id() + 1) * each; bin++) {
      left = left + tile[padded(bin)];
      consider(left, bin, 0);
      if (best.has_missing) consider(left + missing, bin, 1);
    }
  }

  // Any feature, whose `cells` add up to `present`. Categories come in `order`, or else one at a time.
  // Unless `drawn` is negative, the only thresholds are the ends of the bin in which the hessians pass it.
  __device__ __forceinline__ void of_any(const Sums* cells, Sums present, const CategoryOrder& order,
                                         const SortedCategories& sorted, bool is_one_hot, u32 most_taken, i64 drawn) {
    const Sums missing = ranking.total - present;
    best.has_missing = missing.g != 0 || missing.h != 0;
    Sums before{0, 0};
    const u32 steps = order.steps(bins);
    for (u32 first = 0; first <= steps; first += TILE) {
      const u32 each = min(steps - first, TILE - 1) / WARP + 1;
      __syncwarp();
#pragma unroll 4
      for (u32 i = lane_id(); i < each * WARP; i += WARP) {
        const u32 at = min(first + i - 1, steps - 1);
        const Sums cell = order.sum_of(at, cells);
        tile[padded(i)] = at == first + i - 1 ? cell : Sums{0, 0};
      }
      Sums left = scan(each, before);
      for (u32 i = lane_id() * each; i < (lane_id() + 1) * each && first + i <= steps; i++) {
        const u32 taken = order.taken(first + i);
        const Sums earlier = left;
        left = is_one_hot ? tile[padded(i)] : left + tile[padded(i)];
        if (order.keys && min(taken, bins - taken) > most_taken) continue;
        if (drawn >= 0 && taken != 0) {
          if (drawn < earlier.h || drawn >= left.h) continue;
          consider(earlier, taken - 1, 0);
          if (best.has_missing) consider(earlier + missing, taken - 1, 1);
        }
        consider(left, taken, 0, &sorted);
        if (best.has_missing) consider(left + missing, taken, 1, &sorted);
      }
    }
  }
};

// A warp owns one feature of one node. It subtracts where the histogram was not built and, if its best
// candidate may be the node's, leaves that in the batch and raises the node's rank to it. Its shared
// memory is a tile, and `sort_keys` keys for ordering categories. GLOBAL sorting is in
// `global_keys` instead: [place][cell][2], which has room to pad a feature's keys to a power of two.
// `waived` says by feature whether the tree waives the charge for its categories; the root's warp decides.
extern "C" __global__ void __launch_bounds__(128, 6)
    search(Tree tree, NodeBatch batch, SplitRules rules, u32 sort_keys, u64* global_keys, u8* waived) {
  extern __shared__ Sums tiles[];
  // The nodes vary fastest, so that most warps find their node's rank already raised.
  const u32 item = blockIdx.x * (blockDim.x / WARP) + warp_id();
  const u32 place = item % (2 * batch.pairs), position = batch.first_feature + item / (2 * batch.pairs);
  if (position >= batch.end_feature) return;
  const u32 feature_id = batch.features[position], first_cell = batch.cell_of(position), id = batch.node_at(tree, place);
  if (id == NO_NODE) return;
  GrowingNode& node = tree.nodes[id];
  const FeatureRules& feature = tree.features[feature_id];
  const u32 bins = feature.bins, sibling_slot = tree.nodes[id % 2 ? id + 1 : max(id, 1u) - 1].slot;
  const bool is_one_hot = feature.categorical && bins < rules.max_cat_to_onehot;
  const bool is_sorted = SORTING != NONE && feature.categorical && !is_one_hot;
  const bool is_allowed = rules.allows(node, feature_id, feature, tree.state->key);
  Sums* const tile = tiles + warp_id() * (PADDED_TILE + sort_keys / 2);
  u64* const keys = SORTING == GLOBAL ? global_keys + 2 * ((size_t)place * batch.cells + first_cell) : (u64*)(tile + PADDED_TILE);
  CategoryOrder order{is_sorted ? keys : nullptr};
  FeatureSearch search{tree.state->penalties.ranking(node), (u32)(__ldcg(&node.rank) >> 32), bins, feature.monotone, tile, {}};

  Sums* const cells = batch.histogram(batch.is_kept ? node.slot : place) + first_cell;
  const Sums* const sibling = batch.is_kept && !node.built ? batch.histogram(sibling_slot) + first_cell : nullptr;
  if (is_allowed && !feature.categorical && bins < TILE && !rules.extra_trees) {
    search.of_few_numbers(cells, sibling, sibling && !batch.is_last);
  } else {
    const bool weighs_evidence = is_sorted && id == 0;
    if (!is_allowed && !weighs_evidence && (!sibling || batch.is_last)) return;
    i32 evidence = 0;
    Sums present{0, 0};
    // Where nothing is sorted, no category counts, and so no split is charged.
    SortedCategories sorted{bins, 0, 0};
    constexpr u32 LOADS = 4;
    const bool keeps_ends = SORTING == ENDS && is_sorted && is_allowed && bins > sort_keys;
    KeyList list{keys};
    for (u32 first = 1 + lane_id(); first - lane_id() <= bins; first += LOADS * WARP) {
      if (keeps_ends && list.count + LOADS * WARP > sort_keys) list.trim(rules.max_cat_threshold);
      Sums loaded[LOADS];
#pragma unroll
      for (u32 i = 0; i < LOADS; i++) {
        const u32 bin = first + i * WARP;
        loaded[i] = bin > bins ? Sums{0, 0} : sibling ? cells[bin] - sibling[bin] : cells[bin];
      }
#pragma unroll
      for (u32 i = 0; i < LOADS; i++) {
        const u32 bin = first + i * WARP;
        if (sibling && bin <= bins) cells[bin] = loaded[i];
        present = present + loaded[i];
        if (weighs_evidence) evidence += search.ranking.evidence(loaded[i]);
        if (!is_sorted || !is_allowed) continue;
        const u32 key = search.ranking.category_order(loaded[i]);
        list.offer((u64)key << 32 | bin, bin <= bins);
        sorted.negative += key < ordered(0);
        sorted.positive += key > ordered(0);
      }
    }
    const bool is_waived = weighs_evidence ? is_clear(__shfl_sync(ALL_LANES, warp_inclusive_sum(evidence), WARP - 1))
                                           : is_sorted && waived[feature_id];
    if (weighs_evidence && lane_id() == 0) waived[feature_id] = is_waived;
    if (!is_allowed) return;
    if (is_waived) search.ranking.per_bit = 0;
    present = of_last_lane(warp_inclusive_sum(present));
    if (keeps_ends) {
      list.trim(rules.max_cat_threshold);
      Sums of_ends{0, 0};
      for (u32 i = lane_id(); i < list.count; i += WARP) of_ends = of_ends + cells[(u32)keys[i]];
      order = {keys, list.count / 2, bins - list.count, present - of_last_lane(warp_inclusive_sum(of_ends))};
    } else if (is_sorted) {
      warp_sort(keys, bins);
    }
    if (is_sorted) {
      const Sums counts = of_last_lane(warp_inclusive_sum(Sums{sorted.negative, sorted.positive}));
      sorted = {bins, (u32)counts.g, (u32)counts.h};
    }
    const i64 drawn = rules.extra_trees && !feature.categorical ? drawn_hessian(node.key, feature_id, present.h) : -1;
    search.of_any(cells, present, order, sorted, is_one_hot, rules.max_cat_threshold, drawn);
  }

  const Candidate& best = search.best;
  if (!__any_sync(ALL_LANES, best.score != 0 && best.score >= search.rival)) return;
  const u64 own = (u64)best.score << 32 | ~best.last_left;
  u64 most = own;
#pragma unroll
  for (u32 distance = WARP / 2; distance > 0; distance /= 2) most = max(most, __shfl_xor_sync(ALL_LANES, most, distance));
  if (own == most) {
    batch.candidate(place, position) = best;
    atomicMax(&node.rank, rank(best.score, feature_id));
  }
  const u32 last_left = ~(u32)most;
  if (is_sorted) order.write_set(batch.candidate_set(place, position), bins, last_left);
  for (u32 word = lane_id(); is_one_hot && word * 32 < bins; word += WARP) {
    batch.candidate_set(place, position)[word] = (last_left - 1) / 32 == word ? 1u << (last_left - 1) % 32 : 0;
  }
}

// A thread owns a node of the batch, which adopts its best split if that is among the batch's features.
__device__ __forceinline__ void adopt_candidates(const Tree& tree, const NodeBatch& batch, const SplitRules& rules) {
  const u32 id = batch.node_at(tree, threadIdx.x);
  if (id == NO_NODE) return;
  GrowingNode& node = tree.nodes[id];
  const Scale scale = tree.state->scale;
  if (id == 0) node.value = rules.leaf_value(node, scale);
  if (node.rank == 0) return;
  const u32 feature_id = ~(u32)node.rank, position = batch.positions[feature_id];
  if (!batch.holds(position)) return;
  const FeatureRules& feature = tree.features[feature_id];
  rules.adopt(node, feature_id, feature, batch.candidate(threadIdx.x, position), scale);
  const u32 words = feature.categorical * ((feature.bins + 31) / 32);
  constexpr u32 LOADS = 16;
  for (u32 first = 0; first < tree.set_words; first += LOADS) {
    u32 loaded[LOADS];
#pragma unroll
    for (u32 i = 0; i < LOADS; i++) loaded[i] = first + i < words ? batch.candidate_set(threadIdx.x, position)[first + i] : 0;
#pragma unroll
    for (u32 i = 0; i < LOADS; i++) {
      if (first + i < tree.set_words) tree.sets[(size_t)id * tree.set_words + first + i] = loaded[i];
    }
  }
}

// The part of a page's list that holds no more than the node's own rows. Only the lighter of two
// siblings is sure to have been counted; the other takes the rest.
__device__ __forceinline__ Segment own_segment(const Tree& tree, u32 id, u32 page) {
  const Segment both = tree.segment(id, page);
  if (id == 0) return {both.start, both.end, 0, 0};
  const bool is_left = id % 2 == 1, is_built = tree.nodes[id].built;
  const u32 listed = is_built ? both.listed : tree.segment(is_left ? id + 1 : id - 1, page).listed;
  const u32 middle = is_left == is_built ? both.start + listed : both.end - listed;
  return is_left ? Segment{both.start, middle, 0, 0} : Segment{middle, both.end, 0, 0};
}

// One block. It settles the batch, if that has pairs. With `splits`, it then makes the children of the
// frontier's nodes (of those `chosen`, if that is given), a thread a child, and they become the frontier.
extern "C" __global__ void __launch_bounds__(1024)
    decide(Tree tree, NodeBatch batch, SplitRules rules, u32 splits, const u8* chosen, u32 first_slot) {
  adopt_candidates(tree, batch, rules);
  if (!splits) return;
  __syncthreads();
  const TreeState state = *tree.state;
  u32 pairs = 0;
  for (u32 first = state.frontier; first < state.end; first += blockDim.x / 2) {
    const u32 id = first + threadIdx.x / 2, side = threadIdx.x % 2;
    const bool is_split = id < state.end && tree.nodes[id].gain > 0 && (!chosen || chosen[id - state.frontier]);
    const BlockSum made = block_sum(is_split);
    if (is_split) {
      GrowingNode& node = tree.nodes[id];
      const u32 pair = pairs + made.before / 2, child = state.end + 2 * pair + side;
      tree.nodes[child] = rules.child(node, tree.features[node.feature], side, first_slot + pair, state.scale);
      for (u32 page = 0; page < tree.pages; page++) tree.segment(child, page) = own_segment(tree, id, page);
      if (side == 0) node.left = child;
    }
    pairs += made.total / 2;
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    tree.state->parents = state.frontier;
    tree.state->frontier = state.end;
    tree.state->end = state.end + 2 * pairs;
  }
}
