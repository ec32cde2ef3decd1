"""Times every objective and metric, and some jobs of other shapes, beside XGBoost.

    python sweep.py --device cuda|cpu [--tables small large] [--only auc] -- ENGINE_BENCHMARK...

Prints a Markdown table. Each time is that of a whole training on four fifths of a table, in a warm
process. XGBoost is handed a float32 matrix, with codes in place of text. An objective's case
watches nothing; a metric's has both sides measure the last fifth in every round. The loss is the
case's metric on that fifth, and XGBoost computes it from each side's raw scores.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import xgboost as xgb

from sweep_tables import CLASSES, GROUP_ROWS, Shape, Table, generate
from workloads import Array

# Beyond so many, the rarest texts of a column share a code, as they do in gbdt by default.
CATEGORIES = 4096


@dataclass(frozen=True)
class Case:
    objective: str
    label: str
    metric: str
    watches: bool = False
    parameters: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"`{self.objective}`" + (f", watching `{self.metric}`" if self.watches else "")

    def ranks(self) -> bool:
        return self.objective.startswith("rank:")


OBJECTIVES = {
    case.objective: case
    for case in (
        Case("reg:squarederror", "real", "rmse"),
        Case("reg:squaredlogerror", "positive", "rmsle"),
        Case("reg:pseudohubererror", "real", "mphe"),
        Case("reg:absoluteerror", "real", "mae"),
        Case("reg:quantileerror", "real", "quantile", parameters={"quantile_alpha": 0.9}),
        Case("reg:logistic", "flag", "rmse"),
        Case("binary:logistic", "flag", "logloss"),
        Case("multi:softprob", "class", "mlogloss", parameters={"num_class": CLASSES}),
        Case("count:poisson", "count", "poisson-nloglik"),
        Case("reg:gamma", "positive", "gamma-deviance"),
        Case("reg:tweedie", "count", "tweedie-nloglik@1.5"),
        Case("survival:cox", "time", "cox-nloglik"),
        Case("survival:aft", "lower", "aft-nloglik"),
        Case("rank:pairwise", "grade", "ndcg@32"),
        Case("rank:ndcg", "grade", "ndcg@32"),
        Case("rank:map", "flag", "map@32"),
    )
}
OTHER_METRICS = {
    "reg:gamma": ("mape", "gamma-nloglik"),
    "binary:logistic": ("error", "auc", "aucpr"),
    "multi:softprob": ("merror", "auc"),
    "survival:aft": ("interval-regression-accuracy",),
    "rank:map": ("pre@10",),
}
SWEEP = [
    *OBJECTIVES.values(),
    *{case.metric: replace(case, watches=True) for case in reversed(OBJECTIVES.values())}.values(),
    *(
        replace(OBJECTIVES[objective], metric=metric, watches=True)
        for objective, metrics in OTHER_METRICS.items()
        for metric in metrics
    ),
]
DEEP = {"max_depth": 8}
TABLES = {
    "small": (Shape(100_000, 28), SWEEP),
    "large": (Shape(5_000_000, 28), SWEEP),
    "survival": (Shape(2_500_000, 30), [OBJECTIVES["survival:aft"]]),
    "search": (Shape(2_500_000, 136), [replace(OBJECTIVES["rank:ndcg"], parameters=DEEP)]),
    "clicks": (
        Shape(12_500_000, 13, 26),
        [replace(OBJECTIVES["binary:logistic"], parameters=DEEP)],
    ),
}


def parameters(case: Case) -> dict[str, Any]:
    """Those that both sides know by one name."""
    common = {"objective": case.objective, "eval_metric": case.metric, "max_depth": 6, "eta": 0.1}
    return common | case.parameters


def run_gbdt(
    table: Table, cut: int, cases: list[Case], args: argparse.Namespace
) -> list[tuple[dict[str, float], Array]]:
    """Each case's times, and its raw scores of the rows from `cut` on."""

    def described(case: Case) -> dict[str, object]:
        own = {"label": case.label, "features": table.feature_names(), "rounds": args.rounds}
        own |= {"group": "query"} if case.ranks() else {}
        own |= {"label": "lower", "event": "event"} if case.label in ("time", "lower") else {}
        shared = {name: value for name, value in parameters(case).items() if name != "num_class"}
        return {"parameters": shared | own, "watches": case.watches}

    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), table.arrow()
        for part, own in (("train", rows.slice(0, cut)), ("test", rows.slice(cut))):
            path = folder / f"table.{part}.parquet"
            pq.write_table(
                own, path, use_dictionary=False, compression="none", write_statistics=False
            )
        (folder / "cases.json").write_text(json.dumps([described(case) for case in cases]))
        command = [*args.command, name, "table", f"--cases={folder / 'cases.json'}"]
        command += [f"--device={args.device}", f"--repeats={args.repeats}"]
        lines = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()
        return [
            (json.loads(line), np.fromfile(folder / f"table.{position}.f64"))
            for position, line in enumerate(lines)
        ]


class Peer:
    """XGBoost, on one table."""

    def __init__(self, table: Table, cut: int, device: str) -> None:
        self.table, self.device = table, device
        self.x = np.ascontiguousarray(np.array(table.features, dtype=np.float32).T)
        codes = self.x[:, table.shape.numbers :]
        np.minimum(codes, CATEGORIES - 1, out=codes)
        self.train_rows, self.test_rows = slice(cut), slice(cut, None)

    def targets(self, case: Case, rows: slice) -> dict[str, Any]:
        labels = {name: values[rows] for name, values in self.table.labels.items()}
        if case.label == "lower":
            return {"label_lower_bound": labels["lower"], "label_upper_bound": labels["upper"]}
        return {"label": labels[case.label]} | ({"qid": labels["query"]} if case.ranks() else {})

    def matrix(self, case: Case, rows: slice, **more: object) -> xgb.QuantileDMatrix:
        x, shape = self.x[rows], self.table.shape
        if self.device == "cuda":
            import cupy

            x = cupy.asarray(x)
        kinds = {"feature_types": ["q"] * shape.numbers + ["c"] * shape.texts}
        return xgb.QuantileDMatrix(
            x, enable_categorical=True, **kinds, **self.targets(case, rows), **more
        )

    def train(self, case: Case, rows: slice, test_rows: slice, rounds: int) -> xgb.Booster:
        matrix = self.matrix(case, rows)
        watched = [(self.matrix(case, test_rows, ref=matrix), "test")] if case.watches else []
        settings = parameters(case) | {"device": self.device}
        return xgb.train(settings, matrix, rounds, evals=watched, verbose_eval=False)

    def run(self, case: Case, rounds: int, repeats: int) -> tuple[float, Array]:
        """The median of the seconds that `case` takes, and its raw scores of the test rows."""
        self.train(case, slice(2000), slice(2000), 2)
        seconds = []
        for _ in range(repeats):
            start = time.perf_counter()
            model = self.train(case, self.train_rows, self.test_rows, rounds)
            seconds.append(time.perf_counter() - start)
        model.set_param("device", "cpu")
        scores = model.inplace_predict(self.x[self.test_rows], predict_type="margin")
        return float(np.median(seconds)), scores

    def loss(self, case: Case, scores: Array) -> float:
        """The metric of a model without trees, whose margins start at `scores`."""
        rows = len(self.x[self.test_rows])
        margins = scores.reshape(rows, -1)
        matrix = xgb.DMatrix(
            np.zeros((rows, 1)), base_margin=margins, **self.targets(case, self.test_rows)
        )
        return float(xgb.Booster(parameters(case), [matrix]).eval(matrix).rpartition(":")[2])


def measure(name: str, args: argparse.Namespace) -> Iterator[str]:
    shape, cases = TABLES[name]
    cases = [case for case in cases if not args.only or any(it in str(case) for it in args.only)]
    if not cases:
        return
    table = generate(replace(shape, rows=int(shape.rows * args.scale)))
    cut = table.shape.rows * 4 // 5 // GROUP_ROWS * GROUP_ROWS
    peer = Peer(table, cut, args.device)
    for case, (ours, scores) in zip(cases, run_gbdt(table, cut, cases, args), strict=True):
        seconds, theirs = peer.run(case, args.rounds, args.repeats)
        own = f"{ours['seconds'] - ours['boost_s']:.3f} + {ours['boost_s']:.3f}"
        losses = f"{peer.loss(case, scores):.5g} | {peer.loss(case, theirs):.5g}"
        times = f"{own} | {seconds:.3f} | {seconds / ours['seconds']:.1f}"
        yield f"| {name} | {case} | {times} | {losses} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", nargs="+")
    parser.add_argument("--device", choices=("cuda", "cpu"), required=True)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--only", nargs="+", help="the cases whose names have one of these texts")
    parser.add_argument("--scale", type=float, default=1.0, help="a factor on the tables' rows")
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print("| table | case | gbdt, s | XGBoost, s | times as fast | loss, gbdt | XGBoost |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name in args.tables:
        for line in measure(name, args):
            print(line, flush=True)


if __name__ == "__main__":
    main()
