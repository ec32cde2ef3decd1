"""Times the peers on the workloads, each by its fastest route, and prints one JSON line a result.

    python peers.py DATA_DIR NAME... --device cuda|cpu [--peer xgboost|lightgbm|catboost|falcata]
                    [--models DIR] [--jobs train shap] [--rounds 50] [--set max_depth=6]

Reads DATA_DIR/NAME.{train,test}.parquet (see workloads.py). Every time runs from data in host
memory to a result in host memory, in a warm process. Turning Arrow into the peer's own matrix
is left out, in the peer's favour; the upload and the quantisation are counted.
--models saves XGBoost's models, so that prediction and SHAP are compared on the same trees.
`--set resident=...` trains XGBoost from an ExtMemQuantileDMatrix, with that share on the card.
`train_mib` is what training adds to the resident memory, at its peak; use one repeat for it.
Without the job `train`, the model is trained once and that time is not reported.
"""

import argparse
import importlib
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from sklearn.metrics import log_loss

from memory import peak_bytes, reset_peak
from runs import SHAP_ROWS, Figures, Run, add_options, runs
from workloads import Array, Parameters

PEERS = ("xgboost", "lightgbm", "catboost", "falcata")
JOBS = ("train", "predict", "shap", "interactions")
INTERACTION_ROWS = {"cuda": 10_000, "cpu": 100}
INTERACTION_MAX_FEATURES = 100
PAGES = 16
LIGHTGBM_OBJECTIVES = {"binary:logistic": "binary", "multi:softprob": "multiclass"}


@dataclass(frozen=True)
class Data:
    """A workload as row-major matrices, with categories as their ranks in sorted order."""

    x: Array
    y: Array
    test_x: Array
    test_y: Array
    features: list[str]
    categorical: list[int]


def load(run: Run) -> Data:
    parts = [pq.read_table(run.file(part)) for part in ("train", "test")]
    table, cut = pa.concat_tables(parts), parts[0].num_rows
    features = table.drop_columns("y")
    text = [j for j, t in enumerate(features.schema.types) if t in (pa.string(), pa.large_string())]
    columns = np.empty((features.num_columns, features.num_rows), np.float32)
    for j, column in enumerate(features.columns):
        numbers = pc.index_in(column, column.unique().sort()) if j in text else column
        columns[j] = numbers.to_numpy()
    x, y = np.ascontiguousarray(columns.T), table["y"].to_numpy()
    return Data(x[:cut], y[:cut], x[cut:], y[cut:], features.column_names, text)


def timed[T](job: Callable[[], T], repeats: int) -> tuple[float, T]:
    """(the median of the seconds that `job` takes, its result)."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - start)
    return round(statistics.median(seconds), 6), result


def run_xgboost(run: Run, data: Data, jobs: list[str], models: Path | None) -> Figures:
    import xgboost as xgb

    place: Callable[[Array], object] = np.asarray
    back: Callable[[object], Array] = np.asarray
    if run.device == "cuda":
        import cupy

        place, back = cupy.asarray, cupy.asnumpy
    x, y = data.x, data.y
    params = run.parameters() | {"device": run.device}
    types = ["c" if j in data.categorical else "q" for j in range(x.shape[1])]
    kinds = {"feature_types": types, "enable_categorical": True}

    def quantise(rows: int) -> xgb.QuantileDMatrix:
        return xgb.QuantileDMatrix(place(x[:rows]), y[:rows], max_bin=params["max_bin"], **kinds)

    def explain(booster: xgb.Booster, rows: int, **kind: bool) -> object:
        return booster.predict(xgb.DMatrix(place(x[:rows]), **kinds), **kind)

    def paged() -> xgb.DMatrix:
        """By default, XGBoost would join pages as small as these into one."""

        class Pages(xgb.DataIter):  # type: ignore[misc]
            def reset(self) -> None:
                self.left = list(zip(*(np.array_split(a, PAGES) for a in (x, y)), strict=True))

            def next(self, give: Callable[..., None]) -> bool:
                if not self.left:
                    return False
                rows, labels = self.left.pop(0)
                give(data=place(rows), label=labels)
                return True

        pages = Pages(on_host=True, min_cache_page_bytes=0)
        pages.reset()
        on_host = 1 - float(run.overrides["resident"])
        return xgb.ExtMemQuantileDMatrix(pages, max_bin=params["max_bin"], cache_host_ratio=on_host)

    is_paged = params.pop("resident", None) is not None
    if is_paged:
        xgb.set_config(use_cuda_async_pool=True)
    explain(xgb.train(params, quantise(2000), 2), 10, pred_contribs=True)

    repeats = run.repeats if "train" in jobs else 1
    before = reset_peak()
    prepare, matrix = timed(paged if is_paged else lambda: quantise(len(x)), repeats)
    boost, model = timed(lambda: xgb.train(params, matrix, run.rounds), repeats)
    peak = peak_bytes()

    def predict(rows: Array) -> Array:
        return back(model.inplace_predict(place(rows)))

    figures: Figures = {"version": xgb.__version__}
    held_out = predict(data.test_x)  # Also warms up the predictor.
    if "train" in jobs:
        figures |= {"prepare_s": prepare, "boost_s": boost}
        if before and peak:
            figures["train_mib"] = (peak - before) >> 20
        if "objective" not in run.overrides:
            figures["test_logloss"] = log_loss(data.test_y, held_out)
    if "predict" in jobs:
        figures["predict_s"] = timed(lambda: predict(x), run.repeats)[0]
    if "shap" in jobs:
        figures["shap_rows"] = n = min(SHAP_ROWS[run.device], len(x))
        figures["shap_s"] = timed(lambda: explain(model, n, pred_contribs=True), run.repeats)[0]
    if "interactions" in jobs and x.shape[1] <= INTERACTION_MAX_FEATURES:
        figures["interaction_rows"] = n = min(INTERACTION_ROWS[run.device], len(x))
        seconds, _ = timed(lambda: explain(model, n, pred_interactions=True), run.repeats)
        figures["interactions_s"] = seconds
    if models:
        models.mkdir(parents=True, exist_ok=True)
        model.feature_names = data.features
        model.save_model(models / f"{run.name}.ubj")
    return figures


def lightgbm_parameters(run: Run) -> Parameters:
    """The nearest to XGBoost's trees. LightGBM knows the other names as aliases of its own."""
    params = run.parameters()
    objective = str(params["objective"])
    params["objective"] = LIGHTGBM_OBJECTIVES.get(objective, objective)
    params["max_bin"] = int(params["max_bin"]) - 1
    if "alpha" in params:
        params["lambda_l1"] = params.pop("alpha")
    if "gamma" in params:
        params["min_gain_to_split"] = params.pop("gamma")
    params.setdefault("bagging_freq", int("subsample" in params))
    leaves = params.pop("max_leaves", 2 ** int(params["max_depth"]))
    return params | {"num_leaves": leaves, "min_data_in_leaf": 1, "verbose": -1}


def run_lightgbm(run: Run, data: Data, package: str) -> Figures:
    """`package` is LightGBM, or its fork Falcata."""
    lgb, params = importlib.import_module(package), lightgbm_parameters(run)
    if run.device == "cuda":
        params = {"device_type": "cuda", "quant_mode": "stochastic"} | params

    def quantise(rows: int) -> object:
        x, y = data.x[:rows], data.y[:rows]
        return lgb.Dataset(
            x, y, categorical_feature=data.categorical, params=params, free_raw_data=False
        ).construct()

    lgb.train(params, quantise(2000), 2)
    prepare, matrix = timed(lambda: quantise(len(data.y)), run.repeats)
    boost, model = timed(lambda: lgb.train(params, matrix, run.rounds), run.repeats)
    figures: Figures = {"version": lgb.__version__, "prepare_s": prepare, "boost_s": boost}
    if "objective" not in run.overrides:
        figures["test_logloss"] = log_loss(data.test_y, model.predict(data.test_x))
    return figures


def run_catboost(run: Run, data: Data) -> Figures:
    """With its own symmetric trees, which are its fastest, and one column for each category."""
    import catboost
    import pandas as pd

    given = run.parameters()
    params = {
        "loss_function": "MultiClass" if "num_class" in given else "Logloss",
        "task_type": "GPU" if run.device == "cuda" else "CPU",
        "depth": given["max_depth"],
        "learning_rate": given["eta"],
        "l2_leaf_reg": given["lambda"],
        "thread_count": given.get("nthread", -1),
        "boosting_type": "Plain",
        "bootstrap_type": "No",
        "leaf_estimation_iterations": 1,
        "random_strength": 0,
        "one_hot_max_size": 255,
        "allow_writing_files": False,
        "verbose": False,
    }

    def frame(x: Array) -> object:
        codes = dict.fromkeys(data.categorical, np.int32)
        return pd.DataFrame(x).astype(codes) if codes else np.asfortranarray(x)

    def quantise(x: object, y: Array) -> object:
        pool = catboost.Pool(x, y, cat_features=data.categorical)
        pool.quantize(border_count=int(given["max_bin"]) - 2)
        return pool

    def train(pool: object, rounds: int) -> catboost.CatBoost:
        return catboost.CatBoost(params | {"iterations": rounds}).fit(pool)

    train(quantise(frame(data.x[:2000]), data.y[:2000]), 2)
    x = frame(data.x)
    prepare, pool = timed(lambda: quantise(x, data.y), run.repeats)
    boost, model = timed(lambda: train(pool, run.rounds), run.repeats)
    chances = model.predict(frame(data.test_x), prediction_type="Probability")
    figures: Figures = {"version": catboost.__version__, "prepare_s": prepare, "boost_s": boost}
    return figures | {"test_logloss": log_loss(data.test_y, chances)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    parser.add_argument("--peer", choices=PEERS, default="xgboost")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS, help="default: all")
    parser.add_argument("--models", type=Path)
    args = parser.parse_args()
    if args.peer == "lightgbm" and args.device == "cuda":
        parser.error("LightGBM's wheel has no CUDA build")
    if args.peer != "xgboost" and "train" not in args.jobs:
        parser.error(f"only the training of {args.peer} is timed: add `train` to --jobs")
    for run in runs(args):
        data = load(run)
        if args.peer == "xgboost":
            figures = run_xgboost(run, data, args.jobs, args.models)
        elif args.peer == "catboost":
            figures = run_catboost(run, data)
        else:
            figures = run_lightgbm(run, data, args.peer)
        run.report(args.peer, len(data.y), figures)


if __name__ == "__main__":
    main()
