//! Truncated and altered model files give an error or a sound model: never a panic, a hang or a huge
//! allocation.

use arrow_gbdt::arrow::array::RecordBatch;
use arrow_gbdt::{
    DependenceOptions, DriftOptions, Format, ImportOptions, Model, ScoreColumn, ScoreOptions,
};
use xxhash_rust::xxh3::xxh3_64;

use crate::allocations::largest_in;
use crate::import::{Case, assert_refused, batch_of};
use crate::model_file::open_and_score;

const FILES: [&str; 7] = [
    "xgboost-1.7.6/codes.json",
    "xgboost-2.1.4/quantile.json",
    "xgboost-3.1.2/dart.ubj",
    "xgboost-3.4.1/names.ubj",
    "lightgbm-4.7.0/pandas.txt",
    "lightgbm-4.7.0/multiclass.txt",
    "lightgbm-4.7.0/zeros.txt",
];

/// Changes a byte, a run of bytes, or a number in decimal or binary.
fn alter(bytes: &[u8], rng: &mut fastrand::Rng) -> Vec<u8> {
    const DECIMAL: [&str; 9] =
        ["0", "1", "-1", "7", "2147483647", "4294967295", "1000000000000000", "1e999", "NaN"];
    const BINARY: [u64; 4] = [0, 1 << 40, u32::MAX as u64, u64::MAX];
    let (mut bytes, at) = (bytes.to_vec(), rng.usize(..bytes.len() - 8));
    match rng.u8(..8) {
        0 => bytes[at] ^= 1 << rng.u8(..8),
        1 => bytes[at] = rng.u8(..4),
        2 => drop(bytes.drain(at..at + rng.usize(1..8))),
        3 => drop(bytes.splice(at..at, bytes[rng.usize(at.saturating_sub(40)..=at)..=at].to_vec())),
        4 => {
            let number = BINARY[rng.usize(..4)];
            let number = if rng.bool() { number.to_le_bytes() } else { number.to_be_bytes() };
            bytes[at..at + 8].copy_from_slice(&number);
        }
        _ => {
            let start =
                bytes[at..].iter().position(u8::is_ascii_digit).map_or(at, |skip| at + skip);
            let digits = bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            bytes.splice(start..start + digits, DECIMAL[rng.usize(..DECIMAL.len())].bytes());
        }
    }
    bytes
}

/// What `read` gives, which must take no allocation of more than 16 MiB.
fn modestly<T>(read: impl FnOnce() -> T) -> T {
    let mut result = None;
    let largest = largest_in(|| result = Some(read()));
    assert!(largest <= Some(16 << 20), "{largest:?} bytes");
    result.unwrap()
}

/// A model that loads can be used. Errors are fine: its features may have other names now.
fn exercise(model: &Model, rows: &RecordBatch) {
    Model::from_bytes(&model.to_bytes()).unwrap();
    model.trees_table().unwrap();
    model.features_table().unwrap();
    let _ = [Format::Xgboost, Format::Onnx].map(|format| model.export(format));
    let rows = rows.slice(0, 4);
    let _ = model.drift([&rows], DriftOptions::default());
    let _ = model.dependence([&rows], &DependenceOptions::new(model.feature_names().take(2)));
    let mut covering = ScoreOptions::default();
    covering.coverage = Some(0.8);
    let _ = model.scorer(rows.schema(), covering).and_then(|scorer| scorer.score(&rows));
    let options = ScoreOptions::new([ScoreColumn::Prediction, ScoreColumn::Contributions]);
    let _ = model.scorer(rows.schema(), options).and_then(|scorer| scorer.score(&rows));
}

#[test]
fn a_truncated_file_is_refused() {
    for case in FILES.map(Case::named) {
        let ours = case.model().to_bytes();
        for length in 0..ours.len() {
            assert_refused(Model::from_bytes(&ours[..length]), "truncated");
        }
        let (bytes, options) = (case.bytes(), case.options());
        let whole = bytes.trim_ascii_end();
        for length in (0..whole.len()).rev().step_by(31) {
            // LightGBM's files need no more than the trees, but no line or section may be cut short.
            let text = String::from_utf8_lossy(&whole[..length]);
            let last = text.trim_end().lines().last().unwrap_or("");
            let ends = ["end of trees", "feature_importances:", "end of parameters"];
            let among_importances = text.contains(ends[1]) && !text.contains("parameters:");
            let complete = ends.contains(&last) || (among_importances && last.contains('='));
            let result = Model::import(&whole[..length], &options);
            assert_eq!(result.is_ok(), complete, "{} at {length}", case.file);
        }
    }
}

#[test]
fn an_altered_foreign_file_is_refused_or_sound() {
    let mut rng = fastrand::Rng::with_seed(1);
    for case in FILES.map(Case::named) {
        let (bytes, options, rows) = (case.bytes(), case.options(), case.rows());
        let results =
            (0..300).map(|_| modestly(|| Model::import(&alter(&bytes, &mut rng), &options)));
        let sound = results.flatten().inspect(|imported| exercise(&imported.model, &rows)).count();
        assert!((1..290).contains(&sound), "{}: {sound}", case.file);
    }
}

#[test]
fn any_change_to_our_file_is_refused_and_a_forged_checksum_does_no_harm() {
    let mut rng = fastrand::Rng::with_seed(2);
    let imported = FILES.map(Case::named).map(|case| (case.model(), case.rows()));
    let kept = ["2-targets", "2-groups"].map(open_and_score);
    let trained = kept.map(|(model, json)| (model, batch_of(&json["columns"])));
    // The file of a group has its own checksum, which the forgery does not mend.
    let group = (trained[1].0.group(0).unwrap().clone(), trained[1].1.clone());
    for (model, rows) in imported.into_iter().chain([trained[0].clone(), group]) {
        let (bytes, mut sound) = (model.to_bytes(), 0);
        for _ in 0..300 {
            let mut altered = alter(&bytes, &mut rng);
            assert_eq!(Model::from_bytes(&altered).is_ok(), altered == bytes);

            let growth = altered.len().wrapping_sub(bytes.len()) as u64;
            let metadata = u64::from_le_bytes(altered[20..28].try_into().unwrap());
            let (length, body) = (altered.len() as u64, altered.len() - 8);
            altered[12..20].copy_from_slice(&length.to_le_bytes());
            altered[20..28].copy_from_slice(&metadata.wrapping_add(growth).to_le_bytes());
            let checksum = xxh3_64(&altered[..body]);
            altered[body..].copy_from_slice(&checksum.to_le_bytes());
            if let Ok(model) = modestly(|| Model::from_bytes(&altered)) {
                exercise(&model, &rows);
                sound += 1;
            }
        }
        assert!((1..290).contains(&sound), "{}: {sound}", model.checksum());
    }
}

#[test]
fn deep_nesting_and_empty_items_do_not_exhaust_the_reader() {
    let key = b"{i\x01x".as_slice();
    for bytes in [
        [key, &[b'['; 200_000]].concat(),
        [key, b"[$Z#L\x7f\xff\xff\xff\xff\xff\xff\xff}"].concat(),
        [b"{\"learner\":{\"objective\":".as_slice(), &[b'['; 200_000]].concat(),
    ] {
        assert_refused(modestly(|| Model::import(&bytes, &ImportOptions::default())), "damaged");
    }
}
