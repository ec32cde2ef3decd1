// The trees of src/score/forest.rs. CATEGORIES: some split has a set.

// The fields after the first are `ForestTables` in src/wgpu/predict.rs.
struct Launch {
  groups_at: u32,
  slots_at: u32,
  roots_at: u32,
  steps_at: u32,
  values_at: u32,
  ids_at: u32,
  set_starts_at: u32,
  sets_at: u32,
  slots: u32,
  cells: u32,
  outputs: u32,
  trees: u32,
  // For explanations only.
  first_output: u32,
  per_unit: f32,
}

struct Root {
  node: u32,
  depth: u32,
  position: u32,
}

fn root_of(tree: u32) -> Root {
  let root = quads[launch.roots_at / 4 + tree];
  return Root(root.x, root.z, root.w);
}

alias Step = vec2u;

fn step_of(node: u32) -> Step {
  return pairs[launch.steps_at / 2 + node];
}

// Enough for a model of up to 2^14 slots.
fn low_slot_of(test: Step) -> u32 {
  return test.x >> 18;
}

fn slot_of(test: Step) -> u32 {
  return low_slot_of(test) | ((test.y & 0xff) << 14);
}

fn distance_of(test: Step) -> u32 {
  return test.y >> 8;
}

fn value_bits_of(node: u32) -> u32 {
  return words[launch.values_at + node];
}

// A leaf is its own child.
fn child_of(node: u32, test: Step, code: u32) -> u32 {
  var left = code - ((test.x >> 16) & 1) < (test.x & 0xffff);
  if CATEGORIES {
    if (test.x & (1u << 17)) != 0 {
      left = in_set(launch.sets_at + words[launch.set_starts_at + node], code);
    }
  }
  return node + distance_of(test) - u32(left);
}
