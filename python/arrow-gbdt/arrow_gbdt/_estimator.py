"""What the scikit-learn estimators have in common."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from . import _gpu, _matrices, _xgboost_arguments
from ._columns import host_array, is_a
from ._model import Model, Path
from ._rows import Rows
from ._training import train

if TYPE_CHECKING:
    from typing import Self

Array = NDArray[Any]

# The numerator and any denominator of each of XGBoost's kinds of importance.
IMPORTANCES = {
    "gain": ("total_gain", "splits"),
    "cover": ("total_cover", "splits"),
    "total_gain": ("total_gain",),
    "total_cover": ("total_cover",),
    "weight": ("splits",),
}


def _is_frame(data: object) -> bool:
    kinds = [("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "Table")]
    return any(is_a(data, *kind) for kind in kinds)


class Estimator(BaseEstimator):  # type: ignore[misc]
    """Takes XGBoost's arguments, and any other parameter of `train`.

    Without `n_estimators`, `fit` chooses every parameter that is not given, with this `effort`.
    The fitted `Model` is `model_`.
    """

    def __init__(
        self,
        *,
        n_estimators: int | None = None,
        max_depth: int | None = None,
        max_leaves: int | None = None,
        max_bin: int | None = None,
        grow_policy: str | None = None,
        learning_rate: float | None = None,
        verbosity: int | None = None,
        objective: Any = None,
        booster: str | None = None,
        tree_method: str | None = None,
        n_jobs: int | None = None,
        gamma: float | None = None,
        min_child_weight: float | None = None,
        max_delta_step: float | None = None,
        subsample: float | None = None,
        sampling_method: str | None = None,
        colsample_bytree: float | None = None,
        colsample_bylevel: float | None = None,
        colsample_bynode: float | None = None,
        reg_alpha: float | None = None,
        reg_lambda: float | None = None,
        scale_pos_weight: float | None = None,
        base_score: float | None = None,
        random_state: Any = None,
        missing: float = np.nan,
        num_parallel_tree: int | None = None,
        monotone_constraints: Any = None,
        interaction_constraints: Any = None,
        importance_type: str | None = None,
        device: str | None = None,
        validate_parameters: bool | None = None,
        enable_categorical: bool | None = None,
        feature_types: Any = None,
        feature_weights: Any = None,
        max_cat_to_onehot: int | None = None,
        max_cat_threshold: int | None = None,
        multi_strategy: str | None = None,
        eval_metric: Any = None,
        early_stopping_rounds: int | None = None,
        callbacks: Any = None,
        effort: str | None = None,
        **parameters: Any,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.max_leaves = max_leaves
        self.max_bin = max_bin
        self.grow_policy = grow_policy
        self.learning_rate = learning_rate
        self.verbosity = verbosity
        self.objective = objective
        self.booster = booster
        self.tree_method = tree_method
        self.n_jobs = n_jobs
        self.gamma = gamma
        self.min_child_weight = min_child_weight
        self.max_delta_step = max_delta_step
        self.subsample = subsample
        self.sampling_method = sampling_method
        self.colsample_bytree = colsample_bytree
        self.colsample_bylevel = colsample_bylevel
        self.colsample_bynode = colsample_bynode
        self.reg_alpha = reg_alpha
        self.reg_lambda = reg_lambda
        self.scale_pos_weight = scale_pos_weight
        self.base_score = base_score
        self.random_state = random_state
        self.missing = missing
        self.num_parallel_tree = num_parallel_tree
        self.monotone_constraints = monotone_constraints
        self.interaction_constraints = interaction_constraints
        self.importance_type = importance_type
        self.device = device
        self.validate_parameters = validate_parameters
        self.enable_categorical = enable_categorical
        self.feature_types = feature_types
        self.feature_weights = feature_weights
        self.max_cat_to_onehot = max_cat_to_onehot
        self.max_cat_threshold = max_cat_threshold
        self.multi_strategy = multi_strategy
        self.eval_metric = eval_metric
        self.early_stopping_rounds = early_stopping_rounds
        self.callbacks = callbacks
        self.effort = effort
        self._parameters = parameters

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(super().get_params(deep)) | self._parameters

    def set_params(self, **params: Any) -> "Self":
        own = {name: params.pop(name) for name in self._get_param_names() if name in params}
        self._parameters = self._parameters | params
        super().set_params(**own)
        return self

    def get_booster(self) -> Model:
        """The fitted `Model`."""
        check_is_fitted(self)
        return self.model_

    def save_model(self, path: Path) -> None:
        """Writes `model_`, as XGBoost's if the path ends in `.json`. Pickle keeps all the rest."""
        self.get_booster().export(path)

    def apply(self, X: Any, iteration_range: tuple[int, int] | None = None) -> Array:
        """The leaf that each row reaches in each tree."""
        return self._scores("leaves", X, 0 if self._has_offset() else None, iteration_range)

    @property
    def best_iteration(self) -> int:
        """The round that early stopping chose, from 0."""
        if (best := self.get_booster().best_round) is None:
            raise AttributeError("best_iteration is defined only after early stopping")
        return best - 1

    @property
    def best_score(self) -> float | None:
        """The model's score on the validation rows."""
        return self.get_booster().validation_score

    def evals_result(self) -> dict[str, dict[str, list[float]]]:
        """Each metric by round, for the last of `eval_set`, and any that is the training data."""
        curves: dict[str, dict[str, list[float]]] = {}
        for point in self.get_booster().history().to_pylist():
            for name in (it for it, own in self._eval_sets.items() if own == point["dataset"]):
                curves.setdefault(name, {}).setdefault(point["metric"], []).append(point["value"])
        return curves

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of `importance_type`, which is "gain" by default."""
        table, kind = self.get_booster().importance(), self.importance_type or "gain"
        if kind not in IMPORTANCES:
            raise ValueError(f"importance_type must be one of {', '.join(IMPORTANCES)}")
        totals, *counts = (table[name].to_numpy() for name in IMPORTANCES[kind])
        values = totals / np.maximum(counts[0], 1) if counts else totals
        shares = dict.fromkeys(self._column_names(), 0.0)
        features = self.model_._features
        for name, (column, _), value in zip(features.names, features.sources, values, strict=True):
            shares[name if name in shares else column] += value
        total = sum(shares.values()) or 1
        return np.array([share / total for share in shares.values()])

    def _column_names(self) -> list[str]:
        return self._columns or list(map(_matrices.feature_name, range(self.n_features_in_)))

    def _has_offset(self) -> bool:
        return self.get_booster()._facts["offset"] is not None

    def _checked(self, X: Any, is_training: bool = False, checks_names: bool = True) -> Any:
        """`X`, once scikit-learn's rules have passed it, in the form that the model reads."""
        if not checks_names:
            X = X if _is_frame(X) or _matrices.is_sparse(X) or _gpu.is_on_gpu(X) else host_array(X)
            if (width := X.shape[-1]) != self.n_features_in_:
                raise ValueError(f"X has {width} features, but {self.n_features_in_} are expected")
        elif not _is_frame(X) and not (_gpu.is_on_gpu(X) and len(X.shape) == 2):
            X = host_array(X) if is_a(X, "torch", "Tensor") or is_a(X, "cupy", "ndarray") else X
            rules = {"accept_sparse": "csr", "ensure_all_finite": False}
            X = validate_data(self, X, reset=is_training, dtype=[np.float64, np.float32], **rules)
        else:
            X = validate_data(self, X, reset=is_training, skip_check_array=True)
        table = Rows.of(X).table() if _is_frame(X) else None
        if is_training:
            self._columns: list[str] | None = None if table is None else table.column_names
        if self._columns is None and table is None and np.isnan(self.missing):
            return X
        names = self._column_names()
        table = _matrices.as_columns(X, names) if table is None else table
        schema = pa.schema(it.with_name(name) for it, name in zip(table.schema, names, strict=True))
        columns = list(map(self._without_missing, table.columns))
        return pa.Table.from_arrays(columns, schema=schema)

    def _without_missing(self, column: pa.ChunkedArray) -> pa.ChunkedArray:
        is_number = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
        if np.isnan(self.missing) or not is_number:
            return column
        return pc.if_else(column.to_numpy() == self.missing, None, column)

    def _train(
        self,
        X: Any,
        roles: dict[str, Any],
        eval_sets: Sequence[tuple[Any, dict[str, Any]]],
        xgb_model: Any,
        **fixed: Any,
    ) -> None:
        """`roles` has the arrays of the label and the like, as each of `eval_sets` does."""
        self._eval_sets = {
            f"validation_{at}": "validation" if at == len(eval_sets) - 1 else "train"
            for at, (rows, _) in enumerate(eval_sets)
            if at == len(eval_sets) - 1 or rows is X
        }
        rows, arguments = self._checked(X, is_training=True), self.get_params(deep=False)
        for name in ("missing", "importance_type"):
            del arguments[name]
        parameters = _xgboost_arguments.parameters(arguments | fixed, self._column_names())
        parameters |= {role: values for role, values in roles.items() if values is not None}
        if eval_sets:
            others, own = eval_sets[-1]
            given = {role: values for role, values in own.items() if values is not None}
            if "weight" in given and "weight" not in parameters:
                parameters["weight"] = np.ones(len(roles["label"]))
            parameters["validation"] = self._checked(others), given
        if xgb_model is not None:
            parameters["init_model"] = getattr(xgb_model, "model_", xgb_model)
        self.model_: Model = train(rows, **parameters)

    def _scores(
        self,
        job: str,
        X: Any,
        base_margin: Any,
        iteration_range: tuple[int, int] | None,
        validate_features: bool = True,
    ) -> Array:
        """A column for each output."""
        model, (first, end) = self.get_booster(), iteration_range or (0, 0)
        if first != 0:
            raise ValueError("iteration_range must start at 0")
        rows = self._checked(X, checks_names=validate_features)
        if isinstance(rows, pa.Table) and model._features.one_column("map") == _matrices.MATRIX:
            rows = np.column_stack([column.to_numpy() for column in rows])
        options = {"offset": base_margin, "rounds": end or None, "device": self.device}
        return np.asarray(model._matrix(job, rows, **options))
