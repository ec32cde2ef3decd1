"""Times a model for each of many small groups, beside a loop over LightGBM.

    python groups.py GBDT_BINARY [--groups 10000] [--rows 500] [--peer-groups 500]

Prints a Markdown table. The rows are shuffled, and each group has coefficients of its own. gbdt's
time is that of the statement, on a table in memory. LightGBM is handed each group's matrix, and has
all cores or, if that is faster, one; its time is that of the first `--peer-groups`, scaled to all.
Both have their default trees, and 100 rounds at a learning rate of 0.1.
"""

import argparse
import json
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import lightgbm
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sql import literal, timed
from workloads import Array

FEATURES = 10
ROUNDS = 100


def generate(groups: int, rows: int) -> tuple[Array, Array]:
    """The features by group, row and feature, and the labels by group and row."""
    random = np.random.default_rng(0)
    x = random.standard_normal((groups, rows, FEATURES), dtype=np.float32)
    linear = np.einsum("grf,gf->gr", x, random.standard_normal((groups, FEATURES)))
    return x, linear + x[..., 0] * x[..., 1] + random.standard_normal((groups, rows))


def run_gbdt(binary: Path, x: Array, y: Array) -> list[float]:
    """The seconds of training and of predicting, and the peak MiB of any such process so far."""
    order = np.random.default_rng(1).permutation(y.size)
    columns = {f"x{at}": x[..., at].ravel()[order] for at in range(FEATURES)}
    columns |= {"store": order // y.shape[1], "y": y.ravel()[order]}
    train = (
        "SELECT count(error) FROM gbdt_train('m', t, label => y, partition_by => store, "
        f"rounds => {ROUNDS}, eta => 0.1)"
    )
    predict = "SELECT sum(prediction) FROM gbdt_predict('m', t)"
    with tempfile.TemporaryDirectory() as folder:
        pq.write_table(pa.table(columns), file := f"{folder}/t.parquet")
        statements = timed("train", f"CREATE TABLE t AS SELECT * FROM {literal(file)}", train, 1)
        statements += timed("predict", "SELECT 1", predict, 1)
        command = [str(binary.resolve()), "--format", "nd-json", "-c", ";".join(statements)]
        lines = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    clocks = [json.loads(line)["clock_ns"] / 1e9 for line in lines if b"clock_ns" in line]
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    return [clocks[1] - clocks[0], clocks[3] - clocks[2], peak]


def run_lightgbm(x: Array, y: Array, threads: int) -> float:
    """The mean seconds of a group."""
    start = time.perf_counter()
    for features, labels in zip(x, y, strict=True):
        settings = {"objective": "regression", "verbose": -1, "num_threads": threads}
        lightgbm.train(settings, lightgbm.Dataset(features, labels), ROUNDS)
    return (time.perf_counter() - start) / len(y)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the path of gbdt")
    parser.add_argument("--groups", type=int, nargs="+", default=[1000, 10_000], help="ascending")
    parser.add_argument("--rows", type=int, default=500)
    parser.add_argument("--peer-groups", type=int, default=500)
    args = parser.parse_args()
    some = generate(args.peer_groups, args.rows)
    peer = [run_lightgbm(*some, threads) for threads in (0, 1)]
    print("| groups | training | prediction | peak MiB | LightGBM, all cores | one | ratio |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    for groups in args.groups:
        ours = run_gbdt(args.binary, *generate(groups, args.rows))
        figures = [*ours, *(it * groups for it in peer), min(peer) * groups / ours[0]]
        print(f"| {groups} |", *(f"{it:.2f} |" for it in figures), flush=True)


if __name__ == "__main__":
    main()
