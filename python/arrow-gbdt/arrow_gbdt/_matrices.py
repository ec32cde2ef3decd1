"""Dense and sparse matrices as tables. The feature in column 3 is named `f[3]`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from . import _columns, _gpu

MATRIX = "f"

# Arrow counts a map's entries in 32 bits.
MOST_ENTRIES = 1 << 30


@dataclass(frozen=True)
class Features:
    """A model's features: their names, and the column and the kind of column that each reads."""

    names: list[str]
    sources: list[tuple[str, str]]
    are_numeric: bool

    def may_read(self, column: str) -> bool:
        """Whether a column of this name could hold one of them."""
        own = (name.casefold() for name in self.names)
        return any(it.startswith(column.casefold()) and it[len(column) :][:1] in ".[" for it in own)

    def one_column(self, kind: str) -> str | None:
        """The column of this kind that holds them all, if there is one."""
        first = self.sources[0]
        return first[0] if first[1] == kind and len(set(self.sources)) == 1 else None


def feature_name(position: int) -> str:
    return f"{MATRIX}[{position}]"


def is_sparse(data: object) -> bool:
    return any(_columns.is_a(data, "scipy.sparse", kind) for kind in ("sparray", "spmatrix"))


def for_training(data: Any, has_categories: bool) -> pa.Table:
    if is_sparse(data) and not has_categories:
        return _as_map(data, MATRIX)
    matrix = _dense(data)
    if _is_row_major(matrix) and not has_categories:
        return _as_list(matrix, MATRIX)
    return as_columns(matrix, list(map(feature_name, range(matrix.shape[1]))))


def for_scoring(data: Any, features: Features) -> pa.Table:
    """The matrix, in the form that a model of these `features` reads."""
    if name := features.one_column("map"):
        return _as_map(data, name)
    matrix, names = _dense(data), features.names
    by_position = list(map(feature_name, range(matrix.shape[1])))
    is_whole = names == list(map(feature_name, range(len(names))))
    if not is_whole and set(names) <= set(by_position):
        return as_columns(matrix, by_position)
    if matrix.shape[1] != len(names):
        raise ValueError(
            f"the matrix has {matrix.shape[1]} columns, but the model has {len(names)} features"
        )
    if (name := features.one_column("list")) and _is_row_major(matrix):
        return _as_list(matrix, name)
    return as_columns(matrix, names)


def as_columns(data: Any, names: list[str]) -> pa.Table:
    if isinstance(data, _gpu.Matrix):
        return data.native.as_columns(names)
    return _columns.table(names, list(_dense(data).T))


def _dense(data: Any) -> Any:
    if isinstance(data, _gpu.Matrix):
        return data
    matrix = _columns.host_array(data.toarray() if is_sparse(data) else data)
    if matrix.ndim != 2:
        raise TypeError(
            "expected a data frame, an Arrow table or stream, or a matrix of rows; "
            f"this {type(data).__name__} has {matrix.ndim} dimensions"
        )
    # NumPy makes text of all the numbers in rows that have some.
    if matrix.dtype.kind == "U" and isinstance(data, list | tuple):
        return np.array(data, dtype=object)
    return matrix


def _is_row_major(matrix: Any) -> bool:
    """Whether it can be a column of lists without a copy, as one on a GPU can with any strides."""
    is_laid_out = isinstance(matrix, _gpu.Matrix) or matrix.flags.c_contiguous
    return bool(matrix.dtype.kind in "fiu" and is_laid_out and matrix.shape[1] > 0)


def _as_list(matrix: Any, name: str) -> pa.Table:
    if isinstance(matrix, _gpu.Matrix):
        return matrix.native.as_list(name)
    return pa.table({name: pa.FixedSizeListArray.from_arrays(matrix.reshape(-1), matrix.shape[1])})


def _as_map(data: Any, name: str) -> pa.Table:
    """Without its zeros, so that a matrix means the same whether or not it stores them."""
    from scipy.sparse import csr_array

    matrix = csr_array(data if is_sparse(data) else _dense(data))
    if not matrix.has_canonical_format or not matrix.data.all():
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    cuts = np.searchsorted(matrix.indptr, np.arange(MOST_ENTRIES, matrix.nnz, MOST_ENTRIES))
    parts = []
    for first, end in zip([0, *cuts], [*cuts, matrix.shape[0]], strict=True):
        offsets = matrix.indptr[first : end + 1]
        entries = slice(offsets[0], offsets[-1])
        keys, values = matrix.indices[entries].astype(np.int32, copy=False), matrix.data[entries]
        parts.append(pa.MapArray.from_arrays((offsets - offsets[0]).astype(np.int32), keys, values))
    return pa.table({name: pa.chunked_array(parts)})
