"""Estimators for scikit-learn, with the arguments of XGBoost's."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

try:
    from sklearn.base import ClassifierMixin, RegressorMixin
except ImportError as error:
    raise ImportError("the estimators need scikit-learn: pip install scikit-learn") from error
from scipy.special import expit, softmax
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_array, column_or_1d

from ._columns import host_array, is_a
from ._estimator import Array, Estimator

if TYPE_CHECKING:
    from typing import Self

EvalSet = Sequence[tuple[Any, Any]] | None
Range = tuple[int, int] | None

# XGBoost's classifier takes any of these, and follows the number of classes.
CLASSIFYING = (None, "binary:logistic", "multi:softprob", "multi:softmax")


def _labels(y: Any) -> Array:
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    labels: Array = column_or_1d(host_array(y), warn=True)
    assert_all_finite(labels, input_name="y")
    return labels


def _numbers(y: Any) -> Array:
    return _labels(y).astype(np.float64)


def _weights(weights: Any) -> Array | None:
    if weights is None:
        return None
    checked: Array = check_array(weights, ensure_2d=False, input_name="sample_weight")
    if not checked.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return checked


def _eval_sets(
    eval_set: EvalSet, labels: Callable[[Any], Array], **roles: Sequence[Any] | None
) -> list[tuple[Any, dict[str, Any]]]:
    return [
        (X, {"label": labels(y)} | {role: it[at] for role, it in roles.items() if it is not None})
        for at, (X, y) in enumerate(eval_set or ())
    ]


def _squeezed(scores: Array) -> Array:
    return scores[:, 0] if scores.shape[1] == 1 else scores


class GBDTRegressor(RegressorMixin, Estimator):  # type: ignore[misc]
    __doc__ = f"Predicts a number, in place of `XGBRegressor`.\n\n{Estimator.__doc__}"

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        eval_set: EvalSet = None,
        verbose: bool | int | None = None,
        xgb_model: Any = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
    ) -> "Self":
        """Trains. The last of `eval_set` is the validation, and `verbose=False` hides the bar."""
        roles = {"label": _numbers(y), "weight": _weights(sample_weight), "offset": base_margin}
        sets = _eval_sets(
            eval_set, _numbers, weight=sample_weight_eval_set, offset=base_margin_eval_set
        )
        objective = self.objective or "reg:squarederror"
        self._train(X, roles, sets, xgb_model, objective=objective, progress=_bar(verbose))
        return self

    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Range = None,
    ) -> Array:
        """A number for each row. Without `validate_features`, a frame's columns go by position."""
        job = "raw_scores" if output_margin else "responses"
        return _squeezed(self._scores(job, X, base_margin, iteration_range, validate_features))


class GBDTClassifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    __doc__ = f"Predicts a class of any type, in place of `XGBClassifier`.\n\n{Estimator.__doc__}"

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        eval_set: EvalSet = None,
        verbose: bool | int | None = None,
        xgb_model: Any = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
    ) -> "Self":
        """Trains. The last of `eval_set` is the validation, and `verbose=False` hides the bar."""
        labels, weights = _labels(y), _weights(sample_weight)
        check_classification_targets(labels)
        self.classes_: Array = np.unique(labels)
        self.n_classes_ = count = len(self.classes_)
        fixed: dict[str, Any] = {"progress": _bar(verbose)}
        if callable(self.objective):
            fixed["outputs"] = count if count > 2 else 1
        elif self.objective in CLASSIFYING:
            fixed["objective"] = "multi:softprob" if count > 2 else "binary:logistic"
        else:
            raise ValueError(f"the objective {self.objective!r} does not classify")
        if count < 2:
            raise ValueError("a classifier needs two classes, and y has only one class")
        roles = {"label": self._encoded(labels), "weight": weights, "offset": base_margin}
        sets = _eval_sets(
            eval_set, self._encoded, weight=sample_weight_eval_set, offset=base_margin_eval_set
        )
        self._train(X, roles, sets, xgb_model, **fixed)
        return self

    def predict_proba(
        self,
        X: Any,
        *,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Range = None,
    ) -> Array:
        """A column for each of `classes_`."""
        scores = self._scores("responses", X, base_margin, iteration_range, validate_features)
        known = self.model_.classes
        if known is None:
            scores = expit(scores) if scores.shape[1] == 1 else softmax(scores, axis=1)
        if scores.shape[1] == 1:
            scores = np.column_stack([1 - scores, scores])
        # A class whose rows all weighed nothing is not among the model's.
        probabilities = np.zeros((len(scores), self.n_classes_))
        probabilities[:, known or slice(None)] = scores
        return probabilities

    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Range = None,
    ) -> Array:
        """The likeliest of `classes_` for each row or, with `output_margin`, the raw scores."""
        if output_margin:
            return _squeezed(
                self._scores("raw_scores", X, base_margin, iteration_range, validate_features)
            )
        chances = self.predict_proba(
            X,
            validate_features=validate_features,
            base_margin=base_margin,
            iteration_range=iteration_range,
        )
        return np.asarray(self.classes_[chances.argmax(axis=1)])

    def _encoded(self, y: Any) -> Array:
        labels = _labels(y)
        if not (is_known := np.isin(labels, self.classes_)).all():
            raise ValueError(f"eval_set has the class {labels[~is_known][0]!r}, which y does not")
        return np.searchsorted(self.classes_, labels)


class GBDTRanker(Estimator):
    __doc__ = f"Orders the rows of each query, in place of `XGBRanker`.\n\n{Estimator.__doc__}"

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        group: Any = None,
        qid: Any = None,
        sample_weight: Any = None,
        base_margin: Any = None,
        eval_set: EvalSet = None,
        eval_group: Sequence[Any] | None = None,
        eval_qid: Sequence[Any] | None = None,
        verbose: bool | int | None = None,
        xgb_model: Any = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
    ) -> "Self":
        """Trains. Queries are given by each row's `qid`, by a column of that name, or by the sizes
        `group` of adjacent rows. `sample_weight` has a value for each query, or for each row."""
        rows, roles = _with_queries(X, group, qid, {"label": _numbers(y), "weight": sample_weight})
        more = {"weight": sample_weight_eval_set, "offset": base_margin_eval_set}
        sets = [
            _with_queries(others, own.pop("sizes", None), own.pop("qid", None), own)
            for others, own in _eval_sets(
                eval_set, _numbers, sizes=eval_group, qid=eval_qid, **more
            )
        ]
        fixed = {"objective": self.objective or "rank:ndcg", "progress": _bar(verbose)}
        self._train(rows, roles | {"offset": base_margin}, sets, xgb_model, **fixed)
        return self

    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Range = None,
    ) -> Array:
        """A score for each row: the higher, the earlier in its query. It is also the margin."""
        return _squeezed(
            self._scores(
                "raw_scores", _split_qid(X)[0], base_margin, iteration_range, validate_features
            )
        )

    def score(self, X: Any, y: Any, qid: Any = None) -> float:
        """The metric of training, on the queries of `qid` or of the column of that name."""
        rows, roles = _with_queries(X, None, qid, {"label": _numbers(y)})
        model = self.get_booster()
        table = model.evaluate(self._checked(rows), metrics=model.metric, weight=1, **roles)
        return float(np.asarray(table["value"])[0])


def _bar(verbose: bool | int | None) -> bool | None:
    return None if verbose is None or verbose else False


def _split_qid(X: Any) -> tuple[Any, Any]:
    """`X` without any column `qid`, and that column."""
    if "qid" not in list(getattr(X, "column_names", getattr(X, "columns", ()))):
        return X, None
    return X.drop(columns="qid") if is_a(X, "pandas", "DataFrame") else X.drop("qid"), X["qid"]


def _with_queries(
    X: Any, sizes: Any, qid: Any, roles: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """The features, and `roles` with each row's query and weight."""
    X, column = _split_qid(X)
    if sum(it is not None for it in (sizes, qid, column)) != 1:
        raise ValueError("give the queries in one way: as qid, as group, or as a column 'qid'")
    queries = (
        host_array(column if qid is None else qid)
        if sizes is None
        else np.repeat(np.arange(len(sizes)), sizes)
    )
    weights = roles.get("weight")
    if weights is not None and len(weights) != len(queries):
        names, places = np.unique(queries, return_inverse=True)
        if len(weights) != len(names):
            raise ValueError(f"there are {len(weights)} weights for {len(names)} queries")
        roles = roles | {"weight": host_array(weights)[places]}
    return X, roles | {"group": queries}
