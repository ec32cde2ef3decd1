"""The arguments of XGBoost's scikit-learn estimators, as parameters of `train`."""

import ast
from collections.abc import Mapping
from typing import Any

import numpy as np

# Those that choose among ways to the same kind of model, or say how much to print.
WITHOUT_EFFECT = (
    "enable_categorical",
    "num_class",
    "tree_method",
    "use_label_encoder",
    "validate_parameters",
    "verbosity",
)

# Those that only one value of is supported.
ONLY_VALUES = {
    "booster": "gbtree",
    "feature_weights": None,
    "multi_strategy": "one_output_per_tree",
}


def parameters(arguments: Mapping[str, Any], columns: list[str]) -> dict[str, Any]:
    """`columns` names the input's columns, for the arguments that go by position."""
    given = {name: it for name, it in arguments.items() if it is not None}
    for name in WITHOUT_EFFECT:
        given.pop(name, None)
    for name, only in ONLY_VALUES.items():
        if name in given and not np.array_equal(value := given.pop(name), np.array(only)):
            raise ValueError(f"{name}={value!r} is not supported")
    if isinstance(seed := given.get("random_state"), np.random.RandomState | np.random.Generator):
        given["random_state"] = int.from_bytes(seed.bytes(4), "little")
    if (types := given.pop("feature_types", None)) is not None:
        named = _by_column("feature_types", types, columns)
        given["categorical"] = [column for column, kind in named.items() if kind == "c"]
    for name in ("monotone_constraints", "interaction_constraints"):
        if isinstance(given.get(name), str):
            given[name] = ast.literal_eval(given[name].replace("(", "[").replace(")", "]"))
    if not isinstance(ways := given.get("monotone_constraints", {}), Mapping):
        named = _by_column("monotone_constraints", ways, columns)
        given["monotone_constraints"] = {column: way for column, way in named.items() if way}
    if sets := given.get("interaction_constraints"):
        given["interaction_constraints"] = [
            [it if isinstance(it, str) else columns[it] for it in own] for own in sets
        ]
    return given


def _by_column(name: str, values: Any, columns: list[str]) -> dict[str, Any]:
    if len(values) != len(columns):
        raise ValueError(f"{name} has {len(values)} values, for {len(columns)} features")
    return dict(zip(columns, values, strict=True))
