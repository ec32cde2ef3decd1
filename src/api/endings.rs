//! The format that a file's ending stands for.

use super::exchange::Format;
use crate::error::{Result, bail};

/// Other formats, with the endings that would pass a file of ours off as theirs.
const OTHER_FORMATS: &[(&str, &[&str])] = &[
    ("JSON of our own", &["json"]),
    ("UBJSON", &["ubj", "ubjson"]),
    ("XGBoost's binary format", &["model", "bst", "xgb", "xgboost", "deprecated"]),
    ("LightGBM's text", &["txt", "lgb", "lgbm", "lightgbm"]),
    ("CatBoost's format", &["cbm"]),
    ("our format under ONNX's ending", &["onnx"]),
    ("ONNX Runtime's format", &["ort"]),
    ("PMML", &["pmml", "xml"]),
    ("Core ML", &["mlmodel", "mlpackage"]),
    ("Treelite's format", &["tl", "treelite"]),
    ("a Python object", &["pkl", "pickle", "joblib", "dill", "skops", "sav"]),
    ("an R object", &["rds", "rda", "rdata"]),
    (
        "a tensor format",
        &["pt", "pth", "pb", "h5", "hdf5", "keras", "tflite", "safetensors", "gguf", "npy", "npz"],
    ),
    ("a table", &["csv", "tsv", "parquet", "arrow", "feather", "avro", "jsonl", "ndjson", "xlsx"]),
    ("a document", &["html", "pdf", "png", "svg", "dot", "yaml", "yml"]),
    ("source code", &["sql", "py", "c", "cpp", "java", "js"]),
    ("a compressed file", &["gz", "bz2", "xz", "zst", "zip", "tar", "tgz"]),
];

/// The format to write at `path`: the one that is `asked` for, or else the one that its ending names.
pub fn format_for(path: &str, asked: Option<Format>) -> Result<Format> {
    let ending = path.rsplit_once('.').map(|(_, ending)| ending.to_lowercase()).unwrap_or_default();
    let format = asked.unwrap_or(match ending.as_str() {
        "json" => Format::Xgboost,
        "onnx" => Format::Onnx,
        _ => Format::Gbdt,
    });
    match OTHER_FORMATS.iter().find(|(_, endings)| endings.contains(&ending.as_str())) {
        Some((other, _)) if format == Format::Gbdt => bail!(
            Parameter,
            "{other} is not written: end the path in .gbdt for our format, in .json for XGBoost's, \
             or in .onnx"
        ),
        _ => Ok(format),
    }
}
