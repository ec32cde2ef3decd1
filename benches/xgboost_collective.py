"""One process of a training over XGBoost's own collective, as workers.py starts them.

    python xgboost_collective.py tracker ADDRESS COUNT
    python xgboost_collective.py worker JOB_JSON

The tracker prints what the workers need to find it. A worker prints its seconds of boosting.
"""

import json
import statistics
import sys
import time
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import xgboost as xgb


def track(address: str, count: int) -> None:
    tracker = xgb.RabitTracker(host_ip=address, n_workers=count)
    tracker.start()
    print(json.dumps(tracker.worker_args()), flush=True)
    tracker.wait_for()


def work(job: dict[str, Any]) -> None:
    """Trains on this worker's equal share of the file, whose features must be numbers."""
    with xgb.collective.CommunicatorContext(**job["tracker"]):
        file, count = pq.ParquetFile(job["file"]), xgb.collective.get_world_size()
        groups = np.array_split(np.arange(file.num_row_groups), count)[xgb.collective.get_rank()]
        table, params = file.read_row_groups(groups.tolist()), job["parameters"]
        x = np.column_stack([column.to_numpy() for column in table.drop_columns("y").columns])
        matrix = xgb.QuantileDMatrix(
            x, table["y"].to_numpy(), max_bin=params["max_bin"], nthread=params["nthread"]
        )
        seconds = []
        for _ in range(job["repeats"]):
            start = time.perf_counter()
            xgb.train(params, matrix, job["rounds"])
            seconds.append(time.perf_counter() - start)
    print(statistics.median(seconds))


if __name__ == "__main__":
    if sys.argv[1] == "tracker":
        track(sys.argv[2], int(sys.argv[3]))
    else:
        work(json.loads(sys.argv[2]))
