"""A trained or imported model."""

import json
import pathlib
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timezone
from functools import cached_property
from os import PathLike
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from . import _columns, _functions, _gpu, _native, _results, _shap
from ._matrices import Features
from ._page import Report
from ._reporting import warn
from ._rows import Rows, is_array

Path = str | PathLike[str]
Names = str | Sequence[str] | None
Direction = Literal["both", "up", "down"]

# The options of scoring, as `Model.predict` describes them.
SCORING = ("rounds", "threshold", "unseen", "offset", "device")

# The columns besides the label that say what happened.
ROLES = ("weight", "group", "event", "label_upper")


class Model:
    """A model, from `train` or `load`. It never changes, any thread may use it, and it pickles.

    Its methods take any input that `train` does, and find the features by name; in a matrix, by
    position. Results have the columns of the SQL function of the same name, without the input's,
    in the input's kind of frame.
    """

    def __init__(self, native: _native.Model, origin: dict[str, Any] | None = None) -> None:
        self._native = native
        # The date and the warnings of its training or its file, which a report shows.
        self._origin = origin or {}
        facts = native.summary()
        self._facts = facts
        self._features = Features(facts["features"], facts["sources"], facts["are_numeric"])
        self._keys: dict[str, str] = dict(facts["keys"])
        self.objective: str = facts["objective"]
        self.label: str | list[str] | None = facts["labels"] or facts["label"]
        self.threshold: float | None = facts["threshold"]
        self.rounds: int = facts["rounds"]
        self.best_round: int | None = facts["best_round"]
        self.metric: str | None = facts["metric"]
        self.train_score: float | None = facts["train_score"]
        self.validation_score: float | None = facts["validation_score"]
        self.constant_score: float | None = facts["constant_score"]

    @property
    def feature_names(self) -> list[str]:
        """The features, in the order of a matrix's columns."""
        return list(self._features.names)

    @property
    def output_names(self) -> list[str]:
        """The name of each raw score: its class, its quantile, or else its label's name."""
        return list(self._facts["outputs"])

    @property
    def classes(self) -> list[Any] | None:
        """A classifier's classes. Of two, the second is the positive one."""
        table = self._native.classes()
        return None if table is None else list(table[0].to_pylist())

    @property
    def parameters(self) -> dict[str, Any]:
        """The learning parameters, whether they were given or chosen."""
        return dict(json.loads(self._facts["parameters"] or "{}"))

    @property
    def checksum(self) -> str:
        """A hash of the model's file, as SQL shows it."""
        return self._native.checksum()

    def predict(
        self, data: Any, *, all_classes: bool = False, coverage: float | None = None, **options: Any
    ) -> Any:
        """`prediction`, for a classifier `probability`, and `raw_score`, for each row.

        A dict of single values is one row, and gives a dict. `all_classes` adds `probabilities`.
        `coverage`, such as 0.9, adds `prediction_lower` and `prediction_upper`, or a classifier's
        `prediction_set`, which hold the label of that share of new rows.
        A CuPy or PyTorch matrix on a GPU gives a dict of such arrays.
        The options, which the other methods take too, are:

        - `rounds`: uses only the trees of this many first rounds.
        - `threshold`: with two classes, the least probability that predicts the positive one.
        - `unseen`: whether a category that training did not see is "missing" or an "error".
        - `offset`: a column, an array or a number, in place of the offset column of training.
        - `device`: "auto", "cpu" or "cuda".
        """
        own: dict[str, Any] = {"all_classes": all_classes, "coverage": coverage}
        if isinstance(data, dict):
            is_plain = not (options or all_classes) and coverage is None
            if is_plain and (results := self._row_scorer.predict(data)):
                return results
            if self._is_one_row(data):
                table = Rows.of([data]).table()
                return self.predict(table, **own, **options).to_pylist()[0]
        rows, scorer = self._scorer("predict", data, options, **own)
        if self._keys or coverage is not None:
            # The arrays that scoring fills have no intervals, and no NULL for a group.
            return _row_results(scorer, rows)
        is_one = self._facts["labels"] is None
        if rows.gpu and is_one and rows.gpu.gives_results() and scorer.is_beside(rows.gpu.native):
            classes = self._native.classes()
            return rows.gpu.predict(scorer, rows.table(), None if classes is None else classes[0])
        if _results.are_arrays(rows):
            return _results.predictions(scorer, rows)
        return _row_results(scorer, rows)

    def explain(
        self,
        data: Any,
        *,
        top_k: int | None = None,
        direction: Direction | None = None,
        output: Any = None,
        method: Literal["shap", "interventional", "approximate"] | None = None,
        background: Any = None,
        groups: Mapping[str, str | Sequence[str]] | None = None,
        **options: Any,
    ) -> Any:
        """What each feature contributed: a row for each input row, output and feature.

        `input_row` is the row's position. `top_k` keeps the largest contributions, `direction`
        those of one sign, and `output` those of one class or quantile. With `background` rows, the
        SHAP values are interventional. `groups` names reason codes, each with the features that it
        adds up before they are ranked.
        """
        own: dict[str, Any] = {"top_k": top_k, "direction": direction, "method": method}
        own["output"] = _text(output)
        own["groups"] = [(code, _names(members)) for code, members in (groups or {}).items()]
        if background is not None:
            own["background"] = Rows.of(background, self._features).table()
        return self._score("explain", data, options, **own)

    def interactions(
        self,
        data: Any,
        *,
        top_k: int | None = None,
        direction: Direction | None = None,
        output: Any = None,
        method: Literal["shap", "taylor"] | None = None,
        **options: Any,
    ) -> Any:
        """What each pair of features contributed: a row for each input row, output and pair."""
        own = {"top_k": top_k, "direction": direction, "output": _text(output), "method": method}
        return self._score("interactions", data, options, **own)

    def shap(self, data: Any, *, output: Any = None, background: Any = None, **options: Any) -> Any:
        """The SHAP values as a `shap.Explanation`, for shap's plots.

        With several classes or quantiles, its last axis is the output, unless `output` names one.
        """
        rows, options = self._with_offset(Rows.of(data, self._features), options)
        reasons = self.explain(rows.table(), output=output, background=background, **options)
        if reasons["feature"].null_count:
            raise ValueError("some rows are of a group that has no model: leave them out")
        outputs = self.output_names if output is None else [str(_text(output))]
        return _shap.explanation(reasons, self.feature_names, outputs)

    def evaluate(
        self,
        data: Any,
        label: Any = None,
        *,
        metrics: Names = None,
        by: Names = None,
        **options: Any,
    ) -> Any:
        """A row for each metric, and for each value of the columns `by`.

        The label, `weight`, `group`, `event` and `label_upper` are the columns of training, unless
        a name or an array is given. `weight=1` makes every row count the same.
        """
        return self._judge("evaluate", data, label, by, options, metrics=_names(metrics))

    def confusion(self, data: Any, label: Any = None, *, by: Names = None, **options: Any) -> Any:
        """A row for each pair of a class and a predicted class. The options are `evaluate`'s."""
        return self._judge("confusion", data, label, by, options)

    def roc(self, data: Any, label: Any = None, *, by: Names = None, **options: Any) -> Any:
        """The rates and counts at each threshold. The options are `evaluate`'s."""
        return self._judge("roc", data, label, by, options)

    def calibration(
        self,
        data: Any,
        label: Any = None,
        *,
        by: Names = None,
        buckets: int | None = None,
        strategy: Literal["uniform", "quantile"] | None = None,
        **options: Any,
    ) -> Any:
        """What was predicted and observed, in buckets. The options are `evaluate`'s."""
        own = {"buckets": buckets, "strategy": strategy}
        return self._judge("calibration", data, label, by, options, **own)

    def drift(self, data: Any, *, by: Names = None, baseline: Any = None) -> Any:
        """How far each feature has moved from training's rows, or from those of `baseline`."""
        own = {"by": _names(by), "baseline": self._table(baseline)}
        rows = Rows.of(data, self._features)
        return rows.summary(self._native.judge("drift", rows.pieces(), own))

    def dependence(self, data: Any, feature: Any, *, each_row: bool = False, **options: Any) -> Any:
        """The mean prediction, had every row each value of one feature, or of a list of two.

        With `each_row`, every row has its own curve. A matrix's feature may be its position.
        """
        rows, options = self._with_offset(Rows.of(data, self._features), options)
        varied = feature if isinstance(feature, list | tuple) else [feature]
        options |= {"features": list(map(rows.column_name, varied)), "each_row": each_row}
        return rows.summary(self._native.judge("dependence", rows.pieces(), options))

    def report(
        self,
        data: Any,
        label: Any = None,
        *,
        by: Names = None,
        baseline: Any = None,
        title: str | None = None,
        **options: Any,
    ) -> Report:
        """A reviewer's page about the model on these rows. The options are `evaluate`'s.

        A notebook shows it inline, and its `save` writes it.
        """
        rows, options = self._labelled(data, label, options)
        options |= self._origin | {"by": _names(by), "baseline": self._table(baseline)}
        options["title"] = title or f"The model of {self.label or 'an unnamed label'}"
        page, warnings = self._native.report(rows.pieces(), options)
        warn(warnings)
        return Report(page)

    def importance(self, data: Any = None, **options: Any) -> Any:
        """A row for each feature, with its `total_gain`, `total_cover` and `splits`.

        With `data`, also its `mean_abs_shap` there. Without, the result is a PyArrow table.
        """
        table = self._native.table("importance")
        if data is None:
            return table
        rows, scorer = self._scorer("importance", data, options)
        *_, means = map(scorer.add_importance, rows.pieces())
        column = pa.array(means) if means else pa.nulls(len(table), pa.float64())
        return rows.summary(table.append_column("mean_abs_shap", column))

    def groups(self) -> pa.Table:
        """A row for each group of `partition_by`, with its scores or its `error`."""
        return self._native.table("groups")

    def group(self, *key: Any) -> "Model":
        """The model of the group that has these values in the columns of `partition_by`."""
        columns = self.groups().columns[: len(self._keys)]
        keys = list(zip(*(column.to_pylist() for column in columns), strict=True))
        native = self._native.group(keys.index(key)) if key in keys else None
        if native is None:
            raise KeyError(f"there is no model for the group {key}")
        return Model(native)

    def features(self) -> pa.Table:
        """A row for each feature, with what training saw of it."""
        return self._native.table("features")

    def history(self) -> pa.Table:
        """A row for each round, set of rows and metric."""
        return self._native.table("history")

    def trees(self) -> pa.Table:
        """A row for each node."""
        return self._native.table("trees")

    def trials(self) -> pa.Table:
        """A row for each candidate that the search tried."""
        return self._native.table("trials")

    def register(self, connection: Any, name: str, result: str = "prediction") -> list[str]:
        """Makes the model the function `name` of a DuckDB connection or a DataFusion context.

        The function gives the column `result` of `predict`. Returns the names of its arguments.
        """
        return _functions.register(self._function(result), connection, name)

    def expression(self, result: str = "prediction") -> Any:
        """A Polars expression of the column `result` of `predict`."""
        return _functions.expression(self._function(result))

    def save(self, path: Path) -> None:
        """Writes the model in our format, which keeps everything."""
        self.export(path, "gbdt")

    def export(self, path: Path, format: Literal["gbdt", "xgboost", "onnx"] | None = None) -> None:
        """Writes the model: XGBoost's for `.json`, ONNX for `.onnx`. Warns of what is lost."""
        warn(self._native.export(path, format))

    def to_bytes(self) -> bytes:
        """The contents of the file that `save` writes."""
        return self._native.to_bytes()

    @staticmethod
    def from_bytes(contents: bytes) -> "Model":
        """The model that `to_bytes` gave."""
        return Model(_native.Model.from_bytes(contents))

    def __reduce__(self) -> tuple[Any, ...]:
        return Model.from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        facts = [self.objective, f"{len(self._features.names)} features", f"{self.rounds} rounds"]
        if self.validation_score is not None:
            facts.append(f"validation {self.metric} {self.validation_score:.5g}")
        return f"<Model of {self.label!r}: {', '.join(facts)}>"

    @cached_property
    def _row_scorer(self) -> _native.RowScorer:
        return _native.RowScorer(self._native, self.classes or [])

    def _is_one_row(self, data: dict[Any, Any]) -> bool:
        """Whether `data` has a value for each column, and not a list of them."""
        kinds = dict(self._features.sources)
        if plain := [it for name, it in data.items() if kinds.get(name) not in ("list", "map")]:
            return not all(is_array(value) and not isinstance(value, Mapping) for value in plain)
        return all(isinstance(it, Mapping) or np.ndim(it) == 1 for it in data.values())

    def _rows(self, data: Any, options: dict[str, Any]) -> Rows:
        return Rows.of(data, self._features, on_gpu=_gpu.may_use(options.get("device")))

    def _with_offset(self, rows: Rows, options: dict[str, Any]) -> tuple[Rows, dict[str, Any]]:
        """Checks `options`, and makes a column of an offset that is an array."""
        if unknown := [name for name in options if name not in SCORING]:
            raise TypeError(f"there is no option '{unknown[0]}'; there are {', '.join(SCORING)}")
        if is_array(options.get("offset")):
            return rows.with_column("__offset", options["offset"]), options | {"offset": "__offset"}
        return rows, dict(options)

    def _labelled(
        self, data: Any, label: Any, options: dict[str, Any]
    ) -> tuple[Rows, dict[str, Any]]:
        """The rows and `options`, with a column for each role that is given as values."""
        roles = {role: options.pop(role, None) for role in ROLES}
        rows, options = self._with_offset(Rows.of(data, self._features), options)
        rows, labels = rows.with_labels(label, prefix="__")
        if labels is None and is_array(label):
            rows, label = rows.with_column("__label", label), "__label"
        options["label"] = labels or (None if label is None else [str(label)])
        for role, given in roles.items():
            if is_array(given):
                rows, given = rows.with_column(f"__{role}", given), f"__{role}"
            options[role] = given if given is None or role == "weight" else str(given)
        return rows, options | {"expected_rows": rows.count()}

    def _judge(
        self, job: str, data: Any, label: Any, by: Names, options: dict[str, Any], **own: Any
    ) -> Any:
        rows, options = self._labelled(self._rows(data, options), label, options)
        options |= own | {"by": _names(by)}
        return rows.summary(self._native.judge(job, rows.pieces(), options))

    def _table(self, data: Any) -> pa.Table | None:
        return None if data is None else Rows.of(data, self._features).table()

    def _scorer(
        self, job: str, data: Any, options: dict[str, Any], **own: Any
    ) -> tuple[Rows, _native.Scorer]:
        # An explanation shows the input's values, so the host needs them.
        rows = Rows.of(data, self._features) if job == "explain" else self._rows(data, options)
        rows, options = self._with_offset(rows, options)
        options |= own | {"expected_rows": rows.count()}
        return rows, _native.Scorer(self._native, rows.schema, job, options)

    def _score(self, job: str, data: Any, options: dict[str, Any], **own: Any) -> Any:
        if isinstance(data, dict) and self._is_one_row(data):
            data = [data]
        rows, scorer = self._scorer(job, data, options, **own)
        return _row_results(scorer, rows)

    def _matrix(self, job: str, data: Any, **options: Any) -> Any:
        """One of the engine's columns of lists, as a matrix."""
        rows, scorer = self._scorer(job, data, options)
        return _results.matrix(scorer, rows)

    def _function(self, result: str) -> _functions.Function:
        columns = dict(self._features.sources) | self._keys
        if offset := self._facts["offset"]:
            columns[offset] = "number"
        return _functions.Function(self.predict, columns, self._native.input_schema(), result)


def load(
    path: Path,
    *,
    features: Sequence[str] | None = None,
    categories: Mapping[str, Sequence[str]] | None = None,
    classes: Sequence[Any] | None = None,
    missing: float | None = None,
    rounds: int | Literal["best", "all"] | None = None,
    label: str | Sequence[str] | None = None,
    offset: str | None = None,
) -> Model:
    """Reads a model's file: ours, XGBoost's or LightGBM's.

    The options supply what another library's file does not say, as those of `gbdt_import` do.
    """
    texts = [(name, list(map(str, values))) for name, values in (categories or {}).items()]
    options = {
        "features": _names(features),
        "categories": texts,
        "classes": None if classes is None else _columns.table(["classes"], [classes]),
        "missing": missing,
        "rounds": rounds,
        "label": _names(label),
        "offset": offset,
    }
    native, warnings = _native.Model.load(path, options)
    warn(warnings)
    saved = datetime.fromtimestamp(pathlib.Path(path).stat().st_mtime, timezone.utc)
    return Model(native, {"date": ("saved", saved), "warnings": warnings})


def _row_results(scorer: _native.Scorer, rows: Rows) -> Any:
    def results() -> Iterator[pa.Table]:
        first_row = 0
        for piece in rows.pieces():
            yield scorer.score(piece, first_row)
            first_row += len(piece)

    return rows.row_results(results())


def _names(names: str | Sequence[Any] | None) -> list[str] | None:
    return None if names is None else list(map(str, [names] if isinstance(names, str) else names))


def _text(output: object) -> str | None:
    """An output's name, which for a class is its text in SQL."""
    if isinstance(output, bool | np.bool_):
        return str(output).lower()
    return None if output is None else str(output)
