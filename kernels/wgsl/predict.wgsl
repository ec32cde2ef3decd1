// Raw scores and leaf ids. A thread owns a row, and follows it down a group's trees four at a time, so
// that their loads overlap.
//
// TILE_WORDS: if not 0, a thread first copies its row's codes into this many words of workgroup
// memory, two to a word. LEAVES: the ids are wanted.

// The raw scores by row and output, then the ids by row and tree.
@group(1) @binding(2) var<storage, read_write> results: array<u32>;

var<workgroup> tile: array<u32, max(TILE_WORDS * THREADS, 1)>;

var<private> lane: u32;
var<private> row: u32;
var<private> rows: u32;

fn fill_tile() {
  for (var slot = 0u; slot < launch.slots; slot += 2) {
    let second = min(slot + 1, launch.slots - 1);
    tile[slot / 2 * THREADS + lane] = codes[slot * rows + row] | (codes[second * rows + row] << 16);
  }
}

fn code_for(test: Step) -> u32 {
  if TILE_WORDS > 0 {
    let slot = low_slot_of(test);
    return (tile[slot / 2 * THREADS + lane] >> (slot % 2 * 16)) & 0xffff;
  }
  return codes[slot_of(test) * rows + row];
}

// The leaves that the row reaches in these trees.
fn descend(trees: vec4u) -> vec4u {
  let roots = array(root_of(trees.x), root_of(trees.y), root_of(trees.z), root_of(trees.w));
  var nodes = vec4u(roots[0].node, roots[1].node, roots[2].node, roots[3].node);
  var levels = max(max(roots[0].depth, roots[1].depth), max(roots[2].depth, roots[3].depth));
  while levels > 0 {
    let a = step_of(nodes.x);
    let b = step_of(nodes.y);
    let c = step_of(nodes.z);
    let d = step_of(nodes.w);
    let found = vec4u(code_for(a), code_for(b), code_for(c), code_for(d));
    nodes = vec4u(
      child_of(nodes.x, a, found.x),
      child_of(nodes.y, b, found.y),
      child_of(nodes.z, c, found.z),
      child_of(nodes.w, d, found.w),
    );
    levels = select(levels - 1, 0u, distance_of(a | b | c | d) == 0);
  }
  return nodes;
}

@compute @workgroup_size(THREADS)
fn predict(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
  lane = thread;
  row = workgroup.x * THREADS + thread;
  rows = chunk.rows;
  if row >= rows {
    return;
  }
  if TILE_WORDS > 0 {
    fill_tile();
  }
  let group = group_of(workgroup);
  let raw_at = 2 * (row * launch.outputs + group.output);
  let start_at = chunk.starts_at + 2 * (row * chunk.starts_stride + group.output);
  var sum = Wide(chunk.data[start_at], chunk.data[start_at + 1]);
  if group.continues {
    sum = Wide(results[raw_at], results[raw_at + 1]);
  }
  for (var first = group.first; first < group.end; first += 4) {
    var nodes = descend(min(first + vec4u(0, 1, 2, 3), vec4u(group.end - 1)));
    var values = vec4u(
      value_bits_of(nodes.x), value_bits_of(nodes.y), value_bits_of(nodes.z), value_bits_of(nodes.w),
    );
    // The vectors are rotated, because indexing one would move it out of the registers.
    for (var tree = first; tree < min(first + 4, group.end); tree++) {
      sum = add_leaf(sum, values.x);
      values = values.yzwx;
      if LEAVES {
        let id_at = chunk.leaves_at + row * launch.trees + root_of(tree).position;
        results[id_at] = words[launch.ids_at + nodes.x];
        nodes = nodes.yzwx;
      }
    }
  }
  results[raw_at] = sum.x;
  results[raw_at + 1] = sum.y;
}
