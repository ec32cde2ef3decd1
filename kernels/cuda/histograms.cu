// Sums one page's rounded gradients by node, feature and bin, and adds them to the batch's histograms.
//
// A block owns one strip of features (blockIdx.x) and an equal share (blockIdx.y) of the rows that are
// listed for the batch's nodes, across the nodes' borders. It sums runs of up to 65,536 rows in 32-bit
// shared cells, which 16-bit values cannot overflow; 32-bit gradients take a second sweep, for their
// lower halves.
//
// WORDS is the words in a row of a group, and BANKS the cells side by side in shared memory.
#include "collective.cuh"
#include "training.cuh"

constexpr u32 THREADS = 1024, RUN_ROWS = 65536, CELLS = 256 * BANKS;

// The hessians follow the gradients, eight banks along, so that flushing reads both at once.
constexpr u32 HESSIANS = CELLS + 8;

// A flush costs about as much as this many rows, and no share is smaller than the other.
constexpr u32 FLUSH_ROWS = 3072, LEAST_SHARE = 1024;

// A warp takes a chunk of adjacent entries at a time: UNROLL for each of its rows of lanes.
constexpr u32 LANE_WORDS = 2, ROW_LANES = WORDS / LANE_WORDS, WARP_ROWS = WARP / ROW_LANES, UNROLL = 4;
constexpr u32 CHUNK = WARP_ROWS * UNROLL;

// A node's list, whose rows roughly ascend, is cut into windows, and a block has the same chunks of each. So all blocks
// go through the page together, and what one has fetched beside its own rows is still in cache for the others.
constexpr u32 MOST_WINDOWS = 64, LEAST_WINDOW_CHUNKS = 32;

// The entries of a node that one block sums.
struct Part {
  u32 origin, direction, rows;  // entry `i` is at `origin + direction * i` in the list
  u32 window_chunks, first_chunk, chunks;

  // Which of the node's entries is the part's `at`th. Beyond `rows`, there is none.
  __device__ __forceinline__ u32 index(u32 at) const {
    return (at / CHUNK / chunks * window_chunks + first_chunk + at / CHUNK % chunks) * CHUNK + at % CHUNK;
  }
};

// Whole chunks of a part, and which half of their gradients to sum.
struct Run {
  Part part;
  u32 first, end;
  Sums* histogram;
  u32 is_low, shift;
  bool stores;

  template <bool LISTED>
  __device__ __forceinline__ u32 index(u32 at) const {
    return at >= end ? part.rows : LISTED ? part.index(at) : part.first_chunk * CHUNK + at;
  }

  template <bool LISTED>
  __device__ __forceinline__ uint2 entry(const Page& page, u32 index) const {
    if (index >= part.rows) return make_uint2(0, 0);
    const uint2 entry = LISTED ? page.list[part.origin + part.direction * index] : make_uint2(index, page.high[index]);
    return is_low ? make_uint2(entry.x, page.low[entry.x]) : entry;
  }

  __device__ u32 g_of(u32 pair) const { return is_low ? pair >> 16 : (u32)((i32)pair >> 16); }
  __device__ u64 widened(u32 sum, bool is_h) const { return is_h || is_low ? (u64)sum : (u64)(i64)(i32)sum; }

  __device__ void add(u32 cell, bool is_h, u64 sum) const {
    u64* const target = (u64*)(histogram + cell) + is_h;
    if (stores) {
      *target = sum << shift;
    } else if (sum != 0) {
      atomicAdd(target, sum << shift);
    }
  }
};

// The batch's rows, place after place, each place's preceded by the cost of its flush.
struct Work {
  u32 offsets[THREADS + 1];  // by place: where it starts in the work; and then the total
  u32 origins[THREADS];      // by place: where its first row is in the list
  u32 slots[THREADS];        // by place: its histogram, or NO_NODE if that is not built

  // Without LISTED, the rows are all of the page's.
  template <bool LISTED>
  __device__ __forceinline__ void fill(const Page& page, const Tree& tree, const NodeBatch& batch) {
    const u32 node = batch.node_at(tree, threadIdx.x);
    u32 rows = 0, slot = NO_NODE;
    if (node != NO_NODE) {
      const Segment segment = tree.segment(node, page.number);
      const u32 kept_slot = tree.nodes[node].slot;
      if (tree.nodes[node].built || !batch.is_kept) {
        rows = LISTED ? segment.listed : page.rows;
        slot = batch.is_kept ? kept_slot : threadIdx.x;
      }
      origins[threadIdx.x] = node % 2 == 1 ? segment.start : segment.end - 1;
    }
    slots[threadIdx.x] = slot;
    const BlockSum sum = block_sum(rows ? rows + FLUSH_ROWS : 0);
    offsets[threadIdx.x] = sum.before;
    if (threadIdx.x == 0) offsets[THREADS] = sum.total;
    __syncthreads();
  }

  __device__ u32 share(u32 shares) const { return max((offsets[THREADS] + shares - 1) / shares, LEAST_SHARE + FLUSH_ROWS); }

  // Whether the place has rows, and all in one share.
  __device__ bool is_owned(u32 place, u32 share) const {
    return offsets[place] < offsets[place + 1] && (offsets[place] + FLUSH_ROWS) / share == (offsets[place + 1] - 1) / share;
  }
};

// Calls `visit` with each run of this block's share.
template <bool LISTED, class Visit>
__device__ __forceinline__ void for_each_run(const Page& page, const Tree& tree, const NodeBatch& batch, Visit visit) {
  __shared__ Work work;
  work.fill<LISTED>(page, tree, batch);
  const u32 share = work.share(gridDim.y), sweeps = tree.state->scale.bits / 16;
  const u32 end = min(share * (blockIdx.y + 1), work.offsets[THREADS]);
  for (u32 at = share * blockIdx.y; at < end;) {
    const u32 place = partition_point(0u, 2 * batch.pairs, [&](u32 i) { return work.offsets[i + 1] <= at; });
    const u32 start = work.offsets[place] + FLUSH_ROWS, from = max(at, start);
    at = min(end, work.offsets[place + 1]);
    if (from >= at) continue;
    const bool is_owned = work.is_owned(place, share);
    const u32 windows = LISTED && !is_owned ? min(max(share / (LEAST_WINDOW_CHUNKS * CHUNK), 1u), MOST_WINDOWS) : 1;
    const auto chunks_of = [&](u32 rows) { return (rows + windows * CHUNK - 1) / (windows * CHUNK); };
    const u32 rows = work.offsets[place + 1] - start, first_chunk = chunks_of(from - start);
    // Left children are at the even places.
    const u32 direction = place % 2 == 0 ? 1 : -1;
    const Part part{work.origins[place], direction, rows, chunks_of(rows), first_chunk, chunks_of(at - start) - first_chunk};
    const u32 entries = windows * part.chunks * CHUNK;
    for (u32 first = 0; first < entries; first += RUN_ROWS) {
      for (u32 sweep = 0; sweep < sweeps; sweep++) {
        const bool stores = LISTED && batch.stores && sweep == 0 && first == 0 && is_owned;
        Sums* const histogram = batch.histogram(work.slots[place]);
        visit(Run{part, first, min(first + RUN_ROWS, entries), histogram, sweep, (sweeps - 1 - sweep) * 16, stores});
      }
    }
  }
}

// Clears the histograms that no one block will own, when the listed rows are in `shares` shares.
extern "C" __global__ void __launch_bounds__(THREADS) clear_shared(Page page, Tree tree, NodeBatch batch, u32 shares) {
  __shared__ Work work;
  work.fill<true>(page, tree, batch);
  __shared__ u32 slots[THREADS];
  const bool is_shared = work.slots[threadIdx.x] != NO_NODE && !work.is_owned(threadIdx.x, work.share(shares));
  const BlockSum shared = block_sum(is_shared);
  if (is_shared) slots[shared.before] = work.slots[threadIdx.x];
  __syncthreads();
  for (size_t cell = thread_position(); cell < (size_t)shared.total * batch.cells; cell += gridDim.x * THREADS) {
    batch.histogram(slots[cell / batch.cells])[cell % batch.cells] = {0, 0};
  }
}

__device__ __forceinline__ u32* cleared_cells() {
  extern __shared__ uint4 cells[];
  for (u32 i = threadIdx.x; i < (HESSIANS + CELLS) / 4; i += THREADS) cells[i] = make_uint4(0, 0, 0, 0);
  return (u32*)cells;
}

// Keeps the compiler from taking a value apart, to compute it again at each use.
__device__ __forceinline__ u32 opaque(u32 value) {
  asm volatile("" : "+r"(value));
  return value;
}

// A lane reads LANE_WORDS words of a row. A cell is `bin * BANKS + feature`, and each of a warp's rows
// takes its bytes in another order, so no two lanes meet in a bank. A group narrower than BANKS keeps
// several copies.
//
// This loop is bound by the instructions that it issues, so all that a lane can know ahead is in registers.
template <bool LISTED, bool IS_LOW>
__device__ __forceinline__ void sum_group(const Page& page, Run run, Group group, u32* cells) {
  constexpr u32 BYTES = 4 * LANE_WORDS, STEP = THREADS / WARP * CHUNK;
  struct __align__(BYTES) Bins {
    u32 words[LANE_WORDS];
  };
  run.is_low = IS_LOW;
  const char* const rows = (const char*)group.first + threadIdx.x % ROW_LANES * BYTES;
  const u32 row_bytes = 4 * group.row_words;
  const u32 order = threadIdx.x / (BANKS / BYTES) % BYTES;
  u32 offsets[BYTES], selectors[4];
#pragma unroll
  for (u32 byte = 0; byte < BYTES; byte++) offsets[byte] = opaque(4 * (threadIdx.x % (BANKS / BYTES) * BYTES + (byte ^ order)));
#pragma unroll
  for (u32 byte = 0; byte < 4; byte++) selectors[byte] = 0x4440 | opaque(byte ^ order) % 4;

  u32 at = run.first + warp_id() * CHUNK + lane_id() / ROW_LANES;
  uint2 next[UNROLL];
  const auto read_entries = [&] {
    const u32 index = run.index<LISTED>(at);
#pragma unroll
    for (u32 i = 0; i < UNROLL; i++) next[i] = run.entry<LISTED>(page, index + i * WARP_ROWS);
  };
  read_entries();
  while (at < run.end) {
    Bins bins[UNROLL];
    u32 pairs[UNROLL];
    at += STEP;
#pragma unroll
    for (u32 i = 0; i < UNROLL; i++) {
      bins[i] = *(const Bins*)(rows + (size_t)next[i].x * row_bytes);
      pairs[i] = next[i].y;
    }
    read_entries();
#pragma unroll
    for (u32 i = 0; i < UNROLL; i++) {
      const u32 g = run.g_of(pairs[i]), h = pairs[i] & 0xffff;
#pragma unroll
      for (u32 byte = 0; byte < BYTES; byte++) {
        const u32 word = (order & 4) ? bins[i].words[byte / 4 ^ 1] : bins[i].words[byte / 4];
        u32* const cell = (u32*)((char*)cells + (__byte_perm(word, 0, selectors[byte % 4]) * (4 * BANKS) + offsets[byte]));
        atomicAdd(cell, g);
        atomicAdd(cell + HESSIANS, h);
      }
    }
  }
}

template <bool LISTED>
__device__ __forceinline__ void build_group(const Page& page, const Tree& tree, const NodeBatch& batch, u32 first_group,
                                            u32 byte_features) {
  constexpr u32 WIDTH = 4 * WORDS;
  const u32 group = first_group + blockIdx.x;
  u32* const cells = cleared_cells();
  for_each_run<LISTED>(page, tree, batch, [&](const Run& run) {
    const Group rows = page.group(group, WORDS, byte_features);
    if (run.is_low) {
      sum_group<LISTED, true>(page, run, rows, cells);
    } else {
      sum_group<LISTED, false>(page, run, rows, cells);
    }
    __syncthreads();

    // Four lanes write a whole sector: two bins of one feature. Bin 0 is never read.
    const u32 lane = threadIdx.x / 4 % WIDTH, position = group * WIDTH + lane, is_h = threadIdx.x % 2;
    if (position < byte_features && batch.holds(position)) {
      const u32 first_cell = batch.cell_of(position), count = batch.cell_of(position + 1) - first_cell;
      for (u32 bin = threadIdx.x / (4 * WIDTH) * 2 + threadIdx.x / 2 % 2; bin < count; bin += THREADS / (2 * WIDTH)) {
        u64 sum = 0;
#pragma unroll
        for (u32 copy = 0; copy < BANKS; copy += WIDTH) {
          u32& cell = cells[is_h * HESSIANS + bin * BANKS + copy + lane];
          sum += run.widened(cell, is_h);
          cell = 0;
        }
        run.add(first_cell + bin, is_h, bin == 0 ? 0 : sum);
      }
    }
    __syncthreads();
  });
}

// A strip is CELLS bins (blockIdx.z) of one two-byte feature. A thread takes a row at a time.
template <bool LISTED>
__device__ __forceinline__ void build_wide(const Page& page, const Tree& tree, const NodeBatch& batch, u32 first_position) {
  const u32 position = first_position + blockIdx.x, first_bin = blockIdx.z * CELLS;
  const u32 first_cell = batch.cell_of(position), count = batch.cell_of(position + 1) - first_cell;
  if (first_bin >= count) return;
  const u16* const bins = (const u16*)page.column(batch.features[position]);
  u32* const cells = cleared_cells();
  for_each_run<LISTED>(page, tree, batch, [&](const Run& run) {
#pragma unroll 4
    for (u32 at = run.first + threadIdx.x; at < run.end; at += THREADS) {
      const uint2 entry = run.entry<LISTED>(page, run.index<LISTED>(at));
      const u32 cell = __ldg(bins + entry.x) - first_bin;
      if (cell >= CELLS) continue;
      atomicAdd(cells + cell, run.g_of(entry.y));
      atomicAdd(cells + HESSIANS + cell, entry.y & 0xffff);
    }
    __syncthreads();
    const u32 is_h = threadIdx.x % 2;
    for (u32 bin = threadIdx.x / 2; bin < min(CELLS, count - first_bin); bin += THREADS / 2) {
      u32& cell = cells[is_h * HESSIANS + bin];
      run.add(first_cell + first_bin + bin, is_h, run.widened(cell, is_h));
      cell = 0;
    }
    __syncthreads();
  });
}

// The one strip is all sparse features. Their cells are too many for shared memory, and rarely met
// twice, so eight lanes take a row and add its entries straight to the histogram.
template <bool LISTED>
__device__ __forceinline__ void build_sparse(const Page& page, const Tree& tree, const NodeBatch& batch) {
  constexpr u32 LANES = 8;
  for_each_run<LISTED>(page, tree, batch, [&](const Run& run) {
    for (u32 at = run.first + threadIdx.x / LANES; at < run.end; at += THREADS / LANES) {
      const uint2 row = run.entry<LISTED>(page, run.index<LISTED>(at));
      const u64 end = page.sparse_offsets[row.x + 1];
      for (u64 entry = page.sparse_offsets[row.x] + threadIdx.x % LANES; entry < end; entry += LANES) {
        const u32 position = batch.positions[page.sparse_features[entry]];
        if (!batch.holds(position)) continue;
        const u32 cell = batch.cell_of(position) + page.sparse_bins[entry];
        run.add(cell, false, run.widened(run.g_of(row.y), false));
        run.add(cell, true, row.y & 0xffff);
      }
    }
  });
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    groups_of_all(Page page, Tree tree, NodeBatch batch, u32 first_group, u32 byte_features) {
  build_group<false>(page, tree, batch, first_group, byte_features);
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    groups_of_listed(Page page, Tree tree, NodeBatch batch, u32 first_group, u32 byte_features) {
  build_group<true>(page, tree, batch, first_group, byte_features);
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    wides_of_all(Page page, Tree tree, NodeBatch batch, u32 first_position) {
  build_wide<false>(page, tree, batch, first_position);
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    wides_of_listed(Page page, Tree tree, NodeBatch batch, u32 first_position) {
  build_wide<true>(page, tree, batch, first_position);
}

extern "C" __global__ void __launch_bounds__(THREADS) sparse_of_all(Page page, Tree tree, NodeBatch batch) {
  build_sparse<false>(page, tree, batch);
}

extern "C" __global__ void __launch_bounds__(THREADS) sparse_of_listed(Page page, Tree tree, NodeBatch batch) {
  build_sparse<true>(page, tree, batch);
}
