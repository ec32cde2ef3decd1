//! The kernels' rule headers, compiled for the host, must give the bits that Rust's rules give.
//!
//! Rules are built by their own constructors and cross as bytes, and every loss and term is tried, so a
//! rule that changes on both sides needs no change here.

use std::process::Command;
use std::sync::LazyLock;

use bytemuck::{Zeroable, bytes_of};
use fastrand::Rng;
use libloading::Library;

use crate::backend::rules::categories::{SortedCategories, is_clear};
use crate::backend::rules::node::GrowingNode;
use crate::backend::rules::rounding::{Exponents, Scale, Spread, Sums};
use crate::backend::rules::sampling::RowDraw;
use crate::backend::rules::split::{
    Candidate, FeatureRules, GrowRules, SplitRules, drawn_hessian, ordered,
};
use crate::data::cuts::Cuts;
use crate::data::feature::Summary;
use crate::data::layout::QuantisedFeature;
use crate::metric::auc::{AreaUnderCurve, Hits};
use crate::metric::terms::{RowTerm, TermKind};
use crate::numeric::{math, random};
use crate::objective::quantile::{LEVEL_CONSTANTS, Smoothing};
use crate::objective::rows::{GradientPair, LossKind, MAX_CONSTANTS, RowBlock, RowLoss};
use crate::params::tree::{GradientBits, TreeSettings};

/// tests/rule_headers/rules.cpp, compiled once. As in the kernels, no multiplication and addition are fused.
static HEADERS: LazyLock<Library> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("rules.so");
    let mut command = Command::new("c++");
    command.args(["-std=c++17", "-O1", "-ffp-contract=off", "-shared", "-fPIC", "-Ikernels/cuda"]);
    command.arg(format!("-DLOSSES={}", LossKind::ALL.len()));
    command.arg(format!("-DTERMS={}", TermKind::ALL.len()));
    command.args(["tests/rule_headers/rules.cpp", "-o"]).arg(&path);
    assert!(command.status().expect("a C++ compiler is installed").success(), "{command:?}");
    // SAFETY: the library has no initialisers.
    unsafe { Library::new(&path) }.unwrap()
});

/// Calls a function of rules.cpp. Each argument comes with its type there, and so does the result.
macro_rules! host {
    ($name:ident($($argument:expr => $type:ty),* $(,)?) $(-> $result:ty)?) => {{
        type Function = extern "C" fn($($type),*) $(-> $result)?;
        // SAFETY: the types are those of rules.cpp, and every pointer is to as much as it reads or writes.
        let function = unsafe { HEADERS.get::<Function>(stringify!($name)) }.unwrap();
        function($($argument),*)
    }};
}

/// Whether two floats have the same bits, or are both NaN, whose sign is not defined.
fn is_same(ours: impl Into<f64>, theirs: impl Into<f64>) -> bool {
    let (ours, theirs): (f64, f64) = (ours.into(), theirs.into());
    ours.to_bits() == theirs.to_bits() || (ours.is_nan() && theirs.is_nan())
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// A number of either sign, from tiny to beyond where an exponential overflows; sometimes a round one.
fn number(rng: &mut Rng) -> f64 {
    match rng.u8(..8) {
        0 => pick(rng, &[0.0, 1.0, -1.0, 0.5]),
        _ => (2.0 * rng.f64() - 1.0) * pick(rng, &[1e-9, 1e-3, 1.0, 1.0, 10.0, 100.0, 900.0]),
    }
}

#[test]
fn portable_maths_gives_the_same_bits() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..20_000 {
        let x = number(rng);
        assert!(is_same(math::exp(x), host!(host_exp(x => f64) -> f64)), "exp({x})");
        assert!(is_same(math::sigmoid(x), host!(host_sigmoid(x => f64) -> f64)), "sigmoid({x})");
        let y = math::exp(x).clamp(f64::MIN_POSITIVE, f64::MAX);
        assert!(is_same(math::log(y), host!(host_log(y => f64) -> f64)), "log({y})");
        let x = x.abs() as f32;
        assert!(is_same(math::decay(x), host!(host_decay(x => f32) -> f32)), "decay({x})");
        let y = math::decay(x);
        let theirs = host!(host_log1p_unit(y => f32) -> f32);
        assert!(is_same(math::log1p_unit(y), theirs), "log1p_unit({y})");
    }
}

#[test]
fn areas_under_curves_give_the_same_bits() {
    use AreaUnderCurve::*;
    let rng = &mut Rng::with_seed(7);
    for _ in 0..20_000 {
        let [before, tied, after] = [(); 3].map(|()| {
            let (weight, soft, per_unit) = (number(rng).abs(), rng.f64(), 2_f64.powi(40));
            let (positive, mut theirs) = (pick(rng, &[0.0, 1.0, soft]), Hits::default());
            host!(host_hits(weight => f64, positive => f64, per_unit => f64, &mut theirs => &mut Hits));
            assert_eq!(bytes_of(&Hits::of_row(weight, positive, per_unit)), bytes_of(&theirs));
            theirs
        });
        let (area, all) =
            (pick(rng, &[Roc, PrecisionRecall, AveragePrecision]), before + tied + after);
        let theirs =
            host!(host_step_area(area as u32 => u32, &[before, tied, all] => &[Hits; 3]) -> u64);
        assert_eq!(
            area.step_area(before, tied, all),
            theirs,
            "{area:?} {before:?} {tied:?} {all:?}"
        );
    }
}

#[test]
fn smoothing_gives_the_same_bits() {
    let rng = &mut Rng::with_seed(8);
    for _ in 0..5_000 {
        let mut smoothing = Smoothing::new(pick(rng, &[0.001, 0.02, 0.5, 0.97]));
        smoothing.fit([(); 3].map(|()| number(rng)), 1000.0);
        let (means, mut theirs) = ([(); 4].map(|()| number(rng).abs()), [0.0; LEVEL_CONSTANTS]);
        host!(host_smoothing(&smoothing => &Smoothing, means.as_ptr() => *const f64, theirs.as_mut_ptr() => *mut f64));
        assert_eq!(smoothing.constants(&means[..smoothing.moments().len()]), theirs, "{means:?}");
    }
}

/// The outputs of a row. Formulas of one output read the first.
const OUTPUTS: usize = 3;

/// The inputs of a formula. A label is also a class, and its first constant can be a link or an output.
#[derive(Debug)]
struct FormulaInput {
    /// Enough for each output, and then zeros.
    constants: [f64; MAX_CONSTANTS],
    label: f64,
    upper: f64,
    weight: f32,
    margins: [f64; OUTPUTS],
}

impl FormulaInput {
    fn random(rng: &mut Rng, has_classes: bool) -> Self {
        let mut constants = [0.0; MAX_CONSTANTS];
        constants[..LEVEL_CONSTANTS * OUTPUTS]
            .fill_with(|| rng.f64() * pick(rng, &[0.0, 1.0, 1.0, 3.0]));
        let whole = rng.usize(..OUTPUTS) as f64;
        let label = if has_classes || rng.bool() { whole } else { number(rng).abs() };
        let width = [0.0, number(rng).abs(), f64::INFINITY];
        Self {
            constants,
            label,
            upper: label + pick(rng, &width),
            weight: if rng.bool() { 1.0 } else { 5.0 * rng.f32() },
            margins: std::array::from_fn(|_| number(rng)),
        }
    }

    fn with_block<T>(&self, apply: impl FnOnce(&RowBlock) -> T) -> T {
        let margins: Vec<_> = self.margins.chunks(1).collect();
        apply(&RowBlock {
            labels: &[self.label],
            uppers: &[self.upper],
            weights: &[self.weight],
            margins: &margins,
        })
    }
}

#[test]
fn every_loss_gives_the_same_gradients() {
    let rng = &mut Rng::with_seed(2);
    for &kind in LossKind::ALL {
        for _ in 0..5000 {
            let row = FormulaInput::random(rng, kind == LossKind::Softmax);
            let [mut ours, mut theirs] = [[GradientPair::default(); OUTPUTS]; 2];
            let loss =
                RowLoss { kind, constants: row.constants[..LEVEL_CONSTANTS * OUTPUTS].to_vec() };
            row.with_block(|block| loss.gradients(block, &mut Vec::from_iter(ours.chunks_mut(1))));
            host!(host_gradients(
                kind as i32 => i32,
                row.constants.as_ptr() => *const f64,
                row.label => f64,
                row.upper => f64,
                row.weight => f32,
                row.margins.as_ptr() => *const f64,
                OUTPUTS as u32 => u32,
                theirs.as_mut_ptr() => *mut GradientPair,
            ));
            let agree =
                ours.iter().zip(theirs).all(|(a, b)| is_same(a.g, b.g) && is_same(a.h, b.h));
            assert!(agree, "{kind:?}: {ours:?} in Rust, {theirs:?} in C++, for {row:?}");
        }
    }
}

#[test]
fn every_term_of_a_metric_has_the_same_bits() {
    let rng = &mut Rng::with_seed(3);
    for &kind in TermKind::ALL {
        let has_classes = matches!(kind, TermKind::SoftmaxLogLoss | TermKind::SoftmaxMisclassified);
        for _ in 0..5000 {
            let (row, mut ours) = (FormulaInput::random(rng, has_classes), [0.0]);
            let term =
                RowTerm { kind, constants: row.constants[..LEVEL_CONSTANTS * OUTPUTS].to_vec() };
            row.with_block(|block| term.values(block, &mut ours));
            let theirs = host!(host_term(
                kind as i32 => i32,
                row.constants.as_ptr() => *const f64,
                row.label => f64,
                row.upper => f64,
                row.weight => f32,
                row.margins.as_ptr() => *const f64,
                OUTPUTS as u32 => u32,
            ) -> f32);
            assert!(
                is_same(ours[0], theirs),
                "{kind:?}: {ours:?} in Rust, {theirs} in C++, for {row:?}"
            );
        }
    }
}

#[test]
fn shuffles_and_row_hashes_are_the_same() {
    let rng = &mut Rng::with_seed(4);
    for _ in 0..5000 {
        let (count, key) = (1 + (rng.u32(..1 << 20) >> rng.u8(..20)), rng.u64(..));
        let index = rng.u32(..count);
        let theirs = host!(host_shuffled(index => u32, count => u32, key => u64) -> u32);
        assert_eq!(random::shuffled(index, count, key), theirs, "{index} of {count}");

        let (bin, label, weight, held_out) = (rng.u16(..4), number(rng), rng.f32(), rng.bool());
        let theirs = host!(host_row_hash(
            index => u32, bin.into() => u32, label => f64, weight => f32, held_out => bool, key => u64,
        ) -> u64);
        let bins = random::bin_hash(index, bin);
        assert_eq!(random::row_hash(bins, label, weight, held_out, key), theirs);
    }
}

/// The gradients of some rows, of any one size, and the scale that rounds them.
fn gradients(rng: &mut Rng) -> (Vec<GradientPair>, Scale) {
    let sizes = [pick(rng, &[1e-6, 1e-3, 1.0, 1e6]), pick(rng, &[1e-3, 1.0, 1.0, 50.0])];
    let pair = |_| GradientPair { g: (rng.f32() - 0.5) * sizes[0], h: rng.f32() * sizes[1] };
    let pairs: Vec<_> = (0..64).map(pair).collect();
    let mut exponents = Exponents::zeroed();
    pairs.iter().for_each(|&pair| exponents.count(pair));
    let bits = pick(rng, &[GradientBits::Sixteen, GradientBits::ThirtyTwo]);
    let (mut theirs, mut spread) = (Scale::choose(&exponents, bits), Spread::default());
    let rounded = Vec::from_iter(pairs.iter().copied().map(theirs.rounder()));
    rounded.iter().for_each(|&pair| spread.count(pair, theirs.bits));
    let sums = Vec::from_iter(rounded.into_iter().map(Sums::from));
    let scale = theirs.measured(sums.iter().copied().sum(), spread);
    host!(host_measure(
        &mut theirs => &mut Scale, sums.as_ptr() => *const Sums, sums.len() as u32 => u32,
    ));
    assert_eq!(scale, theirs);
    (pairs, scale)
}

#[test]
fn rows_are_drawn_and_rounded_alike() {
    let rng = &mut Rng::with_seed(5);
    for _ in 0..200 {
        let (pairs, scale) = gradients(rng);
        let certain_from = if rng.bool() { 0.0 } else { f64::from(pairs[0].h) };
        let draw = RowDraw { key: rng.u64(..), chance: rng.f64(), certain_from };
        for pair in pairs {
            let (key, mut drawn, mut rounded) = (rng.u64(..), pair, Sums::ZERO);
            host!(host_draw(&draw => &RowDraw, &mut drawn => &mut GradientPair, key => u64));
            assert_eq!(bytes_of(&draw.apply(pair, key)), bytes_of(&drawn), "{draw:?}, {pair:?}");
            host!(host_round(&scale => &Scale, &drawn => &GradientPair, &mut rounded => &mut Sums));
            assert_eq!(Sums::from(scale.rounder()(drawn)), rounded, "{scale:?}, {drawn:?}");
        }
    }
}

const FEATURES: u32 = 9;

fn grow_rules(rng: &mut Rng) -> GrowRules {
    let mut sometimes = |most: f64| if rng.bool() { 0.0 } else { most * rng.f64() };
    let mut settings = TreeSettings {
        eta: 1.0 - sometimes(1.0),
        min_child_weight: sometimes(3.0),
        min_child_samples: sometimes(9.0) as usize,
        cat_penalty: sometimes(2.0),
        lambda: sometimes(10.0),
        alpha: sometimes(0.5),
        gamma: sometimes(0.01),
        max_delta_step: sometimes(0.5),
        colsample_bylevel: 1.0 - sometimes(0.5),
        colsample_bynode: 1.0 - sometimes(0.5),
        ..TreeSettings::default()
    };
    if rng.bool() {
        settings.monotone = (0..FEATURES).map(|_| rng.i8(-1..=1)).collect();
    }
    if rng.bool() {
        settings.interactions = vec![vec![0, 1, 2, 3], vec![3, 4, 5]];
    }
    let summary = Summary { min: 0.0, max: 4.0, missing_fraction: 0.0 };
    let feature = |id| QuantisedFeature::new((Cuts::new([1.0, 2.0, 3.0]), summary), id == 7, true);
    GrowRules::new(&settings, &Vec::from_iter((0..FEATURES).map(feature)), 0)
}

#[test]
fn sorted_categories_are_charged_and_thresholds_drawn_alike() {
    let rng = &mut Rng::with_seed(7);
    for _ in 0..3000 {
        let (rules, (pairs, scale)) = (&grow_rules(rng).split, gradients(rng));
        let node = rules.root(scale.rounder()(pairs[0]).into(), 0, &scale);
        let [negative, empty, positive] = [(); 3].map(|()| rng.u32(..9000) >> rng.u8(..14));
        let sorted = SortedCategories { all: negative + empty + positive, negative, positive };
        let score = ordered((number(rng).abs() * scale.dispersion) as f32);
        let taken = rng.u32(..=sorted.all);
        let theirs = host!(host_charged(
            rules => &SplitRules, &scale => &Scale, &node => &GrowingNode, score => u32,
            &sorted => &SortedCategories, taken => u32,
        ) -> u32);
        let ours = rules.ranking(&node, &scale).charged(score, &sorted, taken);
        assert_eq!(ours, theirs, "{rules:?}, {scale:?}, {sorted:?}, {taken}");

        let sum: Sums = scale.rounder()(pairs[pairs.len() - 1]).into();
        let whole = rules.root(node.sum + sum, 0, &scale);
        let theirs = host!(host_evidence(
            rules => &SplitRules, &scale => &Scale, &whole => &GrowingNode, &sum => &Sums,
        ) -> i32);
        assert_eq!(rules.ranking(&whole, &scale).evidence(sum), theirs, "{whole:?}, {sum:?}");
        let evidence = rng.i32(-100..6000);
        assert_eq!(is_clear(evidence), host!(host_is_clear(evidence => i32) -> bool));

        let (key, present) = (rng.u64(..), rng.i64(0..) >> rng.u8(1..63));
        let theirs = host!(host_drawn_hessian(key => u64, taken => u32, present => i64) -> i64);
        assert_eq!(drawn_hessian(key, taken, present), theirs);
    }
}

/// Grows one path of a tree at a time, by random splits of a node's rows.
#[test]
fn splits_are_allowed_scored_and_made_alike() {
    let rng = &mut Rng::with_seed(6);
    // Of the splits that were tried: those refused, those not worth making, and those made.
    let mut outcomes = [0; 3];
    for _ in 0..3000 {
        let (grow, (pairs, scale), key) = (grow_rules(rng), gradients(rng), rng.u64(..));
        let (rules, scale) = (&grow.split, &scale);
        let mut rows: Vec<Sums> = pairs.into_iter().map(|p| scale.rounder()(p).into()).collect();
        let (sum, mut root) = (rows.iter().copied().sum(), GrowingNode::zeroed());
        host!(host_root(
            rules => &SplitRules, scale => &Scale, &sum => &Sums, key => u64,
            &mut root => &mut GrowingNode,
        ));
        let mut node = rules.root(sum, key, scale);
        assert_eq!(bytes_of(&node), bytes_of(&root), "{node:?} in Rust, {root:?} in C++");

        while rows.len() > 1 {
            let (id, last_left, slot) = (rng.u32(..FEATURES), rng.u32(..4), rng.u32(..100));
            let feature = &grow.features[id as usize];
            let is_allowed = host!(host_allows(
                rules => &SplitRules, &node => &GrowingNode, id => u32, feature => &FeatureRules,
                key => u64,
            ) -> bool);
            let place = rules.draw.place_in_level(id, key, node.depth);
            assert_eq!(rules.allows(&node, id, feature, place), is_allowed, "{rules:?}, {node:?}");

            let right = rows.split_off(rng.usize(1..rows.len()));
            let (left_sum, monotone) = (rows.iter().copied().sum(), feature.monotone_at(last_left));
            let score = host!(host_score(
                rules => &SplitRules, scale => &Scale, &node => &GrowingNode, &left_sum => &Sums,
                monotone => i32,
            ) -> u32);
            let order = host!(host_category_order(
                rules => &SplitRules, scale => &Scale, &node => &GrowingNode, &left_sum => &Sums,
            ) -> u32);
            let ranking = rules.ranking(&node, scale);
            let ours =
                (ranking.score(left_sum, monotone).unwrap_or(0), ranking.category_order(left_sum));
            assert_eq!(ours, (score, order), "{rules:?}, {node:?}, {left_sum:?}");

            let (missing_left, has_missing) = (rng.u32(..2), rng.u32(..2));
            let candidate = Candidate { left_sum, last_left, missing_left, has_missing, score };
            let mut theirs = [node; 3];
            host!(host_split(
                rules => &SplitRules, scale => &Scale, id => u32, feature => &FeatureRules,
                &candidate => &Candidate, slot => u32, &mut theirs => &mut [GrowingNode; 3],
            ));
            rules.adopt(&mut node, id, feature, &candidate, scale);
            let [left_child, right_child] = rules.children(&node, feature, slot, scale);
            let ours = [node, left_child, right_child];
            assert_eq!(bytes_of(&ours), bytes_of(&theirs), "{ours:?} in Rust, {theirs:?} in C++");

            outcomes[if score == 0 { 0 } else { 1 + usize::from(node.gain > 0.0) }] += 1;
            (node, rows) = if rng.bool() { (left_child, rows) } else { (right_child, right) };
        }
    }
    assert!(outcomes.iter().all(|&count| count > 500), "{outcomes:?}");
}
