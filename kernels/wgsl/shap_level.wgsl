// Walks the subtree at `next`, and leaves `next` after it. WGSL has no recursion, so this file is
// repeated for each height, with numbers for the two words in capitals. Both branches go through one
// call, so that the inlined code grows with the height and not with the number of forks.
fn walk_HEIGHT(reach: Curve, strayed: u32) -> Curve {
  let place = next;
  next++;
  let end = place + short_forks_of(window[place].test);
  let choice = choose(place, strayed);
  var score: Curve;
  if next == end {
    score = close_twig(place, choice.lean, reach);
  } else {
    var below = reach * chance(place, choice.lean);
    var strayed_below = choice.first;
    var first: Curve;
    loop {
      score = walk_LOWER(below, strayed_below);
      if next >= end {
        break;
      }
      first = score;
      below = reach - reach * chance(place, choice.lean);
      strayed_below = choice.second;
    }
    if !second_forks(window[place].test) {
      first = score;
      score = Curve(window[place].values.w);
    }
    score = close(place, choice.lean, reach, first, score);
  }
  return score;
}
