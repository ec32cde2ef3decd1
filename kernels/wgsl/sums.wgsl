// Contributions in the making, by explained output, cell and row. Each is a 64-bit count of a unit, so
// the order in which workgroups add to it does not matter.
//
// TILE_CELLS: if not 0, a thread adds to this many floats in workgroup memory, and to the counts once.

@group(1) @binding(2) var<storage, read_write> results: array<atomic<u32>>;

var<workgroup> tile: array<f32, max(TILE_CELLS * THREADS, 1)>;

var<private> lane: u32;
var<private> row: u32;
var<private> rows: u32;
// Where the row's first cell is.
var<private> sums_at: u32;

fn open_sums(workgroup: vec3u, thread: u32, output: u32) {
  lane = thread;
  row = workgroup.x * THREADS + thread;
  rows = chunk.rows;
  sums_at = chunk.sums_at + 2 * (output * launch.cells * rows + row);
  if TILE_CELLS > 0 {
    for (var cell = 0u; cell < launch.cells; cell++) {
      tile[cell * THREADS + lane] = 0;
    }
  }
}

// WebGPU's atomics have 32 bits. Whoever makes the low word wrap carries into the high one.
fn count(cell: u32, value: f32) {
  let units = round(abs(value) * launch.per_unit);
  if units > 0 {
    let high = floor(units * 0x1p-32f);
    let size = Wide(u32(units - high * 0x1p32f), u32(high));
    let change = select(size, negated(size), value < 0);
    let low_at = sums_at + 2 * cell * rows;
    let carried = plus(change, Wide(atomicAdd(&results[low_at], change.x), 0)).y;
    if carried != 0 {
      atomicAdd(&results[low_at + 1], carried);
    }
  }
}

fn add(cell: u32, value: f32) {
  if TILE_CELLS > 0 {
    tile[cell * THREADS + lane] += value;
  } else {
    count(cell, value);
  }
}

fn close_sums() {
  if TILE_CELLS > 0 {
    for (var cell = 0u; cell < launch.cells; cell++) {
      count(cell, tile[cell * THREADS + lane]);
    }
  }
}
