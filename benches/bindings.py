"""Times the Python package beside the engine and XGBoost's package, and prints a Markdown table.

    ENGINE_BENCHMARK DATA NAME... --device cuda|cpu --jobs train predict > engine.jsonl
    python bindings.py DATA NAME... --device cuda|cpu --engine engine.jsonl

Both packages start from the same pandas frame or NumPy matrix, and their conversions are counted.
Text is categorical in the frame, as XGBoost requires; a table with text has no matrix. With CUDA,
they also start from a CuPy matrix, whose predictions stay on the GPU. XGBoost trains only once.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import arrow_gbdt as gbdt
import numpy as np
import pandas as pd
import xgboost as xgb

from peers import timed
from runs import Run, add_options, runs
from workloads import Array

ROW_CALLS = 2000


def finished[T](rows: pd.DataFrame | Array, result: T) -> T:
    """`result`, once the GPU that holds `rows` has done its work."""
    if hasattr(rows, "__cuda_array_interface__"):
        import cupy

        cupy.cuda.Device().synchronize()
    return result


def compare(run: Run, rows: pd.DataFrame | Array, y: Array) -> dict[str, tuple[float, float]]:
    """The seconds of each job, for gbdt and for XGBoost."""
    given: dict[str, Any] = run.parameters() | {"device": run.device}

    def train_ours(count: int | None = None) -> gbdt.Model:
        own = {name: it for name, it in given.items() if name != "num_class"}
        return gbdt.train(rows[:count], y[:count], rounds=run.rounds, progress=False, **own)

    def train_theirs(count: int | None = None) -> xgb.Booster:
        matrix = xgb.QuantileDMatrix(rows[:count], y[:count], enable_categorical=True)
        return xgb.train(given, matrix, 2 if count else run.rounds)

    train_ours(2000).predict(rows, device=run.device)
    train_theirs(2000).inplace_predict(rows[:2000])
    ours, model = timed(train_ours, run.repeats)
    theirs, booster = timed(train_theirs, 1)
    # Each prepares its trees on their first use, which the engine's benchmark leaves out too.
    model.predict(rows[:10], device=run.device)
    booster.inplace_predict(rows[:10])
    predicting = (
        timed(lambda: finished(rows, model.predict(rows, device=run.device)), run.repeats)[0],
        timed(lambda: finished(rows, booster.inplace_predict(rows)), run.repeats)[0],
    )
    seconds = {"train": (ours, theirs), "predict": predicting}
    if isinstance(rows, pd.DataFrame):
        some, first = rows[:ROW_CALLS].to_dict("records"), rows[:1]
        seconds["one row"] = (
            timed(lambda: [model.predict(row) for row in some], 3)[0] / len(some),
            timed(lambda: booster.inplace_predict(first), 21)[0],
        )
    return seconds


def lines(run: Run, engine: dict[str, float]) -> Iterator[str]:
    frame = pd.read_parquet(run.file("train"))
    y = frame.pop("y").to_numpy()
    texts = [name for name in frame.columns if frame[name].dtype == "str"]
    inputs: dict[str, Any] = {"pandas": frame.astype(dict.fromkeys(texts, "category"))}
    if not texts:
        inputs["NumPy"] = np.ascontiguousarray(frame)
        if run.device == "cuda":
            import cupy

            inputs["CuPy"] = cupy.asarray(inputs["NumPy"])
    alone = {"train": engine["prepare_s"] + engine["boost_s"], "predict": engine["predict_s"]}
    for kind, rows in inputs.items():
        for job, (ours, theirs) in compare(run, rows, y).items():
            beside = f"{ours / alone[job]:.2f}" if job in alone else ""
            yield f"| {run.name} | {kind} | {job} | {ours:.3g} | {beside} | {theirs:.3g} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    parser.add_argument("--engine", type=Path, required=True, help="the engine's JSON lines")
    args = parser.parse_args()
    engine = {it["workload"]: it for it in map(json.loads, args.engine.read_text().splitlines())}
    print("| workload | input | job | gbdt, s | times the engine's | XGBoost, s |")
    print("|---|---|---|--:|--:|--:|")
    for run in runs(args):
        for line in lines(run, engine[run.name]):
            print(line, flush=True)


if __name__ == "__main__":
    main()
