"""Holds XGBoost to the scores that gbdt gave for the models that it exported.

    cargo test -p arrow-gbdt --test engine export::
    python tests/exchange/check_exports.py target/tmp/exports

It needs XGBoost 1.7 or later, NumPy and pandas, and fails if any model scores differently.
"""

import itertools
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xgboost

Json = dict[str, Any]

RELEASE = tuple(int(part) for part in xgboost.__version__.split(".")[:2])

# XGBoost 1.7 uses this name, which NumPy 2 lacks.
vars(np).setdefault("NaN", np.nan)


def listed(encoding: Json) -> list[Any]:
    """The categories that the file lists for a feature, in the order of their codes."""
    if "offsets" not in encoding:
        return list(encoding["values"])
    text = bytes(value % 256 for value in encoding["values"])
    return [text[start:end].decode() for start, end in itertools.pairwise(encoding["offsets"])]


def categories(values: list[Any], encoding: Json, is_trained: bool) -> list[Any]:
    """The categories that a user's column has.

    From 3.1 on XGBoost recodes them, so any order must do. Before that it takes the column's codes:
    those that pandas gives the training rows, or those that an imported model was trained on.
    """
    present = sorted({value for value in values if value is not None})
    if RELEASE >= (3, 1):
        return present[::-1]
    return present if is_trained else listed(encoding)


def matrix(learner: Json, expected: Json) -> xgboost.DMatrix:
    """The rows, as a user would bring them."""
    names, types = learner["feature_names"], learner["feature_types"]
    encodings = learner["gradient_booster"]["model"]["cats"]["enc"]
    columns: Json = {}
    for feature, texts in enumerate(expected["columns"]):
        encoding = encodings[feature] if encodings and types[feature] == "c" else None
        if encoding is None:
            columns[names[feature]] = np.array(texts, dtype=np.float64)
            continue
        values = [t if t is None or "offsets" in encoding else int(float(t)) for t in texts]
        own = categories(values, encoding, expected["is_trained"])
        columns[names[feature]] = pd.Categorical(values, categories=own)
    frame = pd.DataFrame(columns)
    offset = expected["offset"]
    if offset is not None:
        outputs = len(expected["raw"]) // len(frame)
        offset = np.repeat(np.array(offset, dtype=np.float64), outputs).reshape(len(frame), -1)
    data = frame if encodings else frame.to_numpy()
    return xgboost.DMatrix(
        data, base_margin=offset, feature_names=names, feature_types=types, enable_categorical=True
    )


def faults(folder: Path) -> list[str]:
    learner = json.loads((folder / "model.json").read_bytes())["learner"]
    expected = json.loads((folder / "expected.json").read_bytes())
    is_quantile = learner["objective"]["name"] == "reg:quantileerror"
    if is_quantile and RELEASE < (2, 0):
        # This release lacks the objective, and must say so.
        try:
            xgboost.Booster(model_file=folder / "model.json")
        except xgboost.core.XGBoostError as refusal:
            return [] if "Unknown objective" in str(refusal) else [str(refusal)]
        return ["it loads without its objective"]
    model, rows = xgboost.Booster(model_file=folder / "model.json"), matrix(learner, expected)
    found = []
    for name, how in [("raw", {"output_margin": True}), ("predictions", {})]:
        ours = np.array(expected[name])
        theirs = model.predict(rows, **how).reshape(rows.num_row(), -1)
        if is_quantile and name == "predictions" and RELEASE < (3, 4):
            theirs = np.sort(theirs)  # As the export's warning says to.
        error = np.abs(theirs.ravel() - ours).max()
        if not error <= 1e-5 * np.abs(ours).max():
            found.append(f"{name} differ by {error:.3g}")
    leaves = expected["leaves"]
    if leaves is not None and model.predict(rows, pred_leaf=True).ravel().tolist() != leaves:
        found.append("leaves differ")
    return found


def main() -> None:
    folders = sorted(path.parent for path in Path(sys.argv[1]).rglob("expected.json"))
    failures = [f"{folder}: {fault}" for folder in folders for fault in faults(folder)]
    print(f"{len(folders)} models in XGBoost {xgboost.__version__}: {len(failures)} failures")
    if failures or not folders:
        sys.exit("\n".join(failures) or "no exported models were found")


if __name__ == "__main__":
    main()
