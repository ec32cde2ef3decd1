"""Writes rows.csv and figures.jsonl, which sql/tests/sql/evaluation.rs holds the functions to.

Each line of figures.jsonl has a small XGBoost model, whose few leaves make many ties, and queries
with their results. Those are scikit-learn's; XGBoost's for the metrics that only it has; and plain
definitions for the rest.

    pip install scikit-learn xgboost pandas && python sql/tests/evaluation/make_figures.py
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xgboost as xgb
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

type Row = list[Any]
type Query = tuple[str, list[Row]]

FOLDER = Path(__file__).parent
ROWS = 240
LEVELS = {"p10": 0.1, "p50": 0.5, "p90": 0.9}
THRESHOLD = 0.35


def make_rows() -> pd.DataFrame:
    random = np.random.default_rng(7)
    a, b = random.integers(0, 8, (2, ROWS))
    signal = (a - 3.5) / 3 - (b % 3) / 2 + random.normal(0.5, 0.8, ROWS)
    query = np.arange(ROWS) // 15
    columns = {
        "a": a,
        "b": b,
        "segment": query % 2,
        "query": query,
        "w": random.integers(1, 30, ROWS) / 10,
        "query_w": query % 3 + 0.5,
        "flag": (signal > 0.3).astype(int),
        "grade": np.digitize(signal, [-0.5, 0.7]),
        "amount": np.round(np.exp(signal / 2) + 0.05, 1),
        "claims": random.poisson(np.exp(signal / 2)),
        "seen": (random.random(ROWS) < 0.7).astype(int),
    }
    return pd.DataFrame(columns)


@dataclass
class Scored:
    """Some rows, with a model's predictions and the name of a column of weights, or None."""

    booster: xgb.Booster
    rows: pd.DataFrame
    label: str
    weight: str | None

    def __post_init__(self) -> None:
        self.y: Any = self.rows[self.label].to_numpy()
        self.w: Any = self.rows[self.weight].to_numpy() if self.weight else np.ones(len(self.y))
        self.p: Any = self.booster.predict(matrix(self.rows, self.label)).astype(float)

    def by(self, column: str) -> Iterator[tuple[Any, "Scored"]]:
        for value, rows in self.rows.groupby(column):
            yield value, Scored(self.booster, rows, self.label, self.weight)

    def of(self, metric: Callable[..., Any], predictions: object = None, **more: object) -> float:
        given = self.p if predictions is None else predictions
        return float(metric(self.y, given, sample_weight=self.w, **more))

    def mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.w))

    def xgboost(self, metric: str, censored_negative: bool = False) -> float:
        data = matrix(self.rows, self.label, censored_negative)
        data.set_weight(self.w)
        booster = xgb.Booster({"eval_metric": metric}, model_file=self.booster.save_raw())
        booster.set_param("eval_metric", metric)
        return float(booster.eval(data).rsplit(":", 1)[1])


def matrix(rows: pd.DataFrame, label: str, censored_negative: bool = False) -> xgb.DMatrix:
    y, seen = rows[label], rows["seen"] == 1
    return xgb.DMatrix(
        rows[["a", "b"]].astype(float),
        label=y.where(seen, -y) if censored_negative else y,
        label_lower_bound=y,
        label_upper_bound=y.astype(float).where(seen, np.inf),
    )


def named(output: str | None, values: dict[str, float]) -> list[Row]:
    return [[output, metric, value] for metric, value in values.items()]


def binary(s: Scored) -> list[Row]:
    chosen = s.p >= THRESHOLD
    values = {
        "logloss": s.of(sk.log_loss),
        "auc": s.of(sk.roc_auc_score),
        "aucpr": s.xgboost("aucpr"),
        "error": s.of(sk.zero_one_loss, chosen),
        "average_precision": s.of(sk.average_precision_score),
        "brier": s.of(sk.brier_score_loss),
        "accuracy": s.of(sk.accuracy_score, chosen),
        "precision": s.of(sk.precision_score, chosen),
        "recall": s.of(sk.recall_score, chosen),
        "f1": s.of(sk.f1_score, chosen),
    }
    return named("1", values)


def multiclass(s: Scored) -> list[Row]:
    chosen, p = s.p.argmax(axis=1), s.p / s.p.sum(axis=1, keepdims=True)

    def each(name: str, metric: Callable[..., Any], of: object, **more: str) -> list[Row]:
        values = metric(s.y, of, sample_weight=s.w, **{**more, "average": None})
        overall = s.of(metric, of, **{"average": "macro", **more})
        return [[None, name, overall], *([str(k), name, v] for k, v in enumerate(values))]

    return [
        [None, "mlogloss", s.of(sk.log_loss, p)],
        *each("auc", sk.roc_auc_score, p, multi_class="ovr", average="weighted"),
        [None, "merror", s.of(sk.zero_one_loss, chosen)],
        [None, "accuracy", s.of(sk.accuracy_score, chosen)],
        *each("precision", sk.precision_score, chosen),
        *each("recall", sk.recall_score, chosen),
        *each("f1", sk.f1_score, chosen),
        *each("average_precision", sk.average_precision_score, p),
        [None, "brier", s.of(sk.brier_score_loss, p)],
    ]


def regression(own: Callable[[Scored], dict[str, float]]) -> Callable[[Scored], list[Row]]:
    def figures(s: Scored) -> list[Row]:
        shared = {
            "rmse": s.of(sk.root_mean_squared_error),
            "mae": s.of(sk.mean_absolute_error),
            "r2": s.of(sk.r2_score),
            "bias": s.mean(s.p - s.y),
        }
        return named(s.label, own(s) | shared)

    return figures


def relative(s: Scored) -> dict[str, float]:
    return {
        "mape": s.of(sk.mean_absolute_percentage_error),
        "rmsle": s.of(sk.root_mean_squared_log_error),
    }


def poisson(s: Scored) -> dict[str, float]:
    return {
        "poisson-nloglik": s.xgboost("poisson-nloglik"),
        "poisson-deviance": s.of(sk.mean_poisson_deviance),
    }


def gamma(s: Scored) -> dict[str, float]:
    return {"gamma-deviance": s.of(sk.mean_gamma_deviance)}


def tweedie(s: Scored) -> dict[str, float]:
    return {
        "tweedie-nloglik@1.25": s.xgboost("tweedie-nloglik@1.25"),
        "tweedie-deviance": s.of(sk.mean_tweedie_deviance, power=1.25),
    }


def quantiles(s: Scored) -> list[Row]:
    p = dict(zip(LEVELS, np.sort(s.p).T, strict=True))
    losses = {name: s.of(sk.mean_pinball_loss, p[name], alpha=LEVELS[name]) for name in LEVELS}
    return [
        [None, "quantile", np.mean(list(losses.values()))],
        *([name, "quantile", loss] for name, loss in losses.items()),
        *([name, "coverage", s.mean(s.y <= p[name])] for name in LEVELS),
    ]


def concordance(s: Scored, sign: int) -> float:
    seen, risk = s.rows["seen"].to_numpy() == 1, sign * s.p
    first = seen[:, None] & ((s.y[:, None] < s.y) | (s.y[:, None] == s.y) & ~seen)
    credit = (risk[:, None] > risk) + (risk[:, None] == risk) / 2
    return float(np.average(credit, weights=first * np.outer(s.w, s.w)))


def cox(s: Scored) -> list[Row]:
    at_risk = (s.y[:, None] <= s.y) @ (s.w * s.p)
    loss = np.average(np.log(at_risk / s.p), weights=s.w * s.rows["seen"])
    return named(s.label, {"cox-nloglik": float(loss), "concordance": concordance(s, 1)})


def aft(s: Scored) -> list[Row]:
    values = {"aft-nloglik": s.xgboost("aft-nloglik"), "concordance": concordance(s, -1)}
    return named(s.label, values)


def over_queries(s: Scored, metric: Callable[[Scored], float]) -> float:
    queries = [query for _, query in s.by("query")]
    assert all(query.y.any() for query in queries), "the libraries differ on such a query"
    return float(np.average([metric(q) for q in queries], weights=[q.w[0] for q in queries]))


def ndcg(s: Scored, top: int | None) -> float:
    return over_queries(s, lambda q: sk.ndcg_score([2**q.y - 1], [q.p], k=top))


def graded(s: Scored) -> list[Row]:
    return named(s.label, {"ndcg": ndcg(s, None), "ndcg@10": ndcg(s, 10)})


def relevant(s: Scored) -> list[Row]:
    mean_precision = over_queries(s, lambda q: sk.average_precision_score(q.y, q.p))
    return named(s.label, {"map": mean_precision, "ndcg@3": ndcg(s, 3)})


def class_tables(s: Scored, arguments: str) -> Iterator[Query]:
    is_binary = s.p.ndim == 1
    chosen = (s.p >= THRESHOLD).astype(int) if is_binary else s.p.argmax(axis=1)
    counts = sk.confusion_matrix(s.y, chosen)
    weights = sk.confusion_matrix(s.y, chosen, sample_weight=s.w)
    cells = [[*pair, counts[pair], weights[pair]] for pair in np.ndindex(counts.shape)]
    threshold = f", threshold => {THRESHOLD}" if is_binary else ""
    yield f"SELECT * FROM gbdt_confusion({arguments}{threshold})", cells

    classes = {1: s.p} if is_binary else dict(enumerate(s.p.T))
    curves: list[Row] = []
    for k, p in classes.items():
        fpr, tpr, cuts = sk.roc_curve(s.y == k, p, sample_weight=s.w, drop_intermediate=False)
        precision = sk.precision_recall_curve(s.y == k, p, sample_weight=s.w)[0][-2::-1]
        weights = np.ones(len(p)) if s.w is None else s.w
        own, other = weights[s.y == k].sum(), weights[s.y != k].sum()
        counts = [tpr * own, fpr * other, (1 - tpr) * own, (1 - fpr) * other]
        points = zip(["inf", *cuts[1:]], tpr, fpr, [None, *precision], *counts, strict=True)
        curves += [[k, *point] for point in points]
    yield f"SELECT * FROM gbdt_roc({arguments})", curves

    # scikit-learn's calibration takes no weights.
    for strategy in () if s.weight else ("uniform", "quantile"):
        buckets: list[Row] = []
        for k, p in classes.items():
            observed, predicted = calibration_curve(s.y == k, p, n_bins=7, strategy=strategy)
            buckets += [[str(k), *pair] for pair in zip(predicted, observed, strict=True)]
        call = f"gbdt_calibration({arguments}, buckets => 7, strategy => '{strategy}')"
        yield f"SELECT output, predicted, observed FROM {call}", buckets


def calibration(s: Scored, arguments: str) -> Query:
    buckets: list[Row] = []
    outputs = dict(zip(LEVELS, np.sort(s.p).T, strict=True)) if s.p.ndim > 1 else {s.label: s.p}
    for name, p in outputs.items():
        edges = np.quantile(p, np.linspace(0, 1, 5))
        places = np.searchsorted(edges[1:-1], p)
        for at in np.unique(places):
            y, w = s.y[places == at], s.w[places == at]
            observed = np.average(y, weights=w)
            if name in LEVELS:
                observed = np.quantile(y, LEVELS[name], weights=w, method="inverted_cdf")
            predicted = np.average(p[places == at], weights=w)
            buckets.append([name, at + 1, *edges[at : at + 2], len(y), predicted, observed])
    return f"SELECT * FROM gbdt_calibration({arguments}, buckets => 4)", buckets


@dataclass
class Case:
    label: str
    parameters: dict[str, Any]
    figures: Callable[[Scored], list[Row]]
    arguments: str = ""
    # Otherwise the figures are those of the usual metrics.
    names_metrics: bool = False


CASES = {
    "binary:logistic": Case("flag", {}, binary, f", threshold => {THRESHOLD}"),
    "multi:softprob": Case("grade", {"num_class": 3}, multiclass, names_metrics=True),
    "reg:squarederror": Case("amount", {}, regression(relative), names_metrics=True),
    "count:poisson": Case("claims", {}, regression(poisson)),
    "reg:gamma": Case("amount", {}, regression(gamma)),
    "reg:tweedie": Case("claims", {"tweedie_variance_power": 1.25}, regression(tweedie)),
    "reg:quantileerror": Case("amount", {"quantile_alpha": list(LEVELS.values())}, quantiles),
    "survival:cox": Case("amount", {}, cox, ", event => seen"),
    "survival:aft": Case("amount", {}, aft, ", event => seen"),
    "rank:ndcg": Case("grade", {}, graded, ", qid => query"),
    "rank:map": Case("flag", {}, relevant, ", qid => query", names_metrics=True),
}


def queries(objective: str, case: Case, s: Scored) -> Iterator[Query]:
    arguments = f"'m', judged, weight => {s.weight or 1}"
    whole, call = case.figures(s), f"gbdt_evaluate({arguments}{case.arguments}"
    if case.names_metrics:
        call += f", metrics => {list(dict.fromkeys(row[1] for row in whole))}"
    yield f"SELECT output, metric, value FROM {call})", whole
    if s.weight:
        parts = [
            [at, len(part.y), *row] for at, part in s.by("segment") for row in case.figures(part)
        ]
        yield f"SELECT segment, rows, output, metric, value FROM {call}, by => segment)", parts
    if objective.startswith(("binary", "multi")):
        yield from class_tables(s, arguments)
    elif objective in ("count:poisson", "reg:quantileerror"):
        yield calibration(s, arguments)


def plain(value: object) -> object:
    value = value.item() if isinstance(value, np.generic | np.ndarray) else value
    return float(f"{value:.8g}") if isinstance(value, float) else value


def main() -> None:
    rows, lines = make_rows(), []
    for objective, case in CASES.items():
        data, ranks = matrix(rows, case.label, objective == "survival:cox"), "rank" in objective
        if ranks:
            data.set_info(qid=rows["query"])
        parameters = {"objective": objective, "max_depth": 2, "eta": 0.7, **case.parameters}
        booster = xgb.train(parameters, data, num_boost_round=2)
        checks = [
            {"sql": sql, "rows": [[plain(value) for value in row] for row in results]}
            for weight in (None, "query_w" if ranks else "w")
            for sql, results in queries(objective, case, Scored(booster, rows, case.label, weight))
        ]
        model = booster.save_raw("json").decode()
        line = {"label": case.label, "queries": checks, "model": model}
        lines.append(json.dumps(line, separators=(",", ":")) + "\n")
    rows.to_csv(FOLDER / "rows.csv", index=False)
    (FOLDER / "figures.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    main()
