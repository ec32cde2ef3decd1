"""Writes the files of this folder, as other libraries save them.

pip install pandas polars pyarrow && python cli/tests/files/make_files.py
"""

from datetime import datetime
from decimal import Decimal
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

HERE = Path(__file__).parent


def main() -> None:
    # Spark and Hive write INT96, and no Arrow schema.
    times = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2024, 2, 29, 1, 2, 3, 456789)]
    pq.write_table(
        pa.table({"until": pa.array(times, pa.timestamp("us"))}),
        HERE / "int96.parquet",
        use_deprecated_int96_timestamps=True,
        store_schema=False,
    )

    categories = {
        "flag": [True, False, None],
        "price": [Decimal("1.50"), Decimal("2.25"), None],
        "size": [3, 4, None],
        "colour": ["red", "blue", None],
    }
    frame = pd.DataFrame(categories, dtype="object").astype("category")
    frame.to_parquet(HERE / "categories.parquet")
    frame[["flag", "colour"]].to_feather(HERE / "categories.feather")

    wide = pl.DataFrame({"x": [1], "digest": pl.Series([2**100], dtype=pl.Int128)})
    wide.write_parquet(HERE / "int128.parquet")
    wide.write_ipc(HERE / "int128.arrow")
    wide.write_ipc_stream(HERE / "int128_stream.arrow")


if __name__ == "__main__":
    main()
