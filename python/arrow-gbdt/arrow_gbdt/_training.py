"""Training and cross-validation."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from typing import Any

import numpy as np
import pyarrow as pa

from . import _gpu, _native
from ._columns import is_a
from ._model import Model
from ._reporting import Callback, warn, watchers
from ._rows import Rows, is_array

Grid = Mapping[str, Any] | Sequence[Mapping[str, Any]]

# The parameters that name one column, which may be given as an array, under each of their names.
ROLES = {
    "label": (),
    "weight": ("weight_column", "sample_weight"),
    "offset": ("offset_column",),
    "group": ("group_column", "qid"),
    "event": (),
    "label_upper": (),
    "validation_by": (),
    "order_by": (),
    "fold_by": (),
}
CATEGORICAL = ("categorical", "categorical_feature")
COLUMN_LISTS = ("features", "partition_by", "exclude", "exclude_columns", *CATEGORICAL)

# The arguments that are not the trees' parameters.
RESOURCES = ("device", "memory_limit", "nthread", "n_jobs", "num_threads")
FOLDS = ("folds", "nfold", "n_splits", "fold_by")


@dataclass
class _Call:
    """A call's rows, its parameters, and its other arguments for the native function."""

    rows: Rows
    parameters: dict[str, Any]
    given: dict[str, Any]
    validation: Rows | None = None

    @staticmethod
    def read(data: Any, label: Any, parameters: dict[str, Any]) -> "_Call":
        model: Model | None = parameters.pop("init_model", None)
        if model is not None and not isinstance(model, Model):
            raise TypeError(f"init_model must be a Model, not {model!r}")
        if label is None and (model is None or model.label is None):
            raise TypeError("say which column to predict, as label='name', or give its values")
        split = any(parameters.get(name) is not None for name in COLUMN_LISTS)
        features = model._features if model else None
        parameters = {"label": label, **parameters}
        on_gpu = _gpu.may_use(parameters.get("device")) and not _host_reads_a_column(parameters)
        call = _Call(Rows.of(data, features, split, on_gpu), parameters, {})
        call.given = {name: call.parameters.pop(name, None) for name in RESOURCES}
        call.given["init_model"] = model and model._native
        arrays = call._add_arrays(model)
        call.parameters = call.named(call.parameters)
        if callable(call.parameters.get("objective")):
            outputs = call.parameters.pop("outputs", 1)
            call.given["objective"] = _objective(call.parameters.pop("objective"), outputs), outputs
        validation = call.parameters.get("validation")
        if validation is not None and not isinstance(validation, int | float | np.number):
            pair = call.parameters.pop("validation")
            rows, more = pair if isinstance(pair, tuple) else (pair, {})
            call.validation = Rows.of(rows, features, split, call.rows.gpu is not None)
            table = call._validation(call.validation, more, arrays)
            call.given |= {"validation": table, "validation_schema": table.schema}
        return call

    def _add_arrays(self, model: Model | None) -> set[str]:
        """Makes a column of each role that is an array, and gives those roles."""
        arrays = set()
        self.rows, labels = self.rows.with_labels(self.parameters["label"])
        if labels:
            self.parameters |= {"label": None, "labels": labels}
        for role, aliases in ROLES.items():
            for key in [it for it in (role, *aliases) if self.parameters.get(it) is not None]:
                if key != role and self.parameters.get(role) is not None:
                    raise TypeError(f"{role} and {key} are the same argument")
                values = self.parameters.pop(key)
                if not is_array(values):
                    self.parameters[role] = self.rows.column_name(values)
                    continue
                own = getattr(values, "name", None)
                if isinstance(own, str) and own in self.rows.schema.names and role == "label":
                    raise ValueError(
                        f"the label '{own}' is also a column of the input, where it would be a "
                        f"feature: say label='{own}', or drop the column"
                    )
                name = own if isinstance(own, str) and own and role == "label" else role
                name = (model and model._facts.get(role)) or name
                while name in self.rows.schema.names:
                    name = f"_{name}"
                self.rows, self.parameters[role] = self.rows.with_column(name, values), name
                arrays.add(role)
        return arrays

    def _validation(self, rows: Rows, more: Any, arrays: set[str]) -> pa.Table:
        """`rows` with `more`: their labels, or a dict of the arrays of their roles."""
        given = dict(more) if isinstance(more, Mapping) else {"label": more}
        if self.parameters.get("labels") and "label" in given:
            rows, _ = rows.with_labels(given.pop("label"))
        if "weight" in arrays and "weight" not in given:
            rows = replace(rows, source=rows.table())
            given["weight"] = np.ones(len(rows.source))
        for role, values in given.items():
            if self.parameters.get(role) is None:
                raise ValueError(f"validation has '{role}', which training does not")
            rows = rows.with_column(self.parameters[role], values)
        return rows.table()

    def named(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """`parameters`, with a name for each column that they give by a number."""
        name, named = self.rows.column_name, dict(parameters)
        for key, value in parameters.items():
            if key in COLUMN_LISTS and value is not None:
                named[key] = [name(it) for it in (value if is_array(value) else [value])]
            elif key in ("monotone_constraints", "monotonic_cst") and isinstance(value, Mapping):
                named[key] = {name(column): way for column, way in value.items()}
            elif key == "interaction_constraints" and is_array(value) and all(map(is_array, value)):
                named[key] = [list(map(name, columns)) for columns in value]
        return named

    def candidates(self, grid: Grid | None) -> tuple[list[dict[str, Any]], list[str]]:
        """The parameters of each candidate, and its part of the grid as JSON."""
        grids = [{}] if grid is None else [grid] if isinstance(grid, Mapping) else grid
        lists = [
            [(key, list(it) if is_array(it) else [it]) for key, it in one.items()] for one in grids
        ]
        picks = list(map(dict, _native.combinations(lists)))
        for key in {key for pick in picks for key in pick} & self.parameters.keys():
            raise TypeError(f"{key} is given both in the grid and outside it")
        texts = [
            json.dumps(
                pick, separators=(",", ":"), sort_keys=True, ensure_ascii=False, default=_plain
            )
            for pick in picks
        ]
        return [self.parameters | self.named(pick) for pick in picks], texts


def _host_reads_a_column(parameters: dict[str, Any]) -> bool:
    """Whether a column of the input has categories or a role, which a GPU does not read."""
    roles = (parameters.get(key) for role, aliases in ROLES.items() for key in (role, *aliases))
    has_codes = any(parameters.get(key) is not None for key in (*CATEGORICAL, "partition_by"))
    return has_codes or any(it is not None and not is_array(it) for it in roles)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _objective(function: Callable[..., Any], outputs: int) -> Callable[[bytes, bytes], bytes]:
    def derivatives(labels: bytes, raw_scores: bytes) -> bytes:
        scores = np.frombuffer(raw_scores).copy().reshape((-1, outputs) if outputs > 1 else -1)
        pairs = np.empty((*scores.shape, 2))
        for at, values in enumerate(_pair(function(np.frombuffer(labels).copy(), scores))):
            if np.ndim(values) > 0 and np.shape(values) != scores.shape:
                raise ValueError(
                    f"the objective gave the shape {np.shape(values)} for scores of {scores.shape}"
                )
            pairs[..., at] = values
        return pairs.tobytes()

    return derivatives


def _pair(result: Any) -> tuple[Any, Any]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError("the objective must return the gradients and the hessians")
    return result[0], result[1]


def _span(span: Any) -> Any:
    """A number, or an interval as months, days and nanoseconds."""
    if is_a(span, "pandas", "DateOffset"):
        return tuple(pa.scalar(span, pa.month_day_nano_interval()).as_py())
    if isinstance(span, np.timedelta64):
        span = span.astype("timedelta64[us]").item()
    if isinstance(span, timedelta):
        return 0, span.days, 1000 * (span.seconds * 1_000_000 + span.microseconds)
    return span


class Dataset:
    """An input that is read and quantised once, for any number of calls of `train`.

    It takes `train`'s arguments, and its parameters are the defaults of its trainings. Those may
    vary whatever does not change how the input is read. They do not search: without `rounds`,
    they run 100.
    """

    def __init__(self, data: Any, label: Any = None, **parameters: Any) -> None:
        call = _Call.read(data, label, parameters)
        self._native = _native.Dataset(call.rows.pieces(), call.parameters, call.given)
        # Only the way to name columns is kept of the rows.
        self._call = _Call(Rows(pa.table({}), None, call.rows.is_matrix), call.parameters, {})
        warn(self._native.warnings())

    def __len__(self) -> int:
        return self._native.rows()


def train(
    data: Any,
    label: Any = None,
    *,
    grid: Grid | None = None,
    callbacks: Iterable[Callback] = (),
    progress: bool | None = None,
    **parameters: Any,
) -> Model:
    """Trains a model. Without `rounds`, it chooses every parameter that is not named.

    `data` is a frame of pandas or Polars, anything that gives an Arrow table or stream, a dense or
    sparse matrix, or a `Dataset`. `label` is a column's name, or its values; so are `weight`,
    `offset`, `group` and the other roles. The parameters are those of `gbdt_train`, and:

    - `label`: may be several, as a list of names, a frame or a matrix.
    - `validation`: a fraction, rows, or a pair of rows and their labels.
    - `objective`: may be a function from the labels and the raw scores to the gradients and the
      hessians, with `outputs` if a row has several scores.
    - `init_model`: a `Model` to add trees to.
    - `grid`: a dict of lists, whose combinations are the candidates.
    - `callbacks`: functions that get a `Progress` after each round, and stop the training by
      returning `True`.
    - `progress`: whether to show a bar; by default, in a terminal or a notebook.
    """
    with watchers(callbacks, progress) as reporting:
        if isinstance(data, Dataset):
            fixed = {"label": label, "grid": grid} | {it: parameters.get(it) for it in RESOURCES}
            for name in (name for name, value in fixed.items() if value is not None):
                raise TypeError(f"a training on a Dataset takes no {name}")
            own = data._call.parameters | data._call.named(parameters)
            native, warnings = data._native.train(own, reporting)
        else:
            call = _Call.read(data, label, parameters)
            given = call.given | reporting | {"is_grid": grid is not None}
            rows, (candidates, _) = call.rows, call.candidates(grid)
            native, warnings = _native.train(rows.pieces(), rows.schema, candidates, given)
    warn(warnings)
    return Model(native, {"date": ("trained", datetime.now(timezone.utc)), "warnings": warnings})


def cv(
    data: Any,
    label: Any = None,
    *,
    grid: Grid | None = None,
    metrics: str | Sequence[str] | None = None,
    by: str | Sequence[str] | None = None,
    horizon: Any = None,
    gap: Any = None,
    callbacks: Iterable[Callback] = (),
    progress: bool | None = None,
    **parameters: Any,
) -> Any:
    """Cross-validates what `train` would give: a row for each candidate, fold and metric.

    It takes `train`'s arguments and those of `gbdt_cv`: `folds` (5 by default), `fold_by`,
    `order_by`, and with that `horizon` and `gap`, which are numbers or time spans. With
    `by`, each fold is measured for each value of those columns.
    """
    call = _Call.read(data, label, parameters)
    given = call.given | {name: call.parameters.pop(name, None) for name in FOLDS}
    given |= {
        "by": [by] if isinstance(by, str) else by,
        "horizon": _span(horizon),
        "gap": _span(gap),
    }
    given["metrics"] = [metrics] if isinstance(metrics, str) else metrics
    rows, (candidates, texts) = call.rows, call.candidates(grid)
    with watchers(callbacks, progress) as reporting:
        given |= reporting
        table, warnings = _native.cross_validate(
            rows.pieces(), rows.schema, candidates, texts, given
        )
    warn(warnings)
    return rows.summary(table)
