"""Times a whole command that trains from a Parquet file on the GPU, and prints a Markdown table.

    python new_process.py GBDT_BINARY DATA_DIR NAME... --device cuda

Each time is that of a new process. Beside the command stand one that only reads the file, one that
only starts the device (it trains a round on a few rows), and the command's own boosting.
"""

import argparse
import re
import statistics
import subprocess
import time
from pathlib import Path

from runs import Run, add_options, runs
from sql import literal, training

UNITS = {"s": 1, "ms": 1e-3, "µs": 1e-6}


def timed(binary: Path, run: Run, *statements: str) -> tuple[float, str]:
    """The median seconds of a process that runs `statements`, and what it then printed."""
    command = [str(binary.resolve()), "--format", "csv"]
    for statement in (f"SET gbdt.device = {literal(run.device)}", *statements):
        command += ["-c", statement]
    results = []
    for _ in range(run.repeats):
        start = time.perf_counter()
        shell = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
        results.append((time.perf_counter() - start, shell.stdout))
    return statistics.median_low(results)


def measure(binary: Path, run: Run) -> list[float]:
    view = f"CREATE VIEW t AS SELECT * FROM {literal(str(run.file('train').resolve()))}"
    few = "CREATE TABLE t AS SELECT value AS x, value % 2 AS y FROM range(100)"
    starting, _ = timed(
        binary, run, few, "SELECT * FROM gbdt_train('m', t, label => y, rounds => 1)"
    )
    reading, _ = timed(binary, run, view, "CREATE TABLE whole AS SELECT * FROM t")
    whole, plan = timed(binary, run, view, f"EXPLAIN ANALYZE {training(run, run.rounds)}")
    number, unit = re.findall(r"boosting_time=([\d.]+)(s|ms|µs)", plan)[0]
    boosting = float(number) * UNITS[unit]
    return [reading, starting, boosting, whole, (whole - boosting) / max(reading, starting)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the path of gbdt")
    add_options(parser)
    args = parser.parse_args()
    print("| workload | reading | starting | boosting | command | the rest, of the longer |")
    print("|---|--:|--:|--:|--:|--:|")
    for run in runs(args):
        print(f"| {run.name} |", *(f"{it:.2f} |" for it in measure(args.binary, run)), flush=True)


if __name__ == "__main__":
    main()
