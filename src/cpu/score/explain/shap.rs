//! SHAP values and interactions: the walk that [`crate::score::shap::walks`] describes.

use super::{LANES, LaneCodes, Sums};
use crate::numeric::simd::vectorised;
use crate::score::shap::pairs::FeaturePairs;
use crate::score::shap::walks::{Fork, POINTS, Pass, Walks};

type Lanes = [f32; LANES];

/// A value for each quadrature point and lane.
type Curve = [Lanes; POINTS];

/// The array whose element `lane` is `value(lane)`, in a form that always inlines and vectorises.
#[inline(always)]
fn lanes(value: impl Fn(usize) -> f32) -> Lanes {
    let mut lanes = [0.0; LANES];
    for (lane, out) in lanes.iter_mut().enumerate() {
        *out = value(lane);
    }
    lanes
}

/// The curve whose values at `point` are `lanes(point)`. With a loop here, the compiler would put
/// the points in its vectors, and scatter the lanes.
macro_rules! curve {
    (|$point:ident| $lanes:expr) => {
        curve!($point, $lanes, 0 1 2 3)
    };
    ($point:ident, $lanes:expr, $($number:literal)+) => {
        [$({
            let $point: usize = $number;
            $lanes
        }),+]
    };
}

/// What a walk keeps for a fork on the current path.
#[derive(Clone, Default)]
#[repr(align(64))]
struct Frame {
    reach: Curve,
    /// The expected score of each branch.
    scores: [Curve; 2],
    /// The derivative of the logarithm of the current branch's probability, times the pairs' weight.
    slope: Curve,
    lean: Lanes,
    /// For each branch: 1 if the row follows this feature's splits as far as that, else 0.
    follows: [Lanes; 2],
    /// The effects of the pairs that this fork is the upper one of.
    shared: Lanes,
    known: [f32; POINTS],
    fork: usize,
    branch: usize,
}

pub(super) struct Stack(Vec<Frame>);

impl Stack {
    pub fn new(depth: usize) -> Self {
        Self(vec![Frame::default(); depth])
    }
}

vectorised!(
    pub(super) fn values(
        walks: &Walks,
        output: usize,
        codes: LaneCodes,
        stack: &mut Stack,
        sums: &mut [Sums],
    ) {
        for pass in &walks.passes[output] {
            Walk { walks, pass, pairs: None, codes, frames: &mut stack.0, sums }.run();
        }
    }
);

vectorised!(
    pub(super) fn interactions(
        walks: &Walks,
        pairs: &FeaturePairs,
        taylor: bool,
        output: usize,
        codes: LaneCodes,
        stack: &mut Stack,
        sums: &mut [Sums],
    ) {
        for pass in &walks.passes[output] {
            let weights = pass.points.map(|t| if taylor { 2.0 * (1.0 - t) } else { 1.0 } / (t * t));
            Walk { walks, pass, pairs: Some((pairs, weights)), codes, frames: &mut stack.0, sums }
                .run();
        }
    }
);

struct Walk<'a> {
    walks: &'a Walks,
    pass: &'a Pass,
    /// For interactions: the pairs, and their weight at each point over its square.
    pairs: Option<(&'a FeaturePairs, [f32; POINTS])>,
    codes: LaneCodes<'a>,
    frames: &'a mut [Frame],
    sums: &'a mut [Sums],
}

impl Walk<'_> {
    #[inline(always)]
    fn run(mut self) {
        self.frames[0].reach = self.pass.weights.map(|weight| [weight; LANES]);
        for position in self.pass.first_fork as usize..self.pass.end_fork as usize {
            let fork = &self.walks.forks[position];
            let mut depth = fork.depth();
            self.open(position, fork);
            if fork.forks()[0] {
                self.enter(depth, 0);
                continue;
            }
            self.close::<false>(depth);
            while depth > 0 {
                depth -= 1;
                let frame = &mut self.frames[depth];
                let fork = &self.walks.forks[frame.fork];
                if frame.branch == 0 {
                    if fork.forks()[1] {
                        self.enter(depth, 1);
                        break;
                    }
                    frame.scores[1] = [[fork.leaves[1]; LANES]; POINTS];
                }
                self.close::<true>(depth);
            }
        }
    }

    /// Tests the rows at a fork whose reach is set.
    #[inline(always)]
    fn open(&mut self, position: usize, fork: &Fork) {
        let above = &self.frames[fork.previous()];
        let follows = if fork.previous() == fork.depth() {
            [1.0; LANES]
        } else {
            above.follows[above.branch]
        };
        let first = fork.takes_first(&self.walks.sets, self.codes.of(fork.slot as usize));
        let first = lanes(|lane| f32::from_bits(follows[lane].to_bits() & first[lane]));
        let frame = &mut self.frames[fork.depth()];
        frame.follows = [first, lanes(|lane| follows[lane] - first[lane])];
        frame.lean = lanes(|lane| first[lane] - follows[lane] * fork.share);
        for (known, t) in frame.known.iter_mut().zip(self.pass.points) {
            *known = t / (fork.cover * (1.0 - t) + t);
        }
        frame.fork = position;
        if self.pairs.is_some() {
            frame.shared = [0.0; LANES];
        }
    }

    /// Sets the reach of the fork that a branch leads to.
    #[inline(always)]
    fn enter(&mut self, depth: usize, branch: usize) {
        let [frame, below, ..] = &mut self.frames[depth..] else { unreachable!("a fork is below") };
        let fork = &self.walks.forks[frame.fork];
        let (share, sign) = if branch == 0 { (fork.share, 1.0) } else { (1.0 - fork.share, -1.0) };
        frame.branch = branch;
        let (known, lean) = (frame.known, frame.lean);
        let chance: Curve =
            curve!(|point| lanes(|lane| share + lean[lane] * (sign * known[point])));
        below.reach = curve!(|point| lanes(|lane| frame.reach[point][lane] * chance[point][lane]));
        if let Some((_, weights)) = self.pairs {
            frame.slope = curve!(|point| {
                let factor = sign * fork.cover * known[point] * known[point] * weights[point];
                let slope = lanes(|lane| factor * lean[lane] / chance[point][lane]);
                lanes(|lane| if chance[point][lane] > MIN_CHANCE { slope[lane] } else { 0.0 })
            });
        }
    }

    /// Adds a fork's contribution, and hands its expected score up. `SCORED` says that the frame
    /// holds the branches' scores; otherwise both are leaves.
    #[inline(always)]
    fn close<const SCORED: bool>(&mut self, depth: usize) {
        let (above, [frame, ..]) = self.frames.split_at_mut(depth) else {
            unreachable!("it is open")
        };
        let fork = &self.walks.forks[frame.fork];
        let (known, lean) = (frame.known, frame.lean);
        let [first, second] = match SCORED {
            true => frame.scores,
            false => [[[fork.leaves[0]; LANES]; POINTS], [[fork.leaves[1]; LANES]; POINTS]],
        };
        let gap: Curve = curve!(|point| lanes(|lane| first[point][lane] - second[point][lane]));
        let terms: Curve = curve!(|point| lanes(|lane| {
            frame.reach[point][lane] * (gap[point][lane] * (known[point] * known[point]))
        }));
        if let Some(parent) = above.last_mut() {
            parent.scores[parent.branch] = curve!(|point| lanes(|lane| {
                second[point][lane] + (fork.share + lean[lane] * known[point]) * gap[point][lane]
            }));
        }
        let factor = lanes(|lane| frame.lean[lane] * fork.cover);
        let value = lanes(|lane| factor[lane] * total(|point| terms[point][lane]));
        let Some((pairs, _)) = self.pairs else {
            return add(&mut self.sums[fork.cell as usize], value);
        };
        let links = &pairs.links[pairs.starts[frame.fork] as usize..][..=depth];
        let mut shared = frame.shared;
        for (upper, &cell) in above.iter_mut().zip(links) {
            if self.walks.forks[upper.fork].cell != fork.cell {
                let effect = lanes(|lane| {
                    factor[lane] * total(|point| terms[point][lane] * upper.slope[point][lane])
                });
                add(&mut self.sums[cell as usize], effect);
                upper.shared = lanes(|lane| upper.shared[lane] + effect[lane]);
                shared = lanes(|lane| shared[lane] + effect[lane]);
            }
        }
        add(&mut self.sums[links[depth] as usize], lanes(|lane| value[lane] - 0.5 * shared[lane]));
    }
}

/// A branch that is less likely than this adds nothing to any pair, and is not divided by.
const MIN_CHANCE: f32 = 1e-20;

#[inline(always)]
fn total(term: impl Fn(usize) -> f32) -> f32 {
    (term(0) + term(1)) + (term(2) + term(3))
}

#[inline(always)]
fn add(sums: &mut Sums, values: Lanes) {
    for lane in 0..LANES {
        sums[lane] += f64::from(values[lane]);
    }
}
