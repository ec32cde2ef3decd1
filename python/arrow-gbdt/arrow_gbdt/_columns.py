"""Columns of pandas and NumPy as Arrow's."""

import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

# The field metadata that makes the engine take integers for categories.
CATEGORICAL = {"gbdt.categorical": "true"}

# From this many values on, columns are converted side by side.
MANY_VALUES = 1 << 22


def is_a(value: object, module: str, name: str) -> bool:
    """Whether `value` is of the class `module.name`, without importing that module."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def host_array(values: Any) -> NDArray[Any]:
    """An array or a tensor as NumPy's, with NaN or None where it is masked."""
    if is_a(values, "torch", "Tensor"):
        values = values.detach().cpu()
    elif is_a(values, "cupy", "ndarray"):
        values = values.get()
    elif np.ma.is_masked(values):
        is_numeric = values.dtype.kind in "fiub"
        values = np.where(values.mask, np.nan if is_numeric else np.array(None), values.data)
    array = np.asarray(values)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def column(values: Any, name: str) -> pa.Array | pa.ChunkedArray:
    """One column. Numbers are not copied: their NaN stays, and is missing to the engine."""
    if is_a(values, "pandas", "Series"):
        values = _plain_series(values)
    elif hasattr(values, "__arrow_c_array__"):
        return pa.array(values)
    elif hasattr(values, "__arrow_c_stream__") and not is_a(values, "pandas", "DataFrame"):
        return pa.chunked_array(values)
    elif not isinstance(values, list) and not is_a(values, "pandas", "Categorical"):
        values = host_array(values)
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim != 1:
            raise ValueError(f"'{name}' must be one column, but has the shape {values.shape}")
    is_numeric = isinstance(values, np.ndarray) and values.dtype.kind in "fiu"
    try:
        return pa.array(values, from_pandas=not is_numeric)
    except (pa.ArrowException, OverflowError) as error:
        raise ValueError(f"column '{name}' does not hold one kind of value: {error}") from None


def _plain_series(series: Any) -> Any:
    import pandas as pd

    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if isinstance(series.dtype, pd.CategoricalDtype):
        # Such as the bins of `pd.cut`, which have no order as Arrow's structs.
        if isinstance(series.cat.categories, pd.IntervalIndex | pd.PeriodIndex):
            return series.cat.rename_categories(str)
    elif isinstance(series.dtype, np.dtype) and series.dtype.kind in "fiu":
        return host_array(series.to_numpy())
    return series


def table(names: list[str], columns: list[Any]) -> pa.Table:
    """A table of `columns`, in which a categorical of integers is categorical."""
    if len(columns) > 1 and len(columns) * len(columns[0]) > MANY_VALUES:
        with ThreadPoolExecutor() as pool:
            arrays = list(pool.map(column, columns, names))
    else:
        arrays = list(map(column, columns, names))
    fields = [
        pa.field(name, it.type, metadata=CATEGORICAL if pa.types.is_dictionary(it.type) else None)
        for name, it in zip(names, arrays, strict=True)
    ]
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))
