"""A SQL session, and the result of a query."""

import os
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from arrow_gbdt import Model
from arrow_gbdt._columns import is_a
from arrow_gbdt._reporting import progress_bar, warn
from arrow_gbdt._rows import Rows

from . import _native

FIRST_BATCHES = 2
SHOWN_ROWS = 10


class Context:
    """A session like the shell's: it has every SQL function, and a quoted path stands for a table.

    `models` is a folder that keeps its models; otherwise they are in memory. `progress` says
    whether a training shows a bar; by default, it does in a terminal or a notebook.
    """

    def __init__(
        self, models: str | os.PathLike[str] | None = None, *, progress: bool | None = None
    ) -> None:
        self._native = _native.Context(None if models is None else os.fspath(models))
        self._progress = progress

    def register(self, name: str, frame: Any) -> None:
        """Makes `frame` the table `name`, in place of any that has the name.

        It may be any input of `arrow_gbdt.train`. A stream is read to its end.
        """
        table = Rows.of(frame).table()
        if is_a(frame, "pandas", "DataFrame"):
            table = pa.Table.from_arrays(list(map(_null_for_nan, table)), schema=table.schema)
        self._native.register(name, table)

    def deregister(self, name: str) -> None:
        """Removes the table `name`."""
        if not self._native.deregister(name):
            raise KeyError(name)

    def sql(self, text: str) -> "Result":
        """Runs the statements of `text`, and gives the rows of the last.

        What a statement trains, writes or sets is done when this returns.
        """
        try:
            with progress_bar(self._progress) as show:
                stream = self._native.sql(text, show)
                # Looking past the first batch ends a small query, which frees its threads.
                first = list(islice(iter(lambda: stream.next(show), None), FIRST_BATCHES))
                return Result(self._native, stream, first)
        finally:
            warn(self._native.take_warnings())

    def put_model(self, name: str, model: Model) -> int:
        """Makes `model` the current version of `name`, and returns that version's number."""
        if not isinstance(model, Model):
            raise TypeError(f"expected a Model of arrow_gbdt, not {model!r}")
        return self._native.put_model(name, model.to_bytes())

    def get_model(self, name: str) -> Model:
        """The current version of `name`, or the one that it pins, as in "late@2" or "late@prod"."""
        return Model.from_bytes(self._native.get_model(name))

    def drop_model(self, name: str) -> None:
        """Removes every version of `name`, or the one that it pins."""
        self._native.drop_model(name)


class Result:
    """The rows of a query, which are computed as they are read.

    It is an Arrow stream, which can be read once. `to_arrow`, `to_pandas` and `to_polars` keep the
    rows, so after one of them it can be read again.
    """

    def __init__(
        self, context: _native.Context, stream: _native.Stream, first: list[pa.Table]
    ) -> None:
        self.schema: pa.Schema = stream.schema()
        self._context, self._stream, self._is_read = context, stream, False
        self._rows = pa.concat_tables(
            it.cast(self.schema) for it in [self.schema.empty_table(), *first]
        )
        self._is_whole = len(first) < FIRST_BATCHES

    def to_arrow(self) -> pa.Table:
        """All the rows, as PyArrow's table."""
        if not self._is_whole:
            self._rows, self._is_whole = pa.Table.from_batches(self._batches(), self.schema), True
        return self._rows

    def to_pandas(self) -> Any:
        """All the rows, as a frame of pandas."""
        return self.to_arrow().to_pandas()

    def to_polars(self) -> Any:
        """All the rows, as a frame of Polars."""
        import polars as pl

        return pl.DataFrame(self.to_arrow())

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return self._batches()

    def __arrow_c_schema__(self) -> object:
        return self.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        reader = pa.RecordBatchReader.from_batches(self.schema, self._batches())
        return reader.__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        shown = self._rows.slice(0, SHOWN_ROWS).to_string(preview_cols=len(self.schema))
        return f"<Result, which begins with this {shown}>"

    def _batches(self) -> Iterator[pa.RecordBatch]:
        first = [batch for batch in self._rows.to_batches() if len(batch)]
        if self._is_whole:
            yield from first
            return
        if self._is_read:
            raise RuntimeError("the result has been read: run the query again, or use to_arrow()")
        self._is_read = True
        yield from first
        while (table := self._stream.next(None)) is not None:
            yield from table.cast(self.schema).to_batches()
        warn(self._context.take_warnings())


def _null_for_nan(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """pandas writes a missing number as NaN, which SQL would take for a value."""
    if pa.types.is_floating(column.type) and pc.any(is_nan := pc.is_nan(column)).as_py():
        return pc.if_else(is_nan, None, column)
    return column
