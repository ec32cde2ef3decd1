// Approximate contributions. A thread owns a row, and credits each split on its paths through a group's
// trees with the change in the mean of the leaves below.

@compute @workgroup_size(THREADS)
fn approximate(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
  let group = group_of(workgroup);
  open_sums(workgroup, thread, group.output - launch.first_output);
  if row >= rows {
    return;
  }
  for (var tree = group.first; tree < group.end; tree++) {
    var node = root_of(tree).node;
    for (var test = step_of(node); distance_of(test) > 0; test = step_of(node)) {
      let slot = slot_of(test);
      let child = child_of(node, test, codes[slot * rows + row]);
      let change = bitcast<f32>(value_bits_of(child)) - bitcast<f32>(value_bits_of(node));
      add(words[launch.slots_at + 3 * slot], change);
      node = child;
    }
  }
  close_sums();
}
