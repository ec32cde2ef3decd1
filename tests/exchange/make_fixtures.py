"""Trains small models in XGBoost or LightGBM, and records how that library scores them.

    python tests/exchange/make_fixtures.py xgboost
    python tests/exchange/make_fixtures.py lightgbm

Each run writes the folder fixtures/LIBRARY-VERSION for the version that is installed, so use an
environment for each version. XGBoost 3.1 to 3.3 need pandas 2; XGBoost before 1.6 and LightGBM 2
need NumPy 1.23 and pandas 1. In cases.jsonl a line has a model's
file, the options to import it with, and either some rows with their leaves and scores, or words
that the refusal must have. The Rust tests in tests/engine/import.rs read them.
"""

import importlib
import json
import re
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Json = dict[str, Any]

ROWS = 600
NUMBERS = ["a", "b", "c"]
TOWNS = ["Bergen", "Oslo", "a longer name, with a comma", "Voss", "Alta"]


def training_data() -> tuple[pd.DataFrame, Floats]:
    """`a` has no missing value, `b` has some, and `c` has those and many zeros."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(ROWS, 3)).round(3), columns=NUMBERS)
    frame.loc[rng.random(ROWS) < 0.3, "c"] = 0.0
    frame["code"] = rng.choice([0.0, 1.0, 2.0, 5.0, 33.0, 70.0], ROWS)
    frame["town"] = pd.Categorical(rng.choice(TOWNS, ROWS))
    frame["size"] = pd.Categorical(rng.choice([-4, 7, 300], ROWS))
    frame["place"] = pd.Categorical(rng.choice(["Åre", "Ölm", "x", "zed"], ROWS))
    for name in ["b", "c", "code", "town"]:
        frame.loc[rng.random(ROWS) < 0.15, name] = np.nan
    signal = frame.a + frame.b.fillna(2) + 2 * (frame.c == 0) + frame.c.fillna(-1)
    signal += 2 * frame.code.isin([1, 33]) + 2 * frame.town.isin(TOWNS[1:3])
    signal += 2 * (frame["size"] == 7) + 2 * frame.place.isin(["Ölm", "x"])
    return frame, np.asarray((signal - signal.mean()) / signal.std(), dtype=np.float64)


FRAME, SIGNAL = training_data()
BINARY, POSITIVE = (SIGNAL > 0.4) * 1.0, np.exp(SIGNAL)
CLASSES = np.digitize(SIGNAL, [-0.3, 0.8]) * 1.0
OFFSET = np.arange(ROWS) % 7 / 8


def probes(frame: pd.DataFrame, splits: Iterable[tuple[int, float]], single: bool) -> pd.DataFrame:
    """Training rows, a row of missing values, and rows on and beside some thresholds."""
    changes: list[tuple[str, float]] = [(name, np.nan) for name in frame.columns]
    for feature, threshold in list(dict.fromkeys(splits))[:5]:
        name = frame.columns[feature]
        if name not in NUMBERS or not np.isfinite(threshold):
            continue
        edge = threshold
        if single:
            # A double is rounded first, so the decision changes half way to the float below.
            threshold = float(np.float32(threshold))
            edge = (threshold + float(np.nextafter(np.float32(threshold), np.float32("-inf")))) / 2
        near = {threshold, edge, np.nextafter(edge, -np.inf), np.nextafter(edge, np.inf)}
        changes += [(name, value) for value in sorted(near)]
    changes += [("c", value) for value in (0.0, 1e-36, -float(np.float32(1e-35)), -1e-34)]
    changes += [("code", value) for value in (3.0, 33.0, 1000.0, -1.0)]
    changes = [change for change in changes if change[0] in frame.columns]
    rows = frame.iloc[: len(changes) + 11].copy()
    for row, (name, value) in enumerate(changes):
        rows.loc[row, name] = value
    rows.loc[len(changes), :] = np.nan
    return rows


class Fixtures:
    def __init__(self, library: str) -> None:
        self.library: Any = importlib.import_module(library)
        self.version = tuple(int(part) for part in self.library.__version__.split(".")[:2])
        self.folder = Path(__file__).parent / "fixtures" / f"{library}-{self.library.__version__}"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.cases: list[Json] = []

    def record(self, file: str, options: Json, rows: pd.DataFrame, **results: NDArray[Any]) -> None:
        columns = {name: [None if pd.isna(v) else v for v in rows[name].tolist()] for name in rows}
        if "offset" in options:
            columns["offset"] = OFFSET[: len(rows)].tolist()
        flat = {
            name: [v if isinstance(v, int) else float(f"{v:.8g}") for v in values.ravel().tolist()]
            for name, values in results.items()
        }
        self.cases.append({"file": file, "options": options, "columns": columns} | flat)

    def refusal(self, file: str, options: Json, words: str) -> None:
        self.cases.append({"file": file, "options": options, "error": words})

    def finish(self) -> None:
        lines = (json.dumps(case, separators=(",", ":")) + "\n" for case in self.cases)
        (self.folder / "cases.jsonl").write_text("".join(lines))


class XGBoost(Fixtures):
    def matrix(self, rows: pd.DataFrame, options: Json, **meta: object) -> object:
        if "offset" in options:
            meta["base_margin"] = OFFSET[: len(rows)]
        named = {"feature_names": list(rows.columns)} if "features" not in options else {}
        if self.version < (1, 6):
            return self.library.DMatrix(rows.to_numpy(), **named, **meta)
        if any(isinstance(dtype, pd.CategoricalDtype) for dtype in rows.dtypes):
            return self.library.DMatrix(rows, enable_categorical=True, **meta)
        return self.library.DMatrix(
            rows.to_numpy(),
            missing=options.get("missing", np.nan),
            feature_types=["c" if name == "code" else "q" for name in rows.columns],
            enable_categorical=True,
            **named,
            **meta,
        )

    def add(
        self,
        file: str,
        params: Json,
        label: Floats = SIGNAL,
        columns: list[str] = NUMBERS,
        options: Json | None = None,
        error: str | None = None,
    ) -> None:
        options = options or {}
        frame = (
            FRAME[columns].fillna(options["missing"]) if "missing" in options else FRAME[columns]
        )
        meta: Json = {"label": label}
        if params.get("objective") == "survival:aft":
            meta |= {"label_lower_bound": label, "label_upper_bound": label + 1}
        stop: Json = {}
        if "rounds" in options:
            noisy = self.matrix(frame, options, label=0.5 * label)
            stop = {"evals": [(noisy, "test")], "early_stopping_rounds": 2, "verbose_eval": False}
        params = {"tree_method": "hist", "max_depth": 2 if "objective" in params else 3} | params
        train = self.matrix(frame, options, **meta)
        model = self.library.train(params, train, 9 if stop else 2, **stop)
        model.save_model(str(self.folder / file))
        if error:
            return self.refusal(file, options, error)

        text = model.save_raw("json") if file.endswith(".ubj") else (self.folder / file).read_text()
        booster = json.loads(text)["learner"]["gradient_booster"]
        trees = booster.get("gbtree", booster)["model"]["trees"]
        splits = [
            (tree["split_indices"][node], tree["split_conditions"][node])
            for node in range(3)
            for tree in trees
            if node < len(tree["left_children"]) and tree["left_children"][node] != -1
        ]
        rows = probes(frame, [] if "objective" in params else splits, single=True)
        if "code" in rows:
            rows = rows[rows.code != -1].reset_index(drop=True)  # DMatrix may refuse it.
        kept = (0, model.best_iteration + 1) if options.get("rounds") == "best" else (0, 0)
        limit: Json = {"iteration_range": kept} if self.version >= (1, 4) else {}
        if stop:
            assert model.best_iteration + 1 < model.num_boosted_rounds()
            self.refusal(file, {}, "set rounds to 'best'")

        def predict(**how: bool) -> NDArray[Any]:
            scores = model.predict(self.matrix(rows, options), **limit, **how)
            return np.asarray(scores).reshape(len(rows), -1)

        leaves, raw = predict(pred_leaf=True).astype(int), predict(output_margin=True)
        for tree, ids in zip(trees, leaves.T, strict=False):
            # Import leaves out the nodes that pruning deleted.
            ids[:] = np.searchsorted(sorted({0, *live_nodes(tree, 0)}), ids)
        if "multi_strategy" in params:
            # Import makes a tree for each value of a leaf.
            leaves = np.repeat(leaves, raw.shape[1], axis=1)
        predictions = predict()
        if "quantile_alpha" in params:
            raw, predictions = raw[:, np.argsort(params["quantile_alpha"])], np.sort(predictions)
        return self.record(file, options, rows, leaves=leaves, raw=raw, predictions=predictions)

    def add_all(self) -> None:
        if self.version < (1, 6):
            return self.add_early()
        coded = [*NUMBERS, "code"]
        self.add("plain.json", {}, options={"features": NUMBERS})
        self.add("codes.json", {"max_cat_to_onehot": 1, "max_depth": 4}, columns=coded)
        self.add("codes.ubj", {"max_cat_to_onehot": 9, "max_depth": 4}, columns=coded)
        self.add("dart.ubj", {"booster": "dart", "rate_drop": 0.9, "one_drop": 1})
        softmax = {"objective": "multi:softprob", "num_class": 3}
        self.add("forest.json", softmax | {"num_parallel_tree": 2, "subsample": 0.7}, CLASSES)
        self.add("stopped.json", {"objective": "reg:squarederror"}, options={"rounds": "best"})
        self.add("logistic.json", {"objective": "binary:logistic"}, BINARY)
        self.add_targets()
        if self.version >= (2, 0):
            levels = np.array([0.9, 0.025, 0.5] if self.version < (3, 0) else [0.025, 0.5, 0.9])
            self.add("quantile.json", {"objective": "reg:quantileerror", "quantile_alpha": levels})
        if self.version >= (3, 1):
            self.add("names.ubj", {"max_depth": 4}, columns=["a", "town", "size"])
            refused = None if self.version >= (3, 4) else "not all ASCII"
            self.add("accents.json", {}, columns=["a", "place"], error=refused)
        if self.version >= (3, 4):
            self.add_objectives()
            self.add_oddities()
        return None

    def add_early(self) -> None:
        """Before 1.6 there is no UBJSON, and no categorical split on the CPU."""
        options = {"features": NUMBERS} if self.version < (1, 4) else {}
        self.add("plain.json", {}, options=options)
        self.add("dart.json", {"booster": "dart", "rate_drop": 0.9, "one_drop": 1}, options=options)
        forest = {"num_parallel_tree": 2, "subsample": 0.7}
        softmax = {"objective": "multi:softprob", "num_class": 3}
        self.add("forest.json", softmax | forest, CLASSES, options=options)
        for name in ["binary:logistic", "binary:logitraw", "reg:pseudohubererror"]:
            self.add(f"{name.replace(':', '-')}.json", {"objective": name}, BINARY, options=options)
        if self.version >= (1, 4):
            squared = {"objective": "reg:squarederror"}
            self.add("stopped.json", squared | forest, options={"rounds": "best"})

    def add_objectives(self) -> None:
        for names, label in [
            ("reg:pseudohubererror reg:absoluteerror", SIGNAL),
            ("reg:squaredlogerror count:poisson reg:gamma reg:tweedie", POSITIVE),
            ("survival:cox survival:aft", POSITIVE),
            ("reg:logistic binary:logitraw rank:pairwise rank:ndcg rank:map", BINARY),
        ]:
            for name in names.split():
                self.add(f"{name.replace(':', '-')}.json", {"objective": name}, label)

    def add_oddities(self) -> None:
        self.add("stopped.json", {"objective": "reg:squarederror"}, options={"rounds": "all"})
        self.add(
            "offset.json", {"objective": "count:poisson"}, POSITIVE, options={"offset": "offset"}
        )
        self.add("sentinel.json", {}, options={"missing": -999.9})
        self.add("pruned.json", {"tree_method": "exact", "gamma": 12, "max_depth": 4})
        rare = {"objective": "binary:logistic", "base_score": 1e-9, "max_delta_step": 1}
        self.add("clipped.json", rare | {"min_child_weight": 0}, BINARY)
        self.add("leafwise.json", {"grow_policy": "lossguide", "max_leaves": 9, "max_depth": 0})
        self.add("linear.json", {"booster": "gblinear"}, error="gblinear")
        self.add("hinge.json", {"objective": "binary:hinge"}, BINARY, error="binary:hinge")

    def add_targets(self) -> None:
        amounts, flags = np.c_[SIGNAL, BINARY, POSITIVE], np.c_[BINARY, FRAME.a > 0]
        self.add("targets.json", {"objective": "reg:squarederror"}, amounts)
        self.add("flags.json", {"objective": "binary:logistic"}, flags)
        if self.version >= (2, 0):
            vector = {"multi_strategy": "multi_output_tree"}
            self.add("vector-targets.json", vector, amounts)
            self.add("vector-flags.ubj", vector | {"objective": "binary:logistic"}, flags)
            self.add(
                "vector.json", vector | {"objective": "multi:softprob", "num_class": 3}, CLASSES
            )


def live_nodes(tree: Json, node: int) -> list[int]:
    children = [tree["left_children"][node], tree["right_children"][node]]
    return (
        [node] if children[0] == -1 else [node, *(n for c in children for n in live_nodes(tree, c))]
    )


class LightGBM(Fixtures):
    def add(
        self,
        file: str,
        params: Json,
        label: Floats = SIGNAL,
        frame: pd.DataFrame = FRAME[NUMBERS],
        options: Json | None = None,
        error: str | None = None,
    ) -> None:
        options = options or {}
        meta: Json = {"categorical_feature": ["code"]} if "code" in frame else {}
        if params.get("objective") == "lambdarank":
            meta["group"] = [20] * (ROWS // 20)
        if "offset" in options:
            meta["init_score"] = OFFSET
        train = self.library.Dataset(
            frame.to_numpy() if "features" in options else frame, label, **meta
        )
        small = {"num_leaves": 3 if "objective" in params else 12, "min_data_per_group": 5}
        model = self.library.train(small | {"verbose": -1, "num_threads": 1} | params, train, 2)
        model.save_model(str(self.folder / file))
        if error:
            return self.refusal(file, options, error)

        text = (self.folder / file).read_text()
        features, thresholds, sizes = (
            [line.split() for line in re.findall(f"^{name}=(.*)$", text, re.MULTILINE)]
            for name in ("split_feature", "threshold", "num_leaves")
        )
        splits = [
            (int(feature), float(threshold))
            for tree in zip(features, thresholds, strict=True)
            for feature, threshold in list(zip(*tree, strict=True))[:3]
        ]
        rows = probes(frame, [] if "objective" in params else splits, single=False)
        # Import numbers the leaves after the splits.
        leaves = model.predict(rows, pred_leaf=True) + [int(size) - 1 for [size] in sizes]
        raw, predictions = model.predict(rows, raw_score=True), model.predict(rows)
        raw *= params.get("sigmoid", 1) / (2 if params.get("boosting") == "rf" else 1)
        if "offset" in options:
            raw = predictions = raw + OFFSET[: len(rows)]
        return self.record(file, options, rows, leaves=leaves, raw=raw, predictions=predictions)

    def add_all(self) -> None:
        self.add("plain.txt", {}, options={"features": NUMBERS})
        self.add("zeros.txt", {"zero_as_missing": True})
        self.add("codes.txt", {}, frame=FRAME[[*NUMBERS, "code"]])
        self.add("pandas.txt", {}, frame=FRAME[["town", "a", "size", "place"]])
        self.add("multiclass.txt", {"objective": "multiclass", "num_class": 3}, CLASSES)
        if self.version >= (4, 0):
            self.add_oddities()
        else:
            for name in ["binary", "huber", "quantile", "tweedie", "xentropy"]:
                self.add(f"{name}.txt", {"objective": name}, BINARY)

    def add_oddities(self) -> None:
        self.add("no-missing.txt", {"use_missing": False})
        ordered = FRAME[["a", "town", "place"]].assign(town=FRAME.town.cat.as_ordered())
        self.add("ordered.txt", {}, frame=ordered)
        self.add("ordered-zeros.txt", {"zero_as_missing": True}, frame=ordered)
        flagged = ordered.assign(flag=BINARY)[["town", "flag", "a"]]
        self.add("ambiguous.txt", {"num_leaves": 2}, frame=flagged, error="`categories`")
        self.add("stump.txt", {"objective": "regression", "min_data_in_leaf": ROWS})
        self.add("offset.txt", {"objective": "regression"}, options={"offset": "offset"})
        forest = {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.6}
        self.add("forest.txt", forest | {"objective": "binary"}, BINARY)
        self.add("sigmoid.txt", {"objective": "binary", "sigmoid": 0.7}, BINARY)
        for name in ["regression_l1", "huber", "quantile", "poisson", "gamma", "tweedie"]:
            self.add(f"{name}.txt", {"objective": name}, POSITIVE)
        for name in ["cross_entropy", "lambdarank"]:
            self.add(f"{name}.txt", {"objective": name}, BINARY)
        self.add("linear.txt", {"linear_tree": True, "num_leaves": 2}, error="linear_tree")
        self.add("sqrt.txt", {"reg_sqrt": True, "num_leaves": 2}, error="reg_sqrt")
        ova = {"objective": "multiclassova", "num_class": 3}
        self.add("ova.txt", ova, CLASSES, error="multiclassova")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    fixtures = XGBoost("xgboost") if sys.argv[1] == "xgboost" else LightGBM("lightgbm")
    fixtures.add_all()
    fixtures.finish()
