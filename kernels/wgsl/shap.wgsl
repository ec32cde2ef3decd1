// SHAP values, by the walk of src/score/shap/walks.rs over the parts of src/wgpu/explain/parts.rs. A thread
// owns a row, and a workgroup a group of parts. All threads visit the same forks in the same order, so
// nothing diverges, and the workgroup keeps a part's subtree in its own memory.
//
// PATH_WORDS: these have a bit for each level of any tree. CATEGORIES: some fork has a set.

struct Launch {
  groups_at: u32,
  forks_at: u32,
  sets_at: u32,
  parts_at: u32,
  edges_at: u32,
  cells: u32,
  per_unit: f32,
}

// A value at each quadrature point.
alias Curve = vec4f;

// The two halves of a `Fork`: its slot, cell, test and shape; its share, cover and two leaves.
alias Test = vec4u;
alias Values = vec4f;

fn test_of(fork: u32) -> Test {
  return quads[launch.forks_at / 4 + 2 * fork];
}

fn values_of(fork: u32) -> Values {
  return bitcast<Values>(quads[launch.forks_at / 4 + 2 * fork + 1]);
}

fn previous_of(test: Test) -> u32 {
  return test.w & 1023;
}

fn depth_of(test: Test) -> u32 {
  return (test.w >> 10) & 1023;
}

fn short_forks_of(test: Test) -> u32 {
  return (test.w >> 20) & 255;
}

fn second_forks(test: Test) -> bool {
  return (test.w & (1u << 28)) != 0;
}

fn takes_first(test: Test) -> bool {
  let code = codes[test.x * rows + row];
  // The high halves are the code less the interval's lowest, and its span.
  var first = (code << 16) + test.z < (test.z << 16);
  if CATEGORIES {
    if (test.w & (1u << 29)) != 0 {
      first = in_set(launch.sets_at + test.z, code);
    }
  }
  return first;
}

// The chance that a fork's feature is known.
fn known_at(points: Curve, cover: f32) -> Curve {
  return points / (cover * (1 - points) + points);
}

// --- The edges above a subtree ---

// By depth: whether the row has left the path at the edge there, or above it on the same feature.
var<private> path: array<u32, PATH_WORDS>;
var<private> path_edges: u32;

fn has_strayed(depth: u32) -> bool {
  return ((path[depth / 32 % PATH_WORDS] >> (depth % 32)) & 1) != 0;
}

struct Edge {
  test: Test,
  second: bool,
  share: f32,
  cover: f32,
  // Whether the row left the path above this edge, on the same feature.
  gone: bool,
}

fn edge_of(position: u32) -> Edge {
  let edge = words[launch.edges_at + position];
  let test = test_of(edge / 2);
  let values = values_of(edge / 2);
  let second = edge % 2 == 1;
  let gone = (previous_of(test) != depth_of(test)) & has_strayed(previous_of(test));
  return Edge(test, second, select(values.x, 1 - values.x, second), values.y, gone);
}

// Notes in `path` where the row strays, and returns the chance of coming to the end of the edges.
fn descend(first: u32, end: u32, points: Curve) -> Curve {
  path = array<u32, PATH_WORDS>();
  path_edges = end - first;
  var reach = Curve(1);
  for (var position = first; position < end; position++) {
    let edge = edge_of(position);
    let strays = edge.gone | (takes_first(edge.test) == edge.second);
    let depth = depth_of(edge.test);
    path[depth / 32 % PATH_WORDS] |= u32(strays) << (depth % 32);
    let unknown = edge.cover * (1 - points);
    let followed = (edge.share * unknown + select(points, Curve(), strays)) / (unknown + points);
    reach *= select(followed, Curve(edge.share), edge.gone);
  }
  return reach;
}

// Adds to each edge's feature its part in `total`, the expected score that comes through all of them:
// the derivative of the logarithm of the edge's chance, which is finite even where that is zero.
fn credit(first: u32, end: u32, points: Curve, total: Curve) {
  for (var position = first; position < end; position++) {
    let edge = edge_of(position);
    let known = known_at(points, edge.cover);
    let lean = 1 - edge.share;
    let followed = lean * edge.cover * known * known / (edge.share + lean * known);
    let rate = select(followed, known * points / (points - 1), has_strayed(depth_of(edge.test)));
    add(edge.test.y, select(dot(total, rate), 0, edge.gone));
  }
}

// --- A short subtree ---

struct Staged {
  test: Test,
  values: Values,
  known: Curve,
}

var<workgroup> window: array<Staged, WINDOW>;

// The first fork of the window that has not been visited.
var<private> next: u32;

// What a row does at a fork. The last two are like a word of `path`, for each branch.
struct Choice {
  lean: f32,
  first: u32,
  second: u32,
}

fn choose(place: u32, strayed: u32) -> Choice {
  let test = window[place].test;
  let first = takes_first(test);
  var gone = ((strayed >> (previous_of(test) % 32)) & 1) != 0;
  if PATH_WORDS > 1 {
    if previous_of(test) < path_edges {
      gone = has_strayed(previous_of(test));
    }
  }
  let own = 1u << (depth_of(test) % 32);
  return Choice(
    select(f32(first) - window[place].values.x, 0, gone),
    strayed | select(0u, own, gone | !first),
    strayed | select(0u, own, gone | first),
  );
}

// The chance of the first branch.
fn chance(place: u32, lean: f32) -> Curve {
  return lean * window[place].known + window[place].values.x;
}

// Adds a fork's contribution, and returns its expected score.
fn close(place: u32, lean: f32, reach: Curve, first: Curve, second: Curve) -> Curve {
  let fork = window[place];
  let gap = first - second;
  let score = chance(place, lean) * gap + second;
  add(fork.test.y, lean * fork.values.y * dot(reach * fork.known * fork.known, gap));
  return score;
}

// `close`, where both branches are leaves.
fn close_twig(place: u32, lean: f32, reach: Curve) -> Curve {
  let fork = window[place];
  let gap = fork.values.z - fork.values.w;
  add(fork.test.y, lean * gap * fork.values.y * dot(reach * fork.known, fork.known));
  return lean * gap * fork.known + (fork.values.x * gap + fork.values.w);
}

// The walks of taller subtrees are made from shap_level.wgsl.
fn walk_1(reach: Curve, strayed: u32) -> Curve {
  let place = next;
  next++;
  return close_twig(place, choose(place, strayed).lean, reach);
}

@compute @workgroup_size(THREADS)
fn shap(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
  let group = group_of(workgroup);
  open_sums(workgroup, thread, group.output);
  for (var part = group.first; part < group.end; part++) {
    let points = bitcast<Curve>(quads[launch.parts_at / 4 + 3 * part]);
    let weights = bitcast<Curve>(quads[launch.parts_at / 4 + 3 * part + 1]);
    // The first fork and their number, then the first edge and the end of the edges.
    let extent = quads[launch.parts_at / 4 + 3 * part + 2];
    // Threads past the last row help with this too.
    workgroupBarrier();
    for (var place = thread; place < extent.y; place += THREADS) {
      let values = values_of(extent.x + place);
      window[place] = Staged(test_of(extent.x + place), values, known_at(points, values.y));
    }
    workgroupBarrier();
    if row < rows {
      let reach = weights * descend(extent.z, extent.w, points);
      var score = Curve(values_of(extent.x).w);
      if extent.y > 0 {
        next = 0;
        score = walk_8(reach, select(0u, path[0], PATH_WORDS == 1));
      }
      credit(extent.z, extent.w, points, reach * score);
    }
  }
  if row < rows {
    close_sums();
  }
}
