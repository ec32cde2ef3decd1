"""A model as a function of DuckDB or DataFusion, or as an expression of Polars."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ._columns import is_a

# The type of an argument, by the kind of its column. A time has its type in training.
TYPES = {
    "number": pa.float64(),
    "text": pa.string(),
    "list": pa.list_(pa.float64()),
}


@dataclass(frozen=True)
class Function:
    """The column `result` of `predict`, from the `columns` that a model reads, with their kinds."""

    predict: Callable[[pa.Table], pa.Table]
    columns: dict[str, str]
    trained: pa.Schema
    result: str

    def __call__(self, *arguments: Any) -> pa.Array:
        if len(arguments) != len(self.columns):
            raise TypeError(f"the function takes {', '.join(self.columns)}")
        table = pa.table(list(arguments), names=list(self.columns))
        return self.predict(table)[self.result].combine_chunks()

    def argument_types(self) -> list[pa.DataType]:
        if "map" in self.columns.values():
            raise ValueError("a model of a map or a sparse matrix cannot be a function of SQL")
        return [self._argument_type(name, kind) for name, kind in self.columns.items()]

    def result_type(self) -> pa.DataType:
        results = self.predict(pa.table({name: pa.nulls(0) for name in self.columns})).schema
        if self.result not in results.names:
            raise ValueError(f"the model gives {', '.join(results.names)}, and no '{self.result}'")
        return results.field(self.result).type

    def _argument_type(self, name: str, kind: str) -> pa.DataType:
        own = self.trained.field(name).type if name in self.trained.names else pa.null()
        return own if kind == "time" or pa.types.is_boolean(own) else TYPES[kind]


def register(function: Function, connection: Any, name: str) -> list[str]:
    if is_a(connection, "duckdb", "DuckDBPyConnection"):
        empty = pa.table({"result": pa.array([], function.result_type())})
        # With no types given, DuckDB passes each column as it is.
        connection.create_function(
            name,
            lambda *columns: function(*columns),
            return_type=connection.from_arrow(empty).types[0],
            type="arrow",
            null_handling="special",
        )
    elif is_a(connection, "datafusion", "SessionContext"):
        from datafusion import udf

        types = function.argument_types(), function.result_type()
        connection.register_udf(udf(function, *types, "immutable", name))
    else:
        raise TypeError(f"expected DuckDB's connection or DataFusion's context, not {connection!r}")
    return list(function.columns)


def expression(function: Function) -> Any:
    import polars as pl

    def score(rows: pl.Series) -> pl.Series:
        return pl.Series(function(*pa.table(rows.struct.unnest()).columns))

    dtype = pl.Series(pa.array([], function.result_type())).dtype
    # A name that looks like a pattern is still a name.
    columns = [pl.selectors.by_name(name) for name in function.columns]
    scores = pl.struct(columns).map_batches(score, return_dtype=dtype, is_elementwise=True)
    return scores.alias(function.result)
