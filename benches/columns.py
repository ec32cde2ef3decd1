"""Times statements on tables of more and more columns, and prints a Markdown table.

    python columns.py GBDT_BINARY [--columns 200 2000 20000] [--rows 100]

Each time is that of a whole command on a Parquet file, less that of a command that does nothing.
After a time comes its ratio to the one before it.
"""

import argparse
import subprocess
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

TRAIN = "gbdt_train('m', 't.parquet', label => y, rounds => 20, replace => true)"


def copied(query: str) -> list[str]:
    return ["-c", f"COPY ({query}) TO 'out.csv'"]


JOBS = {
    "`gbdt_train`": ["-c", f"SELECT * FROM {TRAIN}"],
    "`gbdt_predict`": copied("SELECT prediction FROM gbdt_predict('m', 't.parquet')"),
    "`gbdt_predict`, scalar": copied("SELECT gbdt_predict('m', *) FROM 't.parquet'"),
    "`gbdt_explain`": copied(
        "SELECT feature, feature_value, contribution FROM gbdt_explain('m', 't.parquet')"
    ),
    "`gbdt_shap`": copied("SELECT gbdt_shap('m', *) FROM 't.parquet'"),
    "`gbdt report`": ["report", "m", "t.parquet", "--output", "report.html"],
}


def measure(binary: Path, columns: int, rows: int) -> dict[str, float]:
    """The seconds that each job takes beyond starting the shell."""
    values = np.random.default_rng(0).standard_normal((columns, rows))
    table = pa.table({f"f{j}": x for j, x in enumerate(values)} | {"y": values[:5].sum(0)})
    with tempfile.TemporaryDirectory() as folder:
        pq.write_table(table, Path(folder, "t.parquet"))

        def seconds(arguments: list[str]) -> float:
            start, command = time.perf_counter(), [str(binary.resolve()), "--models", "store"]
            subprocess.run([*command, *arguments], cwd=folder, check=True, capture_output=True)
            return time.perf_counter() - start

        start = min(seconds(["-c", "SELECT 1"]) for _ in range(3))
        return {name: seconds(job) - start for name, job in JOBS.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--columns", nargs="+", type=int, default=[200, 2000, 20000])
    parser.add_argument("--rows", type=int, default=100)
    args = parser.parse_args()
    results = [measure(args.binary, columns, args.rows) for columns in args.columns]
    print("| seconds, by columns |", *(f"{columns:,} |" for columns in args.columns))
    print("|---" + "|--:" * len(results) + "|")
    for name in results[0]:
        times = [result[name] for result in results]
        later = (f"{b:.3f} ({b / a:.0f}) |" for a, b in pairwise(times))
        print(f"| {name} | {times[0]:.3f} |", *later)


if __name__ == "__main__":
    main()
