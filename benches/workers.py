"""Times training and SHAP on worker processes, and prints one JSON line a cluster.

    python workers.py GBDT_BINARY DATA_DIR NAME... --device cpu|cuda [--workers 1 2 4]
                      [--threads 4] [--rounds 10] [--rows 4000000] [--shap-rows 200000]
                      [--megabits 1000] [--delay-ms 0.5] [--xgboost]

The first line, with 0 workers, is a single process of --threads threads. Each worker has as many,
on cores of its own where the machine has enough. A lone worker meets no other, so it shows only
what reading and starting cost. The coordinator shares the workers' cores.
They talk over loopback or, with --megabits, each from a network namespace (see network.py).
--xgboost also times XGBoost's collective, on the same cores and links; features must be numbers.

Times are those of EXPLAIN ANALYZE: reading, preparing and boosting apart. `efficiency` is the
single process's time over the workers' time and their number. Bytes are the engine's messages,
without the transport's framing; those of a tree are the first worker's, after the first round.
Peak memory is the largest resident set of each process. It needs Linux.
"""

import argparse
import json
import os
import re
import secrets
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from memory import peak_bytes
from network import Host, hosts
from runs import Figures, Run, add_options, runs
from sql import literal, training

ROW_GROUPS = 64
TOKEN = secrets.token_hex()
SECONDS = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1.0}
STAGES = ("reading", "preparing", "boosting")
EXPLAIN = "SELECT max(contribution) AS largest FROM gbdt_explain('bench', head, top_k => 1)"
CLOCK = "SELECT CAST(now() AS BIGINT) AS clock_ns"


@dataclass
class Process:
    """A `gbdt` that has been started."""

    popen: subprocess.Popen[str]
    peak_mb: int = 0

    def note_peak(self) -> None:
        """Its largest resident set so far. `wait4` would count this process's, from before exec."""
        if peak := peak_bytes(self.popen.pid):
            self.peak_mb = round(peak / 1e6)


@dataclass(frozen=True)
class Machine:
    """Starts processes of `threads` threads, each in a seat: a set of cores."""

    binary: Path
    threads: int
    hosts: list[Host]
    """The coordinator's, and then each seat's."""

    def gbdt(self, arguments: list[str], seat: int | None, log: int | None = None) -> Process:
        return self.start([str(self.binary.resolve()), *arguments], seat, log)

    def host(self, seat: int | None) -> Host:
        return self.hosts[0 if seat is None else seat + 1]

    def start(self, command: list[str], seat: int | None, log: int | None = None) -> Process:
        names = "RAYON_NUM_THREADS TOKIO_WORKER_THREADS DATAFUSION_EXECUTION_TARGET_PARTITIONS"
        env = os.environ | dict.fromkeys(names.split(), str(self.threads)) | {"GBDT_TOKEN": TOKEN}
        command = [*self.host(seat).prefix, *command]
        with self._seated(seat):
            popen = subprocess.Popen(
                command, env=env, stdout=subprocess.PIPE, stderr=log, text=True
            )
        return Process(popen)

    @contextmanager
    def _seated(self, seat: int | None) -> Iterator[None]:
        """A child inherits the cores that this process has meanwhile."""
        if seat is None:
            yield
            return
        cores = sorted(os.sched_getaffinity(0))
        own = cores[seat * self.threads :][: self.threads]
        os.sched_setaffinity(0, own if len(own) == self.threads else cores)
        try:
            yield
        finally:
            os.sched_setaffinity(0, cores)

    @contextmanager
    def worker(self, seat: int, device: str) -> Iterator[tuple[Process, str]]:
        """A worker, and its URL."""
        arguments = ["worker", "--listen", f"{self.host(seat).address}:0", "--device", device]
        process = self.gbdt(arguments, seat, subprocess.PIPE)
        try:
            line = process.popen.stderr.readline() if process.popen.stderr else ""
            if not line.startswith("listening on"):
                sys.exit(f"a worker did not start: {line}")
            yield process, line.split()[-1]
        finally:
            process.note_peak()
            process.popen.kill()
            process.popen.wait()


def copy_rows(source: Path, rows: int, target: Path) -> int:
    """Writes the first `rows` in row groups that workers can share evenly, and counts them."""
    file = pq.ParquetFile(source)
    rows = left = min(rows, file.metadata.num_rows)
    with pq.ParquetWriter(
        target, file.schema_arrow, compression="none", use_dictionary=False, write_statistics=False
    ) as writer:
        for batch in file.iter_batches(-(-rows // ROW_GROUPS)):
            writer.write_table(pa.Table.from_batches([batch.slice(0, left)]))
            left -= batch.num_rows
            if left <= 0:
                break
    return rows


def statements(run: Run, folder: Path) -> Iterator[str]:
    yield f"SET gbdt.device = {literal(run.device)}"
    yield "SET datafusion.optimizer.repartition_file_min_size = 0"
    for table in ("t", "head"):
        yield f"CREATE VIEW {table} AS SELECT * FROM {literal(str(folder / table) + '.parquet')}"
    yield from [f"EXPLAIN ANALYZE {training(run, run.rounds)}"] * run.repeats
    yield from [CLOCK, *[EXPLAIN, CLOCK] * run.repeats]


def stage_seconds(plans: str, stage: str) -> float:
    times = re.findall(rf"{stage}_time=([\d.]+)(\w+)", plans)
    return round(statistics.median(float(count) * SECONDS[unit] for count, unit in times), 4)


def measure(machine: Machine, run: Run, folder: Path, count: int) -> Figures:
    """The figures of `count` workers, or with none, of a single process."""
    with ExitStack() as stack:
        workers = [stack.enter_context(machine.worker(seat, run.device)) for seat in range(count)]
        arguments = ["--format", "nd-json"]
        if workers:
            arguments += ["--workers", ",".join(url for _, url in workers)]
        for statement in statements(run, folder):
            arguments += ["-c", statement]
        shell = machine.gbdt(arguments, None if workers else 0)
        rows = []
        for line in shell.popen.stdout or ():
            shell.note_peak()
            rows += [json.loads(line)] if line.startswith("{") else []
        if status := shell.popen.wait():
            sys.exit(f"the shell failed with {count} workers, with status {status}")

    plans = "\n".join(row.get("plan", "") for row in rows)
    clocks = [row["clock_ns"] for row in rows if "clock_ns" in row]
    figures: Figures = {f"{stage}_s": stage_seconds(plans, stage) for stage in STAGES}
    figures["shap_s"] = round(statistics.median(b - a for a, b in pairwise(clocks)) / 1e9, 4)
    figures["shell_peak_mb"] = shell.peak_mb
    if workers:
        figures["worker_peaks_mb"] = " ".join(str(process.peak_mb) for process, _ in workers)
        figures["shard_rows"] = " ".join(re.findall(r"(\d+) rows", plans)[:count])
    if count > 1 and (traffic := re.search(r"per_round=\[(.*?)\]", plans)):
        trees = int(run.parameters().get("num_class", 1))
        for key, value in re.findall(r"(\w+)=(\d+)", traffic[1]):
            figures[f"{key}_per_tree"] = round(int(value) / trees)
        figures["coordinator_bytes"] = int(re.findall(r"coordinator_bytes=(\d+)", plans)[0])
    return figures


def xgboost_seconds(machine: Machine, run: Run, folder: Path, count: int) -> float:
    """The time that the slowest of `count` processes of XGBoost takes to boost."""
    script = [sys.executable, str(Path(__file__).with_name("xgboost_collective.py"))]
    tracker = machine.start([*script, "tracker", machine.host(None).address, str(count)], None)
    job = {
        "tracker": json.loads(tracker.popen.stdout.readline() if tracker.popen.stdout else ""),
        "file": str(folder / "t.parquet"),
        "parameters": run.parameters() | {"device": run.device, "nthread": machine.threads},
        "rounds": run.rounds,
        "repeats": run.repeats,
    }
    workers = [machine.start([*script, "worker", json.dumps(job)], seat) for seat in range(count)]
    outputs = [worker.popen.communicate()[0] for worker in (*workers, tracker)]
    return round(max(float(output.split()[-1]) for output in outputs[:count]), 4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the path of gbdt")
    add_options(parser)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2, 4], metavar="COUNT")
    parser.add_argument("--threads", type=int, default=4, help="of each process")
    parser.add_argument("--rows", type=int, default=sys.maxsize, help="train on at most these")
    parser.add_argument("--shap-rows", type=int, default=200_000, help="explain at most these")
    parser.add_argument("--megabits", type=int, help="a second, of each process's link")
    parser.add_argument("--delay-ms", type=float, default=0, help="one way; needs --megabits")
    parser.add_argument("--xgboost", action="store_true", help="time its collective too")
    args = parser.parse_args()
    if args.delay_ms and args.megabits is None:
        parser.error("--delay-ms needs --megabits")
    for run in runs(args):
        network = hosts(1 + max(args.workers), args.megabits, args.delay_ms)
        with tempfile.TemporaryDirectory() as name, network as places:
            folder, machine = Path(name), Machine(args.binary, args.threads, places)
            rows = copy_rows(run.file("train"), args.rows, folder / "t.parquet")
            shap_rows = copy_rows(run.file("train"), args.shap_rows, folder / "head.parquet")
            single: Figures = {}
            for count in (0, *args.workers):
                figures = measure(machine, run, folder, count)
                single = single or figures
                for job in ("boosting", "shap") if count else ():
                    ratio = float(single[f"{job}_s"]) / float(figures[f"{job}_s"])
                    figures[f"{job}_efficiency"] = round(ratio / count, 2)
                if args.xgboost and count > 1:
                    figures["xgboost_boosting_s"] = xgboost_seconds(machine, run, folder, count)
                head: Figures = {"workers": count, "threads": args.threads, "shap_rows": shap_rows}
                run.report("gbdt-workers", rows, head | figures)


if __name__ == "__main__":
    main()
