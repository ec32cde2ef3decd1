"""Predictions as NumPy's arrays, which the threads that score fill."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from . import _native
from ._columns import is_a
from ._rows import Rows


def are_arrays(rows: Rows) -> bool:
    """Whether the results of `rows` are made of NumPy's arrays."""
    is_frame = is_a(rows.given, "pandas", "DataFrame")
    return is_frame or rows.is_matrix or isinstance(rows.given, Mapping | np.ndarray)


def predictions(scorer: _native.Scorer, rows: Rows) -> Any:
    """The results in the kind of `rows`, of which `are_arrays` holds."""
    table = rows.table()
    dtypes = {field.name: _dtype(field.type) for field in scorer.schema()}
    if rows.is_matrix or isinstance(rows.given, np.ndarray):
        records = np.empty(len(table), list(dtypes.items()))
        others = scorer.score_into(table, {name: records[name] for name in _plain(dtypes)})
        for name in others.column_names:
            records[name] = others[name].to_numpy()
        return records
    columns = {name: np.empty(len(table), dtypes[name]) for name in _plain(dtypes)}
    others = scorer.score_into(table, columns)
    if isinstance(rows.given, Mapping):
        return {
            name: columns[name] if name in columns else others[name].to_numpy() for name in dtypes
        }
    import pandas as pd

    columns |= {name: others[name].to_pandas() for name in others.column_names}
    frame = pd.DataFrame({name: columns[name] for name in dtypes}, copy=False)
    frame.index = rows.given.index
    return frame


def matrix(scorer: _native.Scorer, rows: Rows) -> Any:
    """The one result, which is a list for each row."""
    table, (field,) = rows.table(), scorer.schema()
    values = np.empty((len(table), field.type.list_size), _dtype(field.type.value_type))
    scorer.score_into(table, {field.name: values})
    return values


def _dtype(of: pa.DataType) -> np.dtype[Any]:
    dtype: np.dtype[Any] = pa.chunked_array([], of).to_numpy().dtype
    return dtype


def _plain(dtypes: dict[str, np.dtype[Any]]) -> list[str]:
    return [name for name, dtype in dtypes.items() if dtype.kind in "fiub"]
