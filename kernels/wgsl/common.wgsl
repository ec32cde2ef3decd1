// What every WGSL kernel is given. src/wgpu/runtime/kernel.rs puts a program's constants before this
// file, and its other files after. A name that ends in `_at` is a position, in 32-bit words.

// The model's tables lie in one buffer, which is read in three widths.
@group(0) @binding(0) var<storage, read> words: array<u32>;
@group(0) @binding(1) var<storage, read> pairs: array<vec2u>;
@group(0) @binding(2) var<storage, read> quads: array<vec4u>;

// Each kernel declares its own `Launch`, whose first field is `groups_at`.
@group(0) @binding(3) var<uniform> launch: Launch;

// `ChunkHeader` in src/wgpu/input.rs, and what follows it.
struct Chunk {
  rows: u32,
  sources: u32,
  sources_at: u32,
  entries: u32,
  entries_at: u32,
  starts_at: u32,
  starts_stride: u32,
  // These two are in the results, which begin with the raw scores.
  leaves_at: u32,
  sums_at: u32,
  data: array<u32>,
}

@group(1) @binding(0) var<storage, read> chunk: Chunk;

// Slot by slot, a word for each row.
@group(1) @binding(1) var<storage, read_write> codes: array<u32>;

// A run of one output's trees, or of their parts, that a workgroup takes its rows through.
struct Group {
  output: u32,
  first: u32,
  end: u32,
  // Whether an earlier launch took the trees before these.
  continues: bool,
}

fn group_of(workgroup: vec3u) -> Group {
  let group = quads[launch.groups_at / 4 + workgroup.y];
  return Group(group.x, group.y, group.z, group.w != 0);
}

fn in_set(set_at: u32, code: u32) -> bool {
  return ((words[set_at + code / 32] >> (code % 32)) & 1) != 0;
}
