"""Times training and scoring through the `gbdt` binary, and prints one JSON line a workload.

    python sql.py GBDT_BINARY DATA_DIR NAME... --device cuda|cpu [--models DIR]
                  [--jobs train predict shap reasons explain] [--rounds 50] [--set max_depth=6]

One process loads the training file into a table in memory, and warms up before each job. Each time
is that of a whole statement, from before it is planned until after its result is printed. Scoring
runs under EXPLAIN ANALYZE, which computes every selected column and then drops it.

--models scores with the models that peers.py saved. Otherwise the model is trained here.
"""

import argparse
import json
import statistics
import subprocess
import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from runs import SHAP_ROWS, Figures, Run, add_options, runs

WARM_UP_ROUNDS = 2
REASONS = "SELECT feature, feature_value, contribution"
# By job: the key of each time, and its query. `t` has every row, and `head` the explained ones.
QUERIES = {
    "predict": {
        "predict_s": "SELECT probability FROM gbdt_predict('bench', t)",
        "scalar_predict_s": "SELECT gbdt_predict_proba('bench', *) FROM t",
    },
    "shap": {"shap_s": "SELECT gbdt_shap('bench', *) FROM head"},
    "reasons": {
        "reasons_s": f"{REASONS} FROM gbdt_explain('bench', head, top_k => 3)",
        "reasons_star_s": "SELECT * FROM gbdt_explain('bench', head, top_k => 3)",
    },
    "explain": {"explain_s": f"{REASONS} FROM gbdt_explain('bench', head)"},
}
JOBS = ("train", *QUERIES)


def literal(value: float | str) -> str:
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else json.dumps(value)


def training(run: Run, rounds: int) -> str:
    """The statement that trains on the table `t`."""
    arguments = {key: value for key, value in run.parameters().items() if key != "num_class"}
    arguments |= {"label": "y", "rounds": rounds, "replace": True}
    named = ", ".join(f"{key} => {literal(value)}" for key, value in arguments.items())
    return f"SELECT * FROM gbdt_train('bench', t, {named})"


def importing(run: Run, models: Path) -> str:
    """The statement that imports XGBoost's model, whose codes are the ranks of the texts."""
    files = [run.file(part) for part in ("train", "test")]
    categories = []
    for field in pq.read_schema(files[0]):
        if field.type in (pa.string(), pa.large_string()):
            texts = pq.read_table(files, columns=[field.name])[0].unique().drop_null().sort()
            listed = ", ".join(map(literal, texts.to_pylist()))
            categories.append(f"{literal(field.name)}: [{listed}]")
    path = literal(str((models / f"{run.name}.ubj").resolve()))
    named = f", categories => {{{', '.join(categories)}}}" if categories else ""
    return f"SELECT * FROM gbdt_import('bench', {path}, replace => true{named})"


def timed(key: str, warm_up: str, statement: str, repeats: int) -> list[str]:
    """`statement` several times, between readings of the clock."""
    clock = f"SELECT '{key}' AS figure, CAST(now() AS BIGINT) AS clock_ns"
    return [warm_up, clock, *[statement, clock] * repeats]


def statements(run: Run, jobs: list[str], models: Path | None) -> Iterator[str]:
    file = literal(str(run.file("train").resolve()))
    yield f"SET gbdt.device = {literal(run.device)}"
    yield f"CREATE TABLE t AS SELECT * FROM {file}"
    yield f"CREATE TABLE head AS SELECT * FROM {file} LIMIT {SHAP_ROWS[run.device]}"
    train = training(run, run.rounds)
    if "train" in jobs:
        yield from timed("train_s", training(run, WARM_UP_ROUNDS), train, run.repeats)
    if models:
        yield importing(run, models)
    elif "train" not in jobs:
        yield train
    for job in jobs:
        for key, query in QUERIES.get(job, {}).items():
            analysed = f"EXPLAIN ANALYZE {query}"
            yield from timed(key, analysed, analysed, run.repeats)
    yield "SELECT count(*) AS shap_rows FROM head"
    if "explain" in jobs:
        yield "SELECT count(*) AS explain_rows FROM gbdt_explain('bench', head)"


def measure(binary: Path, run: Run, jobs: list[str], models: Path | None) -> Figures:
    """The median time of each statement, and the counts of rows."""
    command = [str(binary.resolve()), "--format", "nd-json"]
    for statement in statements(run, jobs, models):
        command += ["-c", statement]
    shell = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if shell.returncode:
        sys.exit(f"{binary} failed on {run.name}, with status {shell.returncode}")
    figures: dict[str, float] = {}
    clocks: dict[str, list[int]] = {}
    for row in (json.loads(line) for line in shell.stdout.splitlines() if line.startswith("{")):
        if "clock_ns" in row:
            clocks.setdefault(row["figure"], []).append(row["clock_ns"])
        figures |= {key: row[key] for key in ("shap_rows", "explain_rows") if key in row}
    for key, readings in clocks.items():
        nanoseconds = statistics.median(end - start for start, end in pairwise(readings))
        figures[key] = round(nanoseconds / 1e9, 6)
    if "explain" in jobs:
        figures["explain_rows_per_s"] = round(figures["explain_rows"] / figures["explain_s"])
    return {**figures}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the path of gbdt")
    add_options(parser)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS, help="default: all")
    parser.add_argument("--models", type=Path)
    args = parser.parse_args()
    for run in runs(args):
        rows = pq.read_metadata(run.file("train")).num_rows
        jobs = [job for job in JOBS if job in args.jobs]
        run.report("gbdt-sql", rows, measure(args.binary, run, jobs, args.models))


if __name__ == "__main__":
    main()
