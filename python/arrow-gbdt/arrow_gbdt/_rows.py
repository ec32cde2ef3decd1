"""Any input as Arrow tables, and results in the input's kind of frame."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
import pyarrow as pa

from . import _columns, _gpu, _matrices
from ._columns import is_a

# About how much of a stream is taken at a time.
PIECE_BYTES = 64 << 20


@dataclass(frozen=True)
class Rows:
    """An input: `source` has its rows, and `given` is what the caller passed."""

    source: pa.Table | pa.RecordBatchReader
    given: Any
    is_matrix: bool = False
    # The matrix that the features stand for, if they are on a GPU.
    gpu: _gpu.Matrix | None = None

    @staticmethod
    def of(
        data: Any,
        features: _matrices.Features | None = None,
        split: bool = False,
        on_gpu: bool = False,
    ) -> "Rows":
        """A matrix takes the form that `features` read or, to train, is `split` into columns.

        One on a GPU stays there if `on_gpu` allows.
        """
        if isinstance(data, Rows):
            return data
        if (source := _source(data, features.may_read if features else None)) is not None:
            return Rows(source, data)
        gpu = _gpu.Matrix.of(data) if on_gpu and (not features or features.are_numeric) else None
        if features:
            return Rows(_matrices.for_scoring(gpu or data, features), data, True, gpu)
        return Rows(_matrices.for_training(gpu or data, split), data, True, gpu)

    @property
    def schema(self) -> pa.Schema:
        return self.source.schema

    def count(self) -> int | None:
        return len(self.source) if isinstance(self.source, pa.Table) else None

    def table(self) -> pa.Table:
        return self.source if isinstance(self.source, pa.Table) else self.source.read_all()

    def pieces(self) -> Iterator[pa.Table]:
        """The rows, as at least one table."""
        if isinstance(self.source, pa.Table):
            yield self.source
            return
        batches, size = [], 0
        for batch in self.source:
            batches.append(batch)
            size += batch.get_total_buffer_size()
            if size >= PIECE_BYTES:
                yield pa.Table.from_batches(batches, self.schema)
                batches, size = [], 0
        yield pa.Table.from_batches(batches, self.schema)

    def column_name(self, reference: object) -> str:
        """The name of a column that is given by its name or, in a matrix, by its position."""
        if self.is_matrix and isinstance(reference, int | np.integer):
            return _matrices.feature_name(int(reference))
        return str(reference)

    def with_column(self, name: str, values: Any) -> "Rows":
        """With `values` as the column `name`, in place of any that has it."""
        if is_a(values, "pandas", "Series") and is_a(self.given, "pandas", "DataFrame"):
            _refuse_other_order(name, values.index, self.given.index)
        table, column = self.table(), _columns.column(values, name)
        if len(column) != len(table):
            raise ValueError(f"'{name}' has {len(column)} values, for {len(table)} rows")
        others = table.select([at for at, it in enumerate(table.column_names) if it != name])
        return replace(self, source=others.append_column(name, column))

    def names_columns(self, argument: Any) -> bool:
        """Whether `argument` is a list of columns' names, and not of a value for each row."""
        if not isinstance(argument, list | tuple) or not all(
            isinstance(it, str) for it in argument
        ):
            return False
        return (
            bool(argument)
            and (
                set(argument) <= set(self.schema.names) or self.count() not in (None, len(argument))
            )
            and any(name in self.schema.names for name in argument)
        )

    def with_labels(self, label: Any, prefix: str = "") -> tuple["Rows", list[str] | None]:
        """With the columns of several labels, and their names; `None` if `label` is just one.

        Those that `label` brings itself, as a frame or a matrix, get `prefix` before their names.
        """
        if self.names_columns(label):
            return self, list(label)
        shape: tuple[int, ...] = getattr(label, "shape", ())
        if len(shape) != 2 or shape[1] < 2:
            return self, None
        if isinstance(label, pa.Table):
            columns = dict(zip(label.column_names, label.columns, strict=True))
        elif hasattr(label, "columns"):
            columns = {str(name): label[name] for name in label.columns}
        else:
            columns = {f"y{at}": label[:, at] for at in range(shape[1])}
        rows = self
        for name, values in columns.items():
            if prefix + name in self.schema.names:
                raise ValueError(
                    f"the label '{name}' is also a column of the input, where it would be a "
                    "feature: give the labels' names, or drop the column"
                )
            rows = rows.with_column(prefix + name, values)
        return rows, [prefix + name for name in columns]

    def row_results(self, results: Iterable[pa.Table]) -> Any:
        """Results that follow the input's rows: one for each, or as `input_row` says."""
        tables = iter(results)
        if isinstance(self.given, pa.RecordBatchReader):
            first = next(tables)
            batches = (it for part in ([first], tables) for one in part for it in one.to_batches())
            return pa.RecordBatchReader.from_batches(first.schema, batches)
        frame = self.summary(pa.concat_tables(tables))
        if is_a(self.given, "pandas", "DataFrame"):
            index = self.given.index
            frame.index = index.take(frame["input_row"]) if "input_row" in frame else index
        return frame

    def summary(self, table: pa.Table) -> Any:
        """`table` in the input's kind of frame. That of any stream is PyArrow's table."""
        if is_a(self.given, "pandas", "DataFrame"):
            return table.to_pandas()
        if is_a(self.given, "polars", "DataFrame") or is_a(self.given, "polars", "LazyFrame"):
            import polars as pl

            frame = pl.DataFrame(table)
            return frame.lazy() if isinstance(self.given, pl.LazyFrame) else frame
        if isinstance(self.given, pa.RecordBatch):
            return pa.record_batch([it.combine_chunks() for it in table], schema=table.schema)
        if isinstance(self.given, Mapping):
            return {name: table[name].to_numpy() for name in table.column_names}
        if self.is_matrix or isinstance(self.given, np.ndarray):
            columns = [column.to_numpy() for column in table]
            return np.rec.fromarrays(columns, names=table.column_names).view(np.ndarray)
        return table


def is_array(value: object) -> bool:
    """Whether an argument has values, and is not a column's name or a number."""
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)


def _source(
    data: Any, is_needed: Callable[[str], bool] | None
) -> pa.Table | pa.RecordBatchReader | None:
    """The rows of `data`, unless it has no named columns."""
    if isinstance(data, pa.Table | pa.RecordBatchReader):
        return data
    if isinstance(data, pa.RecordBatch):
        return pa.Table.from_batches([data])
    if isinstance(data, str | PathLike):
        raise TypeError("expected rows, not a path: read the file first, with pandas or Polars")
    if is_a(data, "pandas", "DataFrame"):
        return _columns.of_frame(data, is_needed)
    if is_a(data, "polars", "LazyFrame"):
        data = data.collect()
    if is_a(data, "polars", "DataFrame"):
        return pa.table(data)
    if isinstance(data, Mapping):
        return _columns.table(list(map(str, data)), list(data.values()), is_needed)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _columns.table(list(data.dtype.names), [data[name] for name in data.dtype.names])
    if isinstance(data, list) and data and isinstance(data[0], Mapping):
        names = dict.fromkeys(name for row in data for name in row)
        return _source({name: [row.get(name) for row in data] for name in names}, is_needed)
    if is_a(data, "pyarrow.dataset", "Scanner"):
        return data.to_reader()
    if is_a(data, "pyarrow.dataset", "Dataset"):
        return data.scanner().to_reader()
    if hasattr(data, "__arrow_c_stream__") and not is_a(data, "pandas", "Series"):
        return pa.RecordBatchReader.from_stream(data)
    return None


def _refuse_other_order(name: str, own: Any, of_rows: Any) -> None:
    """A series with the frame's index in another order could be meant by position or by index."""
    if len(own) == len(of_rows) and not own.equals(of_rows) and own.isin(of_rows).all():
        raise ValueError(
            f"'{name}' has the frame's index in another order: reindex it like the frame, or "
            "pass its .to_numpy() to match it by position"
        )
