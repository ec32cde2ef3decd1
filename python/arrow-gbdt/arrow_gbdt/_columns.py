"""Columns of pandas and NumPy as Arrow's."""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

# The field metadata that makes the engine take integers for categories.
CATEGORICAL = {"gbdt.categorical": "true"}

TORCH_FLOATS = ("torch.float16", "torch.float32", "torch.float64")

# From this many values to copy on, columns are converted side by side.
MANY_VALUES = 1 << 22


def is_a(value: object, module: str, name: str) -> bool:
    """Whether `value` is of the class `module.name`, without importing that module."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def plain_tensor(tensor: Any) -> Any:
    """A tensor's values, in a type that NumPy has too."""
    tensor = tensor.detach().resolve_neg()
    is_foreign = tensor.is_floating_point() and str(tensor.dtype) not in TORCH_FLOATS
    return tensor.float() if is_foreign else tensor


def host_array(values: Any) -> NDArray[Any]:
    """An array or a tensor as NumPy's, with NaN or None where it is masked."""
    if is_a(values, "torch", "Tensor"):
        values = plain_tensor(values).cpu()
    elif is_a(values, "cupy", "ndarray"):
        values = values.get()
    elif np.ma.is_masked(values):
        is_numeric = values.dtype.kind in "fiub"
        values = np.where(values.mask, np.nan if is_numeric else np.array(None), values.data)
    array = np.asarray(values)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _is_plain(values: Any) -> bool:
    """Whether `values` is a vector of numbers that Arrow reads as it is."""
    is_vector = type(values) is np.ndarray and values.ndim == 1
    return bool(is_vector and values.dtype.kind in "fiu" and values.dtype.isnative)


def column(values: Any, name: str) -> pa.Array | pa.ChunkedArray:
    """One column. Numbers are not copied: their NaN stays, and is missing to the engine."""
    if _is_plain(values):
        return _array(values, name)
    if is_a(values, "pandas", "Categorical"):
        return _dictionary(values, name)
    if is_a(values, "pandas", "Series"):
        if is_a(values.dtype, "pandas", "CategoricalDtype"):
            return _dictionary(values.array, name)
        values = _plain_series(values)
    elif hasattr(values, "__arrow_c_array__"):
        return pa.array(values)
    elif hasattr(values, "__arrow_c_stream__") and not is_a(values, "pandas", "DataFrame"):
        return pa.chunked_array(values)
    elif not isinstance(values, list):
        values = host_array(values)
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim != 1:
            raise ValueError(f"'{name}' must be one column, but has the shape {values.shape}")
    return _array(values, name)


def _array(values: Any, name: str) -> pa.Array | pa.ChunkedArray:
    is_numeric = isinstance(values, np.ndarray) and values.dtype.kind in "fiu"
    try:
        return pa.array(values, from_pandas=not is_numeric)
    except (pa.ArrowException, OverflowError) as error:
        raise ValueError(f"column '{name}' does not hold one kind of value: {error}") from None


def _plain_series(series: Any) -> Any:
    import pandas as pd

    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "fiu":
        return host_array(series.to_numpy())
    return series


def _dictionary(categorical: Any, name: str) -> pa.Array:
    """Its codes are not copied."""
    import pandas as pd

    # Such as the bins of `pd.cut`, which have no order as Arrow's structs.
    if isinstance(categorical.categories, pd.IntervalIndex | pd.PeriodIndex):
        categorical = categorical.rename_categories(str)
    codes = np.ascontiguousarray(categorical.codes)
    has_gaps = len(codes) > 0 and codes.min() < 0
    validity = pa.py_buffer(np.packbits(codes >= 0, bitorder="little")) if has_gaps else None
    keys = pa.Array.from_buffers(
        pa.from_numpy_dtype(codes.dtype), len(codes), [validity, pa.py_buffer(codes)]
    )
    values = _array(categorical.categories, name)
    values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    return pa.DictionaryArray.from_arrays(keys, values, ordered=categorical.ordered, safe=False)


def _is_copied(values: Any) -> bool:
    """Whether `column` would read every value."""
    if isinstance(values, np.ndarray):
        return values.dtype.kind not in "fiu" or not values.flags.c_contiguous
    dtype = getattr(values, "dtype", None)
    return not is_a(dtype, "pandas", "CategoricalDtype") and not is_a(dtype, "pandas", "ArrowDtype")


def of_frame(frame: Any, is_needed: Callable[[str], bool] | None = None) -> pa.Table:
    """The columns of a frame of pandas, as `table` gives them."""
    # The public way makes a series of each column, which takes longer than all the rest.
    arrays = getattr(frame, "_iter_column_arrays", lambda: (it.values for _, it in frame.items()))
    columns = [
        it if _is_plain(it) or is_a(it, "pandas", "Categorical") else frame.iloc[:, position]
        for position, it in enumerate(arrays())
    ]
    return table(list(map(str, frame.columns.tolist())), columns, is_needed)


def table(
    names: list[str], columns: list[Any], is_needed: Callable[[str], bool] | None = None
) -> pa.Table:
    """A table of `columns`, in which a categorical of integers is categorical.

    One that Arrow cannot hold is an error or, unless it `is_needed`, left out.
    """

    def converted(values: Any, name: str) -> pa.Array | pa.ChunkedArray | None:
        try:
            return column(values, name)
        except ValueError:
            if is_needed is None or is_needed(name):
                raise
            return None

    copied = sum(map(_is_copied, columns))
    if copied > 1 and copied * len(columns[0]) > MANY_VALUES:
        with ThreadPoolExecutor() as pool:
            arrays = list(pool.map(converted, columns, names))
    else:
        arrays = list(map(converted, columns, names))
    kept = [(name, it) for name, it in zip(names, arrays, strict=True) if it is not None]
    fields = [
        pa.field(name, it.type, metadata=CATEGORICAL if pa.types.is_dictionary(it.type) else None)
        for name, it in kept
    ]
    return pa.Table.from_arrays([it for _, it in kept], schema=pa.schema(fields))
