// The keys of the rows' random draws. A thread owns a row.
//
// Rows with one hash are interchangeable, so they may take their occurrence numbers in any order: here,
// from a counter in an open-addressing table that all pages share.
#include "training.cuh"

// It counts the hashes that are `part` modulo `parts`. Without any capacity, rows get their bare hashes, for the host to number.
struct Table {
  u64* hashes;
  u32* occurrences;
  u64 capacity;
  u32 part, parts;
};

extern "C" __global__ void assign_keys(Page page, const DenseFeature* dense, u32 count, const u64* extra, Table table) {
  const size_t row = thread_position();
  if (row >= page.rows) return;
  u64 bins = 0;
  for (u32 i = 0; i < count; i++) {
    const u8* column = page.column(dense[i].feature);
    bins += bin_hash(dense[i].feature, dense[i].storage == BYTE_COLUMN ? column[row] : ((const u16*)column)[row]);
  }
  if (page.sparse_offsets) {
    for (u64 entry = page.sparse_offsets[row]; entry < page.sparse_offsets[row + 1]; entry++) {
      bins += bin_hash(page.sparse_features[entry], page.sparse_bins[entry]);
    }
  }
  const u64 hash = row_hash(bins, page.label(row), page.weight(row), page.use(row) != LEARN, extra ? extra[row] : 0);
  if (table.capacity == 0) {
    page.keys[row] = hash;
    return;
  }
  if ((u32)(hash >> 1) % table.parts != table.part) return;
  u64 place = __umul64hi(hash, table.capacity);
  for (;; place = place + 1 == table.capacity ? 0 : place + 1) {
    const u64 found = atomicCAS(&table.hashes[place], 0ull, hash);
    if (found == 0 || found == hash) break;
  }
  page.keys[row] = derive(hash, atomicAdd(&table.occurrences[place], 1u));
}
