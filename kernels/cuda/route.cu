// Moves a page's rows down the tree, and adds its leaves to their margins.
//
// Rows keep their order, and each carries the number of its node, a NODE. A block takes tiles of the page
// in turn, and a thread owns a few quads of adjacent rows in each. With CACHED, the nodes' rules are
// copied to shared memory first. PLAIN promises that every feature is a one-byte column.
#include "training.cuh"

constexpr u32 THREADS = 512, QUADS = 2;

enum Flags : u32 { MISSING_LEFT = 1, LIST_LEFT = 2, LIST_RIGHT = 4, CATEGORICAL = 8, WIDE = 16, SPARSE = 32 };

struct __align__(8) Rule {
  u32 left;  // 0 if the node is not split
  u16 last_left, flags;
};

struct Step {
  u64 column;  // the address of the feature's bins, or a sparse feature's id
  Rule rule;
};

// A node that is not split reads a byte that is there anyway, which spares a branch around each load.
__device__ __forceinline__ Step stay(const Page& page) { return {(u64)page.bins, {0, 0, 0}}; }

__device__ inline Step step_of(const Page& page, const Tree& tree, u32 id, bool lists_both) {
  const GrowingNode& node = tree.nodes[id];
  if (node.left == 0) return stay(page);
  const u32 storage = PLAIN ? BYTE_COLUMN : tree.features[node.feature].storage;
  const u32 lists = lists_both ? LIST_LEFT | LIST_RIGHT : tree.nodes[node.left].built ? LIST_LEFT : LIST_RIGHT;
  const u32 flags = node.missing_left * MISSING_LEFT | lists | node.categorical * CATEGORICAL |
                    (storage == WIDE_COLUMN) * WIDE | (storage == SPARSE_ENTRIES) * SPARSE;
  return {storage == SPARSE_ENTRIES ? node.feature : (u64)page.column(node.feature), {node.left, (u16)node.last_left, (u16)flags}};
}

// The steps of the nodes from `first` to `end`. Rows at any other node stay.
template <bool CACHED>
struct Steps {
  const Page& page;
  const Tree& tree;
  const u32 first, count;
  const bool lists_both;
  u64* const columns;
  Rule* const rules;

  __device__ Steps(const Page& page, const Tree& tree, u32 first, u32 end, bool lists_both, u64* shared)
      : page(page), tree(tree), first(first), count(end - first), lists_both(lists_both), columns(shared),
        rules((Rule*)(shared + count + 1)) {
    for (u32 i = threadIdx.x; CACHED && i <= count; i += THREADS) {
      const Step step = read(first + i);
      columns[i] = step.column;
      rules[i] = step.rule;
    }
  }

  // The shared memory that follows the steps.
  __device__ void* rest() const { return rules + count + 1; }

  __device__ Step read(u32 id) const { return id - first < count ? step_of(page, tree, id, lists_both) : stay(page); }
  __device__ Rule rule(u32 id) const { return CACHED ? rules[min(id - first, count)] : read(id).rule; }

  __device__ __forceinline__ u32 bin(u32 id, u32 row) const {
    const u64 column = CACHED ? columns[min(id - first, count)] : read(id).column;
    const u32 flags = PLAIN ? 0 : rule(id).flags;
    if (flags & SPARSE) return page.sparse_bin(row, (u32)column);
    return flags & WIDE ? __ldg((const u16*)column + row) : __ldg((const u8*)column + row);
  }

  // For a thread's quads of a tile, the first of which is `first`.
  __device__ __forceinline__ void read_bins(const Quad<NODE> (&ids)[QUADS], u32 first, u32 (&bins)[QUADS][4]) const {
#pragma unroll
    for (u32 i = 0; i < QUADS * 4; i++) bins[i / 4][i % 4] = bin(ids[i / 4].at[i % 4], (first + i / 4 * THREADS) * 4 + i % 4);
  }

  __device__ __forceinline__ bool goes_right(u32 id, Rule rule, u32 bin) const {
    if (rule.flags & CATEGORICAL && bin != 0) {
      return !(__ldg(tree.sets + (size_t)id * tree.set_words + (bin - 1) / 32) >> (bin - 1) % 32 & 1);
    }
    return bin == 0 ? !(rule.flags & MISSING_LEFT) : bin > rule.last_left;
  }
};

// Moves the rows to the frontier, and lists those with a gradient under the nodes that are built.
template <bool CACHED>
__device__ __forceinline__ void route_rows(const Page& page, const Tree& tree, bool lists_both) {
  constexpr u32 UNLISTED = ~0u;
  extern __shared__ u64 shared[];
  const u32 parents = tree.state->parents, frontier = tree.state->frontier, children = tree.state->end - frontier;
  if (children == 0 && parents != 0) return;
  const bool is_wide = tree.state->scale.bits == 32;
  const Steps<CACHED> steps(page, tree, parents, frontier, lists_both, shared);
  // By child: how many of the tile's rows it lists, and where in the list the first of them goes.
  u32* const counts = (u32*)steps.rest();
  u32* const places = counts + children;
  for (u32 i = threadIdx.x; CACHED && i < children; i += THREADS) counts[i] = 0;
  __syncthreads();

  auto reserve = [&](u32 child, u32 rows) {
    Segment& segment = tree.segment(child, page.number);
    const u32 before = atomicAdd(&segment.listed, rows);
    return child % 2 == 1 ? segment.start + before : segment.end - before - rows;
  };

  // A tile's nodes are read two turns ahead, and its bins one, so that they arrive while the block waits
  // for its places in the list.
  const u32 stride = gridDim.x * THREADS * QUADS, end = page.pitch / 4;
  Quad<NODE> ids[QUADS], next_ids[QUADS];
  Quad<u32> next_pairs[QUADS];
  u32 bins[QUADS][4];
  auto read_ids = [&](u32 first) {
#pragma unroll
    for (u32 q = 0; q < QUADS; q++) {
      next_ids[q] = parents == 0 || first >= end ? Quad<NODE>{} : ((const Quad<NODE>*)page.nodes)[first + q * THREADS];
    }
  };
  auto read_tile = [&](u32 first) {
    if (first >= end) return;
#pragma unroll
    for (u32 q = 0; q < QUADS; q++) {
      ids[q] = next_ids[q];
      next_pairs[q] = ((const Quad<u32>*)page.high)[first + q * THREADS];
    }
    steps.read_bins(ids, first, bins);
    read_ids(first + stride);
  };
  u32 first = blockIdx.x * THREADS * QUADS + threadIdx.x;
  read_ids(first);
  read_tile(first);
  for (; first < end; first += stride) {
    Quad<u32> pairs[QUADS];
    u32 marks[QUADS][4];
#pragma unroll
    for (u32 q = 0; q < QUADS; q++) {
      const u32 quad = first + q * THREADS;
      pairs[q] = next_pairs[q];
#pragma unroll
      for (u32 i = 0; i < 4; i++) {
        const u32 id = ids[q].at[i], row = quad * 4 + i;
        const Rule rule = steps.rule(id);
        const u32 side = steps.goes_right(id, rule, bins[q][i]), child = rule.left + side;
        if (rule.left != 0) ids[q].at[i] = child;
        marks[q][i] = UNLISTED;
        if (!(rule.flags & LIST_LEFT << side) || (pairs[q].at[i] == 0 && !(is_wide && page.low[row] != 0))) continue;
        if (CACHED) {
          marks[q][i] = (child - frontier) << 16 | atomicAdd(&counts[child - frontier], 1u);
        } else {
          page.list[reserve(child, 1)] = make_uint2(row, pairs[q].at[i]);
        }
      }
      ((Quad<NODE>*)page.nodes)[quad] = ids[q];
    }
    read_tile(first + stride);
    if (!CACHED) continue;

    __syncthreads();
    for (u32 i = threadIdx.x; i < children; i += THREADS) {
      if (counts[i] != 0) places[i] = reserve(frontier + i, counts[i]);
      counts[i] = 0;
    }
    __syncthreads();
#pragma unroll
    for (u32 i = 0; i < QUADS * 4; i++) {
      const u32 mark = marks[i / 4][i % 4], row = (first + i / 4 * THREADS) * 4 + i % 4;
      if (mark != UNLISTED) page.list[places[mark >> 16] + (mark & 0xffff)] = make_uint2(row, pairs[i / 4].at[i % 4]);
    }
  }
}

// A warp updates the margins of its quads as two runs of adjacent pairs. Writing half a sector at a time
// is four times as slow when the page is on the host.
__device__ __forceinline__ u32 margin_pair(u32 quad, u32 half) { return 2 * quad - lane_id() + half * WARP; }

struct LastSteps {
  const u32* leaf_redirects;  // by node: the node whose value it takes; or null
  u32 output;
  u32 from_root;  // the tree's depth, if the rows have not been routed; else 0
};

// Takes each row's last steps, and adds the leaf. A tree that stopped early has gone on through empty
// levels, so the rows may be at any node.
template <bool CACHED>
__device__ __forceinline__ void add_leaves(const Page& page, const Tree& tree, const LastSteps& last) {
  extern __shared__ u64 shared[];
  const Steps<CACHED> steps(page, tree, 0, tree.state->frontier, false, shared);
  auto value_of = [&](u32 id, u32 side) {
    const u32 left = tree.nodes[id].left, leaf = left == 0 ? id : left + side;
    return tree.nodes[last.leaf_redirects ? last.leaf_redirects[leaf] : leaf].value;
  };
  float* const values = (float*)steps.rest();
  for (u32 i = threadIdx.x; CACHED && i < 2 * steps.count; i += THREADS) values[i] = value_of(i / 2, i % 2);
  __syncthreads();

  double2* const margins = (double2*)(page.margins + (size_t)last.output * page.pitch);
  for (u32 first = blockIdx.x * THREADS * QUADS + threadIdx.x; first < page.pitch / 4; first += gridDim.x * THREADS * QUADS) {
    Quad<NODE> ids[QUADS];
    double2 sums[QUADS][2];
    u32 bins[QUADS][4];
#pragma unroll
    for (u32 q = 0; q < QUADS; q++) {
      ids[q] = last.from_root ? Quad<NODE>{} : ((const Quad<NODE>*)page.nodes)[first + q * THREADS];
#pragma unroll
      for (u32 half = 0; half < 2; half++) sums[q][half] = margins[margin_pair(first + q * THREADS, half)];
    }
    for (u32 depth = 1;; depth++) {
      steps.read_bins(ids, first, bins);
      if (depth >= last.from_root) break;
#pragma unroll
      for (u32 i = 0; i < QUADS * 4; i++) {
        NODE& id = ids[i / 4].at[i % 4];
        const Rule rule = steps.rule(id);
        if (rule.left != 0) id = rule.left + steps.goes_right(id, rule, bins[i / 4][i % 4]);
      }
    }
#pragma unroll
    for (u32 q = 0; q < QUADS; q++) {
      float leaves[4];
#pragma unroll
      for (u32 i = 0; i < 4; i++) {
        const u32 id = ids[q].at[i], side = steps.goes_right(id, steps.rule(id), bins[q][i]);
        leaves[i] = CACHED ? values[2 * id + side] : value_of(id, side);
      }
#pragma unroll
      for (u32 half = 0; half < 2; half++) {
        float theirs[4];
#pragma unroll
        for (u32 i = 0; i < 4; i++) theirs[i] = __shfl_sync(ALL_LANES, leaves[i], (half * WARP + lane_id()) / 2);
        sums[q][half].x += lane_id() % 2 ? theirs[2] : theirs[0];
        sums[q][half].y += lane_id() % 2 ? theirs[3] : theirs[1];
        margins[margin_pair(first + q * THREADS, half)] = sums[q][half];
      }
    }
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, 2) route_cached(Page page, Tree tree, u32 lists_both) {
  route_rows<true>(page, tree, lists_both);
}

extern "C" __global__ void __launch_bounds__(THREADS) route_uncached(Page page, Tree tree, u32 lists_both) {
  route_rows<false>(page, tree, lists_both);
}

extern "C" __global__ void __launch_bounds__(THREADS, 2)
    leaves_cached(Page page, Tree tree, LastSteps last) {
  add_leaves<true>(page, tree, last);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    leaves_uncached(Page page, Tree tree, LastSteps last) {
  add_leaves<false>(page, tree, last);
}
